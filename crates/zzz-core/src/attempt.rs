//! How one run of a job's command went: the facts, before any policy is applied to them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::monitor::{Breach, Usage};
use crate::signal::Signal;
use crate::time::Time;
use crate::units::{Exactly, Size};
use crate::words::{grouped, spelt};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub started: Time,
    pub report: Report,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub ended: Time,
    pub outcome: Outcome,
    /// Processes that outlived the main one, and were stopped.
    pub leftovers: u32,
    /// Bytes of output that the disk would not take.
    pub output_lost: u64,
    /// For a group: the path of the step that this is about.
    pub step: Option<String>,
    pub saved: Saved,
    pub usage: Usage,
    /// What it last said of itself.
    pub progress: Option<String>,
    /// Those that did not stop it.
    pub breaches: Vec<Breach>,
}

/// What a command had in its directory to go on from, when an attempt did not succeed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    /// Changes with each checkpoint.
    pub checkpoint: Option<u64>,
    pub has_steps: bool,
    /// For a group: a step of it was interrupted, and is not to be run again unasked.
    pub bars_rerun: bool,
}

impl Report {
    pub fn of(ended: Time, outcome: Outcome) -> Self {
        let (saved, usage, progress, breaches) = Default::default();
        Self { ended, outcome, leftovers: 0, output_lost: 0, step: None, saved, usage, progress, breaches }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// It ended by itself.
    Exited(Exit),
    TimedOut(Duration, Exit),
    /// It was stopped because someone asked.
    Stopped(Exit),
    /// The program never ran. The code is the one that a shell would give.
    NotRun {
        code: u8,
        reason: String,
    },
    Interrupted(Interruption),
    /// It was stopped for a fault of its own.
    Halted(Halt, Exit),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Halt {
    /// With why its last probe failed.
    NotReady(Duration, Option<String>),
    Breach(Breach),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(Signal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interruption {
    KeeperKilled,
    Restart,
    Shutdown,
    RecordDamaged,
    LeaseEnded,
    NodeLost,
}

spelt!(Interruption {
    KeeperKilled => "its keeper was killed",
    Restart => "its machine, container or disk went down",
    Shutdown => "zzz was shut down",
    RecordDamaged => "its run record is damaged",
    LeaseEnded => "its node could not renew its lease",
    NodeLost => "its node was lost",
});

impl Outcome {
    pub fn exit(&self) -> Option<Exit> {
        match *self {
            Self::Exited(exit) | Self::TimedOut(_, exit) | Self::Stopped(exit) | Self::Halted(_, exit) => Some(exit),
            Self::NotRun { code, .. } => Some(Exit::Code(code)),
            Self::Interrupted(_) => None,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
        }
    }
}

/// Completes "attempt 2 …".
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.step.iter().try_for_each(|step| write!(f, "ended at step {step}, which "))?;
        match &self.outcome {
            Outcome::Exited(exit) => exit.fmt(f)?,
            Outcome::TimedOut(limit, exit) => write!(f, "reached its timeout of {} and {exit}", Exactly(*limit))?,
            Outcome::Stopped(exit) => write!(f, "was told to stop and {exit}")?,
            Outcome::Halted(Halt::Breach(breach), _) => write!(f, "was {breach}")?,
            Outcome::Halted(Halt::NotReady(limit, why), exit) => {
                let why = why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
                write!(f, "was not ready within {}{why} and {exit}", Exactly(*limit))?;
            }
            Outcome::NotRun { reason, .. } => write!(f, "could not start: {reason}")?,
            Outcome::Interrupted(cause) => write!(f, "was interrupted: {cause}")?,
        }
        self.breaches.iter().try_for_each(|breach| write!(f, " ({breach})"))?;
        match self.leftovers {
            0 => {}
            1 => f.write_str(" (1 leftover process was stopped)")?,
            count => write!(f, " ({} leftover processes were stopped)", grouped(count.into()))?,
        }
        if self.output_lost > 0 {
            write!(f, " ({} of its output could not be written)", Size(self.output_lost))?;
        }
        Ok(())
    }
}
