//! A job, its steps and its attempts.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::definition::{Definition, Order};
use zzz_core::handover::Handover;
use zzz_core::hook::Via;
use zzz_core::id::JobId;
use zzz_core::monitor;
use zzz_core::name::{Name, Tag};
use zzz_core::resource::Units;
use zzz_core::state::State;
use zzz_core::surroundings::Surroundings;

use super::Instant;
use crate::options::Options;

/// Nothing of its environment is in here.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: JobId,
    pub name: Option<Name>,
    pub queue: Name,
    pub state: State,
    /// What a waiting or paused job is waiting for.
    pub waiting_for: Option<WaitingFor>,
    /// Empty for a group.
    pub argv: Vec<Bytes>,
    pub group: Option<Group>,
    /// The path of the step that it is at or has ended at, or of the rollback that is under way or has failed.
    pub step: Option<String>,
    /// How its rollback went, unless it has been started again since.
    pub rollback: Option<Rollback>,
    pub cwd: Bytes,
    pub priority: i32,
    pub labels: Vec<Tag>,
    pub key: Option<Tag>,
    pub after: Vec<JobId>,
    /// For a handler, the job that it follows.
    pub cause: Option<JobId>,
    /// The schedule that it is a run of.
    pub schedule: Option<Name>,
    /// The hook that it is a run of.
    pub hook: Option<Name>,
    /// The jobs that it has been merged or split into.
    pub heirs: Vec<JobId>,
    /// The jobs that have been merged into it.
    pub members: Vec<JobId>,
    /// Where it is held for, or has moved to.
    pub handover: Option<Handover>,
    /// How it came in, and from whom.
    pub via: Via,
    pub uid: u32,
    /// The other options that were given, each as a job to add has it. Variables and stdin are left out.
    pub options: Options,
    /// How many have started.
    pub attempts: u32,
    /// Of the last attempt, unless another is running.
    pub exit_code: Option<u8>,
    pub signal: Option<i32>,
    /// In a cluster, where it runs or last ran.
    pub node: Option<Name>,
    /// Of the main process, while it runs on the node that is asked.
    pub pid: Option<i32>,
    /// What the latest attempt was given of its queue's resources.
    pub units: Units,
    /// Of the latest attempt, so far.
    #[serde(flatten)]
    pub usage: Usage,
    /// What that attempt last gave to `zzz alive --progress`.
    pub progress: Option<String>,
    /// It is made at the first start.
    pub dir: Bytes,
    pub times: Times,
    /// The latest attempts that have ended.
    pub history: Vec<Attempt>,
    /// Only when asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Only when asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

impl Job {
    /// Whether an attempt has started and not ended. It may be frozen.
    pub fn is_under_way(&self) -> bool {
        matches!(self.state, State::Running | State::Paused) && self.waiting_for.is_none()
    }
}

/// Of a whole process tree. Both are Null until it has been measured.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub cpu_seconds: Option<f64>,
    /// In bytes.
    pub peak_memory: Option<u64>,
}

impl From<monitor::Usage> for Usage {
    fn from(usage: monitor::Usage) -> Self {
        let usage = Some(usage).filter(|usage| *usage != monitor::Usage::default());
        Self { cpu_seconds: usage.map(|it| it.cpu_micros as f64 / 1e6), peak_memory: usage.map(|it| it.peak_memory) }
    }
}

/// A `seq` or a `par`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub order: Order,
    pub step_count: u64,
}

impl Group {
    pub fn of(definition: &Definition) -> Option<Self> {
        definition.steps.as_ref().map(|it| Self { order: it.order, step_count: it.children.len() as u64 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rollback {
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Within its job, as in `build/migrate`.
    pub path: String,
    /// Null until its turn has come.
    pub state: Option<State>,
    pub is_rollback: bool,
    /// It has succeeded, but is to run again if its job is retried.
    pub undone: bool,
    pub group: Option<Group>,
    pub argv: Vec<Bytes>,
    pub attempts: u32,
    pub exit_code: Option<u8>,
    pub signal: Option<i32>,
    pub pid: Option<i32>,
    #[serde(flatten)]
    pub usage: Usage,
    pub progress: Option<String>,
    pub dir: Bytes,
    /// Of its latest attempt.
    #[schemars(with = "Option<Instant>")]
    pub started: Option<Timestamp>,
    #[schemars(with = "Option<Instant>")]
    pub ended: Option<Timestamp>,
    /// How that attempt ended, in words.
    pub detail: Option<String>,
}

impl Step {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// How many steps it is within.
    pub fn depth(&self) -> usize {
        self.path.matches('/').count()
    }

    /// Whether it is a command that has started. A group has no log of its own.
    pub fn has_log(&self) -> bool {
        self.group.is_none() && self.attempts > 0
    }

    /// The start and the end of its latest attempt. One that is under way lasts until `now`.
    pub fn span(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        self.started.zip(self.ended.or(self.detail.is_none().then_some(now)))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ScriptSteps {
    /// Up to 100, in the order in which they last ran.
    pub latest: Vec<ScriptStep>,
    /// How many came before those.
    pub earlier: u64,
}

/// Its times are those of its files.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScriptStep {
    pub name: Bytes,
    #[schemars(with = "Instant")]
    pub started: Timestamp,
    /// Null until it has succeeded.
    #[schemars(with = "Option<Instant>")]
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WaitingFor {
    Slot,
    Dependency,
    Backoff,
    Time,
    Hooks,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Times {
    #[schemars(with = "Instant")]
    pub added: Timestamp,
    /// Of the latest attempt.
    #[schemars(with = "Option<Instant>")]
    pub started: Option<Timestamp>,
    #[schemars(with = "Option<Instant>")]
    pub ended: Option<Timestamp>,
    /// For a run of a schedule, the time that it is for.
    #[schemars(with = "Option<Instant>")]
    pub scheduled: Option<Timestamp>,
    /// When its backoff is over, or its time comes.
    #[schemars(with = "Option<Instant>")]
    pub due: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub attempt: u32,
    #[schemars(with = "Instant")]
    pub started: Timestamp,
    #[schemars(with = "Instant")]
    pub ended: Timestamp,
    pub outcome: Outcome,
    /// If it was halted, the option whose limit it passed, such as `max-memory` or `start-timeout`.
    pub check: Option<String>,
    pub exit_code: Option<u8>,
    pub signal: Option<i32>,
    #[serde(flatten)]
    pub usage: Usage,
    /// The same in words.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Exited,
    TimedOut,
    Stopped,
    NotRun,
    Interrupted,
    /// It was stopped for being late to be ready, or by a monitor.
    Halted,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Page {
    pub jobs: Vec<Job>,
    /// Ask for what comes `after` this to get the next page. Null on the last.
    pub next: Option<JobId>,
    /// How many jobs a `search` or a `scan` has looked at.
    pub scanned: u64,
}

/// The recent and the active.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    pub jobs: Vec<Job>,
    /// Of all the jobs on record.
    pub total: u64,
}

/// All that a job is run with, secrets included.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobSource {
    /// In the job language.
    pub source: String,
    /// Its `:cwd` is only where it was added from.
    pub is_cwd_implied: bool,
    pub surroundings: Surroundings,
}
