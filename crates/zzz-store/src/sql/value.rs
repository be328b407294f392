//! What goes into a statement, and what comes out of a query.

use zzz_core::id::JobId;
use zzz_core::name::{Name, Tag};
use zzz_core::node::NodeId;
use zzz_core::object::Hash;
use zzz_core::state::Stage;

use crate::ledger::{Error, Result};

/// Even a null has a type, so that a statement can be prepared from its first values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Blob(&'a [u8]),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! into_value {
    ($life:lifetime: $($it:ident: $type:ty => $value:expr,)*) => {$(
        impl<$life> From<$type> for Value<$life> {
            fn from($it: $type) -> Self {
                $value
            }
        }
    )*};
}

into_value! { 'a:
    number: Option<i64> => Self::Integer(number),
    number: i64 => Some(number).into(),
    count: u64 => count.try_into().unwrap_or(i64::MAX).into(),
    flag: bool => i64::from(flag).into(),
    id: JobId => id.0.into(),
    node: NodeId => node.0.into(),
    stage: Stage => (stage as i64).into(),
    text: Option<&'a str> => Self::Text(text),
    text: &'a str => Some(text).into(),
    name: &'a Name => Self::Text(Some(name)),
    tag: &'a Tag => Self::Text(Some(tag)),
    bytes: &'a [u8] => Self::Blob(bytes),
    bytes: &'a Vec<u8> => Self::Blob(bytes),
    hash: &'a Hash => Self::Blob(&hash.0),
}

/// Each accessor gives `None` if the column holds something else.
pub trait Row {
    fn width(&self) -> usize;

    fn integer_or_null(&self, column: usize) -> Option<Option<i64>>;

    fn text_or_null(&self, column: usize) -> Option<Option<&str>>;

    fn bytes(&self, column: usize) -> Option<&[u8]>;

    fn integer(&self, column: usize) -> Result<i64> {
        self.integer_or_null(column).flatten().ok_or_else(mistyped)
    }

    fn count(&self, column: usize) -> Result<u64> {
        Ok(self.integer(column)? as u64)
    }

    fn id(&self, column: usize) -> Result<JobId> {
        self.count(column).map(JobId)
    }

    fn text(&self, column: usize) -> Result<&str> {
        self.text_or_null(column).flatten().ok_or_else(mistyped)
    }

    fn blob(&self, column: usize) -> Result<&[u8]> {
        self.bytes(column).ok_or_else(mistyped)
    }

    fn hash(&self, column: usize) -> Result<Hash> {
        self.blob(column)?.try_into().map(Hash).map_err(|_| mistyped())
    }

    /// Whether these are the columns just before its record and checksum.
    fn is_filed_under(&self, values: &[Value<'_>]) -> bool {
        let Some(first) = self.width().checked_sub(2 + values.len()) else { return false };
        (first..).zip(values).all(|(column, &value)| match value {
            Value::Integer(number) => self.integer_or_null(column) == Some(number),
            Value::Text(text) => self.text_or_null(column) == Some(text),
            Value::Blob(bytes) => self.bytes(column) == Some(bytes),
        })
    }
}

fn mistyped() -> Error {
    Error::Damaged("a value is not of its column's type".into())
}
