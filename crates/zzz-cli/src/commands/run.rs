//! `zzz run`: add a job, and stand in for it.

use std::process::ExitCode;

use anyhow::{Context, Result};
use zzz_api::reply::{Job, Outcome};
use zzz_core::id::JobId;
use zzz_core::state::State;
use zzz_store::home::Home;

use super::add::{self, NewJob};
use super::log::{Printer, follow};
use crate::terminal::remark;
use crate::{OWN_ERROR, connect};

const TIMED_OUT: u8 = 124;
const INTERRUPTED: i32 = 130;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: NewJob,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let home = Home::locate()?;
        let ids = add::submit(&connect::client_of(&home), self.job.into_submission()?.0)?;
        let id = *ids.first().context("the daemon added no job")?;
        detach_on_interrupt(&ids)?;
        Ok(ExitCode::from(status(&attend(&home, id)?)))
    }
}

pub fn detach_on_interrupt(ids: &[JobId]) -> Result<()> {
    let ids = ids.iter().copied().collect::<zzz_core::id::Ids>().to_string().replace(',', "");
    Ok(zzz_process::sys::on_interrupt(move || {
        remark(format_args!("detached; `zzz log -f {ids}` follows again, and `zzz cancel {ids}` stops it"));
        std::process::exit(INTERRUPTED);
    })?)
}

/// Passes on the job's two streams until it has ended, and says what its own output and status cannot.
pub fn attend(home: &Home, id: JobId) -> Result<Job> {
    let job = follow(home, id, &mut Printer::passing_through())?;
    let outcome = job.history.last().map(|attempt| attempt.outcome);
    let speaks_for_itself = job.state != State::Cancelled && job.signal.is_none() && job.attempts == 1;
    if job.state != State::Succeeded
        && !(speaks_for_itself && matches!(outcome, Some(Outcome::Exited | Outcome::NotRun)))
    {
        remark(format_args!("job {id}: {}", job.why.as_deref().unwrap_or_default()));
    }
    Ok(job)
}

/// Zero if and only if it succeeded.
fn status(job: &Job) -> u8 {
    let timed_out = job.history.last().is_some_and(|attempt| attempt.outcome == Outcome::TimedOut);
    match (job.state, job.exit_code, job.signal) {
        (State::Succeeded, ..) => 0,
        (_, _, Some(signal)) => 128 + signal as u8,
        (State::Failed, Some(code @ 1..), _) => code,
        (State::Failed, ..) if timed_out => TIMED_OUT,
        _ => OWN_ERROR,
    }
}
