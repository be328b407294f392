//! The deadline by which a keeper must have ended its tree, because another node may then take the work over.
//!
//! The daemon posts it in a file each time that it has renewed its lease, and a keeper reads that when the deadline
//! that it knows has come. So a renewal wakes no keeper, and a daemon that is dead or frozen can only fail to extend it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime, timerfd_create,
    timerfd_settime,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::trap;

const READS: usize = 3;

/// Unlike the monotonic clock, this one goes on while the machine is suspended.
pub fn now() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// What is posted. Its times are as [`now`] gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Permit {
    pub term: u64,
    pub stop_at: Duration,
    pub kill_at: Duration,
}

impl Permit {
    /// For a lease whose renewal was asked for at `asked`. The database can only have begun to count later.
    pub fn new(term: u64, asked: Duration, lease: Duration) -> Self {
        let margin = (lease / 20).clamp(Duration::from_millis(250), Duration::from_secs(5));
        Self { term, stop_at: asked + lease - 2 * margin, kill_at: asked + lease - margin }
    }

    /// In place and of one width, so that a full disk ends no job. No keeper outlives the boot, so it is not synced.
    pub fn post(self, file: &Path) -> io::Result<()> {
        File::options().write(true).create(true).truncate(false).open(file)?.write_all_at(self.text().as_bytes(), 0)
    }

    fn text(self) -> String {
        let fields = format!("{:020} {:020} {:020}", self.term, self.stop_at.as_micros(), self.kill_at.as_micros());
        format!("{fields} {:016x}\n", xxh3_64(fields.as_bytes()))
    }

    /// None also if it is caught half written.
    fn read(file: &Path) -> Option<Self> {
        let text = fs::read_to_string(file).ok()?;
        let mut numbers = text.split(' ').map(|field| field.parse().unwrap_or(0));
        let [term, stop_at, kill_at] = [(); 3].map(|()| numbers.next().unwrap_or(0));
        let permit = Self { term, stop_at: Duration::from_micros(stop_at), kill_at: Duration::from_micros(kill_at) };
        (permit.text() == text).then_some(permit)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fence {
    #[serde(with = "crate::protocol::path_as_bytes")]
    pub file: PathBuf,
    /// In which the start was committed.
    pub term: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Run,
    Stop,
    Kill,
}

/// Readable when it should be asked again.
pub(crate) struct Sentry {
    fence: Fence,
    permit: Permit,
    timer: OwnedFd,
}

impl Sentry {
    pub fn new(fence: Fence) -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?;
        Ok(Self { fence, permit: Permit::default(), timer })
    }

    pub fn verdict(&mut self) -> io::Result<Verdict> {
        let now = now();
        if now < self.permit.stop_at {
            return Ok(Verdict::Run);
        }
        let posted = (0..READS).find_map(|_| Permit::read(&self.fence.file));
        self.permit = posted.filter(|permit| permit.term == self.fence.term).unwrap_or(self.permit);
        let (verdict, next) = match self.permit {
            _ if trap::number("unfenced").is_some() => (Verdict::Run, Duration::ZERO),
            Permit { stop_at, .. } if now < stop_at => (Verdict::Run, stop_at),
            Permit { kill_at, .. } if now < kill_at => (Verdict::Stop, kill_at),
            // Zero disarms it.
            _ => (Verdict::Kill, Duration::ZERO),
        };
        let when =
            Itimerspec { it_interval: Timespec::default(), it_value: next.try_into().map_err(io::Error::other)? };
        timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &when)?;
        Ok(verdict)
    }
}

impl AsFd for Sentry {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_permit_of_its_own_term_lets_an_attempt_run() {
        let (folder, hour) = (tempfile::tempdir().unwrap(), Duration::from_secs(3600));
        let file = folder.path().join("lease");
        let verdict = |permit: Option<Permit>| {
            permit.into_iter().for_each(|permit| permit.post(&file).unwrap());
            Sentry::new(Fence { file: file.clone(), term: 2 }).unwrap().verdict().unwrap()
        };
        assert_eq!(verdict(None), Verdict::Kill);
        assert_eq!(verdict(Some(Permit::new(2, now(), hour))), Verdict::Run);
        assert_eq!(verdict(Some(Permit::new(3, now(), hour))), Verdict::Kill);
        assert_eq!(verdict(Some(Permit { term: 2, stop_at: now(), kill_at: now() + hour })), Verdict::Stop);
        assert_eq!(verdict(Some(Permit { term: 2, stop_at: now(), kill_at: now() })), Verdict::Kill);
    }
}
