//! A schedule's events and decisions for the trace, and the answer to "why?".

use std::fmt;

use jiff::tz::TimeZone;
use zzz_calendar::When;

use super::{Decision, Event, Facts, Lapse, Progress, Reason};
use crate::state::State;
use crate::trace::Note;
use crate::units::{About, Exactly};
use crate::words::counted;

pub const NOT_RUN_YET: &str = "it has not run since it was declared";

impl Reason {
    /// For programs.
    pub fn word(self) -> &'static str {
        match self {
            Self::Missed(_) => "missed",
            Self::Overlap(_) => "overlap",
            Self::Replaced => "replaced",
            Self::Backlog => "backlog",
            Self::Paused => "paused",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missed(policy) => {
                write!(f, "the daemon was away, the machine asleep or the clock set forward, and catch-up is {policy}")
            }
            Self::Overlap(job) => write!(f, "job {job} had not ended"),
            Self::Replaced => f.write_str("a later run took its place"),
            Self::Backlog => f.write_str("too many earlier runs had not ended"),
            Self::Paused => f.write_str("the schedule was paused"),
        }
    }
}

impl Lapse {
    /// Completes "skipped …".
    pub fn describe(&self, zone: &TimeZone) -> String {
        let (first, last, more) =
            (self.first.shown(zone), self.last.shown(zone), if self.is_more { "over " } else { "" });
        match self.count {
            1 => format!("the run of {first}, because {}", self.reason),
            count => format!("{more}{} from {first} to {last}, because {}", counted(count, "run"), self.reason),
        }
    }
}

impl Event {
    pub fn note(self, decisions: &[Decision]) -> Note {
        match self {
            Self::Tick if decisions.contains(&Decision::SetBack) => Note::new("clock", "the clock has been set back"),
            Self::Tick if decisions == [Decision::Alert] => Note::new("deadline", "a success was expected by now"),
            Self::Tick => Note::new("due", "its time has come"),
            Self::Ended(ending) => Note::new("run-ended", format!("job {} {}", ending.job, ended(ending.state))),
            Self::Changed { .. } => Note::new("schedule", "has been declared"),
            Self::Run => Note::new("run", "asked to run now"),
            Self::Pause => Note::new("pause", "asked to pause"),
            Self::Resume => Note::new("resume", "asked to resume"),
        }
    }
}

impl Decision {
    pub fn note(self, facts: &Facts<'_>) -> Note {
        let zone = facts.zone;
        match self {
            Self::Start(time) => Note::new("fire", format!("add the run of {}", time.shown(zone))),
            Self::Hold(time) => {
                Note::new("hold", format!("hold the run of {} until an earlier one has ended", time.shown(zone)))
            }
            Self::Cancel(job) => Note::new("replace", format!("cancel job {job}")),
            Self::Skip(lapse) => Note::new("skip", format!("skip {}", lapse.describe(zone))),
            Self::SetBack => Note::new("set-back", "go on from the earlier time, and leave out what has just run"),
            Self::Alert => Note::new("overdue", format!("it is overdue: {}", facts.overdue())),
            Self::Recover => Note::new("recovered", "it is no longer overdue"),
            Self::Pause => Note::new("pause", "skip its times until it is resumed"),
            Self::Resume => Note::new("resume", "go on from its next time"),
            Self::Already => Note::new("already", "already so"),
        }
    }
}

impl Facts<'_> {
    pub fn overdue(&self) -> String {
        format!("no run has succeeded for {}", Exactly(self.schedule.expect_success.unwrap_or_default()))
    }
}

fn ended(state: State) -> String {
    if matches!(state, State::Cancelled | State::Interrupted) { format!("was {state}") } else { state.to_string() }
}

pub fn why(progress: &Progress, facts: &Facts<'_>) -> String {
    let &Facts { schedule, zone, now, live, .. } = facts;
    let mut parts = Vec::new();
    if progress.is_overdue {
        parts.push(format!("overdue: no run has succeeded for {}", About(now.since(progress.watched_since))));
    }
    let failure = progress.last.filter(|last| matches!(last.state, State::Failed | State::Interrupted));
    parts.extend(
        failure.map(|it| format!("its last run, job {}, {} {} ago", it.job, ended(it.state), About(now.since(it.at)))),
    );
    parts.push(match progress.next {
        _ if progress.is_paused => format!("paused, until `zzz schedule resume {}`", schedule.name),
        Some(next) => format!("next due in {}, at {}", About(next.since(now)), next.shown(zone)),
        None if schedule.when == When::Boot => "next due after a reboot".into(),
        None => "never due, since no calendar has its days".into(),
    });
    if progress.high_water.is_some_and(|mark| mark > now) {
        parts.push("the clock has been set back, and times that have run do not run again".into());
    }
    parts.extend(live.last().map(|job| match progress.owed.len() as u64 {
        0 => format!("job {job} has not ended"),
        owed => format!("job {job} has not ended, with {} behind it", counted(owed, "run")),
    }));
    parts.extend(match progress.last {
        Some(_) if failure.is_some() => None,
        Some(last) => Some(format!("job {} {} {} ago", last.job, ended(last.state), About(now.since(last.at)))),
        None => live.is_empty().then(|| NOT_RUN_YET.into()),
    });
    let is_news = |lapse: &&Lapse| match (lapse.reason, progress.last) {
        (Reason::Overlap(job), Some(last)) => last.job <= job,
        (_, last) => last.is_none_or(|last| last.at < lapse.last),
    };
    parts.extend(progress.lapses.last().filter(is_news).map(|lapse| format!("it skipped {}", lapse.describe(zone))));
    parts.join("; ")
}
