//! A disk that fails now and then: strace answers some of a process's calls with an error, and does not make them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};

use super::Kind;
use crate::machine::Machine;
use crate::processes::{Process, Role};
use crate::stage::within;

const SYNCS: &str = "fsync,fdatasync,syncfs";
const WRITES: &str = "pwrite64,ftruncate,fallocate,/^mkdir,/^rename,/^unlink";

pub struct Tracer {
    strace: Child,
    _remarks: BufReader<ChildStderr>,
    log: PathBuf,
}

impl Tracer {
    pub fn attach(
        machine: &Machine,
        victim: &Process,
        kind: Kind,
        random: &mut Rng,
        announce: impl Fn(String) -> Result<()>,
    ) -> Result<Self> {
        let calls = match (kind, victim.role()) {
            (Kind::FailingSyncs, _) => SYNCS.into(),
            (_, Role::Keeper) => format!("{WRITES},write"),
            // Most of the daemon's plain writes only wake its threads, and no disk can fail those.
            _ => WRITES.into(),
        };
        let error = if random.bool() { "EIO" } else { "ENOSPC" };
        let failure = format!("inject={calls}:error={error}:when={}+{}", random.u8(1..4), random.u8(1..8));
        announce(format!("{:?} {failure}", victim.role()))?;
        let log = machine.folder.join(format!("strace-{}", random.u64(..)));
        let mut strace = Command::new("strace");
        strace.args(["--follow-forks", "--detach-on=execve", "--failed-only", "-e", &format!("trace={calls}")]);
        strace.args(["-e", &failure, "--attach", &victim.pid.to_string(), "--output"]).arg(&log);
        let mut strace = strace.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().context("cannot run strace")?;
        // Its first line says that it has attached, or why not.
        let mut remarks = BufReader::new(strace.stderr.take().context("strace has no stderr")?);
        remarks.read_line(&mut String::new())?;
        Ok(Self { strace, _remarks: remarks, log })
    }

    /// Says whether any call was failed.
    pub fn detach(mut self) -> Result<bool> {
        kill_process(Pid::from_child(&self.strace), Signal::TERM)?;
        // It can wait for ever for a thread of a process that has been killed.
        if within(Duration::from_secs(5), || self.strace.try_wait()?.context("it is attached")).is_err() {
            self.strace.kill()?;
            self.strace.wait()?;
        }
        Ok(fs::read_to_string(&self.log).is_ok_and(|calls| calls.contains("(INJECTED)")))
    }
}
