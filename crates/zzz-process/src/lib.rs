//! Process trees that outlive whoever supervises them, and that stop completely.
//!
//! ```text
//! Keepers (in the daemon) ──▶ nursery ──fork──▶ keeper ──▶ the job's process tree
//! ```
//!
//! This crate knows nothing of jobs, queues or retries: it is given an [`Order`], and gives back an [`Ending`].
//! All of zzz's `unsafe` code is here, in `sys` and `keeper::spawn`.

mod env_file;
mod identity;
mod keeper;
mod keepers;
pub mod nursery;
pub mod output;
mod protocol;
pub mod record;
pub mod sys;
pub mod trap;
mod tree;
pub mod watch;

pub use identity::{Process, epoch};
pub use keepers::{Finished, Keepers, Reins};
pub use protocol::{Ending, Exit, Interruption, Order, Outcome, Program, Status};
