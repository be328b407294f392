//! The daemon: the shells around zzz's folds, and the HTTP routes that lead to them.
//!
//! ```text
//! routes, incoming ──▶ gatehouse ──▶ writer ──▶ attempts ──▶ keepers
//!    │                               │  ▲          │
//!    ▼                               │  └──────────┘
//! reader                             └──▶ caretaker
//! ```
//!
//! Each arrow is a mailbox. Only the writer changes the ledger, and only its thread waits for a commit.
//! The parts are the children of a supervision tree, which `tree.rs` declares. This crate is internal to zzz.

mod admission;
mod alarm;
mod almanac;
mod amendment;
mod application;
mod attaching;
mod attempts;
mod batch;
mod caretaker;
mod clock;
mod cluster;
mod compression;
mod errand;
mod error;
mod gatehouse;
mod governors;
mod incoming;
mod keeper_words;
mod launch;
mod letters;
mod litter;
mod login;
mod mail;
mod objects;
mod reader;
mod resumption;
mod retention;
mod routes;
mod shutdown;
mod site;
mod startup;
mod submission;
mod tree;
mod underway;
mod view;
mod writer;

pub use almanac::machine_zone;
pub use clock::wall;
pub use login::PATH as LOGIN_PATH;
pub use resumption::last_start;
pub use shutdown::Up;
pub use startup::{Daemon, has_work_of_its_own, read_config};

/// For the few things that cannot go on the trace. Unlike `eprintln!`, it survives a full disk.
fn complain(message: std::fmt::Arguments<'_>) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "{:.0}: {message}", jiff::Timestamp::now());
}
