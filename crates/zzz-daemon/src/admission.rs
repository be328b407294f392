//! Every change that brings in a job or redefines one, and what passes between the writer and the gatehouse about it.
//!
//! The writer answers one that `adding` hooks have yet to see with a [`Petition`], and writes nothing. The gatehouse
//! runs the hooks and asks again with a [`Clearance`]. So the writer never waits for a hook, and nothing gets past one.

use std::collections::HashMap;
use std::sync::Arc;

use zzz_core::definition::Definition;
use zzz_core::hook::{self, Arrival, Hook, Via};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::language::Amendment;
use zzz_core::merging::Division;
use zzz_core::object::Hash;
use zzz_core::selection::Selection;
use zzz_core::surroundings::Inheritance;

use crate::batch::Rework;
use crate::resumption::{Consignment, Resumption};
use crate::submission::Addition;

pub struct Admission {
    pub of: Proposal,
    pub via: Via,
    pub caller: Caller,
}

pub enum Proposal {
    Add(Addition),
    Resume(JobId, Box<Resumption>),
    Land(JobId, Box<Resumption>, Consignment),
    Rework(Box<Rework>),
    Edit(Selection, Box<Amendment>),
    Merge(Selection),
    Split(Selection, Option<Division>),
    /// Of a job that the daemon has added by itself.
    Release(JobId),
}

/// As the kernel tells it.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub uid: u32,
    pub pid: Option<i32>,
}

impl Caller {
    pub fn daemon() -> Self {
        Self { uid: rustix::process::geteuid().as_raw(), pid: None }
    }
}

/// A hook that has been declared, with all that it takes to run it.
pub struct DeclaredHook {
    pub record: hook::Record,
    pub hook: Hook,
    pub inheritance: Arc<Inheritance>,
    /// Its run of `zzz up` is over. It stays only until it has been told what it was owed.
    pub has_lapsed: bool,
}

/// Within one admission, equal tickets mean equal definitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    pub which: u64,
    pub version: u64,
}

pub struct Candidate {
    pub ticket: Ticket,
    pub definition: Definition,
    /// If it is on record already.
    pub job: Option<Box<Job>>,
}

impl Candidate {
    pub fn is_for(&self, hook: &Hook) -> bool {
        is_for(hook, &self.definition, self.job.as_deref())
    }
}

/// An edit is for the hooks of where the job is, and for those of where it is to go.
pub fn is_for(hook: &Hook, definition: &Definition, job: Option<&Job>) -> bool {
    hook.covers(&definition.queue_name(), &definition.labels)
        || job.is_some_and(|job| hook.covers(&job.place.queue, &job.place.labels))
}

pub struct Petition {
    /// By name.
    pub hooks: Vec<Arc<DeclaredHook>>,
    pub arrival: Arrival,
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Default)]
pub struct Clearance {
    /// The declarations of the hooks that have given it.
    pub by: Vec<Hash>,
    /// Each ticket's version, and what the definition has become if it was amended.
    pub passed: HashMap<u64, (u64, Option<Box<Definition>>)>,
}

pub fn declarations(hooks: &[Arc<DeclaredHook>]) -> Vec<Hash> {
    hooks.iter().map(|it| it.record.declaration).collect()
}
