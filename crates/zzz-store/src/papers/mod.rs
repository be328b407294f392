//! Papers: the files that must follow a job from node to node, kept in a shared ledger block by block.
//!
//! They are those that zzz itself writes as a job runs (logs, run records, steps and checkpoints), and attachments. Either
//! side is made like the other by comparing checksums, so a transfer that was cut short is simply made again.

mod attachments;
mod fetch;
mod local;
mod send;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;
use zzz_core::attempt::Saved;
use zzz_core::flow::layout::{OWN, STEPS};
use zzz_core::id::JobId;

pub use fetch::fetch;
pub use local::{LOGS, Sums, copy, is_blank, sync};
pub use send::send;

use crate::checkpoint;
use crate::ledger::{Result, Snapshot, Transaction};

pub const BLOCK_BYTES: u64 = 64 << 10;
/// In one transaction or one query, so that none keeps others waiting for long.
const BLOCKS_AT_ONCE: u64 = 32;
/// Of a path in a job's directory. An index holds no more.
const MAX_PATH_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Job(JobId),
    /// Each has its hash for a path.
    Attachments,
}

/// Each path, with the checksums of its blocks. An empty file has one, which is empty.
pub type Papers = BTreeMap<String, Vec<i64>>;

#[derive(Debug, PartialEq, Eq)]
pub enum Edit {
    Put {
        path: String,
        number: u64,
        bytes: Vec<u8>,
    },
    /// Drops the blocks from this one on.
    Cut {
        path: String,
        from: u64,
    },
}

pub(crate) fn checksum(block: &[u8]) -> i64 {
    xxh3_64(block) as i64
}

/// That the paths have which lie in this part of a job's directory.
pub fn prefix_of(folder: &Path) -> String {
    folder.iter().map(|name| format!("{}/", name.display())).collect()
}

/// As [`step::saved_in`](crate::step::saved_in) has it, for the command with this folder.
pub fn saved_in(ledger: &dyn Snapshot, job: JobId, folder: &Path) -> Result<Saved> {
    let prefix = prefix_of(folder);
    let mut papers = ledger.papers(Owner::Job(job), &format!("{prefix}{OWN}/"))?;
    let own = if papers.is_empty() { prefix } else { format!("{prefix}{OWN}/") };
    let (steps, log) = (format!("{own}{STEPS}/"), format!("{own}{}", checkpoint::LOG));
    papers = ledger.papers(Owner::Job(job), &steps)?;
    let has_steps = !papers.is_empty();
    papers.append(&mut ledger.papers(Owner::Job(job), &log)?);
    let logs = papers.iter().filter(|(path, _)| local::name_in(path) == checkpoint::LOG);
    let checkpoint = logs.flat_map(|(_, sums)| sums).map(|&sum| sum as u64).reduce(u64::wrapping_add);
    Ok(Saved { checkpoint, has_steps, bars_rerun: false })
}

fn blocks_in(length: u64) -> u64 {
    length.div_ceil(BLOCK_BYTES).max(1)
}

/// The way to a ledger's papers, which may take a transaction for each call.
pub trait Shelf {
    fn list(&mut self, owner: Owner, prefix: &str) -> Result<Papers>;

    fn get(&mut self, owner: Owner, path: &str, numbers: Range<u64>) -> Result<Vec<Vec<u8>>>;

    /// All or none.
    fn edit(&mut self, owner: Owner, edits: Vec<Edit>) -> Result<()>;
}

impl<T: Transaction> Shelf for T {
    fn list(&mut self, owner: Owner, prefix: &str) -> Result<Papers> {
        self.papers(owner, prefix)
    }

    fn get(&mut self, owner: Owner, path: &str, numbers: Range<u64>) -> Result<Vec<Vec<u8>>> {
        self.blocks(owner, path, numbers)
    }

    fn edit(&mut self, owner: Owner, edits: Vec<Edit>) -> Result<()> {
        self.edit_papers(owner, &edits)
    }
}
