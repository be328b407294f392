//! The ledger in the domain's own words. Every driver passes the one suite in `tests/conformance`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use zzz_core::bytes::Bytes;
use zzz_core::declaration::{Declared, Source};
use zzz_core::definition::Definition;
use zzz_core::flow::{Number, Part};
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{self, Hook, Notice};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::{Epoch, Event, Generation};
use zzz_core::merging::Member;
use zzz_core::name::{Name, Tag};
use zzz_core::node::{Lease, Node, NodeId};
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Pace, Queue, Settings, Share, Tally};
use zzz_core::schedule::{self, Role, Schedule};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::summary::{Dimension, Key, Summary};
use zzz_core::surroundings::Inheritance;
use zzz_core::time::{Now, Steady, Time};
use zzz_core::totals::Totals;
use zzz_core::trace::Entry;
use zzz_service::{Difference, Plan, Record, Unit};

use crate::papers::{Edit, Owner, Papers};

pub const MAX_ANNOUNCEMENT_BYTES: usize = 7999;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "the ledger is damaged: {0}. It has been left as it is; `zzz doctor --salvage` sets it aside and goes on \
         with what still reads"
    )]
    Damaged(String),
    #[error("the ledger is in format {found}, from a newer zzz, and this one reads format {known}; upgrade zzz")]
    Newer { found: u32, known: u32 },
    #[error("the ledger's disk has no space left; free some, and zzz goes on by itself")]
    Full,
    #[error("job {0} was changed by someone else")]
    Conflict(JobId),
    #[error(
        "the ledger failed in the middle of a commit, which may or may not have been made ({0}); look before asking again"
    )]
    InDoubt(String),
    #[error("{0}")]
    Refused(String),
    /// It may work again later.
    #[error("cannot use the ledger: {0}")]
    Unavailable(String),
}

/// One connection, for one thread.
pub trait Ledger: Send {
    /// A consistent view, which waits for no writer.
    fn read(&mut self) -> Result<Box<dyn Snapshot + '_>>;

    fn write(&mut self) -> Result<Box<dyn Transaction + '_>>;

    /// Another connection, to read with.
    fn reader(&self) -> Result<Box<dyn Ledger>>;

    /// Makes the node's lease last for `length` from now, by the database's clock, and waits for no writer. One that
    /// has been taken away begins its next term. None if the node is gone, or the lease has another holder.
    fn renew(&mut self, node: NodeId, holder: u64, length: Duration) -> Result<Option<Renewal>>;

    /// From now on, passes on what other connections [announce](Transaction::announce). It is called with nothing when
    /// some of that may be missed, up to the next use of this connection.
    fn listen(&mut self, listener: Listener) -> Result<()>;

    /// Upkeep that no client should wait for. Call it after each transaction, once the replies are out.
    fn tidy(&mut self) -> Result<()>;

    /// Leaves the ledger quick to open and easy to copy. Skipping it loses nothing.
    fn close(&mut self) -> Result<()>;
}

pub type Listener = Arc<dyn Fn(Option<&str>) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    pub term: u64,
    /// The database's clock.
    pub now: Time,
    /// When the first of the other nodes' leases ends, or has ended without being taken away.
    pub next_end: Option<Time>,
}

/// Says whether a node can run a job. It must say the same of all that have one [fit](zzz_core::node::Fit).
pub type Judge<'a> = dyn FnMut(&dyn Snapshot, &Job) -> Result<bool> + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum About<'a> {
    Anything,
    Job(JobId),
    Service(&'a Name),
}

/// Ended jobs are kept apart by where they came from, so that a frequent schedule pushes no others out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    Added,
    Scheduled,
}

/// Of a part that is a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Ready = 0,
    WithProcesses = 1,
}

impl Activity {
    pub fn of(part: &Part) -> Option<Self> {
        part.is_ready().then_some(Self::Ready).or(part.has_processes().then_some(Self::WithProcesses))
    }
}

pub trait Snapshot {
    fn job(&self, id: JobId) -> Result<Option<Job>>;

    /// Those of these that are on record, by id.
    fn jobs(&self, ids: &[JobId]) -> Result<Vec<Job>>;

    /// The jobs that have a slot on this node, in one queue or in all. By id.
    fn held_by(&self, node: NodeId, queue: Option<&Name>) -> Result<Ids>;

    /// By id.
    fn find(&self, filter: &Filter, order: Order, limit: u64) -> Result<Ids>;

    /// For each queue.
    fn count(&self, filter: &Filter) -> Result<BTreeMap<Name, Tally>>;

    /// The jobs of this name within a range, by id.
    fn named(&self, name: &Name, within: IdRange, order: Order, limit: u64) -> Result<Ids>;

    /// The newest job of each name, newest first. It knows of the first `reach` names in the alphabet, and of those among
    /// the newest `reach` jobs.
    fn newest_of_names(&self, reach: u64) -> Result<Vec<JobId>>;

    fn with_key(&self, key: &Tag) -> Result<Option<JobId>>;

    /// The queue's ready jobs, in the order that they will start.
    fn up_next(&self, queue: &Name, limit: u64) -> Result<Vec<JobId>>;

    /// Delayed jobs, soonest first.
    fn delayed(&self, limit: u64) -> Result<Vec<(Steady, JobId)>>;

    /// Jobs that wait for a time, soonest first.
    fn timed(&self, limit: u64) -> Result<Vec<(Time, JobId)>>;

    /// Ended jobs by when they ended, starting beyond `from`.
    fn ended(
        &self,
        history: History,
        order: Order,
        from: Option<(Time, JobId)>,
        limit: u64,
    ) -> Result<Vec<(Time, JobId)>>;

    /// How many jobs are in [`History::Scheduled`].
    fn scheduled_history(&self) -> Result<u64>;

    /// A schedule's or a hook's runs that have not ended, by id.
    fn live_runs(&self, schedule: &Name, role: Role) -> Result<Vec<JobId>>;

    /// A schedule's jobs at one stage, newest first, without the `skip` newest.
    fn older_runs(&self, schedule: &Name, role: Role, stage: Stage, skip: u64, limit: u64) -> Result<Vec<JobId>>;

    /// Whether a job with this label is still to end.
    fn is_label_live(&self, label: &Tag) -> Result<bool>;

    /// The jobs that this one still needs, ascending.
    fn needs(&self, id: JobId) -> Result<Vec<JobId>>;

    /// The lowest of the jobs that this one still needs.
    fn first_need(&self, id: JobId) -> Result<Option<JobId>>;

    /// The lowest of those that is on record and has not ended.
    fn first_unended_need(&self, id: JobId) -> Result<Option<JobId>>;

    /// One of the jobs that this one needs, and that has ended without success or is gone.
    fn lost_need(&self, id: JobId) -> Result<Option<JobId>>;

    /// The jobs that still need this one.
    fn dependants(&self, id: JobId) -> Result<Ids>;

    /// In the order of their shares. Empty unless it has come of a merge.
    fn members(&self, id: JobId) -> Result<Vec<Member>>;

    /// The job that was last set for this likeness, if that is still on record.
    fn gatherer(&self, likeness: Hash) -> Result<Option<JobId>>;

    fn part(&self, job: JobId, number: Number) -> Result<Option<Part>>;

    /// By number.
    fn parts(&self, job: JobId) -> Result<Vec<Part>>;

    /// Of any job that this node holds, the oldest job's first.
    fn active_parts(&self, node: NodeId, activity: Activity, limit: u64) -> Result<Vec<(JobId, Number)>>;

    fn count_parts(&self, node: NodeId, activity: Activity) -> Result<u64>;

    /// The part that is [due](Part::due) first.
    fn next_part(&self) -> Result<Option<(JobId, Part)>>;

    /// Whether a stored object has this among its [`files`](Object::files).
    fn is_attached(&self, file: Hash) -> Result<bool>;

    /// Only what a job refers to is asked for, so one that is missing is damage.
    fn object(&self, hash: Hash) -> Result<Object>;

    /// By name.
    fn queues(&self) -> Result<Vec<Queue>>;

    /// By name.
    fn nodes(&self) -> Result<Vec<(Node, Lease)>>;

    fn node(&self, id: NodeId) -> Result<Option<(Node, Lease)>>;

    /// The blocks of the files whose paths start with `prefix`, in order.
    fn papers(&self, owner: Owner, prefix: &str) -> Result<Papers>;

    /// What a run of one file's blocks hold. Any that is missing is left out.
    fn blocks(&self, owner: Owner, path: &str, numbers: Range<u64>) -> Result<Vec<Vec<u8>>>;

    /// A node's services and supervisors at the top level, by name.
    fn units(&self, node: NodeId) -> Result<Vec<Record>>;

    /// By name.
    fn schedules(&self) -> Result<Vec<schedule::Record>>;

    fn schedule(&self, name: &Name) -> Result<Option<schedule::Record>>;

    /// The one that wakes first.
    fn next_schedule(&self) -> Result<Option<schedule::Record>>;

    /// By name.
    fn hooks(&self) -> Result<Vec<hook::Record>>;

    /// Rises whenever one is declared or removed.
    fn hook_changes(&self) -> Result<u64>;

    /// The oldest, with its number.
    fn next_notice(&self, hook: &Name) -> Result<Option<(u64, Notice)>>;

    /// How many jobs its notices tell of.
    fn backlog(&self, hook: &Name) -> Result<u64>;

    /// What was given to be kept with this source's declarations.
    fn text(&self, source: &Bytes) -> Result<Option<Bytes>>;

    /// Those of the entries with these numbers that are about this.
    fn trace(&self, about: About<'_>, numbers: Range<u64>, order: Order, limit: u64) -> Result<Vec<(u64, Entry)>>;

    /// From the latest day back to `since`. One key may come in several parts.
    fn summaries(&self, dimension: Dimension, since: Date, visit: &mut dyn FnMut(&Key, &Summary)) -> Result<()>;

    fn receipt(&self, token: &str) -> Result<Option<Receipt>>;

    /// Tells this ledger from every other, and from one that has been salvaged from it.
    fn identity(&self) -> Result<u64>;

    /// How many have changed anything. A transaction's own is the next.
    fn commits(&self) -> Result<u64>;

    /// Of a hand-over to this ledger.
    fn settlement(&self, waybill: Waybill) -> Result<Option<Settlement>>;

    /// Removed jobs whose directories may still be there.
    fn purges(&self, limit: u64) -> Result<Ids>;

    /// How many jobs have ever been removed that had not succeeded. While this stays the same, a job that goes
    /// off the record is known to have succeeded.
    fn unsuccessful_removals(&self) -> Result<u64>;

    fn clock(&self) -> Result<Option<ClockReading>>;

    fn newest_named(&self, name: &Name) -> Result<Option<JobId>> {
        Ok(self.named(name, IdRange::ALL, Order::NewestFirst, 1)?.single())
    }

    fn definition(&self, hash: Hash) -> Result<Definition> {
        Definition::from_object(&self.object(hash)?).ok_or_else(|| Error::Damaged(format!("{hash} is no definition")))
    }

    fn inheritance(&self, hash: Hash) -> Result<Inheritance> {
        Inheritance::from_object(&self.object(hash)?).ok_or_else(|| Error::Damaged(format!("{hash} is no environment")))
    }

    fn unit(&self, record: Record) -> Result<Unit> {
        match Declared::from_object(&self.object(record.declaration)?) {
            Some(Declared::Unit(top)) => Ok(Unit { plan: Plan::new(top, record.declaration).into(), record }),
            _ => Err(Error::Damaged(format!("the declaration of {} does not read", record.name))),
        }
    }

    fn declaration(&self, record: &schedule::Record) -> Result<Schedule> {
        match Declared::from_object(&self.object(record.declaration)?) {
            Some(Declared::Schedule(schedule)) => Ok(*schedule),
            _ => Err(Error::Damaged(format!("the declaration of {} does not read", record.name))),
        }
    }

    fn hook(&self, record: &hook::Record) -> Result<Hook> {
        match Declared::from_object(&self.object(record.declaration)?) {
            Some(Declared::Hook(hook)) => Ok(*hook),
            _ => Err(Error::Damaged(format!("the declaration of {} does not read", record.name))),
        }
    }

    /// The job that this one has to wait for next. One that takes any end keeps its needs of those that have failed,
    /// since they may be retried before its turn.
    fn awaited(&self, id: JobId, definition: &Definition) -> Result<Option<JobId>> {
        if definition.takes_any_end() { self.first_unended_need(id) } else { self.first_need(id) }
    }

    /// A lost need that keeps this job from ever running.
    fn fatal_need(&self, id: JobId, definition: &Definition) -> Result<Option<JobId>> {
        if definition.takes_any_end() { Ok(None) } else { self.lost_need(id) }
    }

    /// What tells a job how its needs stand.
    fn news_of_needs(&self, id: JobId, definition: &Definition) -> Result<Event> {
        match self.fatal_need(id, definition)? {
            Some(lost) => Ok(Event::DependencyLost(lost)),
            None => self.awaited(id, definition).map(Event::Needs),
        }
    }

    /// The jobs that have the work of these now: each itself, or the last of its heirs. Some may be off the record.
    fn bearers(&self, mut ids: Vec<JobId>) -> Result<BTreeSet<JobId>> {
        let (mut bearers, mut seen) = (BTreeSet::new(), BTreeSet::new());
        while let Some(id) = ids.pop() {
            if seen.insert(id) {
                match self.job(id)?.map(|job| job.heirs).filter(|heirs| !heirs.is_empty()) {
                    Some(heirs) => ids.extend(heirs.iter()),
                    None => _ = bearers.insert(id),
                }
            }
        }
        Ok(bearers)
    }

    /// For an id that the ledger itself has just given.
    fn listed_job(&self, id: JobId) -> Result<Job> {
        self.job(id)?.ok_or_else(|| Error::Damaged(format!("job {id} is in an index, but missing")))
    }
}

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

    /// From now on, only this holder can [renew](Ledger::renew) the node's lease. It lasts at least as long as before.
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

/// What a request came to, kept so that asking again does not do it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub jobs: Ids,
    /// The first few jobs that were left as they were, and how many there were in all.
    pub skipped: Vec<Skipped>,
    pub skipped_count: u64,
    /// Those of them that it has left being stopped or rolled back.
    pub stopping: Ids,
    /// Those of the skipped that were being stopped or rolled back already.
    pub underway: Ids,
    /// The finished steps that an edited definition keeps, and those that it does not.
    pub kept: Vec<String>,
    pub dropped: Vec<String>,
    /// What applying declarations has changed.
    pub differences: Vec<Difference>,
    /// How many of its jobs a retry has brought back only because they need the others.
    #[serde(default)]
    pub revived: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub job: JobId,
    pub reason: String,
    /// False if nothing needed doing, or the job was only swept up by a range or a filter.
    pub refused: bool,
}

/// Ties the home's steady clock to the machine's clocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockReading {
    pub epoch: Epoch,
    /// The machine's monotonic clock, in microseconds.
    pub uptime: i64,
    pub now: Now,
}
