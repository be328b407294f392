//! The directories that this home has of jobs which another node has removed.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use zzz_core::id::{IdRange, JobId};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_store::home::Home;
use zzz_store::ledger::{Ledger, Order};

use crate::attaching::Vault;

#[derive(Clone, Default)]
pub struct Litter(Arc<Mutex<Suspects>>);

#[derive(Default)]
struct Suspects {
    range: Option<IdRange>,
    /// Their directories are put in place before they are added.
    expected: HashSet<JobId>,
}

/// Spares a directory until it is dropped.
pub struct Expectation(Litter, JobId);

impl Litter {
    pub fn suspect(&self, more: IdRange) {
        let range = &mut self.suspects().range;
        *range = Some(range.map_or(more, |range| range.spanning(more)));
    }

    pub fn expect(&self, id: JobId) -> Expectation {
        self.suspects().expected.insert(id);
        Expectation(self.clone(), id)
    }

    /// Attachments may have gone with those jobs.
    pub fn condemn(&self, home: &Home, vault: &Vault, ledger: &mut dyn Ledger) -> anyhow::Result<()> {
        let Some(range) = self.suspects().range.take() else { return Ok(()) };
        vault.loosen_all();
        let mut found: HashSet<_> = home.job_folders_in(range).collect();
        // Before the ledger is asked, so that a job cannot be missed in both.
        self.suspects().expected.iter().for_each(|id| _ = found.remove(id));
        let Some(span) = found.iter().map(|&id| IdRange::from(id)).reduce(IdRange::spanning) else { return Ok(()) };
        let filter = Filter { ranges: vec![span], ..Filter::at(&Stage::ALL) };
        let known = ledger.read().and_then(|ledger| ledger.find(&filter, Order::OldestFirst, u64::MAX));
        known.inspect_err(|_| self.suspect(range))?.iter().for_each(|id| _ = found.remove(&id));
        Ok(found.into_iter().try_for_each(|id| home.condemn(id))?)
    }

    fn suspects(&self) -> MutexGuard<'_, Suspects> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Expectation {
    fn drop(&mut self) {
        self.0.suspects().expected.remove(&self.1);
    }
}
