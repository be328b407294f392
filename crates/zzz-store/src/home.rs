//! The home: the one directory that holds all of a daemon's state, and what is where in it.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use zzz_core::flow::layout::WORK;
use zzz_core::id::{IdRange, JobId};
use zzz_core::name::Name;

use crate::durable;

/// Of the home's layout and the job directories in it.
pub const FORMAT: u32 = 1;
/// An empty file whose name ends in the format, so that no crash can leave it half written.
const FORMAT_FILE: &str = "zzz-format-";
const UP_LOCK: &str = "up";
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

/// The right to write the ledger, or to start daemons. It lasts until this is dropped or the process dies.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn xdg_folder(name: &str, usual: &str) -> Option<PathBuf> {
    let base = variable(name).filter(|path| path.is_absolute()).or_else(|| Some(env::home_dir()?.join(usual)));
    base.map(|base| base.join("zzz"))
}

/// Where `config.sexp` would be.
#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// One that the user has named must exist.
    pub is_required: bool,
}

impl ConfigFile {
    /// For `$ZZZ_CONFIG`, in a process that is to have the same settings.
    pub fn passed_on(file: Option<&Self>) -> PathBuf {
        file.filter(|file| file.is_required || file.path.exists()).map_or("/dev/null".into(), |file| file.path.clone())
    }

    pub fn locate() -> Option<Self> {
        match variable("ZZZ_CONFIG") {
            Some(named) => Some(Self { path: std::path::absolute(&named).unwrap_or(named), is_required: true }),
            None => {
                Some(Self { path: xdg_folder("XDG_CONFIG_HOME", ".config")?.join("config.sexp"), is_required: false })
            }
        }
    }
}

impl Home {
    /// Touches nothing.
    pub fn locate() -> Result<Self, Error> {
        let root = variable("ZZZ_HOME").or_else(|| xdg_folder("XDG_STATE_HOME", ".local/state"));
        Self::at(&root.ok_or(Error::Unplaced)?)
    }

    pub fn at(root: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(root).map_err(|cause| Error::Io { path: root.into(), cause })?;
        let home = Self { root: absolute.components().collect() };
        match home.socket().as_os_str().len() {
            ..=MAX_SOCKET_PATH => Ok(home),
            _ => Err(Error::TooLong(home.root)),
        }
    }

    /// Where `zzz up` turns when it cannot use the `usual` home, and where other commands then find it.
    pub fn spares(usual: Option<&Self>) -> Vec<Self> {
        let stands_for =
            xxhash_rust::xxh3::xxh3_64(usual.map_or(&[][..], |home| home.root.as_os_str().as_encoded_bytes()));
        let name = format!("zzz-{}-{:08x}", rustix::process::geteuid().as_raw(), stands_for as u32);
        let folders = variable("TMPDIR").into_iter().chain(["/tmp", "/dev/shm", "/run", "/var/tmp"].map(PathBuf::from));
        folders.filter(|folder| folder.is_dir()).filter_map(|folder| Self::at(&folder.join(&name)).ok()).collect()
    }

    /// Whether a daemon of this user has been here, and could come again.
    pub fn is_lived_in(&self) -> bool {
        rustix::fs::access(self.root.join("lock"), rustix::fs::Access::WRITE_OK).is_ok()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Of its own.
    pub fn has_ledger(&self) -> bool {
        self.root.join("ledger.db").exists()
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
    pub fn job_folders(&self) -> impl Iterator<Item = JobId> {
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

    fn own_folders(&self) -> [PathBuf; 6] {
        [self.scratch(), self.purge(), self.keepers(), self.taken(), self.services(), self.objects()]
    }

    /// Checks that it is ours to use, and says whether it has been made. Changes nothing.
    pub fn check(&self) -> Result<bool, Error> {
        let metadata = match fs::metadata(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            metadata => metadata.map_err(|cause| self.io_error(cause))?,
        };
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(Error::Foreign(self.root.clone()));
        }
        // zzz deletes what it finds in its own folders, so they must never be someone else's.
        let in_use = |folder: &PathBuf| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        // The root of a new tmpfs is sticky too, so that alone does not make it a place like /tmp.
        let is_shared = metadata.mode() & 0o1000 != 0 && in_use(&self.root);
        let is_occupied = is_shared || self.own_folders().iter().any(in_use);
        match self.has_format()? {
            false if is_occupied => Err(Error::Occupied(self.root.clone())),
            is_made => Ok(is_made),
        }
    }

    /// Makes whatever is missing. Several processes may do so at once.
    pub fn prepare(&self) -> Result<(), Error> {
        let is_made = self.check()?;
        let make = || {
            let missing = self.root.ancestors().take_while(|folder| !folder.exists()).count();
            let mut folders = DirBuilder::new();
            folders.mode(0o700).recursive(true).create(&self.root)?;
            if fs::metadata(&self.root)?.mode() & 0o077 != 0 {
                fs::set_permissions(&self.root, Permissions::from_mode(0o700))?;
            }
            if !is_made {
                File::create(self.root.join(format!("{FORMAT_FILE}{FORMAT}")))?.sync_all()?;
                self.root.ancestors().take(missing + 1).try_for_each(durable::sync_folder)?;
            }
            let others = [self.jobs(), self.incoming(), self.rejected()];
            self.own_folders().iter().chain(&others).try_for_each(|folder| folders.create(folder))
        };
        make().map_err(|cause| self.io_error(cause))
    }

    fn has_format(&self) -> Result<bool, Error> {
        let entries = fs::read_dir(&self.root).map_err(|cause| self.io_error(cause))?.flatten();
        match entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(FORMAT_FILE)?.parse().ok()).max() {
            None => Ok(false),
            Some(..=FORMAT) => Ok(true),
            Some(found) => Err(Error::Newer { path: self.root.clone(), found }),
        }
    }

    /// None if another process has it.
    pub fn try_lock(&self) -> Result<Option<Lock>, Error> {
        self.try_lock_on("lock")
    }

    /// `zzz up` holds this for as long as it runs, and nobody else then starts a daemon. None if another has it.
    pub fn try_lock_for_up(&self) -> Result<Option<Lock>, Error> {
        self.try_lock_on(UP_LOCK)
    }

    pub fn is_held_by_up(&self) -> bool {
        File::open(self.root.join(UP_LOCK))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Waits for it. While it is held, no client starts a daemon.
    pub fn turn_to_start(&self) -> io::Result<File> {
        File::open(self.keepers()).and_then(|turn| turn.lock().map(|()| turn))
    }

    fn try_lock_on(&self, name: &str) -> Result<Option<Lock>, Error> {
        let file = File::options().append(true).create(true).open(self.root.join(name));
        let file = file.map_err(|cause| self.io_error(cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(self.io_error(cause)),
        }
    }

    /// Whether new work that takes up `bytes` can be taken on.
    pub fn has_room(&self, bytes: u64) -> Result<(), Error> {
        let disk = rustix::fs::statvfs(&self.root).map_err(|cause| self.io_error(cause.into()))?;
        // A file system that has no fixed number of blocks or inodes reports a total of none.
        let lacking = match disk {
            _ if disk.f_blocks > 0
                && disk.f_bavail.saturating_mul(disk.f_frsize) < SPARE_BYTES.saturating_add(bytes) =>
            {
                "space"
            }
            _ if disk.f_files > 0 && disk.f_favail < SPARE_INODES => "inodes",
            _ => return Ok(()),
        };
        Err(Error::Full { path: self.root.clone(), lacking })
    }

    /// Moves anything of the home's into `purge/`, if it is there.
    pub fn discard(&self, path: &Path) -> io::Result<()> {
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
