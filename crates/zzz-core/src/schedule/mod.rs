//! Schedules: standing definitions that add a job at each of their times.

mod fired;
mod fold;
mod progress;
mod words;

use std::time::Duration;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_calendar::When;

pub use fold::{Decision, Event, Facts};
pub use progress::{Ending, Lapse, Progress, Reason};
pub use words::{NOT_RUN_YET, why};

use crate::declaration::Source;
use crate::definition::Definition;
use crate::name::Name;
use crate::object::Hash;
use crate::queue::Queue;
use crate::time::Time;
use crate::words::spelt;

pub const MAX_SCHEDULES: usize = 20_000;
/// The most that `catch-up all` runs late, and that wait their turn. Missed times are counted this far.
pub const MAX_BACKLOG: usize = 1000;
/// Far fewer than the queue `timed` has slots, so that a job which hangs each time holds up no other.
pub const MAX_OVERLAP: usize = 100;
/// A time that is noticed this soon has not been missed, so that a restart of the daemon costs no run.
pub(crate) const ON_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub name: Name,
    pub when: When,
    /// `when`, as it was written.
    pub expression: String,
    pub zone: Option<TimeZone>,
    pub job: Definition,
    pub catch_up: CatchUp,
    pub overlap: Overlap,
    pub jitter: Option<Duration>,
    pub expect_success: Option<Duration>,
    pub on_overdue: Option<Definition>,
    /// In a cluster, each of its times has a run on each node, and not one in all.
    pub is_on_every_node: bool,
}

/// Which of the times that passed unnoticed are run late.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CatchUp {
    None,
    #[default]
    Latest,
    All,
}

spelt!(CatchUp { None => "none", Latest => "latest", All => "all" });

/// What to do when a time comes and an earlier run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Replace,
    Allow,
}

spelt!(Overlap { Skip => "skip", Queue => "queue", Replace => "replace", Allow => "allow" });

impl Schedule {
    fn most_live(&self) -> usize {
        if self.overlap == Overlap::Allow { MAX_OVERLAP } else { 1 }
    }

    /// The job that it adds at each of its times.
    pub fn run(&self) -> Definition {
        let queue = self.job.queue.clone().or_else(|| Some(Queue::timed_name()));
        Definition { name: Some(self.name.clone()), queue, ..self.job.clone() }
    }

    /// Its own, its `on-overdue`, and their handlers.
    pub fn jobs(&self) -> Vec<&Definition> {
        std::iter::once(&self.job).chain(&self.on_overdue).flat_map(Definition::with_handlers).collect()
    }
}

/// A schedule as the ledger holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    /// If it was declared, and not made by hand.
    pub source: Option<Source>,
    pub declaration: Hash,
    /// With none, its jobs get a clean login environment.
    pub surroundings: Option<Hash>,
    /// The machine's zone when its next time was worked out, if that is the zone that it goes by.
    pub machine_zone: Option<String>,
    /// Its run of `zzz up` is over. It is kept only so that the next run knows what it has missed.
    pub is_dormant: bool,
    pub progress: Progress,
}

impl Record {
    pub fn objects(&self) -> impl Iterator<Item = Hash> {
        std::iter::once(self.declaration).chain(self.surroundings)
    }

    /// When it should be sent [`Event::Tick`].
    pub fn wake(&self) -> Option<Time> {
        self.progress.wake().filter(|_| !self.is_dormant)
    }
}

/// What ties a job to the schedule that it has come of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub schedule: Name,
    /// The time that it is for, without jitter.
    pub time: Time,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Run = 0,
    /// A handler, or the mailing of a run's output.
    Follower = 1,
    /// The run of a hook, whose name stands in place of a schedule's. It has a history of its own in the same way.
    Hook = 2,
}
