//! The nursery forks keepers, which so share its few pages, and ends whatever a killed keeper leaves behind.
//!
//! It holds a copy of each keeper's socket until that keeper's tree is gone. Whoever is refused a connection, or loses a
//! tied one, therefore knows that there is nothing left to wait for. It lives as long as its starter or its keepers.

use std::collections::HashMap;
use std::ffi::{CStr, OsString};
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions};

use crate::identity::{self, Stat, own_pid};
use crate::sys::{self, Fork, Signals};
use crate::{keeper, trap, tree};

pub(crate) const NAME: &CStr = c"zzz-nursery";
const SWEEP_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// In place of a socket's name: the keeper is to serve the one connection that comes with the request.
pub(crate) const TIED: &str = "-";

/// glibc's caches of freed memory would pin a few more pages in every keeper.
pub(crate) const TUNING: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0");

/// What a process that was started under [`NAME`] does in place of its `main`.
pub(crate) fn run() -> ! {
    let revive: Vec<_> = (0..).map_while(|word| std::env::var_os(revive_variable(word))).collect();
    if let Err(error) = serve(&revive) {
        eprintln!("{}: {error}", NAME.to_string_lossy());
        std::process::exit(1);
    }
    std::process::exit(0);
}

/// The command goes by the environment: as arguments, it would make every keeper look like a daemon to `pkill -f`.
pub(crate) fn revive_variable(word: usize) -> String {
    format!("ZZZ_REVIVE_{word}")
}

/// A keeper's socket and, unless it is tied, that socket's file in the current directory.
struct Socket {
    fd: OwnedFd,
    name: Option<String>,
}

impl Socket {
    fn close(self) {
        let _ = self.name.map(fs::remove_file);
    }
}

/// Requests come on stdin. `revive` is the command that starts a daemon.
fn serve(revive: &[OsString]) -> io::Result<()> {
    sys::close_inherited()?;
    sys::reset_signals();
    rustix::thread::set_name(NAME)?;
    rustix::process::set_child_subreaper(Some(rustix::process::setsid()?))?;
    let signals = Signals::divert(&[libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGUSR1])?;
    let world = identity::world()?;
    let stdin = io::stdin();

    let mut keepers: HashMap<Pid, Socket> = HashMap::new();
    // Those of keepers that were killed, until all that they left has gone.
    let mut bereft: Vec<Socket> = Vec::new();
    let mut has_daemon = true;
    while has_daemon || !keepers.is_empty() || !bereft.is_empty() {
        let mut polled = [signals.as_fd(), stdin.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let watched = &mut polled[..1 + usize::from(has_daemon)];
        rustix::io::retry_on_intr(|| poll(watched, (!bereft.is_empty()).then_some(&SWEEP_INTERVAL)))?;

        if !polled[1].revents().is_empty() {
            match next_request()? {
                Request::HungUp => has_daemon = false,
                Request::Garbled => {}
                Request::Keeper(socket) => match sys::fork() {
                    Ok(Fork::Parent(pid)) => _ = keepers.insert(pid, socket),
                    Ok(Fork::Child) => {
                        drop((keepers, bereft));
                        rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;
                        return match socket.name {
                            Some(name) => keeper::serve(socket.fd.into(), name, world, signals),
                            None => keeper::serve_tied(socket.fd.into(), signals),
                        };
                    }
                    Err(_) => socket.close(),
                },
            }
        }
        if let (true, [program, arguments @ ..]) = (signals.take(libc::SIGUSR1), revive) {
            // It is reaped below, with every other child.
            let _ = Command::new(program).args(arguments).env_remove(TUNING.0).stdin(Stdio::null()).spawn();
        }
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            match keepers.remove(&pid) {
                Some(socket) if status.exit_status() == Some(0) => socket.close(),
                socket => bereft.extend(socket),
            }
        }
        if !bereft.is_empty() {
            trap::reach("before-sweep");
            let is_stray = |child: &Stat| {
                let is_keeper = Pid::from_raw(child.process.pid).is_some_and(|pid| keepers.contains_key(&pid));
                !is_keeper && (revive.is_empty() || !is_revived(child))
            };
            if sweep(is_stray) {
                bereft.drain(..).for_each(Socket::close);
            }
        }
    }
    Ok(())
}

enum Request {
    Keeper(Socket),
    /// The socket did not come with it, for want of a free descriptor.
    Garbled,
    HungUp,
}

fn next_request() -> io::Result<Request> {
    let mut name = [0; 64];
    let (length, passed) = match sys::receive(io::stdin().as_fd(), &mut name) {
        Ok(sys::Datagram { length: length @ 1.., passed, .. }) => (length, passed),
        Err(error) if error.kind() != io::ErrorKind::ConnectionReset => return Err(error),
        _ => return Ok(Request::HungUp),
    };
    let name = Some(String::from_utf8_lossy(&name[..length]).into_owned()).filter(|name| name != TIED);
    Ok(passed.map_or(Request::Garbled, |fd| Request::Keeper(Socket { fd, name })))
}

/// Kills the children that are strays, with all below them, and says whether none is left.
fn sweep(is_stray: impl Fn(&Stat) -> bool) -> bool {
    let strays = || tree::own_children().into_iter().filter(&is_stray).collect::<Vec<_>>();
    tree::freeze(strays).signal(Signal::KILL);
    // A list of children is empty also for want of a descriptor, so a census has the last word.
    let own = own_pid();
    let is_clear = |all: Vec<Stat>| !all.iter().any(|stat| stat.parent == own && is_stray(stat));
    !tree::kill_hidden_children() && strays().is_empty() && tree::census().is_some_and(is_clear)
}

/// A daemon that was revived from here is our child too, and so in time may be its own nursery and keepers.
fn is_revived(child: &Stat) -> bool {
    let pid = child.process.pid;
    let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    open.chain([format!("/proc/{pid}/cwd").into()]).any(|link| leads_to(&link, Path::new("/proc/self/cwd")))
}

/// By name, since following a job's descriptor could hang on a dead mount.
fn leads_to(link: &Path, other_link: &Path) -> bool {
    fs::read_link(link).is_ok_and(|target| fs::read_link(other_link).is_ok_and(|other| other == target))
}

/// Where a process stands in relation to the keepers of one folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revival {
    /// It is in none of their trees, and may start a daemon itself.
    NotKept,
    Asked,
    /// It is in one, but that keeper's nursery is gone.
    NoNursery,
}

/// A daemon started from inside a job would be stopped with that job, so the nursery is asked to start it.
pub fn ask_to_revive(folder: &Path) -> Revival {
    let Ok(folder) = folder.canonicalize() else { return Revival::NotKept };
    let is = |name: &CStr, stat: &Stat| {
        let pid = stat.process.pid;
        fs::read(format!("/proc/{pid}/comm")).is_ok_and(|comm| comm.trim_ascii_end() == name.to_bytes())
            && fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == folder)
    };
    let mut from_keeper = Stat::lineage(own_pid()).skip_while(|stat| !is(keeper::NAME, stat));
    match (from_keeper.next(), from_keeper.next()) {
        (None, _) => Revival::NotKept,
        (_, Some(nursery)) if is(NAME, &nursery) => {
            nursery.process.signal(Signal::USR1);
            Revival::Asked
        }
        _ => Revival::NoNursery,
    }
}
