//! A machine: a user of its own, so that its processes can be told apart and held to limits; a disk; and a clock.

use std::ffi::OsStr;
use std::fmt;
use std::fs;
use std::io::Write;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Gid, Resource, Rlimit, Signal, Uid, getrlimit, prlimit};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::disk::Disk;
use crate::processes::{self, Process, Role};
use crate::stage::{Stage, within};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    A,
    B,
}

impl Host {
    pub const BOTH: [Self; 2] = [Self::A, Self::B];

    /// Debian gives these to nobody.
    fn uid(self) -> u32 {
        65_100 + self as u32
    }

    pub fn of_uid(uid: u32) -> Option<Self> {
        Self::BOTH.into_iter().find(|host| host.uid() == uid)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["a", "b"][*self as usize])
    }
}

pub struct Machine {
    pub host: Host,
    pub disk: Disk,
    /// Its user's own, and not on its disk.
    pub folder: PathBuf,
    program: PathBuf,
    /// Whether the workload may start clients. A fault holds it to keep them out for a while.
    door: RwLock<bool>,
}

impl Machine {
    pub fn new(stage: &Stage, host: Host) -> Result<Self> {
        let folder = stage.round().join(host.to_string());
        fs::create_dir(&folder)?;
        let machine = Self { host, disk: Disk::new(&folder)?, folder, program: stage.zzz(), door: RwLock::new(true) };
        [&machine.folder, &machine.disk.root].into_iter().try_for_each(|path| machine.give(path))?;
        rustix::fs::syncfs(fs::File::open(&machine.disk.root)?)?;
        Ok(machine)
    }

    pub fn give(&self, path: &Path) -> Result<()> {
        Ok(chown(path, Some(self.host.uid()), Some(self.host.uid()))?)
    }

    pub fn home(&self) -> PathBuf {
        self.disk.root.join("home")
    }

    pub fn command(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words).uid(self.host.uid()).gid(self.host.uid()).current_dir(&self.folder).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", &self.folder).env("ZZZ_HOME", self.home());
        command.env("ZZZ_CONFIG", self.folder.join("config.sexp")).env("ZZZ_TRAPS", &self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// For the workload, which waits while a fault holds the door.
    pub fn admit(&self, command: &mut Command) -> Result<Child> {
        let door = self.door.read().unwrap_or_else(PoisonError::into_inner);
        ensure!(*door, "the machine is off");
        Ok(command.spawn()?)
    }

    pub fn hold_door(&self) -> RwLockWriteGuard<'_, bool> {
        self.door.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// As a client of the workload.
    pub fn ask(&self, words: &[&str], stdin: &str) -> Result<Output> {
        let mut client = self.admit(&mut self.command(words))?;
        let _ = client.stdin.take().map(|mut pipe| pipe.write_all(stdin.as_bytes()));
        Ok(client.wait_with_output()?)
    }

    /// The same, for a command that must succeed. `line` is split at spaces.
    pub fn tell(&self, line: &str) -> Result<String> {
        let Output { status, stdout, stderr } = self.ask(&line.split(' ').collect::<Vec<_>>(), "")?;
        ensure!(status.success(), "on {}, `zzz {line}`: {}", self.host, String::from_utf8_lossy(&stderr).trim());
        Ok(String::from_utf8(stdout)?)
    }

    pub fn json<T: DeserializeOwned>(&self, line: &str) -> Result<Vec<T>> {
        Ok(self.tell(&format!("{line} --json"))?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    pub fn set_clock(&self, ahead_micros: i64) -> Result<()> {
        fs::write(self.folder.join("clock.new"), ahead_micros.to_string())?;
        Ok(fs::rename(self.folder.join("clock.new"), self.folder.join("clock"))?)
    }

    pub fn processes(&self) -> Vec<Process> {
        processes::all().filter(|process| process.host == self.host).collect()
    }

    /// Sets the soft limit of each, or with None lifts it. Says whether any was still alive.
    pub fn limit(&self, processes: &[Process], resource: Resource, most: Option<u64>) -> Result<bool> {
        let (uid, gid) = (Uid::from_raw(self.host.uid()), Gid::from_raw(self.host.uid()));
        let maximum = getrlimit(resource).maximum;
        let set = |any, process: &Process| match prlimit(
            process.handle(),
            resource,
            Rlimit { current: most.or(maximum), maximum },
        ) {
            Err(Errno::SRCH) => Ok(any),
            set => set.map(|_| true),
        };
        // Root in a container may not change another user's limits, so a thread becomes that user.
        let as_its_user = || {
            set_thread_res_gid(gid, gid, gid).and_then(|()| set_thread_res_uid(uid, uid, uid))?;
            processes.iter().try_fold(false, set)
        };
        let set = std::thread::scope(|scope| scope.spawn(as_its_user).join());
        set.ok().context("a thread has panicked")?.context("cannot set a limit")
    }

    pub fn kill(&self, is_meant: impl Fn(Role) -> bool) -> Result<()> {
        within(PATIENCE, || {
            let mut victims = self.processes();
            victims.retain(|process| is_meant(process.role()));
            victims.sort_by_key(Process::role);
            victims.iter().for_each(|process| process.signal(Signal::KILL));
            ensure!(victims.is_empty(), "these do not die: {victims:?}");
            Ok(())
        })
    }

    /// Ends all its processes as if at one instant: none gets to see another die.
    pub fn halt(&self) -> Result<()> {
        let mut signalled = Vec::new();
        loop {
            let mut moving = self.processes();
            moving.retain(|process| !signalled.contains(&process.pid));
            moving.iter().for_each(|process| process.signal(Signal::STOP));
            if moving.is_empty() {
                return self.kill(|_| true);
            }
            signalled.extend(moving.iter().map(|process| process.pid));
        }
    }
}
