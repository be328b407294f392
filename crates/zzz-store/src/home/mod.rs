//! The home: the one directory that holds all of a daemon's state, and what is where in it.

mod locate;
mod locks;
mod prepare;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use zzz_core::flow::layout::WORK;
use zzz_core::id::{IdRange, JobId};
use zzz_core::name::Name;

pub use locate::ConfigFile;
pub use locks::Lock;

use crate::{durable, sqlite};

/// Of the home's layout and the job directories in it.
pub const FORMAT: u32 = 1;
const MAX_SOCKET_PATH: usize = 107;
const JOBS_PER_FOLDER: u64 = 1000;
/// New work is refused below these, so that there is still room to record what becomes of the old.
const SPARE_BYTES: u64 = 256 << 10;
const SPARE_INODES: u64 = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot tell where to keep zzz's state; set ZZZ_HOME to a directory")]
    Unplaced,
    #[error(
        "the path of {0} is too long for a Unix socket, which holds {MAX_SOCKET_PATH} bytes; \
         set ZZZ_HOME to a shorter path, which may be a symbolic link to this one"
    )]
    TooLong(PathBuf),
    #[error("{0} belongs to another user; run zzz as that user, or set ZZZ_HOME to a directory of your own")]
    Foreign(PathBuf),
    #[error("{0} is in use for other things; set ZZZ_HOME to a new or empty directory")]
    Occupied(PathBuf),
    #[error("{path} is in format {found}, from a newer zzz, and this one reads format {FORMAT}; upgrade zzz")]
    Newer { path: PathBuf, found: u32 },
    #[error("the disk that holds {path} has no {lacking} left; free some, and zzz goes on by itself")]
    Full { path: PathBuf, lacking: &'static str },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    pub fn at(root: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(root).map_err(|cause| Error::Io { path: root.into(), cause })?;
        let home = Self { root: absolute.components().collect() };
        match home.socket().as_os_str().len() {
            ..=MAX_SOCKET_PATH => Ok(home),
            _ => Err(Error::TooLong(home.root)),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Of its own.
    pub fn has_ledger(&self) -> bool {
        self.root.join(sqlite::MAIN).exists()
    }

    /// Where the daemon tells its keepers how long its node's lease lasts.
    pub fn lease(&self) -> PathBuf {
        self.root.join("lease")
    }

    pub fn socket(&self) -> PathBuf {
        self.root.join("socket")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.root.join("daemon.log")
    }

    /// Says which systemd starts the daemon, if one does.
    pub fn unit_note(&self) -> PathBuf {
        self.root.join("systemd")
    }

    /// Says up to when the logs of ended jobs have been compressed.
    pub fn compression_note(&self) -> PathBuf {
        self.root.join("compressed")
    }

    pub fn keepers(&self) -> PathBuf {
        self.root.join("keepers")
    }

    pub fn incoming(&self) -> PathBuf {
        self.root.join("incoming")
    }

    /// Files from `incoming/` wait here until they are committed or rejected.
    pub fn taken(&self) -> PathBuf {
        self.root.join("taken")
    }

    pub fn rejected(&self) -> PathBuf {
        self.root.join("rejected")
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// A place in the scratch folder that nothing has.
    pub(crate) fn new_draft(&self) -> io::Result<PathBuf> {
        Ok(self.scratch().join(durable::unique_name()?))
    }

    pub fn purge(&self) -> PathBuf {
        self.root.join("purge")
    }

    pub fn objects(&self) -> PathBuf {
        self.root.join("objects")
    }

    /// What sending and receiving keep for the next time.
    pub fn depot(&self) -> PathBuf {
        self.root.join("depot")
    }

    /// What routines remember from one job to the next.
    pub fn routines(&self) -> PathBuf {
        self.root.join("routines")
    }

    /// It exists from a failure that `mail-me` has told of until the recovery.
    pub fn incident(&self, subject: &str) -> PathBuf {
        self.routines().join(format!("incident-{:.32}", blake3::hash(subject.as_bytes()).to_hex()))
    }

    pub fn damaged(&self) -> PathBuf {
        self.root.join("damaged")
    }

    pub(crate) fn jobs(&self) -> PathBuf {
        self.root.join("jobs")
    }

    pub fn job(&self, id: JobId) -> PathBuf {
        self.root.join(format!("jobs/{}/{id}", id.0 / JOBS_PER_FOLDER))
    }

    /// Whether it is the folder of some job's own, in which that runs since it has been handed over.
    pub fn is_work_folder(&self, path: &Path) -> bool {
        self.work_folder_of(path).is_some()
    }

    /// Which job that is.
    pub fn work_folder_of(&self, path: &Path) -> Option<JobId> {
        Self::job_around(path.strip_prefix(&self.root).ok()?).filter(|&id| path == self.job(id).join(WORK))
    }

    /// The job whose directory holds this place in the home.
    pub fn job_around(place: &Path) -> Option<JobId> {
        place.strip_prefix("jobs").ok()?.iter().nth(1)?.to_str()?.parse().ok().map(JobId)
    }

    /// The ids that have a directory, in no order.
    pub(crate) fn job_folders(&self) -> impl Iterator<Item = JobId> {
        self.job_folders_in(IdRange::ALL)
    }

    pub fn job_folders_in(&self, IdRange { first, last }: IdRange) -> impl Iterator<Item = JobId> {
        let numbered = |folder: PathBuf| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse::<u64>().ok()?, entry.path())))
        };
        let groups = numbered(self.jobs())
            .filter(move |(it, _)| (first.0 / JOBS_PER_FOLDER..=last.0 / JOBS_PER_FOLDER).contains(it));
        groups
            .flat_map(move |(_, group)| numbered(group))
            .map(|(id, _)| JobId(id))
            .filter(move |id| (first..=last).contains(id))
    }

    pub fn services(&self) -> PathBuf {
        self.root.join("services")
    }

    pub fn service(&self, name: &Name) -> PathBuf {
        self.services().join(&**name)
    }

    /// The names that have a directory, in no order.
    pub fn service_folders(&self) -> impl Iterator<Item = Name> + use<> {
        fs::read_dir(self.services())
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|folder| folder.file_name().to_str()?.parse().ok())
    }

    fn io_error(&self, cause: io::Error) -> Error {
        Error::Io { path: self.root.clone(), cause }
    }

    /// Whether new work that takes up `bytes` can be taken on.
    pub fn has_room(&self, bytes: u64) -> Result<(), Error> {
        self.room_after(bytes).map(drop)
    }

    /// The same, and how much more can be then.
    pub fn room_after(&self, bytes: u64) -> Result<u64, Error> {
        let disk = rustix::fs::statvfs(&self.root).map_err(|cause| self.io_error(cause.into()))?;
        // A file system that has no fixed number of blocks or inodes reports a total of none.
        let free = if disk.f_blocks > 0 { disk.f_bavail.saturating_mul(disk.f_frsize) } else { u64::MAX };
        let lacking = match free.checked_sub(SPARE_BYTES.saturating_add(bytes)) {
            None => "space",
            Some(_) if disk.f_files > 0 && disk.f_favail < SPARE_INODES => "inodes",
            Some(left) => return Ok(left),
        };
        Err(Error::Full { path: self.root.clone(), lacking })
    }

    /// The same for a copy of this file.
    pub(crate) fn has_room_for(&self, file: &File) -> io::Result<()> {
        self.has_room(file.metadata()?.len()).map_err(|full| io::Error::new(io::ErrorKind::StorageFull, full))
    }

    /// Moves anything of the home's into `purge/`, if it is there.
    pub(crate) fn discard(&self, path: &Path) -> io::Result<()> {
        durable::unless_missing(fs::rename(path, self.purge().join(durable::unique_name()?)))
    }

    /// Moves a job's directory into `purge/`, from where nothing comes back.
    pub fn condemn(&self, id: JobId) -> io::Result<()> {
        let folder = self.job(id);
        durable::unless_missing(fs::rename(&folder, self.purge().join(id.to_string())))?;
        // Jobs mostly go oldest first, so the last of a group usually leaves it empty.
        if (id.0 + 1).is_multiple_of(JOBS_PER_FOLDER) {
            let _ = folder.parent().map(fs::remove_dir);
        }
        Ok(())
    }
}
