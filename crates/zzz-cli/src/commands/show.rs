//! `zzz show`.

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use console::{style, truncate_str};
use jiff::Timestamp;
use zzz_api::reply::{Job, Rollback, Step};
use zzz_api::request::List;
use zzz_api::{brief, options};
use zzz_core::id::Ids;
use zzz_core::state::State;
use zzz_core::units::{About, Size};
use zzz_core::words::joined;
use zzz_store::step;
use zzz_store::workspace::Workspace;

use super::elsewhere;
use crate::connect;
use crate::select::{Select, each_match, required};
use crate::terminal::{Out, between, local, state_style};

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

/// Nothing for an empty value.
pub fn field(out: &mut Out, label: &str, value: Option<String>) -> io::Result<()> {
    match value.filter(|value| !value.is_empty()) {
        Some(value) => out.line(format_args!("  {} {value}", style(format!("{label:14}")).dim())),
        None => Ok(()),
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
    let mut field = |label: &str, value| field(out, label, value);
    let time = |time: Timestamp| local(time, "%F %T %Z");
    field("why", job.why.clone())?;
    field("command", Some(brief::command(&job.argv, job.group)))?;
    field("cwd", Some(job.cwd.to_string()))?;
    field("queue", Some(job.queue.to_string()))?;
    field("node", job.node.as_deref().map(String::from))?;
    field("priority", (job.priority != 0).then(|| job.priority.to_string()))?;
    field("labels", Some(joined(&job.labels, ", ")))?;
    field("key", job.key.as_deref().map(String::from))?;
    field("after", Some(job.after.iter().copied().collect::<Ids>().to_string()))?;
    field("merge of", Some(job.members.iter().copied().collect::<Ids>().to_string()))?;
    field("follows", job.cause.map(|cause| format!("job {cause}")))?;
    field(
        "run of",
        job.schedule.as_ref().zip(job.times.scheduled).map(|(name, due)| format!("schedule {name}, for {}", time(due))),
    )?;
    field("run of", job.hook.as_ref().map(|name| format!("hook {name}")))?;
    for (option, value) in &job.options {
        field(&option.replace('_', "-"), Some(options::in_words(value)))?;
    }
    field("added", Some(format!("{}, by {}, for uid {}", time(job.times.added), job.via, job.uid)))?;
    for attempt in &job.history {
        let took = About(between(attempt.started, attempt.ended));
        field(
            &format!("attempt {}", attempt.attempt),
            Some(format!("{}, {took}: {}", time(attempt.started), attempt.detail)),
        )?;
    }
    if matches!(job.state, State::Running | State::Paused) && job.waiting_for.is_none() {
        let pid = job.pid.map(|pid| format!(", as process {pid}")).unwrap_or_default();
        field(
            &format!("attempt {}", job.attempts),
            job.times.started.map(|started| format!("since {}{pid}", time(started))),
        )?;
    }
    field("given", Some(job.units.to_string()))?;
    field("progress", job.progress.clone())?;
    field("peak memory", job.usage.peak_memory.map(|bytes| Size(bytes).to_string()))?;
    field("cpu time", job.usage.cpu_seconds.map(|seconds| About(Duration::from_secs_f64(seconds)).to_string()))?;
    field("steps", job.group.is_none().then(|| script_steps(job.dir.as_path())))?;
    field("ended", job.times.ended.map(time))?;
    field("dir", (job.attempts > 0).then(|| job.dir.to_string()))?;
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
    let depth = |step: &Step| step.path.matches('/').count();
    // From the last up, so that it is known at each depth whether another comes after.
    let (mut has_later, mut labels) = (Vec::new(), Vec::new());
    for step in steps.iter().rev() {
        has_later.resize(depth(step) + 1, false);
        let lines: String = has_later[..depth(step)].iter().map(|&more| if more { "│  " } else { "   " }).collect();
        let branch = if std::mem::replace(&mut has_later[depth(step)], true) { "├─" } else { "└─" };
        labels.push(format!("{lines}{branch} {}", step.path.rsplit('/').next().unwrap_or_default()));
    }
    let (width, now) = (labels.iter().map(|label| label.chars().count()).max().unwrap_or(0), Timestamp::now());
    for (step, label) in steps.iter().zip(labels.iter().rev()) {
        let state = match step.state {
            None => style("not begun".into()).dim(),
            Some(_) if step.undone => style("undone".into()).yellow(),
            Some(state) => state_style(state).apply_to(state.to_string()),
        };
        let until = step.ended.or(step.detail.is_none().then_some(now));
        let ran =
            step.started.zip(until).map(|(start, end)| About(between(start, end)).to_string()).unwrap_or_default();
        let started = step.started.map(|time| local(time, "%T")).unwrap_or_default();
        let trouble = step.detail.clone().filter(|_| step.group.is_none() && step.state != Some(State::Succeeded));
        let progress = step.progress.clone().filter(|_| step.pid.is_some());
        let notes: Vec<_> = (step.attempts > 1)
            .then(|| format!("attempt {}", step.attempts))
            .into_iter()
            .chain(trouble)
            .chain(progress)
            .collect();
        let notes = if notes.is_empty() { String::new() } else { format!("  ({})", joined(notes, " ")) };
        let command = brief::command(&step.argv, step.group);
        out.line(format_args!(
            "  {label:width$}  {state:11} {started:8} {ran:>6}  {}{notes}",
            truncate_str(&command, 60, "…")
        ))?;
    }
    Ok(())
}
