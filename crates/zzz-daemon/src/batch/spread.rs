//! The schedules that have a run on each node: those that say so, and in a cluster those for `@reboot`.
//!
//! Their fold still decides once for each time. Overlap is judged here, node by node.

use zzz_calendar::When;
use zzz_core::definition::Definition;
use zzz_core::id::Ids;
use zzz_core::life::Event;
use zzz_core::node::Node;
use zzz_core::schedule::{MAX_OVERLAP, Overlap, Record, Role, Schedule};
use zzz_core::time::Time;
use zzz_core::trace::Note;
use zzz_store::ledger::Result;

use super::Batch;

impl Batch<'_> {
    pub(super) fn is_spread(&self, schedule: &Schedule) -> bool {
        self.here().is_shared() && (schedule.is_on_every_node || schedule.when == When::Boot)
    }

    /// On the nodes that are up.
    pub(super) fn add_everywhere(&mut self, record: &Record, schedule: &Schedule, time: Time) -> Result<Ids> {
        let nodes = self.ledger.nodes()?.into_iter().filter(|(_, lease)| lease.is_live());
        self.add_on(&nodes.map(|(node, _)| node).collect::<Vec<_>>(), record, schedule, time)
    }

    /// Runs the `@reboot` schedules here, unless that has been done in this boot or this run of `zzz up`.
    pub(super) fn greet_boot(&mut self) -> Result<()> {
        let boot = self.almanac.session.as_deref().unwrap_or(&self.almanac.boot).to_owned();
        let Some(node) = self.standing()?.map(|(node, _)| node.clone()).filter(|node| node.boot != boot) else {
            return Ok(());
        };
        let node = Node { boot, ..node };
        for record in self.ledger.schedules()?.iter().filter(|it| it.progress.next.is_none() && !it.progress.is_paused)
        {
            let schedule = self.ledger.declaration(record)?;
            if schedule.when == When::Boot && !record.is_dormant {
                self.add_on(std::slice::from_ref(&node), record, &schedule, self.now.wall.whole_second())?;
            }
        }
        self.set_node(&node)
    }

    fn add_on(&mut self, nodes: &[Node], record: &Record, schedule: &Schedule, time: Time) -> Result<Ids> {
        let (mut live, mut started) = (Vec::new(), Ids::default());
        for job in self.ledger.jobs(&self.ledger.live_runs(&record.name, Role::Run)?)? {
            live.push((job.id, self.objects.fit(&*self.ledger, &job)?));
        }
        for node in nodes.iter().filter(|node| node.takes_jobs() && node.unmet(&schedule.job).is_none()) {
            let pin = node.name.clone().into();
            let earlier: Vec<_> =
                live.iter().filter(|(_, fit)| fit.requires.contains(&pin)).map(|&(id, _)| id).collect();
            match (schedule.overlap, earlier.last()) {
                (Overlap::Replace, _) => earlier.iter().try_for_each(|&id| self.report(id, &Event::Cancel))?,
                (Overlap::Allow, _) if earlier.len() < MAX_OVERLAP => {}
                (_, None) => {}
                (_, Some(id)) => {
                    let event = Note::new("overlap", format!("its job {id} on node {} has not ended", node.name));
                    self.trace_schedule(&record.name, event, vec![Note::new("skip", "skip this time there")])?;
                    continue;
                }
            }
            let mut job: Definition = schedule.run();
            job.requires.retain(|tag| *tag != pin);
            job.requires.push(pin);
            started.push(self.add_for(record, job, time, Role::Run)?);
        }
        Ok(started)
    }
}
