//! The shared ledger: the same tables in one schema of a PostgreSQL database.
//!
//! Writers take turns under an advisory lock, so each sees the ledger as if it were the only one. Readers wait for
//! nobody. A connection that is lost is made again when a transaction begins, and never inside one.

mod address;
mod database;
mod dialect;
mod link;
mod passfile;

use std::time::Duration;

use zzz_core::id::JobId;

pub use address::{Address, BadAddress};

use crate::ledger::{Error, Ledger, Result, Snapshot, Transaction};
use crate::sql::{APPLICATION_ID, FORMAT, Session, values};
use database::Connection;

const SCHEMA: &str = include_str!("schema.sql");
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";
const PATIENCE_WITH_INSTALLING: Duration = Duration::from_secs(30);

/// Every query has an index that gives its rows in order. The planner must not be talked out of using it by the
/// statistics of a queue that was empty a moment ago. And whatever the server's default, a commit is synced.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Postgres {
    address: Address,
    patience: Duration,
    connection: Connection,
}

impl Postgres {
    /// Opens the ledger in the address's schema, or makes one if that is absent or empty.
    ///
    /// The server ends a transaction of this writer that has said nothing for `patience`. Otherwise one that is frozen
    /// or cut off would keep the others from their turn.
    pub fn open(address: &Address, patience: Duration) -> Result<Self> {
        let mut ledger = Self::connect(address, patience)?;
        ledger.install()?;
        ledger.session(BEGIN_READING)?.reached()?;
        Ok(ledger)
    }

    fn connect(address: &Address, patience: Duration) -> Result<Self> {
        let connection = Connection::to(address)?;
        connection.script(&format!("SET search_path = {}; {SETTINGS}", address.quoted_schema()))?;
        Ok(Self { address: address.clone(), patience, connection })
    }

    /// Under a lock that needs no schema, so that of several that start together one makes it and the rest find it.
    fn install(&self) -> Result<()> {
        let (connection, schema) = (&self.connection, self.address.schema());
        connection.begin(&take_turn("0", PATIENCE_WITH_INSTALLING))?;
        let session = Session::new(connection, None)?;
        // `IF NOT EXISTS` would ask for the right to make one, even where an administrator has done so.
        if session.number("SELECT count(*) FROM pg_namespace WHERE nspname = ?", values![schema])? == 0 {
            connection.script(&format!("CREATE SCHEMA {}", self.address.quoted_schema()))?;
        }
        let query = "SELECT CAST(relname AS TEXT) FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE nspname = ?";
        let tables = session.all(query, values![schema], |row| row.text(0).map(String::from))?;
        if tables.is_empty() {
            connection.script(&format!("{SCHEMA} INSERT INTO format VALUES ({FORMAT})"))?;
            return session.found(JobId(0));
        }
        let is_ours = tables.iter().any(|table| table == "format");
        match is_ours.then(|| session.number("SELECT version FROM format", &[])).transpose()?.map(u32::try_from) {
            Some(Ok(FORMAT)) => Ok(()),
            Some(Ok(found)) if found > FORMAT => Err(Error::Newer { found, known: FORMAT }),
            Some(_) => Err(Error::Damaged("its format is not stated".into())),
            None => Err(Error::Unavailable(format!(
                "the schema {schema} holds something else; name another by adding schema=NAME to the URL"
            ))),
        }
    }

    fn session(&mut self, begin: &str) -> Result<Session<'_>> {
        // The loss may be old, and only now come to light. Nothing has been done yet, so nothing is done twice.
        if let Err(error) = self.connection.begin(begin) {
            if self.connection.is_alive() {
                return Err(error);
            }
            *self = Self::connect(&self.address, self.patience)?;
            self.connection.begin(begin)?;
        }
        Session::new(&self.connection, None)
    }
}

/// At a stricter level of isolation, it would see the ledger as it was before its turn came. A client that is frozen
/// either says nothing or stops reading, so there is a timeout for each. Waiting ends before the link gives up, or the
/// server would keep a place in the queue for each connection that has gone.
fn take_turn(lock: &str, patience: Duration) -> String {
    let (patience, wait) = (patience.as_millis().clamp(1, i32::MAX as u128), (link::LONGEST_SILENCE / 2).as_millis());
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {wait};
         SET LOCAL idle_in_transaction_session_timeout = {patience}; SET LOCAL tcp_user_timeout = {patience};
         SELECT pg_advisory_xact_lock({APPLICATION_ID}, {lock})"
    )
}

impl Ledger for Postgres {
    fn read(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.session(BEGIN_READING)?))
    }

    fn write(&mut self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(self.session(&take_turn("'head'::regclass::oid::integer", self.patience))?))
    }

    fn reader(&self) -> Result<Box<dyn Ledger>> {
        Ok(Box::new(Self::connect(&self.address, self.patience)?))
    }

    /// The server does its own upkeep.
    fn tidy(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
