//! Queues: how many jobs may run at once, and a running count of what each holds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::declaration::Source;
use crate::load::Bounds;
use crate::name::Name;
use crate::resource::{Demand, Units};
use crate::state::{Stage, State};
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
    /// If it was declared, and not made by hand.
    pub source: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub slots: u32,
    /// A paused queue starts nothing. What runs in it runs on.
    pub paused: bool,
    pub bounds: Bounds,
    pub resources: Units,
}

impl Settings {
    pub fn with_slots(slots: u32) -> Self {
        Self { slots, paused: false, bounds: Bounds::default(), resources: Units::default() }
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
        write!(f, ", and is {}", if self.paused { "paused" } else { "open" })?;
        self.bounds
            .all()
            .take(1)
            .try_for_each(|_| write!(f, "; it will {} its jobs if {}", self.bounds.when_busy, self.bounds))
    }
}

impl Queue {
    pub fn new(name: Name, slots: u32) -> Self {
        Self {
            name,
            settings: Settings::with_slots(slots),
            tally: Tally::default(),
            pace: Pace::default(),
            source: None,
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

    pub fn is_open(&self) -> bool {
        !self.settings.paused && self.settings.slots > 0
    }

    /// How many of its jobs should start now, if the load and its resources allow.
    pub fn startable(&self) -> u64 {
        let free = u64::from(self.settings.slots).saturating_sub(self.tally.of(&Stage::WITH_PROCESSES));
        if self.is_open() { free.min(self.tally.of(&[Stage::Ready])) } else { 0 }
    }

    /// Whether something in it runs, or will without anyone's help. Mail may back off for days, and is not waited for.
    pub fn is_busy(&self, is_short_of_units: bool, is_backoff_near: bool) -> bool {
        let awaited = if is_backoff_near || *self.name != *"system" {
            &[Stage::Ready, Stage::Delayed][..]
        } else {
            &[Stage::Ready]
        };
        let has_usable_slot = self.is_open() && self.tally.of(&[Stage::Frozen]) < self.settings.slots.into();
        self.tally.of(&[Stage::Running, Stage::RollingBack, Stage::Yielded, Stage::Unvetted]) > 0
            || has_usable_slot && !is_short_of_units && self.tally.of(awaited) > 0
    }

    /// A guess, from how long its recent attempts took. None while all its jobs wait for something else than a slot.
    pub fn time_left(&self) -> Option<Duration> {
        let waiting = self.tally.in_state(State::Waiting) as f64;
        let running = self.tally.in_state(State::Running) as f64;
        let abreast = (waiting + running).min(self.settings.slots.into());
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
