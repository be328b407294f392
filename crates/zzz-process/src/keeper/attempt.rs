//! One attempt, from its spawn until its last process is gone: the shell around [`Watch`] and [`Monitor`].

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::copy::Copier;
use super::link::Link;
use super::meter::Meter;
use super::spawn::{Child, no_resources, not_run, spawn};
use super::vigil::{Finding, Vigil};
use crate::account::Account;
use crate::fence::{Sentry, Verdict};
use crate::identity::Process;
use crate::monitor::{Breach, Gauge, Monitor, Reaction, Sign};
use crate::notify::{self, Word};
use crate::output::{Stream, Writer};
use crate::priority::Priority;
use crate::protocol::{
    Ending, Exit, FromKeeper, Halt, Interruption, Outcome, Oversight, Program, Status, ToKeeper, monotonic,
};
use crate::record::{Fact, Record};
use crate::service::Readiness;
use crate::sys::{self, Signals};
use crate::trap;
use crate::tree::{self, Frozen};
use crate::watch::{Action, Cause, Event, Intent, Rules, Watch};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
/// A job's attempt that is over sooner than this is not worth telling anyone the process id of.
const BRIEF: Duration = Duration::from_millis(5);
/// Datagrams that are read in one turn, so that a flood of them holds nothing else up.
const MOST_NOTIFICATIONS: usize = 64;
/// Whoever comes after these is turned away, and asks again.
const MOST_DEPOSITS: usize = 16;

pub struct Files<'a> {
    pub record: &'a mut Record,
    pub log: &'a mut Writer,
    pub notifications: &'a mut notify::Listener,
}

/// An attempt without files is tied: its output goes where the keeper's does, and nobody can adopt it.
pub fn run(
    link: &mut Link,
    signals: &Signals,
    program: Program,
    rules: Rules,
    oversight: Oversight,
    mut files: Option<Files<'_>>,
) -> io::Result<Ending> {
    trap::reach("before-spawn");
    let mut attempt = match Attempt::begin(program, rules, oversight, files.as_mut()) {
        Ok(attempt) => Attempt { files, ..attempt },
        Err(outcome) => {
            if let (Outcome::NotRun { reason, .. }, Some(files)) = (&outcome, files) {
                files.log.write(Stream::Stderr, format!("zzz: {reason}\n").as_bytes());
            }
            return Ok(outcome.into());
        }
    };
    trap::reach("after-spawn");
    attempt.status.keeper = Some(link.keeper);
    let exit = attempt.see_through(link, signals)?;
    Ok(attempt.end(exit))
}

struct Attempt<'a> {
    child: Child,
    account: Option<Account>,
    files: Option<Files<'a>>,
    copies: Vec<Copier>,
    /// For a service, or a job with a probe.
    vigil: Option<Box<Vigil>>,
    began: Instant,
    watch: Watch,
    monitor: Monitor,
    meter: Meter,
    status: Status,
    /// Of the main process.
    exit: Option<Exit>,
    leftovers: u32,
    stops_leftovers: bool,
    sentry: Option<Sentry>,
    /// One for each of the status's deposits.
    depositors: Vec<OwnedFd>,
    deposits: u64,
}

impl Attempt<'_> {
    fn begin(
        mut program: Program,
        rules: Rules,
        Oversight { checks, health, service, fence }: Oversight,
        files: Option<&mut Files<'_>>,
    ) -> Result<Self, Outcome> {
        let account = program.user.as_deref().map(Account::usable).transpose();
        let account =
            account.map_err(|it| if sys::is_shortage(&it) { no_resources(it) } else { not_run(it.to_string()) })?;
        let mut monitor = Monitor::new(checks);
        let (mut meter, keep_alive) = (Meter::new(&monitor, service.is_some()), monitor.limit(Gauge::KeepAlive));
        let (mut copies, mut notifies) = (Vec::new(), keep_alive.is_some());
        let makes_deposits = fence.is_some() && service.is_none();
        let vigil = match service {
            Some(service) => {
                notifies |= matches!(service.ready, Readiness::Notified);
                let open = |order| Copier::open(order, program.umask, account.as_ref());
                copies = service.copies.into_iter().map(open).collect::<Result<_, _>>().map_err(not_run)?;
                Some(Vigil::new(service.ready, health, service.pid_file))
            }
            None => health.map(|health| Vigil::new(Readiness::UpFor(Duration::ZERO), Some(health), None)),
        };
        let vigil = vigil.transpose().map_err(not_run)?.map(Box::new);
        let captures = files.is_some();
        match files {
            None => meter.due = None,
            Some(Files { notifications, .. }) => {
                notifications.begin(account.as_ref().map(|it| it.uid));
                let variables = [
                    Some(notifications.variable(notify::OWN_VARIABLE)),
                    makes_deposits.then(|| notifications.variable(notify::DEPOSIT_VARIABLE)),
                    notifies.then(|| notifications.variable(notify::VARIABLE)),
                    keep_alive.map(|micros| format!("WATCHDOG_USEC={micros}\0")),
                ];
                variables.iter().flatten().for_each(|variable| program.env.extend(variable.as_bytes()));
            }
        }
        let void = |error| Outcome::Void(format!("cannot watch its node's lease: {error}"));
        let mut sentry = fence.map(Sentry::new).transpose().map_err(void)?;
        if sentry.as_mut().map(Sentry::verdict).transpose().map_err(void)?.is_some_and(|it| it != Verdict::Run) {
            return Err(Outcome::Void("its node's lease had ended".into()));
        }
        let child = spawn(&program, account.as_ref(), captures)?;

        let (mut watch, mut status) = (Watch::new(rules), Status { pid: child.pid.as_raw_pid(), ..Status::default() });
        if vigil.is_some() {
            status.started = Process::of(status.pid).map_or(0, |main| main.started);
        } else {
            watch.step(Event::Ready, Duration::ZERO);
            monitor.hear(Sign::Ready, Duration::ZERO);
        }
        Ok(Self {
            child,
            account,
            files: None,
            copies,
            vigil,
            began: Instant::now(),
            watch,
            monitor,
            meter,
            status,
            exit: None,
            leftovers: 0,
            stops_leftovers: !rules.wait_for_leftovers,
            sentry,
            depositors: Vec::new(),
            deposits: 0,
        })
    }

    fn see_through(&mut self, link: &mut Link, signals: &Signals) -> io::Result<Exit> {
        let is_tied = self.is_tied();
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
            if let Some(verdict @ (Verdict::Stop | Verdict::Kill)) =
                self.sentry.as_mut().map(Sentry::verdict).transpose()?
            {
                self.step(Event::Fence { is_final: verdict == Verdict::Kill });
            }
            let mut must_tell = self.heed(link);
            self.listen();
            self.look();
            self.measure();
            self.step(Event::Tick);
            if introduce_at.take_if(|at| *at <= self.began.elapsed()).is_some() {
                // Recovery goes by the keeper's session, so this line is only for people to read.
                let main = Process::of(self.status.pid).ok().filter(|_| self.exit.is_none());
                let _ = main.zip(self.files.as_ref()).map(|(main, files)| files.record.append(Fact::Spawned(main)));
                must_tell = true;
            }
            if must_tell || self.status != told {
                let is_vital = must_tell
                    || self.status.is_ready != told.is_ready
                    || self.status.breaches != told.breaches
                    || self.status.deposits != told.deposits;
                told = self.status.clone();
                let news = FromKeeper::Running(told.clone());
                if is_vital { link.announce(news) } else { link.mention(news) }
            }
            if link.take_new_daemon() {
                let _ = self.files.as_mut().map(|files| files.record.restore());
            }
            self.wait(link, signals, introduce_at)?;
        }
    }

    /// Acts on what the daemon has said, or on its having gone. Says whether it has stated an intent, and awaits a status.
    fn heed(&mut self, link: &mut Link) -> bool {
        let mut has_intent = false;
        while let Some(message) = link.next_message() {
            match message {
                ToKeeper::Want(intent) => {
                    self.obey(intent);
                    has_intent = true;
                }
                ToKeeper::Stored(last) => self.acknowledge(last),
                ToKeeper::Order(_) | ToKeeper::Release | ToKeeper::Tied(_) => {}
            }
        }
        if self.is_tied() && !link.is_connected() {
            self.step(Event::Want(Intent::Stop));
        } else if self.status.obeyed == Intent::Yield && !link.is_connected() {
            self.obey(Intent::Run);
        }
        has_intent
    }

    /// Sleeps until there is something to do, and moves the output that has come.
    fn wait(&mut self, link: &mut Link, signals: &Signals, wake_at: Option<Duration>) -> io::Result<()> {
        let (now, running) = (self.began.elapsed(), self.running_time());
        let vigil = self.vigil.as_ref().filter(|_| running.is_some());
        let waits = [self.watch.deadline(), wake_at].into_iter().flatten().map(|at| at.saturating_sub(now));
        let looks = [vigil.and_then(|vigil| vigil.deadline()), self.monitor.deadline(), self.meter.due];
        let looks = looks.into_iter().filter_map(|at| Some(at?.saturating_sub(running?)));
        let timeout = waits.chain(looks).chain(self.copies.iter().filter_map(Copier::pause)).min();
        let [stdout, stderr] = self.child.borrow_pipes();
        let [probe_out, probe_err] = vigil.map_or([None, None], |vigil| vigil.pipes());
        let notifications = self.files.as_ref().map(|files| files.notifications.as_fd());
        let sentry = self.sentry.as_ref().map(AsFd::as_fd);
        let readable =
            link.wait([stdout, stderr, Some(signals.as_fd()), notifications, probe_out, probe_err, sentry], timeout)?;
        self.copies.iter_mut().for_each(|copy| copy.flush(self.account.as_ref()));
        (0..STREAMS.len()).filter(|&pipe| readable[pipe]).for_each(|pipe| _ = self.copy(pipe));
        Ok(())
    }

    fn end(mut self, exit: Exit) -> Ending {
        let (cause, trouble) = (self.watch.cause(), self.status.trouble.take());
        self.drain();
        self.listen();
        let mut breaches = std::mem::take(&mut self.status.breaches);
        let fatal = breaches.extract_if(.., |breach| breach.check.reaction == Reaction::Stop).next();
        let halted = |breach| Outcome::Halted(Halt::Breach(breach), exit);
        let outcome = match cause {
            None if self.seeks_main() && exit == Exit::Code(0) => {
                halted(Breach::unwell("its pid file never named a process of its own"))
            }
            None | Some(Cause::Leftovers) => Outcome::Exited(exit),
            Some(Cause::Timeout(limit)) => Outcome::TimedOut(limit, exit),
            Some(Cause::NotReady(limit)) => Outcome::Halted(Halt::NotReady(limit, trouble), exit),
            Some(Cause::Breach) => fatal.map_or(Outcome::Stopped(exit), halted),
            Some(Cause::Request) => Outcome::Stopped(exit),
            Some(Cause::Fence) => Outcome::Interrupted(Interruption::LeaseEnded),
            Some(Cause::Shutdown) => Outcome::Interrupted(Interruption::Shutdown),
        };
        let was_ready = self.watch.is_ready() || self.vigil.is_some_and(|vigil| vigil.has_had_cue());
        self.copies.into_iter().for_each(|copy| copy.close(self.account.as_ref()));
        let (output_lost, usage) = (self.files.map_or(0, |files| files.log.lost()), self.meter.usage);
        Ending {
            leftovers: self.leftovers,
            output_lost,
            was_ready,
            usage,
            says: self.status.says,
            breaches,
            ..outcome.into()
        }
    }

    fn is_tied(&self) -> bool {
        self.files.is_none()
    }

    fn seeks_main(&self) -> bool {
        self.vigil.as_ref().is_some_and(|vigil| vigil.seeks_main())
    }

    fn running_time(&self) -> Option<Duration> {
        self.watch.running_time(self.began.elapsed())
    }

    fn obey(&mut self, intent: Intent) {
        // A daemon that says to run has not heard of the hold yet.
        if self.status.held_since.is_none() || intent != Intent::Run {
            self.step(Event::Want(intent));
        }
        self.status.held_since.take_if(|_| !matches!(intent, Intent::Run | Intent::Yield));
        self.status.obeyed = intent;
    }

    fn acknowledge(&mut self, last: u64) {
        let count = self.status.deposits.partition_point(|&(number, _)| number <= last);
        self.status.deposits.drain(..count);
        self.depositors.drain(..count).for_each(notify::acknowledge);
    }

    fn hear(&mut self, sign: Sign) {
        self.monitor.hear(sign, self.watch.clock(self.began.elapsed()));
    }

    fn listen(&mut self) {
        for _ in 0..MOST_NOTIFICATIONS {
            let Some(words) = self.files.as_ref().and_then(|files| files.notifications.receive()) else { return };
            for word in words {
                match word {
                    Word::Ready => self.vigil.iter_mut().for_each(|vigil| vigil.notified()),
                    Word::Alive => self.hear(Sign::Alive),
                    Word::AliveEvery(interval) => self.hear(Sign::AliveEvery(interval)),
                    Word::Extend(more) => {
                        self.hear(Sign::Extend(more));
                        self.step(Event::Extend(more));
                    }
                    Word::Unwell => self.react(Breach::unwell("it triggered its own watchdog")),
                    Word::Deposit(folder, depositor) if self.depositors.len() < MOST_DEPOSITS => {
                        self.deposits += 1;
                        self.status.deposits.push((self.deposits, folder));
                        self.depositors.push(depositor);
                    }
                    Word::Deposit(..) => {}
                    Word::Says(text) => self.status.says = Some(text).filter(|text| !text.is_empty()),
                }
            }
        }
    }

    fn look(&mut self) {
        while let Some(finding) =
            self.running_time().and_then(|now| self.vigil.as_mut()?.look(now, self.account.as_ref()))
        {
            match finding {
                Finding::Main(main) => {
                    (self.status.pid, self.status.started, self.exit) = (main.pid, main.started, None);
                }
                Finding::Ready => {
                    self.step(Event::Ready);
                    self.hear(Sign::Ready);
                    (self.status.is_ready, self.status.trouble) = (true, None);
                    // It may now sleep for months, and all that it needed to start is behind it.
                    sys::release_memory();
                    sys::release_stack();
                }
                Finding::Probed(verdict, misses) => {
                    self.status.trouble = verdict.err();
                    if let Some(breach) = self.monitor.judge(Gauge::Health, misses) {
                        self.react(Breach { detail: self.status.trouble.clone(), ..breach });
                    }
                }
            }
        }
    }

    fn measure(&mut self) {
        let Some(now) = self.running_time() else { return };
        let readings = self.meter.read(now, &self.monitor, self.vigil.as_ref().and_then(|vigil| vigil.probe_pid()));
        if !readings.is_empty() {
            self.status.usage = self.meter.usage;
        }
        let mut breaches: Vec<_> =
            readings.into_iter().filter_map(|(gauge, reading)| self.monitor.judge(gauge, reading)).collect();
        breaches.extend(std::iter::from_fn(|| self.monitor.tick(now)));
        breaches.into_iter().for_each(|breach| self.react(breach));
    }

    fn react(&mut self, breach: Breach) {
        // A program can give itself one check after another, and must not grow its record without end.
        let is_repeat = self.status.breaches.iter().any(|earlier| earlier.check.gauge == breach.check.gauge);
        if self.watch.cause().is_some() || is_repeat && breach.check.reaction != Reaction::Stop {
            return;
        }
        match breach.check.reaction {
            Reaction::Note => {}
            Reaction::Renice => _ = Priority::LOWEST.give_to(tree::own_children),
            Reaction::Pause => {
                self.step(Event::Want(Intent::Freeze));
                self.status.held_since = Some(monotonic());
            }
            Reaction::Stop => {
                self.step(Event::Breach);
                self.status.held_since = None;
            }
        }
        self.status.breaches.push(breach);
    }

    fn step(&mut self, event: Event) {
        let Some(action) = self.watch.step(event, self.began.elapsed()) else { return };
        self.vigil.iter_mut().filter(|_| self.watch.cause().is_some()).for_each(|vigil| vigil.end());
        // Even a signal is sent to a frozen tree, so that no process is born just too late to get it.
        let tree = tree::freeze(tree::own_children);
        if event == Event::Orphaned {
            self.leftovers = tree.count() as u32;
        }
        match action {
            Action::Freeze => {}
            Action::Thaw => tree.thaw(),
            Action::Kill => {
                tree.signal(Signal::KILL);
                tree::kill_hidden_children();
            }
            Action::Signal(number) => signal_and_thaw(&tree, number, None),
            Action::SignalMain(number) => {
                let main = Pid::from_raw(self.status.pid).filter(|_| self.exit.is_none());
                signal_and_thaw(&tree, number, main);
            }
        }
    }

    fn reap(&mut self) -> io::Result<Tree> {
        loop {
            let (pid, exit, used) = match sys::reap() {
                Ok(Some(reaped)) => reaped,
                Ok(None) => return Ok(Tree::Alive),
                Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok(Tree::Empty),
                Err(error) => return Err(error),
            };
            match self.vigil.as_mut().filter(|vigil| vigil.probe_pid() == Some(pid)) {
                Some(vigil) => vigil.probe_exited(exit),
                None => self.meter.reaped(used),
            }
            if pid.as_raw_pid() == self.status.pid {
                self.exit.get_or_insert(exit);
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
                self.hear(Sign::Output);
                bytes.len() as u64
            }
            Some(Err(rustix::io::Errno::AGAIN)) => 0,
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
            while left > 0
                && let moved @ 1.. = self.copy(pipe)
            {
                left = left.saturating_sub(moved);
            }
        }
    }
}

/// Signals all of the tree, or `only` a child that has not been reaped, whose id is therefore still its own.
fn signal_and_thaw(tree: &Frozen, number: i32, only: Option<Pid>) {
    let send = || match only {
        Some(pid) => _ = kill_process(pid, sys::signal(number)),
        None => tree.signal(sys::signal(number)),
    };
    // Thawing discards these while they are pending.
    if matches!(number, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) {
        tree.thaw();
        send();
    } else {
        send();
        tree.thaw();
    }
}

enum Tree {
    Alive,
    Empty,
}
