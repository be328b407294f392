//! `mailq`, laid out as Postfix's, which is what monitoring scripts count and people know.

use std::process::ExitCode;

use anyhow::Result;
use zzz_api::reply::Mail;
use zzz_core::bytes::Bytes;
use zzz_core::state::State;
use zzz_core::words::counted;
use zzz_routines::mail::roots_socket;

use crate::connect;
use crate::terminal::{Out, local, remark};

/// List the mail that has not been delivered, and why. A * marks one that is being sent, and a ! one that waits for you
#[derive(Default, clap::Parser)]
#[command(after_help = "Each is a job: `zzz why`, `retry` and `rm` take its id. `sendmail -q` tries all that wait now.

Example:
  zzz mailq --json")]
pub struct Args {
    /// Print {"id", "state", "uid", "added", "due", "from", "subject", "size", "recipients", "why"} for each
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (home, mut out) = (connect::home()?, Out::new());
        let is_used = home.has_ledger() || home.is_node();
        let entries = if is_used { connect::client_of(&home).all_mail()? } else { Vec::new() };
        if roots_socket().is_some() {
            remark("mail that has been handed to root's daemon is in root's `mailq`");
        }
        match (self.json, entries.is_empty()) {
            (true, _) => out.json_lines(&entries)?,
            (false, true) => out.line("Mail queue is empty")?,
            (false, false) => {
                out.line("-Queue ID-  --Size-- ----Arrival Time---- -Sender/Recipient-------")?;
                entries.iter().try_for_each(|entry| print(entry, &mut out))?;
                let size: u64 = entries.iter().map(|entry| entry.delivery.size).sum();
                out.line(format_args!(
                    "-- {} Kbytes in {}.",
                    size / 1024,
                    counted(entries.len() as u64, "Request").replace(',', "")
                ))?;
            }
        }
        out.finish()
    }
}

fn print(Mail { id, state, added, delivery, why, .. }: &Mail, out: &mut Out) -> std::io::Result<()> {
    let mark = match state {
        State::Running => "*",
        State::Waiting => "",
        _ => "!",
    };
    let shown = |text: &str| Bytes::from(text);
    let (id, added) = (format!("{id}{mark}"), local(*added, "%a %b %e %T"));
    out.line(format_args!("{id:11} {:8} {added}  {}", delivery.size, shown(&delivery.from)))?;
    let mut last = None;
    for problem in &delivery.recipients {
        let why = if problem.why.is_empty() { why } else { &problem.why };
        if last.replace(why) != Some(why) {
            out.line(format_args!("({})", shown(why)))?;
        }
        out.line(format_args!("{:42}{}", "", shown(&problem.address)))?;
    }
    if last.is_none() {
        out.line(format_args!("({})", shown(why)))?;
    }
    out.line("")
}
