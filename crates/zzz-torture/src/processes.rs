//! Who is alive, as `/proc` has it.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::machine::Host;
use crate::witness::Part;

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    pub host: Host,
    name: String,
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Daemon,
    Nursery,
    Keeper,
    Client,
    /// A process of a job or a service.
    Kept,
}

/// A witness, or a process that one has left behind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    pub host: Host,
    pub work: String,
    pub job: Option<u64>,
    pub slot: Option<String>,
    pub keeper: i32,
    pub has_left_session: bool,
    /// When it was seen.
    pub has_keeper: bool,
}

impl Process {
    /// None if it is dead, or is no machine's.
    fn of(pid: i32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        let host = Host::of_uid(field("Uid:")?.parse().ok()?)?;
        let (state, words) = (field("State:")?, fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?);
        (!matches!(state, "Z" | "X") || field("Threads:")? != "1").then_some(Self {
            pid,
            parent: field("PPid:")?.parse().ok()?,
            session: field("NSsid:")?.parse().ok()?,
            host,
            name: field("Name:")?.into(),
            words: words.split_terminator('\0').map(String::from).collect(),
        })
    }

    pub fn role(&self) -> Role {
        match self.name.as_str() {
            "zzz-nursery" => Role::Nursery,
            // Between its fork and its exec, a job's process has its keeper's name.
            "zzz-keeper" if self.session == self.pid => Role::Keeper,
            _ if self.words.get(1..3).is_some_and(|words| words == ["daemon", "run"]) => Role::Daemon,
            _ if self.parent == std::process::id() as i32 => Role::Client,
            _ => Role::Kept,
        }
    }

    pub fn handle(&self) -> Option<Pid> {
        Pid::from_raw(self.pid)
    }

    pub fn signal(&self, signal: Signal) {
        let _ = self.handle().map(|pid| kill_process(pid, signal));
    }

    fn presence(&self) -> Option<Presence> {
        let presence = match self.words.as_slice() {
            [_, verb, presence] if verb == "stray" => serde_json::from_str(presence).ok()?,
            [_, verb, part] if verb == "act" => {
                // Those of the other machine's user cannot be read.
                let variables = fs::read_to_string(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
                let job = variables.split('\0').find_map(|it| it.strip_prefix("ZZZ_JOB=")?.parse().ok());
                serde_json::from_str::<Part>(part).ok()?.presence(self.host, job, self.session)
            }
            _ => return None,
        };
        Some(Presence { has_keeper: Self::of(presence.keeper).is_some(), ..presence })
    }
}

/// Of both machines.
pub fn all() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::of(entry.file_name().to_str()?.parse().ok()?))
}

/// Other than this process.
pub fn present() -> impl Iterator<Item = Presence> {
    all().filter(|process| process.pid != std::process::id() as i32).filter_map(|process| process.presence())
}
