//! Deleting what jobs have left. It follows no link and crosses no mount, whatever their processes do meanwhile.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, chmod, open, openat, renameat, unlinkat};
use rustix::io::Errno;

use crate::durable;

/// What lies deeper is moved to the top first, so that no tree uses up the stack or the descriptors.
const MAX_DEPTH: usize = 32;
pub(crate) const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Deletes all that is in `folder`. Goes on past what it cannot delete, and reports the last such.
pub fn empty(folder: &Path) -> io::Result<()> {
    let top = open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let (mut left, mut result) = (names(&top)?, Ok(()));
    while let Some(name) = left.pop() {
        result = Deletion { top: &top, lifted: &mut left }.delete(&top, &name, 0).and(result);
    }
    result
}

pub(crate) fn names(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let all = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    all.filter(|name| !name.as_ref().is_ok_and(|name: &CString| [c".", c".."].contains(&name.as_c_str()))).collect()
}

struct Deletion<'a> {
    top: &'a OwnedFd,
    lifted: &'a mut Vec<CString>,
}

impl Deletion<'_> {
    fn delete(&mut self, parent: &OwnedFd, name: &CStr, depth: usize) -> io::Result<()> {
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
            return Ok(renameat(parent, name, self.top, &lifted).map(|()| self.lifted.push(lifted))?);
        }
        let folder = openat(&handle, c".", FOLDER, Mode::empty())?;
        drop(handle);
        let results = names(&folder)?.into_iter().map(|inner| self.delete(&folder, &inner, depth + 1));
        results.filter_map(Result::err).last().map_or(Ok(()), Err)?;
        Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    }
}
