//! Adding jobs, and changing them.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::hook::Via;
use zzz_core::selection::{Selection, Target};
use zzz_core::surroundings::Surroundings;

use crate::JobSpec;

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

/// What can be done to a [`Selection`] of jobs. Each has a route of its own.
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
