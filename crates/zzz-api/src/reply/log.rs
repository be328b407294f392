//! The output of a job or a service.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;

use super::Instant;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Log {
    pub pieces: Vec<Piece>,
    /// The `after` of the next page.
    pub next: u64,
    /// There is no more, unless the job is retried. It is never so for a service.
    pub ended: bool,
}

/// A stretch of output. It may start or end within a line.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Piece {
    /// Of its first byte, in all that was written.
    pub offset: u64,
    /// How many bytes just before it were not kept.
    pub cut: u64,
    pub attempt: u32,
    pub stream: Stream,
    #[schemars(with = "Instant")]
    pub time: Timestamp,
    pub text: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stream {
    Stdout,
    Stderr,
}
