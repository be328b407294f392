//! What clients send. A field that the daemon does not know is refused, so that a slip is never ignored.
//!
//! The comments here are also those of the OpenAPI document.

mod changes;
mod declared;
mod history;
mod jobs;
mod mail;
mod queues;

pub use changes::*;
pub use declared::*;
pub use history::*;
pub use jobs::*;
pub use mail::*;
pub use queues::*;
