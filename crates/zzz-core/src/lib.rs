//! What jobs and schedules are, the language that describes them, and the folds that decide their lives.
//!
//! This crate is internal to zzz. It does no I/O and reads no clock: callers bring the files and the time.

pub mod activity;
pub mod address;
pub mod attachment;
pub mod attempt;
pub mod binding;
pub mod bytes;
pub mod config;
pub mod declaration;
pub mod definition;
pub mod explain;
pub mod flow;
pub mod guid;
pub mod handover;
pub mod hook;
pub mod id;
pub mod job;
pub mod language;
pub mod life;
pub mod load;
pub mod merging;
pub mod monitor;
pub mod name;
pub mod node;
pub mod object;
pub mod policy;
pub mod queue;
pub mod resource;
pub mod routine;
pub mod schedule;
pub mod schema;
pub mod selection;
pub mod signal;
pub mod state;
pub mod summary;
pub mod surroundings;
pub mod time;
pub mod totals;
pub mod trace;
pub mod units;
pub mod words;
