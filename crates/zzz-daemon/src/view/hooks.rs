//! Hooks as a client is shown them, and jobs as an `adding` hook is.

use serde_json::{Value, json};
use zzz_api::reply;
use zzz_core::flow::{Plan, Role::StepsRollback};
use zzz_core::hook::{Arrival, Hook};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{Life, Wait};
use zzz_core::object::Hash;
use zzz_core::schedule::Role;
use zzz_core::state::Stage;
use zzz_store::ledger::Snapshot;

use super::Viewer;
use crate::admission::Candidate;
use crate::error::Result;

pub fn show(ledger: &dyn Snapshot) -> Result<Vec<reply::Hook>> {
    let mut shown = Vec::new();
    for record in ledger.hooks()? {
        let Hook { name, job, on, queues, labels, states, batch } = ledger.hook(&record)?;
        let mut last_failure = None;
        for stage in Stage::ENDED.into_iter().filter(|stage| stage.is_dead_end()) {
            last_failure = last_failure.max(ledger.older_runs(&name, Role::Hook, stage, 0, 1)?.pop());
        }
        let (current_run, backlog) = (ledger.live_runs(&name, Role::Hook)?.pop(), ledger.backlog(&name)?);
        let (argv, source) = (job.argv(), record.source.name);
        shown.push(reply::Hook {
            name,
            on,
            queues,
            labels,
            states,
            batch,
            argv,
            source,
            current_run,
            backlog,
            last_failure,
        });
    }
    Ok(shown)
}

impl Viewer {
    /// With every step and rollback, so that no command is hidden. A job that is not on record has no id or directory.
    pub fn candidate(&self, Candidate { definition, job: old, .. }: &Candidate, arrival: &Arrival) -> Value {
        let (job, _) = match old {
            Some(old) => old.redefined(definition.clone()),
            None => Job::new(JobId(0), definition.clone(), Hash([0; 32]), self.now.wall, Life::new(Wait::Hooks)),
        };
        let (job, plan) = (Job { arrival: arrival.clone(), ..job }, Plan::new(definition));
        let numbers = (1..plan.nodes.len()).filter(|&number| plan.nodes[number].role != StepsRollback);
        let steps = numbers.map(|number| self.step(&job, &plan, number, None)).collect();
        let mut shown = json!(reply::Job { steps, ..self.describe(&job, definition, None, None) });
        if old.is_none() {
            (shown["id"], shown["dir"]) = (Value::Null, Value::Null);
            let steps = shown.get_mut("steps").and_then(Value::as_array_mut);
            steps.into_iter().flatten().for_each(|step| step["dir"] = Value::Null);
        }
        shown
    }
}
