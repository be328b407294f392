//! A job's directory that has come from elsewhere. Only its plain files are read, and no link in it is followed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxFlags, fstat, open, openat, statat, statx};
use zzz_core::flow::layout::FILES;

use crate::delete::{FOLDER, names};
use crate::home::Home;
use crate::job_folder::{ENVIRONMENT, MAIN_FILE};

pub const MAX_DEPTH: usize = 64;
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

pub enum Entry {
    File(File),
    Folder(Foreign),
    /// A link, a device or a mount.
    Other,
}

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
    pub fn folder(&self, place: &Path) -> io::Result<Self> {
        Ok(Self(place.iter().try_fold(self.0.try_clone()?, |outer, name| openat(outer, name, FOLDER, Mode::empty()))?))
    }

    /// Likewise.
    pub fn file(&self, place: &Path) -> io::Result<File> {
        let Self(folder) = self.folder(place.parent().unwrap_or("".as_ref()))?;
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
        let mut copy = Copy { home: home.clone(), folder: home.new_draft()?, left_out: 0 };
        copy.left_out = copy_folder(home, self, &copy.folder, 0)?;
        Ok(rustix::fs::syncfs(File::open(&copy.folder)?).map(|()| copy)?)
    }

    /// Of what is in it, in order, but for what the home furnishes if it is a job's own directory.
    pub fn names(&self, depth: usize) -> io::Result<Vec<OsString>> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("its folders are nested past the limit of {MAX_DEPTH} levels")));
        }
        let names = names(&self.0)?.into_iter().map(|name| OsString::from_vec(name.into_bytes()));
        let mut names: Vec<_> = names.filter(|name| depth > 0 || !is_furnished(name)).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// With its mode, as that is to be in a copy.
    pub fn entry(&self, name: &OsStr) -> io::Result<(Entry, u32)> {
        let mode = statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        let entry = match FileType::from_raw_mode(mode) {
            _ if mount_of(&self.0, name)? != mount_of(&self.0, ".".as_ref())? => Entry::Other,
            FileType::Directory => Entry::Folder(Self(openat(&self.0, name, FOLDER, Mode::empty())?)),
            FileType::RegularFile => {
                Entry::File(plain(openat(&self.0, name, FILE | OFlags::NOFOLLOW, Mode::empty())?)?)
            }
            _ => Entry::Other,
        };
        Ok((entry, tamed(mode)))
    }
}

pub fn is_furnished(name: &OsStr) -> bool {
    [MAIN_FILE, ENVIRONMENT, FILES].iter().any(|furnished| name == *furnished)
}

/// Its owner can use it, nobody else can write it, and it gives no rights away.
pub fn tamed(mode: u32) -> u32 {
    mode & 0o755 | 0o600
}

fn mount_of(folder: &OwnedFd, name: &OsStr) -> io::Result<u64> {
    Ok(statx(folder, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT, StatxFlags::MNT_ID)?.stx_mnt_id)
}

fn copy_folder(home: &Home, from: &Foreign, to: &Path, depth: usize) -> io::Result<u64> {
    fs::create_dir(to)?;
    let mut left_out = 0;
    for name in from.names(depth)? {
        let ((entry, mode), place) = (from.entry(&name)?, to.join(name));
        match entry {
            Entry::Folder(inner) => left_out += copy_folder(home, &inner, &place, depth + 1)?,
            Entry::File(mut file) => {
                home.has_room_for(&file)?;
                io::copy(&mut file, &mut File::create_new(&place)?)?;
            }
            Entry::Other => {
                left_out += 1;
                continue;
            }
        }
        fs::set_permissions(place, fs::Permissions::from_mode(mode))?;
    }
    Ok(left_out)
}
