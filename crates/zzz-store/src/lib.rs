//! Where zzz keeps things: the ledger, behind one trait, and the home directory around it.
//!
//! This crate is internal to zzz. It stores what it is told and decides nothing about jobs.

pub mod checkpoint;
pub mod durable;
pub mod home;
pub mod ledger;
mod mark;
pub mod sqlite;
pub mod step;
pub mod workspace;
