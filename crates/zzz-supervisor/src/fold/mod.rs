//! Every decision that a tree makes, as a pure function of its state, an event and the time.
//!
//! It must not know of media, clocks or runtimes.

// `exits` says what should come of an exit, `requests` what should come of a request, and `order` brings it about one
// child at a time. One fold holds the whole tree, so no message is ever in flight between two of its supervisors.
mod exits;
mod node;
mod nodes;
mod order;
mod redeclare;
mod requests;
mod saved;

use std::sync::Arc;
use std::time::Duration;

use crate::declaration::{Declaration, Invalid};
use crate::exit::{End, Exit, Fault};
use crate::gave_up::GaveUp;
use crate::identity::{Id, Incarnation};
use crate::status::{Phase, Readiness, Standing, Status};
use crate::step::{Action, Decision, Event, Refusal, Step};
use node::{Mode, Node, Stage, Wish};
use nodes::{Alarm, Nodes};

/// The state of a whole tree, and every decision that it makes, as a pure function of that, an event and the time.
///
/// The fold starts nothing, reads no clock and needs no runtime. [`Tree`](crate::Tree) is a thin shell around it, and
/// you can write another: give it each [`Event`], carry out each [`Action::Start`], [`Action::Stop`] and
/// [`Action::Kill`], and send it an [`Event::Tick`] at its [`deadline`](Fold::deadline).
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::{Child, Event, Exit, Fold, Supervisor};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut fold = Fold::new(Supervisor::new("app").child(Child::bare("db")))?;
/// let boot = fold.step(Event::Boot, Duration::ZERO);
/// assert_eq!(boot.to_string(), "asked to boot -> boot app; start app/db#1");
/// let db = boot.decisions[1].child;
///
/// // Another process can take over from here.
/// let mut fold: Fold = serde_json::from_str(&serde_json::to_string(&fold)?)?;
///
/// let crash = Event::Exited(db, Exit::error("disk full"));
/// let step = fold.step(crash.clone(), Duration::from_secs(1));
/// assert_eq!(step.to_string(), "app/db#1 failed: disk full -> restart app/db; start app/db#2");
/// assert_eq!(fold.step(crash, Duration::from_secs(2)).to_string(), "app/db#1 failed: disk full -> stale");
/// # Ok(()) }
/// ```
///
/// It can be serialised after any step, and every later version of this crate will resume it. To take over, look up
/// the live workers in its [`status`](Self::status), report the exits that it has missed, and go on with the same clock.
/// A state that is damaged, or in a newer format, is an error when it is deserialised.
#[derive(Clone, Debug)]
pub struct Fold {
    nodes: Nodes,
    next_id: u64,
    end: Option<Result<End, GaveUp>>,
    /// The rest is for the step under way.
    now: Duration,
    decisions: Vec<Decision>,
    /// Supervisors that may now have a child to start or stop.
    to_settle: Vec<Id>,
}

impl Fold {
    /// A tree that is waiting for [`Event::Boot`].
    ///
    /// # Errors
    /// If the declaration contradicts itself anywhere, or is that of a worker.
    pub fn new(root: impl Into<Declaration>) -> Result<Self, Invalid> {
        let root = root.into();
        let mut fold = Self::resume(Nodes::default(), 0, None);
        fold.graft(None, &root, root.check(None)?);
        fold.decisions = Vec::new();
        Ok(fold)
    }

    fn resume(nodes: Nodes, next_id: u64, end: Option<Result<End, GaveUp>>) -> Self {
        Self { nodes, next_id, end, now: Duration::ZERO, decisions: Vec::new(), to_settle: Vec::new() }
    }

    /// Decides what comes of `event`. `now` is from any clock that does not go back.
    ///
    /// Its cost grows with the number of decisions, and only by a logarithm with the size of the tree.
    pub fn step(&mut self, event: Event, now: Duration) -> Step {
        self.now = now;
        let path = match &event {
            Event::Boot | Event::Shutdown | Event::Kill | Event::Tick | Event::Redeclare(_) => None,
            Event::Ready(child) | Event::Alive(child) | Event::Exited(child, _) | Event::StopDynamic(child) => {
                self.nodes.get(child.id).map(|node| &node.path)
            }
            Event::Add(path, _) | Event::StartDynamic(path) => Some(path),
            Event::Remove(path) | Event::Stop(path) | Event::Start(path) | Event::Restart(path) => Some(path),
        };
        let path = path.cloned();
        let refusal = self.hear(&event).err();
        while let Some(supervisor) = self.to_settle.pop() {
            self.settle(supervisor);
        }
        Step { at: now, event, path, decisions: std::mem::take(&mut self.decisions), refusal }
    }

    /// When an [`Event::Tick`] will next decide something.
    pub fn deadline(&self) -> Option<Duration> {
        self.nodes.next_alarm().map(|(at, ..)| at)
    }

    /// How the root ended, once it has. By then no worker is live.
    pub fn end(&self) -> Option<&Result<End, GaveUp>> {
        self.end.as_ref()
    }

    /// How everything stands.
    pub fn status(&self) -> Status {
        let children = self.nodes.subtree(Id::ROOT).skip(1).map(|id| self.nodes[id].standing(id)).collect();
        Status { root: self.nodes[Id::ROOT].standing(Id::ROOT), children }
    }

    /// The id of the child with this path, as in `app/db`.
    pub fn find(&self, path: &str) -> Option<Id> {
        self.nodes.find(path)
    }

    /// How one child stands, unless it has been forgotten.
    pub fn child(&self, id: Id) -> Option<Standing> {
        self.nodes.get(id).map(|node| node.standing(id))
    }

    /// Whether a child is ready, on its way, or down to stay. [`Control::ready`](crate::Control::ready) waits on this.
    pub fn readiness(&self, id: Id) -> Readiness {
        let Some(node) = self.nodes.get(id) else { return Readiness::Down };
        let mut line = std::iter::successors(Some(node), |node| Some(&self.nodes[node.parent?]));
        let is_out = |node: &Node| matches!(node.wish, Wish::Hold | Wish::Remove) || node.stage == Stage::Finished;
        match node.phase() {
            Phase::Running if !node.is_doomed => Readiness::Ready,
            Phase::Finished if matches!(node.last_exit, Some(Exit::Normal)) => Readiness::Ready,
            _ if self.end.is_some() || line.any(is_out) => Readiness::Down,
            _ => Readiness::Pending,
        }
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn shutdown_of(&self, id: Id) -> crate::Shutdown {
        self.nodes[id].policy.shutdown
    }

    /// Refuses before it has changed anything.
    fn hear(&mut self, event: &Event) -> Result<(), Refusal> {
        let is_unborn = self.nodes[Id::ROOT].generation == 0 && self.end.is_none();
        match event {
            Event::Boot if is_unborn => self.start(Id::ROOT),
            Event::Boot => return Err(Refusal::Stale),
            Event::Shutdown | Event::Kill if is_unborn => self.end_supervisor(Id::ROOT, Ok(End::Requested)),
            Event::Shutdown => self.ask_to_stop(Id::ROOT),
            Event::Kill => self.kill(Id::ROOT),
            Event::Tick => self.ring_alarms(),
            Event::Ready(child) => match self.live_worker(*child)?.stage {
                Stage::Starting { .. } => self.become_ready(child.id),
                _ => return Err(Refusal::Stale),
            },
            Event::Alive(child) => {
                let node = self.live_worker(*child)?;
                if let Stage::Running { .. } = node.stage {
                    let until = self.after(node.policy.keep_alive);
                    self.nodes.update(child.id, |node| node.stage = Stage::Running { until });
                }
            }
            Event::Exited(child, exit) => {
                self.live_worker(*child)?;
                self.exited(child.id, exit.clone());
            }
            Event::Add(parent, declaration) => self.add(parent, declaration)?,
            Event::Remove(path) => self.remove(self.named_child(path)?),
            Event::Stop(path) => self.hold(self.wanted_child(path)?),
            Event::Start(path) => self.release(self.wanted_child(path)?),
            Event::Restart(path) => self.revive(self.wanted_child(path)?),
            Event::Redeclare(declaration) => self.redeclare(declaration)?,
            Event::StartDynamic(parent) => self.start_dynamic(parent)?,
            Event::StopDynamic(child) => self.remove(self.dynamic_child(*child)?),
        }
        Ok(())
    }

    fn live_worker(&self, child: Incarnation) -> Result<&Node, Refusal> {
        let is_it = |node: &&Node| node.generation == child.generation && node.stage.is_live() && node.family.is_none();
        self.nodes.get(child.id).filter(is_it).ok_or(Refusal::Stale)
    }

    fn ring_alarms(&mut self) {
        while let Some((_, id, alarm)) = self.nodes.next_alarm().filter(|&(at, ..)| at <= self.now) {
            let Node { stage, policy, .. } = &self.nodes[id];
            match (alarm, stage) {
                (Alarm::CoolDown, _) => self.set_mode(id, Mode::Booting),
                (_, Stage::BackingOff { .. }) => self.enter(id, Stage::Waiting),
                (_, Stage::Starting { .. }) => {
                    self.blame(id, Fault::NotReady(policy.start_timeout.unwrap_or_default()));
                }
                (_, Stage::Running { .. }) => self.blame(id, Fault::Silent(policy.keep_alive.unwrap_or_default())),
                _ => self.kill(id),
            }
        }
    }

    /// Every change of stage comes through here.
    fn enter(&mut self, id: Id, stage: Stage) {
        let (node, now) = (&self.nodes[id], self.now);
        let backoff =
            node.parent.filter(|_| node.streak > 0).and_then(|parent| self.nodes.family(parent).rules.backoff);
        let was_healthy = matches!(node.stage, Stage::Running { .. })
            && backoff.is_some_and(|backoff| now.saturating_sub(node.since) >= backoff.reset_after);
        self.to_settle.extend(node.parent.filter(|parent| self.to_settle.last() != Some(parent)));
        self.nodes.update(id, |node| {
            (node.stage, node.since) = (stage, now);
            node.is_doomed &= stage.is_live();
            node.is_in_line &= !matches!(stage, Stage::Running { .. } | Stage::Stopped | Stage::Finished);
            node.streak = if was_healthy { 0 } else { node.streak };
        });
    }

    fn set_mode(&mut self, supervisor: Id, mode: Mode) {
        self.nodes.update_family(supervisor, |family| family.mode = mode);
        self.to_settle.push(supervisor);
    }

    fn decide(&mut self, id: Id, action: Action) {
        let node = &self.nodes[id];
        let child = Incarnation { id, generation: node.generation };
        self.decisions.push(Decision { child, path: Arc::clone(&node.path), action });
    }

    fn after(&self, wait: Option<Duration>) -> Option<Duration> {
        self.now.checked_add(wait?)
    }

    fn children(&self, supervisor: Id) -> Vec<Id> {
        self.nodes.family(supervisor).roster.all.iter().copied().collect()
    }
}
