//! What has happened.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::state::State;

use super::{Instant, Job};
use crate::request::Grouping;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TraceEntry {
    /// Rises by one with each entry.
    pub number: u64,
    #[schemars(with = "Instant")]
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

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TraceDecision {
    pub decision: String,
    pub detail: String,
}

/// The jobs that have ended under one heading.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub by: Grouping,
    /// The queue, name, label or day. Null for the names or labels that were too many to keep apart.
    pub heading: Option<String>,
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
    pub wait_seconds: Option<Seconds>,
    /// Of each attempt.
    pub duration_seconds: Option<Seconds>,
    pub cpu_seconds: f64,
    pub peak_memory: u64,
    /// How many jobs ended on each of the last 14 days, today last.
    pub daily_jobs: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Seconds {
    pub total: f64,
    pub mean: f64,
    pub median: f64,
    pub p95: f64,
    pub max: f64,
}

/// One job in a row of like ones.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub job: JobId,
    pub state: State,
    /// When it ended, or else was added.
    #[schemars(with = "Instant")]
    pub time: Timestamp,
    /// Of its latest attempt that has ended.
    pub duration_seconds: Option<f64>,
}

/// The newest job of a name.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Latest {
    pub job: Job,
    /// It and those of that name before it, newest first.
    pub recent: Vec<Run>,
}

/// The jobs that have ended in a stretch of time.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    #[schemars(with = "Instant")]
    pub start: Timestamp,
    pub length_seconds: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub interrupted: u64,
    /// Until their start, of the first attempts that have ended in it.
    pub mean_wait_seconds: Option<f64>,
    pub longest_wait_seconds: Option<f64>,
}
