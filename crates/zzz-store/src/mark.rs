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

use crate::ledger::Error;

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
        Self::parse(&fs::read_to_string(path)?)
    }

    fn parse(text: &str) -> io::Result<Self> {
        let mut numbers = text.split(' ').map(|field| field.parse().unwrap_or(0));
        let [ledger, commits, last_job] = [(); 3].map(|()| numbers.next().unwrap_or(0));
        let mark = Self { ledger, commits, last_job: JobId(last_job) };
        if mark.text() == text { Ok(mark) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    /// That a ledger which has `reached` so far is the one that this mark was made of, and has lost nothing.
    pub fn check(self, reached: Self) -> Result<(), Error> {
        if self.ledger != reached.ledger {
            Err(Error::Damaged("it is not the ledger that this home had".into()))
        } else if self.commits > reached.commits {
            Err(Error::Damaged(format!("it has {} commits, but had reached {}", reached.commits, self.commits)))
        } else {
            Ok(())
        }
    }

    pub fn overwrite(self, file: &File) -> io::Result<()> {
        file.write_all_at(self.text().as_bytes(), 0)
    }
}

/// A home's mark on a shared ledger. After a failover has lost commits, the other nodes soon make as many again, so
/// their count is not enough: the ledger also says who made which.
#[derive(Clone, Copy, Debug)]
pub struct SignedMark {
    /// As of this home's last commit.
    pub mark: Mark,
    pub signature: u64,
}

impl SignedMark {
    /// It starts with the mark's own text, so [`Mark::overwrite`] keeps it current.
    pub fn text(self) -> String {
        format!("{}{}\n", self.mark.text(), self.signature)
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        let (mark, signature) = text.split_at(text.find('\n').map_or(0, |end| end + 1));
        let signature = signature.trim_end().parse().map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(Self { mark: Mark::parse(mark)?, signature })
    }

    pub fn check(self, reached: Mark, signatures: &Signatures) -> Result<(), Error> {
        self.mark.check(reached)?;
        match self.mark.commits {
            made if made <= signatures.latest_possible(self.signature) => Ok(()),
            made => Err(Error::Damaged(format!("it has lost commit {made}, which this node made"))),
        }
    }
}

/// The last commit of each home that has written lately, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Signatures(Vec<(u64, u64)>);

impl Signatures {
    const KEPT: usize = 64;

    pub fn sign(&mut self, signature: u64, commit: u64) {
        self.0.retain(|&(earlier, _)| earlier != signature);
        self.0.push((signature, commit));
        self.0.drain(..self.0.len().saturating_sub(Self::KEPT));
    }

    /// One that has been pushed out was older than all that are left.
    fn latest_possible(&self, signature: u64) -> u64 {
        let oldest = self.0.first().filter(|_| self.0.len() == Self::KEPT);
        self.0.iter().find(|(signer, _)| *signer == signature).or(oldest).map_or(0, |&(_, commit)| commit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commits_of_others_do_not_hide_a_lost_one() {
        let at = |commits| Mark { ledger: 1, commits, last_job: JobId(0) };
        let mut signatures = Signatures::default();
        signatures.sign(0, 5);
        for commit in 6..200 {
            signatures.sign(commit, commit);
            assert_eq!(SignedMark { mark: at(5), signature: 0 }.check(at(commit), &signatures), Ok(()));
            assert!(SignedMark { mark: at(commit), signature: 0 }.check(at(commit), &signatures).is_err());
        }
    }
}
