//! The writer: the one thread that changes the ledger. It decides, commits, publishes, and only then acts.
//!
//! Whatever arrives during one commit shares the next, so a busy daemon syncs once for many requests, and a job's
//! end is committed together with the next job's start.

mod peers;
mod round;
mod starts;
mod take_over;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, broadcast, watch};
use tokio::time::Instant;
use zzz_core::flow::Number;
use zzz_core::id::{Ids, JobId};
use zzz_core::life::Event;
use zzz_core::load::Strain;
use zzz_core::name::Name;
use zzz_core::time::Steady;
use zzz_core::trace::Note;
use zzz_process::trap;
use zzz_service::Services;
use zzz_store::home::Home;
use zzz_store::ledger::{self, Ledger, Receipt};
use zzz_supervisor::{Address, Mailbox, Ready, Reply, Stop};

use crate::alarm::Deadlines;
use crate::almanac::Almanac;
use crate::attaching::{Pins, Vault};
use crate::attempts;
use crate::batch::{Change, ServiceEvent};
use crate::caretaker::Chore;
use crate::clock::Clock;
use crate::error::Result;
use crate::governors::Governors;
use crate::litter::Litter;
use crate::objects::Objects;
use crate::retention::Sweeper;
pub use peers::Peers;
use round::Outcome;

/// The pause before trying again, when the machine or the disk has refused something.
pub const RETRY: Duration = Duration::from_secs(1);
/// A batch that took longer than this has used memory that is worth giving back.
const LONG_BATCH: Duration = Duration::from_millis(50);

pub type Answer = Reply<Result<Receipt>>;

pub enum Request {
    Change {
        change: Change,
        token: Option<String>,
        pins: Option<Arc<Pins>>,
        reply: Answer,
    },
    /// `obstacle` is what kept an attempt from starting, and would keep the next from it too.
    Report {
        job: JobId,
        part: Number,
        event: Event,
        obstacle: Option<String>,
        reply: Answer,
    },
    /// A check froze one of its steps this long ago, with no daemon to stop the timeouts of its groups.
    Held(JobId, Duration),
    Service {
        event: ServiceEvent,
        reply: Answer,
    },
    Trace {
        about: Option<attempts::Subject>,
        event: Note,
        decisions: Vec<Note>,
    },
    Purged(Ids),
    Wake,
    /// There is one to read.
    Bulletin,
    /// Start no more jobs. Answered with every attempt that has been started or adopted.
    Drain(Reply<attempts::Live>),
}

/// How things stand, for those who wait.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    /// Whether something runs or is due.
    pub busy: bool,
    /// Why no job can start.
    pub hold: Option<String>,
    /// What each queue that gives way to the load is waiting out.
    pub strains: BTreeMap<Name, Strain>,
    /// Once this is found, nothing more is written.
    pub damage: Option<ledger::Error>,
    pub stopping: bool,
}

pub struct Writer {
    pub inbox: Mailbox<Request>,
    pub ledger: Box<dyn Ledger>,
    pub home: Home,
    pub clock: Clock,
    pub sweeper: Sweeper,
    pub objects: Objects,
    /// What the limit on open files allows.
    pub most_running: u64,
    pub attempts: Address<attempts::Message>,
    pub caretaker: Address<Chore>,
    /// The gatehouse's.
    pub bell: Arc<Notify>,
    pub vault: Vault,
    pub litter: Litter,
    pub peers: Peers,
    pub condition: watch::Sender<Condition>,
    /// The jobs that each commit was about.
    pub commits: broadcast::Sender<Arc<Ids>>,
    pub alarm: watch::Sender<Deadlines>,
    pub almanac: Almanac,
    pub gate: Gate,
    pub governors: Governors,
    /// The alarm has rung, and waits to be set again.
    pub has_rung: bool,
    pub is_first_run: bool,
    /// Several services have been started at once, since memory was last given back.
    pub has_grown: bool,
    /// As they were last committed.
    pub services: watch::Sender<Arc<Services>>,
    /// The units that were found to have lost their processes, until taking over has been committed.
    pub lost: Option<Vec<Name>>,
}

/// Whether jobs may start.
pub enum Gate {
    Open,
    Held { reason: String, until: Steady },
    Closed,
}

impl Writer {
    pub async fn run(&mut self, ready: Ready, stop: Stop) -> ledger::Result<()> {
        self.take_over(ready).await?;
        while let Some(Some(first)) = stop.until(self.inbox.receive()).await {
            let requests = std::iter::once(first).chain(self.inbox.drain()).collect();
            self.handle(requests).await;
        }
        // Otherwise it is stopped only to be started again.
        if self.condition.borrow().stopping {
            self.gate = Gate::Closed;
            let last = self.inbox.drain().collect();
            self.handle(last).await;
            if self.condition.borrow().damage.is_none() {
                let _ = self.ledger.close();
            }
        }
        Ok(())
    }

    async fn handle(&mut self, mut requests: Vec<Request>) {
        // Whether or not the ledger can be written.
        while let Some(Request::Drain(reply)) = requests.extract_if(.., |it| matches!(it, Request::Drain(_))).next() {
            self.gate = Gate::Closed;
            let _ = self.attempts.send(attempts::Message::CatchUp(reply)).await;
        }
        if !self.read_bulletin() && !requests.is_empty() && requests.iter().all(|it| matches!(it, Request::Bulletin)) {
            return;
        }
        self.has_rung |= requests.iter().any(|request| matches!(request, Request::Wake));
        let (began, was_running) = (Instant::now(), self.services.borrow().running());
        let mut requests = requests.into_iter();
        let mut answers = Vec::new();
        let trouble = self.almanac.here.member.as_ref().and_then(|member| member.contact().trouble.clone());
        let obstacle = self.condition.borrow().damage.clone().or(trouble);
        let caught_up = if let Some(error) = obstacle { Err(error) } else { self.catch_up().await };
        match caught_up.and_then(|()| self.commit(&mut requests, &mut answers)) {
            Ok(outcome) => {
                trap::reach("after-commit");
                self.act(outcome, answers).await;
            }
            Err(error) => {
                self.recover_from(&error).await;
                let replies =
                    answers.into_iter().map(|(reply, _)| reply).chain(requests.filter_map(Request::into_reply));
                replies.for_each(|reply| reply.send(Err(error.clone().into())));
            }
        }
        let is_sound = self.condition.borrow().damage.is_none();
        if let Some(Err(damage @ ledger::Error::Damaged(_))) = is_sound.then(|| self.ledger.tidy()) {
            self.recover_from(&damage).await;
        }
        self.has_grown |= self.services.borrow().running() > was_running + 1;
        let is_after_burst = self.has_grown && !self.services.borrow().is_in_motion();
        if began.elapsed() > LONG_BATCH || is_after_burst {
            self.has_grown = false;
            zzz_process::sys::release_memory();
        }
    }

    async fn act(&mut self, outcome: Outcome, answers: Vec<(Answer, Result<Receipt>)>) {
        let Outcome { effects, outlook, has_unvetted, hold, own_wake, appetite } = outcome;
        let (busy, wake) = (outlook.busy, own_wake.earliest(outlook.wake));
        self.peers = Peers { seen: outlook.commit, appetite, own_wake, ..Peers::default() };
        self.publish(|condition| {
            (condition.busy, condition.hold, condition.strains) = (busy, hold, self.governors.strains());
        });
        if let Some(services) = effects.services {
            self.services.send_replace(services);
            self.lost = None;
        }
        self.almanac.is_review_due &= !effects.has_reviewed;
        if effects.traced > 0 {
            let _ = self.commits.send(Arc::new(effects.changed));
        }
        // Whoever is answered may at once look for the steering; and a keeper that is answered can take a start.
        let (starts, steers): (Vec<_>, _) =
            effects.attempts.into_iter().partition(|message| matches!(message, attempts::Message::Start(_)));
        for steer in steers {
            let _ = self.attempts.send(steer).await;
        }
        answers.into_iter().for_each(|(reply, result)| reply.send(result));
        for start in effects.for_services.into_iter().chain(starts) {
            let _ = self.attempts.send(start).await;
        }
        if let Some(range) = effects.removed {
            self.clear_away(range);
        }
        if let Some(until) = effects.compress {
            // If its mailbox is full, these logs wait for the next that are old.
            let _ = self.caretaker.try_send(Chore::Compress(until));
        }
        if has_unvetted {
            self.bell.notify_one();
        }
        self.vault.loosen(effects.freed);
        self.wake_at(wake);
        // The attempts share this thread. Let them pass all this on to their keepers before it blocks again.
        tokio::task::yield_now().await;
    }

    async fn recover_from(&mut self, error: &ledger::Error) {
        let (now, is_damage) = (self.clock.now().steady, matches!(error, ledger::Error::Damaged(_)));
        self.sweeper.start_over();
        self.objects.start_over();
        self.gate.hold(error.to_string(), now);
        self.publish(|condition| {
            if condition.hold.replace(error.to_string()) != condition.hold {
                crate::complain(format_args!("{error}"));
            }
            condition.damage = is_damage.then(|| error.clone());
        });
        self.peers.is_in_doubt |= matches!(error, ledger::Error::InDoubt(_));
        self.peers.own_wake = Deadlines { steady: (!is_damage).then(|| now.plus(RETRY)), wall: None };
        self.wake_at(self.peers.own_wake);
        if is_damage {
            // It can record nothing more, so its work is to be fenced and taken over.
            if let Some(member) = &self.almanac.here.member {
                member.contact().has_left = true;
            }
            let _ = self.attempts.send(attempts::Message::EndYielding).await;
        }
    }

    /// Wakes nobody unless something has changed.
    fn publish(&self, change: impl FnOnce(&mut Condition)) {
        self.condition.send_if_modified(|condition| {
            let before = condition.clone();
            change(condition);
            *condition != before
        });
    }

    fn wake_at(&mut self, wanted: Deadlines) {
        let has_rung = std::mem::take(&mut self.has_rung);
        self.alarm.send_if_modified(|set| {
            // A steady deadline is often "a second from now", and not worth waking the alarm's thread for each time.
            let is_near = set.steady.zip(wanted.steady).is_some_and(|(set, wanted)| set.0.abs_diff(wanted.0) < 1000);
            let is_news = has_rung || set.wall != wanted.wall || set.steady != wanted.steady && !is_near;
            if is_news {
                *set = wanted;
            }
            is_news
        });
    }
}

/// Returns once all that has been sent to it is on record, or cannot be. A client may look at the trace next.
pub async fn flush(writer: &Address<Request>) {
    let _ = writer.call(|reply| Request::own(Change::Nothing, reply), Duration::MAX).await;
}

impl Gate {
    fn hold(&mut self, reason: String, now: Steady) {
        if !matches!(self, Self::Closed) {
            *self = Self::Held { reason, until: now.plus(RETRY) };
        }
    }
}

impl Request {
    /// A change that the daemon asks of itself, with no client's token and no files.
    pub fn own(change: Change, reply: Answer) -> Self {
        Self::Change { change, token: None, pins: None, reply }
    }

    /// News of a job as a whole.
    pub fn of_job(job: JobId, event: Event, reply: Answer) -> Self {
        Self::Report { job, part: 0, event, obstacle: None, reply }
    }

    fn is_report(&self) -> bool {
        matches!(self, Self::Report { .. } | Self::Service { event: ServiceEvent::News(..), .. })
    }

    fn into_reply(self) -> Option<Answer> {
        match self {
            Self::Change { reply, .. } | Self::Report { reply, .. } | Self::Service { reply, .. } => Some(reply),
            Self::Held(..) | Self::Trace { .. } | Self::Purged(_) | Self::Wake | Self::Bulletin | Self::Drain(_) => {
                None
            }
        }
    }
}
