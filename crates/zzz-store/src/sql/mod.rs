//! The ledger as tables, written once for both databases.
//!
//! Statements are in the SQL that SQLite and PostgreSQL share, with SQLite's `?` for parameters and three of its hints:
//! `INDEXED BY`, `CROSS JOIN … ON` and `OR ROLLBACK`. `NOW()` is the database's clock in microseconds, and `SKIP LOCKED`
//! locks the rows that are read, where rows can be locked. They assume that writers take turns, which the driver sees to.

mod ahead;
mod blocks;
mod claim;
mod filters;
mod nodes;
mod read;
pub mod rows;
mod session;
mod statements;
pub mod summaries;
mod value;
mod verify;
mod write;

pub use session::{Session, WriterState};
pub(crate) use value::values;
pub use value::{Row, Value};
pub use verify::Census;

use crate::ledger::{Error, Result};

/// Of the tables and the records in them.
pub const FORMAT: u32 = 1;
/// Tells what is zzz's from what is another program's.
pub const APPLICATION_ID: u32 = u32::from_be_bytes(*b"zzzq");

/// A connection on which a transaction has begun.
pub trait Database {
    fn each(&self, query: &str, values: &[Value<'_>], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()>;

    /// The same for a query that may give more rows than fit in memory.
    fn scan(&self, query: &str, visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        self.each(query, &[], visit)
    }

    /// Gives how many rows it has changed.
    fn change(&self, statement: &str, values: &[Value<'_>]) -> Result<u64>;

    /// It may be sent together with a later call, which then fails in its place.
    fn run(&self, statement: &str, values: &[Value<'_>]) -> Result<()> {
        self.change(statement, values).map(drop)
    }

    /// Likewise, but it must change a row.
    fn hit(&self, statement: &str, values: &[Value<'_>], otherwise: Error) -> Result<()> {
        if self.change(statement, values)? > 0 { Ok(()) } else { Err(otherwise) }
    }

    /// As `run`, or as `hit` with `otherwise`, for a plain `INSERT` or `UPDATE` of the one row whose key is its first value.
    /// Such statements may be done in another order among themselves, so that many like ones can go as one.
    fn gather(&self, statement: &'static str, values: &[Value<'_>], otherwise: Option<Error>) -> Result<()> {
        match otherwise {
            Some(otherwise) => self.hit(statement, values, otherwise),
            None => self.run(statement, values),
        }
    }

    /// A database with one writer has nobody to tell.
    fn announce(&self, _news: &str) -> Result<()> {
        Ok(())
    }

    /// Rises whenever a row is changed.
    fn changes(&self) -> Result<u64>;

    fn commit(&self) -> Result<()>;

    /// Does nothing after a commit.
    fn roll_back(&self);
}
