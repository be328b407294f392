//! Another user's way into one folder of a home that is closed to it: a descriptor that its main process inherits.
//!
//! The path is `/proc/PID/fd/N` and not `/proc/self/…`, so that it also works for descendants that close their own.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::fs::{Mode, OFlags};

use super::path;
use crate::identity::own_pid;

/// Clear of those that shells and their scripts pick.
pub const DESCRIPTOR: RawFd = 97;
const PREFIX: &[u8] = b"/proc/";
/// Room for any process id. What that does not need stays as it is.
const BLANK: &[u8] = b"///////";

pub struct Door {
    folder: OwnedFd,
    path: Vec<u8>,
    /// Each with where its blank starts.
    strings: Vec<(Box<[Cell<u8>]>, usize)>,
}

impl Door {
    pub fn open(folder: &[u8]) -> io::Result<Self> {
        let handle = rustix::fs::open(path(folder), OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            folder: rustix::io::fcntl_dupfd_cloexec(handle, DESCRIPTOR + 1)?,
            path: folder.into(),
            strings: Vec::new(),
        })
    }

    /// `string`, or if it has a path in the folder from `start` on, one that leads there through the door.
    pub fn lead_through(&mut self, string: &CStr, start: usize) -> *const c_char {
        let (before, value) = string.to_bytes_with_nul().split_at(start);
        let Some(rest) = value.strip_prefix(&*self.path).filter(|rest| matches!(rest, [b'/' | 0, ..])) else {
            return string.as_ptr();
        };
        let new = [before, PREFIX, BLANK, format!("/fd/{DESCRIPTOR}").as_bytes(), rest].concat();
        self.strings.push((new.into_iter().map(Cell::new).collect(), start + PREFIX.len()));
        self.strings.last().map_or(string.as_ptr(), |(new, _)| new.as_ptr().cast())
    }

    /// What the child is to have as its [`DESCRIPTOR`].
    pub fn folder(&self) -> RawFd {
        self.folder.as_raw_fd()
    }

    /// In the child, which only now knows its id. It neither allocates nor locks.
    pub fn fill_in_blanks(&self) {
        let pid = own_pid();
        for (string, start) in &self.strings {
            let digits = std::iter::successors(Some(pid), |rest| Some(rest / 10).filter(|&rest| rest > 0));
            let places = string[*start..][..BLANK.len()].iter().rev();
            places.zip(digits).for_each(|(place, rest)| place.set(b'0' + (rest % 10) as u8));
        }
    }
}
