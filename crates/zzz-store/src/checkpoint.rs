//! `state.log`: a job's last saved state, and what it has appended since. Each record is one line:
//!
//! ```text
//! (save "XXH3 of the state, in 16 hex digits" "the state")
//! (append "…" "more")
//! ```
//!
//! A record is synced before the next is begun, so only the last can be torn.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;
use zzz_sexp::{Sexp, Value};

use crate::durable;
use crate::workspace::Workspace;

pub(crate) const LOG: &str = "state.log";
pub const MAX_RECORD_BYTES: usize = 4 << 20;
/// A byte takes up to four to spell.
pub(crate) const MAX_LINE_BYTES: u64 = 4 * MAX_RECORD_BYTES as u64 + 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this is over the limit of {} MiB for one checkpoint; keep it in a file, and save that file's name", MAX_RECORD_BYTES >> 20)]
    TooLarge,
    #[error("{LOG} is damaged; `zzz checkpoint save` replaces it, and deleting it starts the job afresh")]
    Damaged,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn save(workspace: &Workspace, state: &[u8]) -> Result<(), Error> {
    let (line, _lock) = (encode("save", state)?, workspace.lock()?);
    durable::replace(&workspace.folder().join(LOG), &line, workspace.folder())?;
    Ok(workspace.sync()?)
}

pub fn append(workspace: &Workspace, more: &[u8]) -> Result<(), Error> {
    let (line, _lock) = (encode("append", more)?, workspace.lock()?);
    let log = workspace.open(LOG, File::options().read(true).append(true).create(true))?;
    let end = committed_length(&log)?;
    if end != log.metadata()?.len() {
        log.set_len(end).and_then(|()| log.sync_data())?;
    }
    let written = (&log).write_all(&line).and_then(|()| log.sync_data()).and_then(|()| workspace.sync());
    Ok(written.inspect_err(|_| _ = log.set_len(end))?)
}

/// Writes nothing unless all of it reads.
pub fn load(workspace: &Workspace, to: &mut impl Write) -> Result<(), Error> {
    let lock = workspace.lock()?;
    let log = match workspace.open(LOG, File::options().read(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        log => log?,
    };
    let end = committed_length(&log)?;
    // What is committed never changes in place, and whoever reads `to` may want to append meanwhile.
    drop(lock);
    copy_states(&log, end, &mut io::sink())?;
    // Its writer may have been killed before it synced, and the job is about to act on it.
    log.sync_data().and_then(|()| workspace.sync())?;
    copy_states(&log, end, to)
}

/// As the start of a path in its job's directory.
pub fn papers(workspace: &Workspace) -> [String; 1] {
    [workspace.prefix() + LOG]
}

/// A number that changes with each checkpoint, if there is one.
pub fn stamp(folder: &Path) -> Option<u64> {
    let log = fs::symlink_metadata(folder.join(LOG)).ok().filter(|log| log.len() > 0)?;
    Some(xxh3_64(format!("{} {} {} {}", log.ino(), log.len(), log.mtime(), log.mtime_nsec()).as_bytes()))
}

fn copy_states(mut log: &File, end: u64, to: &mut impl Write) -> Result<(), Error> {
    log.rewind()?;
    let (mut lines, mut line) = (BufReader::new(log.take(end)), Vec::new());
    while (&mut lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        to.write_all(&decode(&line).ok_or(Error::Damaged)?)?;
        line.clear();
    }
    Ok(())
}

/// All but a torn last record. It reads only that record, so appending costs the same however long the log is.
fn committed_length(log: &File) -> Result<u64, Error> {
    let (length, mut window) = (log.metadata()?.len(), 4096);
    let last = loop {
        let mut tail = vec![0; window.min(length) as usize];
        let start = length - tail.len() as u64;
        log.read_exact_at(&mut tail, start)?;
        match tail[..tail.len().saturating_sub(1)].iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => break tail.split_off(newline + 1),
            None if start == 0 => break tail,
            None if window > MAX_LINE_BYTES => return Err(Error::Damaged),
            None => window *= 4,
        }
    };
    match decode(&last) {
        Some(_) => Ok(length),
        None if could_be_torn(&last) => Ok(length - last.len() as u64),
        None => Err(Error::Damaged),
    }
}

/// A save arrives whole, by a rename. And two records on one line have lost the newline that committed the first.
fn could_be_torn(line: &[u8]) -> bool {
    const HEAD: &[u8] = b"(append \"";
    let begins_record = |bytes: &[u8]| bytes.starts_with(HEAD) && bytes[HEAD.len()].is_ascii_hexdigit();
    let is_whole = || line.split_last().is_some_and(|(_, rest)| decode(&[rest, b"\n"].concat()).is_some());
    let is_save =
        (line.starts_with(b"(save") || line.get(5..7) == Some(b" \"")) && (line.ends_with(b"\n") || is_whole());
    !is_save && !line.windows(HEAD.len() + 1).skip(1).any(begins_record)
}

fn checksum(state: &[u8]) -> Sexp {
    Sexp::string(format!("{:016x}", xxh3_64(state)))
}

fn encode(kind: &str, state: &[u8]) -> Result<Vec<u8>, Error> {
    match state.len() {
        ..=MAX_RECORD_BYTES => Ok(format!("({kind} {} {})\n", checksum(state), Sexp::string(state)).into_bytes()),
        _ => Err(Error::TooLarge),
    }
}

fn decode(line: &[u8]) -> Option<Vec<u8>> {
    let (forms, _) = zzz_sexp::read(line);
    let [kind, _, Sexp { value: Value::String(state), .. }] = forms.first()?.as_list()? else { return None };
    let kind = ["save", "append"].into_iter().find(|&known| kind.to_string() == known)?;
    (encode(kind, state).ok()? == line).then(|| state.to_vec())
}
