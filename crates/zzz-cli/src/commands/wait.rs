//! `zzz wait`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use zzz_api::Client;
use zzz_api::reply::Progress;
use zzz_api::request::Wait;
use zzz_core::selection::Selection;
use zzz_core::units::About;
use zzz_core::words::{counted, grouped};

use super::exit_code;
use crate::connect;
use crate::select::Select;
use crate::terminal::{Out, remark};

const REDRAW: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// At the end, print how many of the jobs are in each state
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (client, select) = (connect::client()?, Selection::from(self.select));
        let is_for_all = select.is_empty();
        // With a state, finding no job is an answer. With a label alone, it is more likely a slip.
        let needs_match = select.label.is_some() && select.states.is_empty();
        let first = client.wait(&Wait { select, resume: None, timeout_ms: Some(0) })?;
        let Progress { counts, removed, unsuccessful, .. } = wait_on(&client, first, is_for_all)?;
        if self.json {
            let mut out = Out::new();
            out.json(&counts).and_then(|()| out.flush())?;
        }
        if is_for_all {
            if let held @ 1.. = counts.unended() {
                let held = counted(held, "job");
                remark(format_args!(
                    "nothing runs or is due, but a later time, a pause, a hand-over or a queue with no slots holds back {held}"
                ));
            }
            return Ok(ExitCode::SUCCESS);
        }
        unsuccessful.iter().for_each(super::run::explain);
        if counts.unsuccessful() > unsuccessful.len() as u64 {
            let (part, whole) = (grouped(counts.unsuccessful()), counted(counts.ended(), "job"));
            remark(format_args!("in all, {part} of {whole} did not succeed"));
        }
        match (counts.ended(), removed) {
            (0, 0) if needs_match => bail!("no job matches; `zzz ls --all` lists every job"),
            (0, 0) => remark("no job matches"),
            (_, 0) => {}
            _ => remark(format_args!("{} went off the record, and may not have succeeded", counted(removed, "job"))),
        }
        Ok(exit_code(counts.unsuccessful() + removed == 0))
    }
}

fn wait_on(client: &Client, mut progress: Progress, is_for_all: bool) -> Result<Progress> {
    let before = if is_for_all { progress.counts } else { Default::default() };
    let has_bar = io::stderr().is_terminal() && progress.counts.unended() > 1;
    let bar = if has_bar { ProgressBar::new(0).with_finish(ProgressFinish::AndClear) } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}  {msg}")?);
    let mut patience = REDRAW;
    while !progress.done {
        let counts = progress.counts;
        let ended = counts.ended().saturating_sub(before.ended());
        let mut notes = vec![format!("{} running", counts.running)];
        match counts.unsuccessful().saturating_sub(before.unsuccessful()) {
            0 => {}
            unsuccessful => notes.push(format!("{} failed", grouped(unsuccessful))),
        }
        notes.extend(
            progress
                .seconds_left
                .map(|left| format!("about {} left", About(Duration::from_secs(left.max(1.0) as u64)))),
        );
        bar.update(|bar| {
            bar.set_len(ended + counts.unended());
            bar.set_pos(ended);
        });
        bar.set_message(notes.join(", "));

        let asked = Instant::now();
        let timeout_ms = has_bar.then_some(patience.as_millis() as u64);
        progress = client.wait(&Wait { resume: progress.resume, timeout_ms, ..Wait::default() })?;
        // Counting a million jobs takes a while, and must not become the daemon's main work.
        patience = (asked.elapsed().saturating_sub(patience) * 10).clamp(REDRAW, REDRAW * 20);
    }
    Ok(progress)
}
