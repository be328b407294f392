//! The ledger as tables, written once for both databases.
//!
//! Statements are in the SQL that SQLite and PostgreSQL share, with SQLite's `?` for parameters and three of its hints:
//! `INDEXED BY`, `CROSS JOIN … ON` and `OR ROLLBACK`. They assume that writers take turns, which the driver sees to.

mod read;
pub mod rows;
pub mod summaries;
mod value;
mod write;

pub(crate) use value::values;
pub use value::{Row, Value};
pub use write::{Session, WriterState};

use crate::ledger::Result;

/// Of the tables and the records in them.
pub const FORMAT: u32 = 1;
/// Tells what is zzz's from what is another program's.
pub const APPLICATION_ID: u32 = u32::from_be_bytes(*b"zzzq");

/// A connection on which a transaction has begun.
pub trait Database {
    fn each(&self, query: &str, values: &[Value<'_>], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()>;

    /// Gives how many rows it has changed.
    fn change(&self, statement: &str, values: &[Value<'_>]) -> Result<u64>;

    /// It may be sent together with a later call, which then fails in its place.
    fn run(&self, statement: &str, values: &[Value<'_>]) -> Result<()> {
        self.change(statement, values).map(drop)
    }

    /// Rises whenever a row is changed.
    fn changes(&self) -> Result<u64>;

    fn commit(&self) -> Result<()>;

    /// Does nothing after a commit.
    fn roll_back(&self);
}
