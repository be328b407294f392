//! Copying a service's output to a file or a pipe of its user's choice. No reader can hold the service up.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::path;
use crate::account::{self, Account};
use crate::output::Stream;
use crate::{service, sys};

/// What is held back for a slow reader. Past this, output is dropped, and a line says how much.
const MAX_BACKLOG: usize = 1 << 20;
/// The start of a line goes out alone when it is this long, or this old.
const MAX_LINE_BYTES: usize = 64 << 10;
const LINE_PATIENCE: Duration = Duration::from_millis(500);
const REOPEN_AFTER: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How many pauses a reader gets, once the service has ended, to take what is left.
const LAST_TRIES: u32 = 200;

pub struct Copier {
    order: service::Copy,
    umask: u32,
    file: File,
    is_plain_file: bool,
    opened: Instant,
    /// For each stream, a line that has not ended.
    begun: [Vec<u8>; 2],
    last_output: Instant,
    backlog: Vec<u8>,
    dropped: usize,
    pause: Duration,
}

impl Copier {
    pub fn open(order: service::Copy, umask: u32, account: Option<&Account>) -> Result<Self, String> {
        let opened = open(path(&order.path), umask, account).and_then(|file| Ok((file.metadata()?.is_file(), file)));
        let (is_plain_file, file) =
            opened.map_err(|error| format!("cannot log to {:?}: {error}", path(&order.path)))?;
        Ok(Self {
            order,
            umask,
            file,
            is_plain_file,
            opened: Instant::now(),
            begun: Default::default(),
            last_output: Instant::now(),
            backlog: Vec::new(),
            dropped: 0,
            pause: FIRST_PAUSE,
        })
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8], account: Option<&Account>) {
        if self.order.stream.is_some_and(|wanted| wanted != stream) {
            return;
        }
        // Only whole lines go out, so that two streams or two instances that share a file do not split each other's.
        let begun = &mut self.begun[usize::from(stream == Stream::Stderr)];
        let (lines, rest) = bytes.split_at(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1));
        let mut whole = if lines.is_empty() { Vec::new() } else { [&std::mem::take(begun), lines].concat() };
        begun.extend(rest);
        if begun.len() >= MAX_LINE_BYTES {
            whole.append(begun);
        }
        self.last_output = Instant::now();
        self.enqueue(&whole);
        self.flush(account);
    }

    fn enqueue(&mut self, bytes: &[u8]) {
        match self.dropped > 0 || self.backlog.len() + bytes.len() > MAX_BACKLOG {
            true => self.dropped += bytes.len(),
            false => self.backlog.extend(bytes),
        }
    }

    fn stop_awaiting_line_ends(&mut self) {
        std::mem::take(&mut self.begun).iter().for_each(|begun| self.enqueue(begun));
    }

    /// How soon to [flush](Self::flush) again.
    pub fn pause(&self) -> Option<Duration> {
        let has_begun = self.begun.iter().any(|begun| !begun.is_empty());
        (!self.backlog.is_empty()).then_some(self.pause).or(has_begun.then_some(LINE_PATIENCE))
    }

    pub fn flush(&mut self, account: Option<&Account>) {
        if self.last_output.elapsed() >= LINE_PATIENCE {
            self.stop_awaiting_line_ends();
        }
        // As after logrotate has moved it.
        if self.is_plain_file && !self.backlog.is_empty() && self.opened.elapsed() >= REOPEN_AFTER {
            self.opened = Instant::now();
            let _ = open(path(&self.order.path), self.umask, account).map(|fresh| self.file = fresh);
        }
        while !self.backlog.is_empty() {
            let room = self.make_room(account).min(self.backlog.len());
            let Ok(written @ 1..) = self.file.write(&self.backlog[..room]) else {
                self.pause = (self.pause * 2).min(LONGEST_PAUSE);
                return;
            };
            self.backlog.drain(..written);
            self.pause = FIRST_PAUSE;
            if let (true, dropped @ 1..) = (self.backlog.is_empty(), self.dropped) {
                self.backlog = format!("\n[zzz: {dropped} bytes of output were dropped here]\n").into_bytes();
                self.dropped = 0;
            }
        }
    }

    pub fn close(mut self, account: Option<&Account>) {
        self.stop_awaiting_line_ends();
        self.flush(account);
        // A reader that has stalled for long is not waited for at all.
        for _ in 0..LAST_TRIES {
            let Some(pause) = self.pause().filter(|&pause| pause < LONGEST_PAUSE / 8) else { return };
            std::thread::sleep(pause);
            self.flush(account);
        }
    }

    /// Rotates a file that is full, and says how much it now takes. If that fails, the file grows instead.
    fn make_room(&mut self, account: Option<&Account>) -> usize {
        let Some(most) = self.order.max_size.filter(|_| self.is_plain_file) else { return usize::MAX };
        let room = |file: &File| most.saturating_sub(sys::length(file).unwrap_or(0)) as usize;
        // A line is split between two files only if it is longer than one.
        let whole_lines = |room: usize| match self.backlog.get(..room) {
            Some(fits) => fits.iter().rposition(|&byte| byte == b'\n').map(|last| last + 1),
            None => Some(room),
        };
        if let Some(fits) = whole_lines(room(&self.file)) {
            return fits;
        }
        if room(&self.file) < most as usize {
            let Ok(fresh) = self.rotate(account) else { return usize::MAX };
            self.file = fresh;
        }
        whole_lines(room(&self.file)).unwrap_or(most as usize)
    }

    fn rotate(&self, account: Option<&Account>) -> io::Result<File> {
        let (own, kept) = (self.file.metadata()?.ino(), self.order.older_kept);
        account::at(account, path(&self.order.path), |folder, name, _| {
            // Another writer, or logrotate, may have been first.
            match rustix::fs::statat(folder, name, AtFlags::empty()).map(|found| found.st_ino == own) {
                Ok(true) => {}
                Ok(false) | Err(Errno::NOENT) => return Ok(()),
                Err(error) => return Err(error),
            }
            let aged =
                |age: u32| if age == 0 { PathBuf::from(name) } else { name.with_added_extension(age.to_string()) };
            for age in (0..kept).rev() {
                match rustix::fs::renameat(folder, aged(age), folder, aged(age + 1)) {
                    Ok(()) | Err(Errno::NOENT) => {}
                    Err(error) => return Err(error),
                }
            }
            if kept == 0 { rustix::fs::unlinkat(folder, name, AtFlags::empty()) } else { Ok(()) }
        })?;
        open(path(&self.order.path), self.umask, account)
    }
}

/// A pipe is opened for reading too, so that its readers can come and go.
fn open(path: &Path, umask: u32, account: Option<&Account>) -> io::Result<File> {
    let is_pipe = path.metadata().is_ok_and(|found| found.file_type().is_fifo());
    let flags = if is_pipe { OFlags::RDWR } else { OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE };
    // A new file gets the mode that the service itself would have given it.
    let own_mask = rustix::process::umask(Mode::from_raw_mode(umask));
    let opened = account::open(account, path, flags);
    rustix::process::umask(own_mask);
    opened
}
