//! The sd_notify protocol: datagrams of `NAME=value` lines, by which a program speaks of itself to its keeper.
//!
//! The socket is abstract, so that a program run as another user can reach it without entering the home. Anyone can
//! send to it, so only those who could have killed the program anyway are heard.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::time::Duration;

use rustix::net::SendFlags;

use crate::{sys, tree};

/// Set only for a program that is meant to speak the protocol, since others change their ways when they see it.
pub const VARIABLE: &str = "NOTIFY_SOCKET";
/// The same address, for `zzz alive` in any job.
pub const OWN_VARIABLE: &str = "ZZZ_NOTIFY";
/// And again, in a job whose progress is kept in a shared ledger.
pub(crate) const DEPOSIT_VARIABLE: &str = "ZZZ_DEPOSIT";
/// As systemd has it.
const MAX_MESSAGE_BYTES: usize = 4096;
/// It leaves room for a name, in the longest path that a ledger takes.
const MAX_PREFIX_BYTES: usize = 1900;
const DEPOSIT: &str = "X_ZZZ_DEPOSIT";

/// `address` is the value of [`VARIABLE`].
pub fn send(address: &OsStr, message: &str) -> io::Result<()> {
    UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &socket_address(address)?).map(drop)
}

fn socket_address(address: &OsStr) -> io::Result<SocketAddr> {
    match address.as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        _ => SocketAddr::from_pathname(address),
    }
}

/// In a fenced attempt, returns once the files whose paths in the job's directory start so are in the ledger. The keeper
/// passes that on to whichever daemon comes, and ends this process if the lease ends first. Elsewhere, it does nothing.
pub fn deposit(prefixes: &[String]) -> io::Result<()> {
    let Some(address) = std::env::var_os(DEPOSIT_VARIABLE) else { return Ok(()) };
    let (socket, message) = (UnixDatagram::unbound()?, format!("{DEPOSIT}={}", prefixes.join(" ")));
    if message.len() > MAX_MESSAGE_BYTES || prefixes.iter().any(|prefix| prefix.len() > MAX_PREFIX_BYTES) {
        return Err(io::Error::other("in a cluster, steps cannot be nested so deep"));
    }
    socket.connect_addr(&socket_address(&address)?)?;
    loop {
        let (mut answer, theirs) = UnixStream::pair()?;
        sys::send_passing(socket.as_fd(), message.as_bytes(), theirs.as_fd())?;
        drop(theirs);
        if answer.read(&mut [0])? > 0 {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whatever the descriptor is, this does not wait.
pub(crate) fn acknowledge(depositor: OwnedFd) {
    let _ = rustix::net::send(depositor, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}

#[derive(Debug)]
pub enum Word {
    Ready,
    Alive,
    AliveEvery(Duration),
    Extend(Duration),
    Unwell,
    Says(String),
    /// With the socket on which its sender waits.
    Deposit(String, OwnedFd),
}

/// A keeper's, for all its attempts.
pub(crate) struct Listener {
    socket: UnixDatagram,
    name: String,
    /// Root, the keeper's own user, and the present attempt's.
    users: [u32; 3],
}

impl Listener {
    pub fn new() -> io::Result<Self> {
        let name = format!("zzz-{}", sys::random_name()?);
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        rustix::net::sockopt::set_socket_passcred(&socket, true)?;
        Ok(Self { socket, name, users: [0, rustix::process::geteuid().as_raw(), 0] })
    }

    /// Forgets what was said before, and hears `user` from now on.
    pub fn begin(&mut self, user: Option<u32>) {
        self.users[2] = user.unwrap_or(0);
        // More than the kernel queues, and yet an end to a flood.
        (0..1024).map_while(|_| self.receive()).for_each(drop);
    }

    /// As in an environment.
    pub fn variable(&self, name: &str) -> String {
        format!("{name}=@{}\0", self.name)
    }

    /// What the next datagram says; None if there is none. Descriptors of no use here are closed, which is all
    /// that a `BARRIER=1` asks.
    pub fn receive(&self) -> Option<Vec<Word>> {
        let mut text = [0; MAX_MESSAGE_BYTES];
        let sys::Datagram { length, sender, mut passed } = sys::receive(self.socket.as_fd(), &mut text).ok()?;
        if !sender.is_some_and(|it| self.users.contains(&it.uid()) || tree::is_own_descendant(it.pid())) {
            return Some(Vec::new());
        }
        Some(String::from_utf8_lossy(&text[..length]).lines().filter_map(|line| word(line, &mut passed)).collect())
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub fn word(line: &str, passed: &mut Option<OwnedFd>) -> Option<Word> {
    Some(match line.split_once('=')? {
        ("READY", "1") => Word::Ready,
        ("WATCHDOG", "1") => Word::Alive,
        ("WATCHDOG", "trigger") => Word::Unwell,
        ("WATCHDOG_USEC", micros) => Word::AliveEvery(Duration::from_micros(micros.parse().ok()?)),
        ("EXTEND_TIMEOUT_USEC", micros) => Word::Extend(Duration::from_micros(micros.parse().ok()?)),
        (DEPOSIT, folder) => Word::Deposit(folder.into(), passed.take()?),
        ("STATUS", text) => Word::Says(one_line(text)),
        _ => return None,
    })
}

/// A program's own words, made fit to be quoted on a terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(200).collect()
}
