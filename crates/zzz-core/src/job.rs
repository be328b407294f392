//! A job as the ledger holds it. It is linear: moved, never cloned.

use serde::{Deserialize, Serialize};

use crate::definition::{Command, Definition};
use crate::hook::Arrival;
use crate::id::{Ids, JobId};
use crate::life::Life;
use crate::name::{Name, Tag};
use crate::node::{Fit, NodeId, Seat};
use crate::object::{Hash, Object};
use crate::resource::Units;
use crate::schedule::{Origin, Role};
use crate::state::{Stage, State};
use crate::time::Time;

/// A longer command is stored by hash, so that it is not written again with each change to the job.
const MAX_OWN_COMMAND: usize = 512;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    /// All of its definition but its name, its key and a short command. Jobs mostly differ in just those, so they
    /// share this, and adding one stores no new object.
    pub definition: Hash,
    pub command: Option<Command>,
    pub is_cwd_implied: bool,
    pub surroundings: Hash,
    pub place: Place,
    /// For a handler: the job that it follows, and how that ended.
    pub cause: Option<(JobId, State)>,
    pub origin: Option<Origin>,
    pub arrival: Arrival,
    pub added: Time,
    /// When it last came to lack only a slot, unless that was when it was added.
    pub readied: Option<Time>,
    pub life: Life,
    /// What its latest attempt was given. It holds them for as long as it holds its slot.
    pub units: Units,
    /// The jobs that it has been merged or split into.
    pub heirs: Ids,
    /// Until its first start, the node that has added it.
    pub seat: Seat,
}

/// The part of a definition that a ledger sorts and searches by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub queue: Name,
    pub priority: i32,
    pub name: Option<Name>,
    pub key: Option<Tag>,
    pub labels: Vec<Tag>,
    pub fit: Fit,
}

impl Job {
    /// Also gives the object that its `definition` names, for the ledger to keep.
    pub fn new(id: JobId, mut definition: Definition, surroundings: Hash, added: Time, life: Life) -> (Self, Object) {
        let place = Place {
            queue: definition.queue_name(),
            priority: definition.priority.unwrap_or(0),
            name: definition.name.take(),
            key: definition.key.take(),
            labels: definition.labels.clone(),
            fit: Fit::of(&definition),
        };
        let is_short = match &definition.command {
            Command::Run(argv) => argv.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_OWN_COMMAND,
            Command::Sh(script) => script.len() <= MAX_OWN_COMMAND,
            Command::Routine(_) => false,
        };
        let is_short = is_short && definition.file_arguments.is_empty();
        let command = is_short.then(|| std::mem::take(&mut definition.command));
        let shared = definition.to_object();
        (
            Self {
                id,
                definition: shared.hash(),
                command,
                is_cwd_implied: definition.is_cwd_implied,
                surroundings,
                place,
                cause: None,
                origin: None,
                arrival: Arrival::default(),
                added,
                readied: None,
                life,
                units: Units::default(),
                heirs: Ids::default(),
                seat: Seat::default(),
            },
            shared,
        )
    }

    /// The same job under another definition.
    pub fn redefined(&self, definition: Definition) -> (Self, Object) {
        let (job, shared) = Self::new(self.id, definition, self.surroundings, self.added, self.life.clone());
        let (origin, arrival, units) = (self.origin.clone(), self.arrival.clone(), self.units.clone());
        (Self { cause: self.cause, origin, arrival, units, seat: self.seat, readied: self.readied, ..job }, shared)
    }

    /// The node on which it holds a slot.
    pub fn holder(&self) -> Option<NodeId> {
        Stage::WITH_PROCESSES.contains(&self.life.stage()).then_some(self.seat.node)
    }

    /// Its origin, unless that is a hook.
    pub fn schedule(&self) -> Option<&Origin> {
        self.origin.as_ref().filter(|origin| origin.role != Role::Hook)
    }

    /// What it has in common with the other times that the same work is done, in words. `shared` is as below.
    pub fn subject(&self, shared: &Definition) -> String {
        match (self.schedule().filter(|origin| origin.role == Role::Run), &self.place.name) {
            (Some(origin), _) => format!("schedule {}", origin.schedule),
            (None, Some(name)) => format!("job {name}"),
            (None, None) => {
                // Alike on their face, two jobs may differ in their steps, their stdin or their directory.
                let whole = self.whole(shared);
                format!("job `{:.80}` [{:.6}]", whole.summary(), whole.to_object().hash().to_string())
            }
        }
    }

    /// The hook that it is a run of.
    pub fn hook(&self) -> Option<&Name> {
        self.origin.as_ref().filter(|origin| origin.role == Role::Hook).map(|origin| &origin.schedule)
    }

    /// `shared` is what `self.definition` names.
    pub fn command<'a>(&'a self, shared: &'a Definition) -> &'a Command {
        self.command.as_ref().unwrap_or(&shared.command)
    }

    /// The definition that this job was made from.
    pub fn whole(&self, shared: &Definition) -> Definition {
        let (name, key) = (self.place.name.clone(), self.place.key.clone());
        let command = self.command(shared).clone();
        Definition { command, name, key, is_cwd_implied: self.is_cwd_implied, ..shared.clone() }
    }
}
