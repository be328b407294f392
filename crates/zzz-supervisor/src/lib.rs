//! Building blocks for programs made of tasks and threads that talk by messages, as in Erlang/OTP.
//!
//! See [`mailbox`](mod@mailbox) for typed, bounded mailboxes.

#![warn(missing_docs)]

pub mod mailbox;

pub use mailbox::{Address, CallError, Gone, Mailbox, Reply, TrySendError, mailbox};
