//! What a keeper is asked to do for a service, beyond what it does for any attempt.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::output::Stream;
use crate::protocol::Program;

#[derive(Serialize, Deserialize)]
pub struct Service {
    pub ready: Readiness,
    /// The program forks, and names its main process in this file.
    pub pid_file: Option<ByteBuf>,
    pub copies: Vec<Copy>,
}

#[derive(Serialize, Deserialize)]
pub enum Readiness {
    Notified,
    Probe(Probe),
    /// A regular expression.
    Line(String),
    UpFor(Duration),
    /// Only its exit will tell.
    Never,
}

#[derive(Serialize, Deserialize)]
pub struct Probe {
    pub target: Target,
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Target {
    /// On loopback.
    Port(u16),
    /// It passes by exiting with 0, or one of these.
    Program(Box<Program>, Vec<u8>),
}

/// A file or a pipe that gets the output too.
#[derive(Serialize, Deserialize)]
pub struct Copy {
    pub path: ByteBuf,
    /// None is both.
    pub stream: Option<Stream>,
    /// At this size a file becomes `PATH.1`.
    pub max_size: Option<u64>,
    pub older_kept: u32,
}
