//! Who may use a home: one daemon, one `zzz up`, and one client at a time to start a daemon.

use std::fs::{File, TryLockError};
use std::io;

use super::{Error, Home};
use crate::durable;

const DAEMON_LOCK: &str = "lock";
const UP_LOCK: &str = "up";

/// The right to write the ledger, or to start daemons. It lasts until this is dropped or the process dies.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

impl Home {
    /// Whether a daemon of this user has been here, and could come again.
    pub fn is_lived_in(&self) -> bool {
        rustix::fs::access(self.root.join(DAEMON_LOCK), rustix::fs::Access::WRITE_OK).is_ok()
    }

    /// None if another process has it.
    pub fn try_lock(&self) -> Result<Option<Lock>, Error> {
        self.try_lock_on(DAEMON_LOCK)
    }

    /// `zzz up` holds this for as long as it runs, and nobody else then starts a daemon. None if another has it.
    pub fn try_lock_for_up(&self) -> Result<Option<Lock>, Error> {
        self.try_lock_on(UP_LOCK)
    }

    pub fn is_held_by_up(&self) -> bool {
        File::open(self.root.join(UP_LOCK))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Waits for it. While it is held, no client starts a daemon.
    pub fn turn_to_start(&self) -> io::Result<File> {
        durable::lock_folder(&self.keepers())
    }

    fn try_lock_on(&self, name: &str) -> Result<Option<Lock>, Error> {
        let file = File::options().append(true).create(true).open(self.root.join(name));
        let file = file.map_err(|cause| self.io_error(cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(self.io_error(cause)),
        }
    }
}
