//! One attempt, from its spawn until its last process is gone: the shell around [`Watch`].

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process};

use super::copy::Copy;
use super::link::Link;
use super::spawn::{Child, no_resources, not_run, spawn};
use super::vigil::{Finding, Vigil};
use crate::account::Account;
use crate::identity::Process;
use crate::notify::{self, Word};
use crate::output::{Stream, Writer};
use crate::protocol::{Ending, Exit, FromKeeper, Halt, Interruption, Outcome, Program, Status, ToKeeper};
use crate::record::{Fact, Record};
use crate::service::{Readiness, Service};
use crate::sys::{self, Signals};
use crate::watch::{Action, Cause, Event, Intent, Rules, Watch};
use crate::{trap, tree};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
/// A job's attempt that is over sooner than this is not worth telling anyone the process id of.
const BRIEF: Duration = Duration::from_millis(5);
/// Datagrams that are read in one turn, so that a flood of them holds nothing else up.
const MOST_NOTIFICATIONS: usize = 64;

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
    service: Option<Box<Service>>,
    files: Option<Files<'_>>,
) -> io::Result<Ending> {
    trap::reach("before-spawn");
    let mut attempt = match Attempt::begin(program, rules, service, files.is_some()) {
        Ok(attempt) => Attempt { files, ..attempt },
        Err(outcome) => {
            if let (Outcome::NotRun { reason, .. }, Some(files)) = (&outcome, files) {
                files.log.write(Stream::Stderr, format!("zzz: {reason}\n").as_bytes());
            }
            return Ok(outcome.into());
        }
    };
    trap::reach("after-spawn");
    let exit = attempt.see_through(link, signals)?;
    Ok(attempt.end(exit))
}

struct Attempt<'a> {
    child: Child,
    account: Option<Account>,
    files: Option<Files<'a>>,
    copies: Vec<Copy>,
    notifications: Option<notify::Listener>,
    /// For a service.
    vigil: Option<Box<Vigil>>,
    began: Instant,
    watch: Watch,
    status: Status,
    /// Of the main process.
    exit: Option<Exit>,
    leftovers: u32,
    stops_leftovers: bool,
}

impl Attempt<'_> {
    fn begin(
        mut program: Program,
        rules: Rules,
        service: Option<Box<Service>>,
        captures: bool,
    ) -> Result<Self, Outcome> {
        let account = program.user.as_deref().map(Account::usable).transpose().map_err(not_run)?;
        let (mut vigil, mut copies, mut notifies) = (None, Vec::new(), rules.keep_alive.is_some());
        if let Some(service) = service {
            notifies |= matches!(service.ready, Readiness::Notified);
            let open = |order| Copy::open(order, program.umask, account.as_ref());
            copies = service.copies.into_iter().map(open).collect::<Result<_, _>>().map_err(not_run)?;
            vigil = Some(Box::new(Vigil::new(service.ready, service.health, service.pid_file).map_err(not_run)?));
        }
        let listen = || notify::Listener::new(account.as_ref().map(|it| it.uid), rules.keep_alive, &mut program.env);
        let notifications = notifies.then(listen).transpose().map_err(no_resources)?;
        let child = spawn(&program, account.as_ref(), captures)?;

        let (mut watch, pid) = (Watch::new(rules), child.pid.as_raw_pid());
        let mut status = Status { pid, obeyed: Intent::Run, started: 0, is_ready: false, trouble: None, says: None };
        match vigil {
            Some(_) => status.started = Process::of(pid).map_or(0, |main| main.started),
            None => _ = watch.step(Event::Ready, Duration::ZERO),
        }
        let (began, files, exit) = (Instant::now(), None, None);
        Ok(Self {
            child,
            account,
            files,
            copies,
            notifications,
            vigil,
            began,
            watch,
            status,
            exit,
            leftovers: 0,
            stops_leftovers: !rules.wait_for_leftovers,
        })
    }

    fn see_through(&mut self, link: &mut Link, signals: &Signals) -> io::Result<Exit> {
        let is_tied = self.files.is_none();
        let mut introduce_at = Some(if self.vigil.is_some() { Duration::ZERO } else { BRIEF }).filter(|_| !is_tied);
        let mut told = self.status.clone();
        if is_tied {
            link.announce(FromKeeper::Running(told.clone()));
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
                (Tree::Alive, Some(Exit::Code(0))) if self.seeks_main() => {}
                (Tree::Alive, Some(_))
                    if self.stops_leftovers && self.vigil.as_mut().is_some_and(|vigil| vigil.call_off_probe()) =>
                {
                    continue;
                }
                (Tree::Alive, Some(_)) => self.step(Event::Orphaned),
                (Tree::Alive, None) => {}
            }
            let mut must_tell = false;
            while let Some(message) = link.next_message() {
                if let ToKeeper::Want(intent) = message {
                    self.step(Event::Want(intent));
                    (self.status.obeyed, must_tell) = (intent, true);
                }
            }
            if is_tied && !link.is_connected() {
                self.step(Event::Want(Intent::Stop));
            }
            self.listen();
            self.look();
            self.step(Event::Tick);
            if introduce_at.take_if(|at| *at <= self.began.elapsed()).is_some() {
                // Recovery goes by the keeper's session, so this line is only for people to read.
                let main = Process::of(self.status.pid).ok().filter(|_| self.exit.is_none());
                let _ = main.zip(self.files.as_ref()).map(|(main, files)| files.record.append(Fact::Spawned(main)));
                must_tell = true;
            }
            if must_tell || self.status != told {
                let is_vital = must_tell || self.status.is_ready != told.is_ready;
                told = self.status.clone();
                (if is_vital { Link::announce } else { Link::mention })(link, FromKeeper::Running(told.clone()));
            }
            if link.take_new_daemon() {
                let _ = self.files.as_mut().map(|files| files.record.restore());
            }
            self.wait(link, signals, introduce_at)?;
        }
    }

    /// Sleeps until there is something to do, and moves the output that has come.
    fn wait(&mut self, link: &mut Link, signals: &Signals, wake_at: Option<Duration>) -> io::Result<()> {
        let deadlines = [self.watch.deadline(), self.vigil.as_ref().and_then(|vigil| vigil.deadline()), wake_at];
        let waits = deadlines.into_iter().flatten().map(|deadline| deadline.saturating_sub(self.began.elapsed()));
        let timeout = waits.chain(self.copies.iter().filter_map(Copy::pause)).min();
        let [stdout, stderr] = self.child.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
        let [probe_out, probe_err] = self.vigil.as_ref().map_or([None, None], |vigil| vigil.pipes());
        let notifications = self.notifications.as_ref().map(AsFd::as_fd);
        let readable =
            link.wait([stdout, stderr, Some(signals.as_fd()), notifications, probe_out, probe_err], timeout)?;
        self.copies.iter_mut().for_each(|copy| copy.flush(self.account.as_ref()));
        (0..STREAMS.len()).filter(|&pipe| readable[pipe]).for_each(|pipe| _ = self.copy(pipe));
        Ok(())
    }

    fn end(mut self, exit: Exit) -> Ending {
        let (cause, trouble) = (self.watch.cause(), self.status.trouble.take());
        self.drain();
        self.listen();
        let outcome = match cause {
            None if self.seeks_main() && exit == Exit::Code(0) => {
                Outcome::Halted(Halt::Unwell("its pid file never named a process of its own".into()), exit)
            }
            None | Some(Cause::Leftovers) => Outcome::Exited(exit),
            Some(Cause::Timeout(limit)) => Outcome::TimedOut(limit, exit),
            Some(Cause::NotReady(limit)) => Outcome::Halted(Halt::NotReady(limit, trouble), exit),
            Some(Cause::Silent(limit)) => Outcome::Halted(Halt::Silent(limit), exit),
            Some(Cause::Unwell) => Outcome::Halted(Halt::Unwell(trouble.unwrap_or_default()), exit),
            Some(Cause::Request) => Outcome::Stopped(exit),
            Some(Cause::Shutdown) => Outcome::Interrupted(Interruption::Shutdown),
        };
        let was_ready = self.watch.is_ready() || self.vigil.is_some_and(|vigil| vigil.has_had_sign());
        self.copies.into_iter().for_each(|copy| copy.close(self.account.as_ref()));
        let output_lost = self.files.map_or(0, |files| files.log.lost());
        Ending { leftovers: self.leftovers, output_lost, was_ready, ..outcome.into() }
    }

    fn seeks_main(&self) -> bool {
        self.vigil.as_ref().is_some_and(|vigil| vigil.seeks_main())
    }

    fn listen(&mut self) {
        for _ in 0..MOST_NOTIFICATIONS {
            let Some(words) = self.notifications.as_ref().and_then(notify::Listener::receive) else { return };
            for word in words {
                match word {
                    Word::Ready => self.vigil.iter_mut().for_each(|vigil| vigil.notified()),
                    Word::Alive => self.step(Event::Alive),
                    Word::AliveEvery(interval) => self.step(Event::AliveEvery(interval)),
                    Word::Extend(more) => self.step(Event::Extend(more)),
                    Word::Unwell => self.condemn("it triggered its own watchdog".into()),
                    Word::Says(text) => self.status.says = Some(text).filter(|text| !text.is_empty()),
                }
            }
        }
    }

    fn look(&mut self) {
        while let Some(finding) =
            self.vigil.as_mut().and_then(|it| it.look(self.began.elapsed(), self.account.as_ref()))
        {
            match finding {
                Finding::Main(main) => {
                    (self.status.pid, self.status.started, self.exit) = (main.pid, main.started, None);
                }
                Finding::Ready => {
                    self.step(Event::Ready);
                    (self.status.is_ready, self.status.trouble) = (true, None);
                    // It may now sleep for months, and all that it needed to start is behind it.
                    sys::release_memory();
                }
                Finding::Probed(verdict) => self.status.trouble = verdict.err(),
                Finding::Unwell(reason) => self.condemn(reason),
            }
        }
    }

    fn condemn(&mut self, reason: String) {
        if self.watch.cause().is_none() {
            self.status.trouble = Some(reason);
            self.step(Event::Unwell);
        }
    }

    fn step(&mut self, event: Event) {
        let Some(action) = self.watch.step(event, self.began.elapsed()) else { return };
        self.vigil.iter_mut().for_each(|vigil| vigil.end());
        // Even a signal is sent to a frozen tree, so that no process is born just too late to get it.
        let tree = tree::freeze(tree::own_children);
        if event == Event::Orphaned {
            self.leftovers = tree.count() as u32;
        }
        match action {
            Action::Freeze => {}
            Action::Thaw => tree.thaw(),
            Action::Kill => tree.signal(Signal::KILL),
            Action::Signal(number) | Action::SignalMain(number) => {
                match Pid::from_raw(self.status.pid).filter(|_| self.exit.is_none()) {
                    // It has not been reaped, so the id is still its own.
                    Some(main) if matches!(action, Action::SignalMain(_)) => {
                        _ = kill_process(main, sys::signal(number));
                    }
                    _ => tree.signal(sys::signal(number)),
                }
                tree.thaw();
            }
        }
    }

    fn reap(&mut self) -> io::Result<Tree> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.status.pid && self.exit.is_none() => {
                    self.exit = Some(exit_of(status));
                }
                Ok(Some((pid, status))) => self.vigil.iter_mut().for_each(|vigil| vigil.reaped(pid, exit_of(status))),
                Err(Errno::INTR) => {}
                Ok(None) => return Ok(Tree::Alive),
                Err(Errno::CHILD) => return Ok(Tree::Empty),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Moves one read's worth into the log, and says how much that was.
    fn copy(&mut self, pipe: usize) -> u64 {
        let mut buffer = [MaybeUninit::uninit(); 64 << 10];
        match self.child.pipes[pipe].as_ref().map(|fd| rustix::io::read(fd, &mut buffer)) {
            Some(Ok((bytes, _))) if !bytes.is_empty() => {
                self.files.iter_mut().for_each(|files| files.log.write(STREAMS[pipe], bytes));
                self.copies.iter_mut().for_each(|copy| copy.write(STREAMS[pipe], bytes, self.account.as_ref()));
                self.vigil.iter_mut().for_each(|vigil| vigil.read(STREAMS[pipe], bytes));
                bytes.len() as u64
            }
            _ => {
                self.child.pipes[pipe] = None;
                0
            }
        }
    }

    /// Takes only what is in the pipes now, since a stranger that was handed one may hold it open for ever.
    fn drain(&mut self) {
        for pipe in 0..STREAMS.len() {
            let mut left =
                self.child.pipes[pipe].as_ref().and_then(|fd| rustix::io::ioctl_fionread(fd).ok()).unwrap_or(0);
            while left > 0 && self.child.pipes[pipe].is_some() {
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
