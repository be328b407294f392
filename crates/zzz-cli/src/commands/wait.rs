//! `zzz wait`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use zzz_api::Client;
use zzz_api::reply::Waited;
use zzz_api::request::Wait;
use zzz_core::selection::Selection;
use zzz_core::units::{About, Exactly, parse_duration};
use zzz_core::words::{counted, grouped};

use super::exit_code;
use super::run::TIMED_OUT;
use crate::select::Select;
use crate::terminal::{Out, remark};
use crate::{connect, elsewhere};

const REDRAW: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Stop waiting after this long, and exit 124; the jobs go on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,

    /// At the end, print how many of the jobs are in each state
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (client, select) = (connect::client()?, Selection::from(self.select));
        let is_for_all = select.is_empty();
        // With a state, finding no job is an answer. With a label alone, it is more likely a slip.
        let needs_match = !select.labels.is_empty() && select.states.is_empty();
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let first = client.wait(&Wait { select: select.clone(), resume: None, timeout_ms: Some(0) });
        let first = first.map_err(|error| elsewhere::explain(&client, &select, "wait", error))?;
        let Waited { done, counts, removed, unsuccessful, .. } = wait_on(&client, first, is_for_all, deadline)?;
        if self.json {
            let mut out = Out::new();
            out.json(&counts).and_then(|()| out.flush())?;
        }
        if let Some(timeout) = self.timeout.filter(|_| !done) {
            let left = counted(counts.unended(), "job");
            remark(format_args!("gave up after {}, with {left} still to end", Exactly(timeout)));
            return Ok(TIMED_OUT.into());
        } else if is_for_all {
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

fn wait_on(client: &Client, mut progress: Waited, is_for_all: bool, deadline: Option<Instant>) -> Result<Waited> {
    let before = if is_for_all { progress.counts } else { Default::default() };
    let has_bar = io::stderr().is_terminal() && progress.counts.unended() > 1;
    let bar = if has_bar { ProgressBar::new(0).with_finish(ProgressFinish::AndClear) } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}  {msg}")?);
    let mut patience = REDRAW;
    while !progress.done && deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let counts = progress.counts;
        let ended = counts.ended().saturating_sub(before.ended());
        let mut notes = vec![format!("{} running", counts.running)];
        match counts.unsuccessful().saturating_sub(before.unsuccessful()) {
            0 => {}
            unsuccessful => notes.push(format!("{} failed", grouped(unsuccessful))),
        }
        notes.extend(
            progress
                .left_seconds
                .map(|left| format!("about {} left", About(Duration::from_secs(left.max(1.0) as u64)))),
        );
        bar.update(|bar| {
            bar.set_len(ended + counts.unended());
            bar.set_pos(ended);
        });
        bar.set_message(notes.join(", "));

        let asked = Instant::now();
        let limits = [has_bar.then_some(patience), deadline.map(|deadline| deadline - asked)];
        let timeout_ms = limits.into_iter().flatten().min().map(|it| it.as_micros().div_ceil(1000) as u64);
        progress = client.wait(&Wait { resume: progress.resume, timeout_ms, ..Wait::default() })?;
        // Counting a million jobs takes a while, and must not become the daemon's main work.
        patience = (asked.elapsed().saturating_sub(patience) * 10).clamp(REDRAW, REDRAW * 20);
    }
    Ok(progress)
}
