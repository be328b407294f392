//! All that `zzz up` asks of its daemons: to apply its files, what they decide, and when something essential has ended.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use zzz_api::request::{Apply, Session, Trace};
use zzz_api::{Client, Starter};
use zzz_core::name::Tag;
use zzz_core::state::State;
use zzz_core::time::Time;
use zzz_core::units::About;
use zzz_store::home::Home;

use super::console::{News, Voice};
use super::handlers;
use super::parent::{End, Ender};
use crate::commands::{apply, trace};
use crate::declarations::Gathered;
use crate::weave::Line;

/// How long `on-failure` jobs get, when the failure that they tell of ends `zzz up`.
const HANDLER_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Clients {
    pub home: Home,
    pub session: Tag,
    pub voice: Voice,
    pub ender: Ender,
}

impl Clients {
    fn client(&self) -> Client {
        Client::new(self.home.socket(), LeftToParent)
    }

    pub fn run(self, first: Gathered, read_again: impl Fn() -> Result<Gathered>, reloads: &mpsc::Receiver<()>) {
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
        let up = Some(Session { session: self.session.clone(), surroundings: crate::caller::surroundings() });
        let changes = self.client().apply(&Apply { files, folders, dry_run: false, up })?.changes;
        Ok(changes.iter().map(|change| console::strip_ansi_codes(&apply::describe(change)).into_owned()).collect())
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
