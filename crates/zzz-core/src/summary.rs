//! What is left of jobs once they are off the record: sums for each day, which add up in any order.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::activity::Activity;
use crate::attempt::Attempt;
use crate::hook::Via;
use crate::job::Job;
use crate::name::{Name, Tag};
use crate::state::State;
use crate::time::Time;

/// Of names, and of labels. The rest of that day's are summed up together.
pub const MAX_VALUES_IN_DAY: u64 = 1000;
/// For each doubling. A quantile is so within 5% of the truth.
const BUCKETS: f64 = 8.0;

/// Ledgers store these numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dimension {
    Queue = 0,
    Name = 1,
    Label = 2,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub dimension: Dimension,
    pub day: Date,
    pub queue: Name,
    /// The name or the label. None for a whole queue, and for those past the day's limit.
    pub value: Option<Tag>,
}

impl Key {
    /// All that a job is counted under.
    pub fn all_of(job: &Job, day: Date) -> impl Iterator<Item = Self> {
        // Each mail has a name of its own.
        let name = job.place.name.iter().filter(|_| job.arrival.via != Via::Mail);
        let names = name.map(|name| (Dimension::Name, Some(Tag::from(name.clone()))));
        let labels = job.place.labels.iter().map(|label| (Dimension::Label, Some(label.clone())));
        let all = std::iter::once((Dimension::Queue, None)).chain(names).chain(labels);
        all.map(move |(dimension, value)| Self { dimension, day, queue: job.place.queue.clone(), value })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub interrupted: u64,
    /// From when each job was added or was due, until its first attempt.
    pub waits: Spread,
    /// Of each attempt.
    pub durations: Spread,
    pub cpu_micros: u64,
    pub peak_memory: u64,
    /// Only for a whole queue.
    pub activity: Activity,
}

impl Summary {
    /// A job that has handed its work on is not counted, since its heirs will be.
    pub fn note_end(&mut self, state: State) {
        match state {
            State::Succeeded => self.succeeded += 1,
            State::Failed => self.failed += 1,
            State::Cancelled => self.cancelled += 1,
            State::Interrupted => self.interrupted += 1,
            _ => {}
        }
    }

    pub fn note_attempt(&mut self, attempt: &Attempt, due: Time) {
        if attempt.number == 1 {
            self.waits.note(attempt.started.since(due));
        }
        self.durations.note(attempt.report.ended.since(attempt.started));
        self.cpu_micros = self.cpu_micros.saturating_add(attempt.report.usage.cpu_micros);
        self.peak_memory = self.peak_memory.max(attempt.report.usage.peak_memory);
    }

    pub fn add(&mut self, other: &Self) {
        self.succeeded += other.succeeded;
        self.failed += other.failed;
        self.cancelled += other.cancelled;
        self.interrupted += other.interrupted;
        self.waits.add(&other.waits);
        self.durations.add(&other.durations);
        self.cpu_micros = self.cpu_micros.saturating_add(other.cpu_micros);
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        self.activity.add(&other.activity);
    }

    pub fn jobs(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled + self.interrupted
    }

    /// Of those that were not cancelled. An interruption counts as a failure.
    pub fn failure_rate(&self) -> Option<f64> {
        let (bad, all) = (self.failed + self.interrupted, self.jobs() - self.cancelled);
        (all > 0).then(|| bad as f64 / all as f64)
    }
}

/// Lengths of time, in buckets that grow with them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    /// In microseconds. `bounds` are the least and the most.
    total: u64,
    bounds: Option<(u64, u64)>,
    buckets: BTreeMap<u16, u64>,
}

impl Spread {
    pub fn note(&mut self, length: Duration) {
        let micros = length.as_micros().try_into().unwrap_or(u64::MAX);
        let bucket = ((micros.max(1) as f64).log2() * BUCKETS) as u16;
        self.add(&Self { total: micros, bounds: Some((micros, micros)), buckets: [(bucket, 1)].into() });
    }

    fn add(&mut self, other: &Self) {
        self.total = self.total.saturating_add(other.total);
        self.bounds = self.bounds.into_iter().chain(other.bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        other.buckets.iter().for_each(|(&bucket, count)| *self.buckets.entry(bucket).or_default() += count);
    }

    pub fn count(&self) -> u64 {
        self.buckets.values().sum()
    }

    pub fn total(&self) -> Duration {
        Duration::from_micros(self.total)
    }

    /// The length that this share of them does not exceed. The longest is exact.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let ((least, most), count) = (self.bounds?, self.count());
        let (rank, mut seen) = ((share * count as f64).ceil() as u64, 0);
        let (&bucket, _) = self.buckets.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        let middle = ((f64::from(bucket) + 0.5) / BUCKETS).exp2() as u64;
        Some(Duration::from_micros(if rank == count { most } else { middle.clamp(least, most) }))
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
        fn quantiles_are_near_however_the_lengths_were_grouped(
            powers in prop::collection::vec((7.0..40.0_f64, any::<bool>()), 1..200),
            share in 0.01..=1.0_f64,
        ) {
            let (mut halves, mut lengths) = ([Spread::default(), Spread::default()], Vec::new());
            for (power, is_second) in powers {
                lengths.push(Duration::from_micros(power.exp2() as u64));
                halves[usize::from(is_second)].note(lengths[lengths.len() - 1]);
            }
            let [mut all, second] = halves;
            all.add(&second);
            lengths.sort();
            let truth = lengths[(share * lengths.len() as f64).ceil() as usize - 1].as_secs_f64();
            prop_assert!((all.quantile(share).unwrap().as_secs_f64() / truth - 1.0).abs() < 0.05);
            prop_assert_eq!((all.quantile(1.0), all.total()), (lengths.last().copied(), lengths.iter().sum()));
        }
    }
}
