//! Adding jobs: all of a submission, or none of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use zzz_api::FaultKind;
use zzz_core::definition::{Command, Definition, Dependency};
use zzz_core::hook::{Arrival, Moment};
use zzz_core::id::{IdRange, JobId};
use zzz_core::job::Job;
use zzz_core::language::lines::{Lines, MAX_LINES};
use zzz_core::life::{Decision, Event, Life, Wait};
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::surroundings::Inheritance;
use zzz_core::trace::Note;
use zzz_store::ledger::{self, Receipt};

use super::vetting::Vetting;
use super::{Batch, remark};
use crate::admission::Ticket;
use crate::almanac;
use crate::error::Result;
use crate::submission::Addition;

/// Over all the lines of one list.
pub const MAX_NEEDS: u64 = 2 * MAX_LINES;

impl Batch<'_> {
    pub(super) fn add(&mut self, addition: &Addition, vetting: Vetting<'_>) -> Result<Receipt> {
        if addition.lines.as_ref().is_some_and(|lines| lines.count() == 0) {
            return Ok(Receipt::default());
        }
        let (arrival, mut jobs, lines) = self.vet_addition(addition, vetting)?;
        let copies = lines.map_or(1, Lines::count);
        let existing = self.check_addition(addition, &mut jobs)?;

        let mut receipt = Receipt::default();
        let mut ranges = Vec::new();
        for &id in &existing {
            match id {
                None => ranges.push(self.ledger.allot(copies)?),
                Some(id) => {
                    ranges.push(id.into());
                    remark(&mut receipt, id, || "has this key already; nothing was added".into());
                }
            }
        }
        resolve_names(&mut jobs, &addition.jobs, &ranges);
        let surroundings = self.ledger.keep(&addition.surroundings)?;
        let (mut dependent, mut merging) = (Vec::new(), Vec::new());
        for ((job, &range), _) in jobs.into_iter().zip(&ranges).zip(&existing).filter(|(_, id)| id.is_none()) {
            dependent.extend((!job.after.is_empty() && !job.takes_any_end()).then_some(range));
            merging.extend(job.merge.as_ref().map(|_| range.first));
            self.insert(job, range, lines, surroundings, &arrival)?;
        }
        // Only now, since a job may wait for one later in the same file.
        for range in dependent {
            let Some(lost) = self.ledger.lost_need(range.first)? else { continue };
            for id in range.ids() {
                self.apply(self.ledger.listed_job(id)?, &Event::DependencyLost(lost))?;
                remark(&mut receipt, id, || format!("is cancelled, since job {lost} did not succeed"));
            }
        }
        self.gather(merging)?;
        receipt.jobs = ranges.into_iter().collect();
        Ok(receipt)
    }

    /// Fixes the times of its `jobs`, and writes nothing. Gives for each the job that has its key already.
    fn check_addition(&mut self, addition: &Addition, jobs: &mut [Definition]) -> Result<Vec<Option<JobId>>> {
        let Addition { lines, surroundings, bytes, .. } = addition;
        let mut existing = Vec::new();
        for job in jobs {
            let id = self.key_owner(job)?;
            if id.is_none() {
                self.check_references(job)?;
                if let Some(why) = self.misfit(job)? {
                    return Err(FaultKind::Refused.with(format_args!("nothing was added: the job {why}")).into());
                }
                let fixed = self.fix_time(job, || Inheritance::from_object(surroundings).map(Arc::new));
                fixed.map_err(|why| FaultKind::Invalid.with(format_args!("nothing was added: {why}")))?;
            }
            if lines.as_ref().map_or(1, Lines::count) * job.after.len() as u64 > MAX_NEEDS {
                let advice = "add one job that waits for the others, and have the list wait for that";
                let message = format!("the list has over {MAX_NEEDS} dependencies; {advice}");
                return Err(FaultKind::Invalid.with(message).into());
            }
            existing.push(id);
        }
        if existing.contains(&None) {
            self.check_room(*bytes)?;
        }
        Ok(existing)
    }

    /// The many small jobs of one batch share a look at the disk.
    pub(super) fn check_room(&mut self, bytes: u64) -> Result<()> {
        let full = |full| FaultKind::Full.with(format_args!("nothing was added: {full}"));
        self.room = match self.room.checked_sub(bytes).filter(|&left| left > 0) {
            Some(left) => left,
            None => self.home.room_after(bytes).map_err(full)?,
        };
        Ok(())
    }

    /// Its jobs as the hooks have left them. Lines that they have amended are no longer alike, and become jobs.
    fn vet_addition<'a>(
        &self,
        Addition { jobs, lines, .. }: &'a Addition,
        mut vetting: Vetting<'_>,
    ) -> Result<(Arrival, Vec<Definition>, Option<&'a Lines>)> {
        let is_covered = jobs.iter().any(|job| vetting.covers(job, None));
        let each = || -> Box<dyn Iterator<Item = Definition>> {
            let like = |line: &[u8]| Definition { command: Command::Sh(line.into()), ..jobs[0].clone() };
            lines.as_ref().map_or_else(|| Box::new(jobs.iter().cloned()) as _, |it| Box::new(it.iter().map(like)) as _)
        };
        if is_covered {
            lines.iter().try_for_each(|lines| vetting.make_room(lines.count(), &jobs[0]))?;
            for (which, job) in (0..).zip(each()) {
                if self.key_owner(&job)?.is_none() {
                    vetting.show(Ticket::new(which), &job, None)?;
                }
            }
        }
        let (arrival, amended) = self.conclude(vetting)?;
        if amended.is_empty() {
            return Ok((arrival, jobs.clone(), lines.as_ref()));
        }
        let jobs = (0..).zip(each()).map(|(which, job)| amended.get(&which).map_or(job, |&amended| amended.clone()));
        Ok((arrival, jobs.collect(), None))
    }

    /// Turns its `at` into an instant, by the `TZ` of its surroundings or else the machine's zone.
    pub(super) fn fix_time(
        &mut self,
        job: &mut Definition,
        surroundings: impl FnOnce() -> Option<Arc<Inheritance>>,
    ) -> Result<(), String> {
        let Some(at) = &mut job.at else { return Ok(()) };
        let zone = surroundings().as_deref().and_then(almanac::captured_zone).unwrap_or_else(|| self.machine_zone());
        at.resolve(self.now.wall, &zone).map(|instant| *at = instant.into())
    }

    /// The job on record that has the same key.
    pub(super) fn key_owner(&self, definition: &Definition) -> ledger::Result<Option<JobId>> {
        definition.key.as_ref().map_or(Ok(None), |key| self.ledger.with_key(key))
    }

    pub(super) fn check_queues(&self, definition: &Definition) -> Result<()> {
        let mut names = definition.with_handlers().into_iter().filter_map(|job| job.queue.as_ref());
        names.try_for_each(|name| crate::view::queue(&*self.ledger, name).map(drop))
    }

    /// That every queue and job that a definition names is there.
    pub(super) fn check_references(&self, definition: &Definition) -> Result<()> {
        self.check_queues(definition)?;
        for (id, bearer) in self.ledger.bearers(definition.dependency_ids().collect())? {
            let unknown = || format!("unknown dependency: there is no job {id} on record; `zzz ls --all` lists them");
            if bearer.ok_or_else(|| FaultKind::NotFound.with(unknown()))?.is_leaving {
                let message = format!("job {id} is leaving this home or has left, so no job here can wait for it");
                return Err(FaultKind::Refused.with(message).into());
            }
        }
        Ok(())
    }

    fn insert(
        &mut self,
        definition: Definition,
        ids: IdRange,
        lines: Option<&Lines>,
        surroundings: Hash,
        arrival: &Arrival,
    ) -> ledger::Result<()> {
        let needs = self.ledger.unmet_needs(&definition)?;
        // One that is not on record yet is of the same submission.
        let awaited =
            needs.iter().find(|(_, it)| !definition.takes_any_end() || it.is_none_or(|it| !it.stage.has_ended()));
        let wait = Wait::first(&definition, awaited.map(|(&id, _)| id), self.now.wall);
        let needs: Vec<_> = needs.into_keys().collect();
        let (mut job, shared) = Job::new(ids.first, definition, surroundings, self.now.wall, Life::new(wait));
        job.arrival = arrival.clone();
        self.ledger.keep(&shared)?;
        ids.ids().take_while(|_| !needs.is_empty()).try_for_each(|id| self.ledger.set_needs(id, &needs))?;
        let event = Note::new("added", format!("added to queue {}", job.place.queue));
        self.trace(Some(ids), event, vec![Decision::Wait(wait).into()])?;
        match lines {
            Some(lines) => {
                self.ledger.insert_scripts(job, &mut lines.iter()).and_then(|()| self.notice_lines(ids.first, lines))
            }
            None => self.ledger.insert(&job).and_then(|()| self.notice(Moment::Added, &job)),
        }
    }
}

/// By the names that they were `written` with, which a hook may have changed since.
fn resolve_names(jobs: &mut [Definition], written: &[Definition], ids: &[IdRange]) {
    if jobs.iter().all(|job| job.after.is_empty()) {
        return;
    }
    let mut named: HashMap<Name, Vec<JobId>> = HashMap::new();
    for (name, ids) in written.iter().zip(ids).filter_map(|(job, ids)| Some((job.name.clone()?, ids))) {
        named.entry(name).or_default().push(ids.first);
    }
    for job in jobs {
        let ids = job.after.iter().flat_map(|dependency| match dependency {
            Dependency::Job(id) => std::slice::from_ref(id),
            Dependency::Named(name) => named.get(name).map_or(&[][..], Vec::as_slice),
        });
        let mut seen = HashSet::new();
        job.after = ids.filter(|&id| seen.insert(id)).map(|&id| Dependency::Job(id)).collect();
    }
}
