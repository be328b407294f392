//! A schedule's firing, as a pure fold: `(progress, event) -> decisions`.
//!
//! The daemon stores the progress in the same commit as the jobs that it decides on, so no crash comes between the two.

use std::collections::VecDeque;
use std::iter::successors;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use zzz_calendar::{Timetable, When};

use super::fired::Fired;
use super::{CatchUp, MAX_BACKLOG, ON_TIME, Overlap, Schedule};
use crate::id::JobId;
use crate::state::State;
use crate::time::Time;

/// How many of its latest lapses a schedule remembers.
const HISTORY: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Where in its jitter it fires.
    seed: u64,
    /// When it was given its present expression.
    origin: Time,
    /// Every time up to this one has been dealt with.
    cursor: Time,
    fired: Fired,
    /// The last boot that an `@reboot` has dealt with.
    boot: Option<String>,
    /// When its next time comes, with jitter.
    pub next: Option<Time>,
    pub is_paused: bool,
    /// Times that wait for an earlier run to end.
    pub owed: VecDeque<Time>,
    pub lapses: Vec<Lapse>,
    pub last: Option<Ending>,
    pub last_success: Option<Time>,
    /// What `expect-success` is counted from.
    pub(super) watched_since: Time,
    overdue_at: Option<Time>,
    pub is_overdue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub job: JobId,
    pub state: State,
    pub at: Time,
}

/// Times that were not run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lapse {
    pub first: Time,
    pub last: Time,
    pub count: u64,
    /// There were too many to count.
    pub is_more: bool,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Missed(CatchUp),
    Overlap(JobId),
    Replaced,
    Backlog,
    Paused,
}

/// What the fold must be told.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub schedule: &'a Schedule,
    pub zone: &'a TimeZone,
    pub now: Time,
    /// Names this boot, or this start of a container.
    pub boot: &'a str,
    /// Its runs that have not ended.
    pub live: &'a [JobId],
    /// They all ended while no daemon was there, and that is about to be recorded.
    pub are_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// The clock may have moved, either way.
    Tick,
    Ended(Ending),
    /// It has been declared anew, as the facts have it.
    Changed {
        has_new_times: bool,
        is_newly_watched: bool,
    },
    /// By hand, whatever else is running.
    Run,
    Pause,
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Start(Time),
    /// Until an earlier run has ended.
    Hold(Time),
    Cancel(JobId),
    Skip(Lapse),
    SetBack,
    Alert,
    Recover,
    Pause,
    Resume,
    Already,
}

impl Progress {
    /// With `spares_this_boot`, an `@reboot` waits for the next.
    pub fn new(facts: &Facts<'_>, seed: u64, spares_this_boot: bool) -> Self {
        Self {
            seed,
            origin: facts.now,
            cursor: facts.now,
            fired: Fired::default(),
            boot: (spares_this_boot && facts.schedule.when == When::Boot).then(|| facts.boot.into()),
            next: None,
            is_paused: false,
            owed: VecDeque::new(),
            lapses: Vec::new(),
            last: None,
            last_success: None,
            watched_since: facts.now,
            overdue_at: None,
            is_overdue: false,
        }
    }

    /// For a record that may be out of date: any time up to now may have been run.
    pub fn pass_over(&mut self, now: Time) {
        self.cursor = self.cursor.max(now);
        self.owed.clear();
    }

    pub fn wake(&self) -> Option<Time> {
        self.next.into_iter().chain(self.overdue_at).min()
    }

    /// Whether it needs a tick that its [`wake`](Self::wake) does not ask for.
    pub fn is_unsettled(&self, now: Time, boot: &str) -> bool {
        let is_new_boot = self.boot.as_ref().is_some_and(|known| known != boot);
        self.cursor.max(self.watched_since) > now || is_new_boot || !self.owed.is_empty()
    }

    /// How long after each of its times it fires.
    pub fn delay(&self, schedule: &Schedule) -> Duration {
        Duration::from_millis(
            schedule.jitter.and_then(|most| self.seed.checked_rem(most.as_millis() as u64)).unwrap_or(0),
        )
    }

    /// The times that it has yet to deal with, without jitter.
    pub fn coming<'a>(&'a self, schedule: &'a Schedule, zone: &'a TimeZone) -> impl Iterator<Item = Time> {
        let timetable = Timetable { when: &schedule.when, zone, origin: self.origin.into() };
        let fresh = move |&(mut after): &Time| loop {
            let time = timetable.next(after.into())?.into();
            match self.fired.through(time) {
                Some(end) => after = end,
                None => return Some(time),
            }
        };
        successors(fresh(&self.cursor), fresh)
    }

    pub fn step(&mut self, facts: &Facts<'_>, event: Event) -> Vec<Decision> {
        let mut step = Step { progress: self, facts, decisions: Vec::new() };
        step.hear(event);
        step.decisions
    }
}

struct Step<'a> {
    progress: &'a mut Progress,
    facts: &'a Facts<'a>,
    decisions: Vec<Decision>,
}

impl Step<'_> {
    fn hear(&mut self, event: Event) {
        let (Facts { schedule, zone, now, boot, .. }, progress) = (*self.facts, &mut *self.progress);
        match event {
            Event::Ended(ending) => {
                progress.last = Some(ending);
                if ending.state == State::Succeeded {
                    (progress.last_success, progress.watched_since) = (Some(ending.at), ending.at);
                }
            }
            Event::Changed { has_new_times, is_newly_watched } => {
                if has_new_times {
                    (progress.origin, progress.cursor) = (now, now);
                    progress.boot = (schedule.when == When::Boot).then(|| boot.into());
                }
                progress.watched_since = if is_newly_watched { now } else { progress.watched_since };
            }
            Event::Tick | Event::Run | Event::Pause | Event::Resume => {}
        }
        self.follow_clock();
        let due = self.take_due();
        self.fire(due);
        self.release();
        match (event, self.progress.is_paused) {
            // A run whose time has come in this very step is as good.
            (Event::Run, _) if !self.decisions.iter().any(|decision| matches!(decision, Decision::Start(_))) => {
                self.decisions.push(Decision::Start(now.whole_second()));
            }
            (Event::Pause, false) => {
                self.progress.is_paused = true;
                self.decisions.push(Decision::Pause);
                self.drop_owed(Reason::Paused);
            }
            (Event::Resume, true) => {
                self.progress.is_paused = false;
                self.decisions.push(Decision::Resume);
            }
            (Event::Pause | Event::Resume, _) => self.decisions.push(Decision::Already),
            _ => {}
        }
        self.watch();
        let next = self.progress.coming(schedule, zone).next().filter(|_| !self.progress.is_paused);
        self.progress.next = next.map(|time| time.plus(self.progress.delay(schedule)));
    }

    fn follow_clock(&mut self) {
        let (progress, now) = (&mut *self.progress, self.facts.now);
        progress.watched_since = progress.watched_since.min(now);
        if progress.cursor > now {
            progress.fired.set_back(now);
            progress.cursor = now.minus(progress.delay(self.facts.schedule));
            self.decisions.push(Decision::SetBack);
        }
    }

    /// Deals with every time that has come, and gives those that its `catch-up` wants run, oldest first.
    fn take_due(&mut self) -> Vec<Time> {
        let (Facts { schedule, zone, now, boot, .. }, progress) = (*self.facts, &*self.progress);
        if schedule.when == When::Boot {
            let is_new = self.progress.boot.replace(boot.into()).is_none_or(|known| known != boot);
            let mut due = Vec::from_iter(is_new.then(|| now.whole_second()));
            if self.progress.is_paused {
                self.skip(&std::mem::take(&mut due), Reason::Paused);
            }
            return due;
        }
        let reached = now.minus(progress.delay(schedule));
        let timetable = Timetable { when: &schedule.when, zone, origin: progress.origin.into() };
        let latest = |until: Time| timetable.last(progress.cursor.into(), until.into()).map(Time::from);
        let Some(newest) = latest(reached) else { return Vec::new() };
        let wanted = match schedule.catch_up {
            _ if progress.is_paused => 0,
            CatchUp::None => usize::from(reached.since(newest) <= ON_TIME),
            CatchUp::Latest => 1,
            CatchUp::All => MAX_BACKLOG,
        };
        let backwards = successors(Some(newest), |time| latest(Time(time.0 - 1)));
        let mut due: Vec<_> =
            backwards.take(wanted).take_while(|&time| progress.fired.through(time).is_none()).collect();
        due.reverse();

        let passed = due.first().map_or(newest, |first| Time(first.0 - 1));
        let missed: Vec<_> =
            progress.coming(schedule, zone).take_while(|&time| time <= passed).take(MAX_BACKLOG + 1).collect();
        let reason = if progress.is_paused { Reason::Paused } else { Reason::Missed(schedule.catch_up) };
        let lapse =
            Lapse::of(&missed, reason).map(|lapse| match latest(passed).filter(|_| missed.len() > MAX_BACKLOG) {
                Some(last) => Lapse { last, count: MAX_BACKLOG as u64, is_more: true, ..lapse },
                None => lapse,
            });
        let previous = std::mem::replace(&mut self.progress.cursor, newest);
        due.first()
            .into_iter()
            .for_each(|&first| self.progress.fired.add(lapse.is_none().then_some(previous), first, newest));
        lapse.into_iter().for_each(|lapse| self.record(lapse));
        due
    }

    fn fire(&mut self, due: Vec<Time>) {
        let (Facts { schedule, live, are_over, .. }, owed) = (*self.facts, self.progress.owed.len());
        let Some((&newest, older)) = due.split_last() else { return };
        let room = MAX_BACKLOG.saturating_sub(if schedule.overlap == Overlap::Allow { live.len() } else { owed });
        let taken = match (schedule.overlap, live.last()) {
            (Overlap::Skip, Some(&job)) if !are_over || owed > 0 => return self.skip(&due, Reason::Overlap(job)),
            (Overlap::Replace, _) => {
                self.drop_owed(Reason::Replaced);
                self.skip(older, Reason::Replaced);
                self.decisions.extend(live.iter().filter(|_| owed == 0 && !are_over).copied().map(Decision::Cancel));
                &[newest][..]
            }
            (Overlap::Skip | Overlap::Queue | Overlap::Allow, _) => {
                let (taken, excess) = due.split_at(room.min(due.len()));
                self.skip(excess, Reason::Backlog);
                taken
            }
        };
        self.progress.owed.extend(taken);
        let is_held = schedule.overlap != Overlap::Allow && !live.is_empty();
        self.decisions.extend(taken.last().filter(|_| is_held).copied().map(Decision::Hold));
    }

    fn release(&mut self) {
        let (Facts { schedule, live, .. }, owed) = (*self.facts, &mut self.progress.owed);
        let free = if schedule.overlap == Overlap::Allow { owed.len() } else { usize::from(live.is_empty()) };
        self.decisions.extend(owed.drain(..free.min(owed.len())).map(Decision::Start));
    }

    /// Once for each stretch without a success, paused or not: a pause can be forgotten.
    fn watch(&mut self) {
        let progress = &mut *self.progress;
        let deadline = self.facts.schedule.expect_success.map(|patience| progress.watched_since.plus(patience));
        let is_overdue = deadline.is_some_and(|deadline| deadline <= self.facts.now);
        progress.overdue_at = deadline.filter(|_| !is_overdue);
        if std::mem::replace(&mut progress.is_overdue, is_overdue) != is_overdue {
            self.decisions.push(if is_overdue { Decision::Alert } else { Decision::Recover });
        }
    }

    fn drop_owed(&mut self, reason: Reason) {
        let owed = Vec::from(std::mem::take(&mut self.progress.owed));
        self.skip(&owed, reason);
    }

    fn skip(&mut self, times: &[Time], reason: Reason) {
        Lapse::of(times, reason).into_iter().for_each(|lapse| self.record(lapse));
    }

    /// All that one job has held up make one entry, as do a backlog's, so that they push no other out.
    fn record(&mut self, lapse: Lapse) {
        let lapses = &mut self.progress.lapses;
        match lapses.last_mut() {
            Some(last)
                if last.reason == lapse.reason && matches!(lapse.reason, Reason::Overlap(_) | Reason::Backlog) =>
            {
                (last.last, last.count) = (lapse.last, last.count + lapse.count);
            }
            _ => lapses.push(lapse),
        }
        lapses.drain(..lapses.len().saturating_sub(HISTORY));
        self.decisions.push(Decision::Skip(lapse));
    }
}

impl Lapse {
    fn of(times: &[Time], reason: Reason) -> Option<Self> {
        Some(Self { first: *times.first()?, last: *times.last()?, count: times.len() as u64, is_more: false, reason })
    }
}
