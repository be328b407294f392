//! What a tree hears and what it decides, in a form for programs and in a form for people.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::declaration::{Declaration, Invalid};
use crate::exit::{End, Exit, Fault};
use crate::gave_up::GaveUp;
use crate::identity::Incarnation;

/// Something that has happened to a tree, or is asked of it. A child is named by its path, as in `app/db`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Event {
    /// Start the root.
    Boot,
    /// Stop everything, in order.
    Shutdown,
    /// Kill everything, at once.
    Kill,
    /// Time has passed.
    Tick,
    /// A worker has become ready.
    Ready(Incarnation),
    /// A worker has sent a keep-alive.
    Alive(Incarnation),
    /// A worker is gone, with all that it held. Each start must be followed by this, once.
    Exited(Incarnation, Exit),
    /// Give this supervisor another child, after its others.
    Add(Arc<str>, Declaration),
    /// Stop this child, and forget it.
    Remove(Arc<str>),
    /// Stop this child, and hold it down.
    Stop(Arc<str>),
    /// Start this child, unless it is up.
    Start(Arc<str>),
    /// Stop this child if it is up, and start it.
    Restart(Arc<str>),
    /// Have this dynamic supervisor start one more child.
    StartDynamic(Arc<str>),
    /// Stop and forget a dynamic child, if this is still its current incarnation.
    StopDynamic(Incarnation),
    /// Give the whole tree another shape and other policies, without stopping anything. A child whose path stays goes
    /// on as it stands, but under a new id: [find](crate::Fold::find) it again. A live one that is not to stay must
    /// have been removed first, and no dynamic child stays.
    Redeclare(Declaration),
}

/// One thing that a tree has decided about one child.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The child's latest incarnation, which for a start is the new one.
    pub child: Incarnation,
    /// The child's path.
    pub path: Arc<str>,
    /// What was decided.
    pub action: Action,
}

/// What was decided. The first three are orders for a worker's medium, and the rest say why.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// Start this worker.
    Start,
    /// Ask this worker to stop.
    Stop,
    /// End this worker by force.
    Kill,

    /// It counts as started.
    Ready,
    /// It has missed a deadline. It is stopped, and has failed whatever its exit.
    Blame(Fault),
    /// It is gone, and as its supervisor wanted that, no policy applies.
    Stopped,
    /// Its exit calls for a restart, which counts toward the intensity.
    Restart,
    /// It is stopped, if it is up, and started again because of a sibling.
    RestartWithGroup,
    /// Its restart waits this long.
    BackOff(Duration),
    /// It is not restarted.
    LeaveDown,
    /// It stays down until it is started by hand.
    Hold,
    /// It is started, on request, as soon as it is down and its turn has come.
    Revive,
    /// It is in the tree now.
    Added,
    /// It is no longer in the tree.
    Removed,

    /// This supervisor begins to start its children.
    Boot,
    /// This supervisor has been asked to stop, and begins to stop its children.
    WindDown,
    /// This supervisor's significant children have finished, and it begins to stop the others.
    AutoShutdown,
    /// This supervisor has passed its intensity, and begins to stop its children.
    GiveUp(GaveUp),
    /// This supervisor has passed its intensity. It stops its children, and starts them this long afterwards.
    CoolDown(Duration),
    /// This supervisor has ended, and everything under it is gone.
    Ended(Result<End, GaveUp>),
}

/// Why an event or a request has changed nothing.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Refusal {
    /// It is about an incarnation that is over, or repeats what is known.
    #[error("stale")]
    Stale,
    /// The declaration contradicts itself, or the supervisor that it was to join.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// No medium is bound to a port that this child needs.
    #[error("{path} runs on the port {port:?}, which has no driver for its type of program")]
    #[non_exhaustive]
    NoDriver {
        /// The child, or the dynamic supervisor.
        path: Arc<str>,
        /// The port's name.
        port: String,
    },
    /// This child was declared bare, so only the fold can take it.
    #[error("{0} has no program")]
    NoProgram(Arc<str>),
    /// Nothing has this path.
    #[error("there is no child {0:?}; a path starts with the root's name, as in \"app/db\"")]
    NoSuchChild(Arc<str>),
    /// This is the root, which has no supervisor to stop or start it.
    #[error("{0} is the root; shut the tree down instead")]
    IsRoot(Arc<str>),
    /// This is a worker, and takes no children.
    #[error("{0} is not a supervisor")]
    NotSupervisor(Arc<str>),
    /// This is not a dynamic supervisor.
    #[error("{0} is not a dynamic supervisor")]
    NotDynamic(Arc<str>),
    /// This dynamic supervisor has declared another port.
    #[error("the children of {0} run on another port")]
    WrongPort(Arc<str>),
    /// This dynamic supervisor is at its ceiling.
    #[error("{0} has as many children as its ceiling allows")]
    Full(Arc<str>),
    /// This dynamic supervisor is not running, or this child will not be unless it is asked to.
    #[error("{0} is not running")]
    NotRunning(Arc<str>),
    /// This child is live, and is being removed or has no place in the new declaration.
    #[error("{0} must be gone first")]
    InTheWay(Arc<str>),
    /// The tree has ended, or is about to.
    #[error("the tree is shut down")]
    ShutDown,
    /// The tree has given up.
    #[error(transparent)]
    GaveUp(GaveUp),
}

impl Refusal {
    pub(crate) fn after(end: &Result<End, GaveUp>) -> Self {
        end.clone().map_or_else(Self::GaveUp, |_| Self::ShutDown)
    }
}

/// An event, and all that was decided because of it.
///
/// It prints as one line:
///
/// ```text
/// app/db#1 failed: connection reset -> restart app/db; restart app/http with it; stop app/http#1
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The time that the fold was given. A running tree's is [`Control::elapsed`](crate::Control::elapsed).
    pub at: Duration,
    /// What happened.
    pub event: Event,
    /// The path of the child that the event names, if there is one.
    pub path: Option<Arc<str>>,
    /// In the order in which they are to be carried out.
    pub decisions: Vec<Decision>,
    /// If there is one, there are no decisions.
    pub refusal: Option<Refusal>,
}

impl Step {
    /// The event in words: what the step prints before its arrow.
    pub fn describe_event(&self) -> impl fmt::Display {
        fmt::from_fn(|f| self.write_event(f))
    }

    fn write_event(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |child: &Incarnation| match &self.path {
            Some(path) => format!("{path}#{}", child.generation),
            None => format!("child {}#{}", child.id, child.generation),
        };
        match &self.event {
            Event::Boot => f.write_str("asked to boot"),
            Event::Shutdown => f.write_str("asked to shut down"),
            Event::Kill => f.write_str("asked to kill everything"),
            Event::Tick => f.write_str("time passed"),
            Event::Ready(child) => write!(f, "{} reported ready", name(child)),
            Event::Alive(child) => write!(f, "{} sent a keep-alive", name(child)),
            Event::Exited(child, exit) => write!(f, "{} {exit}", name(child)),
            Event::Add(parent, _) => write!(f, "asked to add to {parent}"),
            Event::Remove(path) => write!(f, "asked to remove {path}"),
            Event::Stop(path) => write!(f, "asked to stop {path}"),
            Event::Start(path) => write!(f, "asked to start {path}"),
            Event::Restart(path) => write!(f, "asked to restart {path}"),
            Event::Redeclare(_) => f.write_str("asked to take a new shape"),
            Event::StartDynamic(parent) => write!(f, "asked for a child of {parent}"),
            Event::StopDynamic(child) => write!(f, "asked to stop {}", name(child)),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_event(f)?;
        match (&self.refusal, self.decisions.split_first()) {
            (Some(Refusal::Stale), _) => f.write_str(" -> stale"),
            (Some(refusal), _) => write!(f, " -> refused: {refusal}"),
            (None, None) => Ok(()),
            (None, Some((first, rest))) => {
                write!(f, " -> {first}")?;
                rest.iter().try_for_each(|decision| write!(f, "; {decision}"))
            }
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, generation) = (&self.path, self.child.generation);
        match &self.action {
            Action::Start => write!(f, "start {path}#{generation}"),
            Action::Stop => write!(f, "stop {path}#{generation}"),
            Action::Kill => write!(f, "kill {path}#{generation}"),
            Action::Ready => write!(f, "{path} is up"),
            Action::Blame(fault) => write!(f, "blame {path}: {fault}"),
            Action::Stopped => write!(f, "{path} is down"),
            Action::Restart => write!(f, "restart {path}"),
            Action::RestartWithGroup => write!(f, "restart {path} with it"),
            Action::BackOff(delay) => write!(f, "back {path} off for {delay:?}"),
            Action::LeaveDown => write!(f, "leave {path} down"),
            Action::Hold => write!(f, "hold {path} down"),
            Action::Revive => write!(f, "bring {path} back"),
            Action::Added => write!(f, "add {path}"),
            Action::Removed => write!(f, "forget {path}"),
            Action::Boot => write!(f, "boot {path}"),
            Action::WindDown => write!(f, "wind {path} down"),
            Action::AutoShutdown => write!(f, "shut {path} down, as its work is done"),
            Action::GiveUp(gave_up) => write!(f, "{path} gives up after {}", gave_up.intensity()),
            Action::CoolDown(wait) => write!(f, "{path} cools down for {wait:?}"),
            Action::Ended(_) => write!(f, "{path} has ended"),
        }
    }
}
