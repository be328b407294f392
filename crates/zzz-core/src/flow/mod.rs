//! Jobs made of jobs. A [`Plan`] is the tree of a job's steps and rollbacks, and each that has begun is a [`Part`]
//! with a life of its own, under the same fold as a whole job's. [`Flow`] decides what happens between them.

mod carry;
mod fold;
pub mod layout;
mod plan;
mod recover;
mod undo;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use carry::{Carried, carry_over};
pub use fold::{Begin, Effect, Flow, Parts};
pub use plan::{Node, Number, Plan, Role};
pub use recover::{LastStart, Recovered, recover};
pub use undo::Whole;

use crate::attempt::Report;
use crate::life::{Era, Life, Phase, Wait};
use crate::monitor::Usage;
use crate::state::Stage;
use crate::time::{Steady, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub number: Number,
    pub life: Life,
    pub born: Era,
    /// Its place in the order of finishing or, until it has finished, of starting.
    pub mark: Time,
    /// It has succeeded, but a rollback has since taken some of that back.
    pub is_undone: bool,
    /// For a `seq` or a `par`.
    pub group: Option<Group>,
    /// For a rollback.
    pub turn: Option<Turn>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// How many of its children this attempt has come to.
    next: usize,
    pub live: Vec<Number>,
    /// How the first of them to end badly did.
    pub failure: Option<(Number, Report)>,
    is_stopping: bool,
    deadline: Option<Steady>,
    /// Of its timeout, while it is frozen.
    left: Option<Duration>,
    /// Of the attempts of its children that have ended in this attempt.
    pub usage: Usage,
    /// The highest mark in it.
    clock: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The [round](Part::round) of its step.
    undoes: u32,
    then: Option<Number>,
}

impl Part {
    fn new(number: Number, born: Era) -> Self {
        Self { number, life: Life::new(Wait::Slot), born, mark: Time(0), is_undone: false, group: None, turn: None }
    }

    /// So that it is not run again.
    pub fn is_finished(&self) -> bool {
        self.life.stage() == Stage::Succeeded && !self.is_undone
    }

    /// Rises each time that it runs again, and can be told from its directory too.
    fn round(&self) -> u32 {
        if self.group.is_some() { Era::of_part(self.life.generation).0 } else { self.life.attempts }
    }

    /// Whether it lacks only a keeper.
    pub fn is_ready(&self) -> bool {
        self.group.is_none() && self.life.stage() == Stage::Ready
    }

    pub fn has_processes(&self) -> bool {
        self.group.is_none() && matches!(self.life.phase, Phase::Running { .. })
    }

    /// When its backoff or its timeout is over.
    pub fn due(&self) -> Option<Steady> {
        self.life.due().or(self.group.as_ref().filter(|group| !group.is_stopping).and_then(|group| group.deadline))
    }
}
