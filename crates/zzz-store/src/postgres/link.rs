//! A connection to the server, for a caller that blocks.
//!
//! It has a thread of its own, since the caller's may be driving another runtime. Once anything has gone wrong with the
//! connection itself, it is dead for good.

use std::error::Error as _;
use std::future::poll_fn;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::{AbortHandle, Abortable};
use tokio::runtime::{Builder, Handle};
use tokio::time::timeout;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::{AsyncMessage, Client};
use zzz_core::units::About;

use super::Address;
use crate::ledger::{Error, Listener, Result};

pub struct Link {
    client: Arc<Client>,
    runtime: Handle,
    end: AbortHandle,
    /// A server that has not answered after this long is taken to be gone.
    pub silence: Duration,
}

impl Link {
    pub fn to(address: &Address, silence: Duration, listener: Option<Listener>) -> Result<Self> {
        let (config, tls) = (address.config(silence), address.tls()?);
        let ((end, ending), (reply, answer)) = (AbortHandle::new_pair(), mpsc::channel());
        let serve = move || {
            let runtime = match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(reply.send(Err(error.into()))),
            };
            match runtime.block_on(async { timeout(silence, config.connect(tls)).await }) {
                Ok(Ok((client, mut connection))) => {
                    let _ =
                        reply.send(Ok(Self { client: client.into(), runtime: runtime.handle().clone(), end, silence }));
                    let tell = |news: Option<&str>| listener.iter().for_each(|listener| listener(news));
                    let drive = async {
                        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                            if let AsyncMessage::Notification(notification) = message {
                                tell(Some(notification.payload()));
                            }
                        }
                    };
                    let _ = runtime.block_on(Abortable::new(drive, ending));
                    tell(None);
                }
                Ok(Err(error)) => _ = reply.send(Err(error.into())),
                Err(_) => _ = reply.send(Err(silent(silence))),
            }
        };
        std::thread::Builder::new().name("postgres".into()).spawn(serve)?;
        answer.recv().unwrap_or_else(|_| Err(lost())).map_err(|error| address.explain(error))
    }

    pub fn is_alive(&self) -> bool {
        !self.end.is_aborted()
    }

    pub fn call<T, F>(&self, work: impl FnOnce(Arc<Client>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, tokio_postgres::Error>> + Send + 'static,
    {
        if !self.is_alive() {
            return Err(lost());
        }
        let (work, (reply, answer)) = (work(Arc::clone(&self.client)), mpsc::channel());
        // A runtime that has ended drops the task, and with it `reply`.
        self.runtime.spawn(async move { _ = reply.send(work.await) });
        let error = match answer.recv_timeout(self.silence) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.as_db_error().is_some_and(spares_connection) => return Err(error.into()),
            Ok(Err(error)) => error.into(),
            Err(mpsc::RecvTimeoutError::Timeout) => silent(self.silence),
            Err(mpsc::RecvTimeoutError::Disconnected) => lost(),
        };
        self.end.abort();
        Err(error)
    }
}

/// After a failover, the same address may lead to a server that can be written.
fn spares_connection(error: &DbError) -> bool {
    error.parsed_severity() == Some(Severity::Error) && *error.code() != SqlState::READ_ONLY_SQL_TRANSACTION
}

fn lost() -> Error {
    Error::Unavailable("the connection to PostgreSQL was lost".into())
}

fn silent(silence: Duration) -> Error {
    Error::Unavailable(format!("PostgreSQL has not answered for {}", About(silence)))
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
