//! The writer's side of an [admission](crate::admission): finding out which of its jobs the `adding` hooks have seen.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use zzz_api::FaultKind;
use zzz_core::definition::Definition;
use zzz_core::hook::{Arrival, Moment};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::Event;
use zzz_core::name::Name;
use zzz_core::state::Stage;
use zzz_core::words::grouped;
use zzz_store::home::Home;
use zzz_store::ledger::{self, Receipt};

use super::Batch;
use crate::admission::{
    Admission, Candidate, Clearance, DeclaredHook, Petition, Proposal, Ticket, declarations, is_for,
};
use crate::errand;
use crate::error::{Error, Result};

/// All of these are in memory at once.
const MAX_CANDIDATES: u64 = 100_000;
const MAX_CANDIDATE_BYTES: u64 = 256 << 20;

/// What the hooks have amended, by each ticket's `which`.
pub type Amended<'a> = HashMap<u64, &'a Definition>;

pub struct Vetting<'a> {
    pub arrival: Arrival,
    hooks: Vec<Arc<DeclaredHook>>,
    clearance: Option<&'a Clearance>,
    unseen: Vec<(Ticket, Definition, Option<JobId>)>,
    amended: Amended<'a>,
}

impl Vetting<'_> {
    pub fn is_needed(&self) -> bool {
        !self.hooks.is_empty()
    }

    pub fn covers(&self, definition: &Definition, job: Option<&Job>) -> bool {
        self.hooks.iter().any(|declared| is_for(&declared.hook, definition, job))
    }

    /// Before `count` more that are like this one are made.
    pub fn make_room(&self, count: u64, like: &Definition) -> Result<()> {
        let most = MAX_CANDIDATES.min(MAX_CANDIDATE_BYTES / like.to_object().bytes().len() as u64);
        if count > most { Err(too_many(most)) } else { Ok(()) }
    }

    pub fn show(&mut self, ticket: Ticket, definition: &Definition, job: Option<&Job>) -> Result<()> {
        match self
            .clearance
            .and_then(|it| it.passed.get(&ticket.which))
            .filter(|(version, _)| *version == ticket.version)
        {
            Some((_, amended)) => self.amended.extend(amended.as_deref().map(|it| (ticket.which, it))),
            None if !self.covers(definition, job) => {}
            None if self.unseen.len() as u64 == MAX_CANDIDATES => return Err(too_many(MAX_CANDIDATES)),
            None => self.unseen.push((ticket, definition.clone(), job.map(|job| job.id))),
        }
        Ok(())
    }
}

fn too_many(most: u64) -> Error {
    let most = grouped(most);
    FaultKind::Refused.with(format_args!("`adding` hooks take up to {most} such jobs at once; do it in parts")).into()
}

impl Ticket {
    pub fn of(job: &Job) -> Self {
        Self { which: job.id.0, version: job.life.generation.0 }
    }

    /// For a job that is made of others, any of which may change.
    pub fn by_content(which: u64, definition: &Definition) -> Self {
        Self { which, version: xxhash_rust::xxh3::xxh3_64(definition.to_object().bytes()) }
    }

    /// For a job that comes with the request, and so cannot change.
    pub fn new(which: u64) -> Self {
        Self { which, version: 0 }
    }
}

impl Batch<'_> {
    pub(super) fn admit(&mut self, admission: &Admission, clearance: Option<&Clearance>) -> Result<Receipt> {
        let Admission { of, via, caller } = admission;
        let arrival = Arrival { via: *via, uid: caller.uid, hooks: self.lineage.clone() };
        let vetting = self.vetting(arrival, clearance)?;
        match of {
            Proposal::Add(addition) => self.add(addition, vetting),
            Proposal::Resume(id, resumption) => self.resume(*id, resumption, vetting),
            Proposal::Land(id, resumption, consignment) => self.land(*id, resumption, consignment, vetting),
            Proposal::Rework(rework) => self.rework(rework, vetting),
            Proposal::Edit(selection, amendment) => self.edit(selection, amendment, vetting),
            Proposal::Merge(selection) => self.merge(selection, vetting),
            Proposal::Split(selection, division) => self.split(selection, *division, vetting),
            Proposal::Release(id) => self.release(*id, clearance).map(|()| Receipt::default()),
        }
    }

    pub(super) fn vetting<'a>(
        &mut self,
        arrival: Arrival,
        given: Option<&'a Clearance>,
    ) -> ledger::Result<Vetting<'a>> {
        let hooks = self.listeners(Moment::Adding, &arrival)?;
        let clearance = given.filter(|clearance| clearance.by == declarations(&hooks));
        Ok(Vetting { arrival, hooks, clearance, unseen: Vec::new(), amended: Amended::new() })
    }

    /// Fails unless the hooks have seen all that has been shown.
    pub(super) fn conclude<'a>(&self, vetting: Vetting<'a>) -> Result<(Arrival, Amended<'a>)> {
        let Vetting { arrival, hooks, unseen, amended, .. } = vetting;
        if !unseen.is_empty() {
            let candidate = |(ticket, definition, id): (_, _, Option<JobId>)| {
                Ok(Candidate {
                    ticket,
                    definition,
                    job: id.map(|id| self.ledger.listed_job(id)).transpose()?.map(Box::new),
                })
            };
            let candidates = unseen.into_iter().map(candidate).collect::<ledger::Result<_>>()?;
            return Err(Error::Unvetted(Box::new(Petition { hooks, arrival, candidates })));
        }
        for definition in amended.values() {
            self.check_queues(definition).map_err(|error| match error {
                Error::Refused(fault) => {
                    FaultKind::Refused.with(format_args!("as a hook has amended it, {fault}")).into()
                }
                error => error,
            })?;
        }
        Ok((arrival, amended))
    }

    /// The same for one job.
    pub(super) fn vet(
        &self,
        mut vetting: Vetting<'_>,
        definition: &mut Definition,
        job: Option<&Job>,
    ) -> Result<Arrival> {
        vetting.show(job.map_or(Ticket::new(0), Ticket::of), definition, job)?;
        let (arrival, amended) = self.conclude(vetting)?;
        amended.into_values().for_each(|amended| definition.clone_from(amended));
        Ok(arrival)
    }

    fn release(&mut self, id: JobId, clearance: Option<&Clearance>) -> Result<()> {
        let Some(mut job) = self.ledger.job(id)?.filter(|job| job.life.stage() == Stage::Unvetted) else {
            return Ok(());
        };
        let (vetting, old) = (self.vetting(job.arrival.clone(), clearance)?, job.whole(&*self.definition(&job)?));
        let mut new = old.clone();
        let flaw = match self.vet(vetting, &mut new, Some(&job)) {
            Ok(_) if new == old => None,
            Ok(_) => self.misfit(&new)?.map(|why| format!("it {why}")),
            Err(Error::Refused(fault)) => Some(fault.message),
            Err(error) => return Err(error),
        };
        if let Some(flaw) = flaw {
            return Ok(self.apply(job, &Event::Refused(format!("amendments do not hold: {flaw}")))?);
        } else if new != old {
            job = self.redefine(&job, &new, |_| {})?;
        }
        Ok(self.apply(job, &Event::Admitted { needs: self.ledger.first_need(id)? })?)
    }

    /// The hooks that have led to this process. Its ancestors tell, since it could set any variable.
    pub(super) fn lineage_of(&mut self, pid: Option<i32>) -> ledger::Result<BTreeSet<Name>> {
        let has_hooks = pid.is_some() && !self.hooks()?.is_empty();
        let place = pid.filter(|_| has_hooks).and_then(|pid| {
            let root = self.home.root().canonicalize().ok()?;
            let folder = zzz_process::attempt_around(pid, &self.home.keepers().canonicalize().ok()?)?;
            Some(folder.strip_prefix(root).ok()?.to_owned())
        });
        Ok(match place.map(|place| (Home::job_around(&place), self.home.root().join(place))) {
            Some((Some(id), _)) => self.ledger.job(id)?.map(|job| job.arrival.hooks).unwrap_or_default(),
            Some((None, folder)) if folder.starts_with(self.home.scratch()) => errand::lineage(&folder),
            _ => BTreeSet::new(),
        })
    }
}
