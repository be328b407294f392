//! S-expressions as data: a reader that keeps spans and evaluates nothing, and a printer that it reads back exactly.
//!
//! This crate is internal to zzz. It knows nothing of jobs, and does no I/O.

mod graph;
mod print;
mod read;
mod value;

pub use graph::Graph;
pub use read::{Error, ErrorKind, MAX_BYTES, MAX_DEPTH, MAX_ERRORS, MAX_VALUES, read};
pub use value::{Sexp, Span, Value, Word};
