//! The last of a transaction's work: starting as many jobs and steps as the machine, the gate and the queues allow.

use zzz_core::node::NodeId;
use zzz_core::queue::Queue;
use zzz_core::state::Stage;
use zzz_core::time::Steady;
use zzz_store::home::Home;
use zzz_store::ledger::{self, Activity};

use super::{Gate, RETRY};
use crate::batch::{Batch, CHUNK};
use crate::governors::Governors;

#[derive(Default)]
pub struct Starts {
    /// Why there are no more.
    pub hold: Option<String>,
    pub again: Option<Steady>,
    pub takes_none: bool,
}

pub struct Starter<'a> {
    pub gate: &'a mut Gate,
    pub governors: &'a Governors,
    pub home: &'a Home,
    /// What the limit on open files allows.
    pub most: u64,
}

impl Starter<'_> {
    /// Keeps `queues` as the ledger has them.
    pub fn start(&mut self, batch: &mut Batch<'_>, queues: &mut Vec<Queue>) -> ledger::Result<Starts> {
        let (node, now) = (batch.here().node, batch.now.steady);
        let has_strays = |queue: &Queue| queue.held.contains_key(&NodeId::NOBODY);
        let has_jobs =
            queues.iter().any(|queue| queue.startable(node) > 0 || has_strays(queue)) && !batch.here().is_client();
        if !has_jobs && batch.ledger.active_parts(node, Activity::Ready, 1)?.is_empty() {
            return Ok(Starts::default());
        }
        if let Err(full) = self.home.has_room(0) {
            self.gate.hold(full.to_string(), now);
        }
        let held = |reason: &str, again| Ok(Starts { hold: Some(reason.into()), again, takes_none: true });
        match &*self.gate {
            Gate::Closed => return held("the daemon is stopping", None),
            Gate::Held { reason, until } if *until > now => return held(reason, Some(*until)),
            _ if !batch.has_lease()? => return held("this node's lease has ended", Some(now.plus(RETRY))),
            Gate::Open | Gate::Held { .. } => {}
        }
        let takes_jobs = batch.takes_jobs()?;
        if takes_jobs && queues.iter().any(has_strays) {
            queues.iter().filter(|queue| has_strays(queue)).try_for_each(|queue| batch.take_in_strays(queue))?;
            *queues = batch.ledger.queues()?;
        }
        let running: u64 = queues.iter().map(|queue| queue.held_on(node, &Stage::WITH_PROCESSES)).sum();
        let steps = batch.ledger.count_parts(node, Activity::WithProcesses)?;
        let allowed = self.most.saturating_sub(running + steps + batch.services.running());
        let (may_start, mut jobs) = (|queue: &Queue| takes_jobs && self.governors.let_start(queue, node), 0);
        for queue in queues.iter().filter(|queue| may_start(queue)) {
            jobs += batch.fill_slots(queue, allowed.min(CHUNK) - jobs)?;
        }
        // A group counts as a job but holds no descriptor, so one step can always start.
        let for_steps = (allowed - jobs).max((steps == 0).into());
        let steps = batch.start_parts(for_steps.min(CHUNK))?;
        // An empty group has ended as it began, which may have let other jobs go.
        batch.hear_endings()?;
        *queues = batch.ledger.queues()?;
        let hold = (jobs + steps >= allowed).then(|| {
            format!(
                "the daemon's limit on open files allows {} jobs at once; raise `ulimit -Hn` and restart it",
                self.most
            )
        });
        let has_more = hold.is_none() && (steps == CHUNK || jobs > 0 && queues.iter().any(may_start));
        Ok(Starts { hold, again: has_more.then_some(now), takes_none: !takes_jobs })
    }
}
