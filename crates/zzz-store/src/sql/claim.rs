//! Finding the first ready jobs that a node can run, without reading those that it cannot.

use std::cmp::Reverse;

use zzz_core::job::Job;
use zzz_core::name::Name;

use super::{Session, rows, values};
use crate::ledger::{Judge, Result};

const FIRST: &str = "SELECT * FROM jobs INDEXED BY jobs_ready WHERE stage = 0 AND queue = ?
    ORDER BY priority DESC, id LIMIT ? SKIP LOCKED";
const FIRST_OF_FIT: &str = "SELECT * FROM jobs WHERE stage = 0 AND queue = ? AND fit = ?
    ORDER BY fit, priority DESC, id LIMIT ? SKIP LOCKED";
/// It hops through the index from one fit to the next.
const FIRST_OF_EACH_FIT: &str = "WITH RECURSIVE firsts (id, fit) AS (
        SELECT * FROM (SELECT id, fit FROM jobs WHERE stage = 0 AND queue = ?1 ORDER BY fit, priority DESC, id LIMIT 1) AS first
        UNION ALL
        SELECT jobs.id, jobs.fit FROM firsts CROSS JOIN jobs ON jobs.id = (SELECT id FROM jobs
            WHERE stage = 0 AND queue = ?1 AND fit > firsts.fit ORDER BY fit, priority DESC, id LIMIT 1)
    ) SELECT jobs.* FROM firsts CROSS JOIN jobs ON jobs.id = firsts.id";

impl Session<'_> {
    pub(super) fn first_runnable(&self, queue: &Name, count: u64, can_run: &mut Judge<'_>) -> Result<Vec<Job>> {
        let mut runnable = |jobs: Vec<Job>| {
            let judged = jobs.into_iter().map(|job| Ok(can_run(self, &job)?.then_some(job)));
            judged.filter_map(Result::transpose).collect::<Result<Vec<_>>>()
        };
        let first = self.all(FIRST, values![queue, count], rows::job)?;
        let (found, first) = (first.len(), runnable(first)?);
        if first.len() == found {
            return Ok(first);
        }
        let mut jobs = Vec::new();
        for leader in foremost(runnable(self.all(FIRST_OF_EACH_FIT, values![queue], rows::job)?)?, count) {
            jobs.extend(self.all(FIRST_OF_FIT, values![queue, leader.place.fit.0, count], rows::job)?);
            jobs = foremost(jobs, count);
        }
        Ok(jobs)
    }
}

fn foremost(mut jobs: Vec<Job>, count: u64) -> Vec<Job> {
    jobs.sort_unstable_by_key(|job| (Reverse(job.place.priority), job.id));
    jobs.truncate(count as usize);
    jobs
}
