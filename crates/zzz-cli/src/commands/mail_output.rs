//! `zzz mail-output`: the program of the job that the daemon adds to mail another's output.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use zzz_core::id::JobId;
use zzz_core::units::Size;
use zzz_process::account::Account;
use zzz_process::output::{Piece, Reader};
use zzz_store::home::Home;

/// The headers come on stdin.
#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    attempt: u32,

    /// Sendmail runs as the job did.
    #[arg(long)]
    user: Option<String>,

    #[arg(long)]
    even_if_empty: bool,

    #[arg(last = true, required = true)]
    sendmail: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let cause =
            std::env::var("ZZZ_CAUSE").ok().and_then(|id| id.parse().ok()).context("only the daemon runs this")?;
        let (folder, mut has_output) = (Home::locate()?.job(JobId(cause)), false);
        let read = |take: &mut dyn FnMut(&[u8]) -> io::Result<()>| {
            let mut is_ours = false;
            Reader::new(&folder).read(&mut |piece| match piece {
                Piece::Output(origin, bytes) => {
                    // A power cut can take the index, which then puts all in attempt 0.
                    is_ours = origin.attempt == self.attempt || origin.attempt == 0;
                    if is_ours { take(bytes) } else { Ok(()) }
                }
                Piece::Cut(bytes) if is_ours => {
                    take(format!("\n[zzz: {} of output was cut here]\n", Size(bytes)).as_bytes())
                }
                Piece::Cut(_) => Ok(()),
            })
        };
        read(&mut |_| {
            has_output = true;
            Ok(())
        })?;
        if !has_output && !self.even_if_empty {
            return Ok(ExitCode::SUCCESS);
        }

        let mut sendmail = Command::new(&self.sendmail[0]);
        if let Some(account) = self.user.as_deref().map(Account::usable).transpose().map_err(anyhow::Error::msg)? {
            let (name, (uid, gid)) = (account.name(), account.ids());
            sendmail.uid(uid).gid(gid).env("HOME", account.home()).env("USER", &name).env("LOGNAME", name);
        }
        let sendmail = sendmail.args(&self.sendmail[1..]).stdin(Stdio::piped()).spawn();
        let mut sendmail = sendmail.with_context(|| format!("cannot run {}", self.sendmail[0].display()))?;
        let mut message = sendmail.stdin.take().context("it has no stdin")?;
        let written =
            io::copy(&mut io::stdin(), &mut message).and_then(|_| read(&mut |bytes| message.write_all(bytes)));
        // One that has stopped reading has a reason, and its status gives that. Any other would send half a mail.
        if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            sendmail.kill()?;
            return Err(error.into());
        }
        drop(message);
        Ok(ExitCode::from(sendmail.wait()?.code().map_or(1, |code| code as u8)))
    }
}
