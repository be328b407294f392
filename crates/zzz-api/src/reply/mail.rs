//! The mail queue.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::id::JobId;
use zzz_core::state::State;

use super::Instant;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MailPage {
    pub mail: Vec<Mail>,
    /// The `after` of the next page. A page may be empty and still have one.
    pub next: Option<JobId>,
}

/// One that has not been delivered. It is a job.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Mail {
    pub id: JobId,
    pub state: State,
    pub uid: u32,
    #[schemars(with = "Instant")]
    pub added: Timestamp,
    /// Its next try.
    #[schemars(with = "Option<Instant>")]
    pub due: Option<Timestamp>,
    #[serde(flatten)]
    pub delivery: Delivery,
    pub why: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub from: String,
    pub subject: String,
    /// In bytes. Zero until its first attempt.
    pub size: u64,
    /// Those that it has not reached.
    pub recipients: Vec<Unreached>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unreached {
    pub address: String,
    pub why: String,
}
