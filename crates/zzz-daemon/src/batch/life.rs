//! The shell around the fold for a job's life: each step is stored and traced, and what it decides is carried out.

use zzz_core::definition::Definition;
use zzz_core::hook::Moment;
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Decision, End, Event, Phase, Wait};
use zzz_core::schedule::Ending;
use zzz_core::state::Stage;
use zzz_core::time::{Steady, Time};
use zzz_core::trace::Note;
use zzz_store::ledger::{self, Version};

use super::parts::Owed;
use super::{Batch, CHUNK};

/// What one step of a job leaves to be done in the same transaction.
pub enum Sequel {
    Event(JobId, Event),
    /// To be passed on to the jobs that wait for it.
    End(JobId, End),
}

impl Batch<'_> {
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

    /// What the fold would decide.
    pub(super) fn foresee(&mut self, job: &Job, event: &Event) -> ledger::Result<Vec<Decision>> {
        let definition = self.definition(job)?;
        Ok(job.life.clone().step(&definition, event, self.now))
    }

    pub(super) fn apply(&mut self, job: Job, event: &Event) -> ledger::Result<()> {
        self.fold(job, event).and_then(|()| self.follow_up())
    }

    pub(super) fn follow_up(&mut self) -> ledger::Result<()> {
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
        decisions.into_iter().try_for_each(|decision| self.heed(decision, &job, &definition, &owed))
    }

    /// `job` is as the step has left it.
    fn heed(&mut self, decision: Decision, job: &Job, definition: &Definition, owed: &Owed) -> ledger::Result<()> {
        match decision {
            Decision::Start { .. } => {
                self.notice(Moment::Started, job)?;
                self.begin(job, definition)?;
            }
            Decision::Steer(intent) => self.steer(job, definition, intent)?,
            Decision::RollBack => self.roll_back(job, owed)?,
            Decision::StopRollback => self.abandon(job)?,
            Decision::Again { .. } => self.ledger.set_clock(self.clock.reading(self.now))?,
            Decision::End(end) => {
                self.notice(Moment::Ended, job)?;
                let ending =
                    Ending { job: job.id, state: end.stage().state(), at: job.life.ended().unwrap_or(self.now.wall) };
                self.effects.first_end = self.effects.first_end.into_iter().chain([ending.at]).min();
                self.endings.extend(job.origin.clone().map(|origin| (origin, end.stage(), ending)));
                self.sequels.push_back(Sequel::End(job.id, end));
                if end == End::Succeeded {
                    self.add_recovery(job, definition)?;
                }
            }
            // A job may have been retried meanwhile that needs it.
            Decision::Release if let Phase::Ended { end, .. } = job.life.phase => {
                self.sequels.push_back(Sequel::End(job.id, end));
            }
            Decision::Mail => self.add_mail(job, definition)?,
            Decision::Run(handler) => self.add_handler(job, &job.whole(definition), handler, None)?,
            Decision::Forget => self.forget(job)?,
            Decision::Wait(_) | Decision::Park | Decision::Hold | Decision::Release | Decision::Amend => {}
            Decision::Stale | Decision::Already | Decision::Refuse(_) => {}
        }
        Ok(())
    }
}
