//! A job's directory, or a step's, as the job's own processes use it. No daemon takes part.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::durable;

/// The variable that tells a process which is its own.
pub const VARIABLE: &str = "ZZZ_JOB_DIR";
pub(crate) const STEPS: &str = "steps";

#[derive(Clone, Debug)]
pub struct Workspace(PathBuf);

impl Workspace {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// None outside a job.
    pub fn own() -> Option<Self> {
        std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(Self::at)
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Keeps the job's other processes out until it is dropped.
    pub(crate) fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.0)?;
        folder.lock().map(|()| folder)
    }

    /// With the directories that lead to it: those of the steps around it, the job's, its group's, and `jobs`.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let is_step = |folder: &&Path| folder.parent().is_some_and(|parent| parent.ends_with(STEPS));
        let depth = self.0.ancestors().step_by(2).take_while(is_step).count();
        let named = self.0.ancestors().take(2 * depth + 3).filter(|folder| !folder.as_os_str().is_empty());
        named.into_iter().try_for_each(durable::sync_folder)
    }
}
