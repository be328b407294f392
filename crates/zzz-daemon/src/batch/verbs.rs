//! Cancel, retry, pause, resume, roll back and remove, on a selection.

use std::collections::{BTreeSet, HashSet, VecDeque};

use zzz_api::FaultKind;
use zzz_api::request::Verb;
use zzz_core::explain::briefly;
use zzz_core::id::{Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::{Decision, End, Event, Phase, Rollback, Wait};
use zzz_core::selection::Selection;
use zzz_core::state::{Stage, State};
use zzz_store::ledger::{self, Order, Receipt};

use super::{Batch, remark, skip};
use crate::error::Result;
use crate::view::{Resolved, resolve};

#[derive(Clone, Copy, Default)]
pub struct Retrying {
    /// Jobs that have succeeded run again too, and not only those that are singled out.
    pub takes_succeeded: bool,
    /// Their finished steps and checkpoints no longer count.
    pub is_fresh: bool,
}

impl Batch<'_> {
    pub(super) fn act(&mut self, verb: Verb, selection: &Selection) -> Result<Receipt> {
        let (ids, singled_out) = self.select(selection)?;
        let event = match verb {
            Verb::Retry | Verb::RetryFresh => {
                let takes_succeeded = selection.states.contains(&State::Succeeded);
                let how = Retrying { takes_succeeded, is_fresh: verb == Verb::RetryFresh };
                return Ok(self.retry(&ids, &singled_out, how)?);
            }
            Verb::Rollback => Event::RollBack { then_retry: false },
            Verb::Abandon => Event::Abandon,
            Verb::Cancel => Event::Cancel,
            Verb::Pause => Event::Pause,
            Verb::Resume => Event::Resume,
            Verb::Remove => Event::Remove,
        };
        let mut receipt = Receipt::default();
        let mut done = Vec::new();
        // Dependants first, so that each is cancelled for its own sake, and a retry of another does not revive it.
        for id in ids.iter().rev() {
            let job = self.ledger.listed_job(id)?;
            if verb == Verb::Rollback && self.has_nothing_to_undo(&job)? {
                let is_undone = job.life.rollback == Some(Rollback::Succeeded);
                let reason = if is_undone { "has been rolled back already" } else { "has no rollback to run" };
                skip(&mut receipt, id, !is_undone && singled_out.contains(&id), || reason.into());
            } else if self.would_change(&job, &event, singled_out.contains(&id), &mut receipt)? {
                let has_run = job.life.attempts > 0;
                if singled_out.contains(&id) && !job.heirs.is_empty() {
                    remark(&mut receipt, id, || format!("{}, which this does not stop", briefly(&job, self.now)));
                }
                self.apply(job, &event)?;
                done.push(id);
                if has_run && self.ledger.job(id)?.is_some_and(|job| Stage::WITH_PROCESSES.contains(&job.life.stage()))
                {
                    receipt.stopping.push(id);
                }
            }
        }
        receipt.jobs = done.into_iter().rev().collect();
        Ok(receipt)
    }

    fn has_nothing_to_undo(&mut self, job: &Job) -> ledger::Result<bool> {
        let (definition, life) = (self.definition(job)?, &job.life);
        Ok(life.ended().is_some()
            && life.rollback != Some(Rollback::Failed)
            && self.owed(job, &definition, true)?.is_empty())
    }

    /// The selected jobs, and those of them that were asked for by their own id or name.
    pub(super) fn select(&self, selection: &Selection) -> Result<(Ids, BTreeSet<JobId>)> {
        if selection.is_empty() {
            return Err(FaultKind::Invalid.with("say which jobs: by id, range, name, label, queue or state").into());
        }
        let Resolved { filter, singled_out } = resolve(&*self.ledger, selection)?;
        Ok((self.ledger.find(&filter, Order::OldestFirst, u64::MAX)?, singled_out))
    }

    /// Whether the event would change the job. If not, the receipt says why.
    pub(super) fn would_change(
        &mut self,
        job: &Job,
        event: &Event,
        singled_out: bool,
        receipt: &mut Receipt,
    ) -> ledger::Result<bool> {
        // Its id falls between the user's own, and it may be all that is left of an event.
        if let Some(hook) = job.hook().filter(|_| !singled_out && job.life.ended().is_none() && *event != Event::Resume)
        {
            remark(receipt, job.id, || {
                format!("is a run of hook {hook}, and is left alone unless you give its own id")
            });
            return Ok(false);
        }
        let decisions = self.foresee(job, event)?;
        let Some(&decision) = decisions.iter().find(|decision| decision.changes_nothing()) else { return Ok(true) };
        if decision == Decision::Already && Stage::WITH_PROCESSES.contains(&job.life.stage()) {
            receipt.underway.push(job.id);
        }
        let refused = singled_out && decision != Decision::Already;
        skip(receipt, job.id, refused, || format!("{}{}", briefly(job, self.now), consequence(event, decision)));
        if singled_out {
            self.trace(Some(job.id.into()), event.into(), vec![decision.into()])?;
        }
        Ok(false)
    }

    /// Also revives the jobs that these had stranded, each once all that it needs is alive again.
    pub(super) fn retry(
        &mut self,
        ids: &Ids,
        singled_out: &BTreeSet<JobId>,
        Retrying { takes_succeeded, is_fresh }: Retrying,
    ) -> ledger::Result<Receipt> {
        let mut receipt = Receipt::default();
        let mut revived = BTreeSet::new();
        // Selected jobs that need a dead one. That may yet be revived by this same request.
        let mut held_back = BTreeSet::new();
        let mut downstream = VecDeque::new();
        let mut queued = HashSet::new();
        let mut selected = ids.iter();
        while let Some((id, is_selected)) = selected.next().map(|id| (id, true)).or_else(|| downstream.pop_front()) {
            let mut job = self.ledger.listed_job(id)?;
            let definition = self.definition(&job)?;
            let needs = self.ledger.awaited(id, &definition)?;
            let mut event = Event::Retry { needs };
            if is_selected {
                // A range or a label must not run finished work again by surprise.
                if job.life.stage() == Stage::Succeeded && !takes_succeeded && !singled_out.contains(&id) {
                    remark(&mut receipt, id, || "succeeded; give its own id to run it again".into());
                    continue;
                } else if job.life.stage() == Stage::Running && !is_fresh && self.hurry_steps(&job)? {
                    revived.insert(id);
                    continue;
                } else if !self.would_change(&job, &event, singled_out.contains(&id), &mut receipt)? {
                    continue;
                }
            } else {
                queued.remove(&id);
                // It had stopped waiting for one that has now come back to life.
                if definition.takes_any_end()
                    && needs.is_some()
                    && matches!(job.life.phase, Phase::Waiting { wait: Wait::Slot | Wait::Time(_), .. })
                {
                    self.apply(job, &Event::Needs(needs))?;
                    continue;
                } else if !held_back.contains(&id)
                    && !matches!(job.life.phase, Phase::Ended { end: End::Stranded(_), .. })
                {
                    continue;
                }
            }
            if self.ledger.fatal_need(id, &definition)?.is_some() {
                held_back.extend(is_selected.then_some(id));
                continue;
            }
            if is_fresh && (is_selected || held_back.contains(&id)) {
                self.ledger.clear_parts(id)?;
                job.life.begin_afresh();
                (job.life.rollback, job.life.is_half_done) = (None, false);
            } else if job.life.rollback == Some(Rollback::Failed) {
                event = Event::RollBack { then_retry: true };
            } else if self.ledger.part(id, 0)?.is_some_and(|whole| whole.is_finished()) {
                remark(&mut receipt, id, || "has finished all its steps; `zzz retry --fresh` runs them again".into());
            }
            self.apply(job, &event)?;
            receipt.revived += u64::from(!held_back.remove(&id) && !is_selected);
            revived.insert(id);
            downstream.extend(self.ledger.dependants(id)?.iter().filter(|&id| queued.insert(id)).map(|id| (id, false)));
        }
        for id in held_back {
            let Some(lost) = self.ledger.lost_need(id)? else { continue };
            let reason = match self.ledger.job(lost)? {
                Some(_) => {
                    format!("needs job {lost}, which did not succeed; retry that, or `zzz edit {id} --unset after`")
                }
                None => {
                    format!("needs job {lost}, which is no longer on record; `zzz edit {id} --unset after` frees it")
                }
            };
            skip(&mut receipt, id, singled_out.contains(&id), || reason);
        }
        receipt.jobs = revived.into_iter().collect();
        Ok(receipt)
    }
}

/// Follows how a job stands, to say why a request left it as it was.
fn consequence(event: &Event, decision: Decision) -> &'static str {
    match (event, decision) {
        (_, Decision::Refuse(State::Merged | State::Split)) => {
            ", so it has no work of its own; `zzz why` says where that is"
        }
        (_, Decision::Refuse(State::Moved)) => ", so it has no work here; `zzz why` says where that is",
        (_, Decision::Refuse(State::Held)) => {
            ", so another machine may be running it; `zzz why` says what settles that"
        }
        (Event::Pause | Event::Remove, Decision::Already) => " already",
        (Event::Resume, Decision::Already) => ", and was not paused",
        (Event::RollBack { .. }, Decision::Already) => " already",
        (Event::RollBack { .. }, _) => ", so it cannot be rolled back; `zzz cancel` ends it first",
        (Event::Abandon, _) => ", so there is no rollback to stop",
        (Event::Cancel, _) => ", so there is nothing to cancel",
        (Event::Pause, _) => ", so it cannot be paused",
        (Event::Resume, _) => ", so it cannot be resumed; `zzz retry` runs it again",
        (Event::Retry { .. }, _) => ", so it cannot be retried until it has ended",
        (Event::Edit, _) => ", so it cannot be changed; cancel it, edit it, and retry it",
        _ => "",
    }
}
