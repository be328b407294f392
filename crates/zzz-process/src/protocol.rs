//! What a daemon and a keeper say to each other: MessagePack with named fields, each message after its length.
//!
//! An [`Order`] goes only to a keeper of the same build. Everything else is also spoken to the keepers of older
//! builds, so it may gain fields that have defaults, and must lose none.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::fence::Fence;
use crate::identity::Process;
use crate::monitor::{Breach, Check};
use crate::priority::Priority;
use crate::service::{Probe, Service};
use crate::watch::{Intent, Rules};

pub(crate) const VERSION: u32 = 1;

/// One attempt to run.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Made if it is missing.
    #[serde(with = "path_as_bytes")]
    pub folder: PathBuf,
    /// Names this start. Each later one in the same folder has a higher number.
    pub generation: u64,
    pub attempt: u32,
    /// The names and contents of files that describe the work, to be left in the folder.
    pub description: Vec<(String, ByteBuf)>,
    /// If it is a part of something larger, how many folders deep it lies in that. Its end is then synced before it is told.
    pub depth: Option<usize>,
    pub sharing: Option<Sharing>,
    pub program: Program,
    pub rules: Rules,
    pub oversight: Oversight,
    pub max_output: u64,
}

/// What a keeper looks out for, beyond the [`Rules`].
#[derive(Default, Serialize, Deserialize)]
pub struct Oversight {
    pub checks: Vec<Check>,
    /// With the pause between its tries.
    pub health: Option<(Probe, Duration)>,
    pub service: Option<Box<Service>>,
    /// For work that another node would take over.
    pub fence: Option<Fence>,
}

/// For work that another user may take part in. All of them can read its logs.
#[derive(Serialize, Deserialize)]
pub struct Sharing {
    /// Folders that are to be the program's user's.
    pub own: Vec<ByteBuf>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Program {
    pub argv: Vec<ByteBuf>,
    pub cwd: ByteBuf,
    /// Each variable is `NAME=value` and a NUL. The files override `inherited_env`, and `env` overrides both.
    pub inherited_env: ByteBuf,
    pub env_files: Vec<ByteBuf>,
    pub env: ByteBuf,
    pub stdin: ByteBuf,
    pub umask: u32,
    pub open_files: u64,
    pub priority: Priority,
    /// A name or a number, and perhaps a colon and a group.
    pub user: Option<String>,
    /// A folder that another user could not reach by its path. Arguments and values of `env` that start with that
    /// path are given one that works.
    pub door: Option<ByteBuf>,
}

#[derive(Serialize, Deserialize)]
pub enum ToKeeper {
    /// Also a release of the attempt before.
    Order(Box<Order>),
    Want(Intent),
    /// The ending is committed.
    Release,
    /// The one order of a keeper that is tied to its connection.
    Tied(Box<(Program, Rules)>),
    /// The [deposits](Status::deposits) up to this number are in the ledger.
    Stored(u64),
}

#[derive(Serialize, Deserialize)]
pub enum FromKeeper {
    /// The first message on each connection.
    Hello {
        version: u32,
        #[serde(default)]
        keeper: Option<Process>,
    },
    Running(Status),
    Ended(Ending),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Of the main process.
    pub pid: i32,
    /// The last intent that the keeper has acted on.
    pub obeyed: Intent,
    /// With `pid`, the main process for certain.
    #[serde(default)]
    pub started: u64,
    #[serde(default)]
    pub is_ready: bool,
    /// Why its latest probe failed, if it did.
    #[serde(default)]
    pub trouble: Option<String>,
    /// What it last said of itself.
    #[serde(default)]
    pub says: Option<String>,
    #[serde(default)]
    pub keeper: Option<Process>,
    /// As of the latest sample.
    #[serde(default)]
    pub usage: Usage,
    #[serde(default)]
    pub breaches: Vec<Breach>,
    /// When a check froze it, on the machine's monotonic clock. Only [`Intent::Freeze`] hands it back to the daemon.
    #[serde(default)]
    pub(crate) held_since: Option<Duration>,
    /// What its processes are waiting to have [stored](crate::notify::deposit) in the ledger, each with a rising number.
    #[serde(default)]
    pub deposits: Vec<(u64, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory: u64,
}

impl Status {
    /// If a check has frozen it.
    pub fn held_for(&self) -> Option<Duration> {
        self.held_since.map(|since| monotonic().saturating_sub(since))
    }

    /// To the main process, unless that has gone.
    pub fn signal(&self, signal: i32) {
        Process { pid: self.pid, started: self.started }.signal(crate::sys::signal(signal));
    }

    /// To every thread of its tree.
    pub fn give(&self, priority: Priority) -> io::Result<()> {
        let keeper = || self.keeper.filter(|keeper| keeper.is_alive());
        priority.give_to(|| keeper().map(|keeper| crate::tree::children_of_keeper(keeper.pid)).unwrap_or_default())
    }
}

/// How an attempt ended. By then, all its processes are gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// Microseconds since 1970.
    pub at: i64,
    pub outcome: Outcome,
    pub leftovers: u32,
    pub output_lost: u64,
    #[serde(default)]
    pub was_ready: bool,
    #[serde(default)]
    pub usage: Usage,
    #[serde(default)]
    pub says: Option<String>,
    /// Those that did not stop it.
    #[serde(default)]
    pub breaches: Vec<Breach>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Exited(Exit),
    TimedOut(Duration, Exit),
    Stopped(Exit),
    /// It was stopped for a fault of its own.
    Halted(Halt, Exit),
    /// The order itself was at fault. The code is the one that a shell would give.
    NotRun {
        code: u8,
        reason: String,
    },
    Interrupted(Interruption),
    /// It never ran and never will, through no fault of the order.
    Void(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Halt {
    /// With why its last probe failed.
    NotReady(Duration, Option<String>),
    Breach(Breach),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Code(u8),
    Signal(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interruption {
    KeeperKilled,
    Restart,
    Shutdown,
    RecordDamaged,
    LeaseEnded,
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        let (usage, says, breaches) = Default::default();
        Self { at: wall_micros(), outcome, leftovers: 0, output_lost: 0, was_ready: false, usage, says, breaches }
    }
}

pub fn wall_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
        + crate::trap::number("clock").unwrap_or(0)
}

/// Unlike an `Instant`, this can be told to another process.
pub(crate) fn monotonic() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap_or_default()
}

pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    rmp_serde::encode::write_named(&mut frame, message).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// Takes the first message out of `received`, if all of it is there.
pub fn unframe<T: DeserializeOwned>(received: &mut Vec<u8>) -> io::Result<Option<T>> {
    let Some((length, rest)) = received.split_first_chunk() else { return Ok(None) };
    let Some((body, later)) = rest.split_at_checked(u32::from_le_bytes(*length) as usize) else { return Ok(None) };
    let message = rmp_serde::from_slice(body).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    *received = later.to_vec();
    Ok(Some(message))
}

/// serde's own way with paths fails on those that are not UTF-8.
pub(crate) mod path_as_bytes {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    pub fn serialize<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        serde_bytes::deserialize(deserializer).map(|bytes| OsString::from_vec(bytes).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_still_spoken() {
        assert_eq!(frame(&ToKeeper::Want(Intent::Stop)).unwrap(), b"\x0b\0\0\0\x81\xa4Want\xa4Stop");
        assert_eq!(frame(&ToKeeper::Release).unwrap(), b"\x08\0\0\0\xa7Release");

        let ended =
            b"\x81\xa5Ended\x84\xa2at\x05\xa7outcome\x81\xa6exited\x81\xa4code\x07\xa9leftovers\x01\xaboutput_lost\0";
        let mut received = [&(ended.len() as u32).to_le_bytes()[..], ended, b"\x01"].concat();
        let Some(FromKeeper::Ended(ending)) = unframe(&mut received).unwrap() else { panic!("not an ending") };
        assert_eq!(ending, Ending { at: 5, leftovers: 1, ..Outcome::Exited(Exit::Code(7)).into() });
        assert!(unframe::<FromKeeper>(&mut received).unwrap().is_none());
    }
}
