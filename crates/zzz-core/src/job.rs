//! A job as the ledger holds it. It is linear: moved, never cloned.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::bytes::Bytes;
use crate::definition::{Command, Definition};
use crate::id::JobId;
use crate::life::Life;
use crate::name::{Name, Tag};
use crate::object::Hash;
use crate::queue::Queue;
use crate::state::State;
use crate::time::Time;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub definition: Hash,
    /// A shell command that stands in for the definition's, so that a list of a million shares one definition.
    pub line: Option<Bytes>,
    pub surroundings: Hash,
    pub place: Place,
    /// For a handler: the job that it follows, and how that ended.
    pub cause: Option<(JobId, State)>,
    pub added: Time,
    pub life: Life,
}

/// The part of a definition that a ledger sorts and searches by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub queue: Name,
    pub priority: i32,
    pub name: Option<Name>,
    pub key: Option<Tag>,
    pub labels: Vec<Tag>,
}

impl Place {
    pub fn of(definition: &Definition) -> Self {
        Self {
            queue: definition.queue.clone().unwrap_or_else(Queue::default_name),
            priority: definition.priority.unwrap_or(0),
            name: definition.name.clone(),
            key: definition.key.clone(),
            labels: definition.labels.clone(),
        }
    }
}

impl Job {
    /// This job's whole definition, given the one that `self.definition` names.
    pub fn defined_by<'a>(&self, shared: &'a Definition) -> Cow<'a, Definition> {
        match &self.line {
            Some(line) => Cow::Owned(Definition { command: Command::Sh(line.clone()), ..shared.clone() }),
            None => Cow::Borrowed(shared),
        }
    }
}
