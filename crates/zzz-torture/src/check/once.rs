//! 2. An attempt starts at most once, two attempts of a job never overlap, and no end is guessed.

use std::collections::HashMap;

use super::history::History;
use crate::faults::Kind;
use crate::journal::{Attempt, Event, Order};

pub fn check(history: &History<'_>) -> Vec<String> {
    [starts, overlaps, reruns, sequences, guesses].iter().flat_map(|check| check(history)).collect()
}

fn starts(history: &History<'_>) -> Vec<String> {
    let (mut began, mut fired, mut broken) = (HashMap::new(), HashMap::new(), Vec::new());
    for (time, host, event) in history.events() {
        let Event::Began { attempt, scheduled, .. } = event else { continue };
        // Then neither the ledger nor the job's directory may know of the first.
        let is_forgotten = |first| {
            let between = first..time;
            history.has_salvaged(host, first..) && history.has_struck(host, &[Kind::PowerCut], between)
        };
        if attempt.job.is_some() && began.insert((host, attempt), time).is_some_and(|first| !is_forgotten(first)) {
            broken.push(format!("on {host}, {attempt:?} started twice"));
        }
        if let Some(scheduled) = scheduled
            && fired.insert((host, scheduled), attempt.job).is_some_and(|job| job != attempt.job)
            && !history.has_salvaged(host, ..)
        {
            broken.push(format!("on {host}, the schedule fired twice for {scheduled}"));
        }
    }
    broken
}

fn overlaps(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for (time, host, event) in history.events() {
        let Event::Began { attempt, rivals, .. } = event else { continue };
        for rival in rivals.iter().filter(|rival| rival.work == attempt.work && !history.has_escaped(rival, time)) {
            let is_another_job = (rival.host, rival.job) != (host, attempt.job);
            if !(is_another_job && history.is_unwatched(rival, time)) {
                broken.push(format!("on {host}, {attempt:?} began beside {rival:?}"));
            }
        }
    }
    broken
}

fn reruns(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for (work, (_, order)) in history.orders.iter().filter(|(work, _)| !history.is_salvaged(work)) {
        let is_delivery = |event: &Event| matches!(event, Event::MailDelivered { work: mail } if mail == work);
        match order {
            Order::Command { may_rerun: false } | Order::Sleeper if history.runs_of(work).len() > 1 => {
                broken.push(format!("{work} may run only once, and ran again"));
            }
            Order::Item => {
                let was_split = |id| {
                    let mut jobs = history
                        .jobs_named(work)
                        .into_iter()
                        .flat_map(|(host, _)| history.account(host))
                        .flat_map(|it| &it.jobs);
                    jobs.any(|job| Some(job.id) == id && job.state == "split")
                };
                // It is read again by a retry, or by the heir of a job that was split while it waited for one.
                let is_retry = |[first, next]: &[&Attempt; 2]| match first.job == next.job {
                    true => first.number < next.number,
                    false => was_split(first.job) || history.accounts().next().is_none(),
                };
                let readers = history.readers_of(work);
                if !readers.array_windows().all(is_retry) {
                    broken.push(format!("{work} was given out twice: to {readers:?}"));
                }
            }
            Order::Mail => {
                let mut deliveries = history.events().filter(|(_, _, event)| is_delivery(event));
                let Some(((_, host, _), (again, ..))) = deliveries.next().zip(deliveries.next()) else { continue };
                // Each can keep the relay's answer from the disk.
                let excuses = [Kind::KillKeeper, Kind::PowerCut, Kind::FullDisk, Kind::Damage];
                if !history.has_struck(host, &excuses, ..again) {
                    broken.push(format!("mail {work} was delivered twice"));
                }
            }
            _ => {}
        }
    }
    broken
}

/// On both machines together.
fn sequences(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for (work, (_, order)) in history.orders.iter().filter(|(work, _)| !history.is_salvaged(work)) {
        let Order::Sequence { steps } = order else { continue };
        let success = |step: &str| history.runs_of(step).last()?.end.filter(|end| end.status == 0);
        for [step, next] in steps.array_windows() {
            let began = history.runs_of(next).first().map(|run| run.began);
            if began.is_some_and(|began| success(step).is_none_or(|end| end.time > began)) {
                broken.push(format!("{next} began before the last run of {step} had succeeded"));
            }
        }
        for (host, job) in history.jobs_named(work) {
            if job.state == "succeeded" && steps.iter().any(|step| success(step).is_none()) {
                broken.push(format!("on {host}, job {} is said to have succeeded, but not all its steps did", job.id));
            }
            if job.state == "failed" && job.rollback.is_none() && !history.runs_of(&format!("{work}.last")).is_empty() {
                broken.push(format!("on {host}, job {} has failed, and was not rolled back", job.id));
            }
            if job.rollback.as_deref() == Some("succeeded") && success(&format!("{work}.undo")).is_none() {
                broken.push(format!("on {host}, job {} is said to have been rolled back, and was not", job.id));
            }
        }
    }
    broken
}

fn guesses(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for told in history.told().iter().filter(|told| told.ending.outcome == "exited") {
        // With no descriptors a witness fails before it can say a word.
        let was_mute = told.run.is_none() && history.has_struck(told.host, &[Kind::NoDescriptors], ..);
        if told.run.and_then(|run| run.end).is_none() && (!was_mute || told.ending.exit_code == Some(0)) {
            broken.push(format!("{told}, but it never got to its end"));
        }
    }
    broken
}
