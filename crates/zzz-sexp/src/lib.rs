//! S-expressions as data: a reader that keeps spans and evaluates nothing, and a printer that it reads back exactly.
//!
//! This crate is internal to zzz. It does no I/O, and all that it knows of jobs is which forms to print a step to a line.

mod graph;
mod print;
mod read;
mod value;

pub use graph::Graph;
pub use read::{Error, ErrorKind, MAX_BYTES, MAX_DEPTH, MAX_ERRORS, MAX_VALUES, read};
pub use value::{Sexp, Span, Value, Word};
