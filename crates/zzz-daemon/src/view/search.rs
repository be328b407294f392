//! Finding a page of jobs where no index can, in a bounded time.
//!
//! The index that leaves the fewest gives candidates, and each is looked at. A page ends when it is full, or when as
//! many have been looked at as were allowed.

use zzz_api::FaultKind;
use zzz_api::request::{List, MAX_SEARCH_CHARS};
use zzz_core::definition::Definition;
use zzz_core::id::{IdRange, JobId};
use zzz_core::job::Job;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_store::ledger::{self, Order, Snapshot};

use crate::error::Result;
use crate::objects::Objects;

/// The reader answers nobody else meanwhile.
const MAX_SCAN: u64 = 20_000;

#[derive(Default)]
pub struct Found {
    pub ids: Vec<JobId>,
    /// Where to go on from, if there may be more.
    pub next: Option<JobId>,
    pub scanned: u64,
}

pub fn page(ledger: &dyn Snapshot, list: &List, limit: u64) -> Result<Found> {
    if list.search.as_ref().is_some_and(|search| search.chars().count() > MAX_SEARCH_CHARS) {
        return Err(FaultKind::Invalid
            .with(format_args!("a search is at most {MAX_SEARCH_CHARS} characters long"))
            .into());
    }
    let order = if list.newest_first { Order::NewestFirst } else { Order::OldestFirst };
    let filter = beyond(super::resolve(ledger, &list.select)?.filter, list.after, order);
    if list.search.is_none() && list.name.is_none() && list.scan.is_none() {
        let mut ids: Vec<_> = ledger.find(&filter, order, limit + 1)?.iter().collect();
        let has_more = ids.len() as u64 > limit;
        ids.truncate(limit as usize);
        return Ok(Found { next: ids.last().copied().filter(|_| has_more), ids, scanned: 0 });
    }
    let scan = list.scan.unwrap_or(MAX_SCAN).clamp(1, MAX_SCAN);
    let (source, search) = (widened(ledger, &filter, scan)?, list.search.as_deref().unwrap_or_default().to_lowercase());
    let (mut found, mut objects, mut chunk) = (Found::default(), Objects::default(), limit + 1);
    loop {
        let source = beyond(source.clone(), found.next, order);
        let span = source.ranges.iter().copied().reduce(IdRange::spanning);
        let candidates = match (&list.name, span) {
            (Some(name), Some(span)) => ledger.named(name, span, order, chunk)?,
            _ => ledger.find(&source, order, chunk)?,
        };
        let candidates: Vec<_> = candidates.iter().collect();
        for some in candidates.chunks(64) {
            let mut jobs = ledger.jobs(some)?;
            if list.newest_first {
                jobs.reverse();
            }
            for job in jobs {
                if found.ids.len() as u64 == limit || found.scanned == scan {
                    return Ok(found);
                }
                let is_hit = filter.admits(&job)
                    && (search.is_empty() || mentions(&job, &*objects.definition(ledger, job.definition)?, &search));
                found.ids.extend(is_hit.then_some(job.id));
                (found.next, found.scanned) = (Some(job.id), found.scanned + 1);
            }
        }
        if (candidates.len() as u64) < chunk {
            return Ok(Found { next: None, ..found });
        }
        chunk = (chunk * 4).min(scan - found.scanned + 1);
    }
}

fn beyond(filter: Filter, id: Option<JobId>, order: Order) -> Filter {
    match (id, order) {
        (None, _) => filter,
        (Some(id), Order::OldestFirst) => filter.after(id),
        (Some(id), Order::NewestFirst) => filter.before(id),
    }
}

/// With a label, the ledger would read through all that have it. So either that is all it is asked, or it is not asked that.
fn widened(ledger: &dyn Snapshot, filter: &Filter, scan: u64) -> ledger::Result<Filter> {
    if filter.label.is_none() || filter.schedule.is_some() {
        return Ok(filter.clone());
    }
    let filter = &Filter { other_labels: Vec::new(), ..filter.clone() };
    let queues = ledger.queues()?.into_iter().filter(|it| filter.queue.as_ref().is_none_or(|name| *name == it.name));
    Ok(match queues.map(|queue| queue.tally.of(&filter.stages)).sum::<u64>() <= scan {
        true => Filter { label: None, ..filter.clone() },
        false => Filter { queue: None, stages: Stage::ALL.into(), ..filter.clone() },
    })
}

/// `search` is in lower case.
fn mentions(job: &Job, shared: &Definition, search: &str) -> bool {
    let argv = if shared.steps.is_some() { Vec::new() } else { job.command(shared).argv() };
    let tags = job.place.name.as_deref().into_iter().chain(job.place.labels.iter().map(|label| &**label));
    let parts: Vec<_> = tags.map(str::as_bytes).chain(argv.iter().map(|word| &**word)).collect();
    let text = String::from_utf8_lossy(&parts.join(&b' ')).to_lowercase();
    search.split_whitespace().all(|word| text.contains(word))
}
