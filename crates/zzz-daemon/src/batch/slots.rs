//! Giving waiting jobs their slots, and with those the units that they need.

use zzz_core::definition::Definition;
use zzz_core::life::Event;
use zzz_core::queue::Queue;
use zzz_core::resource::Pool;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_store::ledger::{Order, Result, Snapshot};

use super::Batch;

impl Batch<'_> {
    /// Starts up to `limit` of the queue's jobs, and says how many it has dealt with. None passes one that lacks its
    /// units, so small jobs cannot starve a large one.
    pub fn fill_slots(&mut self, queue: &Queue, limit: u64) -> Result<u64> {
        let (mut pool, mut count) = (free_units(&*self.ledger, queue)?, 0);
        for mut job in self.ledger.claim(&queue.name, limit)? {
            let definition = self.definition(&job)?;
            let event = match queue.settings.misfit(&queue.name, &definition.demands) {
                Some(why) => Event::Misfit(why),
                None => {
                    let Ok(units) = pool.take(&definition.demands) else {
                        self.short_of_units.push(queue.name.clone());
                        break;
                    };
                    job.units = units;
                    Event::Claimed(self.clock.epoch().clone())
                }
            };
            self.apply(job, &event)?;
            count += 1;
        }
        Ok(count)
    }

    /// Completes "the job …", if it or one of its handlers could never start.
    pub(super) fn misfit(&self, job: &Definition) -> Result<Option<String>> {
        let handlers = job.handlers.iter().map(|it| (it, "has a handler that "));
        for (job, lead) in std::iter::once((job, "")).chain(handlers).filter(|(job, _)| !job.demands.is_empty()) {
            let name =
                if lead.is_empty() { job.queue_name() } else { job.queue.clone().unwrap_or_else(Queue::system_name) };
            let queue = self.ledger.queues()?.into_iter().find(|queue| queue.name == name);
            if let Some(why) = queue.and_then(|queue| queue.settings.misfit(&name, &job.demands)) {
                return Ok(Some(format!("{lead}{why}")));
            }
        }
        Ok(None)
    }
}

pub fn free_units(ledger: &dyn Snapshot, queue: &Queue) -> Result<Pool> {
    let mut pool = Pool::new(&queue.settings.resources);
    if !queue.settings.resources.0.is_empty() {
        let holders = Filter { queue: Some(queue.name.clone()), ..Filter::at(&Stage::WITH_PROCESSES) };
        for id in ledger.find(&holders, Order::OldestFirst, u64::MAX)?.iter() {
            pool.subtract(&ledger.listed_job(id)?.units);
        }
    }
    Ok(pool)
}
