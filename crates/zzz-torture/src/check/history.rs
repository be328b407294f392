//! The journal, arranged for the questions that the checks ask. A time is a place in it.

use std::collections::HashMap;
use std::ops::RangeBounds;

use crate::account::{Account, Ending, Job};
use crate::faults::Kind;
use crate::journal::{Attempt, Entry, Event, Order, Victim};
use crate::machine::Host;
use crate::processes::Presence;

pub type Time = usize;

pub struct History<'a> {
    entries: &'a [Entry],
    accounts: Option<&'a [Account; 2]>,
    pub orders: HashMap<&'a str, (Time, &'a Order)>,
    pub runs: Vec<Run<'a>>,
}

/// One witness's life.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub host: Host,
    pub attempt: &'a Attempt,
    pub began: Time,
    pub keeper: i32,
    pub end: Option<End>,
}

#[derive(Clone, Copy)]
pub struct End {
    pub time: Time,
    pub status: u8,
    pub lines: u32,
}

/// An attempt of a job that is one command, as zzz tells it and as its witness did.
pub struct Told<'a> {
    pub host: Host,
    pub job: &'a Job,
    pub order: &'a Order,
    pub ordered: Time,
    pub ending: &'a Ending,
    pub run: Option<Run<'a>>,
}

impl std::fmt::Display for Told<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, job, ending, .. } = self;
        write!(formatter, "on {host}, attempt {} of job {} \"{}\"", ending.attempt, job.id, ending.detail)
    }
}

/// The work that this is a step or an item of, or else itself.
pub fn whole(work: &str) -> &str {
    work.split_once('.').map_or(work, |(whole, _)| whole)
}

impl<'a> History<'a> {
    pub fn new(entries: &'a [Entry], accounts: Option<&'a [Account; 2]>) -> Self {
        let mut history = Self { entries, accounts, orders: HashMap::new(), runs: Vec::new() };
        for (time, &Entry { host, ref event }) in entries.iter().enumerate() {
            match *event {
                Event::Ordered { ref work, ref order } => _ = history.orders.insert(work, (time, order)),
                Event::Began { ref attempt, keeper, .. } => {
                    history.runs.push(Run { host, attempt, began: time, keeper, end: None });
                }
                Event::Ended { ref attempt, status, lines } => {
                    let run = history.runs.iter_mut().rfind(|run| run.host == host && run.attempt == attempt);
                    run.into_iter().for_each(|run| run.end = Some(End { time, status, lines }));
                }
                _ => {}
            }
        }
        history
    }

    pub fn events(&self) -> impl Iterator<Item = (Time, Host, &'a Event)> + use<'a> {
        self.entries.iter().enumerate().map(|(time, entry)| (time, entry.host, &entry.event))
    }

    pub fn accounts(&self) -> impl Iterator<Item = (Host, &'a Account)> + use<'a> {
        Host::BOTH.into_iter().zip(self.accounts.into_iter().flatten())
    }

    pub fn account(&self, host: Host) -> Option<&'a Account> {
        self.accounts.map(|accounts| &accounts[host as usize])
    }

    pub fn jobs_named(&self, work: &str) -> Vec<(Host, &'a Job)> {
        let jobs = self.accounts().flat_map(|(host, account)| account.jobs.iter().map(move |job| (host, job)));
        jobs.filter(|(_, job)| job.name.as_deref() == Some(work)).collect()
    }

    pub fn runs_of(&self, work: &str) -> Vec<Run<'a>> {
        self.runs.iter().filter(|run| run.attempt.work == work).copied().collect()
    }

    /// The attempts that have read this item, once for each time that it was in their stdin.
    pub fn readers_of(&self, item: &str) -> Vec<&'a Attempt> {
        let reads = self.events().filter_map(|(.., event)| match event {
            Event::Read { attempt, items } => Some(items.iter().filter(|read| *read == item).map(move |_| attempt)),
            _ => None,
        });
        reads.flatten().collect()
    }

    /// Of the work that no salvage has touched.
    pub fn told(&self) -> Vec<Told<'a>> {
        let mut told = Vec::new();
        for (work, &(ordered, order)) in &self.orders {
            if !matches!(order, Order::Command { .. } | Order::Sleeper) || self.is_salvaged(work) {
                continue;
            }
            for (host, job) in self.jobs_named(work) {
                for ending in &job.history {
                    let run = self.runs_of(work).into_iter().find(|run| run.attempt.number == ending.attempt);
                    told.push(Told { host, job, order, ordered, ending, run });
                }
            }
        }
        told
    }

    pub fn has_struck(&self, host: Host, kinds: &[Kind], when: impl RangeBounds<Time>) -> bool {
        self.events().any(|(time, on, event)| {
            on == host && when.contains(&time) && matches!(event, Event::Fault { kind, .. } if kinds.contains(kind))
        })
    }

    /// The victims of one kind of fault, up to some time.
    pub fn victims(&self, of: Kind, until: Time) -> impl Iterator<Item = Victim> + use<'a> {
        self.events().take(until).filter_map(move |(.., event)| match *event {
            Event::Fault { kind, victim, .. } if kind == of => victim,
            _ => None,
        })
    }

    pub fn has_salvaged(&self, host: Host, when: impl RangeBounds<Time>) -> bool {
        self.events()
            .any(|(time, on, event)| on == host && when.contains(&time) && matches!(event, Event::Salvaged { .. }))
    }

    /// Whether damage has struck since, or had struck and was yet to be salvaged.
    pub fn is_before_damage(&self, host: Host, time: Time) -> bool {
        self.has_struck(host, &[Kind::Damage], time..) || self.has_salvaged(host, time..)
    }

    /// Whether a ledger that knew of it may since have lost its latest changes. Work is named for its first machine.
    pub fn is_salvaged(&self, work: &str) -> bool {
        let ordered = self.orders.get(work).or_else(|| self.orders.get(whole(work)));
        let (since, order) = ordered.map_or((0, None), |&(time, order)| (time, Some(order)));
        let may_travel = matches!(order, Some(Order::Sequence { .. }));
        Host::BOTH
            .into_iter()
            .any(|host| (may_travel || work.starts_with(&host.to_string())) && self.has_salvaged(host, since..))
    }

    /// A process that has left its session escapes if both its keeper and the nursery are killed.
    pub fn has_escaped(&self, stray: &Presence, seen: Time) -> bool {
        let is_gone = |nursery| nursery == 1 || self.victims(Kind::KillNursery, seen).any(|it| it.pid == nursery);
        stray.has_left_session
            && self.victims(Kind::KillKeeper, seen).any(|it| it.pid == stray.keeper && is_gone(it.parent))
    }

    /// A job that a salvage has lost runs on unwatched.
    pub fn is_unwatched(&self, presence: &Presence, seen: Time) -> bool {
        presence.has_keeper
            && self.is_salvaged(&presence.work)
            && self.has_struck(presence.host, &[Kind::Damage], ..seen)
    }
}
