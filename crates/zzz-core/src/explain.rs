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
use crate::node::{Lease, Node, NodeId};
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
const MOST_NODES: usize = 8;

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
    /// The node that is asked.
    pub here: NodeId,
    /// Empty unless the ledger is shared.
    pub nodes: &'a [(Node, Lease)],
    /// Of the attempts that are under way.
    pub breaches: &'a [Breach],
    pub now: Now,
    pub zone: &'a TimeZone,
}

pub fn why(facts: &Facts<'_>) -> String {
    let (id, own, step) = (facts.job.id, why_itself(facts), facts.step.as_deref());
    match (&facts.job.life.phase, facts.job.life.rollback) {
        _ if facts.job.holder() == Some(NodeId::NOBODY) => {
            format!("waiting for a node to go on with it: {}", node_by_node(facts).0)
        }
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
        Phase::Waiting { paused: true, .. } if let Some(misfit) = facts.queue.misfit(&definition.demands) => {
            format!("paused, and {misfit}; change the queue or `zzz edit {id}`, and then `zzz resume {id}`")
        }
        Phase::Waiting { paused: true, .. } => format!("paused; `zzz resume {id}` lets it go on"),
        Phase::Waiting { wait: Wait::Slot, .. } => why_no_slot(facts),
        Phase::Waiting { wait: Wait::Job(_), .. } if definition.takes_any_end() => {
            format!("waiting for the end of {}", dependency())
        }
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
            let node = facts.nodes.iter().find(|(node, _)| node.id == job.seat.node);
            let node = node.map(|(node, lease)| match lease.is_live() {
                true => format!(" on node {}", node.name),
                false => format!(" on node {}, whose lease has ended,", node.name),
            });
            let (node, limit) = (node.unwrap_or_default(), limit.unwrap_or_default());
            let running = format!("running{node} for {}{limit}{breaches}", About(now.wall.since(start.at)));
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
    let slots = facts.queue.slots_on(facts.here);
    if settings.paused {
        return format!("waiting in queue {name}, which is paused; `zzz resume --queue {name}` lets it go on");
    }
    if !facts.queue.is_open() {
        return format!("waiting in queue {name}, which has no slots; `zzz queue {name} --slots 1` gives it one");
    }
    match node_by_node(facts) {
        (reasons, false) if !facts.nodes.is_empty() => {
            return format!("waiting, because no node can run it: {reasons}");
        }
        _ if facts.queue.headroom() == 0 => {
            let limit = counted(settings.limit.unwrap_or(0), "job");
            return format!(
                "waiting in queue {name}, which is at its limit of {limit} over all nodes; {}",
                ahead(facts)
            );
        }
        (reasons, _) if facts.nodes.len() > 1 => {
            return format!("waiting in queue {name}: {reasons}; {}", ahead(facts));
        }
        _ => {}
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
    let slots = if slots == 1 { "one slot is".into() } else { format!("{slots} slots are") };
    format!("waiting for a slot in queue {name}, whose {slots} taken by {holders}; {}", ahead(facts))
}

/// How each node stands to the job, and whether any could run it.
fn node_by_node(Facts { job, definition, queue, nodes, .. }: &Facts<'_>) -> (String, bool) {
    let standing = |(node, lease): &(Node, Lease)| match node.unmet(definition) {
        _ if node.is_client => Err("is a client".into()),
        Some(tag) => Err(format!("lacks the tag {tag}")),
        _ if !lease.is_live() => Err("is down".into()),
        _ if node.is_draining => Err("is draining".into()),
        _ if node.lacks.contains(&job.place.fit) => {
            Err(format!("has no directory {}", definition.cwd.clone().unwrap_or_default()))
        }
        _ if queue.slots_on(node.id) == 0 => Err("has no slots".into()),
        _ if queue.resources_on(node.id).misfit(&definition.demands).is_some() => Err("has too few units".into()),
        _ if queue.free_slots(node.id) == 0 => Ok(String::from("has its slots taken")),
        _ => Ok("has a free slot".into()),
    };
    let mut standings: Vec<_> = nodes.iter().map(|it| (standing(it), &it.0.name)).collect();
    standings.sort_by_key(|(standing, _)| standing.is_err());
    let named = standings.iter().take(MOST_NODES).map(|(Ok(words) | Err(words), name)| format!("node {name} {words}"));
    let more = standings.get(MOST_NODES).map(|_| "…".into());
    (joined(named.chain(more), ", "), standings.first().is_some_and(|(standing, _)| standing.is_ok()))
}

fn ahead(facts: &Facts<'_>) -> String {
    match facts.ahead {
        0 => "it is next".into(),
        1 => "1 job is ahead of it".into(),
        MAX_AHEAD.. => format!("at least {} jobs are ahead of it", grouped(MAX_AHEAD)),
        ahead => format!("{ahead} jobs are ahead of it"),
    }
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
