//! A job in a few words, as the command line and the dashboard both list it.

use std::time::Duration;

use jiff::Timestamp;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Command;
use zzz_core::handover::{Destination, Route};
use zzz_core::signal::Signal;
use zzz_core::state::State;
use zzz_core::units::About;
use zzz_core::words::counted;

use crate::reply::{Group, Job, Outcome, Rollback, Step, WaitingFor};

/// Zero if `end` comes first.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// Its attempt that is under way, or else its last.
pub fn ran(job: &Job, now: Timestamp) -> Option<Duration> {
    if job.is_under_way() {
        job.times.started.map(|started| between(started, now))
    } else {
        job.history.last().map(|attempt| between(attempt.started, attempt.ended))
    }
}

pub fn age(age: Duration) -> String {
    if age.as_secs() < 10 { format!("{}s", age.as_secs()) } else { About(age).to_string() }
}

/// What most needs saying beside its state.
pub fn detail(job: &Job, now: Timestamp) -> String {
    let outcome = job.history.last().map(|attempt| attempt.outcome);
    match (job.state, job.waiting_for, job.exit_code, job.signal) {
        _ if job.rollback == Some(Rollback::Failed) => "ROLLBACK FAILED".into(),
        _ if let Some(handover) = &job.handover => match (&handover.to, handover.there) {
            (Destination::Bundle { .. }, _) => "to a bundle".into(),
            (Destination::Home { route: Route::Ssh(host), .. }, _) => format!("to {:.24}", host.to_string()),
            (_, there) => there.map_or("to another home".into(), |id| format!("as {id} there")),
        },
        _ if let [only] = job.heirs[..] => format!("into {only}"),
        (State::Merged | State::Split, ..) => format!("into {}", counted(job.heirs.len() as u64, "job")),
        (_, None, ..) if job.rollback == Some(Rollback::Succeeded) => "rolled back".into(),
        (_, None, ..) if let Some(step) = &job.step => format!("at {step:.24}"),
        (_, Some(WaitingFor::Time), ..) if let Some(due) = job.times.due => format!("in {}", About(between(now, due))),
        _ if let Some(due) = job.times.due => format!("retry in {}", About(between(now, due))),
        (_, Some(WaitingFor::Dependency), ..) if let [only] = job.after[..] => format!("after {only}"),
        (_, Some(WaitingFor::Dependency), ..) => format!("after {} jobs", job.after.len()),
        (_, Some(WaitingFor::Hooks), ..) => "hooks".into(),
        (State::Failed, ..) if outcome == Some(Outcome::TimedOut) => "timeout".into(),
        (State::Failed, ..) if let Some(last) = job.history.last().filter(|last| last.outcome == Outcome::Halted) => {
            let finding = last.detail.split_once(": ").map_or("halted", |(_, finding)| finding);
            if finding.chars().count() > 24 { format!("{finding:.23}…") } else { finding.into() }
        }
        (State::Failed, ..) if outcome == Some(Outcome::NotRun) => "not run".into(),
        (State::Failed, _, _, Some(signal)) => format!("signal {}", Signal(signal)),
        (State::Failed | State::Succeeded, _, Some(code @ 1..), _) => format!("exit {code}"),
        (State::Running, ..) if let Some(progress) = &job.progress => format!("{progress:.24}"),
        (State::Running | State::Succeeded, ..) if job.attempts > 1 => format!("attempt {}", job.attempts),
        _ if !job.members.is_empty() => format!("merge of {}", job.members.len()),
        _ => String::new(),
    }
}

/// What needs saying beside a step's state: which attempt it is at, what went wrong, and how far it has got.
pub fn notes(step: &Step) -> Vec<String> {
    let attempt = (step.attempts > 1).then(|| format!("attempt {}", step.attempts));
    let trouble = step.detail.clone().filter(|_| step.group.is_none() && step.state != Some(State::Succeeded));
    let progress = step.progress.clone().filter(|_| step.pid.is_some());
    [attempt, trouble, progress].into_iter().flatten().collect()
}

/// Of a shell job.
pub fn script(argv: &[Bytes]) -> Option<&Bytes> {
    argv.last().filter(|script| Command::Sh((*script).clone()).argv() == argv)
}

/// A shell job is shown as its script.
pub fn command(argv: &[Bytes], group: Option<Group>) -> String {
    match (group, script(argv)) {
        (Some(Group { order, step_count }), _) => format!("{order} of {}", counted(step_count, "step")),
        (None, Some(script)) => script.to_string(),
        (None, None) => Command::Run(argv.to_vec()).to_string(),
    }
}
