//! Saying what a change of jobs has come to: the ids on stdout, and in remarks what was left as it was.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_api::reply::{Changed, Skipped};
use zzz_core::id::{Ids, JobId};
use zzz_core::words::counted;

use crate::commands::exit_code;
use crate::terminal::{Out, remark};

const MOST_REMARKS: usize = 5;

pub fn print_ids(ids: &[JobId], json: bool) -> Result<()> {
    let mut out = Out::new();
    ids.iter().try_for_each(|id| if json { out.json(&json!({ "id": id })) } else { out.line(id) })?;
    Ok(out.flush()?)
}

pub fn report(changed: &Changed, done: &str, json: bool) -> Result<ExitCode> {
    sum_up_skipped(changed);
    let ids: Ids = changed.ids.iter().copied().collect();
    match (ids.count(), ids.ranges().len()) {
        _ if json => print_ids(&changed.ids, true)?,
        (0, _) if changed.skipped_count == 0 => remark("no job matches"),
        (0, _) => {}
        (1, _) => remark(format_args!("{done} job {ids}")),
        (count, ..=MOST_REMARKS) => remark(format_args!("{done} {}: {ids}", counted(count, "job"))),
        (count, _) => remark(format_args!("{done} {}", counted(count, "job"))),
    }
    if changed.revived_count > 0 {
        remark(format_args!("that includes {}", counted(changed.revived_count, "cancelled dependant")));
    }
    Ok(status(changed))
}

/// It has failed if a job that was asked for by its own id or name was refused.
pub fn status(changed: &Changed) -> ExitCode {
    exit_code(!changed.skipped.iter().any(|skipped| skipped.refused))
}

/// A line for each job that was refused or has been changed, and one for all that a selection has merely swept up.
fn sum_up_skipped(changed: &Changed) {
    let (own, swept): (Vec<&Skipped>, Vec<_>) =
        changed.skipped.iter().partition(|it| it.refused || changed.ids.contains(&it.id));
    let count = changed.skipped_count - own.len() as u64;
    match swept.iter().min_by_key(|it| it.id) {
        Some(Skipped { id, reason, .. }) if count > 1 => {
            list_skipped(own.iter().copied(), own.len() as u64);
            remark(format_args!("left {} as they were; for one, job {id} {reason}", counted(count, "job")));
        }
        _ => remark_on_skipped(changed),
    }
}

pub fn remark_on_skipped(changed: &Changed) {
    list_skipped(changed.skipped.iter(), changed.skipped_count);
}

fn list_skipped<'a>(skipped: impl ExactSizeIterator<Item = &'a Skipped>, count: u64) {
    let listed = skipped.take(MOST_REMARKS);
    let unlisted = count - listed.len() as u64;
    listed.for_each(|skipped| remark(format_args!("job {} {}", skipped.id, skipped.reason)));
    if unlisted > 0 {
        remark(format_args!("and likewise {}", counted(unlisted, "other job")));
    }
}
