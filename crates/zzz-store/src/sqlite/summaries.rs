//! The rows that sum up each day's jobs.

use jiff::civil::Date;
use rusqlite::Row;
use zzz_core::summary::{Dimension, Key, MAX_VALUES_IN_DAY, Summary};

use super::rows::{self, seal, unseal};
use super::write::Session;
use crate::ledger::{Error, Result};

pub fn day(day: Date) -> i64 {
    i64::from(day.year()) * 10_000 + i64::from(day.month()) * 100 + i64::from(day.day())
}

fn columns(key: &Key) -> (i64, i64, &str, &str) {
    (key.dimension as i64, day(key.day), &key.queue, key.value.as_deref().unwrap_or_default())
}

/// From a row that ends in all the columns of `summaries`.
pub fn row(row: &Row<'_>) -> Result<(Key, Summary)> {
    let ((key, summary), first) = (unseal(row, "a summary")?, row.as_ref().column_count() - 6);
    let (queue, value): (String, String) = (rows::get(row, first + 2)?, rows::get(row, first + 3)?);
    match columns(&key) == (rows::get(row, first)?, rows::get(row, first + 1)?, &*queue, &*value) {
        true => Ok((key, summary)),
        false => Err(Error::Damaged("a summary is filed under values that are not its own".into())),
    }
}

impl Session<'_> {
    pub(super) fn stored_summaries(
        &self,
        of: Dimension,
        since: Date,
        visit: &mut dyn FnMut(&Key, &Summary),
    ) -> Result<()> {
        let query =
            "SELECT * FROM summaries INDEXED BY summaries_by_key WHERE dimension = ? AND day >= ? ORDER BY day DESC";
        self.each(query, [of as i64, day(since)], |found| row(found).map(|(key, summary)| visit(&key, &summary)))
    }

    pub(super) fn store_summary(&self, key: Key, mut summary: Summary) -> Result<()> {
        let query = "SELECT rowid, * FROM summaries INDEXED BY summaries_by_key
            WHERE dimension = ? AND day = ? AND queue = ? AND value = ?";
        if let Some((place, (_, stored))) =
            self.first(query, columns(&key), |it| Ok((rows::get::<i64>(it, 0)?, row(it)?)))?
        {
            summary.add(&stored);
            let (record, checksum) = seal(&(&key, summary))?;
            let statement = "UPDATE summaries SET record = ?, checksum = ? WHERE rowid = ?";
            return self.run(statement, (record, checksum, place)).map(drop);
        }
        let (dimension, day, queue, value) = columns(&key);
        let query = "SELECT count(*) FROM summaries INDEXED BY summaries_by_key WHERE dimension = ? AND day = ?";
        let count = self.first(query, [dimension, day], |row| rows::get::<i64>(row, 0))?.unwrap_or(0) as u64;
        if key.value.is_some() && count >= MAX_VALUES_IN_DAY {
            return self.store_summary(Key { value: None, ..key }, summary);
        }
        let (record, checksum) = seal(&(&key, summary))?;
        let statement = "INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?)";
        self.run(statement, (dimension, day, queue, value, record, checksum)).map(drop)
    }
}
