//! A schedule's firing, as a pure fold: `(progress, event) -> decisions`.
//!
//! The daemon stores the progress in the same commit as the jobs that it decides on, so no crash comes between the two.

use std::iter::successors;

use jiff::tz::TimeZone;
use zzz_calendar::{Timetable, When};

use super::{CatchUp, Ending, Lapse, MAX_BACKLOG, MAX_OVERLAP, ON_TIME, Overlap, Progress, Reason, Schedule};
use crate::id::JobId;
use crate::state::State;
use crate::time::Time;

/// How many of its latest lapses a schedule remembers.
const HISTORY: usize = 20;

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
    /// Otherwise no job could be run, and its times are left for later.
    pub may_fire: bool,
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
                    // A time that is still waiting out its jitter is not lost.
                    (progress.origin, progress.cursor) =
                        (now, progress.cursor.max(now.minus(progress.delay(schedule))));
                    progress.boot = (schedule.when == When::Boot).then(|| boot.into());
                }
                if is_newly_watched {
                    progress.watched_since = now;
                }
            }
            Event::Tick | Event::Run | Event::Pause | Event::Resume => {}
        }
        self.follow_clock();
        if self.facts.may_fire || self.progress.is_paused {
            let due = self.take_due();
            self.fire(due);
            self.release();
        }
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
        // If the clock has been put right, nothing in between was missed.
        if let Some(mark) = progress.high_water.take_if(|mark| *mark <= now) {
            progress.cursor = progress.cursor.max(mark);
            if !progress.is_overdue {
                progress.watched_since = progress.watched_since.max(mark);
            }
        }
        if progress.cursor > now {
            progress.high_water = progress.high_water.into_iter().chain([progress.cursor]).min();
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
        // A missed time is not among them: it may have been missed only by a clock that was fast.
        let skipped = lapse.filter(|lapse| lapse.reason == Reason::Paused).map(|lapse| lapse.first);
        if let Some(first) = skipped.or(due.first().copied()) {
            self.progress.fired.add((lapse.is_none() || skipped.is_some()).then_some(previous), first, newest);
        }
        if let Some(lapse) = lapse {
            self.record(lapse);
        }
        due
    }

    fn fire(&mut self, due: Vec<Time>) {
        let (Facts { schedule, live, are_over, .. }, owed) = (*self.facts, self.progress.owed.len());
        let Some((&newest, older)) = due.split_last() else { return };
        let room = match (schedule.overlap, schedule.catch_up) {
            (Overlap::Allow, CatchUp::None | CatchUp::Latest) => MAX_OVERLAP.saturating_sub(live.len() + owed),
            _ => MAX_BACKLOG.saturating_sub(owed),
        };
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
        let is_held = live.len() >= schedule.most_live();
        self.decisions.extend(taken.last().filter(|_| is_held).copied().map(Decision::Hold));
    }

    fn release(&mut self) {
        let (Facts { schedule, live, .. }, owed) = (*self.facts, &mut self.progress.owed);
        let free = schedule.most_live().saturating_sub(live.len());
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
        if let Some(lapse) = Lapse::of(times, reason) {
            self.record(lapse);
        }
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
