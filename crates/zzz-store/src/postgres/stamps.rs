//! Finding out whether a commit was made, when the connection was lost before its answer came.
//!
//! Each commit leaves its writer's stamp. Whoever has the turn to write knows that the earlier transaction is over, one
//! way or the other, and can read which. PostgreSQL's own transaction ids would not do: a crash can give one out again.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::database::Connection;
use super::{Address, HEAD, take_turn};
use crate::durable;
use crate::ledger::{Error, Result};
use crate::sql::{Database, values};

/// How long a client is kept waiting for a server that may be restarting.
const PERSISTENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(200);
const KEPT_MICROS: i64 = 24 * 3600 * 1_000_000;

pub struct Stamps {
    address: Address,
    writer: i64,
    last: Cell<u64>,
}

impl Stamps {
    pub fn new(address: &Address) -> Result<Self> {
        Ok(Self { address: address.clone(), writer: durable::random()? as i64, last: Cell::new(0) })
    }

    pub fn stamp(&self, connection: &Connection) -> Result<()> {
        if self.last.replace(self.last.get() + 1) == 0 {
            connection.run("DELETE FROM stamps WHERE at < NOW() - ?", values![KEPT_MICROS])?;
        }
        let statement =
            "INSERT INTO stamps VALUES (?1, ?2, NOW()) ON CONFLICT (writer) DO UPDATE SET stamp = ?2, at = NOW()";
        connection.run(statement, values![self.writer, self.last.get()])
    }

    /// Of the last stamp's commit. If that was not made, the error is the `loss` itself.
    pub fn settle(&self, loss: Error) -> Result<()> {
        let began = Instant::now();
        loop {
            match self.confirm() {
                Ok(was_made) => return if was_made { Ok(()) } else { Err(loss) },
                Err(Error::Unavailable(_)) if began.elapsed() < PERSISTENCE => std::thread::sleep(PAUSE),
                Err(Error::Unavailable(why)) => return Err(Error::InDoubt(why)),
                Err(other) => return Err(Error::InDoubt(other.to_string())),
            }
        }
    }

    /// A commit can be seen here while a synchronous standby still lacks it. A later one returns only once the standby
    /// has both.
    fn confirm(&self) -> Result<bool> {
        let connection = Connection::to(&self.address, PERSISTENCE, None)?;
        connection.begin(&take_turn(HEAD, PERSISTENCE))?;
        let statement = "UPDATE stamps SET at = NOW() WHERE writer = ? AND stamp = ?";
        let was_made = connection.change(statement, values![self.writer, self.last.get()])? > 0;
        connection.script("COMMIT").map(|()| was_made)
    }
}
