//! Why a request came to nothing.

use zzz_api::{Fault, FaultKind};
use zzz_store::ledger;
use zzz_supervisor::CallError;

use crate::admission::Petition;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub enum Error {
    /// Found before anything was written, so the rest of the batch goes on.
    Refused(Fault),
    /// Likewise. The gatehouse asks again once the hooks have seen these jobs.
    Unvetted(Box<Petition>),
    /// The whole batch is rolled back.
    Ledger(ledger::Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Refused(fault)
    }
}

impl From<ledger::Error> for Error {
    fn from(error: ledger::Error) -> Self {
        Self::Ledger(error)
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        if error == CallError::Dropped { unanswered() } else { stopping() }
    }
}

pub fn unanswered() -> Error {
    FaultKind::Unanswered.with("a part of the daemon failed, perhaps after doing as asked; ask again").into()
}

pub fn stopping() -> Error {
    FaultKind::Stopping.with("the daemon is stopping; ask again").into()
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(fault) => fault,
            Error::Unvetted(_) => FaultKind::Unavailable.with("its hooks have not seen it"),
            Error::Ledger(error @ ledger::Error::Damaged(_)) => FaultKind::Damaged.with(error),
            Error::Ledger(error @ ledger::Error::Full) => FaultKind::Full.with(error),
            Error::Ledger(error) => FaultKind::Unavailable.with(error),
        }
    }
}
