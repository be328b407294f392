//! The rollbacks of `zzz step`. Each is the file `undo` in its step's directory, written before the step runs.
//!
//! `undo.log`, in the directory of the command around them all, names each such step as it begins and as it finishes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use zzz_core::flow::layout::{self, STEPS};

use crate::step::{DONE, SEEN};
use crate::workspace::Workspace;
use crate::{checkpoint, durable};

pub const LOG: &str = "undo.log";
pub(crate) const UNDO: &str = "undo";
/// What `undo` becomes once it has run.
pub(crate) const UNDONE: &str = "undone";

/// The step's own directory, those of the steps around it, and last the command's.
pub(crate) fn lineage(step: &Workspace) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(step.folder()), |folder| layout::around(folder).filter(|_| folder.join(SEEN).exists()))
}

pub fn promise(step: &Workspace, rollback: &str) -> io::Result<()> {
    durable::replace(&step.folder().join(UNDO), format!("{rollback}\n").as_bytes(), step.folder())?;
    note(step)
}

/// For a step that is about to run, or to be committed.
pub(crate) fn note(step: &Workspace) -> io::Result<()> {
    let Some(top) = lineage(step).last().filter(|_| step.folder().join(UNDO).exists()) else { return Ok(()) };
    let mut log = Workspace::at(top).open(LOG, File::options().append(true).create(true))?;
    // Whatever a power cut leaves of a line lacks its end, and is kept apart from the next.
    log.write_all(format!("\n{};", step.folder().strip_prefix(top).unwrap_or(top).display()).as_bytes())?;
    log.sync_data().and_then(|()| step.sync())
}

/// A step that has been undone starts from nothing.
pub(crate) fn wipe_if_undone(step: &Workspace) -> io::Result<()> {
    let folder = step.folder();
    if !folder.join(UNDONE).exists() {
        return Ok(());
    }
    for inner in [STEPS, layout::OWN_ROLLBACK] {
        durable::unless_missing(fs::remove_dir_all(folder.join(inner)))?;
    }
    durable::unless_missing(fs::remove_file(folder.join(checkpoint::LOG)))?;
    durable::sync_folder(folder).and_then(|()| fs::remove_file(folder.join(UNDONE)))?;
    durable::sync_folder(folder)
}

pub fn any_in(folder: &Path) -> bool {
    fs::symlink_metadata(folder.join(LOG)).is_ok()
}

/// First the steps that did not finish, then the rest; the latest first.
pub fn owed(command: &Workspace) -> io::Result<Vec<Workspace>> {
    let log = durable::unless_missing(fs::read(command.folder().join(LOG)))?;
    let (log, mut seen) = (String::from_utf8_lossy(&log), HashSet::new());
    let paths = log.lines().rev().filter_map(|line| line.strip_suffix(';')).filter(|path| seen.insert(*path));
    let mut steps: Vec<_> = paths.map(|path| command.folder().join(path)).filter(|it| it.join(UNDO).exists()).collect();
    steps.sort_by_cached_key(|step| step.join(DONE).exists());
    Ok(steps.into_iter().map(Workspace::at).collect())
}

/// Gives its rollback. From now on neither it nor a step around it counts as done.
pub fn begin(step: &Workspace) -> io::Result<Vec<u8>> {
    for folder in lineage(step).collect::<Vec<_>>().into_iter().rev().skip(1) {
        durable::unless_missing(fs::remove_file(folder.join(DONE)).and_then(|()| durable::sync_folder(folder)))?;
    }
    fs::create_dir_all(step.folder().join(layout::OWN_ROLLBACK))?;
    fs::read(step.folder().join(UNDO))
}

pub fn finish(step: &Workspace) -> io::Result<()> {
    durable::rename(&step.folder().join(UNDO), &step.folder().join(UNDONE))
}

pub fn close(command: &Workspace) -> io::Result<()> {
    durable::unless_missing(fs::remove_file(command.folder().join(LOG)))
}
