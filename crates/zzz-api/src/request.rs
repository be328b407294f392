//! What clients send. A field that the daemon does not know is refused, so that a slip is never ignored.

use std::num::{NonZeroU16, NonZeroUsize};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::hook::Via;
use zzz_core::id::JobId;
use zzz_core::load::{Load, Pressure, WhenBusy};
use zzz_core::monitor::IoClass;
use zzz_core::name::{Name, Tag};
use zzz_core::queue::MAX_SLOTS;
use zzz_core::resource::{MAX_RESOURCES, Units};
use zzz_core::selection::{Selection, Target};
use zzz_core::surroundings::Surroundings;

use crate::JobSpec;
use crate::spec::ScheduleSpec;

pub const MAX_SEARCH_CHARS: usize = 1000;

/// All of these jobs are added, or none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    pub jobs: Vec<JobSpec>,
    /// A file in the job language, in place of `jobs`.
    pub source: Option<Bytes>,
    /// Shell commands, one a line. Each becomes a job with the options of the one entry in `jobs`.
    pub lines: Option<Bytes>,
    /// Where the jobs run, and where relative paths start. By default the user's home directory.
    pub directory: Option<Bytes>,
    /// By default a clean login environment.
    pub surroundings: Option<Surroundings>,
    pub via: Way,
    /// Only read the jobs, as `zzz check` does. No hook sees them, and their queues and dependencies are not looked for.
    pub dry_run: bool,
}

/// The ways in that a client can name for itself.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    Add,
    Submit,
    #[default]
    Api,
}

impl From<Way> for Via {
    fn from(way: Way) -> Self {
        match way {
            Way::Add => Self::Add,
            Way::Submit => Self::Submit,
            Way::Api => Self::Api,
        }
    }
}

/// A whole message, for the mail queue.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Letter {
    /// Perhaps with a name; or `<>`.
    pub from: String,
    pub to: Vec<String>,
    pub message: Bytes,
    /// As a job's.
    #[serde(default)]
    pub key: Option<Tag>,
}

/// `POST /v1/jobs/VERB`, whose body is a [`Selection`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Cancel,
    Retry,
    /// With none of its steps or checkpoints.
    RetryFresh,
    Pause,
    Resume,
    Remove,
    Rollback,
    /// Stop rolling back.
    Abandon,
}

impl Verb {
    pub fn path(self) -> &'static str {
        match self {
            Self::Cancel => "/v1/jobs/cancel",
            Self::Retry => "/v1/jobs/retry",
            Self::RetryFresh => "/v1/jobs/retry-fresh",
            Self::Rollback => "/v1/jobs/rollback",
            Self::Abandon => "/v1/jobs/abandon",
            Self::Pause => "/v1/jobs/pause",
            Self::Resume => "/v1/jobs/resume",
            Self::Remove => "/v1/jobs/remove",
        }
    }
}

/// A new job that goes on from where the one in this directory had got.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FromDirectory {
    pub directory: Bytes,
    /// For a directory that has none of its own.
    #[serde(default)]
    pub surroundings: Option<Surroundings>,
}

/// Retry one job under the definition in `source`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryWith {
    pub job: Target,
    pub source: Bytes,
    #[serde(default)]
    pub directory: Option<Bytes>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub select: Selection,
    pub changes: JobSpec,
    #[serde(default)]
    pub directory: Option<Bytes>,
}

/// With neither number, a merge is undone, a `par` gives its parts, and any other job one for each line.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Split {
    pub select: Selection,
    /// How many lines of the stdin each job gets.
    pub lines: Option<NonZeroUsize>,
    /// Or how many jobs share them.
    pub into: Option<NonZeroUsize>,
}

/// One page of jobs, by id.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    pub select: Selection,
    /// The `next` of the page before.
    pub after: Option<JobId>,
    /// Up to 1,000, which is the default.
    pub limit: Option<u64>,
    pub newest_first: bool,
    /// Only the jobs of just this name.
    pub name: Option<Name>,
    /// Only those that have each of these words in their name, their command or a label, in any case.
    #[schemars(length(max = MAX_SEARCH_CHARS))]
    pub search: Option<String>,
    /// Look at no more than this many jobs, up to 20,000. A page may then be short, or empty, and still have a `next`.
    /// With `name` or `search`, it is 20,000 unless given.
    pub scan: Option<u64>,
    /// Give each job its `why`.
    pub explain: bool,
    /// Give each job its `steps`.
    pub steps: bool,
}

/// Answers when the jobs have ended or, with none selected, when nothing runs or is due.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    pub select: Selection,
    /// In place of `select`, to go on with an earlier wait.
    pub resume: Option<Resume>,
    /// Answer after this long in any case.
    pub timeout_ms: Option<u64>,
}

/// Holds a wait to the very jobs that it first selected, since a state or a name may come to mean others.
/// Send it back as it came.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub jobs: Selection,
    pub removals: u64,
}

/// Giving `slots` or `resources` makes the queue if there is none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueChange {
    #[schemars(range(max = MAX_SLOTS))]
    pub slots: Option<u32>,
    /// Over all nodes. Zero takes it off.
    pub limit: Option<u32>,
    /// The slots and resources are for this node alone. With neither, it goes by the queue's own again.
    pub node: Option<Name>,
    pub paused: Option<bool>,
    /// For this, `max_pressure` and `min_free_memory`, zero takes the bound off.
    pub max_load: Option<Load>,
    pub max_pressure: Option<Pressure>,
    pub min_free_memory: Option<u64>,
    pub when_busy: Option<WhenBusy>,
    /// Each replaces the one of its name, or with no values removes it.
    pub resources: Units,
}

impl QueueChange {
    /// As far as that can be done without the queue.
    pub fn check(&self) -> Result<(), String> {
        let mut given = self.resources.clone();
        given.0.retain(|_, values| !values.is_empty());
        match self.slots {
            Some(slots) if slots > MAX_SLOTS => Err(format!("a queue has at most {MAX_SLOTS} slots")),
            _ if self.resources.0.len() > MAX_RESOURCES => {
                Err(format!("a queue has at most {MAX_RESOURCES} resources"))
            }
            _ => given.check(),
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    /// Let it take jobs again.
    pub undo: bool,
    /// Do not answer until it runs no job and no singleton.
    pub wait: bool,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trace {
    /// The first entries after this number. Without it, the latest.
    pub after: Option<u64>,
    /// The latest entries before this number, and not the first after the other.
    pub before: Option<u64>,
    pub job: Option<JobId>,
    /// In place of `job`: a service, or a supervisor with all that is under it.
    pub service: Option<Name>,
    /// Up to 1,000, which is the default.
    pub limit: Option<u64>,
    /// Do not answer until there is an entry.
    pub wait: bool,
    /// Answer, or end a stream, after this long in any case.
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    /// The path of one of a job's steps. A `seq` or a `par` has no log of its own.
    pub step: Option<String>,
    /// Skip this many bytes.
    pub after: Option<u64>,
    /// Without `after`, start this many bytes from the end.
    pub last_bytes: Option<u64>,
    /// Do not answer until there is output, or the job has ended.
    pub wait: bool,
    /// Answer, or end a stream, after this long in any case.
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MailQuery {
    /// The `next` of the page before.
    pub after: Option<JobId>,
    /// Up to 1,000, which is the default.
    pub limit: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Activity {
    pub span: Span,
    pub queue: Option<Name>,
}

/// The last hour by minutes, day by hours, week by three hours, or month by days.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Span {
    Hour,
    #[default]
    Day,
    Week,
    Month,
}

zzz_core::spelt!(Span { Hour => "hour", Day => "day", Week => "week", Month => "month" });

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "StatsQuery")]
pub struct Stats {
    pub by: Grouping,
    pub queue: Option<Name>,
    pub name: Option<Name>,
    pub label: Option<Tag>,
    /// Only today, and the days before it up to this many in all.
    pub days: Option<NonZeroU16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Grouping {
    #[default]
    Queue,
    Name,
    Label,
    Day,
}

zzz_core::spelt!(Grouping { Queue => "queue", Name => "name", Label => "label", Day => "day" });

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    /// Interrupt what is running too.
    pub all: bool,
}

/// All of these files come to have just these declarations, or nothing changes.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    pub files: Vec<DeclarationFile>,
    pub folders: Vec<Folder>,
    pub dry_run: bool,
    /// Only for `zzz up`.
    #[schemars(skip)]
    pub up: Option<Session>,
}

/// What has been declared by a file in this folder is removed, unless that file is given too, or spared.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    pub name: Bytes,
    #[serde(default)]
    pub spared: Vec<Bytes>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclarationFile {
    /// What its declarations belong to.
    pub name: Bytes,
    /// In the job language. With none, all that it has declared is removed.
    #[serde(default)]
    pub source: Bytes,
    /// Where relative paths start. By default the user's home directory.
    #[serde(default)]
    pub directory: Option<Bytes>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Session {
    pub session: Tag,
    pub surroundings: Surroundings,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceNames {
    #[schemars(length(min = 1), example = vec!["web"])]
    pub names: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceQuery {
    /// With none, all.
    pub names: Vec<String>,
    /// Do not answer until they are ready, or one has failed or will not be.
    pub wait: bool,
    /// Answer after this long in any case.
    pub timeout_ms: Option<u64>,
}

impl ServiceQuery {
    pub fn of(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    pub fn once_ready(names: Vec<String>) -> Self {
        Self { wait: true, ..Self::of(names) }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceSignal {
    #[schemars(length(min = 1), example = vec!["web"])]
    pub names: Vec<String>,
    #[schemars(example = &"HUP")]
    pub signal: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServicePriority {
    #[schemars(length(min = 1), example = vec!["web"])]
    pub names: Vec<String>,
    #[schemars(range(min = -20, max = 19))]
    pub nice: Option<i32>,
    pub io_class: Option<IoClass>,
}

/// Makes one, or replaces the one of that name that was made this way.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSchedule {
    pub schedule: ScheduleSpec,
    #[serde(default)]
    pub directory: Option<Bytes>,
    #[serde(default)]
    pub surroundings: Option<Surroundings>,
}

/// Schedules, by name.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleQuery {
    /// With none, all.
    pub names: Vec<Name>,
    /// The last name on the page before.
    pub after: Option<Name>,
    pub limit: Option<u64>,
    /// Give each this many of its `recent` runs, and of its `upcoming` times; up to 100 of either.
    pub recent: u64,
    pub upcoming: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleNames {
    #[schemars(length(min = 1))]
    pub names: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleVerb {
    Run,
    Pause,
    Resume,
    Remove,
}

zzz_core::spelt!(ScheduleVerb { Run => "run", Pause => "pause", Resume => "resume", Remove => "remove" });

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crontab {
    /// Kept, to be given back as it is.
    pub text: Bytes,
    /// What it comes to in the job language.
    pub source: Bytes,
}
