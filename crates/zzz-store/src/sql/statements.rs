//! Running a statement in a session, and gathering what it gives. Nothing here knows a table.

use zzz_core::id::{Ids, JobId};

use super::{Row, Session, Value};
use crate::ledger::Result;

impl Session<'_> {
    pub(super) fn run(&self, statement: &str, values: &[Value<'_>]) -> Result<()> {
        self.database.run(statement, values)
    }

    /// Whether it has changed a row.
    pub(super) fn hits(&self, statement: &str, values: &[Value<'_>]) -> Result<bool> {
        Ok(self.database.change(statement, values)? > 0)
    }

    pub fn each(&self, query: &str, values: &[Value<'_>], mut visit: impl FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        self.database.each(query, values, &mut visit)
    }

    pub fn all<T>(&self, query: &str, values: &[Value<'_>], read: impl Fn(&dyn Row) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(query, values, |row| read(row).map(|one| all.push(one)))?;
        Ok(all)
    }

    /// For a query that gives one row at most.
    pub fn first<T>(
        &self,
        query: &str,
        values: &[Value<'_>],
        read: impl Fn(&dyn Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut first = None;
        self.each(query, values, |row| read(row).map(|one| first = Some(one)))?;
        Ok(first)
    }

    /// Zero if there is no row.
    pub fn number(&self, query: &str, values: &[Value<'_>]) -> Result<u64> {
        Ok(self.first(query, values, |row| row.count(0))?.unwrap_or(0))
    }

    pub(super) fn first_id(&self, query: &str, values: &[Value<'_>]) -> Result<Option<JobId>> {
        self.first(query, values, |row| row.id(0))
    }

    pub(super) fn all_ids(&self, query: &str, values: &[Value<'_>]) -> Result<Vec<JobId>> {
        self.all(query, values, |row| row.id(0))
    }

    pub(super) fn ids(&self, query: &str, values: &[Value<'_>]) -> Result<Ids> {
        let mut ids = Ids::default();
        self.each(query, values, |row| row.id(0).map(|id| ids.push(id)))?;
        Ok(ids)
    }

    pub fn exists(&self, query: &str, values: &[Value<'_>]) -> Result<bool> {
        Ok(self.first(query, values, |_| Ok(()))?.is_some())
    }

    /// Runs `select … IN (ids)`, always for `at_once` of them, so that it is prepared only once. The last lot is filled up
    /// by repeating it.
    pub(super) fn each_among(
        &self,
        select: &str,
        ids: &[JobId],
        at_once: usize,
        mut visit: impl FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let query = format!("{select} IN ({})", vec!["?"; at_once].join(", "));
        ids.chunks(at_once).try_for_each(|ids| {
            let values: Vec<_> = ids.iter().map(|&id| id.into()).cycle().take(at_once).collect();
            self.each(&query, &values, &mut visit)
        })
    }
}
