//! Reads each object once, however many jobs share it. Objects never change, so they are never stale.

use std::collections::HashMap;
use std::sync::Arc;

use zzz_core::definition::Definition;
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::node::Fit;
use zzz_core::object::Hash;
use zzz_core::surroundings::Inheritance;
use zzz_store::ledger::{Result, Snapshot};

use crate::admission::DeclaredHook;
use crate::underway::Underway;

const MOST_KEPT: usize = 4;
const MOST_FITS: usize = 4096;

#[derive(Default)]
pub struct Objects {
    definitions: Recent<Definition>,
    inheritances: Recent<Inheritance>,
    /// Only while they run or roll back, when they cannot be edited.
    pub underway: HashMap<JobId, Arc<Underway>>,
    /// With the ledger's count of changes to them.
    pub hooks: Option<(u64, Arc<[Arc<DeclaredHook>]>)>,
    /// As much of a definition as says where it can run.
    fits: HashMap<Fit, Arc<Definition>>,
}

impl Objects {
    /// Forgets what may have come from a batch that was rolled back.
    pub fn start_over(&mut self) {
        self.underway.clear();
        self.hooks = None;
    }

    pub fn definition(&mut self, ledger: &dyn Snapshot, hash: Hash) -> Result<Arc<Definition>> {
        self.definitions.get(hash, || ledger.definition(hash))
    }

    pub fn fit(&mut self, ledger: &dyn Snapshot, job: &Job) -> Result<Arc<Definition>> {
        if let Some(known) = self.fits.get(&job.place.fit) {
            return Ok(Arc::clone(known));
        } else if self.fits.len() >= MOST_FITS {
            self.fits.clear();
        }
        let Definition { cwd, requires, demands, .. } = &*self.definition(ledger, job.definition)?;
        let fit = Definition {
            cwd: cwd.clone(),
            requires: requires.clone(),
            demands: demands.clone(),
            ..Definition::default()
        };
        Ok(Arc::clone(self.fits.entry(job.place.fit).or_insert(fit.into())))
    }

    pub fn inheritance(&mut self, ledger: &dyn Snapshot, hash: Hash) -> Result<Arc<Inheritance>> {
        self.inheritances.get(hash, || ledger.inheritance(hash))
    }
}

struct Recent<T>(Vec<(Hash, Arc<T>)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    fn get(&mut self, hash: Hash, read: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let value = match self.0.iter().position(|(known, _)| *known == hash) {
            Some(place) => self.0.remove(place).1,
            None => Arc::new(read()?),
        };
        self.0.insert(0, (hash, Arc::clone(&value)));
        self.0.truncate(MOST_KEPT);
        Ok(value)
    }
}
