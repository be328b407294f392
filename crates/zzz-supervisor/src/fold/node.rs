//! What is remembered about one child. These types are the serialised format.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::exit::{End, Exit, Fault};
use crate::gave_up::GaveUp;
use crate::identity::{Id, Incarnation};
use crate::policy::{Policy, Rules, Strategy};
use crate::status::{Phase, Standing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub path: Arc<str>,
    /// None for the root.
    pub parent: Option<Id>,
    pub policy: Arc<Policy>,
    pub generation: u64,
    pub stage: Stage,
    pub since: Duration,
    pub wish: Wish,
    /// It is live, and its supervisor is stopping it as one of a group. It is asked when its turn comes.
    pub is_doomed: bool,
    /// Restarts in a row, with no healthy run between them.
    pub streak: u32,
    pub restarts: u64,
    /// The deadline that it is being stopped for.
    pub blame: Option<Box<Fault>>,
    pub last_exit: Option<Exit>,
    /// None for a worker.
    pub family: Option<Box<Family>>,
    /// In a row. They are counted only where they are limited.
    pub failed_starts: u32,
    /// It has been asked to start, and has not got there yet. Those asked after it in order wait for it.
    pub is_in_line: bool,
}

/// Each `until` is when a tick moves it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Stopped,
    Finished,
    Waiting,
    BackingOff { until: Duration },
    Starting { until: Option<Duration> },
    Running { until: Option<Duration> },
    Stopping { until: Option<Duration> },
    Killed,
}

impl Stage {
    pub fn is_live(self) -> bool {
        self.is_unasked() || matches!(self, Self::Stopping { .. } | Self::Killed)
    }

    /// Live, and not yet told to stop.
    pub fn is_unasked(self) -> bool {
        matches!(self, Self::Starting { .. } | Self::Running { .. })
    }

    pub fn is_due_to_start(self) -> bool {
        matches!(self, Self::Waiting | Self::BackingOff { .. })
    }
}

/// What has been asked for by hand. It comes before any policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wish {
    /// Nothing.
    Supervise,
    Hold,
    /// Start it once this incarnation has ended.
    Restart,
    /// Forget it once this incarnation has ended.
    Remove,
}

/// What a supervisor has besides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Family {
    pub rules: Rules,
    pub mode: Mode,
    /// The times of the restarts that still count, oldest first.
    pub recent: VecDeque<Duration>,
    #[serde(skip)]
    pub roster: Roster,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Down,
    Booting,
    Watching,
    /// The wait begins once its children are gone.
    CoolingDown {
        until: Option<Duration>,
    },
    Ending(Result<End, GaveUp>),
}

impl Mode {
    /// Whether a child that is wanted will be started without the supervisor itself being restarted.
    pub fn has_future(&self) -> bool {
        !matches!(self, Self::Down | Self::Ending(_))
    }
}

/// A supervisor's children, sorted by what they need, so that no common step has to look at them all.
/// Siblings are in the order of their ids.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub all: BTreeSet<Id>,
    pub waiting: BTreeSet<Id>,
    /// Those on their way up or down, for which later siblings wait.
    pub unsettled: BTreeSet<Id>,
    pub doomed: BTreeSet<Id>,
    pub doomed_unasked: BTreeSet<Id>,
    /// The significant ones that have yet to finish.
    pub unfinished: BTreeSet<Id>,
    /// Those of the unsettled that are in line. They are not among the waiting.
    pub line: BTreeSet<Id>,
}

impl Family {
    /// One-for-one children depend on each other only at boot and when they are asked to start, so a slow one holds up
    /// no later restart.
    pub fn takes_turns(&self) -> bool {
        !self.rules.start_together && (matches!(self.mode, Mode::Booting) || self.rules.strategy != Strategy::OneForOne)
    }
}

impl Node {
    pub fn new(path: Arc<str>, parent: Option<Id>, policy: Arc<Policy>, rules: Option<Rules>, now: Duration) -> Self {
        let family = |rules| Family { rules, mode: Mode::Down, recent: VecDeque::new(), roster: Roster::default() };
        Self {
            path,
            parent,
            wish: if policy.held { Wish::Hold } else { Wish::Supervise },
            policy,
            generation: 0,
            stage: Stage::Stopped,
            since: now,
            is_doomed: false,
            streak: 0,
            restarts: 0,
            blame: None,
            last_exit: None,
            family: rules.map(family).map(Box::new),
            failed_starts: 0,
            is_in_line: false,
        }
    }

    pub fn mode(&self) -> Option<&Mode> {
        self.family.as_ref().map(|family| &family.mode)
    }

    pub fn phase(&self) -> Phase {
        match (self.stage, self.mode()) {
            (Stage::Stopped, _) if self.wish == Wish::Hold => Phase::Held,
            (Stage::Stopped, _) => Phase::Stopped,
            (Stage::Finished, _) => Phase::Finished,
            (Stage::Waiting, _) => Phase::Waiting,
            (Stage::BackingOff { .. }, _) => Phase::BackingOff,
            (Stage::Killed, _) => Phase::Killing,
            (Stage::Stopping { .. }, _) | (_, Some(Mode::Ending(_))) => Phase::Stopping,
            (_, Some(Mode::CoolingDown { .. })) => Phase::CoolingDown,
            (Stage::Starting { .. }, _) | (_, Some(Mode::Booting)) => Phase::Starting,
            (Stage::Running { .. }, _) => Phase::Running,
        }
    }

    pub fn standing(&self, id: Id) -> Standing {
        Standing {
            path: Arc::clone(&self.path),
            incarnation: Incarnation { id, generation: self.generation },
            is_supervisor: self.family.is_some(),
            phase: self.phase(),
            since: self.since,
            until: match (self.stage, self.mode()) {
                (_, Some(Mode::CoolingDown { until })) => *until,
                (Stage::BackingOff { until }, _) => Some(until),
                (Stage::Starting { until } | Stage::Running { until } | Stage::Stopping { until }, _) => until,
                _ => None,
            },
            restarts: self.restarts,
            last_exit: self.last_exit.clone(),
        }
    }
}
