//! What `zzz step` keeps in `steps/NAME/`, which is in turn the workspace of the step's own command.
//!
//! `seen` has the last attempt that came to the step, and `stdout` what it printed. The rename of `done`, which has
//! the checksum of that and the command, is what commits it.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use percent_encoding::percent_decode;
use xxhash_rust::xxh3::Xxh3;
use zzz_core::attempt::Saved;
use zzz_core::bytes::Bytes;
use zzz_core::flow::layout::{self, STEPS};

use crate::workspace::Workspace;
use crate::{checkpoint, durable, undo};

const MAX_RESULT_BYTES: u64 = 64 << 20;
pub(crate) const SEEN: &str = "seen";
pub(crate) const DONE: &str = "done";
pub(crate) const STDOUT: &str = "stdout";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this attempt has come to it already; give each step a name of its own")]
    Twice,
    #[error("it has succeeded with another command, {0}; give the new one a new name")]
    OtherCommand(String),
    #[error("its result is damaged; to have it run again, delete its directory")]
    Damaged,
    #[error("its stdout is over the limit of {} MiB; have it write to a file", MAX_RESULT_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub enum Step {
    /// Its stdout, which has been checked.
    Done(File),
    ToRun(Box<Recording>),
}

/// Unless it is committed, the step runs again in the next attempt.
pub struct Recording {
    workspace: Workspace,
    command: String,
    stdout: File,
    checksum: Checksum,
    length: u64,
}

pub fn workspace(parent: &Workspace, name: &[u8]) -> Workspace {
    Workspace::at(parent.folder().join(layout::step(name)))
}

/// `command` is one line, and the same for the same command.
pub fn enter(workspace: &Workspace, attempt: u32, command: &str) -> Result<Step, Error> {
    let folder = workspace.folder();
    // Not its whole path: the directory of a job that has been removed must not come back.
    for made in folder.parent().into_iter().chain([folder]).map(fs::create_dir) {
        made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
    }
    note_arrival(workspace, attempt)?;
    match result(workspace)? {
        Some((earlier, _)) if earlier != command => Err(Error::OtherCommand(earlier)),
        // Its writer may have been killed just after the rename.
        Some((_, stdout)) => Ok(workspace.sync().map(|()| Step::Done(stdout))?),
        None => {
            undo::wipe_if_undone(workspace)?;
            let (workspace, command, stdout) = (workspace.clone(), command.into(), File::create(folder.join(STDOUT))?);
            Ok(Step::ToRun(Box::new(Recording {
                workspace,
                command,
                stdout,
                checksum: Checksum::default(),
                length: 0,
            })))
        }
    }
}

/// How the paths in its job's directory start that running it can change.
pub fn papers(step: &Workspace) -> [String; 2] {
    let command = undo::lineage(step).last().unwrap_or(step.folder());
    [step.prefix(), Workspace::at(command).prefix() + undo::LOG]
}

/// Whether `zzz step` has made this directory.
pub fn is_one(workspace: &Workspace) -> bool {
    !workspace.is_of_user() && workspace.folder().join(SEEN).exists()
}

/// What it has printed, whether or not it has succeeded.
pub fn printed(workspace: &Workspace) -> io::Result<File> {
    workspace.open(STDOUT, File::options().read(true))
}

/// Its command and its checked stdout, if it has succeeded.
pub fn result(workspace: &Workspace) -> Result<Option<(String, File)>, Error> {
    let Some(done) = durable::unless_missing(fs::read(workspace.folder().join(DONE)).map(Some))? else {
        return Ok(None);
    };
    let (kept, earlier) =
        str::from_utf8(&done).ok().and_then(|done| done.trim_end().split_once(' ')).ok_or(Error::Damaged)?;
    let (mut stdout, mut checksum) = (printed(workspace)?, Checksum::default());
    io::copy(&mut stdout, &mut checksum)?;
    if checksum.with(earlier) != kept {
        return Err(Error::Damaged);
    }
    Ok(stdout.rewind().map(|()| Some((earlier.into(), stdout)))?)
}

/// In place and of one width, so that a full disk does not stop a replay. No attempt outlives a power cut, so no sync.
fn note_arrival(workspace: &Workspace, attempt: u32) -> Result<(), Error> {
    let (_lock, path, mark) = (workspace.lock()?, workspace.folder().join(SEEN), format!("{attempt:010}\n"));
    let seen = File::options().write(true).create(true).truncate(false).open(&path)?;
    if fs::read(path)? == mark.as_bytes() { Err(Error::Twice) } else { Ok(seen.write_all_at(mark.as_bytes(), 0)?) }
}

impl Recording {
    pub fn add(&mut self, output: &[u8]) -> Result<(), Error> {
        self.length += output.len() as u64;
        if self.length > MAX_RESULT_BYTES {
            return Err(Error::TooLarge);
        }
        Ok(self.checksum.write_all(output).and_then(|()| self.stdout.write_all(output))?)
    }

    pub fn commit(self) -> Result<(), Error> {
        let (folder, done) =
            (self.workspace.folder(), format!("{} {}\n", self.checksum.with(&self.command), self.command));
        self.stdout.sync_data().and_then(|()| durable::sync_folder(folder))?;
        undo::note(&self.workspace)?;
        durable::replace(&folder.join(DONE), done.as_bytes(), folder)?;
        Ok(self.workspace.sync()?)
    }
}

#[derive(Default)]
struct Checksum(Xxh3);

impl Checksum {
    fn with(mut self, command: &str) -> String {
        self.0.update(command.as_bytes());
        format!("{:016x}", self.0.digest())
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn any_in(folder: &Path) -> bool {
    fs::symlink_metadata(folder.join(STEPS)).is_ok_and(|steps| steps.is_dir())
}

pub struct Visited {
    /// The end of a very long one is a hash.
    pub name: Bytes,
    pub started: SystemTime,
    pub finished: Option<SystemTime>,
}

/// The `zzz step`s directly in a command's directory, in the order in which they last ran.
pub fn all_in(command: &Workspace) -> Vec<Visited> {
    let steps = any_in(command.folder()).then(|| fs::read_dir(command.folder().join(STEPS)));
    let file = |step: &fs::DirEntry, name| fs::symlink_metadata(step.path().join(name)).ok();
    let written = |step: &fs::DirEntry, name| file(step, name)?.modified().ok();
    let visited = |step: &fs::DirEntry| {
        let finished = written(step, DONE);
        // A replay comes to it again, long after.
        let arrived = written(step, SEEN).filter(|&seen| finished.is_none_or(|done| seen <= done));
        let started = arrived.or_else(|| file(step, STDOUT)?.created().ok()).or(finished)?;
        let name = Bytes(percent_decode(step.file_name().as_encoded_bytes()).collect());
        Some(Visited { name, started: started.min(finished.unwrap_or(started)), finished })
    };
    let mut steps: Vec<_> = steps.into_iter().flatten().flatten().flatten().collect();
    steps.sort_by_cached_key(|step| written(step, STDOUT));
    steps.iter().filter_map(visited).collect()
}

/// The checkpoints of its steps count as its own.
pub fn saved_in(folder: &Path) -> Saved {
    let (mut stamp, mut unseen) = (None, vec![folder.to_path_buf()]);
    while let Some(next) = unseen.pop() {
        stamp = stamp.into_iter().chain(checkpoint::stamp(&next)).reduce(u64::wrapping_add);
        let steps = any_in(&next).then(|| fs::read_dir(next.join(STEPS))).into_iter().flatten().flatten().flatten();
        unseen.extend(steps.filter(|step| step.file_type().is_ok_and(|it| it.is_dir())).map(|step| step.path()));
    }
    Saved { checkpoint: stamp, has_steps: any_in(folder), bars_rerun: false }
}
