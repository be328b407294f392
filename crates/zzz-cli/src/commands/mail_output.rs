//! `zzz mail-output`: the program of the job that the daemon adds to mail another's output.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use zzz_api::request::Letter;
use zzz_core::bytes::Bytes;
use zzz_core::id::JobId;
use zzz_process::account::Account;
use zzz_routines::mail::{self, HANDED_OVER, Route};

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
    pub fn run(self) -> Result<ExitCode> {
        let id = |name| {
            std::env::var(name).ok().and_then(|id| id.parse().ok()).map(JobId).context("only the daemon runs this")
        };
        let (office, mut message) = (office()?, Vec::new());
        // Encoded, output may take three times its size.
        let room = office.settings.max_size / 8;
        let output = mail::output_of(&office.home.job(id("ZZZ_CAUSE")?), self.attempt, room, room)?;
        if output.is_empty() && !self.even_if_empty {
            return Ok(ExitCode::SUCCESS);
        }
        io::stdin().read_to_end(&mut message)?;
        message.extend(output);
        let account = self.user.as_deref().map(Account::usable).transpose().map_err(anyhow::Error::msg)?;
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
        let queued = office.client.post(&Letter { from, to: vec![to], message: Bytes(message), key })?;
        queued.ids.iter().try_for_each(|id| writeln!(io::stdout(), "queued as job {id}"))?;
        Ok(ExitCode::SUCCESS)
    }

    /// As cron and at do, and as the job's user.
    fn hand_to(&self, program: &Path, account: Option<Account>, message: &[u8]) -> Result<ExitCode> {
        let mut sendmail = Command::new(program);
        if let Some(account) = account {
            let (name, (uid, gid)) = (account.name(), account.ids());
            sendmail.uid(uid).gid(gid).env("HOME", account.home()).env("USER", &name).env("LOGNAME", name);
        }
        let sendmail = sendmail.args(&self.options).arg(&self.to).env(HANDED_OVER, "1").stdin(Stdio::piped()).spawn();
        let mut sendmail = sendmail.with_context(|| format!("cannot run {}", program.display()))?;
        // One that has stopped reading has a reason, and its status gives that.
        let _ = sendmail.stdin.take().map(|mut stdin| stdin.write_all(message));
        Ok(ExitCode::from(sendmail.wait()?.code().map_or(1, |code| code as u8)))
    }
}
