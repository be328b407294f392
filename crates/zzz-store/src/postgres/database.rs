//! Runs the ledger's statements on PostgreSQL. Those whose answer nobody needs wait, and share a round trip with the
//! next that is answered.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

use super::link::Link;
use super::{Address, dialect};
use crate::ledger::{Error, Result};
use crate::sql::{Database, Row, Value};

const MOST_UNSENT: usize = 128;

pub struct Connection {
    link: Link,
    prepared: RefCell<HashMap<String, Statement>>,
    unsent: RefCell<Vec<Call>>,
    changes: Cell<u64>,
    is_in_transaction: Cell<bool>,
    /// What has spoilt the transaction. PostgreSQL would answer `COMMIT` by rolling back, with no error.
    failure: RefCell<Option<Error>>,
}

struct Call {
    statement: Statement,
    values: Vec<Box<dyn ToSql + Send + Sync>>,
}

#[derive(Default)]
struct Answer {
    rows: Vec<tokio_postgres::Row>,
    changed: u64,
}

impl Connection {
    pub fn to(address: &Address) -> Result<Self> {
        Ok(Self {
            link: Link::to(address)?,
            prepared: RefCell::default(),
            unsent: RefCell::default(),
            changes: Cell::new(0),
            is_in_transaction: Cell::new(false),
            failure: RefCell::default(),
        })
    }

    pub fn is_alive(&self) -> bool {
        self.link.is_alive()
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

    fn prepare(&self, text: &str, values: &[Value<'_>]) -> Result<Statement> {
        if let Some(statement) = self.prepared.borrow().get(text) {
            return Ok(statement.clone());
        }
        let translated = dialect::translate(text);
        let types: Vec<_> = values.iter().map(type_of).collect();
        let statement =
            self.heed(self.link.call(|client| async move { client.prepare_typed(&translated, &types).await }))?;
        self.prepared.borrow_mut().insert(text.into(), statement.clone());
        Ok(statement)
    }

    fn enqueue(&self, text: &str, values: &[Value<'_>]) -> Result<()> {
        let statement = self.prepare(text, values)?;
        // A call that could not be encoded would be left out, and the `COMMIT` behind it sent all the same.
        assert!(statement.params().iter().cloned().eq(values.iter().map(type_of)), "wrong values for {text}");
        let values = values.iter().map(|&value| -> Box<dyn ToSql + Send + Sync> {
            match value {
                Value::Integer(number) => Box::new(number),
                Value::Text(text) => Box::new(text.map(String::from)),
                Value::Blob(bytes) => Box::new(bytes.to_vec()),
            }
        });
        self.unsent.borrow_mut().push(Call { statement, values: values.collect() });
        Ok(())
    }

    /// Gives the answer to the last.
    fn send(&self) -> Result<Answer> {
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        let calls = self.unsent.take();
        if calls.is_empty() {
            return Ok(Answer::default());
        }
        // Each goes out when it is first polled, which is in this order.
        let mut answers: Vec<Answer> = self.heed(self.link.call(|client| async move {
            calls.into_iter().map(|call| call.make(&client)).collect::<FuturesOrdered<_>>().try_collect().await
        }))?;
        self.changes.update(|changes| changes + answers.iter().map(|answer| answer.changed).sum::<u64>());
        Ok(answers.pop().unwrap_or_default())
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
            _ => {
                let rows = client.query_raw(&self.statement, self.values).await?.try_collect().await?;
                Ok(Answer { rows, changed: 0 })
            }
        }
    }
}

impl Database for Connection {
    fn each(&self, query: &str, values: &[Value<'_>], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        self.enqueue(query, values)?;
        self.send()?.rows.iter().try_for_each(|row| visit(row))
    }

    fn change(&self, statement: &str, values: &[Value<'_>]) -> Result<u64> {
        self.enqueue(statement, values)?;
        Ok(self.send()?.changed)
    }

    fn run(&self, statement: &str, values: &[Value<'_>]) -> Result<()> {
        self.enqueue(statement, values)?;
        let is_full = self.unsent.borrow().len() >= MOST_UNSENT;
        if is_full { self.send().map(drop) } else { Ok(()) }
    }

    fn changes(&self) -> Result<u64> {
        self.send().map(|_| self.changes.get())
    }

    fn commit(&self) -> Result<()> {
        self.change("COMMIT", &[]).map(|_| self.is_in_transaction.set(false))
    }

    fn roll_back(&self) {
        self.unsent.take();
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
