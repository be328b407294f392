//! A connection to the server, for a caller that blocks.
//!
//! It has a thread of its own, since the caller's may be driving another runtime. Once anything has gone wrong with the
//! connection itself, it is dead for good.

use std::error::Error as _;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::{AbortHandle, Abortable};
use tokio::runtime::{Builder, Handle};
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::error::{Severity, SqlState};

use super::Address;
use crate::ledger::{Error, Result};

/// A server that has not answered after this long is taken to be gone.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub struct Link {
    client: Arc<Client>,
    runtime: Handle,
    end: AbortHandle,
}

impl Link {
    pub fn to(address: &Address) -> Result<Self> {
        let (config, tls) = (address.config().clone(), address.tls()?);
        let ((end, ending), (reply, answer)) = (AbortHandle::new_pair(), mpsc::channel());
        let serve = move || {
            let runtime = match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(reply.send(Err(error.into()))),
            };
            match runtime.block_on(async { timeout(LONGEST_SILENCE, config.connect(tls)).await }) {
                Ok(Ok((client, connection))) => {
                    let _ = reply.send(Ok(Self { client: client.into(), runtime: runtime.handle().clone(), end }));
                    let _ = runtime.block_on(Abortable::new(connection, ending));
                }
                Ok(Err(error)) => _ = reply.send(Err(error.into())),
                Err(_) => _ = reply.send(Err(silent())),
            }
        };
        std::thread::Builder::new().name("postgres".into()).spawn(serve)?;
        answer.recv().unwrap_or_else(|_| Err(lost()))
    }

    pub fn is_alive(&self) -> bool {
        !self.end.is_aborted()
    }

    pub fn call<T, F>(&self, work: impl FnOnce(Arc<Client>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, tokio_postgres::Error>> + Send + 'static,
    {
        let (work, (reply, answer)) = (work(Arc::clone(&self.client)), mpsc::channel());
        // A runtime that has ended drops the task, and with it `reply`.
        self.runtime.spawn(async move { _ = reply.send(work.await) });
        let error = match answer.recv_timeout(LONGEST_SILENCE) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error)) => {
                return Err(error.into());
            }
            Ok(Err(error)) => error.into(),
            Err(mpsc::RecvTimeoutError::Timeout) => silent(),
            Err(mpsc::RecvTimeoutError::Disconnected) => lost(),
        };
        self.end.abort();
        Err(error)
    }
}

fn lost() -> Error {
    Error::Unavailable("the connection to PostgreSQL was lost".into())
}

fn silent() -> Error {
    Error::Unavailable(format!("PostgreSQL has not answered for {} seconds", LONGEST_SILENCE.as_secs()))
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        // Every statement and every value here is zzz's own, so one that does not fit the tables blames the tables.
        const DAMAGE: [SqlState; 6] = [
            SqlState::DATA_CORRUPTED,
            SqlState::INDEX_CORRUPTED,
            SqlState::UNDEFINED_TABLE,
            SqlState::UNDEFINED_COLUMN,
            SqlState::UNIQUE_VIOLATION,
            SqlState::EXCLUSION_VIOLATION,
        ];
        match (error.as_db_error(), error.source()) {
            (Some(said), _) if *said.code() == SqlState::DISK_FULL => Self::Full,
            (Some(said), _) if DAMAGE.contains(said.code()) => {
                Self::Damaged(format!("PostgreSQL says: {}", said.message()))
            }
            (Some(said), _) => Self::Unavailable(format!("PostgreSQL says: {}", said.message())),
            (None, Some(cause)) => Self::Unavailable(format!("{error}: {cause}")),
            (None, None) => Self::Unavailable(error.to_string()),
        }
    }
}
