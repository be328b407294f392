//! One attempt, from its spawn until its last process is gone: the shell around [`Watch`].

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

use super::link::Link;
use super::spawn::{Child, spawn};
use crate::identity::Process;
use crate::output::{Stream, Writer};
use crate::protocol::{Ending, Exit, FromKeeper, Interruption, Outcome, Program, Status, ToKeeper};
use crate::record::{Fact, Record};
use crate::sys::{self, Signals};
use crate::watch::{Action, Cause, Event, Intent, Rules, Watch};
use crate::{trap, tree};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
/// An attempt that is over sooner than this is not worth telling anyone the process id of.
const BRIEF: Duration = Duration::from_millis(5);

pub struct Files<'a> {
    pub record: &'a mut Record,
    pub log: &'a mut Writer,
}

/// An attempt without files is tied: its output goes where the keeper's does, and nobody can adopt it.
pub fn run(
    link: &mut Link,
    signals: &Signals,
    program: Program,
    rules: Rules,
    files: Option<Files<'_>>,
) -> io::Result<Ending> {
    trap::reach("before-spawn");
    // While the keeper holds these too, the job's exit wakes it once and not three times.
    let Child { pid, pipes, writing_ends: _writing_ends } = match spawn(program, files.is_some()) {
        Ok(child) => child,
        Err(outcome) => {
            if let (Outcome::NotRun { reason, .. }, Some(files)) = (&outcome, files) {
                files.log.write(Stream::Stderr, format!("zzz: {reason}\n").as_bytes());
            }
            return Ok(outcome.into());
        }
    };
    trap::reach("after-spawn");
    let watch = Watch::new(rules);
    let mut attempt = Attempt { pid, pipes, files, began: Instant::now(), watch, exit: None, leftovers: 0 };
    let exit = attempt.see_through(link, signals)?;
    attempt.drain();
    let outcome = match attempt.watch.cause() {
        None | Some(Cause::Leftovers) => Outcome::Exited(exit),
        Some(Cause::Timeout(limit)) => Outcome::TimedOut(limit, exit),
        Some(Cause::Request) => Outcome::Stopped(exit),
        Some(Cause::Shutdown) => Outcome::Interrupted(Interruption::Shutdown),
    };
    let output_lost = attempt.files.map_or(0, |files| files.log.lost());
    Ok(Ending { leftovers: attempt.leftovers, output_lost, ..outcome.into() })
}

struct Attempt<'a> {
    pid: Pid,
    pipes: [Option<OwnedFd>; 2],
    files: Option<Files<'a>>,
    began: Instant,
    watch: Watch,
    /// Of the main process.
    exit: Option<Exit>,
    leftovers: u32,
}

impl Attempt<'_> {
    fn see_through(&mut self, link: &mut Link, signals: &Signals) -> io::Result<Exit> {
        let status = |pid: Pid, obeyed| FromKeeper::Running(Status { pid: pid.as_raw_pid(), obeyed });
        let is_tied = self.files.is_none();
        let (mut obeyed, mut introduce_at) = (Intent::Run, (!is_tied).then_some(BRIEF));
        if is_tied {
            link.announce(status(self.pid, obeyed));
        }
        loop {
            // When the machine shuts down, the job gets its TERM with ours, and that is no failure of its own.
            if signals.take(libc::SIGTERM) {
                self.step(Event::Want(Intent::ShutDown));
            }
            // Before any verdict, so that a job which ended while this keeper was held up is not said to be late.
            match (self.reap()?, self.exit) {
                (Tree::Empty, Some(exit)) => return Ok(exit),
                (Tree::Empty, None) => return Err(io::Error::other("the main process was reaped by another")),
                (Tree::Alive, Some(_)) => self.step(Event::Orphaned),
                (Tree::Alive, None) => {}
            }
            while let Some(message) = link.next_message() {
                if let ToKeeper::Want(intent) = message {
                    self.step(Event::Want(intent));
                    obeyed = intent;
                    link.announce(status(self.pid, obeyed));
                }
            }
            if is_tied && !link.is_connected() {
                self.step(Event::Want(Intent::Stop));
            }
            self.step(Event::Tick);
            if introduce_at.take_if(|at| *at <= self.began.elapsed()).is_some() {
                // Recovery goes by the keeper's session, so this line is only for people to read.
                let main = Process::of(self.pid.as_raw_pid()).ok().filter(|_| self.exit.is_none());
                let _ = main.zip(self.files.as_ref()).map(|(main, files)| files.record.append(Fact::Spawned(main)));
                link.announce(status(self.pid, obeyed));
            }
            if link.take_new_daemon() {
                let _ = self.files.as_mut().map(|files| files.record.restore());
            }

            let [stdout, stderr] = self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
            let deadline = self.watch.deadline().into_iter().chain(introduce_at).min();
            let timeout = deadline.map(|deadline| deadline.saturating_sub(self.began.elapsed()));
            let [_, readable @ ..] = link.wait([Some(signals.as_fd()), stdout, stderr], timeout)?;
            for pipe in (0..STREAMS.len()).filter(|&pipe| readable[pipe]) {
                self.copy(pipe);
            }
        }
    }

    fn step(&mut self, event: Event) {
        let Some(action) = self.watch.step(event, self.began.elapsed()) else { return };
        // Even a signal is sent to a frozen tree, so that no process is born just too late to get it.
        let tree = tree::freeze(tree::own_children);
        if event == Event::Orphaned {
            self.leftovers = tree.count() as u32;
        }
        match action {
            Action::Freeze => {}
            Action::Thaw => tree.thaw(),
            Action::Kill => tree.signal(Signal::KILL),
            Action::Signal(number) => {
                tree.signal(sys::signal(number));
                tree.thaw();
            }
        }
    }

    fn reap(&mut self) -> io::Result<Tree> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid && self.exit.is_none() => self.exit = Some(exit_of(status)),
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return Ok(Tree::Alive),
                Err(Errno::CHILD) => return Ok(Tree::Empty),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Moves one read's worth into the log, and says how much that was.
    fn copy(&mut self, pipe: usize) -> u64 {
        let mut buffer = [MaybeUninit::uninit(); 64 << 10];
        match self.pipes[pipe].as_ref().map(|fd| rustix::io::read(fd, &mut buffer)) {
            Some(Ok((bytes, _))) if !bytes.is_empty() => {
                self.files.iter_mut().for_each(|files| files.log.write(STREAMS[pipe], bytes));
                bytes.len() as u64
            }
            _ => {
                self.pipes[pipe] = None;
                0
            }
        }
    }

    /// Takes only what is in the pipes now, since a stranger that was handed one may hold it open for ever.
    fn drain(&mut self) {
        for pipe in 0..STREAMS.len() {
            let mut left = self.pipes[pipe].as_ref().and_then(|fd| rustix::io::ioctl_fionread(fd).ok()).unwrap_or(0);
            while left > 0 && self.pipes[pipe].is_some() {
                left = left.saturating_sub(self.copy(pipe));
            }
        }
    }
}

enum Tree {
    Alive,
    Empty,
}

fn exit_of(status: WaitStatus) -> Exit {
    match status.terminating_signal() {
        Some(signal) => Exit::Signal(signal),
        None => Exit::Code(status.exit_status().unwrap_or(255) as u8),
    }
}
