//! The ledger in the domain's own words. Every driver passes the one suite in `tests/conformance`.

mod snapshot;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zzz_core::id::{Ids, JobId};
use zzz_core::life::Epoch;
use zzz_core::node::NodeId;
use zzz_core::time::{Now, Time};
use zzz_service::Difference;

pub use snapshot::{About, Activity, Bearer, Bearers, History, Order, Snapshot};
pub use transaction::{Judge, MAX_ANNOUNCEMENT_BYTES, Transaction, Version};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "the ledger is damaged: {0}. It has been left as it is; `zzz doctor --salvage` sets it aside and goes on \
         with what still reads"
    )]
    Damaged(String),
    #[error("the ledger is in format {found}, from a newer zzz, and this one reads format {known}; upgrade zzz")]
    Newer { found: u32, known: u32 },
    #[error("the ledger's disk has no space left; free some, and zzz goes on by itself")]
    Full,
    #[error("job {0} was changed by someone else")]
    Conflict(JobId),
    #[error(
        "the ledger failed in the middle of a commit, which may or may not have been made ({0}); look before asking again"
    )]
    InDoubt(String),
    #[error("{0}")]
    Refused(String),
    /// It may work again later.
    #[error("cannot use the ledger: {0}")]
    Unavailable(String),
}

/// One connection, for one thread.
pub trait Ledger: Send {
    /// A consistent view, which waits for no writer.
    fn read(&mut self) -> Result<Box<dyn Snapshot + '_>>;

    fn write(&mut self) -> Result<Box<dyn Transaction + '_>>;

    /// Another connection, to read with.
    fn reader(&self) -> Result<Box<dyn Ledger>>;

    /// Makes the node's lease last for `length` from now, by the database's clock, and waits for no writer. One that
    /// has been taken away begins its next term. None if the node is gone, or the lease has another holder.
    fn renew(&mut self, node: NodeId, holder: u64, length: Duration) -> Result<Option<Renewal>>;

    /// From now on, passes on what other connections [announce](Transaction::announce). It is called with nothing when
    /// some of that may be missed, up to the next use of this connection.
    fn listen(&mut self, listener: Listener) -> Result<()>;

    /// Upkeep that no client should wait for. Call it after each transaction, once the replies are out.
    fn tidy(&mut self) -> Result<()>;

    /// Leaves the ledger quick to open and easy to copy. Skipping it loses nothing.
    fn close(&mut self) -> Result<()>;
}

pub type Listener = Arc<dyn Fn(Option<&str>) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    pub term: u64,
    /// The database's clock.
    pub now: Time,
    /// When the first of the other nodes' leases ends, or has ended without being taken away.
    pub next_end: Option<Time>,
}

/// What a request came to, kept so that asking again does not do it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub jobs: Ids,
    /// The first few jobs that were left as they were, and how many there were in all.
    pub skipped: Vec<Skipped>,
    pub skipped_count: u64,
    /// Those of them that it has left being stopped or rolled back.
    pub stopping: Ids,
    /// Those of the skipped that were being stopped or rolled back already.
    pub underway: Ids,
    /// The finished steps that an edited definition keeps, and those that it does not.
    pub kept: Vec<String>,
    pub dropped: Vec<String>,
    /// What applying declarations has changed.
    pub differences: Vec<Difference>,
    /// How many of its jobs a retry has brought back only because they need the others.
    #[serde(default)]
    pub revived: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub job: JobId,
    pub reason: String,
    /// False if nothing needed doing, or the job was only swept up by a range or a filter.
    pub refused: bool,
}

/// Ties the home's steady clock to the machine's clocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockReading {
    pub epoch: Epoch,
    /// The machine's monotonic clock, in microseconds.
    pub uptime: i64,
    pub now: Now,
}
