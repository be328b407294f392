//! A queue, as a client is shown it.

use std::time::Duration;

use zzz_api::reply::{self, Counts};
use zzz_core::node::{Lease, Node};
use zzz_core::queue::Queue;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::time::Time;
use zzz_store::ledger::{Order, Result, Snapshot};

use super::Viewer;

/// The job with the lowest id may only just have come back for a retry, so a few are looked at.
const OLDEST: u64 = 16;

pub fn oldest_wait(ledger: &dyn Snapshot, queue: &Queue, now: Time) -> Result<Option<Duration>> {
    if queue.tally.of(&[Stage::Ready]) == 0 {
        return Ok(None);
    }
    let ready = Filter { queue: Some(queue.name.clone()), ..Filter::at(&[Stage::Ready]) };
    let oldest: Vec<_> = ledger.find(&ready, Order::OldestFirst, OLDEST)?.iter().collect();
    Ok(ledger.jobs(&oldest)?.iter().map(|job| now.since(job.readied.unwrap_or(job.added))).max())
}

impl Viewer {
    pub fn queue(&self, ledger: &dyn Snapshot, queue: Queue) -> Result<reply::Queue> {
        let share = |(node, _): &(Node, Lease)| Some((node.name.clone(), queue.shares.get(&node.id)?.clone()));
        Ok(reply::Queue {
            slots: queue.settings.slots,
            limit: queue.settings.limit,
            nodes: self.nodes(ledger)?.iter().filter_map(share).collect(),
            paused: queue.settings.paused,
            bounds: queue.settings.bounds,
            why: self.strains.get(&queue.name).map(|strain| format!("giving way until {strain}")),
            counts: Counts::by(|state| queue.tally.in_state(state)),
            left_seconds: queue.time_left().map(|left| left.as_secs_f64()),
            oldest_wait_seconds: oldest_wait(ledger, &queue, self.now.wall)?.map(|wait| wait.as_secs_f64()),
            name: queue.name,
            resources: queue.settings.resources,
        })
    }
}
