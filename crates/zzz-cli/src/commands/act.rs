//! `zzz cancel`, `retry`, `rm`, `pause` and `resume`.

use std::process::ExitCode;

use anyhow::Result;
use zzz_api::reply::Changed;
use zzz_api::request::{QueueChange, Verb};
use zzz_core::id::Ids;
use zzz_core::selection::Selection;
use zzz_core::state::State;
use zzz_core::words::counted;

use super::exit_code;
use crate::connect;
use crate::select::{Select, required};
use crate::terminal::{Out, remark};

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
}

impl RetryArgs {
    pub fn run(self) -> Result<ExitCode> {
        let mut select = Selection::from(self.args.select);
        if self.failed {
            select.states = vec![State::Failed, State::Interrupted];
        }
        act(Verb::Retry, select, self.args.json)
    }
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
        Verb::Retry => "retrying",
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
