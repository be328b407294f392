//! Many like statements as one, with an array for each parameter. Beginning a statement costs more than a row does.

use tokio_postgres::types::{ToSql, Type};

use crate::ledger::Error;
use crate::sql::Value;

pub struct Gathering {
    pub statement: &'static str,
    keys: Vec<Option<i64>>,
    columns: Vec<Column>,
    /// For each row, if they must be there.
    pub musts: Vec<Error>,
}

enum Column {
    Integers(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
    Blobs(Vec<Vec<u8>>),
}

fn key(values: &[Value<'_>]) -> Option<i64> {
    if let [Value::Integer(key), ..] = values { *key } else { None }
}

impl Gathering {
    pub fn new(statement: &'static str, like: &[Value<'_>]) -> Self {
        let column = |value: &Value<'_>| match value {
            Value::Integer(_) => Column::Integers(Vec::new()),
            Value::Text(_) => Column::Texts(Vec::new()),
            Value::Blob(_) => Column::Blobs(Vec::new()),
        };
        Self { statement, keys: Vec::new(), columns: like.iter().map(column).collect(), musts: Vec::new() }
    }

    /// One statement cannot change a row twice.
    pub fn has_room_for(&self, values: &[Value<'_>]) -> bool {
        const MOST_ROWS: usize = 256;
        self.keys.len() < MOST_ROWS && !self.keys.contains(&key(values))
    }

    pub fn add(&mut self, values: &[Value<'_>], otherwise: Option<Error>) {
        self.keys.push(key(values));
        self.musts.extend(otherwise);
        for (column, &value) in self.columns.iter_mut().zip(values) {
            match (column, value) {
                (Column::Integers(column), Value::Integer(number)) => column.push(number),
                (Column::Texts(column), Value::Text(text)) => column.push(text.map(String::from)),
                (Column::Blobs(column), Value::Blob(bytes)) => column.push(bytes.into()),
                _ => unreachable!("wrong values for {}", self.statement),
            }
        }
    }

    pub fn take_arrays(&mut self) -> (Vec<Type>, Vec<Box<dyn ToSql + Send + Sync>>) {
        let array = |column| -> (_, Box<dyn ToSql + Send + Sync>) {
            match column {
                Column::Integers(column) => (Type::INT8_ARRAY, Box::new(column)),
                Column::Texts(column) => (Type::TEXT_ARRAY, Box::new(column)),
                Column::Blobs(column) => (Type::BYTEA_ARRAY, Box::new(column)),
            }
        };
        self.columns.drain(..).map(array).unzip()
    }
}
