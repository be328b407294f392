//! The schedules that have a run on each node: those that say so, and in a cluster those for `@reboot`.
//!
//! Their fold still decides once for each time. Overlap is judged here, node by node. So is `@reboot`: a node
//! runs those that are declared when it boots, and the fold sees only to the nodes that have booted already.

use zzz_calendar::When;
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
        let is_meant = |node: &Node| schedule.when != When::Boot || !node.boot.is_empty();
        let nodes = self.ledger.nodes()?.into_iter().filter(|(node, lease)| lease.is_live() && is_meant(node));
        self.add_on(&nodes.map(|(node, _)| node).collect::<Vec<_>>(), record, schedule, time)
    }

    /// Under `zzz up` a node boots once that has declared its files, which may add or drop such schedules.
    /// Until then it has no boot.
    pub(super) fn put_off_boot(&mut self) -> Result<()> {
        self.unbooted_node()?.map_or(Ok(()), |node| self.set_node(&Node { boot: String::new(), ..node }))
    }

    /// Runs the `@reboot` schedules here, unless that has been done in this boot or this run of `zzz up`.
    pub(super) fn greet_boot(&mut self) -> Result<()> {
        let Some(node) = self.unbooted_node()? else { return Ok(()) };
        let node = Node { boot: self.boot(), ..node };
        for record in self.ledger.schedules()?.iter().filter(|it| it.progress.next.is_none() && !it.progress.is_paused)
        {
            let schedule = self.ledger.declaration(record)?;
            if schedule.when == When::Boot && !record.is_dormant {
                self.add_on(std::slice::from_ref(&node), record, &schedule, self.now.wall.whole_second())?;
            }
        }
        self.set_node(&node)
    }

    /// Under `zzz up` it begins with the machine's, so that a daemon which comes after finds that it has booted.
    fn boot(&self) -> String {
        format!("{} {}", self.almanac.boot, self.almanac.session.as_deref().unwrap_or_default())
    }

    fn unbooted_node(&mut self) -> Result<Option<Node>> {
        let boot = self.boot();
        Ok(self.own_node()?.map(|(node, _)| node.clone()).filter(|node| !node.boot.starts_with(&boot)))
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
            let mut job = schedule.run();
            job.requires.retain(|tag| *tag != pin);
            job.requires.push(pin);
            started.push(self.add_for(record, job, time, Role::Run)?);
        }
        Ok(started)
    }
}
