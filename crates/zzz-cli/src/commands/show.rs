//! `zzz show`.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use zzz_api::reply::Job;
use zzz_core::id::Ids;
use zzz_core::units::About;
use zzz_core::words::joined;

use crate::connect;
use crate::select::{Select, each_page, required};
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
        let select = required(self.select)?;
        let (mut out, mut is_first) = (Out::new(), true);
        each_page(&connect::client()?, select, !self.json, |jobs| {
            for job in &jobs {
                if !self.json && !std::mem::take(&mut is_first) {
                    out.line("")?;
                }
                if self.json { out.json(job) } else { describe(&mut out, job) }?;
            }
            Ok(out.flush()?)
        })?;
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
    out.line(format_args!(
        "{}: {}",
        style(format!("job {}{name}", job.id)).bold(),
        state_style(job.state).apply_to(job.state)
    ))?;
    let mut field = |label: &str, value| field(out, label, value);
    let time = |time: Timestamp| local(time, "%F %T %Z");
    field("why", job.why.clone())?;
    field("command", Some(super::ls::command(&job.argv).to_string()))?;
    field("cwd", Some(job.cwd.to_string()))?;
    field("queue", Some(job.queue.to_string()))?;
    field("priority", (job.priority != 0).then(|| job.priority.to_string()))?;
    field("labels", Some(joined(&job.labels, ", ")))?;
    field("key", job.key.as_deref().map(String::from))?;
    field("after", Some(job.after.iter().copied().collect::<Ids>().to_string()))?;
    field("follows", job.cause.map(|cause| format!("job {cause}")))?;
    field(
        "run of",
        job.schedule.as_ref().zip(job.times.scheduled).map(|(name, due)| format!("schedule {name}, for {}", time(due))),
    )?;
    for (option, value) in &job.options {
        field(&option.replace('_', "-"), Some(value.clone()))?;
    }
    field("added", Some(time(job.times.added)))?;
    for attempt in &job.history {
        let took = About(between(attempt.started, attempt.ended));
        field(
            &format!("attempt {}", attempt.attempt),
            Some(format!("{}, {took}: {}", time(attempt.started), attempt.detail)),
        )?;
    }
    if !job.state.has_ended() && job.waiting_for.is_none() {
        let pid = job.pid.map(|pid| format!(", as process {pid}")).unwrap_or_default();
        field(
            &format!("attempt {}", job.attempts),
            job.times.started.map(|started| format!("since {}{pid}", time(started))),
        )?;
    }
    field("ended", job.times.ended.map(time))?;
    field("dir", (job.attempts > 0).then(|| job.dir.to_string()))
}
