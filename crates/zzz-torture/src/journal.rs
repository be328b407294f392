//! What has really happened: one file outside both machines' disks, to which every process appends. Appends are
//! atomic, so an event's place in it is its time.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::faults::Kind;
use crate::machine::Host;
use crate::processes::Presence;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub host: Host,
    #[serde(flatten)]
    pub event: Event,
}

/// `work` is a name that the workload has given to a job, a step, a service or a mail.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// Just before it strikes.
    Fault {
        kind: Kind,
        victim: Option<Victim>,
        how: String,
    },
    /// zzz has changed or thrown away a damaged file, or could not go on after damage.
    Mishandled {
        how: String,
    },
    /// zzz has reported damage, and has then been salvaged.
    Salvaged {
        admitted_lost: Vec<u64>,
    },

    /// Just before zzz is asked.
    Ordered {
        work: String,
        order: Order,
    },
    Acknowledged {
        work: String,
        id: Option<u64>,
    },
    /// zzz has said that it has stopped this work, or else everything.
    Stopped {
        work: Option<String>,
        survivors: Vec<Presence>,
    },

    /// `rivals` were alive then, and are of the same work or have the same slot.
    Began {
        attempt: Attempt,
        keeper: i32,
        scheduled: Option<String>,
        rivals: Vec<Presence>,
    },
    /// Just before it exits, with all its output written.
    Ended {
        attempt: Attempt,
        status: u8,
        lines: u32,
    },
    /// Whether its attachment was there, byte for byte.
    Unloaded {
        attempt: Attempt,
        is_whole: bool,
    },
    /// The lines of its stdin.
    Read {
        attempt: Attempt,
        items: Vec<String>,
    },
    /// `zzz step` has said that this has succeeded, and has printed `result`.
    StepKept {
        work: String,
        result: String,
    },
    CheckpointSaved {
        work: String,
        state: u32,
    },
    CheckpointLoaded {
        work: String,
        state: u32,
    },
    HookTold {
        id: u64,
    },
    MailDelivered {
        work: String,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Victim {
    pub pid: i32,
    pub parent: i32,
}

/// What has been asked for, so far as that says what may happen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// One command that ends by itself.
    Command {
        may_rerun: bool,
    },
    /// One that runs until it is cancelled or timed out.
    Sleeper,
    /// Each of these is to begin only when all before it have succeeded.
    Sequence {
        steps: Vec<String>,
    },
    Mail,
    /// A job whose stdin is its own name. It may be merged and split any number of times before that is read.
    Item,
}

/// As the job's variables have it. A service has no `job`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    pub work: String,
    pub job: Option<u64>,
    pub step: Option<String>,
    pub number: u32,
}

pub struct Journal(File);

impl Journal {
    pub fn create(path: &Path) -> Result<Self> {
        File::create_new(path)?.set_permissions(fs::Permissions::from_mode(0o666))?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(File::options().append(true).open(path)?))
    }

    pub fn note(&self, host: Host, event: Event) -> Result<()> {
        // A kill can cut a write short between two pages, and the next line must not be lost with it.
        let line = format!("\n{}", serde_json::to_string(&Entry { host, event })?);
        ensure!((&self.0).write(line.as_bytes())? == line.len(), "the journal is full");
        Ok(())
    }
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let text = fs::read_to_string(path)?;
    let entries = text.lines().map(serde_json::from_str);
    Ok(entries.filter(|entry| !entry.as_ref().is_err_and(serde_json::Error::is_eof)).collect::<Result<_, _>>()?)
}
