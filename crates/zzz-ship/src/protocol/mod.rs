//! The protocol between `zzz send` and `zzz receive`, as two state machines with no link, disk or clock.
//!
//! ```text
//! sender                               recipient
//!                                 ◀──  Welcome
//! Offer, Object…, Over            ──▶
//!                                 ◀──  Want        ⎫ until it
//! Object…, Over                   ──▶              ⎭ lacks nothing
//!                                 ◀──  Landed, or Void
//! ```
//!
//! The two take turns, so neither blocks on a pipe that the other is not reading. Neither keeps anything across a
//! cut but its ledger, which alone keeps the job linear: see [`zzz_core::handover`].

pub mod recipient;
pub mod sender;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use zzz_core::guid::PublicKey;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::object::Hash;

/// In one message.
pub const MAX_WANTED: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Offer(Offer),
    Object(Hash, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The recipient's turn.
    Over,
    /// Make it void, unless it has landed.
    Recall(Waybill),
    /// It is answered with `Output…, Exit`.
    Follow(Waybill),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub waybill: Waybill,
    pub parcel: Hash,
    /// In words, for the recipient's trace.
    pub from: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Welcome {
        ledger: String,
        key: PublicKey,
        host: String,
    },
    Want(Vec<Hash>),
    /// It is in the recipient's ledger.
    Settled(Waybill, Verdict),
    Output {
        is_stderr: bool,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Exit(u8),
    /// The recipient's last words. They settle nothing.
    Failed(String),
}

impl Reply {
    /// For one that is not what the sender was waiting for.
    pub(crate) fn into_error(self) -> anyhow::Error {
        match self {
            Self::Failed(why) => anyhow!("the recipient has failed: {}", crate::tamed(&why)),
            _ => anyhow!("the recipient has spoken out of turn"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    /// Each remark completes "job 42 …".
    Landed { id: JobId, remarks: Vec<String> },
    /// With no reason if it was recalled, or void before it was offered.
    Void { reason: Option<String> },
}

impl Verdict {
    pub fn settlement(&self) -> Settlement {
        match *self {
            Self::Landed { id, .. } => Settlement::Landed(id),
            Self::Void { .. } => Settlement::Void,
        }
    }
}
