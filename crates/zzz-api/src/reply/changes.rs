//! What a change or a wait has come to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::id::JobId;
use zzz_service::Difference;

use super::{Counts, Job};
use crate::request::Resume;

/// The answer to every change of jobs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    /// The jobs that were added or changed.
    pub ids: Vec<JobId>,
    /// The first few that were left as they were.
    pub skipped: Vec<Skipped>,
    pub skipped_count: u64,
    /// Of the `ids` of a retry, how many were not selected, but had been cancelled because they need the others.
    pub revived_count: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reworked {
    #[serde(flatten)]
    pub changed: Changed,
    /// The paths of the finished steps that stay finished, and of those that do not.
    pub kept: Vec<String>,
    pub dropped: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub id: JobId,
    pub reason: String,
    /// It was asked for by its own id or name, and that could not be done.
    pub refused: bool,
}

/// The answer to a wait for jobs.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Waited {
    pub done: bool,
    pub resume: Option<Resume>,
    /// With no selection, of the whole home.
    pub counts: Counts,
    /// Selected jobs that have gone off the record meanwhile, and are not known to have succeeded.
    pub removed: u64,
    pub left_seconds: Option<f64>,
    /// Once it is done, the first few that did not succeed, each with its `why`.
    pub unsuccessful: Vec<Job>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub changes: Vec<Difference>,
    /// Otherwise a `zzz up` holds the home, and they go when it does.
    pub lasting: bool,
}
