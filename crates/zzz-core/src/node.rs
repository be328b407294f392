//! The homes that share a ledger, and which of them may run what. A home with a ledger of its own is its only node.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::definition::Definition;
use crate::name::{Name, Tag};
use crate::object::Object;
use crate::words::joined;

pub const MAX_NODES: usize = 200;
/// How many of the directories that it lacks a node puts on record.
pub const MAX_LACKS: usize = 256;

/// It is never shown, and outlasts a change of name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub i64);

impl NodeId {
    /// Of a home that began with a ledger of its own.
    pub const FIRST: Self = Self(0);
    /// Has the jobs that were under way on a node which is lost, until another goes on with them.
    pub const NOBODY: Self = Self(-1);
}

/// Where a job runs, or last ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub node: NodeId,
    /// The commit that put it there. Zero if there was nothing to bring along.
    pub since: u64,
}

impl Seat {
    pub const VACANT: Self = Self { node: NodeId::NOBODY, since: 0 };
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub name: Name,
    pub tags: BTreeSet<Tag>,
    /// It runs no jobs.
    pub is_client: bool,
    /// It takes no more.
    pub is_draining: bool,
    /// Its machine's name and its home's path.
    pub host: String,
    pub home: String,
    /// Tells that home from any other that has been in its place.
    pub token: u64,
    pub version: String,
    pub lease: Duration,
    /// The latest in which it has run the `@reboot` schedules.
    pub boot: String,
    /// The singletons that it alone may run.
    pub singletons: BTreeSet<Name>,
    /// Of the jobs that it last passed over because their directory is not there.
    pub lacks: BTreeSet<Fit>,
}

/// As the database's clock had it when it was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// Rises each time that the lease is taken away. What was started in an earlier term must not run.
    pub term: u64,
    /// The daemon that may renew it.
    pub holder: u64,
    /// Microseconds until it ends, which are negative once it has. None if it has been taken away.
    pub left: Option<i64>,
}

impl Lease {
    /// None if it has ended.
    pub fn remaining(self) -> Option<Duration> {
        self.left.filter(|&left| left > 0).map(|left| Duration::from_micros(left.unsigned_abs()))
    }

    pub fn is_live(self) -> bool {
        self.remaining().is_some()
    }
}

/// Jobs with the same fit can run on the same nodes, so a node that passes over one passes over them all at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fit(pub i64);

impl Fit {
    pub fn of(job: &Definition) -> Self {
        let mut text = job.cwd.clone().unwrap_or_default().0;
        text.extend(format!("\0{}\0{}", joined(&job.requires, "\n"), joined(&job.demands, "\n")).bytes());
        let [a, b, c, d, e, f, g, h, ..] = Object::new(text).hash().0;
        Self(i64::from_le_bytes([a, b, c, d, e, f, g, h]) & i64::MAX)
    }
}

impl Node {
    pub fn takes_jobs(&self) -> bool {
        !self.is_client && !self.is_draining
    }

    /// The first thing that the job requires, and that is neither its name nor one of its tags.
    pub fn unmet<'a>(&self, job: &'a Definition) -> Option<&'a Tag> {
        job.requires.iter().find(|&tag| **tag != *self.name && !self.tags.contains(tag))
    }
}
