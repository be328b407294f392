//! The one shape that every error has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    #[serde(rename = "error")]
    pub kind: FaultKind,
    /// What went wrong, and what to do next.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Invalid,
    /// Only from `zzz web`: the token is missing or wrong.
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    /// Well formed, but not possible as things stand.
    Refused,
    Full,
    Damaged,
    Stopping,
    /// It may or may not have been done. Asking again under the same token is safe.
    Unanswered,
    // Also any kind that a newer daemon has and this client does not know.
    #[serde(other)]
    Unavailable,
}

impl FaultKind {
    pub fn with(self, message: impl ToString) -> Fault {
        Fault { kind: self, message: message.to_string() }
    }

    pub fn status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::WrongMethod => 405,
            Self::Refused => 409,
            Self::Damaged => 500,
            Self::Stopping | Self::Unanswered | Self::Unavailable => 503,
            Self::Full => 507,
        }
    }

    /// Whether the same request is bound to fail again.
    pub fn blames_request(self) -> bool {
        self.status() < 500
    }
}
