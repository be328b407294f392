//! `zzz cancel`, `retry`, `rollback`, `rm`, `pause` and `resume`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_api::Client;
use zzz_api::reply::Reworked;
use zzz_api::request::{QueueChange, RetryWith, Verb};
use zzz_core::name::Name;
use zzz_core::selection::Selection;
use zzz_core::words::counted;

use crate::job_file::JobFile;
use crate::select::{Select, is_single, required};
use crate::terminal::{Out, remark};
use crate::{Usage, changes, connect, elsewhere};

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
    #[arg(long, requires = "with", conflicts_with_all = ["failed", "fresh"])]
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
    let JobFile { source, folder, .. } = JobFile::checked(path)?;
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
    if dry_run && changed.skipped_count == 0 {
        Ok(ExitCode::SUCCESS)
    } else {
        changes::report(&changed, "retrying", json)
    }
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
    // It is only for the remark, so an error here must not keep the change from being tried.
    let was_paused = paused || client.queue(name).map_or(true, |queue| queue.paused);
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
    let code = changes::report(&changed, done, json)?;
    // Whoever pauses or removes a schedule's run by that name may well believe that the schedule is dealt with.
    if changed.ids.is_empty() || matches!(verb, Verb::Pause | Verb::Resume | Verb::Remove) {
        elsewhere::advice(&client, &select, command).into_iter().for_each(remark);
    }
    Ok(code)
}
