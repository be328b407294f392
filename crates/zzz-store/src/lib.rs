//! Where zzz keeps things: the ledger, behind one trait, and the home directory around it.
//!
//! This crate is internal to zzz. It stores what it is told and decides nothing about jobs.

pub mod attachments;
pub mod checkpoint;
pub mod copy;
pub mod delete;
pub mod durable;
pub mod foreign;
pub mod home;
pub mod job_folder;
pub mod ledger;
mod mark;
pub mod membership;
pub mod names;
pub mod papers;
pub mod postgres;
pub mod running;
mod sql;
pub mod sqlite;
pub mod step;
pub mod store;
pub mod undo;
pub mod workspace;
