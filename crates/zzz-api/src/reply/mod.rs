//! What the daemon answers, which is also what `--json` prints. The comments here are also those of the OpenAPI document.

mod changes;
mod declared;
mod history;
mod jobs;
mod log;
mod mail;
mod queues;

pub use changes::*;
pub use declared::*;
pub use history::*;
pub use jobs::*;
pub use log::*;
pub use mail::*;
pub use queues::*;

/// Stands in schemas for jiff's timestamp, which has none.
struct Instant;

zzz_core::schema!(Instant { "type": "string", "format": "date-time" });
