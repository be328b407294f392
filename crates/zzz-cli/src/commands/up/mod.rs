//! `zzz up`: a small parent of a daemon, fit to be process 1.
//!
//! The main thread only reaps, hears signals and starts daemons, and never blocks on anything else. Other threads
//! are clients of whichever daemon there is, or print.

mod console;
mod handlers;
mod lodging;
mod parent;

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use zzz_api::request::{Apply, Session, Trace};
use zzz_api::{Client, Starter};
use zzz_core::name::Tag;
use zzz_core::state::State;
use zzz_core::time::Time;
use zzz_core::units::About;
use zzz_import::Purpose;
use zzz_process::sys::Signals;
use zzz_store::home::{ConfigFile, Home};

use super::{add, apply, trace};
use crate::declarations::{self, Gathered};
use crate::format::Format;
use crate::hints;
use crate::weave::Line;
use console::{Console, News, Voice};
use lodging::Lodging;
use parent::{End, Ender, Parent, STOPS};

/// How long `on-failure` jobs get, when the failure that they tell of ends `zzz up`.
const HANDLER_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);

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
        lack.into_iter().for_each(|lack| console.voice().say(lack));
        let (ender, ends) = Ender::new()?;
        let (reload, reloads) = mpsc::sync_channel(1);
        let errands = Errands { home: lodging.home.clone(), session: session.clone(), voice: console.voice(), ender };
        let read_again = move || declarations::gather(&paths, self.format, Purpose::Up);
        thread::Builder::new().spawn(move || errands.run(gathered, read_again, &reloads))?;

        let parent = Parent { home: &lodging.home, session, signals: &signals, ends, reload, voice: console.voice() };
        let status = parent.run();
        console.finish(|| signals.take_all().filter_map(Signal::from_named_raw).any(|signal| STOPS.contains(&signal)));
        Ok(ExitCode::from(status?))
    }
}

/// All that `zzz up` asks of its daemons.
#[derive(Clone)]
struct Errands {
    home: Home,
    session: Tag,
    voice: Voice,
    ender: Ender,
}

impl Errands {
    fn client(&self) -> Client {
        Client::new(self.home.socket(), LeftToParent)
    }

    fn run(self, first: Gathered, read_again: impl Fn() -> Result<Gathered>, reloads: &mpsc::Receiver<()>) {
        let begin = || {
            let last = persist(|| self.client().trace(Trace { limit: Some(1), ..Trace::default() })).pop();
            let after = last.map_or(0, |it| it.number);
            let (narrator, judge) = (self.clone(), self.clone());
            thread::Builder::new().spawn(move || narrator.narrate(after))?;
            thread::Builder::new().spawn(move || judge.await_verdict(after))?;
            self.apply(first)
        };
        if let Err(error) = begin() {
            return self.ender.end(End { status: 1, why: format!("{error:#}") });
        }
        zzz_process::sys::release_memory();
        for () in reloads {
            self.voice.say(match read_again().and_then(|gathered| self.apply(gathered)) {
                Ok(changes) if changes.is_empty() => "reloaded: nothing to change".into(),
                Ok(changes) => format!("reloaded: {}", changes.join(", ")),
                Err(error) => format!("not reloaded: {error:#}"),
            });
        }
    }

    fn apply(&self, Gathered { files, folders, .. }: Gathered) -> Result<Vec<String>> {
        let up = Some(Session { session: self.session.clone(), surroundings: add::surroundings() });
        let changes = self.client().apply(&Apply { files, folders, dry_run: false, up })?.changes;
        Ok(changes.iter().map(|change| ::console::strip_ansi_codes(&apply::describe(change)).into_owned()).collect())
    }

    /// Says what is decided about each service and schedule.
    fn narrate(self, mut after: u64) {
        let mut handlers = HashMap::new();
        loop {
            for entry in persist(|| self.client().trace(Trace { after: Some(after), wait: true, ..Trace::default() })) {
                after = entry.number;
                let decided = |kind: fn(&str) -> bool| entry.decisions.iter().any(|it| kind(&it.decision));
                handlers.extend(handlers::added_in(&entry));
                let owner = entry.schedule.as_ref().or_else(|| handlers.get(&entry.job?)).cloned();
                match (owner, entry.job.map(|job| (job, entry.step.clone().unwrap_or_default()))) {
                    (Some(owner), Some(job)) if decided(|kind| kind == "start") => {
                        self.voice.tell(News::RunStarted(owner, job));
                    }
                    (Some(owner), Some(job)) if decided(|kind| kind.parse().is_ok_and(State::has_ended)) => {
                        if entry.step.is_none() {
                            handlers.remove(&job.0);
                        }
                        self.voice.tell(News::RunEnded(owner, job));
                    }
                    _ => {}
                }
                let is_routine = entry.job.is_some() && matches!(entry.event.as_str(), "added" | "claimed");
                if (entry.service.is_some() || entry.schedule.is_some()) && !is_routine {
                    let (time, story) = (Time(entry.time.as_microsecond()), trace::story(&entry, |text| text));
                    self.voice.tell(News::Remark(Line::remark(time, story)));
                }
            }
        }
    }

    fn await_verdict(self, after: u64) {
        let (verdict, client) = (persist(|| self.client().verdict()), self.client());
        self.ender.decide(verdict.status);
        let (handlers, began) = (handlers::of(&client, &verdict.name, after).unwrap_or_default(), Instant::now());
        if !handlers.is_empty() {
            self.voice.say(format!("{} has ended; :on-failure gets up to {}", verdict.name, About(HANDLER_PATIENCE)));
        }
        while let Some(left) = HANDLER_PATIENCE.checked_sub(began.elapsed())
            && handlers::are_at_work(&client, &handlers, left).unwrap_or(false)
        {
            thread::sleep(PAUSE);
        }
        self.ender.end(End { status: verdict.status, why: format!("{} has ended", verdict.name) });
    }
}

fn persist<T>(ask: impl Fn() -> Result<T, zzz_api::Error>) -> T {
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(_) => thread::sleep(PAUSE),
        }
    }
}

/// Only the main thread starts a daemon.
struct LeftToParent;

impl Starter for LeftToParent {
    fn start(&self) -> Result<(), String> {
        Ok(())
    }

    fn on_stopped(&self) {}
}

/// Wakes a thread that is in `poll`.
struct Bell(UnixStream);

impl Bell {
    /// With the end to poll.
    fn new() -> std::io::Result<(Self, UnixStream)> {
        let (rope, bell) = UnixStream::pair()?;
        rope.set_nonblocking(true).and(bell.set_nonblocking(true)).map(|()| (Self(rope), bell))
    }

    fn ring(&self) {
        let _ = rustix::net::send(&self.0, &[0], rustix::net::SendFlags::NOSIGNAL);
    }
}
