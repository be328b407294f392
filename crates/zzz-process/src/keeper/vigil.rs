//! Finding out about a service or a probed job: which process is its main one, when it is ready, and whether it stays well.
//!
//! It only reports, in running time. What follows from that is for the watch and the monitor to say.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use regex_lite::Regex;
use rustix::process::Pid;
use serde_bytes::ByteBuf;

use super::path;
use super::probe::{self, Begun, Running, Verdict};
use crate::account::{self, Account};
use crate::identity::{Process, Stat, own_pid};
use crate::output::Stream;
use crate::protocol::Exit;
use crate::service::{Probe, Readiness};

/// Until it is ready it is looked at after a tenth of the time that it has taken so far, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const BUSY_PAUSE: Duration = Duration::from_millis(100);
/// Only this much of a line is matched.
const MAX_LINE_BYTES: usize = 8 << 10;

pub enum Finding {
    Main(Process),
    Ready,
    /// Why the latest probe failed, or that it passed; and how many have been missed in a row since it was ready.
    Probed(Verdict, u64),
}

pub struct Vigil {
    /// Until it has been read.
    pid_file: Option<ByteBuf>,
    /// None once it is ready.
    awaited: Option<Cue>,
    /// With the pause between its tries.
    health: Option<(Probe, Duration)>,
    misses: u64,
    probe: Option<Running>,
    busy_since: Option<Duration>,
    look_at: Option<Duration>,
}

/// What will show that it is ready.
enum Cue {
    Notification,
    Probe(Probe),
    /// With the unfinished line of each stream.
    Line(Box<Regex>, [Vec<u8>; 2]),
    Time(Duration),
    Never,
}

impl Vigil {
    pub fn new(ready: Readiness, health: Option<(Probe, Duration)>, pid_file: Option<ByteBuf>) -> Result<Self, String> {
        let awaited = Some(match ready {
            Readiness::Notified => Cue::Notification,
            Readiness::Probe(probe) => Cue::Probe(probe),
            Readiness::Line(pattern) => {
                Cue::Line(Box::new(Regex::new(&pattern).map_err(|error| error.to_string())?), Default::default())
            }
            Readiness::UpFor(time) => Cue::Time(time),
            Readiness::Never => Cue::Never,
        });
        Ok(Self { pid_file, awaited, health, misses: 0, probe: None, busy_since: None, look_at: Some(Duration::ZERO) })
    }

    pub fn seeks_main(&self) -> bool {
        self.pid_file.is_some()
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.probe.as_ref().map(|probe| probe.until).or(self.look_at)
    }

    pub fn pipes(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.probe.as_ref().map_or([None, None], Running::pipes)
    }

    pub fn probe_pid(&self) -> Option<Pid> {
        self.probe.as_ref().map(Running::pid)
    }

    pub fn probe_exited(&mut self, exit: Exit) {
        self.probe.iter_mut().for_each(|probe| probe.exited(exit));
    }

    /// Says whether one was running.
    pub fn call_off_probe(&mut self) -> bool {
        self.probe.take().is_some()
    }

    /// It is being stopped, so there is nothing more to find out.
    pub fn end(&mut self) {
        (self.pid_file, self.health, self.probe) = (None, None, None);
        self.awaited.take_if(|cue| !matches!(cue, Cue::Time(Duration::ZERO)));
        self.look_at = None;
    }

    pub fn notified(&mut self) {
        if matches!(self.awaited, Some(Cue::Notification)) {
            self.take_cue();
        }
    }

    pub fn read(&mut self, stream: Stream, output: &[u8]) {
        let Some(Cue::Line(pattern, lines)) = &mut self.awaited else { return };
        let line = &mut lines[usize::from(stream == Stream::Stderr)];
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            line.extend(&piece[..piece.len().min(MAX_LINE_BYTES - line.len())]);
            if piece.ends_with(b"\n") {
                if pattern.is_match(String::from_utf8_lossy(line).trim_end_matches(['\r', '\n'])) {
                    return self.take_cue();
                }
                line.clear();
            }
        }
    }

    fn take_cue(&mut self) {
        (self.awaited, self.look_at) = (Some(Cue::Time(Duration::ZERO)), Some(Duration::ZERO));
    }

    /// Whether it has said that it is ready, which a look has yet to report.
    pub fn has_had_cue(&self) -> bool {
        !self.seeks_main() && matches!(self.awaited, Some(Cue::Time(Duration::ZERO)))
    }

    /// Call it until it finds nothing.
    pub fn look(&mut self, now: Duration, account: Option<&Account>) -> Option<Finding> {
        if let Some(probe) = &mut self.probe {
            return probe.verdict(now).map(|verdict| self.conclude(verdict, now));
        }
        self.look_at.take_if(|at| *at <= now)?;
        if let Some(file) = &self.pid_file {
            let main = named_child(file, account);
            self.look_at = Some(if main.is_some() { now } else { soon(now) });
            return main.inspect(|_| self.pid_file = None).map(Finding::Main);
        }
        let probe = match &self.awaited {
            None => &self.health.as_ref()?.0,
            Some(Cue::Probe(probe)) => probe,
            Some(Cue::Time(time)) if *time <= now => return Some(self.conclude(Ok(()), now)),
            Some(Cue::Time(time)) => {
                self.look_at = Some(*time);
                return None;
            }
            Some(Cue::Notification | Cue::Line(..) | Cue::Never) => return None,
        };
        match probe::begin(probe, now) {
            Begun::Over(verdict) => return Some(self.conclude(verdict, now)),
            Begun::Busy if now - *self.busy_since.get_or_insert(now) >= probe.timeout => {
                return Some(self.conclude(Err("its port takes too long to answer".into()), now));
            }
            Begun::Busy => self.look_at = Some(now + BUSY_PAUSE),
            Begun::Running(running) => self.probe = Some(running),
        }
        None
    }

    fn conclude(&mut self, verdict: Verdict, now: Duration) -> Finding {
        (self.probe, self.busy_since) = (None, None);
        if self.awaited.is_some() && verdict.is_err() {
            self.look_at = Some(soon(now));
            return Finding::Probed(verdict, 0);
        }
        self.look_at = self.health.as_ref().map(|(_, interval)| now + *interval);
        self.misses = if verdict.is_ok() { 0 } else { self.misses + 1 };
        if self.awaited.take().is_some() { Finding::Ready } else { Finding::Probed(verdict, self.misses) }
    }
}

fn soon(now: Duration) -> Duration {
    now + (now / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// A process that has forked away is this keeper's child. Any other in the file is stale, or a lie.
fn named_child(file: &[u8], account: Option<&Account>) -> Option<Process> {
    let text = account::read(account, path(file), 64).ok()?;
    let stat = Stat::of(String::from_utf8_lossy(&text).split_whitespace().next()?.parse().ok()?).ok()?;
    (stat.parent == own_pid()).then_some(stat.process)
}
