//! Changing jobs that are not running, and renicing those that are. Each keeps its id, and with that its place and its dependants.

use std::collections::HashSet;

use zzz_core::definition::Definition;
use zzz_core::flow::Carried;
use zzz_core::id::{Ids, JobId};
use zzz_core::job::Job;
use zzz_core::language::Amendment;
use zzz_core::life::{Event, Life, Phase};
use zzz_core::selection::Selection;
use zzz_core::state::Stage;
use zzz_store::ledger::{self, Receipt};

use super::vetting::{Amended, Vetting};
use super::{Batch, remark, skip};
use crate::admission::Ticket;
use crate::error::Result;

impl Batch<'_> {
    pub(super) fn edit(
        &mut self,
        selection: &Selection,
        amendment: &Amendment,
        vetting: Vetting<'_>,
    ) -> Result<Receipt> {
        let (ids, singled_out) = self.select(selection)?;
        self.check_references(amendment.alone())?;
        let amended = self.vet_edit(&ids, amendment, vetting)?;
        let mut receipt = Receipt::default();
        for id in ids.iter() {
            let job = self.ledger.listed_job(id)?;
            let is_live = is_live(amendment, &job);
            if !is_live && !self.would_change(&job, &Event::Edit, singled_out.contains(&id), &mut receipt)? {
                continue;
            }
            let old = job.whole(&*self.definition(&job)?);
            let new = amended.get(&id.0).map_or_else(|| amendment.apply(old.clone()), |&amended| Ok(amended.clone()));
            let mut new = new.map_err(|problems| problems.to_string());
            if let (Ok(timed), Some(_)) = (&mut new, &amendment.alone().at) {
                let surroundings = self.objects.inheritance(&*self.ledger, job.surroundings)?;
                new = self.fix_time(timed, || Some(surroundings)).and(new);
            }
            let is_only_renice = |new: &Definition| {
                *new == Definition { nice: new.nice, io_class: new.io_class, labels: new.labels.clone(), ..old.clone() }
            };
            let new = match new {
                Ok(new) if is_live && !is_only_renice(&new) => {
                    Err("is running, so it cannot take a hook's amendment".into())
                }
                Ok(new) => self.objection(id, &old, &new)?.map_or(Ok(new), Err),
                Err(problems) => Err(format!("cannot be changed so: {problems}")),
            };
            match new {
                Ok(new) if is_live => {
                    let amended = self.redefine(&job, &new, |_| {})?;
                    self.objects.underway.remove(&id);
                    self.apply(amended, &Event::Renice).map(|()| receipt.jobs.push(id))?;
                }
                Ok(new) => {
                    let carried = self.carried(&job, &old, &new, false)?;
                    self.amend(&job, &old, &new, &carried).map(|()| receipt.jobs.push(id))?;
                    if let kept @ 1.. = carried.kept.len() as u64 {
                        remark(&mut receipt, id, || {
                            format!("keeps all its finished steps ({kept}); `zzz retry --fresh` would not")
                        });
                    }
                }
                Err(reason) => skip(&mut receipt, id, true, || reason),
            }
        }
        if amendment.alone().merge.is_some() {
            self.gather(receipt.jobs.iter().collect())?;
        }
        Ok(receipt)
    }

    fn vet_edit<'a>(&mut self, ids: &Ids, amendment: &Amendment, mut vetting: Vetting<'a>) -> Result<Amended<'a>> {
        let mut has_room = false;
        for id in ids.iter().take(if vetting.is_needed() { usize::MAX } else { 0 }) {
            let job = self.ledger.listed_job(id)?;
            let is_open =
                is_live(amendment, &job) || !self.foresee(&job, &Event::Edit)?.iter().any(|it| it.changes_nothing());
            let new = amendment.apply(job.whole(&*self.definition(&job)?));
            if let Some(new) = new.ok().filter(|new| is_open && vetting.covers(new, Some(&job))) {
                if !std::mem::replace(&mut has_room, true) {
                    vetting.make_room(ids.count(), &new)?;
                }
                vetting.show(Ticket::of(&job), &new, Some(&job))?;
            }
        }
        self.conclude(vetting).map(|(_, amended)| amended)
    }

    fn objection(&self, id: JobId, old: &Definition, new: &Definition) -> ledger::Result<Option<String>> {
        if let Some(owner) = self.key_owner(new)?.filter(|&owner| owner != id) {
            return Ok(Some(format!("cannot take the key that job {owner} has")));
        }
        let asks_anew = (&new.demands, &new.queue, &new.handlers) != (&old.demands, &old.queue, &old.handlers);
        if let Some(why) = self.misfit(new)?.filter(|_| asks_anew) {
            return Ok(Some(why));
        }
        if new.after == old.after {
            return Ok(None);
        }
        let needs = self.ledger.unmet_needs(new)?;
        let mut downstream = vec![id];
        let mut seen = HashSet::new();
        while let Some(next) = downstream.pop() {
            if needs.contains_key(&next) {
                return Ok(Some(format!("cannot wait for job {next}: they would wait for each other in a cycle")));
            }
            downstream.extend(self.ledger.dependants(next)?.iter().filter(|&dependant| seen.insert(dependant)));
        }
        Ok(None)
    }

    pub(super) fn redefine(
        &mut self,
        job: &Job,
        new: &Definition,
        change: impl FnOnce(&mut Life),
    ) -> ledger::Result<Job> {
        let (mut amended, shared) = job.redefined(new.clone());
        change(&mut amended.life);
        self.ledger.keep(&shared)?;
        self.ledger.replace(job, &amended).map(|()| amended)
    }

    pub(super) fn amend(
        &mut self,
        job: &Job,
        old: &Definition,
        new: &Definition,
        carried: &Carried,
    ) -> ledger::Result<()> {
        if job.life.was_ever_claimed {
            self.ledger.clear_parts(job.id)?;
            carried.parts.iter().try_for_each(|part| self.ledger.put_part(job.id, part))?;
        }
        let amended = self.redefine(job, new, |life| {
            if carried.leaves_any {
                life.begin_afresh();
            }
        })?;
        self.apply(amended, &Event::Edit)?;
        if new.at != old.at && matches!(job.life.phase, Phase::Waiting { .. }) {
            self.report(job.id, &Event::Retime)?;
        }
        if (&new.after, new.after_any_end) == (&old.after, old.after_any_end) {
            return Ok(());
        }
        let needs: Vec<_> = self.ledger.unmet_needs(new)?.into_keys().collect();
        self.ledger.set_needs(job.id, &needs)?;
        if !matches!(job.life.phase, Phase::Waiting { .. }) {
            return Ok(());
        }
        let event = self.ledger.news_of_needs(job.id, new)?;
        self.apply(self.ledger.listed_job(job.id)?, &event)
    }
}

fn is_live(amendment: &Amendment, job: &Job) -> bool {
    amendment.is_renice() && Stage::WITH_PROCESSES.contains(&job.life.stage())
}
