//! A job's directory, or a step's, as the job's own processes use it. No daemon takes part.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use zzz_core::flow::layout::{self, OWN};

use crate::durable;

/// How a mail stands, for `mailq`.
pub const MAIL_STANDING: &str = "mail.json";

/// The variable that tells a process which is its own. In a rollback, that is the one of the step that it undoes.
pub const VARIABLE: &str = "ZZZ_JOB_DIR";
/// Where a rollback keeps its own `zzz step`s.
pub const ROLLBACK_VARIABLE: &str = "ZZZ_ROLLBACK_DIR";

#[derive(Clone, Debug)]
pub struct Workspace(PathBuf);

impl Workspace {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// Of the command that has run in this directory, as whichever user.
    pub fn of_command(folder: &Path) -> Self {
        Self(
            Some(folder.join(OWN))
                .filter(|own| fs::symlink_metadata(own).is_ok_and(|it| it.is_dir()))
                .unwrap_or_else(|| folder.into()),
        )
    }

    /// None outside a job.
    pub fn named_by(variable: &str) -> Option<Self> {
        std::env::var_os(variable).filter(|path| !path.is_empty()).map(Self::at)
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Whether it is that of a command with a `:user`, who may have put anything in it.
    pub fn is_of_user(&self) -> bool {
        self.0.ends_with(OWN) && layout::around(&self.0) == self.0.parent()
    }

    /// Itself, and each directory that it is a part of, up to the job's.
    pub fn lineage(&self) -> impl Iterator<Item = &Path> {
        std::iter::successors(Some(self.folder()), |folder| layout::around(folder))
    }

    /// Its path in its job's directory, ready for a name to be put after it.
    pub fn prefix(&self) -> String {
        let job = self.lineage().last().unwrap_or(&self.0);
        crate::papers::prefix_of(self.0.strip_prefix(job).unwrap_or(job))
    }

    /// Root's rollback may be working among the files of another user's step, so it follows no link.
    pub(crate) fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(self.0.join(name))
    }

    /// Keeps the job's other processes out until it is dropped.
    pub(crate) fn lock(&self) -> io::Result<File> {
        durable::lock_folder(&self.0)
    }

    /// With the directories that lead to it, up to `jobs`. Another user reaches its job's through `/proc`, and no higher.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let job = self.lineage().last().unwrap_or(&self.0);
        let above = job.ancestors().skip(1).take(if job.starts_with("/proc") { 0 } else { 2 });
        let folders = self.0.ancestors().take_while(|folder| folder.starts_with(job)).chain(above);
        folders.filter(|folder| !folder.as_os_str().is_empty()).try_for_each(durable::sync_folder)
    }
}
