//! The shell around the fold for steps and rollbacks. Its parts are rows of the ledger, in the job's own transaction.

use std::sync::Arc;
use std::time::Duration;

use zzz_core::definition::Definition;
use zzz_core::flow::{Begin, Effect, Flow, Number, Part, Parts, Whole};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Era, Event, Intent, Phase};
use zzz_core::state::Stage;
use zzz_core::time::Steady;
use zzz_core::trace::{Entry, Note};
use zzz_store::ledger::{Activity, Error, Result, Transaction};

use super::{Batch, CHUNK, Sequel};
use crate::attempts::{Message, Subject};
use crate::keeper_words::keeper_intent;
use crate::launch::Launch;
use crate::underway::{Underway, has_files};

/// Each rollback, with the round of the step that it undoes.
pub type Owed = Vec<(Number, u32)>;

struct Stored<'a> {
    ledger: &'a mut dyn Transaction,
    job: JobId,
}

impl Parts for Stored<'_> {
    type Error = Error;

    fn get(&self, number: Number) -> Result<Option<Part>> {
        self.ledger.part(self.job, number)
    }

    fn all(&self) -> Result<Vec<Part>> {
        self.ledger.parts(self.job)
    }

    fn put(&mut self, part: &Part) -> Result<()> {
        self.ledger.put_part(self.job, part)
    }
}

impl Batch<'_> {
    /// Passes on what became of a step's attempt, or with the number 0, of a whole job's.
    pub fn report_part(&mut self, id: JobId, number: Number, event: Event) -> Result<()> {
        if number > 0
            && let Some(job) = self.ledger.job(id)?
        {
            return self.flow(&job, |flow| flow.tell(number, event)).and_then(|()| self.follow_up());
        }
        self.report(id, &event)
    }

    pub fn pause_as_of(&mut self, id: JobId, ago: Duration) -> Result<()> {
        let now = self.now.steady;
        self.now.steady = Steady(now.0 - Steady(0).plus(ago).0);
        let result = self.report(id, &Event::Pause);
        self.now.steady = now;
        result
    }

    pub fn trace_about(&mut self, subject: Option<Subject>, event: Note, decisions: Vec<Note>) -> Result<()> {
        let entry = match subject {
            Some(Subject::Job(id, number)) => {
                let Some(job) = self.ledger.job(id)? else { return Ok(()) };
                let step = (number > 0).then(|| self.underway(&job).map(|it| it.plan.path(number))).transpose()?;
                Entry { step, ..self.entry_for(&job, event, decisions) }
            }
            Some(Subject::Service(name)) => {
                Entry { service: Some(name), ..Entry::new(self.now.wall, event, decisions) }
            }
            Some(Subject::Errand(_)) | None => Entry::new(self.now.wall, event, decisions),
        };
        self.record(&entry)
    }

    /// Ends a chunk of the backoffs and the timeouts of groups that are over.
    pub fn wake_parts(&mut self) -> Result<()> {
        for _ in 0..CHUNK {
            let is_due = |(_, part): &(JobId, Part)| part.due() <= Some(self.now.steady);
            let Some((id, part)) = self.ledger.next_part()?.filter(is_due) else { break };
            self.flow(&self.ledger.listed_job(id)?, |flow| flow.wake(part)).and_then(|()| self.follow_up())?;
        }
        Ok(())
    }

    pub fn next_part_due(&self) -> Result<Option<Steady>> {
        Ok(self.ledger.next_part()?.and_then(|(_, part)| part.due()))
    }

    /// Starts up to `limit` commands, and says how many. They need no slot, since their job holds one.
    pub fn start_parts(&mut self, limit: u64) -> Result<u64> {
        let ready = self.ledger.active_parts(self.here().node, Activity::Ready, limit)?;
        let event = Event::Claimed(self.clock.epoch().clone());
        ready.iter().try_for_each(|&(id, number)| self.report_part(id, number, event.clone()))?;
        Ok(ready.len() as u64)
    }

    /// The job's attempt has been decided on.
    pub(super) fn begin(&mut self, job: &Job, shared: &Definition) -> Result<()> {
        self.objects.underway.remove(&job.id);
        if shared.steps.is_some() {
            return self.flow(job, |flow| flow.start());
        }
        let life = &job.life;
        let launch = if life.rollback.is_some() || life.afresh > Era(0) || has_files(shared) {
            let (generation, attempt, slate) = (life.generation, life.attempts, self.flow(job, |flow| flow.slate(0))?);
            Launch::of_part(
                job,
                self.underway(job)?,
                Begin { number: 0, generation, attempt, timeout: shared.timeout, slate },
            )
        } else {
            Launch::of(job, shared, self.objects.inheritance(&*self.ledger, job.surroundings)?)
        };
        self.launch(launch)
    }

    fn launch(&mut self, mut launch: Launch) -> Result<()> {
        launch.warrant = self.warrant()?;
        self.effects.attempts.push(Message::Start(Box::new(launch)));
        Ok(())
    }

    pub(super) fn steer(&mut self, job: &Job, shared: &Definition, intent: Intent) -> Result<()> {
        if shared.steps.is_none() {
            self.steer_keeper(job, 0, intent);
            return Ok(());
        }
        let event = match intent {
            Intent::Run => Event::Resume,
            Intent::Freeze | Intent::Yield => Event::Pause,
            Intent::Cancel | Intent::Remove => Event::Cancel,
        };
        if intent == Intent::Freeze
            && self.ledger.part(job.id, 0)?.is_some_and(|whole| whole.life.stage() == Stage::Frozen)
        {
            // Its steps are frozen already, but their keepers would thaw them if the daemon went away.
            let active = self.ledger.active_parts(job.seat.node, Activity::WithProcesses, u64::MAX)?;
            for (_, number) in active.into_iter().filter(|it| it.0 == job.id) {
                if self.ledger.part(job.id, number)?.is_some_and(|part| part.life.stage() == Stage::Frozen) {
                    self.steer_keeper(job, number, intent);
                }
            }
        }
        self.flow(job, |flow| flow.tell(0, event))
    }

    fn steer_keeper(&mut self, job: &Job, number: Number, intent: Intent) {
        self.effects.attempts.push(Message::Steer(Subject::Job(job.id, number), keeper_intent(intent, &job.life)));
    }

    pub(super) fn owed(&mut self, job: &Job, shared: &Definition, is_by_hand: bool) -> Result<Owed> {
        if job.life.attempts == 0 {
            return Ok(Owed::new());
        }
        let has_any = self.step_rollbacks(job.id)?;
        if shared.steps.is_none() && shared.rollback.is_none() && !has_any("".as_ref()) {
            return Ok(Owed::new());
        }
        let underway = self.underway(job)?;
        let has_step_rollbacks = &|number| has_any(&underway.plan.folder(number));
        let whole = Whole { attempts: job.life.attempts, is_by_hand, has_step_rollbacks };
        self.flow_on(job, &underway, |flow| flow.owed(&whole))
    }

    pub(super) fn roll_back(&mut self, job: &Job, owed: &Owed) -> Result<()> {
        if owed.is_empty() {
            self.sequels.push_back(Sequel::Event(job.id, Event::RolledBack { is_whole: true }));
        }
        self.flow(job, |flow| flow.roll_back(owed))
    }

    pub(super) fn hurry_steps(&mut self, job: &Job) -> Result<bool> {
        Ok(self.definition(job)?.steps.is_some() && self.flow(job, |flow| flow.hurry())?)
    }

    pub(super) fn abandon(&mut self, job: &Job) -> Result<()> {
        self.flow(job, |flow| flow.abandon())
    }

    fn underway(&mut self, job: &Job) -> Result<Arc<Underway>> {
        if let Some(known) = self.objects.underway.get(&job.id).filter(|known| known.is_of(job)) {
            return Ok(Arc::clone(known));
        }
        let (shared, inheritance) = (self.definition(job)?, self.objects.inheritance(&*self.ledger, job.surroundings)?);
        let underway = Arc::new(Underway::new(&*self.ledger, job, &shared, inheritance)?);
        if job.holder() == Some(self.here().node) {
            self.objects.underway.insert(job.id, Arc::clone(&underway));
        }
        Ok(underway)
    }

    fn flow<T>(&mut self, job: &Job, work: impl FnOnce(&mut Flow<'_, Stored<'_>>) -> Result<T>) -> Result<T> {
        let underway = self.underway(job)?;
        self.flow_on(job, &underway, work)
    }

    fn flow_on<T>(
        &mut self,
        job: &Job,
        underway: &Arc<Underway>,
        work: impl FnOnce(&mut Flow<'_, Stored<'_>>) -> Result<T>,
    ) -> Result<T> {
        self.heed_holder(job);
        let (stored, era) = (Stored { ledger: &mut *self.ledger, job: job.id }, Era::of_job(job.life.generation));
        let mut flow = Flow::new(&underway.plan, stored, self.now, self.clock.epoch(), era);
        let (result, effects) = (work(&mut flow)?, flow.effects);
        effects.into_iter().try_for_each(|effect| self.carry_out(job, underway, effect)).map(|()| result)
    }

    fn carry_out(&mut self, job: &Job, underway: &Arc<Underway>, effect: Effect) -> Result<()> {
        let plan = &underway.plan;
        match effect {
            Effect::Trace { number, event, decisions } => {
                let step = (number > 0).then(|| plan.path(number));
                self.record(&Entry { step, ..self.entry_for(job, event, decisions) })?;
            }
            Effect::Start(begin) => self.launch(Launch::of_part(job, Arc::clone(underway), begin))?,
            Effect::Steer(number, intent) => {
                self.steer_keeper(job, number, intent);
            }
            Effect::Run(number, handler, end) => {
                self.add_handler(job, &plan.definition(number), handler, Some((&plan.path(number), end)))?;
            }
            Effect::Timed => self.ledger.set_clock(self.clock.reading(self.now))?,
            Effect::Ended(report) => {
                if let Phase::Running { start, .. } = &job.life.phase {
                    self.sequels.push_back(Sequel::Event(job.id, Event::AttemptEnded(start.generation, report)));
                }
            }
            Effect::RolledBack { is_whole } => {
                self.sequels.push_back(Sequel::Event(job.id, Event::RolledBack { is_whole }));
            }
        }
        Ok(())
    }
}
