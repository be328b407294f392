//! 3. Work outlives the daemon, with all its output and its true exit status.

use super::history::{History, Run, Time, Told};
use crate::faults::Kind;
use crate::journal::{Event, Order};
use crate::machine::Host;
use crate::witness;

pub fn check(history: &History<'_>) -> Vec<String> {
    let told = history.told();
    let wrong = told
        .iter()
        .filter_map(|told| Some(format!("{told}, but {}", ending(history, told).or_else(|| output(history, told))?)));
    wrong.chain(services(history)).collect()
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
    let written = witness::output(run.attempt, run.end.filter(|end| end.lines > 0)?.lines);
    let pieces = history.account(told.host)?.output.iter().filter(|piece| {
        (piece.job, piece.attempt, piece.stream.as_deref()) == (told.job.id, Some(told.ending.attempt), Some("stdout"))
            && piece.step.is_none()
    });
    let kept: String = pieces.filter_map(|piece| piece.text.as_deref()).collect();
    let is_admitted = told.ending.detail.contains("could not be written")
        && history.has_struck(told.host, &[Kind::FullDisk, Kind::FailingWrites, Kind::NoDescriptors], ..);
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
