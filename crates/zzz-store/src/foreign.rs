//! A job's directory that has come from elsewhere. Only its plain files are read, and no link in it is followed.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxFlags, fstat, open, openat, statat, statx};
use zzz_core::flow::layout::FILES;

use crate::delete::{FOLDER, names};
use crate::durable;
use crate::home::Home;
use crate::job_folder::{ENVIRONMENT, MAIN_FILE};

const MAX_DEPTH: usize = 64;
/// Without blocking, in case it is a pipe.
const FILE: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub fn open_plain(path: &Path) -> io::Result<File> {
    fs::metadata(path).and_then(|found| refuse_unless(found.is_file()))?;
    plain(open(path, FILE, Mode::empty())?)
}

fn plain(file: OwnedFd) -> io::Result<File> {
    refuse_unless(FileType::from_raw_mode(fstat(&file)?.st_mode).is_file()).map(|()| file.into())
}

fn refuse_unless(is_plain: bool) -> io::Result<()> {
    is_plain.then_some(()).ok_or_else(|| io::Error::other("it is not a plain file"))
}

pub struct Foreign(OwnedFd);

/// A copy in the home's scratch folder. Unless it has been moved from there, dropping it moves it to `purge/`.
pub struct Copy {
    home: Home,
    pub folder: PathBuf,
    /// Links, devices and mounts.
    pub left_out: u64,
}

impl Drop for Copy {
    fn drop(&mut self) {
        let _ = self.home.discard(&self.folder);
    }
}

impl Foreign {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self(open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// `place` is one of zzz's own, with no `..` in it.
    pub fn file(&self, place: &Path) -> io::Result<File> {
        let mut holders = place.parent().into_iter().flatten();
        let folder = holders.try_fold(self.0.try_clone()?, |outer, name| openat(outer, name, FOLDER, Mode::empty()))?;
        let name = place.file_name().unwrap_or_default();
        refuse_unless(FileType::from_raw_mode(statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode).is_file())?;
        plain(openat(folder, name, FILE | OFlags::NOFOLLOW, Mode::empty())?)
    }

    /// One byte past `limit`, which is enough for the refusal that follows.
    pub fn read(&self, name: &str, limit: usize) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        self.file(name.as_ref())?.take(limit as u64 + 1).read_to_end(&mut text).map(|_| text)
    }

    /// All but what the home furnishes. It is synced.
    pub fn copy_into(&self, home: &Home) -> io::Result<Copy> {
        let mut copy = Copy { home: home.clone(), folder: home.scratch().join(durable::unique_name()?), left_out: 0 };
        copy.left_out = copy_folder(home, &self.0, &copy.folder, 0)?;
        Ok(rustix::fs::syncfs(File::open(&copy.folder)?).map(|()| copy)?)
    }
}

fn mount_of(folder: &OwnedFd, name: &CStr) -> io::Result<u64> {
    Ok(statx(folder, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT, StatxFlags::MNT_ID)?.stx_mnt_id)
}

fn copy_folder(home: &Home, from: &OwnedFd, to: &Path, depth: usize) -> io::Result<u64> {
    if depth > MAX_DEPTH {
        return Err(io::Error::other(format!("its folders are nested past the limit of {MAX_DEPTH} levels")));
    }
    fs::create_dir(to)?;
    let is_furnished =
        |name: &CStr| depth == 0 && [MAIN_FILE, ENVIRONMENT, FILES].map(str::as_bytes).contains(&name.to_bytes());
    let (mount, mut left_out) = (mount_of(from, c".")?, 0);
    for name in names(from)?.iter().filter(|name| !is_furnished(name)) {
        let (found, place) =
            (statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?, to.join(std::ffi::OsStr::from_bytes(name.as_bytes())));
        match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory if mount_of(from, name)? == mount => {
                left_out += copy_folder(home, &openat(from, name, FOLDER, Mode::empty())?, &place, depth + 1)?;
            }
            FileType::RegularFile if mount_of(from, name)? == mount => {
                home.has_room(found.st_size as u64).map_err(|full| io::Error::new(io::ErrorKind::StorageFull, full))?;
                let mut file = plain(openat(from, name, FILE | OFlags::NOFOLLOW, Mode::empty())?)?;
                io::copy(&mut file, &mut File::create_new(&place)?)?;
            }
            _ => {
                left_out += 1;
                continue;
            }
        }
        fs::set_permissions(place, fs::Permissions::from_mode(found.st_mode & 0o755 | 0o600))?;
    }
    Ok(left_out)
}
