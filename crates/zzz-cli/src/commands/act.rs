//! `zzz cancel`, `retry`, `rollback`, `rm`, `pause` and `resume`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_api::reply::{Changed, Reworked};
use zzz_api::request::{QueueChange, RetryWith, Verb};
use zzz_core::id::Ids;
use zzz_core::selection::Selection;
use zzz_core::state::State;
use zzz_core::words::counted;

use super::check::JobFile;
use super::exit_code;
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
pub struct RetryArgs {
    #[command(flatten)]
    args: Args,

    /// The failed and the interrupted
    #[arg(long, conflicts_with = "states")]
    failed: bool,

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
        let mut select = Selection::from(self.args.select);
        if self.failed {
            select.states = vec![State::Failed, State::Interrupted];
        }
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

fn act(verb: Verb, select: Selection, json: bool) -> Result<ExitCode> {
    let (select, client) = (required(select)?, connect::client()?);
    let done = match verb {
        Verb::Cancel => "cancelled",
        Verb::Retry | Verb::RetryFresh => "retrying",
        Verb::Rollback => "rolled back",
        Verb::Abandon => "stopped the rollback of",
        Verb::Pause => "paused",
        Verb::Resume => "resumed",
        Verb::Remove => "removed",
    };
    let is_only_queue = Selection { queue: None, ..select.clone() }.is_empty();
    let (Some(name), true, Verb::Pause | Verb::Resume) = (&select.queue, is_only_queue, verb) else {
        return report(&client.act(verb, &select)?, done, json);
    };
    let queue = client.set_queue(name, QueueChange { paused: Some(verb == Verb::Pause), ..QueueChange::default() })?;
    let mut out = Out::new();
    match queue.counts.running {
        _ if json => out.json(&queue).and_then(|()| out.flush())?,
        running @ 1.. if queue.paused => {
            remark(format_args!("paused queue {name}; what is running ({}) runs on", counted(running, "job")));
        }
        _ => remark(format_args!("{done} queue {name}")),
    }
    Ok(ExitCode::SUCCESS)
}

pub fn report(changed: &Changed, done: &str, json: bool) -> Result<ExitCode> {
    remark_on_skipped(changed);
    let ids: Ids = changed.ids.iter().copied().collect();
    match (ids.count(), ids.ranges().len()) {
        _ if json => super::add::print_ids(&changed.ids, true)?,
        (0, _) if changed.skipped_count == 0 => remark("no job matches"),
        (0, _) => {}
        (1, _) => remark(format_args!("{done} job {ids}")),
        (count, ..=MOST_REMARKS) => remark(format_args!("{done} {}: {ids}", counted(count, "job"))),
        (count, _) => remark(format_args!("{done} {}", counted(count, "job"))),
    }
    Ok(exit_code(!changed.skipped.iter().any(|skipped| skipped.refused)))
}

pub fn remark_on_skipped(changed: &Changed) {
    let listed = changed.skipped.iter().take(MOST_REMARKS);
    let unlisted = changed.skipped_count - listed.len() as u64;
    listed.for_each(|skipped| remark(format_args!("job {} {}", skipped.id, skipped.reason)));
    if unlisted > 0 {
        remark(format_args!("and likewise {}", counted(unlisted, "other job")));
    }
}
