//! The rows that sum up each day's jobs.

use jiff::civil::Date;
use zzz_core::summary::{Dimension, Key, MAX_VALUES_IN_DAY, Summary};

use super::rows::{check_filing, seal, unseal};
use super::{Row, Session, Value, values};
use crate::ledger::Result;

pub fn day(day: Date) -> i64 {
    i64::from(day.year()) * 10_000 + i64::from(day.month()) * 100 + i64::from(day.day())
}

fn columns(key: &Key) -> [Value<'_>; 4] {
    *values![key.dimension as i64, day(key.day), &key.queue, key.value.as_deref().unwrap_or_default()]
}

/// From a row that ends in all the columns of `summaries`.
pub fn row(row: &dyn Row) -> Result<(Key, Summary)> {
    let (key, summary) = unseal(row, "a summary")?;
    check_filing(row, &columns(&key), format_args!("a summary"))?;
    Ok((key, summary))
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
        self.each(query, values![of as i64, day(since)], |found| row(found).map(|(key, summary)| visit(&key, &summary)))
    }

    pub(super) fn store_summary(&self, key: Key, mut summary: Summary) -> Result<()> {
        let [dimension, day, queue, value] = columns(&key);
        let query = "SELECT * FROM summaries INDEXED BY summaries_by_key
            WHERE dimension = ? AND day = ? AND queue = ? AND value = ?";
        let count = "SELECT count(*) FROM summaries INDEXED BY summaries_by_key WHERE dimension = ? AND day = ?";
        match self.first(query, &[dimension, day, queue, value], row)? {
            Some((_, stored)) => summary.add(&stored),
            None if key.value.is_some() && self.number(count, &[dimension, day])? >= MAX_VALUES_IN_DAY => {
                return self.store_summary(Key { value: None, ..key }, summary);
            }
            None => {}
        }
        let (record, checksum) = seal(&(&key, summary))?;
        let statement = "INSERT INTO summaries VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (dimension, day, queue, value) DO UPDATE SET record = ?5, checksum = ?6";
        self.run(statement, values![dimension, day, queue, value, &record, checksum])
    }
}
