//! What is running, what has failed and what is next, in a few lines however many jobs there are.

use zzz_api::reply::{Counts, Glance};
use zzz_api::request::ScheduleQuery;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_store::ledger::{Order, Snapshot};

use super::{Viewer, schedules};
use crate::error::Result;

const FEW: u64 = 5;

impl Viewer {
    pub fn glance(&self, ledger: &dyn Snapshot) -> Result<Glance> {
        let (queues, find) = (ledger.queues()?, |stages: &[Stage], order| ledger.find(&Filter::at(stages), order, FEW));
        // Each queue's first, then each one's second, and so on.
        let mut ready = Vec::new();
        for queue in queues.iter().filter(|queue| queue.tally.of(&[Stage::Ready]) > 0) {
            ready.extend(ledger.up_next(&queue.name, FEW)?.into_iter().enumerate());
        }
        ready.sort_unstable();
        let mut due = ledger.timed(FEW)?;
        due.extend(ledger.delayed(FEW)?.into_iter().map(|(due, id)| (self.now.wall_at(due), id)));
        due.sort_unstable();
        let held = find(&[Stage::Blocked, Stage::Parked, Stage::Unvetted, Stage::Held], Order::OldestFirst)?;
        let next = ready.into_iter().map(|(_, id)| id).chain(due.into_iter().map(|(_, id)| id)).chain(held.iter());

        let mut waking: Vec<_> = ledger.schedules()?.into_iter().filter_map(|it| Some((it.wake()?, it.name))).collect();
        waking.sort_unstable();
        let names: Vec<_> = waking.into_iter().take(FEW as usize).map(|(_, name)| name).collect();
        let query = ScheduleQuery { limit: Some(names.len() as u64), names, ..ScheduleQuery::default() };
        let mut schedules = schedules::show(ledger, &self.here, &query, self.now.wall)?;
        schedules.retain(|schedule| schedule.next.is_some());
        schedules.sort_by_key(|schedule| schedule.next);
        Ok(Glance {
            counts: Counts::by(|state| queues.iter().map(|queue| queue.tally.in_state(state)).sum()),
            frozen: queues.iter().map(|queue| queue.tally.of(&[Stage::Frozen, Stage::Yielded])).sum(),
            running: self.jobs(ledger, find(&Stage::WITH_PROCESSES, Order::OldestFirst)?.iter())?,
            failed: self.jobs(ledger, find(&[Stage::Failed, Stage::Interrupted], Order::NewestFirst)?.iter())?,
            next: self.jobs(ledger, next.take(FEW as usize))?,
            schedules,
        })
    }
}
