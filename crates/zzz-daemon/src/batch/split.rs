//! Splitting a job: back into the members of its merge, by the lines of its stdin, or into the parts of its `par`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use zzz_api::FaultKind;
use zzz_core::definition::Definition;
use zzz_core::explain::briefly;
use zzz_core::hook::Arrival;
use zzz_core::id::{Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::Event;
use zzz_core::merging::{self, Division, Merger, share_of};
use zzz_core::selection::Selection;
use zzz_core::state::Stage;
use zzz_core::words::grouped;
use zzz_store::ledger::{self, Receipt};

use super::add::MAX_NEEDS;
use super::heirs::{Estate, bond};
use super::verbs::Retrying;
use super::vetting::Vetting;
use super::{Batch, skip};
use crate::admission::Ticket;
use crate::error::Result;

/// Over all the jobs of one request.
const MAX_PIECES: usize = 100_000;
const MAX_PIECE_BYTES: usize = 256 << 20;

/// One of the jobs that another is to become.
struct Piece {
    definition: Definition,
    /// The member of a merge whose share it is.
    member: Option<JobId>,
}

/// What a request may still make.
struct Allowance {
    pieces: usize,
    bytes: usize,
}

impl Allowance {
    /// For `count` copies of all that `job` hands down. An error completes "job 42 …".
    fn spend(&mut self, count: usize, job: &Definition) -> Result<(), String> {
        let bytes =
            count.saturating_mul(Definition { steps: None, ..Merger::like(job).definition }.to_object().bytes().len());
        let left = self.pieces.checked_sub(count).zip(self.bytes.checked_sub(bytes));
        let (most, size) = (grouped(MAX_PIECES as u64), MAX_PIECE_BYTES >> 20);
        (self.pieces, self.bytes) = left.ok_or_else(|| {
            format!("would take this over the limit of {most} jobs or {size} MiB; `--into N` makes fewer")
        })?;
        Ok(())
    }
}

impl Batch<'_> {
    pub(super) fn split(
        &mut self,
        selection: &Selection,
        division: Option<Division>,
        mut vetting: Vetting<'_>,
    ) -> Result<Receipt> {
        let ((ids, singled_out), mut receipt) = (self.select(selection)?, Receipt::default());
        let (mut plans, mut allowance) = (Vec::new(), Allowance { pieces: MAX_PIECES, bytes: MAX_PIECE_BYTES });
        for id in ids.iter() {
            let job = self.ledger.listed_job(id)?;
            let is_singled_out = singled_out.contains(&id);
            let pieces = match self.hindrance(&job, is_singled_out)? {
                Some(why) => Err(why),
                None => self.pieces(&job, division, &mut allowance)?,
            };
            match pieces {
                Ok(pieces) => plans.push((id, pieces)),
                Err(why) => skip(&mut receipt, id, is_singled_out, || why),
            }
        }
        if self.count_needs(&plans)? > MAX_NEEDS {
            let advice = "`--into N` makes fewer";
            let message =
                format!("nothing was split: that would make over {} dependencies; {advice}", grouped(MAX_NEEDS));
            return Err(FaultKind::Refused.with(message).into());
        }
        let pieces = || (0..).zip(plans.iter().flat_map(|(_, pieces)| pieces));
        for (which, Piece { definition, .. }) in pieces().filter(|(_, piece)| piece.member.is_none()) {
            if vetting.covers(definition, None) {
                vetting.show(Ticket::by_content(which, definition), definition, None)?;
            }
        }
        let (arrival, amended) = self.conclude(vetting)?;
        for (which, piece) in (0..).zip(plans.iter_mut().flat_map(|(_, pieces)| pieces)) {
            if let Some(amended) = amended.get(&which) {
                piece.definition.clone_from(amended);
            }
            if let Some(why) = self.misfit(&piece.definition)? {
                return Err(FaultKind::Refused.with(format_args!("nothing was split: a part {why}")).into());
            }
        }
        for (id, pieces) in plans {
            self.divide(id, pieces, &arrival)?.ranges().iter().for_each(|&heirs| receipt.jobs.push(heirs));
        }
        Ok(receipt)
    }

    /// Completes "job 42 …". One that has ended badly is run again in pieces, if it is asked for by its own id.
    fn hindrance(&mut self, job: &Job, is_singled_out: bool) -> ledger::Result<Option<String>> {
        let (shared, has_ended_badly) = (self.definition(job)?, job.life.stage().is_dead_end());
        Ok(if !(job.life.is_waiting() || has_ended_badly && is_singled_out) {
            let advice =
                if has_ended_badly { "give its own id to split it and run it again" } else { "it cannot be split" };
            Some(format!("{}; {advice}", briefly(job, self.now)))
        } else if let Some(lost) = self.ledger.fatal_need(job.id, &shared)? {
            Some(format!("needs job {lost}, which did not succeed"))
        } else if !self.ledger.parts(job.id)?.is_empty() && shared.steps.is_some() {
            Some("has begun its steps, and some may have finished".into())
        } else if !self.owed(job, &shared, true)?.is_empty() {
            Some(format!("has work to be undone; `zzz rollback {}` first", job.id))
        } else {
            bond(job).map(String::from)
        })
    }

    fn pieces(
        &mut self,
        job: &Job,
        division: Option<Division>,
        allowance: &mut Allowance,
    ) -> ledger::Result<Result<Vec<Piece>, String>> {
        let merger = Merger { definition: job.whole(&*self.definition(job)?), members: self.ledger.members(job.id)? };
        Ok(plan(&merger, division, allowance))
    }

    /// Each piece needs every piece of each job that its own did.
    fn count_needs(&self, plans: &[(JobId, Vec<Piece>)]) -> ledger::Result<u64> {
        let (pieces, mut count): (BTreeMap<_, _>, _) =
            (plans.iter().map(|(id, it)| (*id, it.len() as u64)).collect(), 0);
        for (&id, own) in &pieces {
            let needed: u64 = self.ledger.needs(id)?.iter().map(|id| pieces.get(id).unwrap_or(&1)).sum();
            count += own
                * (needed + self.ledger.dependants(id)?.iter().filter(|id| !pieces.contains_key(id)).count() as u64);
        }
        Ok(count)
    }

    fn divide(&mut self, id: JobId, pieces: Vec<Piece>, arrival: &Arrival) -> ledger::Result<Ids> {
        if self.ledger.listed_job(id)?.life.ended().is_some() {
            // For the sake of the jobs that it has stranded.
            self.retry(
                &[id].into_iter().collect(),
                &BTreeSet::from([id]),
                Retrying { is_fresh: true, ..Retrying::default() },
            )?;
        }
        let (job, needs, mut heirs) = (self.ledger.listed_job(id)?, self.ledger.needs(id)?, Ids::default());
        let estate = Estate { of: &job, arrival, needs: &needs, paused: job.life.stage() == Stage::Parked };
        for Piece { definition, member } in pieces {
            let member = member.map(|member| self.ledger.job(member)).transpose()?.flatten();
            match member.filter(|member| member.life.stage() == Stage::Merged && member.heirs.contains(id)) {
                Some(member) => heirs.push(self.revive(&member, definition, &estate).map(|()| member.id)?),
                None => {
                    let heir = self.add_heir(definition, &estate, &format!("split from job {id}"))?;
                    heirs.push(self.notice_heir(heir).map(|()| heir)?);
                }
            }
        }
        self.hand_on(&[id].into(), &heirs, &Event::Split(heirs.clone())).map(|()| heirs)
    }

    /// With any edits that the merged job has had.
    fn revive(&mut self, member: &Job, share: Definition, estate: &Estate<'_>) -> ledger::Result<()> {
        let needs = self.awaited_by_heir(&share, estate)?;
        let own = member.whole(&*self.definition(member)?);
        let stdin = if share_of(&own) == share_of(&share) { own.stdin } else { share.stdin.clone() };
        let revived = self.redefine(member, &Definition { name: own.name, key: own.key, stdin, ..share }, |_| {})?;
        self.ledger.set_needs(member.id, estate.needs)?;
        self.apply(revived, &Event::Unmerge { needs, paused: estate.paused })
    }
}

/// An error completes "job 42 …".
fn plan(merger: &Merger, division: Option<Division>, allowance: &mut Allowance) -> Result<Vec<Piece>, String> {
    let (job, new) = (&merger.definition, |definition| Piece { definition, member: None });
    if division.is_none() && !merger.members.is_empty() {
        allowance.spend(merger.members.len(), job)?;
        let shares =
            merger.shares().ok_or("has had its stdin edited since its merge; `--lines N` or `--into N` divides it")?;
        Ok(shares.into_iter().map(|(member, definition)| Piece { definition, member: Some(member) }).collect())
    } else if job.steps.is_some() {
        if division.is_some() || job.children().len() < 2 {
            return Err(format!("is a {}, which cannot be divided so", job.summary()));
        }
        allowance.spend(job.children().len(), job)?;
        Ok(merging::parts(job)?.into_iter().map(new).collect())
    } else {
        let pieces =
            division.unwrap_or(Division::Lines(NonZeroUsize::MIN)).pieces(job.stdin.as_deref().unwrap_or_default());
        if pieces.len() < 2 {
            return Err("is no merge and no `par`, and its stdin has too few lines to divide".into());
        }
        allowance.spend(pieces.len(), job)?;
        let like = Merger::like(job).definition;
        Ok((1..).zip(pieces).map(|(number, stdin)| new(merging::piece(&like, number, stdin))).collect())
    }
}
