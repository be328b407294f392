//! What a commit tells the other nodes: enough for most of them to see that it gives them nothing to do.

use serde::{Deserialize, Serialize};
use zzz_core::id::{IdRange, Ids};
use zzz_core::name::Name;
use zzz_core::node::NodeId;
use zzz_store::ledger::MAX_ANNOUNCEMENT_BYTES;

use crate::alarm::Deadlines;

const MOST_RANGES: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bulletin {
    pub from: Option<NodeId>,
    pub outlook: Option<Outlook>,
    pub changed: Ids,
    /// Around the jobs that have been removed.
    pub removed: Option<IdRange>,
    /// Every node is to look at the ledger, and at what it wants of that node's attempts.
    pub rouses: bool,
    /// Only the leaseholder says so: it is time to take over from the nodes whose leases have ended.
    #[serde(skip)]
    pub calls_roll: bool,
}

/// How things stand after a commit. A later one takes its place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outlook {
    pub commit: u64,
    pub busy: bool,
    /// The queues with a job that lacks only a slot.
    pub with_work: Vec<Name>,
    /// Of what any node can see to.
    pub wake: Deadlines,
}

impl Bulletin {
    /// In place of any that have been missed.
    pub fn of_anything() -> Self {
        let changed = [IdRange::ALL].into_iter().collect();
        Self { changed, removed: Some(IdRange::ALL), rouses: true, ..Self::default() }
    }

    pub fn read(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_else(|_| Self::of_anything())
    }

    pub fn into_text(mut self) -> String {
        self.coarsen();
        match serde_json::to_string(&self).unwrap_or_default() {
            text if text.len() <= MAX_ANNOUNCEMENT_BYTES => text,
            _ => Self { outlook: None, rouses: true, ..self }.into_text(),
        }
    }

    pub fn add(&mut self, later: Self) {
        later.changed.ranges().iter().for_each(|&range| self.changed.push(range));
        self.coarsen();
        self.outlook = later.outlook.or(self.outlook.take());
        self.removed = self.removed.into_iter().chain(later.removed).reduce(IdRange::spanning);
        self.rouses |= later.rouses;
        self.calls_roll |= later.calls_roll;
    }

    fn coarsen(&mut self) {
        if self.changed.ranges().len() > MOST_RANGES {
            self.changed = self.changed.ranges().iter().copied().reduce(IdRange::spanning).into_iter().collect();
        }
    }
}
