//! Throughput and waiting over time, from the ledger's summaries alone.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use zzz_api::reply::Period;
use zzz_api::request::{Activity, Span};
use zzz_core::activity::{HOUR, MINUTE, Slice};
use zzz_core::summary::Dimension;
use zzz_core::time::Time;
use zzz_store::ledger::Snapshot;

use crate::error::Result;

pub fn show(
    ledger: &dyn Snapshot,
    Activity { span, queue }: Activity,
    now: Time,
    zone: &TimeZone,
) -> Result<Vec<Period>> {
    let (length, count) = match span {
        Span::Hour => (MINUTE, 60),
        Span::Day => (HOUR, 24),
        Span::Week => (3 * HOUR, 56),
        Span::Month => (24 * HOUR, 30),
    };
    queue.iter().try_for_each(|name| super::queue(ledger, name).map(drop))?;
    // Days start at the whole hour that is next to midnight here.
    let (second, shift) = (now.0.div_euclid(1_000_000), i64::from(zone.to_offset(now.into()).seconds()) / HOUR * HOUR);
    let first = second - (second + shift).rem_euclid(length) - (count - 1) * length;
    let start = |place: i64| Timestamp::from(Time((first + place * length) * 1_000_000));
    let mut slices = vec![Slice::default(); count as usize];
    let since = zone.to_datetime(start(0)).date().saturating_sub(1.day());
    ledger.summaries(Dimension::Queue, since, &mut |key, summary| {
        let stored = if span == Span::Hour { &summary.activity.minutes } else { &summary.activity.hours };
        for (at, slice) in stored.range(first..first + count * length) {
            if queue.as_ref().is_none_or(|name| *name == key.queue) {
                slices[((at - first) / length) as usize].add(slice);
            }
        }
    })?;
    let period = |(place, slice): (i64, Slice)| Period {
        start: start(place),
        length_seconds: length as u64,
        succeeded: slice.succeeded,
        failed: slice.failed,
        cancelled: slice.cancelled,
        interrupted: slice.interrupted,
        mean_wait_seconds: slice.mean_wait().map(|wait| wait.as_secs_f64()),
        longest_wait_seconds: slice.longest_wait().map(|wait| wait.as_secs_f64()),
    };
    Ok((0..).zip(slices).map(period).collect())
}
