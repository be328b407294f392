//! Queues: how many jobs may run at once, and a running count of what each holds.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::declaration::Source;
use crate::load::Bounds;
use crate::name::Name;
use crate::node::NodeId;
use crate::resource::{Demand, Units};
use crate::state::{Stage, State};
use crate::totals::Totals;
use crate::words::counted;

pub const MAX_QUEUES: usize = 1000;
pub const MAX_SLOTS: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub name: Name,
    pub settings: Settings,
    /// The ledger keeps this true.
    pub tally: Tally,
    pub pace: Pace,
    pub totals: Totals,
    /// If it was declared, and not made by hand.
    pub source: Option<Source>,
    /// The jobs that hold slots, by node. The ledger keeps this true too.
    pub held: BTreeMap<NodeId, Tally>,
    /// For the nodes that do not go by its settings.
    pub shares: BTreeMap<NodeId, Share>,
}

/// What one node has of a queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub slots: u32,
    pub resources: Units,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// On each node.
    pub slots: u32,
    /// On all of them together.
    pub limit: Option<u32>,
    /// A paused queue starts nothing. What runs in it runs on.
    pub paused: bool,
    pub bounds: Bounds,
    pub resources: Units,
}

impl Settings {
    pub fn with_slots(slots: u32) -> Self {
        Self { slots, limit: None, paused: false, bounds: Bounds::default(), resources: Units::default() }
    }

    /// Completes "the job …", if it can never start in the queue of this name.
    pub fn misfit(&self, name: &Name, demands: &[Demand]) -> Option<String> {
        self.resources.misfit(demands).map(|why| format!("can never fit in queue {name}: {why}"))
    }
}

impl std::fmt::Display for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "it has {}", counted(self.slots, "slot"))?;
        if !self.resources.0.is_empty() {
            write!(f, " and {}", self.resources)?;
        }
        self.limit.iter().try_for_each(|limit| write!(f, ", runs at most {limit} over all nodes"))?;
        write!(f, ", and is {}", if self.paused { "paused" } else { "open" })?;
        if self.bounds.all().next().is_some() {
            write!(f, "; it will {} its jobs if {}", self.bounds.when_busy, self.bounds)?;
        }
        Ok(())
    }
}

impl Queue {
    pub fn new(name: Name, slots: u32) -> Self {
        Self {
            name,
            settings: Settings::with_slots(slots),
            tally: Tally::default(),
            pace: Pace::default(),
            totals: Totals::default(),
            source: None,
            held: BTreeMap::new(),
            shares: BTreeMap::new(),
        }
    }

    /// These are subcommands of `zzz queue`.
    pub fn check_name(name: &str) -> Result<(), String> {
        match ["ls", "list", "rm"].contains(&name) {
            true => Err(format!("a queue cannot be named {name}, since `zzz queue {name}` is a command")),
            false => Ok(()),
        }
    }

    pub fn default_name() -> Name {
        Name::built_in("default")
    }

    /// Where handlers and hooks run, so that a long job never makes them late.
    pub fn system_name() -> Name {
        Name::built_in("system")
    }

    /// Where timed jobs and the runs of schedules go, for the same reason.
    pub fn timed_name() -> Name {
        Name::built_in("timed")
    }

    pub fn built_in() -> [Self; 3] {
        [Self::new(Self::default_name(), 1), Self::new(Self::system_name(), 64), Self::new(Self::timed_name(), 1024)]
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.settings.paused && self.most_slots() > 0
    }

    fn most_slots(&self) -> u32 {
        self.shares.values().map(|share| share.slots).fold(self.settings.slots, u32::max)
    }

    pub fn slots_on(&self, node: NodeId) -> u32 {
        self.shares.get(&node).map_or(self.settings.slots, |share| share.slots)
    }

    pub fn resources_on(&self, node: NodeId) -> &Units {
        self.shares.get(&node).map_or(&self.settings.resources, |share| &share.resources)
    }

    pub fn held_on(&self, node: NodeId, stages: &[Stage]) -> u64 {
        self.held.get(&node).map_or(0, |tally| tally.of(stages))
    }

    /// Counts a job in or out. `holder` is the node on which it has a slot.
    pub fn count(&mut self, stage: Stage, holder: Option<NodeId>, change: i64) {
        self.tally.add(stage, change);
        let Some(node) = holder else { return };
        let held = self.held.entry(node).or_default();
        held.add(stage, change);
        if held.0.is_empty() {
            self.held.remove(&node);
        }
    }

    /// Completes "the job …", if no node has what it needs.
    pub fn misfit(&self, demands: &[Demand]) -> Option<String> {
        let fits_a_share = self.shares.values().any(|share| share.resources.misfit(demands).is_none());
        self.settings.misfit(&self.name, demands).filter(|_| !fits_a_share)
    }

    pub fn free_slots(&self, node: NodeId) -> u64 {
        u64::from(self.slots_on(node)).saturating_sub(self.held_on(node, &Stage::WITH_PROCESSES))
    }

    /// How many more may start before it is at its limit over all nodes.
    pub(crate) fn headroom(&self) -> u64 {
        let held = self.tally.of(&Stage::WITH_PROCESSES);
        self.settings.limit.map_or(u64::MAX, |limit| u64::from(limit).saturating_sub(held))
    }

    /// How many of its jobs would start, if the nodes had slots for them.
    fn slots_wanted(&self) -> u64 {
        if self.settings.paused { 0 } else { self.headroom().min(self.tally.of(&[Stage::Ready])) }
    }

    pub fn has_work(&self) -> bool {
        self.slots_wanted() > 0
    }

    /// How many of its jobs should start on this node now, if the load and its resources allow.
    pub fn startable(&self, node: NodeId) -> u64 {
        self.slots_wanted().min(self.free_slots(node))
    }

    /// Whether something in it runs, or will without anyone's help. Mail may back off for days, and is not waited for.
    pub fn is_busy(&self, is_short_of_units: bool, is_backoff_near: bool) -> bool {
        let awaited = if is_backoff_near || *self.name != *"system" {
            &[Stage::Ready, Stage::Delayed][..]
        } else {
            &[Stage::Ready]
        };
        let has_usable_slot = self.is_open() && self.tally.of(&[Stage::Frozen]) < self.most_slots().into();
        self.tally.of(&[Stage::Running, Stage::RollingBack, Stage::Yielded, Stage::Unvetted]) > 0
            || has_usable_slot && !is_short_of_units && self.tally.of(awaited) > 0
    }

    /// A guess, from how long its recent attempts took. None while all its jobs wait for something else than a slot.
    pub fn time_left(&self) -> Option<Duration> {
        let waiting = self.tally.in_state(State::Waiting) as f64;
        let running = self.tally.in_state(State::Running) as f64;
        let abreast = (waiting + running).min(f64::from(self.most_slots()).max(running));
        let rounds = (waiting + running / 2.0) / abreast;
        let known = self.is_open() && self.pace.samples > 0 && self.tally.of(&[Stage::Ready, Stage::Running]) > 0;
        known.then(|| Duration::try_from_secs_f64(self.pace.seconds * rounds).ok()).flatten()
    }
}

/// How many jobs are at each stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally(BTreeMap<Stage, u64>);

impl Tally {
    pub fn add(&mut self, stage: Stage, change: i64) {
        let count = self.0.entry(stage).or_default();
        *count = count.saturating_add_signed(change);
        if *count == 0 {
            self.0.remove(&stage);
        }
    }

    pub fn of(&self, stages: &[Stage]) -> u64 {
        stages.iter().filter_map(|stage| self.0.get(stage)).sum()
    }

    pub fn in_state(&self, state: State) -> u64 {
        self.0.iter().filter(|(stage, _)| stage.state() == state).map(|(_, count)| count).sum()
    }
}

/// A moving average of how long an attempt holds its slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    seconds: f64,
    samples: u32,
}

impl Pace {
    const MEMORY: u32 = 32;

    pub fn note(&mut self, attempt: Duration) {
        self.samples = (self.samples + 1).min(Self::MEMORY);
        self.seconds += (attempt.as_secs_f64() - self.seconds) / f64::from(self.samples);
    }
}
