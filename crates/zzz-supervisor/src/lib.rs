#![cfg_attr(feature = "tokio", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "tokio"), doc = "Erlang/OTP supervision trees. Without tokio, start at [`Fold`].")]
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod builder;
mod declaration;
mod exit;
mod fold;
mod gave_up;
mod id_map;
mod identity;
mod policy;
mod port;
mod status;
mod step;

pub use builder::{Child, Members, Supervisor};
pub use declaration::{Declaration, Flaw, Invalid};
pub use exit::{End, Exit, Fault};
pub use fold::Fold;
pub use gave_up::GaveUp;
pub use identity::{Id, Incarnation};
pub use policy::{AutoShutdown, Backoff, Intensity, Restart, Shutdown, Strategy};
pub use port::Port;
pub use status::{Phase, Readiness, Standing, Status};
pub use step::{Action, Decision, Event, Refusal, Step};

#[cfg(feature = "tokio")]
pub mod conformance;
#[cfg(feature = "tokio")]
mod mailbox;
#[cfg(feature = "tokio")]
mod media;
#[cfg(feature = "tokio")]
mod retry;
#[cfg(feature = "tokio")]
mod shell;

#[cfg(feature = "tokio")]
pub use {
    mailbox::{Address, CallError, Gone, Mailbox, Reply, TrySendError, mailbox},
    media::body::{Body, Outcome},
    media::handles::{KeepAlive, Ready, Stop},
    media::link::Link,
    media::task::{TASKS, Task, Tasks},
    media::thread::{THREADS, Thread, Threads},
    media::{Drivers, Medium},
    retry::{Retry, RetryError},
    shell::control::{Control, Failure},
    shell::pool::{Pool, StopOutcome},
    shell::steps::{Missed, Steps},
    shell::tree::{Prepared, Tree},
};
