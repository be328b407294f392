//! One try of a probe. A program is the keeper's own child, beside the service and started in the same way.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};

use super::spawn::{Child, spawn};
use crate::account::Account;
use crate::identity::Stat;
use crate::notify::one_line;
use crate::protocol::{Exit, Outcome, Program};
use crate::service::{Probe, Target};
use crate::tree;

/// Loopback answers at once unless the listener's backlog is full, and the keeper does nothing else meanwhile.
const CONNECT_PATIENCE: Duration = Duration::from_millis(10);
const LAST_WORDS_BYTES: usize = 512;
/// A killed probe is given this many milliseconds to go, so that it is not taken for the service's leftover.
const BURIAL_TRIES: u32 = 100;

/// Why it failed, if it did.
pub type Verdict = Result<(), String>;

pub enum Begun {
    Over(Verdict),
    /// The port has a listener, whose backlog is full.
    Busy,
    Running(Running),
}

pub struct Running {
    child: Child,
    ok_exits: Vec<u8>,
    last_words: Vec<u8>,
    exit: Option<Exit>,
    pub until: Duration,
}

pub fn begin(probe: &Probe, now: Duration) -> Begun {
    let (program, ok_exits) = match &probe.target {
        Target::Port(port) => return knock(*port),
        Target::Program(program, ok_exits) => (program, ok_exits.clone()),
    };
    match start(program) {
        Ok(child) => {
            Begun::Running(Running { child, ok_exits, last_words: Vec::new(), exit: None, until: now + probe.timeout })
        }
        Err(reason) => Begun::Over(Err(format!("its probe could not start: {reason}"))),
    }
}

fn knock(port: u16) -> Begun {
    let addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
    // A socket can be given the very port that it connects to, and so answer itself.
    let is_real = |stream: TcpStream| stream.local_addr().is_ok_and(|own| own.port() != port);
    let mut result = Begun::Over(Err(format!("nothing answers on port {port}")));
    for address in &addresses {
        match TcpStream::connect_timeout(address, CONNECT_PATIENCE).map(is_real) {
            Ok(true) => return Begun::Over(Ok(())),
            Err(error) if error.kind() == std::io::ErrorKind::TimedOut => result = Begun::Busy,
            _ => {}
        }
    }
    result
}

fn start(program: &Program) -> Result<Child, String> {
    let account = program.user.as_deref().map(Account::usable).transpose().map_err(|error| error.to_string())?;
    spawn(program, account.as_ref(), true).map_err(|outcome| match outcome {
        Outcome::NotRun { reason, .. } | Outcome::Void(reason) => reason,
        other => format!("{other:?}"),
    })
}

impl Running {
    pub fn pid(&self) -> Pid {
        self.child.pid
    }

    pub fn pipes(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.child.borrow_pipes()
    }

    pub fn exited(&mut self, exit: Exit) {
        self.exit = Some(exit);
    }

    /// None while it has neither ended nor run out of time.
    pub fn verdict(&mut self, now: Duration) -> Option<Verdict> {
        self.listen();
        let how = match self.exit {
            None if now < self.until => return None,
            None => "took too long".into(),
            Some(Exit::Code(code)) if code == 0 || self.ok_exits.contains(&code) => return Some(Ok(())),
            Some(Exit::Code(code)) => format!("exited with status {code}"),
            Some(Exit::Signal(signal)) => format!("was killed by signal {signal}"),
        };
        let said = String::from_utf8_lossy(&self.last_words);
        let last_line = said.lines().map(one_line).rfind(|line| !line.is_empty());
        Some(Err(format!("its probe {how}{}", last_line.map(|line| format!(" ({line})")).unwrap_or_default())))
    }

    fn listen(&mut self) {
        for pipe in self.child.pipes.iter().flatten() {
            let mut waiting = vec![0; rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize];
            let length = if waiting.is_empty() { 0 } else { rustix::io::read(pipe, &mut waiting).unwrap_or(0) };
            self.last_words.extend(&waiting[length.saturating_sub(LAST_WORDS_BYTES)..length]);
            self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS_BYTES));
        }
    }
}

/// Nothing of a probe outlasts its verdict, unless it has both left its group and lost its parent.
impl Drop for Running {
    fn drop(&mut self) {
        let pid = self.child.pid;
        if self.exit.is_none() {
            tree::freeze(|| Stat::of(pid.as_raw_pid()).into_iter().collect()).signal(Signal::KILL);
        }
        let _ = rustix::process::kill_process_group(pid, Signal::KILL);
        for _ in 0..BURIAL_TRIES {
            match rustix::process::waitpgid(pid, WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                Err(_) => break,
            }
        }
    }
}
