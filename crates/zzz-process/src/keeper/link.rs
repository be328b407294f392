//! A keeper's end of the connection to whichever daemon there is. Losing one is no error; the newest one counts.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::identity::Process;
use crate::protocol::{FromKeeper, ToKeeper, VERSION, frame, unframe};

pub struct Link {
    /// None for a keeper that is tied to its first connection.
    listener: Option<UnixListener>,
    pub keeper: Process,
    daemon: Option<UnixStream>,
    received: Vec<u8>,
    /// The last announcement, which is repeated to each new daemon.
    news: Vec<u8>,
    has_new_daemon: bool,
}

impl Link {
    /// The daemon has connected before the keeper is forked, so this does not wait.
    pub fn accept(listener: UnixListener, keeper: Process) -> io::Result<Self> {
        let first = Self::tied(listener.accept()?.0, keeper)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: Some(listener), ..first })
    }

    pub fn tied(daemon: UnixStream, keeper: Process) -> io::Result<Self> {
        let (received, news) = Default::default();
        let mut link = Self { listener: None, keeper, daemon: None, received, news, has_new_daemon: false };
        link.greet(daemon).map(|()| link)
    }

    fn greet(&mut self, daemon: UnixStream) -> io::Result<()> {
        self.daemon = Some(daemon);
        self.received.clear();
        self.has_new_daemon = true;
        let hello = FromKeeper::Hello { version: VERSION, keeper: Some(self.keeper) };
        self.send(&[frame(&hello)?, self.news.clone()].concat());
        Ok(())
    }

    fn send(&mut self, frames: &[u8]) {
        self.daemon.take_if(|daemon| daemon.write_all(frames).is_err());
    }

    pub fn announce(&mut self, message: FromKeeper) {
        let news = frame(&message).unwrap_or_default();
        self.send(&news);
        self.news = news;
    }

    /// For news that may come without end, and must not hold the keeper up when the daemon is not listening.
    pub fn mention(&mut self, message: FromKeeper) {
        match self.daemon_is(PollFlags::OUT) {
            true => self.announce(message),
            false => self.news = frame(&message).unwrap_or_default(),
        }
    }

    /// What was said of one attempt must never be taken for news of the next.
    pub fn forget_news(&mut self) {
        self.news.clear();
        self.has_new_daemon = false;
    }

    /// Whether one has connected since this was last asked.
    pub fn take_new_daemon(&mut self) -> bool {
        std::mem::take(&mut self.has_new_daemon)
    }

    /// As far as was known at the last wait.
    pub fn is_connected(&self) -> bool {
        self.daemon.is_some()
    }

    /// As of this moment.
    pub fn has_lost_daemon(&self) -> bool {
        !self.is_connected() || self.daemon_is(PollFlags::RDHUP)
    }

    fn daemon_is(&self, state: PollFlags) -> bool {
        self.daemon.as_ref().is_some_and(|daemon| {
            poll(&mut [PollFd::new(daemon, state)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
        })
    }

    pub fn next_message(&mut self) -> Option<ToKeeper> {
        unframe(&mut self.received).unwrap_or_else(|_| {
            self.received.clear();
            self.daemon = None;
            None
        })
    }

    /// Waits for a daemon to speak, come or go, or for one of `others`. Says which of those can be read.
    pub fn wait<const N: usize>(
        &mut self,
        others: [Option<BorrowedFd<'_>>; N],
        timeout: Option<Duration>,
    ) -> io::Result<[bool; N]> {
        let own = [self.daemon.as_ref().map(AsFd::as_fd), self.listener.as_ref().map(AsFd::as_fd)];
        let mut polled: Vec<_> = own.iter().chain(&others).flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        match poll(&mut polled, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut results = polled.iter().map(|fd| !fd.revents().is_empty());
        let mut is_ready = |fd: Option<BorrowedFd<'_>>| fd.is_some() && results.next() == Some(true);
        let ([spoke, knocked], ready) = (own.map(&mut is_ready), others.map(&mut is_ready));
        if spoke {
            self.received.reserve(self.received.len().max(8192));
            let room = rustix::buffer::spare_capacity(&mut self.received);
            if matches!(self.daemon.as_ref().map(|daemon| rustix::io::read(daemon, room)), Some(Ok(0) | Err(_))) {
                self.daemon = None;
            }
        } else if let (true, Some(listener)) = (knocked, &self.listener) {
            // One that could not be accepted will knock again.
            let _ = listener.accept().and_then(|(daemon, _)| self.greet(daemon));
        }
        Ok(ready)
    }
}
