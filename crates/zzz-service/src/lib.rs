//! Services, as a pure fold: `(services, event) -> orders`.
//!
//! Each top-level declaration is a [`Unit`], with a supervision fold of its own, and one row in the ledger. That fold
//! decides all that happens inside a unit. [`Services`] decides what happens between them: who owns a name, and whose
//! turn it is to start or stop.
//!
//! This crate is internal to zzz. It does no I/O and reads no clock. Deadlines that a keeper holds are not here.

mod apply;
mod notes;
mod plan;
mod record;
mod reshape;
mod selection;
mod services;
mod standing;
mod turn;
mod unit;

pub use apply::{Difference, File, Kind, Verb};
pub use plan::{Member, Plan};
pub use record::{Life, Record, Run, Verdict};
pub use selection::Selected;
pub use services::{Halt, Services};
pub use standing::{Standing, State};
pub use turn::{Alert, Hand, Intent, News, Order, Start, Turn};
pub use unit::Unit;
