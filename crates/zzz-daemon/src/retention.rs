//! Keeping history bounded, a chunk at a time, and mostly while nothing runs.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use zzz_core::config::{DAY, Retention};
use zzz_core::id::JobId;
use zzz_core::life::Rollback;
use zzz_core::name::Tag;
use zzz_core::queue::Queue;
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_core::trace::Note;
use zzz_core::words::counted;
use zzz_store::ledger::{History, Order, Result};

use crate::batch::{Batch, CHUNK};
use crate::compression::ended_after;

/// A request can be repeated safely for a day, or until this many others have come, whichever is longer.
const RECEIPT_AGE: Duration = DAY;
const RECEIPTS_KEPT: u64 = 10_000;
/// While busy, trim after at most this many entries.
const TRIM_INTERVAL: u64 = 1000;

pub struct Sweeper {
    policy: Retention,
    /// When the next job is old enough to go. None if no ended job is in sight.
    due: Option<Time>,
    /// The same for the jobs of schedules.
    runs_due: Option<Time>,
    /// When the next log is old enough to be compressed.
    logs_due: Option<Time>,
    untrimmed: u64,
    spared: Spared,
}

/// The oldest jobs that must stay for their labels' or rollbacks' sake, so that they need not be looked at again and again.
#[derive(Default)]
struct Spared {
    count: u64,
    last: Option<(Time, JobId)>,
    labels: BTreeSet<Tag>,
}

impl Sweeper {
    pub fn new(policy: Retention) -> Self {
        Self {
            policy,
            due: Some(Time(0)),
            runs_due: None,
            logs_due: Some(Time(0)),
            untrimmed: TRIM_INTERVAL,
            spared: Spared::default(),
        }
    }

    /// After a batch that was rolled back.
    pub fn start_over(&mut self) {
        *self = Self::new(self.policy);
    }

    /// Does what is due, and says when to come back.
    pub fn sweep(&mut self, batch: &mut Batch<'_>, queues: &[Queue]) -> Result<Option<Time>> {
        let count = |stages| queues.iter().map(|queue| queue.tally.of(stages)).sum::<u64>();
        let scheduled = batch.ledger.scheduled_history()?;
        let (ended, is_idle) = (count(&Stage::ENDED).saturating_sub(scheduled), count(&[Stage::Running]) == 0);

        self.untrimmed += batch.effects.traced;
        let trims = self.untrimmed >= TRIM_INTERVAL.min(self.policy.trace / 10 + 1);
        if trims {
            self.untrimmed = 0;
            batch.ledger.trim_trace(self.policy.trace)?;
            batch.ledger.trim_receipts(Time(batch.now.wall.0 - RECEIPT_AGE.as_micros() as i64), RECEIPTS_KEPT)?;
            // A day late, so that no zone's day is cut short.
            let oldest = Timestamp::from(batch.now.wall.minus(self.policy.summaries + DAY));
            batch.ledger.trim_summaries(TimeZone::UTC.to_datetime(oldest).date())?;
        }
        if (trims || is_idle) && self.has_lapsed_label(batch)? {
            (self.spared, self.due) = (Spared::default(), Some(Time(0)));
        }

        let excess = ended.saturating_sub(self.spared.count + self.policy.jobs);
        let tolerated = if is_idle { 0 } else { self.policy.jobs / 10 };
        if excess > tolerated || self.due.is_some_and(|due| due <= batch.now.wall) {
            self.due = self.remove_oldest(batch, excess)?;
        } else if self.due.is_none() && ended > self.spared.count {
            self.due = Some(self.expiry(batch.now.wall));
        }
        if scheduled > 0 && self.runs_due.is_none_or(|due| due <= batch.now.wall) {
            self.runs_due = self.remove_old_runs(batch)?;
        }
        if self.logs_due.is_some_and(|due| due <= batch.now.wall) {
            let until = batch.now.wall.minus(self.policy.compress_after);
            batch.effects.compress = Some(until);
            self.logs_due =
                ended_after(&*batch.ledger, Some((until, JobId::MAX)), 1)?.pop().map(|(at, _)| self.ripe(at));
        }
        self.logs_due = self.logs_due.into_iter().chain(batch.effects.first_end.map(|at| self.ripe(at))).min();
        Ok(self.due.into_iter().chain(self.runs_due.filter(|_| scheduled > 0)).chain(self.logs_due).min())
    }

    fn ripe(&self, ended: Time) -> Time {
        late(ended, self.policy.compress_after)
    }

    /// By age alone. Each schedule keeps down the number of its own.
    fn remove_old_runs(&self, batch: &mut Batch<'_>) -> Result<Option<Time>> {
        let oldest = batch.ledger.ended(History::Scheduled, Order::OldestFirst, None, CHUNK)?;
        let (old, young) =
            oldest.split_at(oldest.partition_point(|(ended, _)| ended.plus(self.policy.age) <= batch.now.wall));
        old.iter().try_for_each(|&(_, id)| batch.forget(&batch.ledger.listed_job(id)?))?;
        trace_removal(batch, old.len() as u64)?;
        Ok(young
            .first()
            .map(|&(ended, _)| self.expiry(ended))
            .or((old.len() as u64 == CHUNK).then_some(batch.now.wall)))
    }

    fn has_lapsed_label(&self, batch: &Batch<'_>) -> Result<bool> {
        let mut lapsed = self.spared.labels.iter().map(|label| batch.ledger.is_label_live(label).map(|live| !live));
        lapsed.find(|lapsed| lapsed != &Ok(false)).unwrap_or(Ok(false))
    }

    fn expiry(&self, ended: Time) -> Time {
        late(ended, self.policy.age)
    }

    fn remove_oldest(&mut self, batch: &mut Batch<'_>, mut excess: u64) -> Result<Option<Time>> {
        let oldest = batch.ledger.ended(History::Added, Order::OldestFirst, self.spared.last, CHUNK)?;
        let mut due = (oldest.len() as u64 == CHUNK).then_some(batch.now.wall);
        let mut removed = 0_u64;
        for (ended, id) in oldest {
            if excess == 0 && ended.plus(self.policy.age) > batch.now.wall {
                due = Some(self.expiry(ended));
                break;
            }
            excess = excess.saturating_sub(1);
            let job = batch.ledger.listed_job(id)?;
            let live = job
                .place
                .labels
                .iter()
                .map(|label| batch.ledger.is_label_live(label).map(|live| live.then_some(label)));
            match live.filter_map(Result::transpose).next().transpose()? {
                None if job.life.rollback != Some(Rollback::Failed) => batch.forget(&job).map(|()| removed += 1)?,
                label => {
                    self.spared.labels.extend(label.cloned());
                    self.spared.count += 1;
                    self.spared.last = Some((ended, id));
                }
            }
        }
        trace_removal(batch, removed).map(|()| due)
    }
}

/// A little after a job is this old, so that jobs which ended close together are seen to in one waking.
fn late(ended: Time, age: Duration) -> Time {
    ended.plus(age).plus((age / 100).min(Duration::from_secs(3600)))
}

fn trace_removal(batch: &mut Batch<'_>, removed: u64) -> Result<()> {
    if removed == 0 {
        return Ok(());
    }
    let decision = Note::new("remove", format!("remove the oldest {}", counted(removed, "ended job")));
    batch.trace(None, Note::new("retention", "history is past its limit"), vec![decision])
}
