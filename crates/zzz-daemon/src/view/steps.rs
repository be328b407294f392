//! A job's steps and rollbacks, as a client is shown them.

use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use zzz_api::reply::{self, Step};
use zzz_core::explain::standing;
use zzz_core::flow::{Part, Plan, Role};
use zzz_core::job::Job;
use zzz_core::life::{Phase, Rollback};
use zzz_core::state::Stage;
use zzz_core::time::{Now, Time};
use zzz_store::ledger::{Result, Snapshot};
use zzz_store::step::{self, Visited};
use zzz_store::workspace::Workspace;

use super::Viewer;
use super::jobs::exit_fields;
use crate::keeper_words::usage;

/// The command that a job is at: one that is under way, or the rollback that has failed.
pub struct Current {
    pub path: String,
    pub sentence: String,
}

/// `plan` is asked for only if there is such a command.
pub fn current(ledger: &dyn Snapshot, job: &Job, plan: impl Fn() -> Plan, now: Now) -> Result<Option<Current>> {
    let rollbacks = || ledger.parts(job.id).map(|parts| parts.into_iter().filter(|part| part.turn.is_some()));
    let top = match (&job.life.phase, job.life.rollback) {
        (Phase::Running { .. }, _) => ledger.part(job.id, 0)?,
        (Phase::RollingBack { .. }, _) => rollbacks()?.find(|part| part.life.ended().is_none()),
        (Phase::Ended { .. }, Some(Rollback::Failed)) => {
            rollbacks()?.filter(|part| part.life.stage().is_dead_end()).max_by_key(|part| part.life.generation)
        }
        _ => None,
    };
    let (Some(mut part), mut others) = (top, 0) else { return Ok(None) };
    while let Some(group) = part.group.as_ref().filter(|_| !matches!(part.life.phase, Phase::Waiting { .. })) {
        others += group.live.len().saturating_sub(1);
        let inner = group.live.first().or(group.failure.as_ref().map(|(number, _)| number));
        let Some(inner) = inner.map(|&number| ledger.part(job.id, number)).transpose()?.flatten() else { break };
        part = inner;
    }
    let plan = plan();
    let (path, last) = (plan.path(part.number), part.life.history.last().map(|attempt| &attempt.report));
    let how = match (&part.life.phase, last) {
        (Phase::Ended { .. }, Some(report)) => report.to_string(),
        (Phase::Waiting { .. }, Some(report)) => format!("{}: it {report}", standing(&part.life, now)),
        _ => standing(&part.life, now),
    };
    let kind = if plan.nodes[part.number].is_in_rollback { "" } else { "step " };
    let others = if others > 0 { format!(", beside {others} more") } else { String::new() };
    Ok((part.number > 0).then(|| Current { sentence: format!("{kind}{path} {how}{others}"), path }))
}

pub fn of_script(job_folder: &Path) -> reply::ScriptSteps {
    const MOST: usize = 100;
    let mut all = step::all_in(&Workspace::of_command(job_folder));
    let time = |time| Timestamp::try_from(time).unwrap_or_default();
    let show =
        |it: Visited| reply::ScriptStep { name: it.name, started: time(it.started), ended: it.finished.map(time) };
    let latest = all.split_off(all.len().saturating_sub(MOST)).into_iter().map(show).collect();
    reply::ScriptSteps { latest, earlier: all.len() as u64 }
}

impl Viewer {
    /// Every step, and each rollback that has been called for; each before those under it.
    pub(super) fn steps(&self, ledger: &dyn Snapshot, job: &Job, plan: &Plan) -> Result<Vec<Step>> {
        let parts: HashMap<_, _> = ledger.parts(job.id)?.into_iter().map(|part| (part.number, part)).collect();
        let is_shown = |&number: &usize| plan.rollback_around(number).is_none_or(|it| parts.contains_key(&it));
        // One that waits for its turn to roll back is stored as having ended at no time.
        let begun = |number| parts.get(&number).filter(|part| part.life.ended() != Some(Time(0)));
        let has_undone = |number: &usize| parts.get(number).is_some_and(|it| it.turn.is_some() && it.is_finished());
        // A step stops counting as its rollback begins, but is not shown as undone until one has succeeded.
        let is_undone = |number: usize| {
            let around = plan.lineage(number).into_iter().flat_map(|it| &plan.nodes[it].rollbacks).copied();
            parts.get(&number).is_some_and(|part| part.is_undone)
                && (job.life.rollback != Some(Rollback::Failed) && job.life.stage() != Stage::RollingBack
                    || around.into_iter().any(|it| has_undone(&it)))
        };
        let step = |number| Step { undone: is_undone(number), ..self.step(job, plan, number, begun(number)) };
        Ok((1..plan.nodes.len()).filter(is_shown).map(step).collect())
    }

    pub(super) fn step(&self, job: &Job, plan: &Plan, number: usize, part: Option<&Part>) -> Step {
        let (node, life) = (&plan.nodes[number], part.map(|part| &part.life));
        let start =
            life.and_then(|life| if let Phase::Running { start, .. } = &life.phase { Some(start.at) } else { None });
        let last = life.and_then(|life| life.history.last()).filter(|_| start.is_none());
        let (exit_code, signal) = exit_fields(last);
        let status = start.and_then(|_| self.status(job.id, number));
        Step {
            path: plan.path(number),
            state: life.map(|life| life.stage().state()),
            is_rollback: node.role != Role::Step,
            undone: false,
            group: reply::Group::of(&node.definition),
            argv: node.definition.argv(),
            attempts: life.map_or(0, |life| life.attempts),
            exit_code,
            signal,
            pid: status.as_ref().map(|status| status.pid),
            usage: status
                .as_ref()
                .map(|it| usage(it.usage))
                .or(last.map(|last| last.report.usage))
                .unwrap_or_default()
                .into(),
            progress: status.and_then(|status| status.says).or_else(|| last?.report.progress.clone()),
            dir: self.home.job(job.id).join(plan.folder(number)).into(),
            started: start.or(last.map(|attempt| attempt.started)).map(Timestamp::from),
            ended: life.and_then(|life| life.ended()).map(Timestamp::from),
            detail: last.map(|attempt| attempt.report.to_string()),
        }
    }
}
