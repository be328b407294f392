//! The answer to "why?", in one sentence, from what is on record.

use jiff::tz::TimeZone;

use crate::attempt::Attempt;
use crate::definition::{Definition, Limit};
use crate::handover::Handover;
use crate::id::{Ids, JobId};
use crate::job::Job;
use crate::life::{End, Intent, Life, Phase, Rollback, Vetting, Wait};
use crate::load::Strain;
use crate::monitor::{Action, Breach};
use crate::policy::GiveUp;
use crate::queue::{Queue, Tally};
use crate::resource::Shortage;
use crate::state::{Stage, State};
use crate::time::Now;
use crate::units::{About, Exactly};
use crate::words::{counted, grouped, joined};

/// Jobs ahead in a queue are counted only this far.
pub const MAX_AHEAD: u64 = 1000;
const MOST_BREACHES: usize = 5;

pub struct Facts<'a> {
    pub job: &'a Job,
    pub definition: &'a Definition,
    pub queue: &'a Queue,
    /// A few of the jobs that hold the queue's slots.
    pub holders: Ids,
    pub ahead: u64,
    /// The job that it waits for or is stranded by, and that job itself if it is still on record.
    pub dependency: Option<(JobId, Option<Job>)>,
    /// Where its work has gone, through any merges. If that is one job, it is the `dependency`.
    pub heirs: Ids,
    /// If it has been split, how they stand in each queue.
    pub pieces: Vec<Tally>,
    /// Why nothing at all can start just now.
    pub hold: Option<&'a str>,
    /// What its queue is giving way to.
    pub strain: Option<Strain>,
    /// What keeps the first job in its queue from starting, and which job that is.
    pub shortage: Option<(JobId, Shortage)>,
    /// The step that is under way, or the rollback that is or has failed, and how it stands.
    pub step: Option<String>,
    /// Of the attempts that are under way.
    pub breaches: &'a [Breach],
    pub now: Now,
    pub zone: &'a TimeZone,
}

pub fn why(facts: &Facts<'_>) -> String {
    let (id, own, step) = (facts.job.id, why_itself(facts), facts.step.as_deref());
    match (&facts.job.life.phase, facts.job.life.rollback) {
        (Phase::RollingBack { .. }, _) => {
            format!("rolling back: {}; before that, {own}", step.unwrap_or("about to begin"))
        }
        (Phase::Ended { .. }, Some(Rollback::Failed)) => {
            format!(
                "ITS ROLLBACK FAILED: {}; `zzz rollback {id}` tries again; before that, {own}",
                step.unwrap_or("it was stopped")
            )
        }
        (Phase::Ended { .. }, Some(Rollback::Succeeded)) => format!("{own}; it has been rolled back"),
        (Phase::Running { .. }, _) if let Some(step) = step => format!("{own}; {step}"),
        _ => own,
    }
}

fn why_itself(facts: &Facts<'_>) -> String {
    let &Facts { job, definition, now, .. } = facts;
    let (id, life) = (job.id, &job.life);
    let last = life.history.last().map(|Attempt { number, report, .. }| match &report.progress {
        // A routine's last words are its result.
        Some(words) if definition.routine().is_some() => format!("attempt {number} {report} ({words})"),
        _ => format!("attempt {number} {report}"),
    });
    let last = last.as_deref().unwrap_or("it never started");
    let dependency = || match &facts.dependency {
        Some((id, Some(job))) => format!("job {id}, which {}", briefly(job, now)),
        Some((id, None)) => format!("job {id}, which is no longer on record"),
        None => "another job".into(),
    };
    match &life.phase {
        Phase::Waiting { paused: true, .. }
            if let Some(misfit) = facts.queue.settings.misfit(&facts.queue.name, &definition.demands) =>
        {
            format!("paused, and {misfit}; change the queue or `zzz edit {id}`, and then `zzz resume {id}`")
        }
        Phase::Waiting { paused: true, .. } => format!("paused; `zzz resume {id}` lets it go on"),
        Phase::Waiting { wait: Wait::Slot, .. } => why_no_slot(facts),
        Phase::Waiting { wait: Wait::Job(_), .. } => format!("waiting for {}", dependency()),
        Phase::Waiting { wait: Wait::Hooks, .. } => "waiting for the `adding` hooks to let it in".into(),
        Phase::Waiting { wait: Wait::Time(time), .. } => {
            format!("waiting for its time, in {}, at {}", About(time.since(now.wall)), time.shown(facts.zone))
        }
        Phase::Waiting { wait: Wait::Backoff(due), .. } => {
            let used = life.round.map_or(0, |round| round.retries);
            let count = match definition.policy.retries() {
                Limit::Of(retries) if (1..=retries).contains(&used) => format!(" (retry {used} of {retries})"),
                _ => String::new(),
            };
            format!("retrying in {}{count}: {last}", About(due.since(now.steady)))
        }
        Phase::Running { start, intent: Intent::Run } => {
            let limit = definition.timeout.map(|limit| format!(", with a timeout of {}", Exactly(limit)));
            let breaches: String = facts.breaches.iter().take(MOST_BREACHES).map(|it| format!(" ({it})")).collect();
            let running =
                format!("running for {}{}{breaches}", About(now.wall.since(start.at)), limit.unwrap_or_default());
            if life.history.is_empty() { running } else { format!("{running}; before this, {last}") }
        }
        Phase::Running { intent: Intent::Freeze, .. } => {
            let pause = facts.breaches.iter().rfind(|breach| breach.check.action == Action::Pause);
            let lead = pause.map_or("paused:".into(), |breach| format!("{breach};"));
            format!("{lead} its processes are frozen and it keeps its slot; `zzz resume {id}` lets it go on")
        }
        Phase::Running { intent: Intent::Yield, .. } => match facts.strain {
            Some(strain) => format!("paused by queue {} until {strain}", facts.queue.name),
            None => format!("paused by queue {} while the machine was busy, and will soon go on", facts.queue.name),
        },
        Phase::Running { .. } if let Some(handover) = &life.handover => {
            format!("being stopped, to be handed over to {}", handover.to)
        }
        Phase::Held { .. } => match &life.handover {
            Some(it) => format!(
                "held in a hand-over to {}, which may have it already; if that was cut short, {} settles it",
                it.to,
                it.to.remedy(id)
            ),
            None => "held in a hand-over".into(),
        },
        Phase::Running { .. } => "cancelled, and waiting for its processes to be gone".into(),
        Phase::Ended { end, .. } | Phase::RollingBack { end, .. } => match end {
            End::Succeeded => format!("succeeded: {last}"),
            End::Failed(GiveUp::NoRetries) => format!("failed: {last}"),
            End::Failed(GiveUp::NotRetryable) if definition.routine().is_some() => format!("failed for good: {last}"),
            End::Failed(why) => format!("failed: {last}, and {why}"),
            End::Interrupted(why) => {
                let can_undo = life.rollback.is_none() && definition.tree().iter().any(|it| it.rollback.is_some());
                let undo = if can_undo { format!(", and `zzz rollback {id}` undoes it") } else { String::new() };
                format!("{last}, so nobody knows how far it got; {why}, but `zzz retry {id}` runs it again{undo}")
            }
            End::Cancelled => format!("cancelled on request: {last}"),
            End::Refused if let Some(Vetting::Refused(why)) = &life.vetting => format!("cancelled: hook {why}"),
            End::Refused => "cancelled by a hook".into(),
            End::Merged | End::Split => {
                let became = format!("{} into {}", end.stage().state(), job.heirs.in_words());
                match (facts.heirs.count(), facts.heirs == job.heirs) {
                    (1, true) => format!("merged into {}", dependency()),
                    (1, false) => format!("{became}; its work is now with {}", dependency()),
                    (_, true) => {
                        let count = |state| facts.pieces.iter().map(|tally| tally.in_state(state)).sum::<u64>();
                        let states = State::ALL.iter().filter(|&&state| count(state) > 0);
                        let counts = joined(states.map(|&state| format!("{} {state}", grouped(count(state)))), ", ");
                        if counts.is_empty() { became } else { format!("{became}: {counts}") }
                    }
                    (_, false) => format!("{became}; its work is now with {}", facts.heirs.in_words()),
                }
            }
            End::Moved => match life.handover.as_deref() {
                Some(Handover { to, there: Some(there), .. }) => format!("moved to {to}, where it is job {there}"),
                Some(Handover { to, .. }) => format!("moved to {to}"),
                None => "moved".into(),
            },
            End::Stranded(_) => format!("cancelled: it needed {}", dependency()),
        },
    }
}

fn why_no_slot(facts: &Facts<'_>) -> String {
    let Queue { name, settings, tally, .. } = facts.queue;
    if settings.paused {
        return format!("waiting in queue {name}, which is paused; `zzz resume --queue {name}` lets it go on");
    }
    if settings.slots == 0 {
        return format!("waiting in queue {name}, which has no slots; `zzz queue {name} --slots 1` gives it one");
    }
    if let Some(hold) = facts.hold {
        return format!("waiting, because no job can start just now: {hold}");
    }
    let held = tally.of(&Stage::WITH_PROCESSES);
    if let Some(strain) = facts.strain {
        return format!("waiting in queue {name} until {strain}");
    } else if tally.of(&[Stage::Yielded]) > 0 {
        return format!("waiting in queue {name} until the jobs that it paused while the machine was busy go on");
    }
    let holders = match facts.holders.count() {
        0 => return format!("about to start in queue {name}"),
        1 if tally.of(&[Stage::Frozen]) == 1 => format!("the paused job {}", facts.holders),
        1 => format!("job {}", facts.holders),
        named if named == held => format!("jobs {}", facts.holders),
        _ => counted(held, "job"),
    };
    if let Some((first, Shortage { resource, wanted, free })) = &facts.shortage {
        let behind = if *first == facts.job.id { String::new() } else { format!(" behind job {first}, which waits") };
        return format!(
            "waiting in queue {name}{behind} for {wanted} of {resource}: it can have {free}, beside {holders}"
        );
    }
    let slots = if settings.slots == 1 { "one slot is".into() } else { format!("{} slots are", settings.slots) };
    let ahead = match facts.ahead {
        0 => "it is next".into(),
        1 => "1 job is ahead of it".into(),
        MAX_AHEAD.. => format!("at least {} jobs are ahead of it", grouped(MAX_AHEAD)),
        ahead => format!("{ahead} jobs are ahead of it"),
    };
    format!("waiting for a slot in queue {name}, whose {slots} taken by {holders}; {ahead}")
}

/// Completes "job 41, which …".
pub fn briefly(job: &Job, now: Now) -> String {
    match job.life.phase {
        Phase::Waiting { wait: Wait::Slot, paused: false } => format!("is waiting in queue {}", job.place.queue),
        Phase::Ended { end: end @ (End::Merged | End::Split), .. } => {
            format!("was {} into {}", end.stage().state(), job.heirs.in_words())
        }
        _ => standing(&job.life, now),
    }
}

/// Completes "step migrate …".
pub fn standing(life: &Life, now: Now) -> String {
    match (&life.phase, life.stage().state()) {
        (_, State::RollingBack) => "is rolling back".into(),
        (_, State::Held) => "is held in a hand-over".into(),
        (_, State::Moved) => "has moved".into(),
        (_, State::Paused) => "is paused".into(),
        (Phase::Waiting { wait: Wait::Slot, .. }, _) => "is about to start".into(),
        (Phase::Waiting { wait: Wait::Job(id), .. }, _) => format!("is waiting for job {id}"),
        (Phase::Waiting { wait: Wait::Backoff(due), .. }, _) => {
            format!("is retrying in {}", About(due.since(now.steady)))
        }
        (Phase::Waiting { wait: Wait::Time(time), .. }, _) => format!("is due in {}", About(time.since(now.wall))),
        (Phase::Waiting { wait: Wait::Hooks, .. }, _) => "is waiting for its hooks".into(),
        (Phase::Running { intent: Intent::Run, .. }, _) => "is running".into(),
        (Phase::Running { .. }, _) => "is being stopped".into(),
        (_, state @ (State::Cancelled | State::Interrupted)) => format!("was {state}"),
        (_, state) => state.to_string(),
    }
}
