//! `zzz show`.

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use console::{style, truncate_str};
use jiff::Timestamp;
use zzz_api::brief::{self, between};
use zzz_api::options;
use zzz_api::reply::{Job, Rollback, Step};
use zzz_api::request::List;
use zzz_core::id::Ids;
use zzz_core::units::{About, Size};
use zzz_core::words::joined;
use zzz_store::step;
use zzz_store::workspace::Workspace;

use crate::select::{Select, each_match, required};
use crate::terminal::{Out, local, state_style};
use crate::{connect, elsewhere};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// One JSON object for each job
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (select, client) = (required(self.select)?, connect::client()?);
        let (mut out, mut is_first) = (Out::new(), true);
        let list = List { select: select.clone(), explain: !self.json, steps: true, ..List::default() };
        let shown = each_match(&client, list, |jobs| {
            for job in &jobs {
                if !self.json && !std::mem::take(&mut is_first) {
                    out.line("")?;
                }
                if self.json { out.json(job) } else { describe(&mut out, job) }?;
            }
            Ok(out.flush()?)
        });
        shown.map_err(|error| elsewhere::explain(&client, &select, "show", error))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(out: &mut Out, job: &Job) -> io::Result<()> {
    let name = job.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let rollback = match job.rollback {
        Some(Rollback::Failed) => format!(", {}", style("ROLLBACK FAILED").red().bold()),
        Some(Rollback::Succeeded) => ", and rolled back".into(),
        Some(Rollback::Running) | None => String::new(),
    };
    out.line(format_args!(
        "{}: {}{rollback}",
        style(format!("job {}{name}", job.id)).bold(),
        state_style(job.state).apply_to(job.state)
    ))?;
    let time = |time: Timestamp| local(time, "%F %T %Z");
    out.field("why", job.why.clone())?;
    out.field("command", Some(brief::command(&job.argv, job.group)))?;
    out.field("cwd", Some(job.cwd.to_string()))?;
    out.field("queue", Some(job.queue.to_string()))?;
    out.field("node", job.node.as_deref().map(String::from))?;
    out.field("priority", (job.priority != 0).then(|| job.priority.to_string()))?;
    out.field("labels", Some(joined(&job.labels, ", ")))?;
    out.field("key", job.key.as_deref().map(String::from))?;
    out.field("after", Some(job.after.iter().copied().collect::<Ids>().to_string()))?;
    out.field("merge of", Some(job.members.iter().copied().collect::<Ids>().to_string()))?;
    out.field("follows", job.cause.map(|cause| format!("job {cause}")))?;
    out.field(
        "run of",
        job.schedule.as_ref().zip(job.times.scheduled).map(|(name, due)| format!("schedule {name}, for {}", time(due))),
    )?;
    out.field("run of", job.hook.as_ref().map(|name| format!("hook {name}")))?;
    for (option, value) in options::listed(&job.options) {
        out.field(&option, Some(value))?;
    }
    out.field("added", Some(format!("{}, by {}, for uid {}", time(job.times.added), job.via, job.uid)))?;
    for attempt in &job.history {
        let took = About(between(attempt.started, attempt.ended));
        out.field(
            &format!("attempt {}", attempt.attempt),
            Some(format!("{}, {took}: {}", time(attempt.started), attempt.detail)),
        )?;
    }
    if job.is_under_way() {
        let pid = job.pid.map(|pid| format!(", as process {pid}")).unwrap_or_default();
        out.field(
            &format!("attempt {}", job.attempts),
            job.times.started.map(|started| format!("since {}{pid}", time(started))),
        )?;
    }
    out.field("given", Some(job.units.to_string()))?;
    out.field("progress", job.progress.clone())?;
    out.field("peak memory", job.usage.peak_memory.map(|bytes| Size(bytes).to_string()))?;
    out.field("cpu time", job.usage.cpu_seconds.map(|seconds| About(Duration::from_secs_f64(seconds)).to_string()))?;
    out.field("steps", job.group.is_none().then(|| script_steps(job.dir.as_path())))?;
    out.field("ended", job.times.ended.map(time))?;
    out.field("dir", (job.attempts > 0).then(|| job.dir.to_string()))?;
    draw(out, &job.steps)
}

/// The latest of a command's `zzz step`s.
fn script_steps(folder: &Path) -> String {
    const MOST: usize = 10;
    let steps = step::all_in(&Workspace::of_command(folder));
    let (earlier, latest) = steps.split_at(steps.len().saturating_sub(MOST));
    let shown = latest
        .iter()
        .map(|step| format!("{}{}", step.name, if step.finished.is_some() { "" } else { " (not finished)" }));
    joined((!earlier.is_empty()).then(|| format!("{} earlier", earlier.len())).into_iter().chain(shown), ", ")
}

/// Each step on a line: its place in the tree, its state, when it started, how long it ran, and what it is.
fn draw(out: &mut Out, steps: &[Step]) -> io::Result<()> {
    // From the last up, so that it is known at each depth whether another comes after.
    let (mut has_later, mut labels) = (Vec::new(), Vec::new());
    for step in steps.iter().rev() {
        has_later.resize(step.depth() + 1, false);
        let lines: String = has_later[..step.depth()].iter().map(|&more| if more { "│  " } else { "   " }).collect();
        let branch = if std::mem::replace(&mut has_later[step.depth()], true) { "├─" } else { "└─" };
        labels.push(format!("{lines}{branch} {}", step.name()));
    }
    let (width, now) = (labels.iter().map(|label| label.chars().count()).max().unwrap_or(0), Timestamp::now());
    for (step, label) in steps.iter().zip(labels.iter().rev()) {
        let state = match step.state {
            None => style("not begun".into()).dim(),
            Some(_) if step.undone => style("undone".into()).yellow(),
            Some(state) => state_style(state).apply_to(state.to_string()),
        };

        let ran = step.span(now).map(|(start, end)| About(between(start, end)).to_string()).unwrap_or_default();
        let started = step.started.map(|time| local(time, "%T")).unwrap_or_default();
        let notes = brief::notes(step);
        let notes = if notes.is_empty() { String::new() } else { format!("  ({})", joined(notes, " ")) };
        let command = brief::command(&step.argv, step.group);
        out.line(format_args!(
            "  {label:width$}  {state:11} {started:8} {ran:>6}  {}{notes}",
            truncate_str(&command, 60, "…")
        ))?;
    }
    Ok(())
}
