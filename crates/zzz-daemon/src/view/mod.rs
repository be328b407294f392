//! From what the ledger holds to what a client is shown.

pub mod activity;
mod glance;
pub mod hooks;
mod jobs;
mod latest;
mod lookup;
pub mod mail;
pub mod metrics;
pub mod nodes;
pub mod queues;
pub mod schedules;
pub mod search;
pub mod stats;
pub mod steps;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use tokio::sync::watch;
use zzz_api::reply::{TraceDecision, TraceEntry};
use zzz_core::load::Strain;
use zzz_core::name::Name;
use zzz_core::node::{Lease, Node};
use zzz_core::time::Now;
use zzz_core::trace::Entry;
use zzz_store::home::Home;
use zzz_store::ledger::{self, Snapshot};

use crate::attempts::Live;
use crate::cluster::Here;

pub use jobs::show_attempt;
pub use lookup::{Resolved, no_such_job, no_such_queue, one, queue, resolve};

pub fn show_entry((number, entry): (u64, Entry)) -> TraceEntry {
    let decisions =
        entry.decisions.into_iter().map(|note| TraceDecision { decision: note.kind.into(), detail: note.text.into() });
    TraceEntry {
        number,
        time: entry.at.into(),
        job: entry.jobs.map(|jobs| jobs.first),
        last_job: entry.jobs.filter(|jobs| jobs.single().is_none()).map(|jobs| jobs.last),
        step: entry.step,
        service: entry.service,
        schedule: entry.schedule,
        node: entry.node,
        event: entry.event.kind.into(),
        detail: entry.event.text.into(),
        decisions: decisions.collect(),
    }
}

/// What the daemon knows besides the ledger, at the time of one request.
pub struct Viewer {
    pub home: Home,
    pub live: watch::Receiver<Live>,
    pub now: Now,
    pub hold: Option<String>,
    pub strains: BTreeMap<Name, Strain>,
    pub explain: bool,
    pub lists_steps: bool,
    pub here: Here,
    /// Read when they are first needed.
    pub nodes: OnceLock<Vec<(Node, Lease)>>,
}

impl Viewer {
    /// One that knows only what is in the ledger.
    pub fn of_records(home: Home, here: Here, now: Now) -> Self {
        let (live, strains) = (watch::channel(Live::new()).1, BTreeMap::new());
        Self { home, live, now, hold: None, strains, explain: false, lists_steps: false, here, nodes: OnceLock::new() }
    }

    /// Each job that it shows then has its `why`.
    pub fn explaining(self) -> Self {
        Self { explain: true, ..self }
    }

    /// None in a home with a ledger of its own.
    fn nodes(&self, ledger: &dyn Snapshot) -> ledger::Result<&[(Node, Lease)]> {
        let unread = (self.here.is_shared() && self.nodes.get().is_none()).then(|| ledger.nodes()).transpose()?;
        Ok(self.nodes.get_or_init(|| unread.unwrap_or_default()))
    }
}
