//! One transaction's worth of work: each event is folded, stored and traced, with all that follows from it.
//!
//! Nothing here acts on the world. What is to be done once the commit has succeeded is gathered in [`Effects`].
//! A change that is refused is refused before it has written anything, because others share its transaction.

mod add;
mod declare;
mod edit;
mod followers;
mod handovers;
mod heirs;
mod hooks;
mod life;
mod merge;
mod nodes;
mod notices;
mod papers;
mod parts;
mod queues;
mod resume;
mod schedules;
mod services;
mod singletons;
mod slots;
mod split;
mod spread;
mod summaries;
mod verbs;
mod vetting;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::tz::TimeZone;
use zzz_api::handover::Settle;
use zzz_api::request::{QueueChange, ScheduleVerb, Verb};
use zzz_core::definition::Definition;
use zzz_core::handover::{Handover, Waybill};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::name::Name;
use zzz_core::node::{Lease, Node};
use zzz_core::object::Hash;
use zzz_core::selection::Selection;
use zzz_core::time::{Now, Time};
use zzz_core::trace::{Entry, Note};
use zzz_service::{Hand, Services};
use zzz_store::home::Home;
use zzz_store::ledger::{self, Receipt, Skipped, Transaction};

use crate::admission::{Admission, Caller, Clearance};
use crate::almanac::Almanac;
use crate::application::Application;
use crate::attempts::Message;
use crate::clock::Clock;
use crate::cluster::Here;
use crate::error::Result;
use crate::objects::Objects;
use followers::Follower;
use life::Sequel;
pub use nodes::NodeChange;
pub use papers::Delivery;
pub use resume::Rework;
use schedules::ScheduledEnding;
use services::Draft;
pub use services::ServiceEvent;
pub use slots::free_units;

/// Bounds how long the daemon's own work can keep a client waiting. The rest is done in the next batch.
pub const CHUNK: u64 = 256;
const MOST_SKIPS_LISTED: usize = 100;

pub enum Change {
    Admit(Arc<Admission>, Option<Arc<Clearance>>),
    /// An id, for a job that is about to be resumed from a directory.
    Reserve,
    Act(Verb, Selection, Caller),
    Hold {
        job: JobId,
        handover: Box<Handover>,
        stops: bool,
    },
    Settle(Settle),
    Void(Waybill),
    SetQueue(Name, QueueChange),
    RemoveQueue(Name),
    Declare(Box<Application>),
    AskServices(Hand, Vec<String>),
    AskSchedules(ScheduleVerb, Vec<Name>, Caller),
    Node(NodeChange),
    Deliver(Delivery),
    /// Its answer says only that the writer has looked at the ledger since it was asked.
    Nothing,
}

impl Change {
    /// Of one that can make something happen to a job.
    fn caller(&self) -> Option<Caller> {
        match self {
            Self::Admit(admission, _) => Some(admission.caller),
            Self::Act(.., caller) | Self::AskSchedules(.., caller) => Some(*caller),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Effects {
    pub attempts: Vec<Message>,
    /// In the order in which they were decided.
    pub for_services: Vec<Message>,
    /// If they have been touched.
    pub services: Option<Arc<Services>>,
    pub changed: Ids,
    pub traced: u64,
    /// Around the jobs that have been removed and may have a directory.
    pub removed: Option<IdRange>,
    /// Other nodes have something to do that they cannot tell from how the queues stand.
    pub rouses: bool,
    /// Attachments that may have lost their last use.
    pub freed: Vec<Hash>,
    pub has_reviewed: bool,
    /// The earliest time at which one of this batch's jobs has ended.
    pub first_end: Option<Time>,
    /// The logs of the jobs that ended up to then are old.
    pub compress: Option<Time>,
}

pub struct Batch<'a> {
    pub ledger: Box<dyn Transaction + 'a>,
    pub now: Now,
    /// As they were committed, until they have been settled.
    pub services: Arc<Services>,
    /// Whether schedules may add their runs.
    pub may_fire: bool,
    /// The queues whose next job has been found to lack its units.
    pub short_of_units: Vec<Name>,
    /// A job has been passed over because its directory is not here, and nothing will say when that changes.
    pub lacks_directory: bool,
    /// This node in a shared ledger, once it has been read.
    own_node: Option<(Node, Lease)>,
    /// The hooks that have led to the change that is being made. They are told of nothing that comes of it.
    lineage: BTreeSet<Name>,
    /// What the disk was last found to have for new work, less what has been added since.
    room: u64,
    draft: Option<Draft>,
    home: &'a Home,
    clock: &'a Clock,
    objects: &'a mut Objects,
    almanac: &'a mut Almanac,
    machine_zone: Option<TimeZone>,
    /// That their schedules have yet to hear of.
    endings: VecDeque<ScheduledEnding>,
    sequels: VecDeque<Sequel>,
    pub effects: Effects,
}

impl<'a> Batch<'a> {
    pub fn new(
        ledger: Box<dyn Transaction + 'a>,
        services: Arc<Services>,
        home: &'a Home,
        clock: &'a Clock,
        objects: &'a mut Objects,
        almanac: &'a mut Almanac,
    ) -> Self {
        let (now, endings, effects) = (clock.now(), VecDeque::new(), Effects::default());
        almanac.watch_clock(now);
        Self {
            ledger,
            now,
            services,
            may_fire: true,
            short_of_units: Vec::new(),
            lacks_directory: false,
            own_node: None,
            lineage: BTreeSet::new(),
            room: 0,
            draft: None,
            home,
            clock,
            objects,
            almanac,
            machine_zone: None,
            endings,
            sequels: VecDeque::new(),
            effects,
        }
    }

    pub fn here(&self) -> &Here {
        &self.almanac.here
    }

    pub fn commit(self) -> ledger::Result<Effects> {
        self.ledger.commit().map(|freed| Effects { freed, ..self.effects })
    }

    /// A change whose token has been seen before gets its first answer again.
    pub fn change(&mut self, change: Change, token: Option<&str>) -> Result<Receipt> {
        if let Some(receipt) = token.map(|token| self.ledger.receipt(token)).transpose()?.flatten() {
            return Ok(receipt);
        }
        self.lineage = self.lineage_of(change.caller().and_then(|caller| caller.pid))?;
        let result = self.make(change);
        self.lineage.clear();
        let receipt = result?;
        if let Some(token) = token {
            self.ledger.give_receipt(token, self.now.wall, &receipt)?;
        }
        Ok(receipt)
    }

    fn make(&mut self, change: Change) -> Result<Receipt> {
        self.effects.rouses |= matches!(change, Change::SetQueue(..) | Change::Declare(_) | Change::Node(_));
        Ok(match change {
            Change::Nothing => Receipt::default(),
            Change::Node(change) => self.change_node(change).map(|()| Receipt::default())?,
            Change::Deliver(delivery) => self.take_delivery(delivery).map(|()| Receipt::default())?,
            Change::Reserve => Receipt { jobs: [self.ledger.allot(1)?].into_iter().collect(), ..Receipt::default() },
            Change::Admit(admission, clearance) => self.admit(&admission, clearance.as_deref())?,
            Change::Act(verb, selection, _) => self.act(verb, &selection)?,
            Change::Hold { job, handover, stops } => self.hold(job, *handover, stops)?,
            Change::Settle(settle) => self.settle(&settle).map(|()| Receipt::default())?,
            Change::Void(waybill) => self.void(waybill).map(|()| Receipt::default())?,
            Change::SetQueue(name, change) => self.set_queue(&name, change).map(|()| Receipt::default())?,
            Change::RemoveQueue(name) => self.remove_queue(&name).map(|()| Receipt::default())?,
            Change::Declare(application) => self.declare(*application)?,
            Change::AskServices(hand, names) => self.ask_services(hand, &names).map(|()| Receipt::default())?,
            Change::AskSchedules(verb, names, _) => self.ask_schedules(verb, &names)?,
        })
    }

    pub fn trace(&mut self, jobs: Option<IdRange>, event: Note, decisions: Vec<Note>) -> ledger::Result<()> {
        self.record(&Entry { jobs, ..Entry::new(self.now.wall, event, decisions) })
    }

    fn trace_job(&mut self, job: &Job, event: Note, decisions: Vec<Note>) -> ledger::Result<()> {
        self.record(&self.entry_for(job, event, decisions))
    }

    fn entry_for(&self, job: &Job, event: Note, decisions: Vec<Note>) -> Entry {
        let schedule = job.schedule().map(|origin| origin.schedule.clone());
        Entry { jobs: Some(job.id.into()), schedule, ..Entry::new(self.now.wall, event, decisions) }
    }

    pub fn record(&mut self, entry: &Entry) -> ledger::Result<()> {
        self.effects.traced += 1;
        if let Some(jobs) = entry.jobs {
            self.effects.changed.push(jobs);
        }
        match &self.almanac.here.member {
            Some(member) => self.ledger.record(&Entry { node: Some(member.name.clone()), ..entry.clone() }).map(drop),
            None => self.ledger.record(entry).map(drop),
        }
    }

    pub fn forget(&mut self, job: &Job) -> ledger::Result<()> {
        let removed = job.life.was_ever_claimed.then(|| job.id.into());
        self.effects.removed = self.effects.removed.into_iter().chain(removed).reduce(IdRange::spanning);
        self.ledger.remove(job)
    }

    fn definition(&mut self, job: &Job) -> ledger::Result<Arc<Definition>> {
        self.objects.definition(&*self.ledger, job.definition)
    }
}

/// Says something of a job that is no refusal. `text` completes "job 42 …".
fn remark(receipt: &mut Receipt, job: JobId, text: impl FnOnce() -> String) {
    skip(receipt, job, false, text);
}

/// Notes a job that was left as it was. Refusals are listed first, so that none is hidden behind mere remarks.
fn skip(receipt: &mut Receipt, job: JobId, refused: bool, reason: impl FnOnce() -> String) {
    receipt.skipped_count += 1;
    let place = if refused { receipt.skipped.partition_point(|other| other.refused) } else { receipt.skipped.len() };
    if place < MOST_SKIPS_LISTED {
        receipt.skipped.insert(place, Skipped { job, reason: reason(), refused });
        receipt.skipped.truncate(MOST_SKIPS_LISTED);
    }
}
