//! One transaction's worth of work: each event is folded, stored and traced, with all that follows from it.
//!
//! Nothing here acts on the world. What is to be done once the commit has succeeded is gathered in [`Effects`].
//! A change that is refused is refused before it has written anything, because others share its transaction.

mod add;
mod edit;
mod queues;
mod services;
mod verbs;

use std::collections::VecDeque;
use std::sync::Arc;

use zzz_api::request::{QueueChange, Verb};
use zzz_core::definition::{Definition, Handler};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::language::Amendment;
use zzz_core::life::{Decision, End, Event, Life, Phase, Wait};
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::queue::Queue;
use zzz_core::selection::Selection;
use zzz_core::state::State;
use zzz_core::time::{Now, Steady};
use zzz_core::trace::{Entry, Note};
use zzz_service::{Hand, Services};
use zzz_store::home::Home;
use zzz_store::ledger::{self, Receipt, Skipped, Transaction, Version};

use crate::application::Application;
use crate::attempts::{Message, Subject};
use crate::clock::Clock;
use crate::error::Result;
use crate::launch::{Launch, keeper_intent};
use crate::objects::Objects;
use crate::submission::Addition;
use services::Draft;
pub use services::ServiceEvent;

/// Bounds how long the daemon's own work can keep a client waiting. The rest is done in the next batch.
pub const CHUNK: u64 = 256;
const MOST_SKIPS_LISTED: usize = 100;

pub enum Change {
    Add(Box<Addition>),
    Act(Verb, Selection),
    Edit(Selection, Box<Amendment>),
    SetQueue(Name, QueueChange),
    RemoveQueue(Name),
    Declare(Box<Application>),
    Ask(Hand, Vec<String>),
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
    pub has_purges: bool,
}

pub struct Batch<'a> {
    pub ledger: Box<dyn Transaction + 'a>,
    pub now: Now,
    /// As they were committed, until they have been settled.
    pub services: Arc<Services>,
    draft: Option<Draft>,
    home: &'a Home,
    clock: &'a Clock,
    objects: &'a mut Objects,
    effects: Effects,
}

impl<'a> Batch<'a> {
    pub fn new(
        ledger: Box<dyn Transaction + 'a>,
        services: Arc<Services>,
        home: &'a Home,
        clock: &'a Clock,
        objects: &'a mut Objects,
    ) -> Self {
        Self { ledger, now: clock.now(), services, draft: None, home, clock, objects, effects: Effects::default() }
    }

    pub fn commit(self) -> ledger::Result<Effects> {
        self.ledger.commit().map(|()| self.effects)
    }

    pub fn traced(&self) -> u64 {
        self.effects.traced
    }

    /// A change whose token has been seen before gets its first answer again.
    pub fn change(&mut self, change: Change, token: Option<&str>) -> Result<Receipt> {
        if let Some(receipt) = token.map(|token| self.ledger.receipt(token)).transpose()?.flatten() {
            return Ok(receipt);
        }
        let receipt = match change {
            Change::Add(addition) => self.add(*addition)?,
            Change::Act(verb, selection) => self.act(verb, &selection)?,
            Change::Edit(selection, amendment) => self.edit(&selection, &amendment)?,
            Change::SetQueue(name, change) => self.set_queue(&name, change).map(|()| Receipt::default())?,
            Change::RemoveQueue(name) => self.remove_queue(&name).map(|()| Receipt::default())?,
            Change::Declare(application) => self.declare(*application)?,
            Change::Ask(hand, names) => self.ask(hand, &names).map(|()| Receipt::default())?,
        };
        if let Some(token) = token {
            self.ledger.give_receipt(token, self.now.wall, &receipt)?;
        }
        Ok(receipt)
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

    /// Starts up to `limit` jobs, and says how many.
    pub fn fill_slots(&mut self, limit: u64) -> ledger::Result<u64> {
        let claimed = self.ledger.claim(limit)?;
        let (count, event) = (claimed.len() as u64, Event::Claimed(self.clock.epoch().clone()));
        claimed.into_iter().try_for_each(|job| self.apply(job, &event)).map(|()| count)
    }

    pub fn trace(&mut self, jobs: Option<IdRange>, event: Note, decisions: Vec<Note>) -> ledger::Result<()> {
        self.record(&Entry { at: self.now.wall, jobs, event, decisions, service: None })
    }

    pub fn record(&mut self, entry: &Entry) -> ledger::Result<()> {
        self.effects.traced += 1;
        entry.jobs.into_iter().for_each(|jobs| self.effects.changed.push(jobs));
        self.ledger.record(entry).map(drop)
    }

    pub fn forget(&mut self, job: &Job) -> ledger::Result<()> {
        self.effects.has_purges |= job.life.was_ever_claimed;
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

    /// Folds the event, and then passes each end that it leads to on to the jobs that wait for it.
    fn apply(&mut self, job: Job, event: &Event) -> ledger::Result<()> {
        let mut ended = VecDeque::from_iter(self.fold(job, event)?);
        while let Some((id, end)) = ended.pop_front() {
            let dependants = self.ledger.dependants(id)?;
            if end == End::Succeeded && !dependants.is_empty() {
                self.ledger.fulfil(id)?;
            }
            for dependant in dependants.iter() {
                let dependant = self.ledger.listed_job(dependant)?;
                let event = match (&dependant.life.phase, end) {
                    (Phase::Waiting { wait, .. }, End::Succeeded) if *wait == Wait::Job(id) => {
                        Event::Needs(self.ledger.first_need(dependant.id)?)
                    }
                    (_, End::Succeeded) | (Phase::Running { .. } | Phase::Ended { .. }, _) => continue,
                    (Phase::Waiting { .. }, _) => Event::DependencyLost(id),
                };
                ended.extend(self.fold(dependant, &event)?);
            }
        }
        Ok(())
    }

    /// One step of one job. Says so if that has ended it.
    fn fold(&mut self, mut job: Job, event: &Event) -> ledger::Result<Option<(JobId, End)>> {
        let definition = self.definition(&job)?;
        let was = Version::of(&job);
        let decisions = job.life.step(&definition, event, self.now);
        self.trace(Some(job.id.into()), event.into(), decisions.iter().copied().map(Note::from).collect())?;
        if job.life.generation == was.generation {
            return Ok(None);
        }
        self.ledger.update(&job, was)?;
        if let (Event::AttemptEnded(..), Some(attempt)) = (event, job.life.history.last()) {
            self.ledger.pace(&job.place.queue)?.note(attempt.report.ended.since(attempt.started));
        }
        let mut ended = None;
        for decision in decisions {
            match decision {
                Decision::Start { .. } => {
                    let launch =
                        Launch::of(&job, &definition, self.objects.inheritance(&*self.ledger, job.surroundings)?);
                    self.effects.attempts.push(Message::Start(Box::new(launch)));
                }
                Decision::Steer(intent) => {
                    self.effects.attempts.push(Message::Steer(Subject::Job(job.id), keeper_intent(intent)));
                }
                Decision::Again { .. } => self.ledger.set_clock(self.clock.reading(self.now))?,
                Decision::End(end) => ended = Some((job.id, end)),
                Decision::Run(handler) => self.add_handler(&job, &definition, handler)?,
                Decision::Forget => self.forget(&job)?,
                Decision::Wait(_) | Decision::Park | Decision::Amend => {}
                Decision::Stale | Decision::Already | Decision::Refuse(_) => {}
            }
        }
        Ok(ended)
    }

    /// In the commit that ends its cause, which is what makes it run once.
    fn add_handler(&mut self, cause: &Job, definition: &Definition, handler: Handler) -> ledger::Result<()> {
        let Some(job) = definition.handler(handler).cloned() else { return Ok(()) };
        let (ending, role) = ((cause.id, cause.life.stage().state()), format!("{handler} of job {}", cause.id));
        self.add_follower(job.following(definition), cause.surroundings, Some(ending), &role)
    }

    fn add_follower(
        &mut self,
        mut definition: Definition,
        surroundings: Hash,
        cause: Option<(JobId, State)>,
        role: &str,
    ) -> ledger::Result<()> {
        let queues = self.ledger.queues()?;
        let named = definition.queue.filter(|name| queues.iter().any(|queue| queue.name == *name));
        definition.queue = named.or_else(|| Some(Queue::system_name()));
        let id = self.ledger.allot(1)?.first;
        let (job, shared) = Job::new(id, definition, surroundings, self.now.wall, Life::new(None));
        let job = Job { cause, ..job };
        self.ledger.keep(&shared)?;
        self.ledger.insert(&job)?;
        let event = Note::new("added", format!("added to queue {}, {role}", job.place.queue));
        self.trace(Some(job.id.into()), event, vec![Decision::Wait(Wait::Slot).into()])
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
