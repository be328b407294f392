//! The shell around each queue's [`Governor`]: it reads the machine, and freezes and thaws the jobs.
//!
//! Only a queue that has bounds and work is looked at, so an idle daemon still never wakes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use zzz_core::life::{Event, Intent, Phase};
use zzz_core::load::{Governor, Load, Look, Measure, Move, Strain, WhenBusy};
use zzz_core::name::Name;
use zzz_core::node::NodeId;
use zzz_core::queue::Queue;
use zzz_core::state::Stage;
use zzz_core::time::Steady;
use zzz_process::trap;
use zzz_store::ledger::Result;

use crate::batch::Batch;

/// The kernel works out the load average this often.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Governors(BTreeMap<Name, Governor>);

impl Governors {
    /// Says when to look again.
    pub fn look(&mut self, batch: &mut Batch<'_>, queues: &[Queue]) -> Result<Option<Steady>> {
        let (mut before, now, mut again) = (std::mem::take(&mut self.0), batch.now.steady, None);
        let node = batch.here().node;
        for queue @ Queue { name, settings, .. } in queues {
            let (running, yielded) = (queue.held_on(node, &[Stage::Running]), queue.held_on(node, &[Stage::Yielded]));
            let pauses = settings.bounds.when_busy == WhenBusy::Pause;
            let has_work = queue.startable(node) > 0 || pauses && running > 0;
            if yielded == 0 && !(has_work && settings.bounds.all().next().is_some()) {
                continue;
            }
            let interval = trap::number("look-millis").map_or(INTERVAL, |millis| Duration::from_millis(millis as u64));
            let governor = self.0.entry(name.clone()).or_insert(before.remove(name).unwrap_or_default());
            if let Some(decision) = governor.step(settings.bounds, read, &Look { now, interval, running, yielded }) {
                carry_out(batch, name, decision)?;
            }
            again = again.or((pauses || governor.strain.is_some()).then(|| now.plus(interval)));
        }
        Ok(again)
    }

    /// Whether the queue may start a job now. Those that it has frozen go first.
    pub fn let_start(&self, queue: &Queue, node: NodeId) -> bool {
        let is_calm = self.0.get(&queue.name).is_none_or(|governor| governor.strain.is_none());
        is_calm && queue.startable(node) > 0 && queue.held_on(node, &[Stage::Yielded]) == 0
    }

    pub fn are_looking(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn strains(&self) -> BTreeMap<Name, Strain> {
        self.0.iter().filter_map(|(name, governor)| Some((name.clone(), governor.strain?))).collect()
    }
}

fn carry_out(batch: &mut Batch<'_>, queue: &Name, decision: Move) -> Result<()> {
    let wanted = if matches!(decision, Move::Freeze(_)) { Intent::Run } else { Intent::Yield };
    let mut jobs = Vec::new();
    for id in batch.ledger.held_by(batch.here().node, Some(queue))?.iter() {
        let job = batch.ledger.listed_job(id)?;
        if matches!(job.life.phase, Phase::Running { intent, .. } if intent == wanted) {
            jobs.push((Reverse(job.place.priority), id));
        }
    }
    jobs.sort_unstable();
    let (event, chosen) = match decision {
        Move::Freeze(strain) => (Event::Yield(strain), &jobs[jobs.len().saturating_sub(1)..]),
        Move::Thaw => (Event::Proceed, &jobs[..jobs.len().min(1)]),
        Move::ThawAll => (Event::Proceed, &jobs[..]),
    };
    chosen.iter().try_for_each(|&(_, id)| batch.report(id, &event))
}

/// What cannot be read holds nothing back.
fn read(measure: Measure) -> u64 {
    let (injected, file, after) = match measure {
        Measure::Load => ("load", "/proc/loadavg", ""),
        Measure::CpuPressure => ("cpu-pressure", "/proc/pressure/cpu", "some avg10="),
        Measure::MemoryPressure => ("memory-pressure", "/proc/pressure/memory", "some avg10="),
        Measure::IoPressure => ("io-pressure", "/proc/pressure/io", "some avg10="),
        Measure::FreeMemory => ("free-memory", "/proc/meminfo", "MemAvailable:"),
    };
    let text = fs::read_to_string(file).unwrap_or_default();
    let word = text.split_once(after).and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or_default();
    trap::number(injected).map(|reading| reading as u64).unwrap_or_else(|| match measure {
        Measure::FreeMemory => word.parse().map_or(u64::MAX, |kibibytes: u64| kibibytes << 10),
        _ => word.parse().map_or(0, |Load(hundredths)| hundredths.into()),
    })
}
