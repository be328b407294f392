//! The queue as a whole: whether anything is in it, and trying it all now.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use zzz_api::Client;
use zzz_api::reply::{Job, WaitingFor};
use zzz_api::request::{List, Verb};
use zzz_core::hook::Via;
use zzz_core::id::{Ids, JobId};
use zzz_core::queue::Queue;
use zzz_core::routine::Kind;
use zzz_core::selection::Selection;
use zzz_core::state::State;

use super::Office;
use super::outage::WATCHER;

/// How long a flush waits for attempts that were under way, and may be about to back off.
const STRAGGLERS: Duration = Duration::from_secs(3);
const LIVE: [State; 3] = [State::Waiting, State::Running, State::Paused];

fn is_mail(job: &Job) -> bool {
    job.via == Via::Mail || Kind::of_argv(&job.argv).is_some_and(Kind::is_mail)
}

/// Of the queues that mail goes to unless it is told otherwise. The others may hold millions.
fn jobs(client: &Client, states: &[State]) -> impl Iterator<Item = Result<Vec<Job>>> {
    let select = |queue| Selection { queue: Some(queue), states: states.into(), ..Selection::default() };
    let mut lists =
        Vec::from([Queue::timed_name(), Queue::system_name()].map(|it| List { select: select(it), ..List::default() }));
    std::iter::from_fn(move || {
        let list = lists.pop()?;
        Some(client.list(&list).map_err(Into::into).map(|page| {
            lists.extend(page.next.map(|next| List { after: Some(next), ..list }));
            page.jobs
        }))
    })
}

pub(super) fn has_any(client: &Client) -> Result<bool> {
    for page in jobs(client, &LIVE) {
        if page?.iter().any(is_mail) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Office {
    /// Has every mail that is backing off try now, and says how many that is.
    pub fn flush(&self) -> Result<u64> {
        self.end_outage()?;
        let (began, mut count, mut stragglers) = (Instant::now(), 0, None::<BTreeSet<JobId>>);
        while stragglers.as_ref().is_none_or(|ids| !ids.is_empty() && began.elapsed() < STRAGGLERS) {
            let (mut due, mut running) = (Ids::default(), BTreeSet::new());
            for page in jobs(&self.client, &[State::Waiting, State::Running]) {
                for job in page?.iter().filter(|job| stragglers.as_ref().is_none_or(|ids| ids.contains(&job.id))) {
                    match job.waiting_for {
                        Some(WaitingFor::Backoff) if is_mail(job) || job.name.as_deref() == Some(WATCHER) => {
                            due.push(job.id);
                        }
                        None if is_mail(job) => _ = running.insert(job.id),
                        _ => {}
                    }
                }
            }
            if !due.is_empty() {
                let waiting = Selection { states: vec![State::Waiting], ..Selection::of(&due) };
                count += self.client.act(Verb::Retry, &waiting)?.ids.len() as u64;
            }
            std::thread::sleep(Duration::from_millis(if running.is_empty() { 0 } else { 100 }));
            stragglers = Some(running);
        }
        Ok(count)
    }
}
