//! Taking in papers for a shared ledger, and asking after a job's where its directory may be on another machine.

use std::path::Path;

use zzz_api::FaultKind;
use zzz_core::flow::layout::OWN;
use zzz_core::id::JobId;
use zzz_core::node::Seat;
use zzz_store::papers::{Edit, LOGS, Owner, prefix_of};
use zzz_store::workspace::Workspace;
use zzz_store::{ledger, undo};

use super::Batch;
use crate::error::Result;

pub struct Delivery {
    pub owner: Owner,
    /// That its job must have a slot in. With none, the job must not be on record yet.
    pub seat: Option<Seat>,
    pub edits: Vec<Edit>,
}

impl Batch<'_> {
    pub(super) fn take_delivery(&mut self, Delivery { owner, seat, edits }: Delivery) -> Result<()> {
        let is_welcome = match (owner, &edits[..]) {
            (Owner::Job(id), _) => match self.ledger.job(id)? {
                Some(job) => job.holder().is_some() && seat == Some(job.seat),
                None => seat.is_none(),
            },
            (Owner::Attachments, [Edit::Cut { path, .. }]) if let Ok(hash) = path.parse() => {
                return Ok(if self.ledger.is_attached(hash)? {
                    Ok(())
                } else {
                    self.ledger.edit_papers(owner, &edits)
                }?);
            }
            (Owner::Attachments, _) => true,
        };
        match is_welcome {
            true => Ok(self.ledger.edit_papers(owner, &edits)?),
            false => Err(FaultKind::Refused.with("the job is no longer this node's").into()),
        }
    }

    pub(super) fn has_output(&self, job: JobId) -> ledger::Result<bool> {
        let is_here = zzz_process::output::exists(&self.home.job(job));
        Ok(is_here || self.here().is_shared() && !self.ledger.papers(Owner::Job(job), LOGS)?.is_empty())
    }

    /// Says of a command, by its folder in the job's directory, whether its `zzz step`s have left rollbacks.
    pub(super) fn step_rollbacks(&self, job: JobId) -> ledger::Result<impl Fn(&Path) -> bool + use<>> {
        let stored = self.here().is_shared().then(|| self.ledger.papers(Owner::Job(job), "")).transpose()?;
        let directory = self.home.job(job);
        Ok(move |folder: &Path| match &stored {
            Some(stored) => {
                [folder, &folder.join(OWN)].iter().any(|it| stored.contains_key(&(prefix_of(it) + undo::LOG)))
            }
            None => undo::any_in(Workspace::of_command(&directory.join(folder)).folder()),
        })
    }
}
