//! Merging waiting jobs: on request, and by itself for those with `:merge`.

use std::collections::{BTreeMap, BTreeSet};

use zzz_api::FaultKind;
use zzz_core::definition::Definition;
use zzz_core::explain::briefly;
use zzz_core::hook::{Arrival, Via};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::language::{self, MAX_JOB_BYTES};
use zzz_core::life::Event;
use zzz_core::merging::{Likeness, Merger, share_of};
use zzz_core::object::Hash;
use zzz_core::selection::Selection;
use zzz_core::state::Stage;
use zzz_core::units::Size;
use zzz_core::words::{counted, grouped};
use zzz_store::ledger::{self, Receipt};

use super::heirs::{Estate, bond};
use super::vetting::Vetting;
use super::{Batch, remark};
use crate::admission::Ticket;
use crate::error::{Error, Result};

const MAX_MEMBERS: usize = 100_000;
/// A job that others join is written again for each, so past these a new one is begun.
const FULL_MEMBERS: usize = 10_000;
const FULL_BYTES: usize = 1 << 20;

fn refuse(why: impl std::fmt::Display) -> Error {
    FaultKind::Refused.with(format_args!("nothing was merged: {why}")).into()
}

impl Batch<'_> {
    pub(super) fn merge(&mut self, selection: &Selection, mut vetting: Vetting<'_>) -> Result<Receipt> {
        let ((ids, singled_out), mut receipt) = (self.select(selection)?, Receipt::default());
        let mut merging: Option<(Job, Vec<JobId>, Likeness, Merger)> = None;
        for id in ids.iter() {
            let job = self.ledger.listed_job(id)?;
            match self.obstacle(&job) {
                Some(why) if singled_out.contains(&id) => return Err(refuse(format_args!("job {id} {why}"))),
                Some(why) => remark(&mut receipt, id, || why),
                None => {
                    let ((definition, likeness), cause) = (self.likeness(&job)?, job.cause);
                    let needs = self.ledger.needs(id)?;
                    let Some((first, first_needs, like, merger)) = &mut merging else {
                        merging.insert((job, needs, likeness, Merger::like(&definition))).3.take(id, &definition);
                        continue;
                    };
                    let other_cause = (first.cause != cause).then(|| "the job that they follow".into());
                    let other_needs = (*first_needs != needs).then(|| "the jobs that they still wait for".into());
                    if let Some(what) = like.difference(&likeness).or(other_cause).or(other_needs) {
                        return Err(refuse(format_args!("jobs {} and {id} differ in {what}", first.id)));
                    }
                    merger.take(id, &definition);
                    if merger.bytes() > MAX_JOB_BYTES || merger.members.len() > MAX_MEMBERS {
                        let (size, count) = (Size(MAX_JOB_BYTES as u64), grouped(MAX_MEMBERS as u64));
                        return Err(refuse(format_args!(
                            "with job {id} it is over the limit of {size} or {count} jobs"
                        )));
                    }
                }
            }
        }
        let Some((.., mut merger)) = merging.filter(|(.., merger)| merger.members.len() > 1) else {
            return Err(refuse("it takes two or more jobs that wait, and have never started"));
        };
        if merger.bytes() > language::room_for_stdin(&merger.definition) {
            return Err(refuse(format_args!("the job would be over the limit of {}", Size(MAX_JOB_BYTES as u64))));
        }
        if vetting.is_needed() {
            vetting.show(Ticket::by_content(0, &merger.definition), &merger.definition, None)?;
        }
        let (arrival, amended) = self.conclude(vetting)?;
        amended.into_values().for_each(|amended| merger.definition.clone_from(amended));
        self.misfit(&merger.definition)?.map_or(Ok(()), |why| Err(refuse(format_args!("the job {why}"))))?;
        receipt.jobs.push(self.unite(merger, &arrival)?);
        Ok(receipt)
    }

    /// Has each of these that has `:merge` join the one that waits under the same likeness, or become that one.
    pub(super) fn gather(&mut self, ids: Vec<JobId>) -> ledger::Result<()> {
        let mut kinds: BTreeMap<_, Vec<(Job, Definition)>> = BTreeMap::new();
        for id in ids {
            if let Some((likeness, job, definition)) = self.open_to_merging(id)? {
                kinds.entry((likeness, self.ledger.needs(id)?)).or_default().push((job, definition));
            }
        }
        for ((likeness, needs), mut jobs) in kinds {
            let open = self.ledger.gatherer(likeness)?.map(|id| self.open_to_merging(id)).transpose()?.flatten();
            if let Some((_, job, definition)) = open.filter(|(is_now, ..)| *is_now == likeness)
                && self.ledger.needs(job.id)? == needs
            {
                jobs.retain(|(other, _)| other.id != job.id);
                jobs.insert(0, (job, definition));
            }
            let mut jobs = jobs.into_iter().peekable();
            while let Some((first, definition)) = jobs.next() {
                let members = self.ledger.members(first.id)?;
                let (before, mut merger) = (members.len(), Merger::like(&definition));
                match before {
                    0 => merger.take(first.id, &definition),
                    _ => merger = Merger { definition, members },
                }
                let room = FULL_BYTES.min(language::room_for_stdin(&merger.definition));
                let fits = |merger: &Merger, next: &Definition| {
                    merger.members.len() < FULL_MEMBERS && merger.bytes() + share_of(next).len() <= room
                };
                while let Some((job, definition)) = jobs.next_if(|(_, next)| fits(&merger, next)) {
                    merger.take(job.id, &definition);
                }
                let gatherer = match before {
                    _ if merger.members.len() == before.max(1) => first.id,
                    0 => self.unite(merger, &Arrival { via: Via::Merge, ..first.arrival })?,
                    _ => self.absorb(first.id, &merger, before).map(|()| first.id)?,
                };
                self.ledger.set_gatherer(likeness, gatherer)?;
            }
        }
        Ok(())
    }

    fn open_to_merging(&mut self, id: JobId) -> ledger::Result<Option<(Hash, Job, Definition)>> {
        let is_open =
            |job: &Job| self.obstacle(job).is_none() && job.life.stage() != Stage::Parked && job.cause.is_none();
        let Some(job) = self.ledger.job(id)?.filter(is_open) else { return Ok(None) };
        let (definition, likeness) = self.likeness(&job)?;
        Ok(definition.merge.is_some().then(|| (likeness.hash(&job.arrival), job, definition)))
    }

    /// Completes "job 42 …".
    fn obstacle(&self, job: &Job) -> Option<String> {
        match job.life.is_waiting() {
            false => Some(format!("{}, and only jobs that wait are merged", briefly(job, self.now))),
            true if job.life.attempts > 0 => Some("has started before, and may have done some of its work".into()),
            true => bond(job).map(String::from),
        }
    }

    fn likeness(&mut self, job: &Job) -> ledger::Result<(Definition, Likeness)> {
        let definition = job.whole(&*self.definition(job)?);
        let likeness = Likeness::of(&definition, self.inheritance(Some(job.surroundings))?);
        Ok((definition, likeness))
    }

    fn unite(&mut self, Merger { definition, members }: Merger, arrival: &Arrival) -> ledger::Result<JobId> {
        let (ids, mut paused): (BTreeSet<_>, _) = (members.iter().map(|member| member.id).collect(), false);
        for &id in &ids {
            paused |= self.ledger.listed_job(id)?.life.stage() == Stage::Parked;
        }
        let first = self.ledger.listed_job(members[0].id)?;
        let estate = Estate { of: &first, arrival, needs: &self.ledger.needs(first.id)?, paused };
        let heir = self.add_heir(definition, &estate, &format!("merged of {}", counted(ids.len() as u64, "job")))?;
        self.ledger.set_members(heir, &members)?;
        self.notice_heir(heir)?;
        self.hand_on(&ids, &[heir].into_iter().collect(), &Event::Merge(heir)).map(|()| heir)
    }

    /// The merger's members from `known` on are new.
    fn absorb(&mut self, heir: JobId, merger: &Merger, known: usize) -> ledger::Result<()> {
        let ids: BTreeSet<_> = merger.members[known..].iter().map(|member| member.id).collect();
        let grown = self.redefine(&self.ledger.listed_job(heir)?, &merger.definition, |_| {})?;
        self.ledger.set_members(heir, &merger.members)?;
        self.apply(grown, &Event::Absorb(ids.len() as u64))?;
        self.hand_on(&ids, &[heir].into_iter().collect(), &Event::Merge(heir))
    }
}
