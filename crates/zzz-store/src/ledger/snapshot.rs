//! What a ledger can be asked.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::civil::Date;
use zzz_core::bytes::Bytes;
use zzz_core::declaration::Declared;
use zzz_core::definition::Definition;
use zzz_core::flow::{Number, Part};
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{self, Hook, Notice};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::Event;
use zzz_core::merging::Member;
use zzz_core::name::{Name, Tag};
use zzz_core::node::{Lease, Node, NodeId};
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Queue, Tally};
use zzz_core::schedule::{self, Role, Schedule};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::summary::{Dimension, Key, Summary};
use zzz_core::surroundings::Inheritance;
use zzz_core::time::{Steady, Time};
use zzz_core::trace::Entry;
use zzz_service::{Plan, Record, Unit};

use super::{ClockReading, Error, Receipt, Result};
use crate::papers::{Owner, Papers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// As much of a job as matters to those that wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bearer {
    pub stage: Stage,
    /// For another home; or it has left.
    pub is_leaving: bool,
}

pub type Bearers = BTreeMap<JobId, Option<Bearer>>;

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
            _ => Err(unreadable(&record.name)),
        }
    }

    fn declaration(&self, record: &schedule::Record) -> Result<Schedule> {
        match Declared::from_object(&self.object(record.declaration)?) {
            Some(Declared::Schedule(schedule)) => Ok(*schedule),
            _ => Err(unreadable(&record.name)),
        }
    }

    fn hook(&self, record: &hook::Record) -> Result<Hook> {
        match Declared::from_object(&self.object(record.declaration)?) {
            Some(Declared::Hook(hook)) => Ok(*hook),
            _ => Err(unreadable(&record.name)),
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

    /// The jobs that have the work of these now: each itself, or the last of its heirs. One that is off the record has None.
    fn bearers(&self, mut ids: Vec<JobId>) -> Result<Bearers> {
        let (mut bearers, mut seen) = (Bearers::new(), BTreeSet::new());
        let bearer = |job: Job| Bearer { stage: job.life.stage(), is_leaving: job.life.handover.is_some() };
        while let Some(id) = ids.pop() {
            if seen.insert(id) {
                match self.job(id)? {
                    Some(job) if !job.heirs.is_empty() => ids.extend(job.heirs.iter()),
                    job => _ = bearers.insert(id, job.map(bearer)),
                }
            }
        }
        Ok(bearers)
    }

    /// The bearers of a job's dependencies that have not succeeded.
    fn unmet_needs(&self, definition: &Definition) -> Result<Bearers> {
        let mut needs = self.bearers(definition.dependency_ids().collect())?;
        needs.retain(|_, bearer| bearer.is_none_or(|it| it.stage != Stage::Succeeded));
        Ok(needs)
    }

    /// For an id that the ledger itself has just given.
    fn listed_job(&self, id: JobId) -> Result<Job> {
        self.job(id)?.ok_or_else(|| Error::Damaged(format!("job {id} is in an index, but missing")))
    }
}

fn unreadable(name: &Name) -> Error {
    Error::Damaged(format!("the declaration of {name} does not read"))
}
