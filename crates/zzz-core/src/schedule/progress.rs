//! How far a schedule has got: the state of its fold, as the ledger holds it.

use std::collections::VecDeque;
use std::iter::successors;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use zzz_calendar::{Timetable, When};

use super::fired::Fired;
use super::{CatchUp, Facts, Schedule};
use crate::id::JobId;
use crate::state::State;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Where in its jitter it fires.
    pub(super) seed: u64,
    /// When it was given its present expression.
    pub(super) origin: Time,
    /// Every time up to this one has been dealt with.
    pub(super) cursor: Time,
    pub(super) fired: Fired,
    /// Where the cursor was before the clock was set back, until the clock is there again.
    pub(super) high_water: Option<Time>,
    /// The last boot that an `@reboot` has dealt with.
    pub(super) boot: Option<String>,
    /// When its next time comes, with jitter.
    pub next: Option<Time>,
    pub is_paused: bool,
    /// Times that wait for an earlier run to end.
    pub owed: VecDeque<Time>,
    pub lapses: Vec<Lapse>,
    pub last: Option<Ending>,
    pub last_success: Option<Time>,
    /// What `expect-success` is counted from.
    pub(super) watched_since: Time,
    pub(super) overdue_at: Option<Time>,
    pub is_overdue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub job: JobId,
    pub state: State,
    pub at: Time,
}

/// Times that were not run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lapse {
    pub first: Time,
    pub last: Time,
    pub count: u64,
    /// There were too many to count.
    pub is_more: bool,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Missed(CatchUp),
    Overlap(JobId),
    Replaced,
    Backlog,
    Paused,
}

impl Progress {
    /// With `spares_this_boot`, an `@reboot` waits for the next.
    pub fn new(facts: &Facts<'_>, seed: u64, spares_this_boot: bool) -> Self {
        Self {
            seed,
            origin: facts.now,
            cursor: facts.now,
            fired: Fired::default(),
            high_water: None,
            boot: (spares_this_boot && facts.schedule.when == When::Boot).then(|| facts.boot.into()),
            next: None,
            is_paused: false,
            owed: VecDeque::new(),
            lapses: Vec::new(),
            last: None,
            last_success: None,
            watched_since: facts.now,
            overdue_at: None,
            is_overdue: false,
        }
    }

    /// For a record that may be out of date: any time up to now may have been run.
    pub fn pass_over(&mut self, now: Time) {
        self.cursor = self.cursor.max(now);
        self.owed.clear();
    }

    pub fn wake(&self) -> Option<Time> {
        self.next.into_iter().chain(self.overdue_at).min()
    }

    /// Whether it needs a tick that its [`wake`](Self::wake) does not ask for.
    pub fn is_unsettled(&self, now: Time, boot: &str) -> bool {
        let is_new_boot = self.boot.as_ref().is_some_and(|known| known != boot);
        self.cursor.max(self.watched_since) > now || is_new_boot || !self.owed.is_empty()
    }

    /// `now`, unless it has been seen to at a time that is up to `skew` later, as by a node whose clock is ahead.
    pub fn no_earlier(&self, now: Time, skew: Duration) -> Time {
        Some(self.cursor.max(self.watched_since))
            .filter(|seen| seen.since(now) <= skew)
            .map_or(now, |seen| seen.max(now))
    }

    /// How long after each of its times it fires.
    pub fn delay(&self, schedule: &Schedule) -> Duration {
        Duration::from_millis(
            schedule.jitter.and_then(|most| self.seed.checked_rem(most.as_millis() as u64)).unwrap_or(0),
        )
    }

    /// The times that it has yet to deal with, without jitter.
    pub fn coming<'a>(&'a self, schedule: &'a Schedule, zone: &'a TimeZone) -> impl Iterator<Item = Time> {
        let timetable = Timetable { when: &schedule.when, zone, origin: self.origin.into() };
        let fresh = move |&(mut after): &Time| loop {
            let time = timetable.next(after.into())?.into();
            match self.fired.through(time) {
                Some(end) => after = end,
                None => return Some(time),
            }
        };
        successors(fresh(&self.cursor), fresh)
    }
}

impl Lapse {
    pub(super) fn of(times: &[Time], reason: Reason) -> Option<Self> {
        Some(Self { first: *times.first()?, last: *times.last()?, count: times.len() as u64, is_more: false, reason })
    }
}
