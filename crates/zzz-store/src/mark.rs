//! The mark: how far the ledger had got, kept outside it.
//!
//! A SQLite file whose log has lost its end is a perfectly sound, older ledger; only this can tell. It is written
//! after each commit and not synced, so after a power cut it may lag, but it never leads.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zzz_core::id::JobId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Tells one ledger from another.
    pub ledger: u64,
    pub commits: u64,
    pub last_job: JobId,
}

impl Mark {
    /// Always of one length, and well inside a sector, so that it can be overwritten in place.
    pub fn text(self) -> String {
        let fields = format!("{:020} {:020} {:020}", self.ledger, self.commits, self.last_job.0);
        format!("{fields} {:016x}\n", xxh3_64(fields.as_bytes()))
    }

    /// A mark that does not read is `InvalidData`.
    pub fn read(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        let mut numbers = text.split(' ').map(|field| field.parse().unwrap_or(0));
        let [ledger, commits, last_job] = [(); 3].map(|()| numbers.next().unwrap_or(0));
        let mark = Self { ledger, commits, last_job: JobId(last_job) };
        if mark.text() == text { Ok(mark) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    pub fn overwrite(self, file: &File) -> io::Result<()> {
        file.write_all_at(self.text().as_bytes(), 0)
    }
}
