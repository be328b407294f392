//! Both ends of a [hand-over](zzz_core::handover): holding a job that is to leave, and landing one that has come.

use zzz_api::FaultKind;
use zzz_api::handover::Settle;
use zzz_core::explain::briefly;
use zzz_core::handover::{Handover, Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Event, Phase, Rollback};
use zzz_core::state::{Stage, State};
use zzz_core::trace::Note;
use zzz_store::ledger::{self, Receipt};

use super::Batch;
use super::heirs::bond;
use super::vetting::Vetting;
use crate::error::Result;
use crate::resumption::{Consignment, Resumption};

impl Batch<'_> {
    pub(super) fn hold(&mut self, id: JobId, handover: Handover, stops: bool) -> Result<Receipt> {
        let job = self.ledger.job(id)?.ok_or_else(|| FaultKind::NotFound.with(format_args!("there is no job {id}")))?;
        let event = Event::Hold { handover: handover.into(), stops };
        let is_refused = self.foresee(&job, &event)?.iter().any(|decision| decision.changes_nothing());
        let why = match (self.tie(&job)?, is_refused) {
            (None, false) => {
                self.apply(job, &event)?;
                return Ok(Receipt { jobs: [id].into_iter().collect(), ..Receipt::default() });
            }
            (Some(tie), _) => tie,
            (None, true) => format!("{}{}", briefly(&job, self.now), advice(&job)),
        };
        Err(FaultKind::Refused.with(format_args!("job {id} {why}")).into())
    }

    /// What keeps a job in this home, whatever its state. Completes "job 42 …".
    fn tie(&mut self, job: &Job) -> ledger::Result<Option<String>> {
        let definition = self.definition(job)?;
        if job.life.handover.is_some() {
            return Ok(None);
        } else if let Some(bond) = bond(job) {
            return Ok(Some(format!("{bond}; --copy sends a new job like it")));
        } else if let Some(needed) = self.ledger.awaited(job.id, &definition)? {
            let advice = format!("`zzz edit {} --unset after` frees it", job.id);
            return Ok(Some(format!("needs job {needed}, which another machine could not wait for; {advice}")));
        }
        for id in self.ledger.dependants(job.id)?.iter() {
            if self.ledger.listed_job(id)?.life.is_waiting() {
                return Ok(Some(format!("is needed by job {id}, which would be cancelled; make them one `seq`")));
            }
        }
        Ok(None)
    }

    pub(super) fn settle(&mut self, Settle { jobs, settlement }: &Settle) -> ledger::Result<()> {
        jobs.iter().try_for_each(|held| self.report(held.job, &Event::Settle(held.waybill, *settlement)))
    }

    pub(super) fn void(&mut self, waybill: Waybill) -> ledger::Result<()> {
        if self.ledger.settlement(waybill)?.is_some() {
            return Ok(());
        }
        self.ledger.settle(waybill, Settlement::Void)?;
        let event = Note::new("void", format!("the hand-over {waybill} to this home is called off"));
        self.trace(None, event, vec![Note::new("refuse", "nothing is added under that waybill")])
    }

    /// In the commit that settles its waybill, which is what makes it land once.
    pub(super) fn land(
        &mut self,
        id: JobId,
        resumption: &Resumption,
        Consignment { waybill, from }: &Consignment,
        vetting: Vetting<'_>,
    ) -> Result<Receipt> {
        if self.ledger.settlement(*waybill)?.is_some() {
            return Ok(Receipt::default());
        }
        let owner = self.key_owner(&resumption.definition)?.map(|id| self.ledger.listed_job(id)).transpose()?;
        if let Some(owner) = owner.as_ref().filter(|owner| owner.life.stage() != Stage::Moved) {
            return Err(FaultKind::Refused.with(format_args!("job {} has its key already", owner.id)).into());
        }
        let vetted = self.vet_resumption(resumption, vetting)?;
        // It is coming back, so its key is its own.
        if let Some(owner) = owner {
            let mut keyless = owner.whole(&*self.definition(&owner)?);
            keyless.key = None;
            self.redefine(&owner, &keyless, |_| {})?;
        }
        self.ledger.settle(*waybill, Settlement::Landed(id))?;
        Ok(self.insert_resumed(id, resumption, vetted, from)?)
    }
}

/// Follows how a job stands.
fn advice(job: &Job) -> String {
    match (job.life.stage().state(), job.life.handover.as_deref()) {
        (State::Moved, Some(Handover { to, .. })) => format!(" to {to}; --copy makes a new job of what it left here"),
        (_, Some(Handover { to, .. })) => {
            format!(" to {to}, and goes nowhere else until {} has settled that", to.remedy(job.id))
        }
        (State::Succeeded, _) => ", so there is nothing left to move; --copy runs it anew".into(),
        _ if matches!(job.life.phase, Phase::Running { .. }) => "; --stop stops its attempt, and moves it".into(),
        _ if job.life.rollback == Some(Rollback::Failed) => {
            format!(", and so did its rollback; `zzz rollback {}` first", job.id)
        }
        _ => ", so it cannot be moved".into(),
    }
}
