//! The life cycle of a job, as a pure fold: `(life, event) -> decisions`.
//!
//! It knows of no ledger, process or clock. The daemon runs it, commits the result, and only then acts.

mod event;
mod fold;

use serde::{Deserialize, Serialize};

pub use event::{Decision, Event};

use crate::attempt::Attempt;
use crate::definition::Definition;
use crate::handover::Handover;
use crate::id::JobId;
use crate::policy::GiveUp;
use crate::state::Stage;
use crate::time::{Steady, Time};

/// How many of its latest attempts a job remembers.
pub const HISTORY: usize = 20;

/// Rises with every change to a job. The generation in which an attempt started names that attempt for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation(pub u64);

/// A job's generation, as the high half of its parts' own. It orders their starts by their run records alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Era(pub u32);

impl Era {
    pub fn of_job(Generation(number): Generation) -> Self {
        Self(number as u32)
    }

    pub fn of_part(Generation(number): Generation) -> Self {
        Self((number >> 32) as u32)
    }

    pub(crate) fn first_generation(self) -> Generation {
        Generation(u64::from(self.0) << 32)
    }
}

/// A stretch of time in which nothing written to the home can have been lost: one mount, in one boot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch(pub String);

impl Epoch {
    pub fn is_same_boot(&self, other: &Self) -> bool {
        self.0.split('/').next() == other.0.split('/').next()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub generation: Generation,
    pub phase: Phase,
    /// How many attempts have started.
    pub attempts: u32,
    pub history: Vec<Attempt>,
    /// None until the first start, and again after a retry by hand.
    pub round: Option<Round>,
    /// Whether it may have a directory, which even a void start can leave.
    pub was_ever_claimed: bool,
    /// How its latest rollback went. It stays through a retry, since its folder may still have to be cleared.
    pub rollback: Option<Rollback>,
    /// It has started since it last succeeded or was told to forget, so it may have left work half done.
    pub is_half_done: bool,
    /// When some of its progress was last thrown away on request.
    pub afresh: Era,
    /// For a job that the daemon has added by itself, until the `adding` hooks have let it in.
    pub vetting: Option<Vetting>,
    /// While it is held or is being stopped for that, and once it has moved.
    pub handover: Option<Box<Handover>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Vetting {
    Due,
    /// Completes "hook …".
    Refused(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rollback {
    Succeeded,
    Failed,
    /// It has been started again since.
    Past,
}

/// What is put off until a rollback is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Afterwards {
    handler: bool,
    mail: bool,
    pub forget: bool,
    retry: bool,
}

/// What a job's retries are counted from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub began: Steady,
    pub retries: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Waiting { wait: Wait, paused: bool },
    Running { start: Start, intent: Intent },
    RollingBack { end: End, then: Afterwards },
    Held { from: Box<Phase> },
    Ended { at: Time, end: End },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Slot,
    /// The first of the jobs that it still needs.
    Job(JobId),
    Backoff(Steady),
    /// On the wall clock.
    Time(Time),
    /// For the `adding` hooks.
    Hooks,
}

impl Wait {
    /// What a job waits for first, given the first of the jobs that it still needs.
    pub fn first(definition: &Definition, needs: Option<JobId>, now: Time) -> Self {
        needs
            .map(Self::Job)
            .or(definition.not_before().filter(|&time| time > now).map(Self::Time))
            .unwrap_or(Self::Slot)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub generation: Generation,
    pub at: Time,
    pub epoch: Epoch,
}

/// What is wanted of a running attempt. It is a level, not an edge, so a new daemon can simply say it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    Run,
    Freeze,
    /// Freeze, for the sake of the machine and not on request.
    Yield,
    Cancel,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Succeeded,
    Failed(GiveUp),
    Interrupted(GiveUp),
    Cancelled,
    /// Cancelled, because this job that it needs cannot succeed.
    Stranded(JobId),
    /// Cancelled by an `adding` hook.
    Refused,
    Merged,
    Split,
    Moved,
}

impl End {
    pub fn stage(self) -> Stage {
        match self {
            Self::Succeeded => Stage::Succeeded,
            Self::Failed(_) => Stage::Failed,
            Self::Interrupted(_) => Stage::Interrupted,
            Self::Cancelled | Self::Stranded(_) | Self::Refused => Stage::Cancelled,
            Self::Merged => Stage::Merged,
            Self::Split => Stage::Split,
            Self::Moved => Stage::Moved,
        }
    }
}

impl Life {
    pub fn new(wait: Wait) -> Self {
        let phase = Phase::Waiting { wait, paused: false };
        Self {
            generation: Generation(0),
            phase,
            attempts: 0,
            history: Vec::new(),
            round: None,
            was_ever_claimed: false,
            rollback: None,
            is_half_done: false,
            afresh: Era(0),
            vetting: (wait == Wait::Hooks).then_some(Vetting::Due),
            handover: None,
        }
    }

    pub fn stage(&self) -> Stage {
        match self.phase {
            Phase::Waiting { paused: true, .. } => Stage::Parked,
            Phase::Waiting { wait: Wait::Slot, .. } => Stage::Ready,
            Phase::Waiting { wait: Wait::Job(_), .. } => Stage::Blocked,
            Phase::Waiting { wait: Wait::Backoff(_), .. } => Stage::Delayed,
            Phase::Waiting { wait: Wait::Time(_), .. } => Stage::Timed,
            Phase::Waiting { wait: Wait::Hooks, .. } => Stage::Unvetted,
            Phase::Running { intent: Intent::Freeze, .. } => Stage::Frozen,
            Phase::Running { intent: Intent::Yield, .. } => Stage::Yielded,
            Phase::Running { .. } => Stage::Running,
            Phase::RollingBack { .. } => Stage::RollingBack,
            Phase::Held { .. } => Stage::Held,
            Phase::Ended { end, .. } => end.stage(),
        }
    }

    /// When it should be sent [`Event::Due`].
    pub fn due(&self) -> Option<Steady> {
        match self.phase {
            Phase::Waiting { wait: Wait::Backoff(due), paused: false } => Some(due),
            _ => None,
        }
    }

    /// The same, on the wall clock.
    pub fn time(&self) -> Option<Time> {
        match self.phase {
            Phase::Waiting { wait: Wait::Time(time), paused: false } => Some(time),
            _ => None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Waiting { .. })
    }

    pub fn ended(&self) -> Option<Time> {
        match self.phase {
            Phase::Ended { at, .. } => Some(at),
            _ => None,
        }
    }
}
