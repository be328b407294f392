//! The requests and answers of hand-overs, under `/v1/handovers`.

use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::handover::{Destination, Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::surroundings::Surroundings;

/// `GET /v1/handovers`.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub ledger: String,
}

/// `POST /v1/handovers/hold`. A job that is held for the same destination already keeps its own waybill.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    pub job: JobId,
    pub waybill: Waybill,
    pub to: Destination,
    /// If it is running. The answer comes once its processes are gone.
    #[serde(default)]
    pub stop: bool,
}

/// `POST /v1/handovers/settle`: what has become of jobs that are held here. It is one commit.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settle {
    pub jobs: Vec<Held>,
    pub settlement: Settlement,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Held {
    pub job: JobId,
    pub waybill: Waybill,
}

/// `POST /v1/handovers/land`: adds the job in `directory`, unless its waybill has been settled.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Land {
    pub waybill: Waybill,
    pub directory: Bytes,
    /// A folder with the job's attachments, each under its hash. They are taken over, and must not be changed afterwards.
    pub attachments: Bytes,
    /// For a directory that has none of its own.
    pub surroundings: Surroundings,
    /// For the trace: where it has come from.
    pub from: String,
    pub is_bundled: bool,
}

/// The answer to that, to `GET /v1/handovers/WAYBILL`, and to `POST /v1/handovers/WAYBILL/void`.
#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub settlement: Option<Settlement>,
    /// Each completes "job 42 …".
    pub remarks: Vec<String>,
}
