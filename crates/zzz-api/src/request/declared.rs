//! Files of declarations, and the services and schedules that they come to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::monitor::IoClass;
use zzz_core::name::{Name, Tag};
use zzz_core::surroundings::Surroundings;

use crate::ScheduleSpec;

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
