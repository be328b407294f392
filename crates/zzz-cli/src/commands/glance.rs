//! `zzz` with no command: what is running, what has failed and what is next, in 24 lines.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use zzz_api::brief::{self, between};
use zzz_api::reply::{Glance, Job, Schedule, Service};
use zzz_api::request::ServiceQuery;
use zzz_core::state::State;
use zzz_core::units::About;
use zzz_core::words::{counted, joined};

use super::ls;
use crate::connect;
use crate::table::{self, Column};
use crate::terminal::{Out, state_style};

const COLUMNS: [Column; 6] = [
    Column::number(""),
    Column::text(""),
    Column::text("").minor(),
    Column::number("").minor(),
    Column::elastic(""),
    Column::elastic(""),
];
const LINES: usize = 5;
const LAST_LINES: usize = 3;
const WELCOME: &str = "Nothing has been queued here yet. To begin:

  zzz run -- echo hello                         run a job, and follow it
  zzz add --retry 3 -- ./backup                 queue one
  zzz every nightly '30 2 * * *' -- ./report    run one each night
  zzz --help                                    list every command";

type Row = [String; 6];

pub fn run() -> Result<ExitCode> {
    let (home, mut out) = (connect::home()?, Out::new());
    // A look at a home that has never been used leaves nothing behind.
    if !home.check()? {
        out.line(WELCOME)?;
        return out.finish();
    }
    let client = connect::client_of(&home);
    let Glance { counts, frozen, running, failed, next, schedules } = client.glance()?;
    let mut services = client.services(&ServiceQuery::default())?;
    let supervisors: Vec<_> = services.extract_if(.., |service| service.argv.is_none()).collect();
    let (stopped, down): (Vec<_>, Vec<_>) =
        services.iter().filter(|service| !service.ok).partition(|service| is_stopped_by_hand(service, &supervisors));
    let now = Timestamp::now();
    let jobs = |jobs: &[Job]| jobs.iter().map(|job| job_row(job, now)).collect::<Vec<_>>();
    let up = services.iter().filter(|service| service.pid.is_some()).count() as u64;

    let of_running = [(counts.running + counts.rolling_back, "job"), (frozen, "paused job"), (up, "service")];
    section(&mut out, "Running", &of_running, "zzz ls --state running", jobs(&running))?;
    let of_failed = [(counts.failed + counts.interrupted, "job"), (down.len() as u64, "service")];
    let rows = down.iter().take(LINES - failed.len().min(3)).map(|service| service_row(service)).chain(jobs(&failed));
    section(&mut out, "Failed", &of_failed, "zzz why --failed", rows.collect())?;
    let mut rows = jobs(&next[..next.len().min(LINES - schedules.len().min(2))]);
    rows.extend(schedules.iter().map(|schedule| schedule_row(schedule, now)));
    section(
        &mut out,
        "Next",
        &[(counts.waiting, "waiting job"), (counts.paused - frozen, "paused job"), (counts.held, "held job")],
        "zzz ls",
        rows,
    )?;

    let paused: Vec<_> = client.queues()?.into_iter().filter(|queue| queue.paused).map(|queue| queue.name).collect();
    let paused = (!paused.is_empty()).then(|| format!("paused queues: {:.60}", joined(paused, ", ")));
    let trouble = client.daemon()?.trouble.map(|why| format!("no job can start: {why}"));
    let stopped = (!stopped.is_empty())
        .then(|| format!("services stopped by hand: {:.50}", joined(stopped.iter().map(|it| &it.name), ", ")));
    let warnings = [trouble, paused, stopped].into_iter().flatten().map(|warning| style(warning).yellow());
    let help = style("`zzz --help` lists the commands".into()).dim();
    warnings.chain([help]).take(LAST_LINES).try_for_each(|line| out.line(line))?;
    out.finish()
}

/// Of one that is not ok. A service is also stopped while a supervisor above it has given up or is starting again.
fn is_stopped_by_hand(service: &Service, supervisors: &[Service]) -> bool {
    use zzz_service::State::{Running, Starting, Stopped};
    let mut above = supervisors.iter().filter(|it| service.path.starts_with(&format!("{}/", it.path)));
    service.state == Stopped && above.all(|it| matches!(it.state, Starting | Running | Stopped))
}

/// `more` is the command that shows the jobs that there is no room for.
fn section(out: &mut Out, title: &str, counts: &[(u64, &str)], more: &str, rows: Vec<Row>) -> io::Result<()> {
    let said = joined(counts.iter().filter(|(count, _)| *count > 0).map(|&(count, kind)| counted(count, kind)), ", ");
    let said = match (said.is_empty(), rows.is_empty()) {
        (true, true) => ": nothing".into(),
        (true, false) => String::new(),
        (false, _) if counts[0].0 > LINES as u64 => format!(": {said}  {}", style(format!("({more})")).dim()),
        (false, _) => format!(": {said}"),
    };
    out.line(format_args!("{}{said}", style(title).bold()))?;
    table::print(out, &COLUMNS, rows.into_iter().take(LINES)).and_then(|()| out.line(""))
}

fn job_row(job: &Job, now: Timestamp) -> Row {
    let time = match (job.times.ended, job.times.started) {
        (Some(ended), _) => format!("{} ago", brief::age(between(ended, now))),
        (None, Some(started)) if job.waiting_for.is_none() => format!("for {}", brief::age(between(started, now))),
        _ => String::new(),
    };
    let (name, command) = (job.name.as_deref().unwrap_or_default().into(), brief::command(&job.argv, job.group));
    [
        job.id.to_string(),
        state_style(job.state).apply_to(job.state).to_string(),
        ls::detail(job, now),
        time,
        name,
        command,
    ]
}

fn service_row(service: &Service) -> Row {
    let kind = state_style(State::Failed).apply_to("service").to_string();
    [String::new(), kind, service.state.to_string(), String::new(), service.name.to_string(), service.why.clone()]
}

fn schedule_row(schedule: &Schedule, now: Timestamp) -> Row {
    let due = schedule.next.map(|next| format!("in {}", About(between(now, next)))).unwrap_or_default();
    let command = brief::command(&schedule.argv, schedule.group);
    [String::new(), "schedule".into(), due, String::new(), schedule.name.to_string(), command]
}
