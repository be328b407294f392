//! 1. Acknowledged means durable: jobs with their attachments and their stdin, mail, steps, checkpoints, and the events that a hook is owed.

use std::collections::HashMap;

use super::history::{History, Run, Time};
use crate::journal::{Event, Order};
use crate::machine::Host;
use crate::witness;

pub fn check(history: &History<'_>) -> Vec<String> {
    // A loss to damage is the last promise's to judge.
    let lost = lost(history).into_iter().filter(|&(time, host, _)| !history.is_before_damage(host, time));
    let lost = lost.map(|(_, host, work)| format!("on {host}, {work} was acknowledged and is lost"));
    lost.chain(ids(history)).chain(progress(history)).chain(inputs(history)).chain(hooks(history)).collect()
}

/// What was acknowledged, and is neither on record nor delivered.
pub fn lost<'a>(history: &History<'a>) -> Vec<(Time, Host, &'a str)> {
    let mut lost = Vec::new();
    for (time, host, event) in history.events().filter(|&(_, host, _)| history.account(host).is_some()) {
        let Event::Acknowledged { work, id } = event else { continue };
        let is_delivery = |event: &Event| matches!(event, Event::MailDelivered { work: mail } if mail == work);
        let jobs = history.jobs_named(work);
        let is_kept = match history.orders[work.as_str()].1 {
            Order::Mail => history.events().any(|(_, _, event)| is_delivery(event)),
            _ => jobs.iter().any(|&(on, job)| {
                let has_landed = || jobs.iter().any(|&(there, _)| there != on) || history.is_salvaged(work);
                on == host && id.is_none_or(|id| id == job.id) && (job.state != "moved" || has_landed())
            }),
        };
        if !is_kept {
            lost.push((time, host, work.as_str()));
        }
    }
    lost
}

fn ids(history: &History<'_>) -> Vec<String> {
    let (mut given, mut broken) = (HashMap::new(), Vec::new());
    for (_, host, event) in history.events() {
        if let Event::Acknowledged { work, id: Some(id) } = event
            && let Some(earlier) = given.insert((host, id), work)
        {
            broken.push(format!("on {host}, id {id} was given to both {earlier} and {work}"));
        }
    }
    for work in history.orders.keys().filter(|work| !history.is_salvaged(work)) {
        if history.jobs_named(work).iter().filter(|(_, job)| job.state != "moved").count() > 1 {
            broken.push(format!("{work} was added twice"));
        }
    }
    broken
}

fn progress(history: &History<'_>) -> Vec<String> {
    let (mut saved, mut broken) = (HashMap::new(), Vec::new());
    // A salvage may have cost the receipt that keeps a job from being added again.
    let is_sound = |work: &str| !history.is_salvaged(work);
    for (time, _, event) in history.events() {
        match event {
            Event::CheckpointSaved { work, state } => _ = saved.insert(work, state),
            Event::CheckpointLoaded { work, state } if is_sound(work) && saved.get(work) > Some(&state) => {
                broken.push(format!("{work} loaded checkpoint {state} after a later one was saved"));
            }
            Event::StepKept { work, result } if is_sound(work) => match history.runs_of(work).last() {
                Some(run) if run.began > time => broken.push(format!("step {work} had finished, and ran again")),
                Some(Run { attempt, end: Some(end), .. }) if *result == witness::output(attempt, end.lines) => {}
                _ => broken.push(format!("step {work} has the result {result:?}, which is not what it wrote")),
            },
            _ => {}
        }
    }
    broken
}

fn inputs(history: &History<'_>) -> Vec<String> {
    let has_succeeded =
        |attempt| history.runs.iter().any(|run| run.attempt == attempt && run.end.is_some_and(|end| end.status == 0));
    let is_due = |host, work: &str| {
        history.account(host).is_some() && *history.orders[work].1 == Order::Item && !history.is_salvaged(work)
    };
    let verdict = |(_, host, event): (Time, Host, &Event)| match event {
        Event::Unloaded { attempt, is_whole: false } => Some(format!("on {host}, {attempt:?} had a spoilt attachment")),
        Event::Acknowledged { work, .. } if is_due(host, work) => {
            let is_done = history.readers_of(work).into_iter().any(has_succeeded);
            (!is_done).then(|| format!("on {host}, {work} was acknowledged, and no job has done it"))
        }
        _ => None,
    };
    history.events().filter_map(verdict).collect()
}

fn hooks(history: &History<'_>) -> Vec<String> {
    let was_told = |host, job: u64| {
        history.events().any(|(_, on, event)| on == host && matches!(event, Event::HookTold { id } if *id == job))
    };
    let works = history.orders.keys().filter(|work| !history.is_salvaged(work));
    let untold = works.flat_map(|work| history.jobs_named(work)).filter(|&(host, job)| {
        // A salvage may have lost the hook, until it was applied again.
        job.has_ended() && !history.has_salvaged(host, ..) && !was_told(host, job.id)
    });
    untold.map(|(host, job)| format!("on {host}, the hook never heard that job {} had ended", job.id)).collect()
}
