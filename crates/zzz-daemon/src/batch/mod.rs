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
use zzz_core::hook::Moment;
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::{Decision, End, Event, Phase, Wait};
use zzz_core::name::Name;
use zzz_core::node::{Lease, Node};
use zzz_core::object::Hash;
use zzz_core::schedule::Ending;
use zzz_core::selection::Selection;
use zzz_core::state::Stage;
use zzz_core::time::{Now, Steady, Time};
use zzz_core::trace::{Entry, Note};
use zzz_service::{Hand, Services};
use zzz_store::home::Home;
use zzz_store::ledger::{self, Receipt, Skipped, Transaction, Version};

use crate::admission::{Admission, Caller, Clearance};
use crate::almanac::Almanac;
use crate::application::Application;
use crate::attempts::Message;
use crate::clock::Clock;
use crate::cluster::Here;
use crate::error::Result;
use crate::objects::Objects;
use followers::Follower;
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
    /// With whether a running attempt is to be stopped.
    Hold(JobId, Box<Handover>, bool),
    Settle(Settle),
    Void(Waybill),
    SetQueue(Name, QueueChange),
    RemoveQueue(Name),
    Declare(Box<Application>),
    Ask(Hand, Vec<String>),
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

/// What one step of a job leaves to be done in the same transaction.
enum Sequel {
    Event(JobId, Event),
    /// To be passed on to the jobs that wait for it.
    End(JobId, End),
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
    standing: Option<(Node, Lease)>,
    /// The hooks that have led to the change that is being made. They are told of nothing that comes of it.
    lineage: BTreeSet<Name>,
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
            standing: None,
            lineage: BTreeSet::new(),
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
            Change::Hold(id, handover, stops) => self.hold(id, *handover, stops)?,
            Change::Settle(settle) => self.settle(&settle).map(|()| Receipt::default())?,
            Change::Void(waybill) => self.void(waybill).map(|()| Receipt::default())?,
            Change::SetQueue(name, change) => self.set_queue(&name, change).map(|()| Receipt::default())?,
            Change::RemoveQueue(name) => self.remove_queue(&name).map(|()| Receipt::default())?,
            Change::Declare(application) => self.declare(*application)?,
            Change::Ask(hand, names) => self.ask(hand, &names).map(|()| Receipt::default())?,
            Change::AskSchedules(verb, names, _) => self.ask_schedules(verb, &names)?,
        })
    }

    /// Passes on what became of an attempt.
    pub fn report(&mut self, id: JobId, event: &Event) -> ledger::Result<()> {
        match self.ledger.job(id)? {
            Some(job) => self.apply(job, event),
            None => self.trace(Some(id.into()), event.into(), vec![Decision::Stale.into()]),
        }
    }

    /// Ends the backoffs that are over, and says when the next one is.
    pub fn release_due(&mut self) -> ledger::Result<Option<Steady>> {
        for _ in 0..CHUNK {
            match self.ledger.delayed(1)?.pop() {
                Some((due, id)) if due <= self.now.steady => self.apply(self.ledger.listed_job(id)?, &Event::Due)?,
                next => return Ok(next.map(|(due, _)| due)),
            }
        }
        Ok(Some(self.now.steady))
    }

    /// The same for the jobs that wait for a time.
    pub fn release_timed(&mut self) -> ledger::Result<Option<Time>> {
        for _ in 0..CHUNK {
            match self.ledger.timed(1)?.pop() {
                Some((time, id)) if time <= self.now.wall => self.apply(self.ledger.listed_job(id)?, &Event::Due)?,
                next => return Ok(next.map(|(time, _)| time)),
            }
        }
        Ok(Some(self.now.wall))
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
        entry.jobs.into_iter().for_each(|jobs| self.effects.changed.push(jobs));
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

    /// What the fold would decide.
    fn foresee(&mut self, job: &Job, event: &Event) -> ledger::Result<Vec<Decision>> {
        let definition = self.definition(job)?;
        Ok(job.life.clone().step(&definition, event, self.now))
    }

    fn apply(&mut self, job: Job, event: &Event) -> ledger::Result<()> {
        self.fold(job, event).and_then(|()| self.follow_up())
    }

    fn follow_up(&mut self) -> ledger::Result<()> {
        while let Some(sequel) = self.sequels.pop_front() {
            match sequel {
                Sequel::Event(id, event) => self.fold(self.ledger.listed_job(id)?, &event)?,
                Sequel::End(id, end) => self.tell_dependants(id, end)?,
            }
        }
        Ok(())
    }

    fn tell_dependants(&mut self, id: JobId, end: End) -> ledger::Result<()> {
        let dependants = self.ledger.dependants(id)?;
        if end == End::Succeeded && !dependants.is_empty() {
            self.ledger.fulfil(id)?;
        }
        for dependant in dependants.iter() {
            let dependant = self.ledger.listed_job(dependant)?;
            let definition = self.definition(&dependant)?;
            let event = match (&dependant.life.phase, end == End::Succeeded || definition.takes_any_end()) {
                (Phase::Waiting { wait, .. }, true) if *wait == Wait::Job(id) => {
                    Event::Needs(self.ledger.awaited(dependant.id, &definition)?)
                }
                (Phase::Waiting { .. }, false) => Event::DependencyLost(id),
                _ => continue,
            };
            self.fold(dependant, &event)?;
        }
        Ok(())
    }

    /// One step of one job.
    fn fold(&mut self, mut job: Job, event: &Event) -> ledger::Result<()> {
        let definition = self.definition(&job)?;
        let was = Version::of(&job);
        if matches!(event, Event::Retry { .. } | Event::RollBack { .. } | Event::Unmerge { .. }) && job.hook().is_none()
        {
            job.arrival.hooks.clone_from(&self.lineage);
        }
        let (mut decisions, mut owed) = (job.life.step(&definition, event, self.now), Vec::new());
        self.summarise(&job, &definition, event, &decisions)?;
        if decisions.contains(&Decision::RollBack) || job.life.calls_for_rollback(event, &decisions) {
            owed = self.owed(&job, &definition, *event == Event::RollBack { then_retry: false })?;
        }
        if !owed.is_empty() {
            job.life.roll_back_first(&mut decisions);
        }
        let mut notes: Vec<_> = decisions.iter().copied().map(Note::from).collect();
        if matches!(event, Event::Claimed(_)) {
            notes.extend((!job.units.0.is_empty()).then(|| Note::new("give", format!("give it {}", job.units))));
        } else if job.life.stage() == Stage::RollingBack && !Stage::WITH_PROCESSES.contains(&was.stage) {
            // It has not come through its queue, and others may have them by now.
            job.units.give_up();
            job.seat = self.seat_for_rollback(&job)?;
        }
        self.trace_job(&job, event.into(), notes)?;
        if job.life.generation == was.generation {
            return Ok(());
        }
        if job.life.stage() == Stage::Ready && was.stage != Stage::Ready {
            job.readied = Some(self.now.wall);
        }
        self.ledger.update(&job, was)?;
        self.heed_holder(&job);
        self.almanac.over.remove(&job.id);
        if !Stage::WITH_PROCESSES.contains(&job.life.stage()) {
            self.objects.underway.remove(&job.id);
        }
        if let (Event::AttemptEnded(..), Some(attempt)) = (event, job.life.history.last()) {
            self.ledger.pace(&job.place.queue)?.note(attempt.report.ended.since(attempt.started));
        }
        if matches!(event, Event::Admitted { .. }) {
            self.notice(Moment::Added, &job)?;
        }
        for decision in decisions {
            match decision {
                Decision::Start { .. } => {
                    self.notice(Moment::Started, &job)?;
                    self.begin(&job, &definition)?;
                }
                Decision::Steer(intent) => self.steer(&job, &definition, intent)?,
                Decision::RollBack => self.roll_back(&job, &owed)?,
                Decision::StopRollback => self.abandon(&job)?,
                Decision::Again { .. } => self.ledger.set_clock(self.clock.reading(self.now))?,
                Decision::End(end) => {
                    self.notice(Moment::Ended, &job)?;
                    let ending = Ending {
                        job: job.id,
                        state: end.stage().state(),
                        at: job.life.ended().unwrap_or(self.now.wall),
                    };
                    self.effects.first_end = self.effects.first_end.into_iter().chain([ending.at]).min();
                    self.endings.extend(job.origin.clone().map(|origin| (origin, end.stage(), ending)));
                    self.sequels.push_back(Sequel::End(job.id, end));
                    if end == End::Succeeded {
                        self.add_recovery(&job, &definition)?;
                    }
                }
                // A job may have been retried meanwhile that needs it.
                Decision::Release if let Phase::Ended { end, .. } = job.life.phase => {
                    self.sequels.push_back(Sequel::End(job.id, end));
                }
                Decision::Mail => self.add_mail(&job, &definition)?,
                Decision::Run(handler) => self.add_handler(&job, &job.whole(&definition), handler, None)?,
                Decision::Forget => self.forget(&job)?,
                Decision::Wait(_) | Decision::Park | Decision::Hold | Decision::Release | Decision::Amend => {}
                Decision::Stale | Decision::Already | Decision::Refuse(_) => {}
            }
        }
        Ok(())
    }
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
