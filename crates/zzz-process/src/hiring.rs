//! The side that keepers work for, be it a daemon or the process medium: getting one, and talking to it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{UnixDatagram, UnixStream};
use tokio::sync::{Mutex, watch};

use crate::identity::Process;
use crate::protocol::{Ending, FromKeeper, Status, ToKeeper, VERSION, frame, unframe};
use crate::watch::Intent;
use crate::{nursery, sys};

/// How an attempt is steered and seen while it runs.
pub struct Reins {
    pub intent: watch::Receiver<Intent>,
    pub status: watch::Sender<Option<Status>>,
    /// The last of its [deposits](Status::deposits) that is in the ledger.
    pub stored: watch::Receiver<u64>,
}

impl Reins {
    /// For an attempt that makes no deposits.
    pub fn new(intent: watch::Receiver<Intent>, status: watch::Sender<Option<Status>>) -> Self {
        Self { intent, status, stored: watch::channel(0).1 }
    }
}

/// A nursery that is started when it is first needed, and again if it has died.
#[derive(Debug)]
pub struct Nursery {
    employer: Employer,
    running: Mutex<Option<(Child, OwnedFd)>>,
}

#[derive(Debug)]
pub enum Employer {
    /// Its keepers outlive it, and listen in `folder`. `revive` is the command that starts it anew.
    Daemon { folder: PathBuf, revive: Vec<OsString> },
    /// Its keepers are tied to it, and their programs write to its stdout and stderr.
    Medium,
}

impl Nursery {
    pub fn new(employer: Employer) -> Self {
        Self { employer, running: None.into() }
    }

    /// Has a keeper forked for `socket`, which listens under this name, or with [`nursery::TIED`] is connected.
    pub async fn ask(&self, name: &str, socket: BorrowedFd<'_>) -> io::Result<()> {
        let mut running = self.running.lock().await;
        running.take_if(|(process, _)| !matches!(process.try_wait(), Ok(None)));
        let (_, requests) = match &*running {
            Some(running) => running,
            None => running.insert(self.spawn()?),
        };
        let send = || sys::send_passing(requests.as_fd(), name.as_bytes(), socket);
        // Registered afresh, since the next caller may be on another runtime.
        UnixDatagram::from_std(requests.try_clone()?.into())?.async_io(Interest::WRITABLE, send).await
    }

    fn spawn(&self) -> io::Result<(Child, OwnedFd)> {
        if sys::has_gained_privileges() {
            return Err(io::Error::other("a program with setuid, setgid or file capabilities cannot have keepers"));
        }
        let (ours, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        // This very build, even if its file has been replaced.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(OsStr::from_bytes(nursery::NAME.to_bytes())).stdin(theirs).envs([nursery::TUNING]);
        match &self.employer {
            Employer::Daemon { folder, revive } => command
                .current_dir(folder)
                .envs((0..).map(nursery::revive_variable).zip(revive))
                .env_remove(nursery::revive_variable(revive.len()))
                // It outlives the daemon, so it must not hold a terminal or a pipe that the daemon was given.
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
            Employer::Medium => command.current_dir("/").env_remove(nursery::revive_variable(0)),
        };
        Ok((command.spawn()?, ours))
    }
}

impl Drop for Nursery {
    fn drop(&mut self) {
        // It exits once its socket is closed and its keepers are done, and must not stay as a zombie.
        if let Some((mut process, _)) = self.running.get_mut().take() {
            let _ = std::thread::Builder::new().spawn(move || process.wait());
        }
    }
}

/// A connection to one keeper.
pub struct Link {
    stream: UnixStream,
    received: Vec<u8>,
    /// Once it has greeted us.
    pub keeper: Option<Process>,
}

impl Link {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, received: Vec::new(), keeper: None }
    }

    pub async fn connect(address: &Path) -> io::Result<Self> {
        UnixStream::connect(address).await.map(Self::new)
    }

    /// An idle keeper says nothing unless it has died.
    pub fn is_quiet(&self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// If this is lost, the keeper only syncs its record for nothing.
    pub fn release(&self) {
        let _ = frame(&ToKeeper::Release).map(|frame| rustix::net::send(&self.stream, &frame, SendFlags::NOSIGNAL));
    }

    pub async fn send(&mut self, message: ToKeeper) -> io::Result<()> {
        let frame = frame(&message)?;
        drop(message);
        self.stream.write_all(&frame).await
    }

    /// Returns when the keeper is gone, and the nursery has ended all that it left.
    pub async fn closed(&mut self) {
        while matches!(self.stream.read(&mut [0; 256]).await, Ok(1..)) {}
    }

    /// Passes intents down and statuses up until the attempt ends. `told` is what the keeper is known to intend.
    pub async fn follow(&mut self, mut told: Option<Intent>, reins: &mut Reins) -> io::Result<Ending> {
        loop {
            while let Some(message) = unframe(&mut self.received)? {
                match message {
                    FromKeeper::Hello { version: ..=VERSION, keeper } => self.keeper = keeper,
                    // After a downgrade: leave it be, and read its record once it has gone.
                    FromKeeper::Hello { .. } => return Err(io::ErrorKind::InvalidData.into()),
                    FromKeeper::Running(status) => _ = reins.status.send_replace(Some(status)),
                    FromKeeper::Ended(ending) => return Ok(ending),
                }
            }
            let intent = *reins.intent.borrow_and_update();
            if told.replace(intent) != Some(intent) {
                self.send(ToKeeper::Want(intent)).await?;
            }
            self.received.reserve(256);
            tokio::select! {
                read = self.stream.read_buf(&mut self.received) => if read? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                },
                Ok(()) = reins.stored.changed() => {
                    let last = *reins.stored.borrow();
                    self.send(ToKeeper::Stored(last)).await?;
                }
                Ok(()) = reins.intent.changed() => {
                    // From one `Run` to the next there was a `Freeze`, and a check's hold ends only with that.
                    let is_held = reins.status.borrow().as_ref().is_some_and(|status| status.held_since.is_some());
                    if is_held && intent == Intent::Run && *reins.intent.borrow() == Intent::Run {
                        self.send(ToKeeper::Want(*told.insert(Intent::Freeze))).await?;
                    }
                }
            }
        }
    }
}
