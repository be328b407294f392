//! `zzz up`: a small parent of a daemon, fit to be process 1.
//!
//! The main thread only reaps, hears signals and starts daemons, and never blocks on anything else. Other threads
//! are clients of whichever daemon there is, or print.

mod bell;
mod clients;
mod console;
mod handlers;
mod lodging;
mod parent;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use rustix::process::Signal;
use zzz_core::name::Tag;
use zzz_import::Purpose;
use zzz_process::sys::Signals;
use zzz_store::home::ConfigFile;

use crate::declarations;
use crate::format::Format;
use crate::hints;
use clients::Clients;
use console::Console;
use lodging::Lodging;
use parent::{Ender, Parent, STOPS};

#[derive(clap::Args)]
pub struct Args {
    /// Files of declarations, crontabs, supervisord files, Procfiles, or folders of them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Print each line as it is, with no name or time, and each stream to its own
    #[arg(long)]
    raw: bool,

    /// Where a file's name does not tell
    #[arg(long)]
    format: Option<Format>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // First, since process 1 loses a signal that it has made no arrangement for.
        let signals = Signals::divert(
            &[Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP, Signal::USR1, Signal::USR2, Signal::CHILD]
                .map(Signal::as_raw),
        )?;
        let config = ConfigFile::locate();
        zzz_daemon::read_config(config.as_ref())?;
        // A file stays the same one when a link on its path has come to lead elsewhere.
        let paths = declarations::with_owners(&self.files);
        let mut gathered = declarations::gather(&paths, self.format, Purpose::Up)?;
        let declared = std::mem::take(&mut gathered.declarations);
        let tops = declared.iter().filter_map(|it| it.top());
        let names = tops.flat_map(|top| top.child.with_descendants()).flat_map(|child| child.names());
        let names = names.chain(declared.iter().filter_map(|it| Some(it.schedule()?.name.clone())));
        let (width, is_empty) = (names.map(|name| name.chars().count()).max().unwrap_or(0), declared.is_empty());
        // Here a crontab mails only if it has a MAILTO, so somebody expects that mail.
        let mailing = declared.iter().filter_map(|it| it.schedule()).find(|it| it.job.mail_to.is_some());
        let lack = mailing.and_then(|it| Some(format!("{}: {}", it.name, hints::lack_of_mail([&it.job])?)));
        drop(declared);

        let lodging = Lodging::find()?;
        let session: Tag = zzz_store::durable::unique_name()?.parse().map_err(anyhow::Error::msg)?;
        let console = Console::start(&lodging.home, self.raw, width)?;
        if is_empty {
            console.voice().say("nothing is declared, so there is only the job queue".into());
        }
        if let Some(lack) = lack {
            console.voice().say(lack);
        }
        let (ender, ends) = Ender::new()?;
        let (reload, reloads) = mpsc::sync_channel(1);
        let clients = Clients { home: lodging.home.clone(), session: session.clone(), voice: console.voice(), ender };
        let read_again = move || declarations::gather(&paths, self.format, Purpose::Up);
        thread::Builder::new().spawn(move || clients.run(gathered, read_again, &reloads))?;

        let parent = Parent { home: &lodging.home, session, signals: &signals, ends, reload, voice: console.voice() };
        let status = parent.run();
        console.finish(|| signals.take_all().filter_map(Signal::from_named_raw).any(|signal| STOPS.contains(&signal)));
        Ok(ExitCode::from(status?))
    }
}
