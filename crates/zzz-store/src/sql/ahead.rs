//! What a transaction has read in a few queries, so as not to ask the database once for each job that ends.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use zzz_core::id::JobId;
use zzz_core::job::Job;

use super::{Row, Session, rows};
use crate::ledger::Result;

const AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Ahead {
    jobs: RefCell<HashMap<JobId, Job>>,
    unneeded: HashSet<JobId>,
}

impl Ahead {
    pub fn read(session: &Session<'_>, ids: &[JobId]) -> Result<Self> {
        let select = "SELECT (SELECT min(job) FROM needs WHERE needed = id), jobs.* FROM jobs WHERE id";
        let mut ahead = Self::default();
        session.each_among(select, ids, AT_ONCE, |row| {
            let job = rows::job(&AfterFirst(row))?;
            ahead.unneeded.extend((row.integer_or_null(0) == Some(None)).then_some(job.id));
            ahead.jobs.get_mut().insert(job.id, job);
            Ok(())
        })?;
        Ok(ahead)
    }

    /// Also call it when the job is changed.
    pub fn take(&self, id: JobId) -> Option<Job> {
        self.jobs.borrow_mut().remove(&id)
    }

    pub fn is_unneeded(&self, id: JobId) -> bool {
        self.unneeded.contains(&id)
    }

    pub fn note_need(&mut self, needed: JobId) {
        self.unneeded.remove(&needed);
    }
}

struct AfterFirst<'a>(&'a dyn Row);

impl Row for AfterFirst<'_> {
    fn width(&self) -> usize {
        self.0.width() - 1
    }

    fn integer_or_null(&self, column: usize) -> Option<Option<i64>> {
        self.0.integer_or_null(column + 1)
    }

    fn text_or_null(&self, column: usize) -> Option<Option<&str>> {
        self.0.text_or_null(column + 1)
    }

    fn bytes(&self, column: usize) -> Option<&[u8]> {
        self.0.bytes(column + 1)
    }
}
