//! `zzz run`: add a job, and stand in for it.

use std::process::ExitCode;

use anyhow::{Context, Result};
use zzz_api::reply::{Job, Outcome};
use zzz_api::request::Way;
use zzz_core::id::JobId;
use zzz_core::state::State;
use zzz_store::home::Home;

use super::log::follow;
use crate::new_job::{self, NewJob};
use crate::terminal::remark;
use crate::{OWN_ERROR, connect};

pub const TIMED_OUT: u8 = 124;
pub const INTERRUPTED: i32 = 130;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: NewJob,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let home = connect::home()?;
        let ids = new_job::submit(&connect::client_of(&home), self.job.into_submission()?.0, Way::Add)?;
        let id = *ids.first().context("the daemon added no job")?;
        detach_on_interrupt(&ids)?;
        stand_in(&home, id)
    }
}

pub fn stand_in(home: &Home, id: JobId) -> Result<ExitCode> {
    let job = follow(home, id)?;
    if !speaks_for_itself(&job) {
        explain(&job);
    }
    Ok(ExitCode::from(status(&job)))
}

pub fn detach_on_interrupt(ids: &[JobId]) -> Result<()> {
    let ids = ids.iter().copied().collect::<zzz_core::id::Ids>().to_string().replace(',', "");
    Ok(zzz_process::sys::on_interrupt(move || {
        remark(format_args!("detached; `zzz log -f {ids}` follows again, and `zzz cancel {ids}` stops it"));
        std::process::exit(INTERRUPTED);
    })?)
}

pub fn explain(job: &Job) {
    remark(format_args!("job {}: {}", job.id, job.why.as_deref().unwrap_or_default()));
}

/// Whether its output and its status say all that there is to say.
fn speaks_for_itself(job: &Job) -> bool {
    let outcome = job.history.last().map(|attempt| attempt.outcome);
    let is_plain = !matches!(job.state, State::Cancelled | State::Moved)
        && job.signal.is_none()
        && job.attempts == 1
        && job.rollback.is_none();
    job.state == State::Succeeded || is_plain && matches!(outcome, Some(Outcome::Exited | Outcome::NotRun))
}

/// Zero if and only if it succeeded.
fn status(job: &Job) -> u8 {
    let timed_out =
        job.history.last().is_some_and(|attempt| matches!(attempt.outcome, Outcome::TimedOut | Outcome::Halted));
    match (job.state, job.exit_code, job.signal) {
        (State::Succeeded, ..) => 0,
        (State::Moved, ..) => OWN_ERROR,
        (_, _, Some(signal)) => 128 + signal as u8,
        (State::Failed, Some(code @ 1..), _) => code,
        (State::Failed, ..) if timed_out => TIMED_OUT,
        _ => OWN_ERROR,
    }
}
