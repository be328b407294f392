//! The commands that a ledger says are running on a node: jobs that are one command, steps and rollbacks.

use std::collections::HashMap;
use std::path::PathBuf;

use zzz_core::flow::{Number, Plan};
use zzz_core::id::JobId;
use zzz_core::life::{Intent, Life, Phase, Start};
use zzz_core::node::NodeId;

use crate::ledger::{Activity, Result, Snapshot};

pub struct Command {
    pub job: JobId,
    pub number: Number,
    /// In its job's directory.
    pub folder: PathBuf,
    pub start: Start,
    pub intent: Intent,
    /// Of its whole job.
    pub whole: Life,
    /// Its job has come of a schedule or a hook.
    pub has_origin: bool,
}

pub fn commands(ledger: &dyn Snapshot, node: NodeId) -> Result<Vec<Command>> {
    let (mut commands, mut steps) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (job, number) in ledger.active_parts(node, Activity::WithProcesses, u64::MAX)? {
        steps.entry(job).or_default().push(number);
    }
    for id in ledger.held_by(node, None)?.iter() {
        let (job, mut phases) = (ledger.listed_job(id)?, Vec::new());
        if let Some(steps) = steps.remove(&id) {
            let plan = Plan::new(&ledger.definition(job.definition)?);
            for number in steps {
                phases.extend(ledger.part(id, number)?.map(|part| (number, plan.folder(number), part.life.phase)));
            }
        } else if ledger.part(id, 0)?.is_none() {
            phases.push((0, PathBuf::new(), job.life.phase.clone()));
        }
        for (number, folder, phase) in phases {
            let Phase::Running { start, intent } = phase else { continue };
            let (whole, has_origin) = (job.life.clone(), job.origin.is_some());
            commands.push(Command { job: id, number, folder, start, intent, whole, has_origin });
        }
    }
    Ok(commands)
}
