//! Runs the ledger's statements on SQLite, in whose dialect they are written but for two words.

use std::borrow::Cow;

use rusqlite::types::Assign;
use rusqlite::{Connection, ToSql, params_from_iter};

use crate::ledger::{Error, Result};
use crate::sql::{Database, Row, Value};

fn translate(statement: &str) -> Cow<'_, str> {
    match statement.contains("NOW()") {
        true => statement.replace("NOW()", "CAST(unixepoch('subsec') * 1000000 AS INTEGER)").into(),
        false => statement.trim_end_matches("SKIP LOCKED").into(),
    }
}

impl Database for Connection {
    fn each(&self, query: &str, values: &[Value<'_>], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare_cached(&translate(query))?;
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn change(&self, statement: &str, values: &[Value<'_>]) -> Result<u64> {
        Ok(self.prepare_cached(&translate(statement))?.execute(params_from_iter(values))? as u64)
    }

    fn changes(&self) -> Result<u64> {
        Ok(self.total_changes())
    }

    fn commit(&self) -> Result<()> {
        // One whose sync has failed is in the log still, and counts if a crash comes before the next.
        self.run("COMMIT", &[])
            .map_err(|error| if let Error::Unavailable(why) = error { Error::InDoubt(why) } else { error })
    }

    fn roll_back(&self) {
        if !self.is_autocommit() {
            let _ = self.run("ROLLBACK", &[]);
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(number) => number.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Blob(bytes) => bytes.to_sql(place),
        }
    }
}

/// Not by `Row::get`, which panics when the value is of another type and the column's name is damaged too.
impl Row for rusqlite::Row<'_> {
    fn width(&self) -> usize {
        self.as_ref().column_count()
    }

    fn integer_or_null(&self, column: usize) -> Option<Option<i64>> {
        self.get_ref(column).ok()?.as_i64_or_null().ok()
    }

    fn text_or_null(&self, column: usize) -> Option<Option<&str>> {
        self.get_ref(column).ok()?.as_str_or_null().ok()
    }

    fn bytes(&self, column: usize) -> Option<&[u8]> {
        self.get_ref(column).ok()?.as_blob().ok()
    }
}
