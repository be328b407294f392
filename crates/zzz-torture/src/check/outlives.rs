//! 3. Work outlives the daemon, with all its output and its true exit status.

use super::history::{History, Run, Time, Told, whole};
use crate::faults::Kind;
use crate::journal::{Event, Order};
use crate::machine::Host;
use crate::witness;

pub fn check(history: &History<'_>) -> Vec<String> {
    let told = history.told();
    let wrong = told
        .iter()
        .filter_map(|told| Some(format!("{told}, but {}", ending(history, told).or_else(|| output(history, told))?)));
    wrong.chain(steps(history)).chain(services(history)).collect()
}

fn ending(history: &History<'_>, told: &Told<'_>) -> Option<String> {
    let end = told.run.and_then(|run| run.end);
    match told.ending.outcome.as_str() {
        "exited" => end
            .filter(|end| told.ending.exit_code != Some(end.status))
            .map(|end| format!("it exited with {}", end.status)),
        "interrupted" => {
            let was_cut_off = match told.run {
                Some(run) => was_cut_off(history, &run),
                None => {
                    history.has_struck(told.host, &[Kind::KillKeeper, Kind::PowerCut, Kind::Damage], told.ordered..)
                }
            };
            (!was_cut_off).then(|| "no fault accounts for that".into())
        }
        "stopped" | "timed-out" if *told.order == Order::Sleeper => None,
        _ => Some("nothing was wrong with the job".into()),
    }
}

/// By a fault that struck before zzz had gone on from it.
fn was_cut_off(history: &History<'_>, run: &Run<'_>) -> bool {
    let is_past = |event: &Event| match event {
        Event::Began { attempt, .. } => attempt.work == run.attempt.work,
        Event::HookTold { id } => Some(*id) == run.attempt.job,
        _ => false,
    };
    let past = history.events().skip(run.began + 1).find(|&(_, host, event)| host == run.host && is_past(event));
    let until = past.map_or(Time::MAX, |(time, ..)| time);
    history.victims(Kind::KillKeeper, until).any(|victim| victim.pid == run.keeper)
        || history.has_struck(run.host, &[Kind::PowerCut, Kind::Damage], run.began..until)
        || history.has_struck(run.host, &[Kind::Damage], ..until) && history.has_salvaged(run.host, run.began..)
}

fn output(history: &History<'_>, told: &Told<'_>) -> Option<String> {
    let run = told.run.filter(|run| {
        told.ending.outcome == "exited" && !history.has_struck(told.host, &[Kind::PowerCut], run.began..)
    })?;
    let kept = history.account(told.host)?.stdout(told.job.id, None, told.ending.attempt);
    shortfall(history, &run, &kept, &told.ending.detail)
}

/// A step's log is synced when it ends, so no power cut excuses it; and it goes with its job to the other machine.
fn steps(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for work in history.orders.keys().filter(|work| !history.is_salvaged(work)) {
        for (host, job) in history.jobs_named(work).into_iter().filter(|(_, job)| job.state != "moved") {
            for step in job.steps.iter().filter(|step| step.exit_code.is_some()) {
                let run = history.runs.iter().rfind(|Run { attempt, .. }| {
                    whole(&attempt.work) == *work
                        && (attempt.step.as_ref(), attempt.number) == (Some(&step.path), step.attempts)
                });
                let Some((run, account)) = run.zip(history.account(host)) else { continue };
                let kept = account.stdout(job.id, Some(&step.path), step.attempts);
                let shortfall = shortfall(history, run, &kept, step.detail.as_deref().unwrap_or_default());
                broken.extend(
                    shortfall.map(|how| format!("on {host}, step {}/{} has ended, but {how}", job.id, step.path)),
                );
            }
        }
    }
    broken
}

/// `detail` is what zzz has said of the ending.
fn shortfall(history: &History<'_>, run: &Run<'_>, kept: &str, detail: &str) -> Option<String> {
    let written = witness::output(run.attempt, run.end.filter(|end| end.lines > 0)?.lines);
    let is_admitted = detail.contains("could not be written")
        && history.has_struck(
            run.host,
            &[Kind::FullDisk, Kind::FailingWrites, Kind::FailingSyncs, Kind::NoDescriptors],
            ..,
        );
    (kept != written && !is_admitted)
        .then(|| format!("its log has {} bytes for the {} that it wrote", kept.len(), written.len()))
}

/// One that never ends by itself, and that nobody stops.
fn services(history: &History<'_>) -> Vec<String> {
    let restarted = |host: Host| {
        let runs = history.runs_of(&format!("{host}-steady"));
        let is_excused = |run: &Run<'_>| run.end.is_some() || was_cut_off(history, run);
        runs.iter()
            .rev()
            .skip(1)
            .any(|run| !is_excused(run))
            .then(|| format!("on {host}, a service was restarted for nothing"))
    };
    Host::BOTH.into_iter().filter_map(restarted).collect()
}
