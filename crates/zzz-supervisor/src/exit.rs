//! How a worker or a supervisor ends.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::gave_up::GaveUp;

/// How one incarnation of a child ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Exit {
    /// It finished its work, or stopped when asked: OTP's `normal` and `shutdown`.
    Normal,
    /// Any other end.
    Abnormal(Fault),
}

impl Exit {
    /// An abnormal exit with `error` as its cause, which the tree's owner can downcast.
    pub fn error(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Abnormal(Fault::Error(error.into().into()))
    }

    /// An abnormal exit for what [`catch_unwind`](std::panic::catch_unwind) has caught.
    pub fn panic(payload: Box<dyn Any + Send>) -> Self {
        let message = payload.downcast_ref::<&str>().copied().or_else(|| Some(payload.downcast_ref::<String>()?));
        Self::Abnormal(Fault::Panic(message.unwrap_or("(not a string)").into()))
    }

    /// None after a normal exit.
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Normal => None,
            Self::Abnormal(fault) => Some(fault),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal => f.write_str("ended normally"),
            Self::Abnormal(fault) => write!(f, "failed: {}", Chain(fault)),
        }
    }
}

/// Why an exit is abnormal.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fault {
    /// The child's own error, or its medium's. Serialising it keeps only its text.
    #[error(transparent)]
    Error(#[serde(with = "error_as_text")] Arc<dyn Error + Send + Sync>),
    /// A panic, with its message.
    #[error("panicked: {0}")]
    Panic(Arc<str>),
    /// A process exited with this code.
    #[error("exit code {0}")]
    Code(i32),
    /// A process was ended by this signal.
    #[error("signal {0}")]
    Signal(i32),
    /// Its medium killed it, as ordered.
    #[error("killed")]
    Killed,
    /// It was stopped for missing its start timeout.
    #[error("not ready within {0:?}")]
    NotReady(Duration),
    /// It was stopped for missing a keep-alive.
    #[error("no keep-alive for {0:?}")]
    Silent(Duration),
    /// It ended, unasked and with no error, without having been ready.
    #[error("ended before it was ready")]
    NeverReady,
    /// It is a supervisor, and gave up.
    #[error(transparent)]
    GaveUp(GaveUp),
}

/// How a supervisor ended, when it did not give up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum End {
    /// It was asked to.
    Requested,
    /// Its significant children had finished.
    AutoShutdown,
}

/// An error and its sources, on one line.
pub(crate) struct Chain<'a>(pub &'a dyn Error);

impl fmt::Display for Chain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        std::iter::successors(self.0.source(), |&error| error.source()).try_for_each(|cause| write!(f, ": {cause}"))
    }
}

mod error_as_text {
    use super::*;

    type Shared = Arc<dyn Error + Send + Sync>;

    pub fn serialize<S: Serializer>(error: &Shared, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Chain(&**error))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Shared, D::Error> {
        String::deserialize(deserializer).map(|text| Box::<dyn Error + Send + Sync>::from(text).into())
    }
}
