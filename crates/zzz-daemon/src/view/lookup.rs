//! From the ids and names in a request to what is on record, or to a fault that says what is missing.

use std::collections::BTreeSet;

use zzz_api::{Fault, FaultKind};
use zzz_core::id::{IdRange, JobId};
use zzz_core::name::Name;
use zzz_core::queue::Queue;
use zzz_core::selection::{Filter, MAX_LABELS, Selection, Target};
use zzz_core::state::Stage;
use zzz_core::words::probably_meant;
use zzz_store::ledger::{Order, Snapshot};

use super::schedules;
use crate::error::Result;

pub struct Resolved {
    pub filter: Filter,
    /// The jobs that were asked for by their own id or name.
    pub singled_out: BTreeSet<JobId>,
}

/// Every id, range, name and queue in a selection must lead to something.
pub fn resolve(ledger: &dyn Snapshot, selection: &Selection) -> Result<Resolved> {
    if selection.labels.len() > MAX_LABELS {
        return Err(FaultKind::Invalid.with(format_args!("jobs are selected by at most {MAX_LABELS} labels")).into());
    }
    if let Some(name) = &selection.queue {
        queue(ledger, name)?;
    }
    if let Some(name) = &selection.schedule {
        let runs = Filter { schedule: Some(name.clone()), ..Filter::at(&Stage::ALL) };
        if ledger.find(&runs, Order::OldestFirst, 1)?.is_empty() {
            schedules::find(ledger, name)?;
        }
    }
    let mut ranges = Vec::new();
    for target in &selection.jobs {
        let (range, missing) = match target {
            Target::Name(name) if ledger.newest_named(name)?.is_none() && schedules::find(ledger, name).is_ok() => {
                let message = format!("the schedule {name} has no run on record; `zzz why {name}` says when it is due");
                return Err(FaultKind::NotFound.with(message).into());
            }
            Target::Name(name) => (ledger.newest_named(name)?.map(IdRange::from), "job named"),
            Target::Ids(range) => {
                let within = Filter { ranges: vec![*range], ..Filter::at(&Stage::ALL) };
                let any = !ledger.find(&within, Order::OldestFirst, 1)?.is_empty();
                (any.then_some(*range), if range.single().is_some() { "job" } else { "job in the range" })
            }
        };
        let others = if matches!(target, Target::Name(_)) { ", and `zzz tree` every service" } else { "" };
        let message = || format!("there is no {missing} {target} on record; `zzz ls --all` lists every job{others}");
        ranges.push(range.ok_or_else(|| FaultKind::NotFound.with(message()))?);
    }
    let singled_out = ranges.iter().filter_map(|range| range.single()).collect();
    Ok(Resolved { filter: selection.filter(ranges), singled_out })
}

/// Of a range, the first that is on record.
pub fn one(ledger: &dyn Snapshot, target: Target) -> Result<JobId> {
    let filter = resolve(ledger, &Selection { jobs: vec![target], ..Selection::default() })?.filter;
    Ok(ledger.find(&filter, Order::OldestFirst, 1)?.single().ok_or_else(no_such_job)?)
}

pub fn no_such_job() -> Fault {
    FaultKind::NotFound.with("there is no such job")
}

pub fn queue(ledger: &dyn Snapshot, name: &Name) -> Result<Queue> {
    let mut queues = ledger.queues()?;
    let found = queues.iter().position(|queue| queue.name == *name).ok_or_else(|| no_such_queue(name, &queues))?;
    Ok(queues.swap_remove(found))
}

pub fn no_such_queue(name: &Name, queues: &[Queue]) -> Fault {
    if let Err(why) = Queue::check_name(name) {
        return FaultKind::NotFound.with(why);
    }
    let meant = suggestion(name, queues.iter().map(|queue| &*queue.name));
    FaultKind::NotFound
        .with(format_args!("there is no queue named {name}{meant}; `zzz queue {name} --slots 1` makes it"))
}

/// Follows a name that is none of the `known`, and is empty unless one of them is much like it.
pub(super) fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    probably_meant(name, known).map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default()
}
