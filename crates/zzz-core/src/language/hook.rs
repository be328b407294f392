//! The `hook` form: a name, a command, and which jobs it is told of when.

use std::str::FromStr;

use zzz_sexp::Sexp;

use super::Problem;
use super::form::{Form, integer, parsed, several};
use super::job::JobReader;
use super::untaken::Untaken;
use crate::definition::Limit;
use crate::hook::{Hook, MAX_BATCH, Moment};
use crate::state::State;

pub const HOOK_OPTIONS: [&str; 3] = ["on", "state", "batch"];
const NOT_FOR_HOOKS: [&str; 7] = ["name", "at", "after", "after-any-end", "key", "merge", "stdin"];
const MAX_CHOICES: usize = 256;

/// A job's options may stand on the hook or on its job, but on the hook `:queue` and `:label` choose what it is told of.
pub fn read(form: &Form<'_>, mut options: Untaken<'_>, reader: &mut JobReader<'_>) -> Option<Hook> {
    let [name, job_form] = form.arguments[..] else {
        let expected = r#"expected a name and one job, as in (hook "audit" (run "./audit") :on added)"#;
        reader.problems.add(Problem::at(form.head, expected));
        return None;
    };
    let name = reader.problems.note(parsed(name));
    let on = options.find("on", reader).map_or_else(
        || Err(Problem::at(form.head, "a hook needs `:on`, with adding, added, started or ended")),
        |given| choices(given.value).map_err(|problem| problem.of_option("on")),
    );
    let on: Option<Vec<Moment>> = reader.problems.note(on);
    let queues = options.take("queue", reader, |value, _| choices(value)).unwrap_or_default();
    let labels = options.take("label", reader, |value, _| choices(value)).unwrap_or_default();
    let states = options.take("state", reader, |value, _| match choices::<State>(value)? {
        _ if on.as_ref().is_some_and(|on| !on.contains(&Moment::Ended)) => {
            Err(Problem::at(value, "it is for `:on ended`"))
        }
        states if states.iter().all(|state| state.has_ended()) => Ok(states),
        _ => Err(Problem::at(value, "expected states that a job ends in, such as failed")),
    });
    let batch = options.take("batch", reader, |value, _| integer(value, 1..=MAX_BATCH)).unwrap_or(1);

    let job = options.standing_job(job_form, "hook", &HOOK_OPTIONS, &NOT_FOR_HOOKS, reader)?;
    let on = on?;
    let is_bare = job.attachments().next().is_none() && job.handlers.is_empty() && job.rollback.is_none();
    if job.steps.is_some() {
        reader.problems.add(Problem::at(job_form, "a hook is one command, since it reads the job on its stdin"));
    } else if on.contains(&Moment::Adding) && job.routine().is_some() {
        reader.problems.add(Problem::at(job_form, "an `adding` hook is a `run` or a `sh`"));
    } else if on.contains(&Moment::Adding) && !(is_bare && job.policy.retries() == Limit::Of(0)) {
        let message = "an `adding` hook runs once and is no job, so it has no attachment, retry, handler or rollback";
        reader.problems.add(Problem::at(job_form, message));
    }
    Some(Hook { name: name?, job, on, queues, labels, states: states.unwrap_or_default(), batch })
}

fn choices<T: FromStr<Err = String>>(sexp: &Sexp) -> Result<Vec<T>, Problem> {
    match several(sexp, MAX_CHOICES)? {
        [] => Err(Problem::at(sexp, "this list is empty")),
        items => items.iter().map(parsed).collect(),
    }
}
