//! The mail queue.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::id::JobId;
use zzz_core::name::Tag;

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

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MailQuery {
    /// The `next` of the page before.
    pub after: Option<JobId>,
    /// Up to 1,000, which is the default.
    pub limit: Option<u64>,
}
