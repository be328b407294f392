//! The main thread of `zzz up`: it reaps, hears signals, and keeps a daemon going until that has stopped everything.

use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use zzz_core::name::Tag;
use zzz_process::sys::Signals;
use zzz_store::home::Home;

use super::bell::Bell;
use super::console::Voice;

pub const STOPS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
/// `timeout`, for one, signals a process and then its whole group. That must not cost a database its grace.
const SAME_REQUEST: Duration = Duration::from_millis(100);
/// After a daemon has failed by itself, as on a damaged ledger, and not been killed or stopped.
const RETRY: Duration = Duration::from_secs(1);
/// So many of those in a row, with no good stretch between them, end `zzz up`.
const MOST_FAILURES: u32 = 3;
const GOOD_STRETCH: Duration = Duration::from_secs(10);
/// For the nursery, which goes once its keepers have. Any other child is a stranger's orphan, and may stay.
const LAST_CHILDREN: Duration = Duration::from_secs(1);

pub struct End {
    pub status: u8,
    pub why: String,
}

/// How another thread ends `zzz up`.
#[derive(Clone)]
pub struct Ender {
    ends: mpsc::Sender<End>,
    bell: Arc<Bell>,
    decided: Arc<OnceLock<u8>>,
}

pub struct Ends {
    ends: mpsc::Receiver<End>,
    rung: UnixStream,
    decided: Arc<OnceLock<u8>>,
}

impl Ender {
    pub fn new() -> io::Result<(Self, Ends)> {
        let ((sender, ends), (bell, rung), decided) = (mpsc::channel(), Bell::new()?, Arc::default());
        Ok((Self { ends: sender, bell: Arc::new(bell), decided: Arc::clone(&decided) }, Ends { ends, rung, decided }))
    }

    /// It stops nothing yet, but the status stands even if a signal comes before the end.
    pub fn decide(&self, status: u8) {
        let _ = self.decided.set(status);
    }

    pub fn end(&self, end: End) {
        let _ = self.ends.send(end);
        self.bell.ring();
    }
}

pub struct Parent<'a> {
    pub home: &'a Home,
    pub session: Tag,
    pub signals: &'a Signals,
    pub ends: Ends,
    pub reload: mpsc::SyncSender<()>,
    pub voice: Voice,
}

struct Daemon {
    pid: Pid,
    began: Instant,
    leash: UnixStream,
    pulls: usize,
}

/// How far `zzz up` has got with ending.
#[derive(Default)]
struct Ending {
    status: Option<u8>,
    /// Once to stop everything, and twice to do so at once.
    pulls: usize,
    asked: Option<Instant>,
    had_terminal: bool,
}

impl Parent<'_> {
    /// Gives the status to exit with.
    pub fn run(mut self) -> Result<u8> {
        // The nursery of a daemon that is killed is then still ours to wait for.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        // By its path, so that the next daemon is whichever build is installed by then.
        let program = std::env::current_exe()?;
        let (mut ending, mut failures) = (Ending { had_terminal: io::stdout().is_terminal(), ..Ending::default() }, 0);
        while failures < MOST_FAILURES {
            let mut daemon = self.spawn(&program, ending.pulls)?;
            let exit = loop {
                if let (Some(exit), _) = reap(Some(daemon.pid)) {
                    break exit;
                }
                self.listen(&mut ending, None)?;
                let _ = daemon.leash.write_all(&[0, 0][daemon.pulls..ending.pulls]);
                daemon.pulls = ending.pulls;
            };
            // It answers on its leash once everything has stopped.
            if daemon.leash.set_nonblocking(true).and_then(|()| daemon.leash.read_exact(&mut [0])).is_ok() {
                self.outlast_children(&mut ending, Some(LAST_CHILDREN))?;
                return Ok(ending.status.unwrap_or(0));
            }
            let signal = exit.terminating_signal().and_then(Signal::from_named_raw);
            let has_failed = exit.exit_status() != Some(0) && !matches!(signal, Some(Signal::KILL | Signal::TERM));
            failures = if daemon.began.elapsed() < GOOD_STRETCH { failures } else { 0 } + u32::from(has_failed);
            if failures < MOST_FAILURES {
                self.voice.say("the daemon has gone; starting another, which adopts what is running".into());
                std::thread::sleep(if has_failed { RETRY } else { RETRY.saturating_sub(daemon.began.elapsed()) / 20 });
                self.listen(&mut ending, Some(Duration::ZERO))?;
            }
        }
        self.voice.say("no daemon will stay up; stopping everything".into());
        ending.pulls = ending.pulls.max(1);
        zzz_process::signal_descendants(Signal::TERM);
        self.outlast_children(&mut ending, None).map(|()| 1)
    }

    fn spawn(&self, program: &Path, pulls: usize) -> Result<Daemon> {
        let (mut leash, theirs) = UnixStream::pair()?;
        leash.write_all(&[0, 0][..pulls])?;
        let theirs = OwnedFd::from(theirs);
        let start = |program: &Path| {
            let mut daemon = Command::new(program);
            daemon.args(["daemon", "run", "--up", &self.session]).env("ZZZ_HOME", self.home.root());
            // In a group of its own, so that a Ctrl-C reaches only this process.
            daemon.stdin(theirs.try_clone()?).stdout(Stdio::null()).process_group(0).spawn()
        };
        let child = start(program).or_else(|_| start("/proc/self/exe".as_ref())).context("cannot start a daemon")?;
        Ok(Daemon { pid: Pid::from_child(&child), began: Instant::now(), leash, pulls })
    }

    /// Waits for a signal, or for another thread to end it all.
    fn listen(&mut self, ending: &mut Ending, patience: Option<Duration>) -> io::Result<()> {
        let mut polled =
            [self.signals.as_fd(), self.ends.rung.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut polled, patience.and_then(|it| it.try_into().ok()).as_ref()))?;
        for signal in self.signals.take_all().filter_map(Signal::from_named_raw) {
            // A HUP is also how a terminal says that it has been closed.
            let is_hang_up =
                signal == Signal::HUP && ending.had_terminal && !io::stdout().is_terminal() && ending.pulls == 0;
            if STOPS.contains(&signal) || is_hang_up {
                if ending.pulls == 0 {
                    ending.status = self.ends.decided.get().copied();
                }
                if ending.asked.is_none_or(|asked| asked.elapsed() > SAME_REQUEST) {
                    let remark =
                        if ending.pulls == 0 { "stopping; a second signal hurries" } else { "killing what is left" };
                    self.voice.say(remark.into());
                    (ending.pulls, ending.asked) = ((ending.pulls + 1).min(2), Some(Instant::now()));
                }
            } else if signal == Signal::HUP && ending.pulls == 0 {
                let _ = self.reload.try_send(());
            }
        }
        let _ = self.ends.rung.read(&mut [0; 8]);
        if let Some(End { status, why }) = self.ends.ends.try_iter().next().filter(|_| ending.pulls == 0) {
            self.voice.say(format!("{why}; stopping, to exit with status {status}"));
            (ending.status, ending.pulls) = (Some(status), 1);
        }
        Ok(())
    }

    fn outlast_children(&mut self, ending: &mut Ending, patience: Option<Duration>) -> Result<()> {
        let until = patience.map(|patience| Instant::now() + patience);
        while reap(None).1 && until.is_none_or(|until| Instant::now() < until) {
            if ending.pulls > 1 && until.is_none() {
                zzz_process::signal_descendants(Signal::KILL);
            }
            self.listen(ending, until.map(|until| until.saturating_duration_since(Instant::now())))?;
        }
        Ok(())
    }
}

/// Reaps every child that has ended. Gives how `daemon` did, if it is one of them, and whether any child is left.
fn reap(daemon: Option<Pid>) -> (Option<WaitStatus>, bool) {
    let mut exit = None;
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => exit = exit.or((Some(pid) == daemon).then_some(status)),
            left => return (exit, left.is_ok()),
        }
    }
}
