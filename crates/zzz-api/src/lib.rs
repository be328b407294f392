//! What crosses the daemon's socket, and a blocking client for it.
//!
//! This crate is internal to zzz, but the JSON that it describes is public: fields may be added, never changed.

mod client;
mod fault;
pub mod handover;
pub mod mail_drop;
pub mod reply;
pub mod request;
mod spec;

pub use client::{Client, Error, Starter};
pub use fault::{Fault, FaultKind};
pub use spec::{JobSpec, ScheduleSpec};

/// Requests with the same value in this header take effect once.
pub const TOKEN_HEADER: &str = "idempotency-key";
