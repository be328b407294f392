//! A schedule, as a client is shown it.

use zzz_api::reply::{self, LastRun, SkippedRuns};
use zzz_api::request::ScheduleQuery;
use zzz_api::{FaultKind, options};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::queue::Queue;
use zzz_core::schedule::{self, Facts, Lapse, Record};
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_store::ledger::{self, Snapshot};

use super::lookup::suggestion;
use crate::almanac;
use crate::cluster::Here;
use crate::error::Result;
use crate::objects::Objects;

/// Of recent runs, and of upcoming times.
const MOST_TIMES: u64 = 100;

pub fn find(ledger: &dyn Snapshot, name: &Name) -> Result<Record> {
    if let Some(record) = ledger.schedule(name)?.filter(|record| !record.is_dormant) {
        return Ok(record);
    }
    let all = all(ledger)?;
    let meant = suggestion(name, all.iter().map(|record| &*record.name));
    let message = format!("there is no schedule named {name}{meant}; `zzz schedule ls` lists them");
    Err(FaultKind::NotFound.with(message).into())
}

fn all(ledger: &dyn Snapshot) -> Result<Vec<Record>> {
    Ok(ledger.schedules()?.into_iter().filter(|record| !record.is_dormant).collect())
}

/// Newest first.
fn recent(ledger: &dyn Snapshot, name: &Name, live: &[JobId], count: u64) -> ledger::Result<Vec<reply::Run>> {
    let mut ids = live.to_vec();
    for stage in
        [Stage::Succeeded, Stage::Failed, Stage::Cancelled, Stage::Interrupted].into_iter().filter(|_| count > 0)
    {
        ids.extend(ledger.older_runs(name, schedule::Role::Run, stage, 0, count)?);
    }
    ids.sort_unstable();
    super::latest::runs(ledger, &ids[ids.len().saturating_sub(count as usize)..])
}

pub fn show(ledger: &dyn Snapshot, here: &Here, query: &ScheduleQuery, now: Time) -> Result<Vec<reply::Schedule>> {
    let names = &query.names;
    let records = if names.is_empty() { all(ledger) } else { names.iter().map(|name| find(ledger, name)).collect() }?;
    let records = records.into_iter().filter(|record| Some(&record.name) > query.after.as_ref());
    let records = records.take(query.limit.map_or(usize::MAX, |limit| limit as usize));
    let (machine_zone, mut objects) = (almanac::machine_zone(), Objects::default());
    let show = |record: Record| {
        let (schedule, live) = (ledger.declaration(&record)?, ledger.live_runs(&record.name, schedule::Role::Run)?);
        let inheritance = record.surroundings.map(|hash| objects.inheritance(ledger, hash)).transpose()?;
        let zone = almanac::own_zone(&schedule, inheritance.as_deref())
            .or_else(|| almanac::kept_zone(&record, here))
            .unwrap_or_else(|| machine_zone.clone());
        let facts =
            Facts { schedule: &schedule, zone: &zone, now, boot: "", live: &live, are_over: false, may_fire: true };
        let Record { name, source, progress, .. } = record;
        let skipped = |lapse: &Lapse| SkippedRuns {
            first: lapse.first.into(),
            last: lapse.last.into(),
            count: lapse.count,
            reason: lapse.reason.word().into(),
            detail: lapse.describe(&zone),
        };
        let upcoming = progress.coming(&schedule, &zone).map(|time| time.plus(progress.delay(&schedule)).into());
        Ok(reply::Schedule {
            recent: recent(ledger, &name, &live, query.recent.min(MOST_TIMES))?,
            upcoming: upcoming
                .take(if progress.is_paused { 0 } else { query.upcoming.min(MOST_TIMES) as usize })
                .collect(),
            name,
            when: schedule.expression.clone(),
            meaning: schedule.when.to_string(),
            tz: zone.iana_name().map(String::from),
            source: source.map(|source| source.name),
            paused: progress.is_paused,
            overdue: progress.is_overdue,
            next: progress.next.map(Into::into),
            last: progress.last.map(|last| LastRun { job: last.job, state: last.state, ended: last.at.into() }),
            last_success: progress.last_success.map(Into::into),
            backlog: progress.owed.len() as u64,
            skipped: progress.lapses.iter().map(skipped).collect(),
            catch_up: schedule.catch_up,
            overlap: schedule.overlap,
            queue: schedule.job.queue.clone().unwrap_or_else(Queue::timed_name),
            argv: schedule.job.argv(),
            group: reply::Group::of(&schedule.job),
            cwd: schedule.job.cwd.clone().unwrap_or_default(),
            options: options::of_schedule(&schedule),
            why: schedule::why(&progress, &facts),
            active: live,
        })
    };
    records.map(show).collect()
}
