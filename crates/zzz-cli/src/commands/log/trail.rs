//! Following a job's work through merges and splits, also while they happen.

use std::collections::BTreeSet;

use anyhow::Result;
use zzz_api::Client;
use zzz_api::reply::Job;
use zzz_api::request::List;
use zzz_core::id::{Ids, JobId};
use zzz_core::selection::Selection;

use crate::select::{each_page, is_not_found};
use crate::terminal::remark;

pub struct Trail<'a> {
    client: &'a Client,
    /// The jobs that have been visited, and those that have only been passed through.
    visited: BTreeSet<JobId>,
    passed: BTreeSet<JobId>,
    /// An heir has gone off the record.
    pub has_gap: bool,
}

/// Is told whether no other job has any of the work, and gives the job as it is afterwards.
pub type Visit<'a> = dyn FnMut(Job, bool) -> Result<Job> + 'a;

impl<'a> Trail<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, visited: BTreeSet::new(), passed: BTreeSet::new(), has_gap: false }
    }

    /// Visits each job that has its work, or has run with it, unless an earlier walk has.
    pub fn walk(&mut self, job: Job, visit: &mut Visit<'_>) -> Result<()> {
        // Each job that is left comes with the one that led to it.
        let (first, mut left, mut is_alone) = (job.id, vec![(job, None)], true);
        while let Some((mut job, forebear)) = left.pop() {
            if forebear.is_some_and(|id| job.heirs.contains(&id)) {
                // The merge that led here has been undone since.
                left = self.start_over(first)?;
                continue;
            }
            let was_handed_on = !job.heirs.is_empty();
            is_alone &= job.heirs.len() + usize::from(job.attempts > 0) <= 1;
            if (!was_handed_on || job.attempts > 0) && !self.visited.contains(&job.id) {
                job = visit(job, is_alone)?;
                self.visited.extend((job.heirs.is_empty() || job.attempts > 0).then_some(job.id));
            }
            if !was_handed_on && !job.heirs.is_empty() {
                left = self.start_over(first)?;
            } else if was_handed_on && self.passed.insert(job.id) {
                left.extend(self.fetch(&job.heirs)?.into_iter().rev().map(|heir| (heir, Some(job.id))));
            }
        }
        Ok(())
    }

    /// A merge that is undone gives each job its own work back, so after any change only the start is sure.
    fn start_over(&mut self, first: JobId) -> Result<Vec<(Job, Option<JobId>)>> {
        self.passed.clear();
        Ok(self.fetch(&[first])?.into_iter().map(|job| (job, None)).collect())
    }

    fn fetch(&mut self, ids: &[JobId]) -> Result<Vec<Job>> {
        let (wanted, mut jobs): (Ids, _) =
            (ids.iter().copied().filter(|id| !self.passed.contains(id)).collect(), Vec::new());
        for &range in wanted.ranges() {
            let list = List { select: Selection::of(&[range].into_iter().collect()), steps: true, ..List::default() };
            let found = each_page(self.client, list, |page| {
                jobs.extend(page);
                Ok(())
            });
            found.or_else(|error| if is_not_found(&error) { Ok(()) } else { Err(error) })?;
        }
        if (jobs.len() as u64) < wanted.count() {
            self.has_gap = true;
            remark(format_args!("of {:.200}, where the work went, some is no longer on record", wanted.in_words()));
        }
        Ok(jobs)
    }
}
