//! Going on with a job's progress somewhere new: under an edited definition, or from a directory.

use std::sync::Arc;

use zzz_api::FaultKind;
use zzz_core::definition::Definition;
use zzz_core::flow::{Carried, Plan, carry_over};
use zzz_core::hook::{Arrival, Moment};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Decision, End, Event, Generation, Life, Phase, Rollback, Round, Wait};
use zzz_core::node::Seat;
use zzz_core::queue::Queue;
use zzz_core::selection::{Selection, Target};
use zzz_core::surroundings::Inheritance;
use zzz_core::trace::Note;
use zzz_core::words::{counted, joined};
use zzz_store::ledger::{self, Receipt};

use super::verbs::Retrying;
use super::vetting::Vetting;
use super::{Batch, remark};
use crate::error::Result;
use crate::resumption::Resumption;

const MOST_STEPS_NAMED: usize = 10;

#[derive(Clone)]
pub struct Rework {
    pub job: Target,
    pub definition: Definition,
    pub is_dry_run: bool,
}

/// A resumption as the hooks have left it.
pub struct Vetted {
    definition: Definition,
    arrival: Arrival,
    remarks: Vec<String>,
}

impl Batch<'_> {
    pub(super) fn rework(&mut self, rework: &Rework, vetting: Vetting<'_>) -> Result<Receipt> {
        let Rework { job, definition: new, is_dry_run } = rework.clone();
        let (ids, singled_out) = self.select(&Selection { jobs: vec![job], ..Selection::default() })?;
        let Some(&id) = singled_out.first() else { return Err(FaultKind::Invalid.with("give one job").into()) };
        let (job, mut receipt) = (self.ledger.listed_job(id)?, Receipt::default());
        if !self.would_change(&job, &Event::Retry { needs: None }, true, &mut receipt)? {
            return Ok(receipt);
        }
        let old = job.whole(&*self.definition(&job)?);
        let (name, queue) = (new.name.or(old.name.clone()), new.queue.or(Some(job.place.queue.clone())));
        let (after, after_any_end) = (old.after.clone(), old.after_any_end);
        let mut new = Definition { name, queue, key: old.key.clone(), after, after_any_end, at: old.at.clone(), ..new };
        if new.is_cwd_implied && old.cwd.as_ref().is_some_and(|cwd| self.home.is_work_folder(cwd.as_path())) {
            new.cwd.clone_from(&old.cwd);
        }
        self.check_queues(&new)?;
        self.vet(vetting, &mut new, Some(&job))?;
        if let Some(why) = self.misfit(&new)? {
            return Err(FaultKind::Refused.with(format_args!("nothing was changed: the job {why}")).into());
        }
        let mut carried = self.carried(&job, &old, &new, true)?;
        if let Some(step) = carried.unowed.first().filter(|_| job.life.rollback == Some(Rollback::Failed)) {
            let message =
                format!("that would discard step {step}, whose rollback is unfinished; `zzz rollback {id}` first");
            return Err(FaultKind::Refused.with(message).into());
        }
        let steps = (std::mem::take(&mut carried.kept), std::mem::take(&mut carried.dropped));
        if !is_dry_run {
            self.amend(&job, &old, &new, &carried)?;
            receipt = self.retry(&ids, &singled_out, Retrying::default())?;
        }
        if !carried.unowed.is_empty() {
            let steps = joined(carried.unowed.iter().take(MOST_STEPS_NAMED), ", ");
            remark(&mut receipt, id, || format!("discards {steps} without undoing; `zzz rollback {id}` first would"));
        }
        (receipt.kept, receipt.dropped) = steps;
        Ok(receipt)
    }

    pub(super) fn carried(
        &self,
        job: &Job,
        old: &Definition,
        new: &Definition,
        compares: bool,
    ) -> ledger::Result<Carried> {
        if !job.life.was_ever_claimed {
            return Ok(Carried::default());
        }
        let mut carried = carry_over(&Plan::new(old), &Plan::new(new), self.ledger.parts(job.id)?, compares);
        let is_undone = job.life.rollback.is_some_and(|rollback| rollback != Rollback::Past);
        carried.leaves_any |= is_undone && old.steps.is_none() && old.rollback.is_some() && new.rollback.is_none();
        Ok(carried)
    }

    /// `id` has been reserved for it, and its directory is in place.
    pub(super) fn resume(&mut self, id: JobId, resumption: &Resumption, vetting: Vetting<'_>) -> Result<Receipt> {
        if let Some(owner) = self.key_owner(&resumption.definition)? {
            let mut receipt = Receipt::default();
            remark(&mut receipt, owner, || "has this key already; nothing was added".into());
            return Ok(Receipt { jobs: [owner].into_iter().collect(), ..receipt });
        }
        let vetted = self.vet_resumption(resumption, vetting)?;
        Ok(self.insert_resumed(id, resumption, vetted, "a job's directory")?)
    }

    /// Writes nothing.
    pub(super) fn vet_resumption(&mut self, resumption: &Resumption, vetting: Vetting<'_>) -> Result<Vetted> {
        let (mut definition, mut remarks) = (resumption.definition.clone(), resumption.remarks.clone());
        let queues = self.ledger.queues()?;
        if let Some(unknown) = definition.queue.take_if(|name| queues.iter().all(|queue| queue.name != *name)) {
            remarks.push(format!("is in the queue default, since there is no queue named {unknown} here"));
            definition.queue = Some(Queue::default_name());
        }
        let arrival = self.vet(vetting, &mut definition, None)?;
        if let Some(why) = self.misfit(&definition)? {
            let message = format!("nothing was added: the job {why}; `zzz queue NAME --resource` makes a queue for it");
            return Err(FaultKind::Refused.with(message).into());
        }
        Ok(Vetted { definition, arrival, remarks })
    }

    pub(super) fn insert_resumed(
        &mut self,
        id: JobId,
        Resumption { surroundings, recovered, .. }: &Resumption,
        Vetted { mut definition, arrival, mut remarks }: Vetted,
        from: &str,
    ) -> ledger::Result<Receipt> {
        let (mut receipt, has_started) = (Receipt::default(), recovered.attempts > 0);
        // They were met before it started or left.
        definition.after.clear();
        if self.fix_time(&mut definition, || Inheritance::from_object(surroundings).map(Arc::new)).is_err() {
            definition.at = None;
        }
        let plan = Plan::new(&definition);
        let kept = carry_over(&plan, &plan, recovered.parts.clone(), false).kept;
        if !kept.is_empty() {
            let count = counted(kept.len() as u64, "finished step");
            let more = kept.get(MOST_STEPS_NAMED).map_or("", |_| ", …");
            remarks.push(format!("keeps {count}: {}{more}", joined(kept.iter().take(MOST_STEPS_NAMED), ", ")));
        }

        let wait = Wait::first(&definition, None, self.now.wall);
        let mut life = Life {
            generation: Generation(recovered.era.0.into()),
            attempts: recovered.attempts,
            round: has_started.then_some(Round { began: self.now.steady, retries: 0 }),
            was_ever_claimed: true,
            is_half_done: has_started,
            rollback: recovered.rollback(),
            ..Life::new(wait)
        };
        if recovered.was_rolling_back {
            life.phase = Phase::Ended { at: self.now.wall, end: End::Cancelled };
        }
        let (job, shared) = Job::new(id, definition, self.ledger.keep(surroundings)?, self.now.wall, life);
        let job = Job { arrival, seat: Seat { node: self.here().node, since: 0 }, ..job };
        self.ledger.keep(&shared)?;
        self.ledger.insert(&job)?;
        recovered.parts.iter().try_for_each(|part| self.ledger.put_part(id, part))?;
        let event = Note::new("added", format!("added to queue {}, from {from}", job.place.queue));
        self.trace_job(&job, event, vec![Decision::Wait(wait).into()])?;
        self.notice(Moment::Added, &job)?;
        if recovered.was_rolling_back {
            self.apply(job, &Event::RollBack { then_retry: true })?;
        }
        for text in remarks {
            remark(&mut receipt, id, || text);
        }
        Ok(Receipt { jobs: [id].into_iter().collect(), ..receipt })
    }
}
