//! The process medium: a keeper for each incarnation, tied to this program by a socket.

#![warn(missing_docs)]

use std::future::pending;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use zzz_supervisor::{Exit, Fault, Link, Medium, Port, Shutdown, Tasks};

use crate::command::Command;
use crate::hiring::{self, Employer, Nursery, Reins};
use crate::protocol::{self, Outcome, Status, ToKeeper};
use crate::watch::{Intent, Rules};
use crate::{nursery, tree};

/// The usual port for [`Command`]s. Bind it to [`Processes`].
pub const PROCESSES: Port<Command> = Port::new("processes");

/// Runs [`Command`]s, each as a whole process tree. See the [crate] for an example.
///
/// - A stop signals every process in the tree, and a kill freezes them all first, so that none forks away.
/// - When the main process exits, what it has left behind is stopped in the same way before the exit is reported. So a
///   program that daemonises has to be told not to.
/// - If this program dies, even by KILL, each tree is stopped with its child's grace.
/// - An exit is normal with code 0. Otherwise its [`Fault`] has the code or the signal, or says why it could not start.
///
/// Each tree is looked after by a small process, `zzz-keeper`. Those are forked by `zzz-nursery`, which is this program
/// executed again, and diverted before its `main`. It takes no set-up and writes no file, and this program's own
/// children and signals are left alone. It does need `/proc`, a runtime with I/O enabled, and this crate linked into an
/// executable that is not setuid and has no file capabilities. A shared library cannot use it.
#[derive(Debug)]
pub struct Processes(Nursery);

impl Processes {
    /// Starts nothing until a child needs it.
    pub fn new() -> Self {
        Self(Nursery::new(Employer::Medium))
    }

    async fn hire(&self, command: &Command, shutdown: Shutdown) -> io::Result<hiring::Link> {
        let grace = match shutdown {
            Shutdown::Brutal => Some(Duration::ZERO),
            Shutdown::Graceful(grace) => Some(grace.min(LONGEST_GRACE)),
            _ => None,
        };
        let rules = Rules { stop_signal: command.stop_signal, grace, ..Rules::default() };
        let order = ToKeeper::Tied(Box::new((command.program()?, rules)));
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut keeper = hiring::Link::new(tokio::net::UnixStream::from_std(ours)?);
        self.0.ask(nursery::TIED, theirs.as_fd()).await?;
        drop(theirs);
        keeper.send(order).await.map(|()| keeper)
    }
}

/// A keeper adds it to its clock, and that must not overflow.
const LONGEST_GRACE: Duration = Duration::from_secs(1 << 32);

impl Default for Processes {
    fn default() -> Self {
        Self::new()
    }
}

impl Medium for Processes {
    type Program = Command;

    async fn run(&self, command: &Command, link: Link) -> Exit {
        let mut keeper = match self.hire(command, link.shutdown()).await {
            Ok(keeper) => keeper,
            Err(error) => return Exit::error(error),
        };
        let (intent, status) = (watch::Sender::new(Intent::Run), watch::Sender::new(None));
        let mut steering = Steering { command, link, status: status.subscribe(), probe: JoinSet::new(), failure: None };
        let mut reins = Reins::new(intent.subscribe(), status);
        let ending = tokio::select! {
            ending = keeper.follow(Some(Intent::Run), &mut reins) => ending,
            never = steering.steer(&intent) => match never {},
        };
        steering.probe.shutdown().await;
        if steering.status.borrow().is_some() && command.probe.is_none() {
            // It may have come and gone between two looks.
            steering.link.ready();
        }
        let exit = match ending {
            Ok(ending) => exit_of(command, ending.outcome),
            Err(_) => bury(keeper).await,
        };
        steering.failure.unwrap_or(exit)
    }
}

/// Turns what the tree and the probe want into intents for the keeper.
struct Steering<'a> {
    command: &'a Command,
    link: Link,
    status: watch::Receiver<Option<Status>>,
    probe: JoinSet<Exit>,
    /// The probe's.
    failure: Option<Exit>,
}

impl Steering<'_> {
    async fn steer(&mut self, intent: &watch::Sender<Intent>) -> std::convert::Infallible {
        let link = self.link.clone();
        self.failure = tokio::select! {
            biased;
            () = link.stop_requested() => None,
            failure = self.until_probe_fails() => Some(failure),
        };
        if !link.is_kill_ordered() {
            intent.send_replace(Intent::Stop);
            link.kill_ordered().await;
        }
        intent.send_replace(Intent::Kill);
        pending().await
    }

    async fn until_probe_fails(&mut self) -> Exit {
        let _ = self.status.wait_for(Option::is_some).await;
        match (self.command.probe.clone(), self.link.clone()) {
            (Some(probe), link) => _ = self.probe.spawn(async move { Tasks::new().run(&probe, link).await }),
            (None, link) => link.ready(),
        }
        match self.probe.join_next().await {
            None | Some(Ok(Exit::Normal)) => pending().await,
            Some(Ok(failure)) => failure,
            Some(Err(error)) => error.try_into_panic().map_or_else(Exit::error, Exit::panic),
        }
    }
}

fn exit_of(command: &Command, outcome: Outcome) -> Exit {
    use protocol::Exit::{Code, Signal};
    match outcome {
        Outcome::Exited(Code(code)) | Outcome::Stopped(Code(code)) if command.ok_exits.contains(&code) => Exit::Normal,
        Outcome::Stopped(Signal(libc::SIGKILL)) => Exit::Abnormal(Fault::Killed),
        Outcome::Stopped(Signal(signal)) if signal == command.stop_signal => Exit::Normal,
        // As a shell reports that.
        Outcome::Stopped(Code(code)) if i32::from(code) - 128 == command.stop_signal => Exit::Normal,
        Outcome::Exited(exit) | Outcome::Stopped(exit) | Outcome::TimedOut(_, exit) | Outcome::Halted(_, exit) => {
            Exit::Abnormal(match exit {
                Code(code) => Fault::Code(code.into()),
                Signal(signal) => Fault::Signal(signal),
            })
        }
        Outcome::NotRun { reason, .. } | Outcome::Void(reason) => Exit::error(reason),
        Outcome::Interrupted(_) => Exit::error("its keeper was told to stop"),
    }
}

/// The nursery ends a lost keeper's tree. If that was lost too, the keeper's session is all there is to go by.
async fn bury(mut lost: hiring::Link) -> Exit {
    lost.closed().await;
    let Some(keeper) = lost.keeper else { return Exit::error("cannot start a keeper for it") };
    let _ = tokio::task::spawn_blocking(move || tree::end_session(keeper)).await;
    Exit::error("its keeper was killed")
}
