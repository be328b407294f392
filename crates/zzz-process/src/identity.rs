//! Knowing a process for certain. A pid alone can be anyone's by the time it is used.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxFlags};
use rustix::process::{Pid, PidfdFlags, Signal};
use serde::{Deserialize, Serialize};

/// Unique within one boot and pid namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// In clock ticks since the boot.
    pub started: u64,
}

impl Process {
    pub fn of(pid: i32) -> io::Result<Self> {
        Ok(Stat::of(pid)?.process)
    }

    /// A zombie is dead. One that cannot be looked at, for a shortage, is taken to be alive.
    pub fn is_alive(self) -> bool {
        self.look().unwrap_or_else(|error| crate::sys::is_shortage(&error))
    }

    fn look(self) -> io::Result<bool> {
        Stat::of(self.pid).map(|stat| stat.process == self && stat.is_alive())
    }

    /// Does nothing if it is gone, whoever has its pid now, or if a shortage keeps that from being known.
    pub(crate) fn signal(self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        // The descriptor pins whichever process has the pid; checking after that shows that it is ours.
        let pinned = rustix::process::pidfd_open(pid, PidfdFlags::empty());
        if self.look().unwrap_or(false) {
            let _ = match pinned {
                Ok(pidfd) => rustix::process::pidfd_send_signal(pidfd, signal),
                Err(rustix::io::Errno::SRCH) => Ok(()),
                // In a sandbox that forbids them, stopping the tree matters more.
                Err(_) => rustix::process::kill_process(pid, signal),
            };
        }
    }
}

/// The fields of `/proc/PID/stat` that matter here.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub process: Process,
    pub parent: i32,
    pub session: i32,
    pub state: u8,
    pub threads: u32,
    /// With those of the children that it has waited for.
    pub cpu_ticks: u64,
    pub resident_pages: u64,
    /// It has exec'd since it was forked.
    pub has_own_program: bool,
}

impl Stat {
    pub fn of(pid: i32) -> io::Result<Self> {
        let mut line = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat"))?.read(&mut line)?;
        Self::parse(pid, &line[..length]).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// This process and then its ancestors, as far as they can be seen.
    pub fn lineage(pid: i32) -> impl Iterator<Item = Self> {
        std::iter::successors(Self::of(pid).ok(), |stat| Self::of(stat.parent).ok())
    }

    fn parse(pid: i32, line: &[u8]) -> Option<Self> {
        const FORKED_WITHOUT_EXEC: u64 = 0x40;
        // The name before these fields may hold anything, parentheses too.
        let fields = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        // Numbered as in proc(5).
        let field = |number: usize| fields.split_ascii_whitespace().nth(number - 3);
        Some(Self {
            process: Process { pid, started: field(22)?.parse().ok()? },
            parent: field(4)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            state: *field(3)?.as_bytes().first()?,
            threads: field(20)?.parse().ok()?,
            cpu_ticks: (14..=17).map(|number| field(number)?.parse::<u64>().ok()).sum::<Option<_>>()?,
            resident_pages: field(24)?.parse().ok()?,
            has_own_program: field(9)?.parse::<u64>().ok()? & FORKED_WITHOUT_EXEC == 0,
        })
    }

    /// A process whose first thread has exited shows as a zombie while its others run.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, b'Z' | b'X') || self.threads > 1
    }
}

pub(crate) fn own_pid() -> i32 {
    rustix::process::getpid().as_raw_pid()
}

fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into())
}

/// Names the boot and pid namespace in which a [`Process`] means something.
pub(crate) fn world() -> io::Result<String> {
    Ok(format!("{}/{}", boot_id()?, fs::metadata("/proc/self/ns/pid")?.ino()))
}

/// Names this boot or, in a container, this start of it.
pub fn boot() -> io::Result<String> {
    // The numbers of namespaces are reused. Where process 1 is hidden from this user, it is so every time.
    Ok(format!("{}/{}", world()?, Process::of(1).map_or(0, |init| init.started)))
}

/// Names the present mount of `folder` in the present boot. While it stays the same, no write there has been lost.
pub fn epoch(folder: &Path) -> io::Result<String> {
    // Linux 6.8 and later never reuse this id; earlier ones answer with the reusable one.
    const MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);
    let mount = rustix::fs::statx(CWD, folder, AtFlags::empty(), StatxFlags::MNT_ID | MNT_ID_UNIQUE)?.stx_mnt_id;
    Ok(format!("{}/{mount}", boot_id()?))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_name_cannot_pose_as_fields() {
        let line = b"7 (a) Z 1 \xff) S 5 6 9 0 -1 4194304 1 2 3 4 5 6 7 8 20 0 3 0 12345 99 77\n";
        let stat = Stat::parse(7, line).unwrap();
        assert_eq!((stat.state, stat.parent, stat.session, stat.threads, stat.process.started), (b'S', 5, 9, 3, 12345));
        assert_eq!((stat.cpu_ticks, stat.resident_pages, stat.has_own_program), (26, 77, true));
    }

    #[test]
    fn a_signal_for_an_earlier_holder_of_a_pid_is_not_sent() {
        use std::os::unix::process::ExitStatusExt;
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::of(child.id() as i32).unwrap();
        Process { started: process.started - 1, ..process }.signal(Signal::KILL);
        process.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        assert!(!process.is_alive());
    }
}
