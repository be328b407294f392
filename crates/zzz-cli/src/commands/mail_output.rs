//! `zzz mail-output`: the program of the job that the daemon adds to mail another's output.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use zzz_api::request::Letter;
use zzz_api::{Error, FaultKind};
use zzz_core::bytes::Bytes;
use zzz_core::id::JobId;
use zzz_process::account::Account;
use zzz_routines::mail::{self, Route};
use zzz_routines::{conclude, lasting};

use super::routine::office;

/// The headers come on stdin.
#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    attempt: u32,

    /// The job's.
    #[arg(long)]
    user: Option<String>,

    #[arg(long)]
    even_if_empty: bool,

    #[arg(long)]
    to: String,

    /// For the system's sendmail.
    #[arg(last = true)]
    options: Vec<OsString>,
}

impl Args {
    /// It fails as a routine does, for now or for good.
    pub fn run(self) -> Result<ExitCode> {
        Ok(self.mail().map_or_else(|error| conclude(Err(error)), |()| ExitCode::SUCCESS))
    }

    fn mail(self) -> Result<()> {
        let id = |name| {
            std::env::var(name).ok().and_then(|id| id.parse().ok()).map(JobId).context("only the daemon runs this")
        };
        let (office, mut message) = (office()?, Vec::new());
        // Encoded, output may take three times its size.
        let room = office.settings.max_size / 8;
        let output = mail::output_of(&office.home.job(id("ZZZ_CAUSE")?), self.attempt, room, room)?;
        if output.is_empty() && !self.even_if_empty {
            return Ok(());
        }
        io::stdin().read_to_end(&mut message)?;
        message.extend(output);
        let account = self.user.as_deref().map(Account::usable).transpose()?;
        if let Route::Sendmail(program) = Route::of(&office.settings) {
            return self.hand_to(program, account, &message);
        }
        let named = mail::Message::parse(&message)
            .text("From")
            .filter(|from| from.parse::<zzz_core::routine::Sender>().is_ok());
        let from = named.unwrap_or_else(|| account.unwrap_or_else(Account::own).name());
        // Cron's lists may have spaces in place of commas.
        let to = if self.to.contains(['<', '(', '"']) { self.to } else { self.to.replace(' ', ",") };
        let key = format!("output-{}", id("ZZZ_JOB")?).parse().ok();
        match office.client.post(&Letter { from, to: vec![to], message: Bytes(message), key }) {
            Err(Error::Fault(fault)) if matches!(fault.kind, FaultKind::Refused | FaultKind::Invalid) => {
                Err(lasting(fault.message))
            }
            posted => Ok(posted.map(drop)?),
        }
    }

    /// As cron and at do, and as the job's user.
    fn hand_to(&self, program: &Path, account: Option<Account>, message: &[u8]) -> Result<()> {
        let mut sendmail = Command::new(program);
        if let Some(account) = account {
            let (name, (uid, gid)) = (account.name(), account.ids());
            sendmail.uid(uid).gid(gid).env("HOME", account.home()).env("USER", &name).env("LOGNAME", name);
        }
        sendmail.args(&self.options).arg(&self.to);
        mail::hand_over(sendmail, message)
    }
}
