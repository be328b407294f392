//! What a queue has got done since it was made. Unlike its summaries, these never fall, as a metric's counters must not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::summary::{Spread, Summary};

/// In seconds. Ledgers store counts by these, so they never change.
pub const BOUNDS: [f64; 10] = [0.1, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub interrupted: u64,
    pub waits: Histogram,
    pub durations: Histogram,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    /// Each length is counted at the first bound that it does not exceed, or else last.
    pub counts: [u64; BOUNDS.len() + 1],
    pub total: Duration,
}

impl Totals {
    /// `summary` is of one event, and so of one attempt at most.
    pub fn note(&mut self, summary: &Summary) {
        self.succeeded += summary.succeeded;
        self.failed += summary.failed;
        self.cancelled += summary.cancelled;
        self.interrupted += summary.interrupted;
        self.waits.note(&summary.waits);
        self.durations.note(&summary.durations);
    }
}

impl Histogram {
    fn note(&mut self, one: &Spread) {
        self.counts[BOUNDS.partition_point(|&bound| bound < one.total().as_secs_f64())] += one.count();
        self.total = self.total.saturating_add(one.total());
    }
}
