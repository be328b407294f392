//! The blocking client: one connection for one request, and no runtime.
//!
//! If the daemon dies before it answers, the client has another started and asks again. Each change carries a
//! token, so asking again never does it twice.

mod calls;
mod http;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};
use serde::de::DeserializeOwned;

use crate::{Effect, Fault, FaultKind};
use http::{Request, exchange};

/// How long daemons may keep failing to answer before a request is given up.
const PERSISTENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("{0}")]
    CannotStart(String),
    #[error("cannot reach the daemon at {socket}: {cause}")]
    Unreachable { socket: PathBuf, cause: io::Error },
    #[error("the daemon at {socket} keeps going away ({cause}), perhaps after doing as asked; see `zzz doctor`")]
    Unanswered { socket: PathBuf, cause: io::Error },
    #[error("the daemon's answer does not read ({0}); if zzz was upgraded, run `zzz daemon restart`")]
    Garbled(String),
}

impl Error {
    pub(crate) fn garbled(cause: impl ToString) -> Self {
        Self::Garbled(cause.to_string())
    }
}

/// How a client gets a daemon when there is none.
pub trait Starter: Send + Sync {
    /// Returns when it is worth connecting again.
    fn start(&self) -> Result<(), String>;

    /// A wait has found that the daemon was stopped on purpose, and will wait for someone else to start one.
    fn on_stopped(&self);
}

pub struct Client {
    socket: PathBuf,
    starter: Box<dyn Starter>,
}

/// What a request does about a daemon that is stopped on purpose meanwhile.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    /// It has another started.
    Insist,
    /// It waits for someone else to, so as not to undo a `zzz daemon stop`.
    Wait,
}

impl Client {
    pub fn new(socket: PathBuf, starter: impl Starter + 'static) -> Self {
        Self { socket, starter: Box::new(starter) }
    }

    /// Asks once, and starts no daemon.
    fn ask_if_running<R: DeserializeOwned>(&self, request: Request) -> Result<Option<R>, Error> {
        let reply = self.connect()?.and_then(|stream| exchange(stream, &request.encode(None)).ok());
        reply.map(|reply| reply.decode()).transpose()
    }

    fn ask<R: DeserializeOwned>(&self, request: Request) -> Result<R, Error> {
        self.ask_in(Manner::Insist, request)
    }

    fn ask_in<R: DeserializeOwned>(&self, manner: Manner, request: Request) -> Result<R, Error> {
        let token = (request.route.effect() != Effect::Reads).then(token);
        let request = request.encode(token);
        let mut was_stopped = false;
        let mut time_lost = Duration::ZERO;
        loop {
            let round = Instant::now();
            let stream = match self.connect()? {
                None if was_stopped => {
                    sleep(PAUSE * 10);
                    continue;
                }
                None => self.starter.start().map_err(Error::CannotStart).and_then(|()| self.connect())?,
                stream => stream,
            };
            let stream = stream.ok_or_else(|| io::ErrorKind::ConnectionRefused.into());
            let cause = match stream.and_then(|stream| exchange(stream, &request)).map(|reply| reply.decode()) {
                Ok(Err(Error::Fault(fault))) if fault.kind == FaultKind::Stopping => {
                    if manner == Manner::Wait && !std::mem::replace(&mut was_stopped, true) {
                        self.starter.on_stopped();
                    }
                    sleep(PAUSE);
                    continue;
                }
                Ok(Err(Error::Fault(fault))) if fault.kind == FaultKind::Unanswered => io::Error::other(fault),
                Ok(answer) => return answer,
                Err(cause) => cause,
            };
            // One that is just starting is there in a moment.
            sleep(if time_lost < PAUSE * 10 { PAUSE / 5 } else { PAUSE });
            // A daemon that held a wait for a while was working, however it ended.
            if manner == Manner::Wait && round.elapsed() > Duration::from_secs(2) {
                (time_lost, was_stopped) = (Duration::ZERO, false);
                continue;
            }
            time_lost += round.elapsed().min(PERSISTENCE / 5);
            if time_lost > PERSISTENCE {
                return Err(Error::Unanswered { socket: self.socket.clone(), cause });
            }
        }
    }

    /// As this pid namespace has it, unlike [`Daemon::pid`](crate::reply::Daemon::pid). None if there is no daemon, or it cannot be seen from here.
    pub fn daemon_pid(&self) -> Result<Option<i32>, Error> {
        Ok(self.connect()?.and_then(|stream| peer(&stream).ok()).map(|peer| peer.pid()).filter(|&pid| pid > 0))
    }

    /// None if no daemon listens.
    pub fn connect(&self) -> Result<Option<UnixStream>, Error> {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
        let unreachable = |cause| Error::Unreachable { socket: self.socket.clone(), cause };
        let stream = match UnixStream::connect(&self.socket) {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => return Ok(None),
            stream => stream.map_err(unreachable)?,
        };
        // Requests carry the environment, which is not for a stranger who has put a socket here.
        let (theirs, ours) = (peer(&stream).map_err(unreachable)?.uid(), rustix::process::geteuid().as_raw());
        match theirs == ours || ours == 0 || theirs == 0 {
            true => Ok(Some(stream)),
            false => Err(unreachable(io::Error::other("it belongs to another user; set ZZZ_HOME to your own"))),
        }
    }
}

/// Not by rustix, which cannot hold the process id 0 that a peer outside this container has.
pub(crate) fn peer(stream: &UnixStream) -> io::Result<UnixCredentials> {
    Ok(getsockopt(stream, sockopt::PeerCredentials)?)
}

/// Time first, so that the ledger's index of tokens only ever grows at its end.
pub(crate) fn token() -> String {
    let mut random = [0; 8];
    let _ = rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty());
    format!(
        "{:016x}{:016x}",
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos(),
        u64::from_ne_bytes(random)
    )
}
