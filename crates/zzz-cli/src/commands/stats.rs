//! `zzz stats`.

use std::num::NonZeroU16;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use console::style;
use zzz_api::reply::{Seconds, Stats};
use zzz_api::request::{self, Grouping};
use zzz_core::name::{Name, Tag};
use zzz_core::units::{About, Size};
use zzz_core::words::grouped;

use crate::table::{self, Column};
use crate::terminal::{self, Out, remark};
use crate::{Usage, connect};

const BAR_CELLS: u64 = 14;

#[derive(clap::Args)]
pub struct Args {
    /// One line for each: queue, name, label or day
    #[arg(long, default_value = "queue")]
    by: Grouping,

    /// Only jobs in this queue
    #[arg(long)]
    queue: Option<Name>,

    /// Only jobs of this name, which for a schedule's runs is the schedule's
    #[arg(long, conflicts_with = "label")]
    name: Option<Name>,

    /// Only jobs with this label
    #[arg(long)]
    label: Option<Tag>,

    /// Only the last N days, counting today
    #[arg(long, value_name = "N")]
    days: Option<NonZeroU16>,

    /// One JSON object for each line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let Self { by, queue, name, label, days, json } = self;
        if by == Grouping::Name && label.is_some() || by == Grouping::Label && name.is_some() {
            bail!(Usage("jobs are summed up by name and by label, but not by both".into()));
        }
        let (lines, mut out) =
            (connect::client()?.stats(&request::Stats { by, queue, name, label, days })?, Out::new());
        match json {
            true => out.json_lines(&lines)?,
            false if lines.is_empty() && terminal::is_stdout() => remark("no such job has ended"),
            false => {
                let most = lines.iter().map(|line| line.jobs).max().unwrap_or(0);
                table::print(&mut out, &columns(by), lines.iter().map(|line| row(line, most)))?;
            }
        }
        out.finish()
    }
}

fn columns(by: Grouping) -> [Column; 10] {
    let (key, chart) = match by {
        Grouping::Queue => ("QUEUE", "LAST 14 DAYS"),
        Grouping::Name => ("NAME", "LAST 14 DAYS"),
        Grouping::Label => ("LABEL", "LAST 14 DAYS"),
        Grouping::Day => ("DAY", ""),
    };
    [
        Column::elastic(key),
        Column::number("JOBS"),
        Column::text(chart).minor(),
        Column::number("FAILED"),
        Column::number("WAIT").minor(),
        Column::number("RAN"),
        Column::number("P95").minor(),
        Column::number("CPU").minor(),
        Column::number("MEMORY").minor(),
        Column::number("LONGEST").minor(),
    ]
}

/// `most` is the largest number of jobs in any line.
fn row(line: &Stats, most: u64) -> [String; 10] {
    let time = |seconds: f64| About(Duration::from_secs_f64(seconds)).to_string();
    let of = |spread: Option<Seconds>, pick: fn(Seconds) -> f64| spread.map(pick).map(time).unwrap_or_default();
    let chart = match line.by {
        _ if !terminal::is_stdout() => String::new(),
        Grouping::Day => bar(line, most),
        _ => sparkline(&line.daily_jobs),
    };
    let failed = match line.failure_rate.map(|rate| rate * 100.0) {
        None => String::new(),
        Some(0.0) => "0%".into(),
        Some(..0.1) => style("<0.1%").red().to_string(),
        Some(percent) => style(format!("{}%", (percent * 10.0).round() / 10.0)).red().to_string(),
    };
    let has_run = line.attempts > 0;
    [
        line.heading.clone().unwrap_or("(others)".into()),
        grouped(line.jobs),
        chart,
        failed,
        of(line.wait_seconds, |it| it.median),
        of(line.duration_seconds, |it| it.median),
        of(line.duration_seconds, |it| it.p95),
        if has_run { time(line.cpu_seconds) } else { String::new() },
        if has_run { Size(line.peak_memory).to_string() } else { String::new() },
        of(line.duration_seconds, |it| it.max),
    ]
}

fn sparkline(counts: &[u64]) -> String {
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    counts
        .iter()
        .map(|count| ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(count * 8).div_ceil(most) as usize])
        .collect()
}

/// Those that failed are at its end, and shaded so that they show without colour too.
fn bar(line: &Stats, most: u64) -> String {
    let cells = |count: u64| (count * BAR_CELLS).div_ceil(most.max(1)) as usize;
    let (all, failed) = (cells(line.jobs), cells(line.failed + line.interrupted));
    format!("{}{}", "█".repeat(all - failed), style("▒".repeat(failed)).red())
}
