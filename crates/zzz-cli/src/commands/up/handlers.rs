//! The `on-failure` jobs of services, which get a little time when their failure ends `zzz up`.

use std::time::Duration;

use jiff::Timestamp;
use zzz_api::reply::TraceEntry;
use zzz_api::request::{List, ServiceQuery, Trace};
use zzz_api::{Client, Error};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::name::Name;
use zzz_core::queue::Queue;
use zzz_core::selection::Selection;
use zzz_core::state::State;

/// If the entry tells of one being added: the job, and its service.
pub fn added_in(entry: &TraceEntry) -> Option<(JobId, Name)> {
    entry.job.zip(entry.service.clone()).filter(|_| entry.event == "added")
}

/// Those of this service or supervisor that have been added lately, and after the entry `after`.
pub fn of(client: &Client, name: &Name, after: u64) -> Result<Vec<JobId>, Error> {
    let family = client.services(&ServiceQuery::of(vec![name.to_string()]))?;
    let entries = client.trace(Trace::default())?;
    let added = entries.iter().filter(|entry| entry.number > after).filter_map(added_in);
    Ok(added.filter(|(_, service)| family.iter().any(|it| it.name == *service)).map(|(job, _)| job).collect())
}

/// Whether any of them, or any mail that they may have made, is running or can start within `time`.
pub fn are_at_work(client: &Client, handlers: &[JobId], time: Duration) -> Result<bool, Error> {
    let limit = Timestamp::from(zzz_daemon::wall().plus(time));
    let has_any = |select, after| {
        let select = Selection { states: vec![State::Waiting, State::Running], ..select };
        let jobs = client.list(&List { select, after, ..List::default() })?.jobs;
        Ok::<_, Error>(jobs.iter().any(|job| job.times.due.is_none_or(|due| due < limit)))
    };
    let Some(&first) = handlers.iter().min() else { return Ok(false) };
    let ids: Ids = handlers.iter().map(|&id| IdRange { first: id, last: id }).collect();
    // Mail does not say which job has posted it, so all that is newer than they are counts.
    let system = Selection { queue: Some(Queue::system_name()), ..Selection::default() };
    Ok(has_any(Selection::of(&ids), None)? || has_any(system, Some(first))?)
}
