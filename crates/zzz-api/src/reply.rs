//! What the daemon answers, which is also what `--json` prints.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::definition::{Definition, Order};
use zzz_core::handover::Handover;
use zzz_core::hook::{Moment, Via};
use zzz_core::id::JobId;
use zzz_core::load::Bounds;
use zzz_core::monitor;
use zzz_core::name::{Name, Tag};
use zzz_core::queue::Share;
use zzz_core::resource::Units;
use zzz_core::schedule::{CatchUp, Overlap};
use zzz_core::state::State;
use zzz_core::surroundings::Surroundings;
use zzz_service::{Difference, Kind};

use crate::request::{Grouping, Resume};

/// Nothing of its environment is in here.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// The other options that were given, as they are written in the job language.
    pub options: BTreeMap<String, String>,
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
    /// Likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

/// Of a whole process tree. Both are None until it has been measured.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Group {
    pub order: Order,
    pub steps: u64,
}

impl Group {
    pub fn of(definition: &Definition) -> Option<Self> {
        definition.steps.as_ref().map(|it| Self { order: it.order, steps: it.children.len() as u64 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rollback {
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Within its job, as in `build/migrate`.
    pub path: String,
    /// None until its turn has come.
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
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// How that attempt ended, in words.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitingFor {
    Slot,
    Dependency,
    Backoff,
    Time,
    Hooks,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Times {
    pub added: Timestamp,
    /// Of the latest attempt.
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// For a run of a schedule, the time that it is for.
    pub scheduled: Option<Timestamp>,
    /// When its backoff is over, or its time comes.
    pub due: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub attempt: u32,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub outcome: Outcome,
    pub exit_code: Option<u8>,
    pub signal: Option<i32>,
    #[serde(flatten)]
    pub usage: Usage,
    /// The same in words.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub jobs: Vec<Job>,
    /// Ask for what comes `after` this to get the next page.
    pub next: Option<JobId>,
}

/// `GET /v1/jobs`: the recent and the active.
#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    pub jobs: Vec<Job>,
    /// Of all the jobs on record.
    pub total: u64,
}

/// The answer to every change of jobs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Changed {
    /// The jobs that were added or changed.
    pub ids: Vec<JobId>,
    /// The first few that were left as they were.
    pub skipped: Vec<Skipped>,
    pub skipped_count: u64,
}

/// `POST /v1/jobs/retry-with`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reworked {
    #[serde(flatten)]
    pub changed: Changed,
    /// The paths of the finished steps that stay finished, and of those that do not.
    pub kept: Vec<String>,
    pub dropped: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub id: JobId,
    pub reason: String,
    /// It was asked for by its own id or name, and that could not be done.
    pub refused: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub done: bool,
    pub resume: Option<Resume>,
    /// With no selection, of the whole home.
    pub counts: Counts,
    /// Selected jobs that have gone off the record meanwhile, and are not known to have succeeded.
    pub removed: u64,
    pub seconds_left: Option<f64>,
    /// Once it is done, the first few that did not succeed, each with its `why`.
    pub unsuccessful: Vec<Job>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub waiting: u64,
    pub running: u64,
    pub paused: u64,
    pub rolling_back: u64,
    pub held: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub interrupted: u64,
    pub merged: u64,
    pub split: u64,
    pub moved: u64,
}

impl Counts {
    pub fn by(count: impl Fn(State) -> u64) -> Self {
        Self {
            waiting: count(State::Waiting),
            running: count(State::Running),
            paused: count(State::Paused),
            rolling_back: count(State::RollingBack),
            held: count(State::Held),
            succeeded: count(State::Succeeded),
            failed: count(State::Failed),
            cancelled: count(State::Cancelled),
            interrupted: count(State::Interrupted),
            merged: count(State::Merged),
            split: count(State::Split),
            moved: count(State::Moved),
        }
    }

    pub fn unended(self) -> u64 {
        self.waiting + self.running + self.paused + self.rolling_back + self.held
    }

    pub fn unsuccessful(self) -> u64 {
        self.failed + self.cancelled + self.interrupted + self.moved
    }

    /// Without those that have handed their work on.
    pub fn ended(self) -> u64 {
        self.succeeded + self.unsuccessful()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Queue {
    pub name: Name,
    /// On each node that is not among its `nodes`.
    pub slots: u32,
    /// Over all nodes.
    pub limit: Option<u32>,
    pub nodes: BTreeMap<Name, Share>,
    pub paused: bool,
    #[serde(flatten)]
    pub bounds: Bounds,
    /// In words, what it waits for while it gives way to the load.
    pub busy_until: Option<String>,
    pub resources: Units,
    pub counts: Counts,
    /// A guess, from how long its recent attempts took.
    pub seconds_left: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Node {
    pub name: Name,
    pub state: NodeState,
    /// It is the one that was asked.
    pub this: bool,
    pub client: bool,
    pub draining: bool,
    pub tags: Vec<Tag>,
    /// How many jobs have a slot there.
    pub jobs: u64,
    pub singletons: Vec<Name>,
    pub lease_seconds: f64,
    /// None once it has ended.
    pub lease_left_seconds: Option<f64>,
    pub host: String,
    pub home: String,
    pub version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeState {
    Up,
    Draining,
    /// It has been told to drain, and runs nothing more.
    Drained,
    Down,
}

zzz_core::spelt!(NodeState { Up => "up", Draining => "draining", Drained => "drained", Down => "down" });

#[derive(Debug, Serialize, Deserialize)]
pub struct TraceEntry {
    /// Rises by one with each entry.
    pub number: u64,
    pub time: Timestamp,
    pub job: Option<JobId>,
    /// When the entry is about a run of jobs, from `job` to this one.
    pub last_job: Option<JobId>,
    /// The path of the job's step that it is about.
    pub step: Option<String>,
    /// The service or supervisor that it is about.
    pub service: Option<Name>,
    /// The schedule that it is about, or that its job has come of.
    pub schedule: Option<Name>,
    /// In a cluster, the node that has decided.
    pub node: Option<Name>,
    pub event: String,
    pub detail: String,
    pub decisions: Vec<TraceDecision>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TraceDecision {
    pub decision: String,
    pub detail: String,
}

/// `GET /v1/daemon`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Daemon {
    pub pid: u32,
    pub version: String,
    pub home: Bytes,
    pub started: Timestamp,
    /// Why it cannot start jobs, if it cannot.
    pub trouble: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    pub changes: Vec<Difference>,
    /// Otherwise a `zzz up` holds the home, and they go when it does.
    pub lasting: bool,
}

/// A service, one of its instances, or a supervisor. Nothing of its environment is in here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Service {
    pub name: Name,
    pub kind: Kind,
    /// With the supervisors above it, as in `app/db`.
    pub path: String,
    pub parent: Option<Name>,
    /// The file that it belongs to.
    pub source: Bytes,
    pub state: zzz_service::State,
    /// It is running, or is a set-up step that has succeeded.
    pub ready: bool,
    /// It is ready, and its latest probe has not failed.
    pub healthy: bool,
    /// It is healthy, or else was not asked after by name and is not meant to be running.
    pub ok: bool,
    pub pid: Option<i32>,
    /// When its process was started or, with none, when it came to this state.
    pub since: Option<Timestamp>,
    pub restarts: u64,
    /// Its latest run that has ended.
    pub last: Option<Attempt>,
    /// Of its present run. It is measured only if it has a limit on memory or the CPU.
    #[serde(flatten)]
    pub usage: Usage,
    /// Its own last `STATUS=`.
    pub says: Option<String>,
    pub argv: Option<Vec<Bytes>>,
    pub labels: Vec<Tag>,
    pub dir: Option<Bytes>,
    pub why: String,
}

/// Nothing of its environment is in here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub name: Name,
    pub when: String,
    /// The same in words.
    pub meaning: String,
    /// None for a zone that has no name.
    pub tz: Option<String>,
    /// The file that it belongs to, unless it was made by hand.
    pub source: Option<Bytes>,
    pub paused: bool,
    pub overdue: bool,
    /// With its jitter.
    pub next: Option<Timestamp>,
    /// The latest of its runs to end.
    pub last: Option<LastRun>,
    pub last_success: Option<Timestamp>,
    /// Its runs that have not ended, and how many more wait for those.
    pub active: Vec<JobId>,
    pub held: u64,
    /// The latest stretches of its times that were not run.
    pub skipped: Vec<SkippedRuns>,
    pub catch_up: CatchUp,
    pub overlap: Overlap,
    pub queue: Name,
    pub argv: Vec<Bytes>,
    pub group: Option<Group>,
    pub cwd: Bytes,
    /// Its other options and its job's, as they are written in the job language.
    pub options: BTreeMap<String, String>,
    pub why: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LastRun {
    pub job: JobId,
    pub state: State,
    pub ended: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkippedRuns {
    pub first: Timestamp,
    pub last: Timestamp,
    /// At least this many.
    pub count: u64,
    pub reason: String,
    pub detail: String,
}

/// One line of `GET /v1/stats`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stats {
    pub by: Grouping,
    /// The queue, name, label or day. None for the names or labels that were too many to keep apart.
    pub key: Option<String>,
    /// Each end counts, so a job that is retried by hand counts again.
    pub jobs: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub interrupted: u64,
    /// From 0 to 1: the failed and the interrupted, of those that were not cancelled.
    pub failure_rate: Option<f64>,
    pub attempts: u64,
    /// Until each job's first attempt.
    pub wait: Option<Seconds>,
    /// Of each attempt.
    pub duration: Option<Seconds>,
    pub cpu_seconds: f64,
    pub peak_memory: u64,
    /// How many jobs ended on each of the last 14 days, today last.
    pub recent: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Seconds {
    pub total: f64,
    pub mean: f64,
    pub median: f64,
    pub p95: f64,
    pub max: f64,
}

/// `GET /v1/glance`: the first few of each kind.
#[derive(Debug, Serialize, Deserialize)]
pub struct Glance {
    pub counts: Counts,
    /// Of the paused, those that have processes.
    pub frozen: u64,
    /// With the frozen, and those that are rolling back.
    pub running: Vec<Job>,
    /// With the interrupted, newest first.
    pub failed: Vec<Job>,
    /// Those that lack only a slot; then those that wait for a time, soonest first; then the rest.
    pub next: Vec<Job>,
    /// Soonest first.
    pub schedules: Vec<Schedule>,
}

/// `GET /v1/hooks`. Nothing of its environment is in here.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hook {
    pub name: Name,
    pub on: Vec<Moment>,
    pub queues: Vec<Name>,
    pub labels: Vec<Tag>,
    pub states: Vec<State>,
    pub batch: u32,
    pub argv: Vec<Bytes>,
    /// The file that it belongs to.
    pub source: Bytes,
    /// Its run that has not ended, and how many events wait behind that.
    pub active: Option<JobId>,
    pub backlog: u64,
    /// Its newest run that did not succeed, of those on record.
    pub last_failure: Option<JobId>,
}

/// `GET /v1/jobs/ID/source`: all that a job is run with, secrets included.
#[derive(Serialize, Deserialize)]
pub struct JobSource {
    /// In the job language.
    pub source: String,
    /// Its `:cwd` is only where it was added from.
    pub is_cwd_implied: bool,
    pub surroundings: Surroundings,
}
