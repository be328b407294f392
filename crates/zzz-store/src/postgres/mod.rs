//! The shared ledger: the same tables in one schema of a PostgreSQL database.
//!
//! Writers take turns under an advisory lock, so each sees the ledger as if it were the only one. Readers wait for
//! nobody. A connection that is lost is made again when a transaction begins, and never inside one.

mod address;
mod database;
mod dialect;
mod gathering;
mod link;
mod passfile;
mod stamps;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use zzz_core::id::JobId;
use zzz_core::node::NodeId;

pub use address::{Address, BadAddress};

use crate::durable;
use crate::ledger::{Error, Ledger, Listener, Renewal, Result, Snapshot, Transaction};
use crate::mark::{Mark, SignedMark};
use crate::sql::{APPLICATION_ID, FORMAT, Session, WriterState, values};
use database::Connection;

const SCHEMA: &str = include_str!("schema.sql");
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";
const PATIENCE_WITH_INSTALLING: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// Names the writers' lock, apart from that of any other schema.
const HEAD: &str = "'head'::regclass::oid::integer";

pub struct Postgres {
    address: Address,
    patience: Duration,
    connection: Connection,
    listener: Option<Listener>,
    writer: Option<WriterState>,
    mark: Option<Arc<Mutex<SignedMark>>>,
}

impl Postgres {
    /// Opens the ledger in the address's schema, or makes one if that is absent or empty.
    ///
    /// The server ends a transaction of this writer that has said nothing for `patience`. Otherwise one that is frozen
    /// or cut off would keep the others from their turn.
    pub fn open(address: &Address, patience: Duration) -> Result<Self> {
        let mut ledger = Self::connect(address, patience)?;
        ledger.install()?;
        ledger.reading()?.reached()?;
        Ok(ledger)
    }

    /// Keeps a [mark](crate::mark) in this file, and from now on refuses a ledger that is behind it, as one is after a
    /// failover to a replica that had not caught up. So do its readers, since what they miss would be cleared away.
    pub fn keep_mark(&mut self, file: &Path, scratch: &Path) -> Result<()> {
        let mark = match SignedMark::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let mark = Mark { commits: 0, ..self.reading()?.reached()? };
                let mark = SignedMark { mark, signature: durable::random()? };
                durable::replace(file, mark.text().as_bytes(), scratch).map(|()| mark)?
            }
            mark => mark.map_err(|_| {
                Error::Damaged("this home's mark does not read, so it cannot be shown to be whole".into())
            })?,
        };
        self.mark = Some(Arc::new(mark.into()));
        self.writer.insert(WriterState::new(File::options().write(true).open(file)?)).signed = self.mark.clone();
        self.reading().map(drop)
    }

    /// Take it before a transaction begins, or this home's next commit may seem to be missing.
    fn mark(&self) -> Option<SignedMark> {
        self.mark.as_ref().map(|mark| *mark.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn connect(address: &Address, patience: Duration) -> Result<Self> {
        let connection = Connection::to(address, LONGEST_SILENCE, None)?;
        Ok(Self { address: address.clone(), patience, connection, listener: None, writer: None, mark: None })
    }

    /// Under a lock that needs no schema, so that of several that start together one makes it and the rest find it.
    fn install(&self) -> Result<()> {
        let (connection, schema) = (&self.connection, self.address.schema());
        connection.begin(&take_turn("0", PATIENCE_WITH_INSTALLING))?;
        let session = Session::new(connection, None)?;
        let encoding =
            session.all("SELECT current_setting('server_encoding')", &[], |row| row.text(0).map(String::from));
        // Any other refuses some characters, and one of those would fail every batch that it is in.
        if let Some(encoding) = encoding?.iter().find(|it| !["UTF8", "SQL_ASCII"].contains(&it.as_str())) {
            return Err(Error::Unavailable(format!(
                "the database's encoding is {encoding}; make one with `createdb --encoding UTF8 --locale C --template template0`"
            )));
        }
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
            Some(Ok(FORMAT)) if session.number("SELECT has_moved FROM format", &[])? == 0 => Ok(()),
            Some(Ok(FORMAT)) => Err(Error::Unavailable(format!(
                "`zzz ledger copy` has moved it out of the schema {schema}; drop that, or add schema=NAME to the URL"
            ))),
            Some(Ok(found)) if found > FORMAT => Err(Error::Newer { found, known: FORMAT }),
            Some(_) => Err(Error::Damaged("its format is not stated".into())),
            None => Err(Error::Unavailable(format!(
                "the schema {schema} holds something else; name another by adding schema=NAME to the URL"
            ))),
        }
    }

    pub(crate) fn reading(&mut self) -> Result<Session<'_>> {
        let mark = self.mark();
        self.persist(|connection| connection.begin(BEGIN_READING))?;
        let mut session = Session::new(&self.connection, None)?;
        mark.map_or(Ok(()), |mark| session.check(mark)).map(|()| session)
    }

    pub(crate) fn writing(&mut self) -> Result<Session<'_>> {
        let (begin, mark) = (take_turn(HEAD, self.patience), self.mark());
        self.persist(|connection| connection.begin(&begin))?;
        self.writer.iter_mut().for_each(WriterState::forget);
        let mut session = Session::new(&self.connection, self.writer.as_mut())?;
        session.preload()?;
        mark.map_or(Ok(()), |mark| session.check(mark)).map(|()| session)
    }

    /// For a first step that is safe to take twice. The loss of the connection may be old, and only now come to light.
    fn persist<T>(&mut self, step: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        match step(&self.connection) {
            Err(_) if !self.connection.link.is_alive() => self.reconnect().and_then(|()| step(&self.connection)),
            result => result,
        }
    }

    fn reconnect(&mut self) -> Result<()> {
        self.connection = Connection::to(&self.address, self.connection.link.silence, self.listener.clone())?;
        Ok(())
    }
}

/// At a stricter level of isolation, it would see the ledger as it was before its turn came. A client that is frozen
/// either says nothing or stops reading, so there is a timeout for each. Waiting ends before the link gives up, or the
/// server would keep a place in the queue for each connection that has gone.
fn take_turn(lock: &str, patience: Duration) -> String {
    let (patience, wait) = (patience.as_millis().clamp(1, i32::MAX as u128), (LONGEST_SILENCE / 2).as_millis());
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {wait};
         SET LOCAL idle_in_transaction_session_timeout = {patience}; SET LOCAL tcp_user_timeout = {patience};
         SELECT pg_advisory_xact_lock({APPLICATION_ID}, {lock})"
    )
}

impl Ledger for Postgres {
    fn read(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.reading()?))
    }

    fn write(&mut self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(self.writing()?))
    }

    fn reader(&self) -> Result<Box<dyn Ledger>> {
        Ok(Box::new(Self { mark: self.mark.clone(), ..Self::connect(&self.address, self.patience)? }))
    }

    /// An answer that comes late is of little use, and another connection may do better.
    fn renew(&mut self, node: NodeId, holder: u64, length: Duration) -> Result<Option<Renewal>> {
        self.connection.link.silence = (length / 3).clamp(Duration::from_secs(1), LONGEST_SILENCE);
        self.persist(|connection| Session::new(connection, None)?.renew(node, holder, length))
    }

    fn listen(&mut self, listener: Listener) -> Result<()> {
        self.listener = Some(listener);
        self.reconnect()
    }

    /// The server does its own upkeep.
    fn tidy(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
