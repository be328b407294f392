//! `zzz cancel`, `retry`, `rollback`, `rm`, `pause` and `resume`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_api::Client;
use zzz_api::reply::{Changed, Reworked, Skipped};
use zzz_api::request::{QueueChange, RetryWith, Verb};
use zzz_core::id::Ids;
use zzz_core::name::Name;
use zzz_core::selection::Selection;
use zzz_core::words::counted;

use super::check::JobFile;
use super::{elsewhere, exit_code};
use crate::select::{Select, is_single, required};
use crate::terminal::{Out, remark};
use crate::{Usage, connect};

const MOST_REMARKS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Print {"id": N} for each job that was changed
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    select: Select,

    /// Print {"id": N} for each job that was changed; with only --queue, the queue as `zzz queue --json` does
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct RetryArgs {
    #[command(flatten)]
    args: Args,

    /// Start from nothing: forget their finished steps and their checkpoints
    #[arg(long)]
    fresh: bool,

    /// Go on under the definition in FILE, and say which finished steps that keeps
    #[arg(long, value_name = "FILE", conflicts_with_all = ["failed", "fresh"])]
    with: Option<PathBuf>,

    /// Only say which it would keep
    #[arg(long, requires = "with")]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    args: Args,

    /// Stop the rollback that is under way; it has then failed
    #[arg(long)]
    abandon: bool,
}

impl RollbackArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.args.run(if self.abandon { Verb::Abandon } else { Verb::Rollback })
    }
}

impl RetryArgs {
    pub fn run(self) -> Result<ExitCode> {
        let select = Selection::from(self.args.select);
        match self.with {
            None => act(if self.fresh { Verb::RetryFresh } else { Verb::Retry }, select, self.args.json),
            Some(file) => retry_with(select, &file, self.dry_run, self.args.json),
        }
    }
}

fn retry_with(mut select: Selection, path: &Path, dry_run: bool, json: bool) -> Result<ExitCode> {
    let job = is_single(&select).then(|| select.jobs.pop()).flatten().filter(|_| select.is_empty());
    let job = job.ok_or_else(|| Usage("--with is for one job, given by its id or its name".into()))?;
    let JobFile { source, folder, .. } = super::submit::checked(path)?;
    let request = RetryWith { job, source, directory: Some(folder.into()), dry_run };
    let Reworked { changed, kept, dropped } = connect::client()?.retry_with(&request)?;
    let mut out = Out::new();
    for (steps, is_kept) in [(kept, true), (dropped, false)] {
        steps.iter().try_for_each(|step| match (json, is_kept) {
            (true, _) => out.json(&json!({ "step": step, "kept": is_kept })),
            (false, true) => out.line(format_args!("keep     {step}")),
            (false, false) => out.line(format_args!("discard  {step}")),
        })?;
    }
    out.flush()?;
    if dry_run && changed.skipped_count == 0 { Ok(ExitCode::SUCCESS) } else { report(&changed, "retrying", json) }
}

impl Args {
    pub fn run(self, verb: Verb) -> Result<ExitCode> {
        act(verb, self.select.into(), self.json)
    }
}

impl PauseArgs {
    pub fn run(self, verb: Verb) -> Result<ExitCode> {
        let select = Selection::from(self.select);
        match &select.queue {
            Some(name) if (Selection { queue: None, ..select.clone() }).is_empty() => {
                set_paused(&connect::client()?, name, verb == Verb::Pause, self.json).map(|()| ExitCode::SUCCESS)
            }
            _ => act(verb, select, self.json),
        }
    }
}

fn set_paused(client: &Client, name: &Name, paused: bool, json: bool) -> Result<()> {
    let was_paused = paused || client.queue(name)?.paused;
    let queue = client.set_queue(name, QueueChange { paused: Some(paused), ..QueueChange::default() })?;
    let mut out = Out::new();
    match queue.counts.running {
        _ if json => out.json(&queue).and_then(|()| out.flush())?,
        0 if paused => remark(format_args!("paused queue {name}")),
        running if paused => {
            remark(format_args!("paused queue {name}; what is running ({}) runs on", counted(running, "job")));
        }
        _ if was_paused => remark(format_args!("resumed queue {name}")),
        _ => remark(format_args!("queue {name} was not paused")),
    }
    if !paused && queue.counts.paused > 0 {
        let jobs = counted(queue.counts.paused, "paused job");
        remark(format_args!("it has {jobs}, which `zzz resume --queue {name} --state paused` resumes"));
    }
    Ok(())
}

fn act(verb: Verb, select: Selection, json: bool) -> Result<ExitCode> {
    let (select, client) = (required(select)?, connect::client()?);
    let (command, done) = match verb {
        Verb::Cancel => ("cancel", "cancelled"),
        Verb::Retry | Verb::RetryFresh => ("retry", "retrying"),
        Verb::Rollback => ("rollback", "rolled back"),
        Verb::Abandon => ("rollback", "stopped the rollback of"),
        Verb::Pause => ("pause", "paused"),
        Verb::Resume => ("resume", "resumed"),
        Verb::Remove => ("rm", "removed"),
    };
    let changed = client.act(verb, &select).map_err(|error| elsewhere::explain(&client, &select, command, error))?;
    let code = report(&changed, done, json)?;
    // Whoever pauses or removes a schedule's run by that name may well believe that the schedule is dealt with.
    if changed.ids.is_empty() || matches!(verb, Verb::Pause | Verb::Resume | Verb::Remove) {
        elsewhere::advice(&client, &select, command).into_iter().for_each(remark);
    }
    Ok(code)
}

pub fn report(changed: &Changed, done: &str, json: bool) -> Result<ExitCode> {
    sum_up_skipped(changed);
    let ids: Ids = changed.ids.iter().copied().collect();
    match (ids.count(), ids.ranges().len()) {
        _ if json => super::add::print_ids(&changed.ids, true)?,
        (0, _) if changed.skipped_count == 0 => remark("no job matches"),
        (0, _) => {}
        (1, _) => remark(format_args!("{done} job {ids}")),
        (count, ..=MOST_REMARKS) => remark(format_args!("{done} {}: {ids}", counted(count, "job"))),
        (count, _) => remark(format_args!("{done} {}", counted(count, "job"))),
    }
    if changed.revived_count > 0 {
        remark(format_args!("that includes {}", counted(changed.revived_count, "cancelled dependant")));
    }
    Ok(exit_code(!changed.skipped.iter().any(|skipped| skipped.refused)))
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
