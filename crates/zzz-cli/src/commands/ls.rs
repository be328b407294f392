//! `zzz ls`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use console::{style, truncate_str};
use jiff::Timestamp;
use zzz_api::reply::{Group, Job, Outcome, Rollback, WaitingFor};
use zzz_core::bytes::Bytes;
use zzz_core::definition::Command;
use zzz_core::handover::{Destination, Route};
use zzz_core::selection::Selection;
use zzz_core::signal::Signal;
use zzz_core::state::State;
use zzz_core::units::About;
use zzz_core::words::{counted, grouped};

use crate::connect;
use crate::listing::{Listing, Row};
use crate::select::{Select, each_page};
use crate::terminal::{self, Out, between, remark, state_style};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Every job on record
    #[arg(long, short)]
    all: bool,

    /// A line for each job, also in a long run of like ones
    #[arg(long)]
    each: bool,

    /// One JSON object for each job
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (client, select) = (connect::client()?, Selection::from(self.select));
        let (mut out, mut shown) = (Out::new(), 0);
        let mut listing = Listing::new(!self.each && terminal::width().is_some());
        let mut print = |jobs: Vec<Job>| {
            let now = Timestamp::now();
            shown += jobs.len() as u64;
            match self.json {
                true => jobs.iter().try_for_each(|job| out.json(job))?,
                false => jobs.iter().try_for_each(|job| listing.add(&mut out, job, row(job, now)))?,
            }
            Ok(out.flush()?)
        };
        let total = if self.all || !select.is_empty() {
            each_page(&client, select, false, print).map(|()| None)?
        } else {
            let overview = client.overview()?;
            print(overview.jobs).map(|()| Some(overview.total))?
        };
        listing.end(&mut out)?;
        match total {
            Some(total) if total > shown => {
                remark(format_args!("these are {} of {} jobs; --all lists every one", grouped(shown), grouped(total)));
            }
            _ if shown > 0 || self.json || terminal::width().is_none() => {}
            Some(_) => remark("there are no jobs yet; `zzz add -- COMMAND` queues one"),
            None => remark("no job matches"),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(job: &Job, now: Timestamp) -> Row {
    let times = job.times;
    let ran = match job.history.last() {
        _ if job.waiting_for.is_none() && matches!(job.state, State::Running | State::Paused) => {
            times.started.map(|started| between(started, now))
        }
        last => last.map(|attempt| between(attempt.started, attempt.ended)),
    };
    let since = between(times.ended.or(times.started).unwrap_or(times.added), now);
    [
        job.id.to_string(),
        state_style(job.state).apply_to(job.state).to_string(),
        detail(job, now),
        job.queue.to_string(),
        ran.map(|ran| About(ran).to_string()).unwrap_or_default(),
        age(since),
        job.name.as_deref().unwrap_or_default().into(),
        command(&job.argv, job.group),
    ]
}

pub fn age(age: Duration) -> String {
    if age.as_secs() < 10 { format!("{}s", age.as_secs()) } else { About(age).to_string() }
}

pub fn detail(job: &Job, now: Timestamp) -> String {
    let outcome = job.history.last().map(|attempt| attempt.outcome);
    match (job.state, job.waiting_for, job.exit_code, job.signal) {
        _ if job.rollback == Some(Rollback::Failed) => style("ROLLBACK FAILED").red().bold().to_string(),
        _ if let Some(handover) = &job.handover => match (&handover.to, handover.there) {
            (Destination::Bundle { .. }, _) => "to a bundle".into(),
            (Destination::Home { route: Route::Ssh(host), .. }, _) => format!("to {:.24}", host.to_string()),
            (_, there) => there.map_or("to another home".into(), |id| format!("as {id} there")),
        },
        _ if let [only] = job.heirs[..] => format!("into {only}"),
        (State::Merged | State::Split, ..) => format!("into {}", counted(job.heirs.len() as u64, "job")),
        (_, None, ..) if job.rollback == Some(Rollback::Succeeded) => "rolled back".into(),
        (_, None, ..) if let Some(step) = &job.step => format!("at {step:.24}"),
        (_, Some(WaitingFor::Time), ..) if let Some(due) = job.times.due => format!("in {}", About(between(now, due))),
        _ if let Some(due) = job.times.due => format!("retry in {}", About(between(now, due))),
        (_, Some(WaitingFor::Dependency), ..) if let [only] = job.after[..] => format!("after {only}"),
        (_, Some(WaitingFor::Dependency), ..) => format!("after {} jobs", job.after.len()),
        (_, Some(WaitingFor::Hooks), ..) => "hooks".into(),
        (State::Failed, ..) if outcome == Some(Outcome::TimedOut) => "timeout".into(),
        (State::Failed, ..) if let Some(last) = job.history.last().filter(|last| last.outcome == Outcome::Halted) => {
            truncate_str(last.detail.split_once(": ").map_or("halted", |(_, finding)| finding), 24, "…").into()
        }
        (State::Failed, ..) if outcome == Some(Outcome::NotRun) => "not run".into(),
        (State::Failed, _, _, Some(signal)) => format!("signal {}", Signal(signal)),
        (State::Failed | State::Succeeded, _, Some(code @ 1..), _) => format!("exit {code}"),
        (State::Running, ..) if let Some(progress) = &job.progress => format!("{progress:.24}"),
        (State::Running | State::Succeeded, ..) if job.attempts > 1 => format!("attempt {}", job.attempts),
        _ if !job.members.is_empty() => format!("merge of {}", job.members.len()),
        _ => String::new(),
    }
}

/// A shell job is shown as its script.
pub fn command(argv: &[Bytes], group: Option<Group>) -> String {
    match (group, argv) {
        (Some(Group { order, steps }), _) => format!("{order} of {}", counted(steps, "step")),
        (None, [.., script]) if Command::Sh(script.clone()).argv() == argv => script.to_string(),
        (None, argv) => Command::Run(argv.to_vec()).to_string(),
    }
}
