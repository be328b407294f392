//! Where jobs wait and run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::load::Bounds;
use zzz_core::name::{Name, Tag};
use zzz_core::queue::Share;
use zzz_core::resource::Units;
use zzz_core::state::State;

use super::{Instant, Job, Schedule};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub waiting: u64,
    pub running: u64,
    pub paused: u64,
    pub rolling_back: u64,
    pub held: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub interrupted: u64,
    pub merged: u64,
    pub split: u64,
    pub moved: u64,
}

impl Counts {
    pub fn by(count: impl Fn(State) -> u64) -> Self {
        Self {
            waiting: count(State::Waiting),
            running: count(State::Running),
            paused: count(State::Paused),
            rolling_back: count(State::RollingBack),
            held: count(State::Held),
            succeeded: count(State::Succeeded),
            failed: count(State::Failed),
            cancelled: count(State::Cancelled),
            interrupted: count(State::Interrupted),
            merged: count(State::Merged),
            split: count(State::Split),
            moved: count(State::Moved),
        }
    }

    pub fn of(self, state: State) -> u64 {
        match state {
            State::Waiting => self.waiting,
            State::Running => self.running,
            State::Paused => self.paused,
            State::RollingBack => self.rolling_back,
            State::Held => self.held,
            State::Succeeded => self.succeeded,
            State::Failed => self.failed,
            State::Cancelled => self.cancelled,
            State::Interrupted => self.interrupted,
            State::Merged => self.merged,
            State::Split => self.split,
            State::Moved => self.moved,
        }
    }

    pub fn unended(self) -> u64 {
        self.waiting + self.running + self.paused + self.rolling_back + self.held
    }

    pub fn unsuccessful(self) -> u64 {
        self.failed + self.cancelled + self.interrupted + self.moved
    }

    /// Without those that have handed their work on.
    pub fn ended(self) -> u64 {
        self.succeeded + self.unsuccessful()
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    pub name: Name,
    /// On each node that is not among its `nodes`.
    pub slots: u32,
    /// Over all nodes.
    pub limit: Option<u32>,
    pub nodes: BTreeMap<Name, Share>,
    pub paused: bool,
    #[serde(flatten)]
    pub bounds: Bounds,
    /// For people. Null unless it is giving way to the load.
    pub why: Option<String>,
    pub resources: Units,
    pub counts: Counts,
    /// A guess, from how long its recent attempts took.
    pub left_seconds: Option<f64>,
    /// For how long its oldest job that lacks only a slot has lacked only that.
    pub oldest_wait_seconds: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub name: Name,
    pub state: NodeState,
    /// It is the one that was asked.
    pub this: bool,
    pub client: bool,
    pub draining: bool,
    pub tags: Vec<Tag>,
    /// How many jobs have a slot there.
    pub jobs: u64,
    pub singletons: Vec<Name>,
    pub lease_seconds: f64,
    /// Null once it has ended.
    pub lease_left_seconds: Option<f64>,
    pub host: String,
    pub home: String,
    pub version: String,
}

impl Node {
    /// It is down, though it is meant to be running jobs.
    pub fn is_lost(&self) -> bool {
        self.state == NodeState::Down && !self.client && !self.draining
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NodeState {
    Up,
    Draining,
    /// It has been told to drain, and runs nothing more.
    Drained,
    Down,
}

zzz_core::spelt!(NodeState { Up => "up", Draining => "draining", Drained => "drained", Down => "down" });

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Daemon {
    pub pid: u32,
    pub version: String,
    pub home: Bytes,
    #[schemars(with = "Instant")]
    pub started: Timestamp,
    /// Why it cannot start jobs, if it cannot.
    pub trouble: Option<String>,
}

/// The first few of each kind.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Glance {
    pub counts: Counts,
    /// Of the paused, those that have processes.
    pub frozen: u64,
    /// With the frozen, and those that are rolling back.
    pub running: Vec<Job>,
    /// With the interrupted, newest first.
    pub failed: Vec<Job>,
    /// Those that lack only a slot; then those that wait for a time, soonest first; then the rest.
    pub next: Vec<Job>,
    /// Soonest first.
    pub schedules: Vec<Schedule>,
}
