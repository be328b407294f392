//! What a queue has got done in each hour, and in each of its latest minutes.
//!
//! It is a part of the day's summary, so keeping it costs a commit no further row.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::summary::Summary;
use crate::time::Time;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;

/// Each by its first second since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    pub hours: BTreeMap<i64, Slice>,
    /// Those within an hour of the latest.
    pub minutes: BTreeMap<i64, Slice>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub interrupted: u64,
    waits: u64,
    total_wait_millis: u64,
    longest_wait_millis: u64,
}

impl Activity {
    /// All that is in `summary` has happened `at` this time.
    pub fn of(summary: &Summary, at: Time) -> Self {
        let Summary { succeeded, failed, cancelled, interrupted, ref waits, .. } = *summary;
        let slice = Slice {
            succeeded,
            failed,
            cancelled,
            interrupted,
            waits: waits.count(),
            total_wait_millis: waits.total().as_millis() as u64,
            longest_wait_millis: waits.quantile(1.0).unwrap_or_default().as_millis() as u64,
        };
        let only = |length: i64| [(at.0.div_euclid(length * 1_000_000) * length, slice)].into();
        Self { hours: only(HOUR), minutes: only(MINUTE) }
    }

    pub fn add(&mut self, other: &Self) {
        for (ours, theirs) in [(&mut self.hours, &other.hours), (&mut self.minutes, &other.minutes)] {
            theirs.iter().for_each(|(&start, slice)| ours.entry(start).or_default().add(slice));
        }
        let latest = self.minutes.keys().next_back().copied().unwrap_or_default();
        self.minutes.retain(|&start, _| start > latest - HOUR);
    }
}

impl Slice {
    pub fn add(&mut self, other: &Self) {
        self.succeeded += other.succeeded;
        self.failed += other.failed;
        self.cancelled += other.cancelled;
        self.interrupted += other.interrupted;
        self.waits += other.waits;
        self.total_wait_millis = self.total_wait_millis.saturating_add(other.total_wait_millis);
        self.longest_wait_millis = self.longest_wait_millis.max(other.longest_wait_millis);
    }

    pub fn mean_wait(&self) -> Option<Duration> {
        self.total_wait_millis.checked_div(self.waits).map(Duration::from_millis)
    }

    pub fn longest_wait(&self) -> Option<Duration> {
        (self.waits > 0).then(|| Duration::from_millis(self.longest_wait_millis))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_hour_and_the_latest_minutes_are_whole_in_any_order(seconds in prop::collection::vec(0..5 * HOUR, 1..300)) {
            let (mut activity, one) = (Activity::default(), Summary { failed: 1, ..Summary::default() });
            seconds.iter().for_each(|second| activity.add(&Activity::of(&one, Time(second * 1_000_000))));
            let last_minute = seconds.iter().max().unwrap() / MINUTE * MINUTE;
            for (slices, length, from) in [(activity.hours, HOUR, 0), (activity.minutes, MINUTE, last_minute - 59 * MINUTE)] {
                let mut truth = BTreeMap::<i64, u64>::new();
                seconds.iter().filter(|&&it| it >= from).for_each(|it| *truth.entry(it - it % length).or_default() += 1);
                prop_assert_eq!(slices.into_iter().map(|(start, it)| (start, it.failed)).collect::<BTreeMap<_, _>>(), truth);
            }
        }
    }
}
