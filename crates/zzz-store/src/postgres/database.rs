//! Runs the ledger's statements on PostgreSQL. Those whose answer nobody needs wait, and share a round trip with the
//! next that is answered.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use futures_util::stream::FuturesOrdered;
use futures_util::{StreamExt, TryStreamExt};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

use super::gathering::Gathering;
use super::link::Link;
use super::stamps::Stamps;
use super::{Address, dialect};
use crate::ledger::{Error, Listener, Result};
use crate::sql::{Database, Row, Value, values};

const MOST_UNSENT: usize = 128;
const ROWS_IN_FETCH: usize = 500;

/// Every query has an index that gives its rows in order. The planner must not be talked out of using it by the
/// statistics of a queue that was empty a moment ago.
///
/// Whatever the server's default is or becomes, a commit is synced, on its standbys too. And only a keep-alive ends the
/// turn of a writer that is cut off in the middle of a statement.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
    SELECT set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)";

pub struct Connection {
    pub link: Link,
    prepared: RefCell<HashMap<String, Statement>>,
    unsent: RefCell<Vec<Call>>,
    /// These come after all that is unsent.
    gathered: RefCell<Vec<Gathering>>,
    changes: Cell<u64>,
    is_in_transaction: Cell<bool>,
    /// What has spoilt the transaction. PostgreSQL would answer `COMMIT` by rolling back, with no error.
    failure: RefCell<Option<Error>>,
    stamps: Stamps,
}

struct Call {
    statement: Statement,
    values: Vec<Box<dyn ToSql + Send + Sync>>,
    /// For each row that it must change, what is wrong if it does not.
    musts: Vec<Error>,
}

#[derive(Default)]
struct Answer {
    rows: Vec<tokio_postgres::Row>,
    changed: u64,
}

impl Answer {
    fn missed(&self, musts: Vec<Error>) -> Option<Error> {
        let is_hit = |place| self.rows.iter().any(|row| row.try_get(0).is_ok_and(|it: i64| it == place));
        let are_all_hit = self.changed >= musts.len() as u64;
        (1..).zip(musts).find(|&(place, _)| !are_all_hit && !is_hit(place)).map(|(_, missed)| missed)
    }
}

impl Connection {
    pub fn to(address: &Address, silence: Duration, listener: Option<Listener>) -> Result<Self> {
        let listen = listener.as_ref().map(|_| format!("; LISTEN {}", address.quoted_schema()));
        let connection = Self {
            link: Link::to(address, silence, listener)?,
            stamps: Stamps::new(address)?,
            prepared: RefCell::default(),
            unsent: RefCell::default(),
            gathered: RefCell::default(),
            changes: Cell::new(0),
            is_in_transaction: Cell::new(false),
            failure: RefCell::default(),
        };
        connection.script(&format!(
            "SET search_path = {}; {SETTINGS}{}",
            address.quoted_schema(),
            listen.unwrap_or_default()
        ))?;
        Ok(connection)
    }

    pub fn begin(&self, script: &str) -> Result<()> {
        self.is_in_transaction.set(true);
        self.script(script).inspect_err(|_| self.roll_back())
    }

    /// Several statements in PostgreSQL's own dialect, without parameters.
    pub fn script(&self, script: &str) -> Result<()> {
        self.send()?;
        let script = script.to_owned();
        self.link.call(|client| async move { client.batch_execute(&script).await })
    }

    fn heed<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.failure.borrow_mut().get_or_insert(error).clone())
    }

    fn prepare(&self, text: &str, types: impl Iterator<Item = Type>) -> Result<Statement> {
        if let Some(statement) = self.prepared.borrow().get(text) {
            return Ok(statement.clone());
        }
        let translated = dialect::translate(text);
        let types: Vec<_> = types.collect();
        let statement =
            self.heed(self.link.call(|client| async move { client.prepare_typed(&translated, &types).await }))?;
        self.prepared.borrow_mut().insert(text.into(), statement.clone());
        Ok(statement)
    }

    fn enqueue(&self, text: &str, values: &[Value<'_>], otherwise: Option<Error>) -> Result<()> {
        self.enqueue_gathered()?;
        let statement = self.prepare(text, values.iter().map(type_of))?;
        // A call that could not be encoded would be left out, and the `COMMIT` behind it sent all the same.
        assert!(statement.params().iter().cloned().eq(values.iter().map(type_of)), "wrong values for {text}");
        let values = values.iter().map(|&value| -> Box<dyn ToSql + Send + Sync> {
            match value {
                Value::Integer(number) => Box::new(number),
                Value::Text(text) => Box::new(text.map(String::from)),
                Value::Blob(bytes) => Box::new(bytes.to_vec()),
            }
        });
        self.unsent.borrow_mut().push(Call {
            statement,
            values: values.collect(),
            musts: otherwise.into_iter().collect(),
        });
        Ok(())
    }

    fn enqueue_gathered(&self) -> Result<()> {
        for mut gathering in self.gathered.take() {
            let (types, values) = gathering.take_arrays();
            let statement = self.prepare(&dialect::for_many(gathering.statement, types.len()), types.into_iter())?;
            self.unsent.borrow_mut().push(Call { statement, values, musts: gathering.musts });
        }
        Ok(())
    }

    fn post(&self, text: &str, values: &[Value<'_>], otherwise: Option<Error>) -> Result<()> {
        self.enqueue(text, values, otherwise)?;
        let is_full = self.unsent.borrow().len() >= MOST_UNSENT;
        if is_full { self.send().map(drop) } else { Ok(()) }
    }

    /// Gives the answer to the last.
    fn send(&self) -> Result<Answer> {
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        self.enqueue_gathered()?;
        let mut calls = self.unsent.take();
        if calls.is_empty() {
            return Ok(Answer::default());
        }
        let musts: Vec<_> = calls.iter_mut().map(|call| std::mem::take(&mut call.musts)).collect();
        // Each goes out when it is first polled, which is in this order.
        let answers = self.link.call(|client| async move {
            let mut answers: FuturesOrdered<_> = calls.into_iter().map(|call| call.make(&client)).collect();
            let (mut last, mut changed) = (Answer::default(), 0);
            for must in musts {
                last = answers.next().await.transpose()?.unwrap_or_default();
                changed += last.changed;
                // What comes after a miss may fail because of it.
                if let Some(missed) = last.missed(must) {
                    return Ok(Err(missed));
                }
            }
            Ok(Ok((last, changed)))
        });
        let (last, changed) = self.heed(answers.flatten())?;
        self.changes.update(|changes| changes + changed);
        Ok(last)
    }
}

fn type_of(value: &Value<'_>) -> Type {
    match value {
        Value::Integer(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Blob(_) => Type::BYTEA,
    }
}

impl Call {
    async fn make(self, client: &Client) -> Result<Answer, tokio_postgres::Error> {
        match self.statement.columns() {
            [] => Ok(Answer { changed: client.execute_raw(&self.statement, self.values).await?, rows: Vec::new() }),
            [first, ..] => {
                let rows: Vec<_> = client.query_raw(&self.statement, self.values).await?.try_collect().await?;
                // Only a gathered `UPDATE` has such a column.
                Ok(Answer { changed: if first.name() == "place" { rows.len() as u64 } else { 0 }, rows })
            }
        }
    }
}

impl Database for Connection {
    fn each(&self, query: &str, values: &[Value<'_>], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        self.enqueue(query, values, None)?;
        self.send()?.rows.iter().try_for_each(|row| visit(row))
    }

    fn scan(&self, query: &str, visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        self.script(&format!("DECLARE scan CURSOR FOR {query}"))?;
        loop {
            let fetch = format!("FETCH {ROWS_IN_FETCH} FROM scan");
            let rows = self.heed(self.link.call(|client| async move { client.query(&fetch, &[]).await }))?;
            rows.iter().try_for_each(|row| visit(row))?;
            if rows.len() < ROWS_IN_FETCH {
                return self.script("CLOSE scan");
            }
        }
    }

    fn change(&self, statement: &str, values: &[Value<'_>]) -> Result<u64> {
        self.enqueue(statement, values, None)?;
        Ok(self.send()?.changed)
    }

    fn run(&self, statement: &str, values: &[Value<'_>]) -> Result<()> {
        self.post(statement, values, None)
    }

    fn hit(&self, statement: &str, values: &[Value<'_>], otherwise: Error) -> Result<()> {
        self.post(statement, values, Some(otherwise))
    }

    fn gather(&self, statement: &'static str, values: &[Value<'_>], otherwise: Option<Error>) -> Result<()> {
        if self.gathered.borrow().iter().any(|it| it.statement == statement && !it.has_room_for(values)) {
            self.send()?;
        }
        let mut gathered = self.gathered.borrow_mut();
        let place = gathered.iter().position(|it| it.statement == statement).unwrap_or_else(|| {
            gathered.push(Gathering::new(statement, values));
            gathered.len() - 1
        });
        gathered[place].add(values, otherwise);
        Ok(())
    }

    fn announce(&self, news: &str) -> Result<()> {
        self.run("SELECT 1 FROM pg_notify(CAST(current_schema() AS TEXT), ?)", values![news])
    }

    fn changes(&self) -> Result<u64> {
        self.send().map(|_| self.changes.get())
    }

    fn commit(&self) -> Result<()> {
        // Apart from the `COMMIT`, which would go ahead whatever they had changed.
        self.stamps.stamp(self).and_then(|()| self.send())?;
        match self.change("COMMIT", &[]) {
            Err(error) if !self.link.is_alive() => self.stamps.settle(error),
            answer => answer.map(|_| self.is_in_transaction.set(false)),
        }
    }

    fn roll_back(&self) {
        self.unsent.take();
        self.gathered.take();
        self.failure.take();
        if self.is_in_transaction.replace(false) {
            let _ = self.script("ROLLBACK");
        }
    }
}

impl Row for tokio_postgres::Row {
    fn width(&self) -> usize {
        self.len()
    }

    fn integer_or_null(&self, column: usize) -> Option<Option<i64>> {
        self.try_get(column).ok()
    }

    fn text_or_null(&self, column: usize) -> Option<Option<&str>> {
        self.try_get(column).ok()
    }

    fn bytes(&self, column: usize) -> Option<&[u8]> {
        self.try_get(column).ok()
    }
}
