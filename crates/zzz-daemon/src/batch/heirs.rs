//! What merging and splitting share: making a job that takes over another's work, and pointing dependants at it.

use std::collections::BTreeSet;

use zzz_core::definition::Definition;
use zzz_core::hook::{Arrival, Moment};
use zzz_core::id::{Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::{Decision, Event, Life, Phase, Wait};
use zzz_core::trace::Note;
use zzz_store::ledger::Result;

use super::Batch;

/// What an heir takes over besides its definition.
pub struct Estate<'a> {
    pub of: &'a Job,
    pub arrival: &'a Arrival,
    /// Ascending.
    pub needs: &'a [JobId],
    pub paused: bool,
}

impl Batch<'_> {
    pub(super) fn add_heir(&mut self, definition: Definition, estate: &Estate<'_>, made_of: &str) -> Result<JobId> {
        let &Estate { of, arrival, needs, paused } = estate;
        let (id, awaited) = (self.ledger.allot(1)?.first, self.awaited_by_heir(&definition, estate)?);
        let wait = Wait::first(&definition, awaited, self.now.wall);
        let life = Life { phase: Phase::Waiting { wait, paused }, ..Life::new(wait) };
        let (job, shared) = Job::new(id, definition, of.surroundings, self.now.wall, life);
        let job = Job { cause: of.cause, arrival: arrival.clone(), ..job };
        self.ledger.keep(&shared)?;
        self.ledger.insert(&job)?;
        self.ledger.set_needs(id, needs)?;
        let event = Note::new("added", format!("added to queue {}, {made_of}", job.place.queue));
        self.trace_job(&job, event, vec![if paused { Decision::Park } else { Decision::Wait(wait) }.into()])
            .map(|()| id)
    }

    /// While the job that it comes of still has its needs.
    pub(super) fn awaited_by_heir(&self, definition: &Definition, estate: &Estate<'_>) -> Result<Option<JobId>> {
        match definition.takes_any_end() {
            true => self.ledger.first_unended_need(estate.of.id),
            false => Ok(estate.needs.first().copied()),
        }
    }

    pub(super) fn notice_heir(&mut self, heir: JobId) -> Result<()> {
        self.notice(Moment::Added, &self.ledger.listed_job(heir)?)
    }

    /// Ends jobs whose work has gone to `heirs`. Those that needed them now need that work where it is.
    pub(super) fn hand_on(&mut self, ids: &BTreeSet<JobId>, heirs: &Ids, event: &Event) -> Result<()> {
        let mut dependants = BTreeSet::new();
        for &id in ids {
            dependants.extend(self.ledger.dependants(id)?.iter());
            self.ledger.fulfil(id)?;
            self.ledger.set_needs(id, &[])?;
            self.apply(Job { heirs: heirs.clone(), ..self.ledger.listed_job(id)? }, event)?;
        }
        dependants.difference(ids).try_for_each(|&id| self.redirect(id, heirs))
    }

    fn redirect(&mut self, id: JobId, heirs: &Ids) -> Result<()> {
        let job = self.ledger.listed_job(id)?;
        let mut needs: BTreeSet<_> = heirs.iter().collect();
        // When a merge is undone it needs only the members that it did before, if the record still says which.
        if needs.len() > 1 {
            let after = self.definition(&job)?.dependency_ids().collect();
            let wanted = self.ledger.bearers(after)?;
            let is_known = wanted.iter().all(|(other, bearer)| bearer.is_some() || needs.contains(other));
            needs.retain(|heir| !is_known || wanted.contains_key(heir));
        }
        let needs: Vec<_> = needs.into_iter().chain(self.ledger.needs(id)?).collect();
        self.ledger.set_needs(id, &needs)?;
        let definition = self.definition(&job)?;
        let first = self.ledger.awaited(id, &definition)?;
        match job.life.phase {
            Phase::Waiting { wait: Wait::Job(was), .. } if Some(was) != first => self.apply(job, &Event::Needs(first)),
            _ => Ok(()),
        }
    }
}

/// Completes "job 42 …", if its work is not for a user to move.
pub fn bond(job: &Job) -> Option<&'static str> {
    match (&job.origin, &job.life.vetting) {
        (Some(_), _) => Some("belongs to a schedule or a hook, which goes by how it ends"),
        (_, Some(_)) => Some("has not been let in by its hooks"),
        (None, None) => None,
    }
}
