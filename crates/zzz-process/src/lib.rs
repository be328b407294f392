//! Processes as children of a [`zzz_supervisor`] tree, on Linux. A child is a whole process tree: when it has ended,
//! every descendant is gone, however that has detached itself.
//!
//! ```
//! use zzz_process::{Command, PROCESSES, Processes};
//! use zzz_supervisor::{Child, Drivers, Fault, Supervisor};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let app = Supervisor::new("app")
//!     .child(Child::new("nap", PROCESSES, Command::new("sleep").arg("600")))
//!     .child(Child::new("flaky", PROCESSES, Command::shell("exit 3")));
//! let tree = app.prepare(Drivers::new().bind(PROCESSES, Processes::new()))?.start();
//!
//! let failure = tree.wait().await.unwrap_err();
//! assert!(matches!(failure.downcast_ref(), Some(Fault::Code(3))));
//! # Ok(()) }
//! ```
//!
//! [`Processes`], [`Command`] and [`PROCESSES`] are the interface. What this documentation does not show is internal
//! to zzz, and may change.

// Keepers (in the daemon), or Processes ──▶ nursery ──fork──▶ keeper ──▶ a process tree
//
// Nothing here knows of jobs, queues or retries: a keeper is given an order, and gives back an ending.
// All of zzz's `unsafe` code is in `sys`, `account`, `own_libm` and `keeper::spawn`.

#[doc(hidden)]
pub mod account;
mod command;
#[doc(hidden)]
pub mod env_file;
#[doc(hidden)]
pub mod fence;
mod hiring;
mod identity;
mod keeper;
mod keepers;
mod medium;
#[doc(hidden)]
pub mod monitor;
#[doc(hidden)]
pub mod notify;
#[doc(hidden)]
pub mod nursery;
#[doc(hidden)]
pub mod output;
#[cfg(feature = "own-libm")]
mod own_libm;
mod priority;
#[doc(hidden)]
pub mod protocol;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod service;
#[doc(hidden)]
pub mod sys;
#[doc(hidden)]
pub mod trap;
mod tree;
#[doc(hidden)]
pub mod watch;

pub use command::Command;
pub use medium::{PROCESSES, Processes};

#[doc(hidden)]
pub use {
    hiring::Reins,
    identity::{Process, boot, epoch},
    keepers::{Finished, Keepers, attempt_around},
    priority::{IoClass, Priority},
    protocol::{
        Ending, Exit, Halt, Interruption, Order, Outcome, Oversight, Program, Sharing, Status, Usage, wall_micros,
    },
    tree::signal_descendants,
};
