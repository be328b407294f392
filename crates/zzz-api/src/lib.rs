//! What crosses the daemon's socket, and a blocking client for it.
//!
//! This crate is internal to zzz, but the JSON that it describes is public: fields may be added, never changed.

pub mod brief;
mod client;
mod fault;
pub mod handover;
pub mod mail_drop;
pub mod openapi;
pub mod options;
pub mod reply;
pub mod request;
mod route;
mod spec;
mod spec_schema;
mod strict;

pub use client::{Client, Error, Starter};
pub use fault::{Fault, FaultKind};
pub use route::{Effect, Method, Reach, Route};
pub use spec::{JobSpec, ScheduleSpec};
pub use strict::from_json;

/// Requests with the same value in this header take effect once.
pub const TOKEN_HEADER: &str = "idempotency-key";
pub const MAX_TOKEN_BYTES: usize = 255;
