//! The checker: a pure function from the journal, and zzz's own account, to the promises that were broken.
//!
//! A fault excuses only what `docs/guarantees.md` says that it may cost.

mod damage_is_kept;
mod durable;
mod gone;
mod history;
mod once;
mod outlives;
mod readable;

use std::fmt;

use crate::account::Account;
use crate::journal::Entry;
use history::History;

/// Of the ways in which one promise is broken.
const MOST_SHOWN: usize = 5;

/// In the manual's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    Durable = 1,
    Once,
    Outlives,
    Gone,
    Readable,
    DamageIsKept,
}

#[derive(Debug)]
pub struct Broken {
    pub promise: Promise,
    how: String,
}

impl fmt::Display for Broken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "promise {} is broken: {}", self.promise as u8, self.how)
    }
}

/// With no accounts, as after a round that was cut short, it checks what the journal shows by itself.
pub fn check(entries: &[Entry], accounts: Option<&[Account; 2]>) -> Vec<Broken> {
    let history = History::new(entries, accounts);
    let verdicts = [
        (Promise::Durable, durable::check(&history)),
        (Promise::Once, once::check(&history)),
        (Promise::Outlives, outlives::check(&history)),
        (Promise::Gone, gone::check(&history)),
        (Promise::Readable, readable::check(&history)),
        (Promise::DamageIsKept, damage_is_kept::check(&history)),
    ];
    verdicts
        .into_iter()
        .flat_map(|(promise, ways)| ways.into_iter().take(MOST_SHOWN).map(move |how| Broken { promise, how }))
        .collect()
}
