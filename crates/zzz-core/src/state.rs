//! Where a job stands, in one word: as users see it, and in the finer grain that a ledger sorts by.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words::spelt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Waiting,
    Running,
    Paused,
    RollingBack,
    Held,
    Succeeded,
    Failed,
    Cancelled,
    Interrupted,
    Merged,
    Split,
    Moved,
}

spelt!(State {
    Waiting => "waiting",
    Running => "running",
    Paused => "paused",
    RollingBack => "rolling-back",
    Held => "held",
    Succeeded => "succeeded",
    Failed => "failed",
    Cancelled => "cancelled",
    Interrupted => "interrupted",
    Merged => "merged",
    Split => "split",
    Moved => "moved",
});

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running | Self::Paused | Self::RollingBack | Self::Held)
    }
}

/// Ledgers store these numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    /// Lacks only a slot.
    Ready = 0,
    Blocked = 1,
    Delayed = 2,
    /// Paused with no processes.
    Parked = 3,
    Running = 4,
    /// Paused while running. It keeps its slot.
    Frozen = 5,
    /// Waits for a time on the wall clock.
    Timed = 6,
    /// It holds a slot.
    RollingBack = 7,
    /// Frozen by its queue, until the machine is less busy. It keeps its slot.
    Yielded = 8,
    /// Waits for the `adding` hooks.
    Unvetted = 9,
    /// In a hand-over, so another home may have it.
    Held = 10,
    Succeeded = 16,
    Failed = 17,
    Cancelled = 18,
    Interrupted = 19,
    Merged = 20,
    Split = 21,
    Moved = 22,
}

impl Stage {
    pub const ALL: [Self; 18] = {
        use Stage::*;
        [
            Ready,
            Blocked,
            Delayed,
            Parked,
            Running,
            Frozen,
            Timed,
            RollingBack,
            Yielded,
            Unvetted,
            Held,
            Succeeded,
            Failed,
            Cancelled,
            Interrupted,
            Merged,
            Split,
            Moved,
        ]
    };
    pub const WITH_PROCESSES: [Self; 4] = [Self::Running, Self::Frozen, Self::RollingBack, Self::Yielded];
    pub const UNENDED: [Self; 11] = [
        Self::Ready,
        Self::Blocked,
        Self::Delayed,
        Self::Parked,
        Self::Running,
        Self::Frozen,
        Self::Timed,
        Self::RollingBack,
        Self::Yielded,
        Self::Unvetted,
        Self::Held,
    ];
    pub const ENDED: [Self; 7] =
        [Self::Succeeded, Self::Failed, Self::Cancelled, Self::Interrupted, Self::Merged, Self::Split, Self::Moved];
    /// Its work has gone to its heirs.
    pub const HANDED_ON: [Self; 2] = [Self::Merged, Self::Split];

    pub fn state(self) -> State {
        match self {
            Self::Ready | Self::Blocked | Self::Delayed | Self::Timed | Self::Unvetted => State::Waiting,
            Self::Parked | Self::Frozen | Self::Yielded => State::Paused,
            Self::Running => State::Running,
            Self::RollingBack => State::RollingBack,
            Self::Succeeded => State::Succeeded,
            Self::Failed => State::Failed,
            Self::Cancelled => State::Cancelled,
            Self::Interrupted => State::Interrupted,
            Self::Merged => State::Merged,
            Self::Split => State::Split,
            Self::Held => State::Held,
            Self::Moved => State::Moved,
        }
    }

    pub fn has_ended(self) -> bool {
        self.state().has_ended()
    }

    /// Whether it has ended with its work undone, and still its own.
    pub fn is_dead_end(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled | Self::Interrupted)
    }
}
