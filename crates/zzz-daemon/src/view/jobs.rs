//! A job and its attempts, as a client is shown them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use zzz_api::options;
use zzz_api::reply::{self, Times, WaitingFor};
use zzz_core::attempt::{Attempt, Exit, Halt, Outcome};
use zzz_core::definition::Definition;
use zzz_core::explain::{self, Facts, MAX_AHEAD};
use zzz_core::flow::{Part, Plan};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::life::{End, Phase, Rollback, Wait};
use zzz_core::monitor::{Breach, Usage};
use zzz_core::schedule::Role;
use zzz_core::selection::{Filter, Selection};
use zzz_core::state::Stage;
use zzz_process::Status;
use zzz_store::ledger::{self, Order, Snapshot};

use super::{Viewer, steps};
use crate::almanac;
use crate::attempts::{Handle, Subject};
use crate::batch::free_units;
use crate::error::Result;
use crate::keeper_words::{breach, usage};
use crate::objects::Objects;

const MOST_HOLDERS_NAMED: u64 = 4;

/// Of an attempt that is under way.
#[derive(Default)]
pub(super) struct SoFar {
    usage: Usage,
    progress: Option<String>,
    breaches: Vec<Breach>,
}

impl Viewer {
    /// Stops early once it holds a page's worth of text, since one job may be megabytes long.
    pub fn jobs(&self, ledger: &dyn Snapshot, ids: impl Iterator<Item = JobId>) -> Result<Vec<reply::Job>> {
        const PAGE_BYTES: usize = 16 << 20;
        let mut objects = Objects::default();
        let (mut shown, mut bytes) = (Vec::new(), 0);
        for id in ids {
            let job = ledger.listed_job(id)?;
            let definition = objects.definition(ledger, job.definition)?;
            let job = self.job(ledger, &job, &definition)?;
            let words = job.steps.iter().flat_map(|step| step.argv.iter().chain([&step.dir])).chain(&job.argv);
            bytes += words.map(|word| word.len()).sum::<usize>()
                + job.options.values().map(|value| value.to_string().len()).sum::<usize>()
                + size_of::<JobId>() * (job.heirs.len() + job.members.len());
            shown.push(job);
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(shown)
    }

    /// `shared` is what the job's `definition` names.
    pub fn job(&self, ledger: &dyn Snapshot, job: &Job, shared: &Definition) -> ledger::Result<reply::Job> {
        let current = steps::current(ledger, job, || Plan::new(shared), self.now)?;
        let (step, sentence) = current.map(|it| (it.path, it.sentence)).unzip();
        let so_far = self.so_far(ledger, job, shared)?;
        let breaches = so_far.as_ref().map_or(&[][..], |it| &it.breaches);
        let why = self.explain.then(|| self.why(ledger, job, shared, sentence, breaches)).transpose()?;
        let has_steps = self.lists_steps && (shared.steps.is_some() || job.life.was_ever_claimed);
        let steps = has_steps.then(|| self.steps(ledger, job, &Plan::new(shared))).transpose()?.unwrap_or_default();
        let members = ledger.members(job.id)?.into_iter().map(|member| member.id).collect();
        let nodes = if job.life.attempts > 0 { self.nodes(ledger)? } else { &[] };
        let node = nodes.iter().find(|(node, _)| node.id == job.seat.node).map(|(node, _)| node.name.clone());
        Ok(reply::Job { why, steps, members, node, ..self.describe(job, shared, step, so_far) })
    }

    pub(super) fn status(&self, job: JobId, step: usize) -> Option<Status> {
        self.live.borrow().get(&Subject::Job(job, step)).and_then(Handle::status)
    }

    /// What the keepers of a job's running commands have said, and what its steps that are over have used.
    fn so_far(&self, ledger: &dyn Snapshot, job: &Job, definition: &Definition) -> ledger::Result<Option<SoFar>> {
        if !matches!(job.life.phase, Phase::Running { .. }) {
            return Ok(None);
        }
        let (mut so_far, mut next) = (SoFar::default(), vec![0]);
        while let Some(number) = next.pop() {
            let part = definition.steps.as_ref().map(|_| ledger.part(job.id, number)).transpose()?.flatten();
            let is_running = |part: &Part| matches!(part.life.phase, Phase::Running { .. });
            if let Some(group) = part.filter(is_running).and_then(|part| part.group) {
                so_far.usage = so_far.usage.and(group.usage);
                next.extend(group.live);
            } else if let Some(status) = self.status(job.id, number) {
                so_far.usage = so_far.usage.and(usage(status.usage));
                so_far.progress = status.says.or(so_far.progress);
                so_far.breaches.extend(status.breaches.into_iter().map(breach));
            }
        }
        Ok(Some(so_far))
    }

    pub(super) fn describe(
        &self,
        job: &Job,
        shared: &Definition,
        step: Option<String>,
        so_far: Option<SoFar>,
    ) -> reply::Job {
        let argv = if shared.steps.is_some() { Vec::new() } else { job.command(shared).argv() };
        let (id, place, life) = (job.id, job.place.clone(), &job.life);
        let run = job.origin.as_ref().filter(|origin| origin.role == Role::Run);
        let is_running = matches!(life.phase, Phase::Running { .. });
        let last = life.history.last().filter(|_| !is_running);
        let (exit_code, signal) = exit_fields(last);
        let started = match &life.phase {
            Phase::Running { start, .. } => Some(start.at),
            _ => last.map(|attempt| attempt.started),
        };
        let waiting_for = match life.phase {
            Phase::Waiting { wait: Wait::Slot, .. } => Some(WaitingFor::Slot),
            Phase::Waiting { wait: Wait::Job(_), .. } => Some(WaitingFor::Dependency),
            Phase::Waiting { wait: Wait::Backoff(_), .. } => Some(WaitingFor::Backoff),
            Phase::Waiting { wait: Wait::Time(_), .. } => Some(WaitingFor::Time),
            Phase::Waiting { wait: Wait::Hooks, .. } => Some(WaitingFor::Hooks),
            Phase::Running { .. } | Phase::RollingBack { .. } | Phase::Held { .. } | Phase::Ended { .. } => None,
        };
        let rollback = match (&life.phase, life.rollback) {
            (Phase::RollingBack { .. }, _) => Some(reply::Rollback::Running),
            (_, Some(Rollback::Succeeded)) => Some(reply::Rollback::Succeeded),
            (_, Some(Rollback::Failed)) => Some(reply::Rollback::Failed),
            (_, Some(Rollback::Past) | None) => None,
        };
        let (usage, progress) = match so_far {
            Some(so_far) => (so_far.usage, so_far.progress),
            None => last.map(|last| (last.report.usage, last.report.progress.clone())).unwrap_or_default(),
        };
        reply::Job {
            id,
            name: place.name,
            queue: place.queue,
            state: life.stage().state(),
            waiting_for,
            argv,
            group: reply::Group::of(shared),
            step: step.or_else(|| last?.report.step.clone()),
            rollback,
            cwd: shared.cwd.clone().unwrap_or_default(),
            priority: place.priority,
            labels: place.labels,
            key: place.key,
            after: shared.dependency_ids().collect(),
            cause: job.cause.map(|(id, _)| id),
            schedule: run.map(|run| run.schedule.clone()),
            hook: job.hook().cloned(),
            heirs: job.heirs.iter().collect(),
            members: Vec::new(),
            handover: life.handover.as_deref().cloned(),
            via: job.arrival.via,
            uid: job.arrival.uid,
            options: options::of_job(shared),
            attempts: life.attempts,
            exit_code,
            signal,
            node: None,
            pid: self.status(id, 0).filter(|_| is_running).map(|status| status.pid),
            units: job.units.clone(),
            usage: usage.into(),
            progress,
            dir: self.home.job(id).into(),
            times: Times {
                added: job.added.into(),
                started: started.map(Timestamp::from),
                ended: life.ended().map(Timestamp::from),
                scheduled: run.map(|run| run.time.into()),
                due: life.due().map(|due| self.now.wall_at(due)).or(life.time()).map(Timestamp::from),
            },
            history: life.history.iter().map(show_attempt).collect(),
            why: None,
            steps: Vec::new(),
        }
    }

    fn why(
        &self,
        ledger: &dyn Snapshot,
        job: &Job,
        definition: &Definition,
        step: Option<String>,
        breaches: &[Breach],
    ) -> ledger::Result<String> {
        let queue = ledger.queues()?.into_iter().find(|queue| queue.name == job.place.queue);
        let queue = queue.ok_or_else(|| ledger::Error::Damaged(format!("the queue {} is missing", job.place.queue)))?;
        let (mut holders, mut ahead, mut shortage) = Default::default();
        if job.life.stage() == Stage::Ready {
            let in_queue = Filter { queue: Some(queue.name.clone()), ..Filter::at(&Stage::WITH_PROCESSES) };
            holders = ledger.find(&in_queue, Order::OldestFirst, MOST_HOLDERS_NAMED)?;
            let up_next = ledger.up_next(&queue.name, MAX_AHEAD)?;
            ahead = up_next.iter().take_while(|&&id| id != job.id).count() as u64;
            if let Some(&first) = up_next.first().filter(|_| queue.startable(self.here.node) > 0) {
                let demands = ledger.definition(ledger.listed_job(first)?.definition)?.demands;
                shortage =
                    free_units(ledger, &queue, self.here.node)?.take(&demands).err().map(|shortage| (first, shortage));
            }
        }
        // Only as far as the next split, or each member of a merge would go through all the pieces.
        let mut heirs = job.heirs.clone();
        while let Some(next) =
            heirs.single().map(|id| ledger.job(id)).transpose()?.flatten().filter(|it| !it.heirs.is_empty())
        {
            heirs = next.heirs;
        }
        let pieces = (job.life.stage() == Stage::Split).then(|| ledger.count(&Selection::of(&heirs).ids_only()));
        let needed = match job.life.phase {
            Phase::Waiting { wait: Wait::Job(id), .. } => Some(id),
            Phase::Ended { end: End::Stranded(id), .. } => Some(ledger.lost_need(job.id)?.unwrap_or(id)),
            _ => heirs.single(),
        };
        let dependency = needed.map(|id| ledger.job(id).map(|job| (id, job))).transpose()?;
        let (hold, now) = (self.hold.as_deref(), self.now);
        let zone = &match job.life.time() {
            Some(_) => {
                almanac::captured_zone(&ledger.inheritance(job.surroundings)?).unwrap_or_else(almanac::machine_zone)
            }
            None => TimeZone::UTC,
        };
        Ok(explain::why(&Facts {
            job,
            definition,
            queue: &queue,
            holders,
            ahead,
            dependency,
            heirs,
            pieces: pieces.transpose()?.unwrap_or_default().into_values().collect(),
            hold,
            strain: self.strains.get(&queue.name).copied(),
            shortage,
            step,
            here: self.here.node,
            nodes: self.nodes(ledger)?,
            breaches,
            now,
            zone,
        }))
    }
}

pub(super) fn exit_fields(attempt: Option<&Attempt>) -> (Option<u8>, Option<i32>) {
    match attempt.and_then(|attempt| attempt.report.outcome.exit()) {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal.0)),
        None => (None, None),
    }
}

pub fn show_attempt(attempt: &Attempt) -> reply::Attempt {
    let (exit_code, signal) = exit_fields(Some(attempt));
    let outcome = match attempt.report.outcome {
        Outcome::Exited(_) => reply::Outcome::Exited,
        Outcome::TimedOut(..) => reply::Outcome::TimedOut,
        Outcome::Stopped(_) => reply::Outcome::Stopped,
        Outcome::NotRun { .. } => reply::Outcome::NotRun,
        Outcome::Halted(..) => reply::Outcome::Halted,
        Outcome::Interrupted(_) => reply::Outcome::Interrupted,
    };
    let check = match &attempt.report.outcome {
        Outcome::Halted(Halt::Breach(breach), _) => Some(breach.check.gauge.option().into()),
        Outcome::Halted(Halt::NotReady(..), _) => Some("start-timeout".into()),
        _ => None,
    };
    let (started, ended) = (attempt.started.into(), attempt.report.ended.into());
    reply::Attempt {
        attempt: attempt.number,
        started,
        ended,
        outcome,
        check,
        exit_code,
        signal,
        usage: attempt.report.usage.into(),
        detail: attempt.report.to_string(),
    }
}
