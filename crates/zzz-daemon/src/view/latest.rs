//! The newest job of each name, and how those before it went.

use zzz_api::reply::{Latest, Run};
use zzz_core::hook::Via;
use zzz_core::id::{IdRange, JobId};
use zzz_core::job::Job;
use zzz_store::ledger::{self, Order, Snapshot};

use super::Viewer;
use crate::error::Result;

const NAMES: usize = 12;
const RUNS: u64 = 20;
/// So that a million names cost no more than this many.
const REACH: u64 = 500;

/// Newest first.
pub(super) fn runs(ledger: &dyn Snapshot, ids: &[JobId]) -> ledger::Result<Vec<Run>> {
    let run = |job: &Job| Run {
        job: job.id,
        state: job.life.stage().state(),
        time: job.life.ended().unwrap_or(job.added).into(),
        duration_seconds: job.life.history.last().map(|last| last.report.ended.since(last.started).as_secs_f64()),
    };
    Ok(ledger.jobs(ids)?.iter().rev().map(run).collect())
}

impl Viewer {
    pub fn latest(&self, ledger: &dyn Snapshot) -> Result<Vec<Latest>> {
        let mut shown = Vec::new();
        for id in ledger.newest_of_names(REACH)? {
            let job = ledger.listed_job(id)?;
            // Each mail has a name of its own.
            let Some(name) = job.place.name.as_ref().filter(|_| job.arrival.via != Via::Mail) else { continue };
            let ids: Vec<_> = ledger.named(name, IdRange::ALL, Order::NewestFirst, RUNS)?.iter().collect();
            let job = self.job(ledger, &job, &ledger.definition(job.definition)?)?;
            shown.push(Latest { job, recent: runs(ledger, &ids)? });
            if shown.len() == NAMES {
                break;
            }
        }
        Ok(shown)
    }
}
