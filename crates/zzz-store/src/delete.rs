//! Deleting what jobs have left. It follows no link and crosses no mount, whatever their processes do meanwhile.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, chmod, open, openat, renameat, unlinkat};
use rustix::io::Errno;

use crate::durable;

/// What lies deeper is moved to the top first, so that no tree uses up the stack or the descriptors.
const MAX_DEPTH: usize = 32;
/// Where freed blocks are discarded at once, deleting mostly waits for the disk, and one thread falls behind the jobs.
const MAX_THREADS: usize = 8;
const NAMES_FOR_A_THREAD: usize = 64;
pub(crate) const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Deletes all that is in `folder`. Goes on past what it cannot delete, and reports one such.
pub fn empty(folder: &Path) -> io::Result<()> {
    let top = open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let left = names(&top)?;
    let threads = (left.len() / NAMES_FOR_A_THREAD).min(MAX_THREADS);
    let deletion = Deletion { top, left: Mutex::new(left) };
    thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        let start = |_| thread::Builder::new().spawn_scoped(scope, || deletion.finish()).ok();
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        let own = deletion.finish();
        others.into_iter().map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic))).fold(own, Result::and)
    })
}

pub(crate) fn names(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let all = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    all.filter(|name| !name.as_ref().is_ok_and(|name: &CString| [c".", c".."].contains(&name.as_c_str()))).collect()
}

struct Deletion {
    top: OwnedFd,
    /// The names in `top` that no thread has taken yet.
    left: Mutex<Vec<CString>>,
}

impl Deletion {
    fn finish(&self) -> io::Result<()> {
        let results = std::iter::from_fn(|| self.left().pop()).map(|name| self.delete(&self.top, &name, 0));
        results.filter_map(Result::err).last().map_or(Ok(()), Err)
    }

    fn left(&self) -> MutexGuard<'_, Vec<CString>> {
        self.left.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn delete(&self, parent: &OwnedFd, name: &CStr, depth: usize) -> io::Result<()> {
        let gone = unlinkat(parent, name, AtFlags::empty()).or_else(|error| {
            if error == Errno::ISDIR { unlinkat(parent, name, AtFlags::REMOVEDIR) } else { Err(error) }
        });
        match gone {
            Ok(()) | Err(Errno::NOENT) => return Ok(()),
            // A mount point is busy instead, and so is never entered.
            Err(Errno::NOTEMPTY | Errno::EXIST) => {}
            Err(Errno::BUSY) => return Err(io::Error::other(format!("something is mounted on {name:?}; unmount it"))),
            Err(error) => return Err(error.into()),
        }
        // Some tools leave their directories read-only.
        let handle = openat(parent, name, FOLDER | OFlags::PATH, Mode::empty())?;
        let _ = chmod(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle)), Mode::RWXU);
        if depth == MAX_DEPTH {
            let lifted = CString::new(durable::unique_name()?)?;
            return Ok(renameat(parent, name, &self.top, &lifted).map(|()| self.left().push(lifted))?);
        }
        let folder = openat(&handle, c".", FOLDER, Mode::empty())?;
        drop(handle);
        let results = names(&folder)?.into_iter().map(|inner| self.delete(&folder, &inner, depth + 1));
        results.filter_map(Result::err).last().map_or(Ok(()), Err)?;
        Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn threads_leave_nothing_behind_and_follow_no_link() -> io::Result<()> {
        let (folder, outside) = (tempfile::tempdir()?, tempfile::tempdir()?);
        fs::write(outside.path().join("kept"), "")?;
        for number in 0..MAX_THREADS * NAMES_FOR_A_THREAD {
            let depth = if number % 50 == 0 { 2 * MAX_DEPTH + 1 } else { 0 };
            let bottom = folder.path().join(number.to_string()).join("d/".repeat(depth));
            fs::create_dir_all(&bottom)?;
            symlink(outside.path(), bottom.join("link"))?;
        }
        empty(folder.path())?;
        assert_eq!((fs::read_dir(folder.path())?.count(), fs::read_dir(outside.path())?.count()), (0, 1));
        Ok(())
    }
}
