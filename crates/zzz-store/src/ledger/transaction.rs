//! How a ledger can be changed.

use std::time::Duration;

use jiff::civil::Date;
use zzz_core::bytes::Bytes;
use zzz_core::declaration::Source;
use zzz_core::flow::Part;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{self, Notice};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::Generation;
use zzz_core::merging::Member;
use zzz_core::name::Name;
use zzz_core::node::{Node, NodeId};
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Pace, Settings, Share};
use zzz_core::schedule;
use zzz_core::state::Stage;
use zzz_core::summary::{Key, Summary};
use zzz_core::time::Time;
use zzz_core::totals::Totals;
use zzz_core::trace::Entry;
use zzz_service::Record;

use super::{ClockReading, Receipt, Result, Snapshot};
use crate::papers::{Edit, Owner};

pub const MAX_ANNOUNCEMENT_BYTES: usize = 7999;

/// Says whether a node can run a job. It must say the same of all that have one [fit](zzz_core::node::Fit).
pub type Judge<'a> = dyn FnMut(&dyn Snapshot, &Job) -> Result<bool> + 'a;

/// Sees its own writes. All of them happen at [`commit`](Self::commit), or none does.
pub trait Transaction: Snapshot {
    /// `count` ids, at least one, that no committed transaction has been given.
    fn allot(&mut self, count: u64) -> Result<IdRange>;

    /// Stores the object once, for as long as a job or a declaration refers to it.
    fn keep(&mut self, object: &Object) -> Result<Hash>;

    /// Changes no answer. These jobs are about to end, and it is cheaper to read about them together.
    fn read_ahead(&mut self, ids: &[JobId]) -> Result<()>;

    /// Its queue must exist, and its objects be kept.
    fn insert(&mut self, job: &Job) -> Result<()>;

    /// Inserts a shell job for each script, with ids that rise from `like`'s. They are like it in all else.
    fn insert_scripts(&mut self, like: Job, scripts: &mut dyn Iterator<Item = &[u8]>) -> Result<()>;

    /// Stores a change to the job's life, unless the stored job is no longer as it `was`. That
    /// conflict may come to light only in a later call, or in the commit.
    fn update(&mut self, job: &Job, was: Version) -> Result<()>;

    /// Stores a change to anything about a job but its id and its needs.
    fn replace(&mut self, old: &Job, new: &Job) -> Result<()>;

    /// Also forgets its parts, its papers, its members and what it needs, and lists it in [`purges`](Snapshot::purges) if it may have a directory.
    fn remove(&mut self, job: &Job) -> Result<()>;

    /// Up to `limit` of the queue's jobs that this node can run and has a slot for, in their order. Until this
    /// transaction ends, no other gets them. The cost follows how many fits there are, and not how many jobs.
    fn claim(&mut self, queue: &Name, node: NodeId, limit: u64, can_run: &mut Judge<'_>) -> Result<Vec<Job>>;

    /// Adds or replaces it.
    fn put_part(&mut self, job: JobId, part: &Part) -> Result<()>;

    fn clear_parts(&mut self, job: JobId) -> Result<()>;

    fn set_members(&mut self, id: JobId, members: &[Member]) -> Result<()>;

    /// In place of any other job for this likeness, and any other likeness for this job.
    fn set_gatherer(&mut self, likeness: Hash, id: JobId) -> Result<()>;

    fn set_needs(&mut self, id: JobId, needs: &[JobId]) -> Result<()>;

    /// No job needs this one any more.
    fn fulfil(&mut self, id: JobId) -> Result<()>;

    /// Makes the queue if there is none of that name.
    fn set_queue(&mut self, name: &Name, settings: Settings) -> Result<()>;

    fn set_queue_source(&mut self, queue: &Name, source: Option<Source>) -> Result<()>;

    fn set_share(&mut self, queue: &Name, node: NodeId, share: Option<Share>) -> Result<()>;

    /// Adds or replaces it. Its lease stays as it is.
    fn set_node(&mut self, node: &Node) -> Result<()>;

    /// With its lease, its shares and its units. It must hold no job.
    fn remove_node(&mut self, id: NodeId) -> Result<()>;

    /// From now on, only this holder can [renew](super::Ledger::renew) the node's lease. It lasts at least as long as before.
    fn grant_lease(&mut self, node: NodeId, holder: u64, length: Duration) -> Result<()>;

    /// Takes the lease away if it has ended, or is this holder's, and says whether the node is now without one.
    fn revoke_lease(&mut self, node: NodeId, holder: Option<u64>) -> Result<bool>;

    fn edit_papers(&mut self, owner: Owner, edits: &[Edit]) -> Result<()>;

    /// To all who listen, if this commits. It is at most [`MAX_ANNOUNCEMENT_BYTES`] long.
    fn announce(&mut self, news: &str) -> Result<()>;

    /// Adds, changes or removes a unit, given what is stored of it. Its objects must be kept.
    fn set_unit(&mut self, node: NodeId, was: Option<&Record>, is: Option<&Record>) -> Result<()>;

    /// The same for a schedule.
    fn set_schedule(&mut self, was: Option<&schedule::Record>, is: Option<&schedule::Record>) -> Result<()>;

    /// The same for a hook. Its notices go with it.
    fn set_hook(&mut self, was: Option<&hook::Record>, is: Option<&hook::Record>) -> Result<()>;

    fn add_notice(&mut self, hook: &Name, notice: &Notice) -> Result<()>;

    /// Takes a notice away, or leaves what is `left` of it in its place.
    fn spend_notice(&mut self, hook: &Name, number: u64, left: Option<&Notice>) -> Result<()>;

    fn set_text(&mut self, source: &Bytes, text: Option<&Bytes>) -> Result<()>;

    fn pace(&mut self, queue: &Name) -> Result<&mut Pace>;

    fn totals(&mut self, queue: &Name) -> Result<&mut Totals>;

    /// It must hold no job.
    fn remove_queue(&mut self, name: &Name) -> Result<()>;

    /// Gives the entry's number, which is higher than any before it.
    fn record(&mut self, entry: &Entry) -> Result<u64>;

    /// Adds to what is there. Past [its day's limit](zzz_core::summary::MAX_VALUES_IN_DAY), a new key loses its value.
    fn summarise(&mut self, key: Key, more: &Summary) -> Result<()>;

    fn trim_summaries(&mut self, before: Date) -> Result<()>;

    fn give_receipt(&mut self, token: &str, at: Time, receipt: &Receipt) -> Result<()>;

    /// For good: it outlasts its job, and is never changed.
    fn settle(&mut self, waybill: Waybill, settlement: Settlement) -> Result<()>;

    /// Drops all but the last `keep` entries, of which there is at least one.
    fn trim_trace(&mut self, keep: u64) -> Result<()>;

    /// Drops the receipts given before `before`, but never the last `keep`.
    fn trim_receipts(&mut self, before: Time, keep: u64) -> Result<()>;

    fn purged(&mut self, ids: &Ids) -> Result<()>;

    fn set_clock(&mut self, reading: ClockReading) -> Result<()>;

    /// Once this returns, a power cut cannot undo it. Gives the files of the objects that have gone.
    fn commit(self: Box<Self>) -> Result<Vec<Hash>>;
}

/// What a change expects to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub generation: Generation,
    pub stage: Stage,
    pub holder: Option<NodeId>,
}

impl Version {
    pub fn of(job: &Job) -> Self {
        Self { generation: job.life.generation, stage: job.life.stage(), holder: job.holder() }
    }
}
