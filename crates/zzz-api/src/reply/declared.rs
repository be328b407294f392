//! Services, schedules and hooks.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::hook::Moment;
use zzz_core::id::JobId;
use zzz_core::name::{Name, Tag};
use zzz_core::schedule::{CatchUp, Overlap};
use zzz_core::state::State;
use zzz_service::Kind;

use super::{Attempt, Group, Instant, Run, Usage};
use crate::options::Options;

/// A service, one of its instances, or a supervisor. Nothing of its environment is in here.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
    #[schemars(with = "Option<Instant>")]
    pub since: Option<Timestamp>,
    /// For its own ends, since its supervisor was started.
    pub restarts: u64,
    /// For any cause, since it was declared. Zero for a supervisor.
    pub starts: u32,
    /// Its latest run that has ended.
    pub last: Option<Attempt>,
    /// Of its present run. It is measured only if it has a limit on memory or the CPU.
    #[serde(flatten)]
    pub usage: Usage,
    /// What it last gave to `zzz alive --progress`, or as `STATUS=`.
    pub progress: Option<String>,
    pub argv: Option<Vec<Bytes>>,
    pub cwd: Option<Bytes>,
    /// Its other options and its job's. Variables and stdin are left out.
    pub options: Options,
    pub labels: Vec<Tag>,
    pub dir: Option<Bytes>,
    pub why: String,
}

/// Nothing of its environment is in here.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    pub name: Name,
    pub when: String,
    /// The same in words.
    pub meaning: String,
    /// Null for a zone that has no name.
    pub tz: Option<String>,
    /// The file that it belongs to, unless it was made by hand.
    pub source: Option<Bytes>,
    pub paused: bool,
    pub overdue: bool,
    /// With its jitter.
    #[schemars(with = "Option<Instant>")]
    pub next: Option<Timestamp>,
    /// The latest of its runs to end.
    pub last: Option<LastRun>,
    #[schemars(with = "Option<Instant>")]
    pub last_success: Option<Timestamp>,
    /// Its runs that have not ended, and how many more wait for those.
    pub active: Vec<JobId>,
    pub backlog: u64,
    /// The latest stretches of its times that were not run.
    pub skipped: Vec<SkippedRuns>,
    pub catch_up: CatchUp,
    pub overlap: Overlap,
    pub queue: Name,
    pub argv: Vec<Bytes>,
    pub group: Option<Group>,
    pub cwd: Bytes,
    /// Its other options and its job's, each as a schedule to add has it.
    pub options: Options,
    pub why: String,
    /// Only when asked for: its latest runs on record, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Run>,
    /// Only when asked for: its next times.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Instant>")]
    pub upcoming: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LastRun {
    pub job: JobId,
    pub state: State,
    #[schemars(with = "Instant")]
    pub ended: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SkippedRuns {
    #[schemars(with = "Instant")]
    pub first: Timestamp,
    #[schemars(with = "Instant")]
    pub last: Timestamp,
    /// At least this many.
    pub count: u64,
    pub reason: String,
    pub detail: String,
}

/// Nothing of its environment is in here.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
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
    pub current_run: Option<JobId>,
    pub backlog: u64,
    /// Its newest run that did not succeed, of those on record.
    pub last_failure: Option<JobId>,
}
