//! The `run` file: which keeper took each start, and how it ended. One checksummed line of JSON for each fact.
//!
//! It also settles the race between a keeper and recovery. Each appends a line for the start, and reads the file
//! back: appends are atomic, so both see the same line first, and its writer has won.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, StatxFlags, statx};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::identity::Process;
use crate::protocol::{Ending, Interruption, Outcome};
use crate::sys;

pub(crate) const FILE: &str = "run";
/// Only the latest start is ever in question, and its lines are the last.
const TAIL: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub attempt: u32,
    /// It leads the session that the attempt runs in.
    pub keeper: Process,
    pub world: String,
    pub socket: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fact {
    Claimed(Claim),
    Void,
    Spawned(Process),
    Ended(Ending),
}

#[derive(Serialize, Deserialize)]
struct Line {
    generation: u64,
    fact: Fact,
}

/// What the file says of one start.
#[derive(Debug, PartialEq)]
pub(crate) enum Standing {
    Unclaimed,
    Void,
    Claimed(Claim),
    Ended(Ending),
    Unreadable,
}

pub(crate) struct Record {
    file: File,
    folder: PathBuf,
    generation: u64,
    claim: Option<Claim>,
}

impl Record {
    /// Makes the folder and the file if they are missing.
    pub fn create(folder: &Path, generation: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let file = File::options().read(true).append(true).create(true).open(folder.join(FILE))?;
        Ok(Self { file, folder: folder.into(), generation, claim: None })
    }

    /// Whether this keeper has won the start.
    pub fn claim(&mut self, claim: Claim) -> io::Result<bool> {
        self.claim = Some(claim.clone());
        self.append(Fact::Claimed(claim.clone()))?;
        let first = lines(&tail(&self.file)?).flatten().find(|line| line.generation >= self.generation);
        Ok(first.is_some_and(|line| line.generation == self.generation && line.fact == Fact::Claimed(claim)))
    }

    /// Writes the claim again if someone has deleted or emptied the file, and says whether they had.
    pub fn restore(&mut self) -> io::Result<bool> {
        let is_there = self.is_linked()
            && tail(&self.file).is_ok_and(|text| {
                matches!(standing_in(&text, self.generation), Standing::Claimed(_) | Standing::Ended(_))
            });
        let Some(claim) = self.claim.clone().filter(|_| !is_there) else { return Ok(false) };
        self.file = Self::create(&self.folder, self.generation)?.file;
        self.append(Fact::Claimed(claim)).map(|()| true)
    }

    pub fn is_linked(&self) -> bool {
        // It must not ask for the times, for the reason that `sys::length` gives.
        statx(&self.file, "", AtFlags::EMPTY_PATH, StatxFlags::NLINK).is_ok_and(|file| file.stx_nlink > 0)
    }

    /// Whether its folder has gone.
    pub fn is_homeless(&self) -> bool {
        !self.folder.exists()
    }

    /// Races to make sure that the start never happens, and says how it stands after that.
    pub fn void(&self) -> io::Result<Standing> {
        self.append(Fact::Void)?;
        Ok(standing_in(&tail(&self.file)?, self.generation))
    }

    pub fn append(&self, fact: Fact) -> io::Result<()> {
        let json = serde_json::to_string(&Line { generation: self.generation, fact })?;
        let mut last = [b'\n'];
        if let Some(end) = sys::length(&self.file)?.checked_sub(1) {
            self.file.read_exact_at(&mut last, end)?;
        }
        // A torn line before this one must not swallow it.
        let lead = if last == [b'\n'] { "" } else { "\n" };
        let line = format!("{lead}{:016x} {json}\n", xxh3_64(json.as_bytes()));
        // One call, or it is not atomic.
        match (&self.file).write(line.as_bytes())? {
            written if written == line.len() => Ok(()),
            _ => Err(io::Error::from_raw_os_error(libc::ENOSPC)),
        }
    }

    /// With the folders that a start may have made on the way to it. Those above a part's whole are durable already.
    pub fn sync(&self, depth: usize) -> io::Result<()> {
        self.file.sync_all()?;
        self.folder
            .ancestors()
            .take(if depth == 0 { 3 } else { depth + 1 })
            .try_for_each(|folder| File::open(folder)?.sync_all())
    }
}

pub(crate) fn standing(folder: &Path, generation: u64) -> io::Result<Standing> {
    Ok(match open(folder)? {
        Some(file) => standing_in(&tail(&file)?, generation),
        None => Standing::Unclaimed,
    })
}

/// The folder whose record is the file that a link in `/proc/PID/fd` names, even if that has been deleted.
pub(crate) fn folder_of(open_file: &Path) -> Option<&Path> {
    let name = open_file.file_name()?.to_str()?;
    open_file.parent().filter(|_| name.trim_end_matches(" (deleted)") == FILE)
}

/// The generation and attempt number of the last start that a keeper claimed in `folder`.
pub fn last_start(folder: &Path) -> Option<(u64, u32)> {
    let text = tail(&open(folder).ok()??).ok()?;
    lines(&text).flatten().fold(None, |last, Line { generation, fact }| match fact {
        Fact::Claimed(claim) => last.max(Some((generation, claim.attempt))),
        // Its claim is damaged, but it has started.
        Fact::Spawned(_) | Fact::Ended(_) if last.is_none_or(|(known, _)| known < generation) => {
            Some((generation, last.map_or(1, |(_, attempt)| attempt.saturating_add(1))))
        }
        Fact::Void | Fact::Spawned(_) | Fact::Ended(_) => last,
    })
}

/// How that start ended, if that is on record.
pub fn ending(folder: &Path, generation: u64) -> Option<Ending> {
    if let Ok(Standing::Ended(ending)) = standing(folder, generation) { Some(ending) } else { None }
}

/// Puts on record, durably, an ending that a keeper has told of but the file lacks.
pub fn supply(folder: &Path, generation: u64, ending: Ending) -> io::Result<()> {
    let record = Record::create(folder, generation)?;
    record.append(Fact::Ended(ending)).and_then(|()| record.sync(0))
}

/// The last start in `folder`, if its keeper is still at it.
pub fn unfinished(folder: &Path) -> Option<u64> {
    without_ending(folder).filter(|(_, keeper)| keeper.is_alive()).map(|(generation, _)| generation)
}

/// The last start in `folder` and its keeper, if no ending is on record.
pub(crate) fn without_ending(folder: &Path) -> Option<(u64, Process)> {
    let (generation, _) = last_start(folder)?;
    if let Ok(Standing::Claimed(claim)) = standing(folder, generation) {
        Some((generation, claim.keeper))
    } else {
        None
    }
}

pub(crate) fn clear(folder: &Path) {
    let _ = fs::remove_file(folder.join(FILE));
}

/// Whether that start's processes were taken away from outside, as by a shutdown, and did not end by themselves.
pub fn was_lost(folder: &Path, generation: u64, same_epoch: bool) -> bool {
    match standing(folder, generation) {
        Ok(Standing::Claimed(claim)) => !claim.keeper.is_alive(),
        Ok(Standing::Ended(ending)) => ending.outcome == Outcome::Interrupted(Interruption::Shutdown),
        Ok(Standing::Unclaimed | Standing::Void | Standing::Unreadable) | Err(_) => !same_epoch,
    }
}

fn open(folder: &Path) -> io::Result<Option<File>> {
    match File::open(folder.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

fn tail(file: &File) -> io::Result<Vec<u8>> {
    let length = sys::length(file)?;
    let mut text = vec![0; length.min(TAIL) as usize];
    file.read_exact_at(&mut text, length.saturating_sub(TAIL))?;
    Ok(text)
}

/// None for each line that does not read.
fn lines(text: &[u8]) -> impl Iterator<Item = Option<Line>> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(|line| {
        let (checksum, json) = str::from_utf8(line).ok()?.split_once(' ')?;
        (u64::from_str_radix(checksum, 16).ok()? == xxh3_64(json.as_bytes()))
            .then(|| serde_json::from_str(json).ok())?
    })
}

fn standing_in(text: &[u8], generation: u64) -> Standing {
    use Standing::{Unclaimed, Unreadable};
    lines(text).fold(Unclaimed, |standing, line| match (standing, line) {
        // A line that does not read may have been the claim, unless an older start's comes after it.
        (Unclaimed, None) => Unreadable,
        (Unreadable, Some(line)) if line.generation < generation && matches!(line.fact, Fact::Ended(_)) => Unclaimed,
        (Unclaimed, Some(line)) if line.generation > generation => Unreadable,
        (standing, Some(line)) if line.generation == generation => match (standing, line.fact) {
            (_, Fact::Ended(ending)) => Standing::Ended(ending),
            (Unclaimed | Unreadable, Fact::Claimed(claim)) => Standing::Claimed(claim),
            (Unclaimed, Fact::Void) => Standing::Void,
            (Unclaimed, Fact::Spawned(_)) => Unreadable,
            (standing, _) => standing,
        },
        (standing, _) => standing,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Exit;

    fn claim(pid: i32) -> Claim {
        Claim { attempt: 1, keeper: Process { pid, started: 1 }, world: "w".into(), socket: "s".into() }
    }

    #[test]
    fn one_of_any_racers_wins_a_start() {
        let folder = tempfile::tempdir().unwrap();
        for generation in 1..=200 {
            let record = || Record::create(folder.path(), generation).unwrap();
            let wins = std::thread::scope(|scope| {
                let keepers = [1, 2].map(|pid| scope.spawn(move || record().claim(claim(pid)).unwrap()));
                let voided = record().void().unwrap() == Standing::Void;
                keepers.into_iter().map(|keeper| keeper.join().unwrap()).chain([voided]).filter(|&won| won).count()
            });
            assert_eq!(wins, 1, "generation {generation}");
            record().append(Fact::Ended(Outcome::Void(String::new()).into())).unwrap();
        }
        assert!(!Record::create(folder.path(), 199).unwrap().claim(claim(3)).unwrap());
    }

    #[test]
    fn a_start_is_known_by_its_ending_when_its_claim_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FILE), "not a claim\n").unwrap();
        Record::create(folder.path(), 4).unwrap().append(Fact::Ended(Outcome::Exited(Exit::Code(0)).into())).unwrap();
        assert_eq!(last_start(folder.path()), Some((4, 1)));
    }

    #[test]
    fn no_flipped_bit_or_cut_changes_an_ending_or_hides_a_claim() {
        let folder = tempfile::tempdir().unwrap();
        let mut record = Record::create(folder.path(), 1).unwrap();
        let ending = Ending::from(Outcome::Exited(Exit::Code(7)));
        record.claim(claim(1)).unwrap();
        record.append(Fact::Ended(ending.clone())).unwrap();
        let whole = tail(&record.file).unwrap();

        let cuts = (1..=whole.len()).map(|length| whole[..length].to_vec());
        let flips = (0..whole.len() * 8).map(|bit| {
            let mut text = whole.clone();
            text[bit / 8] ^= 1 << (bit % 8);
            text
        });
        let safe = [Standing::Unreadable, Standing::Claimed(claim(1)), Standing::Ended(ending)];
        for text in cuts.chain(flips) {
            assert!(safe.contains(&standing_in(&text, 1)), "{}", text.escape_ascii());
        }
    }
}
