//! What goes into the fold, and what comes out of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use zzz_core::attempt::Report;
use zzz_core::definition::Definition;
use zzz_core::life::{Epoch, Generation};
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::time::Now;
use zzz_core::trace::{Entry, Note};
use zzz_core::words::spelt;

use crate::plan::Member;

/// What a keeper says of one run.
#[derive(Clone, Debug, PartialEq)]
pub enum News {
    Spawned,
    Ready,
    Ended {
        report: Report,
        was_ready: bool,
    },
    /// It is certain that it never ran, and only because a daemon went away.
    Void,
}

/// What a person asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hand {
    Start,
    Stop,
    Restart,
}

spelt!(Hand { Start => "start", Stop => "stop", Restart => "restart" });

/// What is wanted of a run. It is a level, not an edge, so a new daemon can simply say it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    Run,
    Stop,
    Kill,
}

#[derive(Debug)]
pub enum Order {
    Start(Start),
    Steer(Name, Intent),
}

#[derive(Debug)]
pub struct Start {
    pub member: Member,
    pub generation: Generation,
    /// How many times it has been started, with this one.
    pub attempt: u32,
    pub surroundings: Option<Hash>,
    pub is_singleton: bool,
}

/// A service's `on-failure` job, to be added in the same commit.
#[derive(Debug)]
pub struct Alert {
    pub service: Name,
    pub job: Definition,
    pub surroundings: Option<Hash>,
}

/// The time of some steps, and all that they have decided.
#[derive(Debug)]
pub struct Turn {
    pub now: Now,
    pub epoch: Epoch,
    /// To be carried out in this order, once the change is committed.
    pub orders: Vec<Order>,
    pub alerts: Vec<Alert>,
    pub entries: Vec<Entry>,
}

impl Turn {
    pub fn new(now: Now, epoch: Epoch) -> Self {
        Self { now, epoch, orders: Vec::new(), alerts: Vec::new(), entries: Vec::new() }
    }

    pub fn trace(&mut self, service: &Name, event: Note, decisions: Vec<Note>) {
        self.entries.push(Entry { service: Some(service.clone()), ..Entry::new(self.now.wall, event, decisions) });
    }

    /// The steady clock, as a supervision fold reads it.
    pub(crate) fn elapsed(&self) -> Duration {
        self.now.steady.since(Default::default())
    }
}
