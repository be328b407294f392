//! The papers in a job's directory. Parts of that may be another user's, so no link in it is followed.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use zzz_core::flow::layout::{OWN, OWN_ROLLBACK, STEPS, STEPS_ROLLBACK};

use super::{BLOCK_BYTES, MAX_PATH_BYTES, blocks_in, checksum};
use crate::foreign::{Entry, Foreign};
use crate::job_folder::SLATE;
use crate::workspace::MAIL_STANDING;
use crate::{checkpoint, durable, step, undo};

pub const RUN: &str = "run";
/// How the names of a log's files start.
pub const LOGS: &str = "output.";
const OTHERS: [&str; 10] = [
    RUN,
    MAIL_STANDING,
    SLATE,
    checkpoint::LOG,
    step::SEEN,
    step::STDOUT,
    step::DONE,
    undo::LOG,
    undo::UNDO,
    undo::UNDONE,
];
const MOST_REMEMBERED: usize = 4096;

pub fn name_in(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Whether zzz could have written a file at this place in a job's directory.
pub fn is_paper(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_named = OTHERS.contains(&name) || is_log(name);
    let is_plain = path.len() <= MAX_PATH_BYTES && path.bytes().all(|byte| byte.is_ascii_graphic());
    is_named && is_plain && (path == name || holds_papers(folder) && name_in(folder) != STEPS)
}

/// A job may well write an `output.csv` of its own.
fn is_log(name: &str) -> bool {
    let kind = name.strip_prefix(LOGS).map(|rest| match rest.split_once('.') {
        Some((offset, kind)) if offset.parse::<u64>().is_ok() => kind,
        _ => rest,
    });
    matches!(kind, Some("log" | "index" | "log.gz"))
}

fn holds_papers(folder: &str) -> bool {
    let mut names = folder.split('/');
    while let Some(name) = names.next() {
        match name {
            STEPS if names.next().is_none_or(|step| !step.is_empty() && !step.starts_with('.')) => {}
            OWN | OWN_ROLLBACK | STEPS_ROLLBACK => {}
            _ => return false,
        }
    }
    true
}

/// The paths that start with `prefix`.
pub fn find(job: &Path, prefix: &str) -> io::Result<BTreeSet<String>> {
    let (start, mut found) = (prefix.rsplit_once('/').map(|(folder, _)| folder), BTreeSet::new());
    if start.is_none_or(holds_papers) {
        let lead = start.map(|folder| format!("{folder}/")).unwrap_or_default();
        match Foreign::open(job).and_then(|job| job.folder(lead.as_ref())) {
            Ok(folder) => walk(&folder, &lead, prefix, &mut found)?,
            Err(error) => skip(error)?,
        }
    }
    Ok(found)
}

fn walk(folder: &Foreign, lead: &str, prefix: &str, found: &mut BTreeSet<String>) -> io::Result<()> {
    for name in folder.names(0)? {
        let path = format!("{lead}{}", name.to_string_lossy());
        if path.starts_with(prefix) && path.len() <= MAX_PATH_BYTES && (is_paper(&path) || holds_papers(&path)) {
            match folder.entry(&name) {
                Ok((Entry::File(_), _)) if is_paper(&path) => _ = found.insert(path),
                Ok((Entry::Folder(inner), _)) if holds_papers(&path) => {
                    walk(&inner, &format!("{path}/"), prefix, found)?;
                }
                other => other.map(drop).or_else(skip)?,
            }
        }
    }
    Ok(())
}

/// What has gone meanwhile, or has become something else, is no paper.
fn skip(error: io::Error) -> io::Result<()> {
    use rustix::io::Errno;
    match Errno::from_io_error(&error) {
        None | Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(()),
        Some(_) => Err(error),
    }
}

pub fn open(job: &Path, path: &str) -> io::Result<Option<File>> {
    Foreign::open(job).and_then(|job| job.file(path.as_ref())).map(Some).or_else(|error| skip(error).map(|()| None))
}

pub fn read_block(mut file: &File, number: u64) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    file.seek(SeekFrom::Start(number * BLOCK_BYTES))?;
    file.take(BLOCK_BYTES).read_to_end(&mut block).map(|_| block)
}

/// Whether all that has been left there is a record of how it ran, which the ledger has in any case.
pub fn is_blank(job: &Path) -> bool {
    find(job, "").is_ok_and(|paths| paths.iter().all(|path| path == RUN))
}

/// So that a power cut cannot tear what has been fetched.
pub fn sync(job: &Path) -> io::Result<()> {
    let mut folders = BTreeSet::new();
    for path in find(job, "")? {
        open(job, &path)?.map_or(Ok(()), |file| file.sync_all())?;
        folders.extend(Path::new(&path).ancestors().skip(1).map(|folder| job.join(folder)));
    }
    folders.iter().try_for_each(|folder| durable::sync_folder(folder))
}

/// From one job's directory into a new one.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for path in find(from, "")? {
        if let Some(mut file) = open(from, &path)? {
            fs::create_dir_all(to.join(&path).with_file_name(""))?;
            io::copy(&mut file, &mut File::create(to.join(path))?)?;
        }
    }
    Ok(())
}

/// Works out the checksums of files. A log only grows, so its full blocks are read once.
#[derive(Default)]
pub struct Sums(Mutex<Known>);

/// By a log's path and inode.
type Known = HashMap<(PathBuf, u64), Vec<i64>>;

impl Sums {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn of(&self, file: &File, path: &Path) -> io::Result<Vec<i64>> {
        let found = file.metadata()?;
        let (key, full) = ((path.to_owned(), found.ino()), (found.len() / BLOCK_BYTES) as usize);
        let mut sums = self.known().remove(&key).filter(|sums| sums.len() <= full).unwrap_or_default();
        for number in sums.len() as u64..blocks_in(found.len()) {
            sums.push(checksum(&read_block(file, number)?));
        }
        if full > 0 && is_log(name_in(&path.to_string_lossy())) {
            let mut known = self.known();
            if known.len() >= MOST_REMEMBERED {
                known.clear();
            }
            known.insert(key, sums[..full].to_vec());
        }
        Ok(sums)
    }

    /// Its blocks are about to be written from this one on.
    pub(super) fn forget(&self, file: &File, path: &Path, from: u64) -> io::Result<()> {
        if let Some(sums) = self.known().get_mut(&(path.to_owned(), file.metadata()?.ino())) {
            sums.truncate(from as usize);
        }
        Ok(())
    }
}
