//! Statistics, from the ledger's summaries alone. Their cost follows the number of days, and not of jobs.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;
use zzz_api::FaultKind;
use zzz_api::reply::{self, Seconds};
use zzz_api::request::{Grouping, Stats};
use zzz_core::summary::{Dimension, Key, Spread, Summary};
use zzz_store::ledger::Snapshot;

use crate::error::Result;

const RECENT_DAYS: usize = 14;
/// The names or labels beyond the latest this many are summed up together.
const MAX_LINES: usize = 10_000;

#[derive(Default)]
struct Line {
    summary: Summary,
    recent: [u64; RECENT_DAYS],
}

/// Days come in order, and the others by their number of jobs.
pub fn show(
    ledger: &dyn Snapshot,
    Stats { by, queue, name, label, days }: Stats,
    today: Date,
) -> Result<Vec<reply::Stats>> {
    let dimension = match (by == Grouping::Name || name.is_some(), by == Grouping::Label || label.is_some()) {
        (true, true) => {
            return Err(FaultKind::Invalid.with("jobs are summed up by name and by label, but not by both").into());
        }
        (true, false) => Dimension::Name,
        (false, true) => Dimension::Label,
        (false, false) => Dimension::Queue,
    };
    let since = days.map_or(Date::MIN, |days| today.saturating_sub(i32::from(days.get() - 1).days()));
    let (value, mut lines) = (name.map(Into::into).or(label), BTreeMap::<Option<String>, Line>::new());
    ledger.summaries(dimension, since, &mut |key: &Key, summary| {
        if queue.as_ref().is_some_and(|queue| *queue != key.queue) || value.is_some() && value != key.value {
            return;
        }
        let heading = match by {
            Grouping::Queue => Some(key.queue.to_string()),
            Grouping::Day => Some(key.day.to_string()),
            Grouping::Name | Grouping::Label => key.value.as_deref().map(String::from),
        };
        let has_room = lines.len() < MAX_LINES || lines.contains_key(&heading);
        let line = lines.entry(heading.filter(|_| has_room)).or_default();
        line.summary.add(summary);
        let age = usize::try_from((today - key.day).get_days()).ok();
        if let Some(jobs) = age.and_then(|age| line.recent.iter_mut().rev().nth(age)) {
            *jobs += summary.jobs();
        }
    })?;
    let mut shown: Vec<_> = lines.into_iter().map(|(heading, line)| describe(by, heading, &line)).collect();
    if by != Grouping::Day {
        shown.sort_by_key(|line| std::cmp::Reverse(line.jobs));
    }
    Ok(shown)
}

fn describe(by: Grouping, heading: Option<String>, Line { summary, recent }: &Line) -> reply::Stats {
    reply::Stats {
        by,
        heading,
        jobs: summary.jobs(),
        succeeded: summary.succeeded,
        failed: summary.failed,
        cancelled: summary.cancelled,
        interrupted: summary.interrupted,
        failure_rate: summary.failure_rate(),
        attempts: summary.durations.count(),
        wait_seconds: seconds(&summary.waits),
        duration_seconds: seconds(&summary.durations),
        cpu_seconds: summary.cpu_micros as f64 / 1e6,
        peak_memory: summary.peak_memory,
        daily_jobs: recent.into(),
    }
}

fn seconds(spread: &Spread) -> Option<Seconds> {
    let (total, at) = (spread.total().as_secs_f64(), |share| Some(spread.quantile(share)?.as_secs_f64()));
    Some(Seconds { total, mean: total / spread.count() as f64, median: at(0.5)?, p95: at(0.95)?, max: at(1.0)? })
}
