//! How a tree stands at one moment.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::exit::Exit;
use crate::identity::Incarnation;

/// A tree's root and everything under it. It prints as an outline:
///
/// ```text
/// app: running
///   db: running, restarts: 1, last failed: connection reset
///   http: starting
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The supervisor at the top, whose phase is the tree's.
    pub root: Standing,
    /// At every depth, in the order of declaration, with each supervisor before its own children.
    pub children: Vec<Standing>,
}

impl Status {
    /// The one with this path, if there is one. That can be the root.
    pub fn child(&self, path: &str) -> Option<&Standing> {
        self.all().find(|child| *child.path == *path)
    }

    fn all(&self) -> impl Iterator<Item = &Standing> {
        std::iter::once(&self.root).chain(&self.children)
    }
}

/// How one worker or supervisor stands.
///
/// Its times are on the clock that the fold is given. A running tree's is [`Control::elapsed`](crate::Control::elapsed).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Standing {
    /// The names from the root down to it, as in `app/db`.
    pub path: Arc<str>,
    /// Its latest, with generation 0 if it has never been started.
    pub incarnation: Incarnation,
    /// Otherwise it is a worker.
    pub is_supervisor: bool,
    /// What it is doing.
    pub phase: Phase,
    /// When it was last started, became ready, was told to stop, or went down.
    pub since: Duration,
    /// When its backoff, its cool-down or its present time limit is over.
    pub until: Option<Duration>,
    /// How many of its own exits have led to a restart.
    pub restarts: u64,
    /// How its last incarnation ended.
    pub last_exit: Option<Exit>,
}

/// Whether it is worth waiting for a child: see [`Fold::readiness`](crate::Fold::readiness).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// It is ready, or has finished normally.
    Ready,
    /// It is on its way, perhaps through a restart.
    Pending,
    /// It will not be ready unless something is asked for, or it has been forgotten.
    Down,
}

/// What a worker or a supervisor is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Phase {
    /// Down, because its supervisor is. A root is so before its boot and after its end.
    Stopped,
    /// Down, because it was stopped by hand.
    Held,
    /// Down, after an exit that needed no restart.
    Finished,
    /// Down, until its turn comes.
    Waiting,
    /// Down, until its backoff is over.
    BackingOff,
    /// Started, and not yet ready.
    Starting,
    /// Ready.
    Running,
    /// A supervisor that will start its children again after its cool-down.
    CoolingDown,
    /// Asked to stop, or a supervisor that has decided to.
    Stopping,
    /// Ordered to be killed, and not yet gone.
    Killing,
}

impl Phase {
    /// Whether there is an incarnation that has been started and has not ended.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::CoolingDown | Self::Stopping | Self::Killing)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stopped => "stopped",
            Self::Held => "held",
            Self::Finished => "finished",
            Self::Waiting => "waiting",
            Self::BackingOff => "backing off",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::CoolingDown => "cooling down",
            Self::Stopping => "stopping",
            Self::Killing => "being killed",
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Standing { path, phase, restarts, last_exit, .. } in self.all() {
            let (depth, name) = path.split('/').enumerate().last().unwrap_or_default();
            write!(f, "{}{name}: {phase}", "  ".repeat(depth))?;
            if *restarts > 0 {
                write!(f, ", restarts: {restarts}")?;
            }
            match last_exit {
                Some(exit @ Exit::Abnormal(_)) => writeln!(f, ", last {exit}")?,
                _ => writeln!(f)?,
            }
        }
        Ok(())
    }
}
