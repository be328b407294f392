//! The life cycle of a job, as a pure fold: `(life, event) -> decisions`.
//!
//! It knows of no ledger, process or clock. The daemon runs it, commits the result, and only then acts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::attempt::{Attempt, Outcome, Report};
use crate::definition::{Definition, Handler};
use crate::id::JobId;
use crate::load::Strain;
use crate::policy::{GiveUp, Spent, Verdict};
use crate::state::{Stage, State};
use crate::time::{Now, Steady, Time};

/// How many of its latest attempts a job remembers.
pub const HISTORY: usize = 20;

/// Rises with every change to a job. The generation in which an attempt started names that attempt for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation(pub u64);

/// A job's generation, as the high half of its parts' own. It orders their starts by their run records alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Era(pub u32);

impl Era {
    pub fn of_job(Generation(number): Generation) -> Self {
        Self(number as u32)
    }

    pub fn of_part(Generation(number): Generation) -> Self {
        Self((number >> 32) as u32)
    }

    pub fn first_generation(self) -> Generation {
        Generation(u64::from(self.0) << 32)
    }
}

/// A stretch of time in which nothing written to the home can have been lost: one mount, in one boot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch(pub String);

impl Epoch {
    pub fn is_same_boot(&self, other: &Self) -> bool {
        self.0.split('/').next() == other.0.split('/').next()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub generation: Generation,
    pub phase: Phase,
    /// How many attempts have started.
    pub attempts: u32,
    pub history: Vec<Attempt>,
    /// None until the first start, and again after a retry by hand.
    pub round: Option<Round>,
    /// Whether it may have a directory, which even a void start can leave.
    pub was_ever_claimed: bool,
    /// How its latest rollback went. It stays through a retry, since its folder may still have to be cleared.
    pub rollback: Option<Rollback>,
    /// It has started since it last succeeded or was told to forget, so it may have left work half done.
    pub is_half_done: bool,
    /// When some of its progress was last thrown away on request.
    pub afresh: Era,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rollback {
    Succeeded,
    Failed,
    /// It has been started again since.
    Past,
}

/// What is put off until a rollback is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Afterwards {
    handler: bool,
    mail: bool,
    pub forget: bool,
    retry: bool,
}

/// What a job's retries are counted from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub began: Steady,
    pub retries: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Waiting { wait: Wait, paused: bool },
    Running { start: Start, intent: Intent },
    RollingBack { end: End, then: Afterwards },
    Ended { at: Time, end: End },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Slot,
    /// The first of the jobs that it still needs.
    Job(JobId),
    Backoff(Steady),
    /// On the wall clock.
    Time(Time),
}

impl Wait {
    /// What a job waits for first, given the first of the jobs that it still needs.
    pub fn first(definition: &Definition, needs: Option<JobId>, now: Time) -> Self {
        needs
            .map(Self::Job)
            .or(definition.not_before().filter(|&time| time > now).map(Self::Time))
            .unwrap_or(Self::Slot)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub generation: Generation,
    pub at: Time,
    pub epoch: Epoch,
}

/// What is wanted of a running attempt. It is a level, not an edge, so a new daemon can simply say it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    Run,
    Freeze,
    /// Freeze, for the sake of the machine and not on request.
    Yield,
    Cancel,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Succeeded,
    Failed(GiveUp),
    Interrupted(GiveUp),
    Cancelled,
    /// Cancelled, because this job that it needs cannot succeed.
    Stranded(JobId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The ledger has given it a slot.
    Claimed(Epoch),
    AttemptEnded(Generation, Report),
    /// It is certain that the attempt never ran, and never will.
    AttemptVoid(Generation, String),
    Due,
    /// The first job that it still needs is now this one, or there is none.
    Needs(Option<JobId>),
    DependencyLost(JobId),
    Cancel,
    Remove,
    Pause,
    Resume,
    /// Its queue gives way to the load, or need no longer.
    Yield(Strain),
    Proceed,
    /// Its queue cannot give it what it needs, for this reason.
    Misfit(String),
    Retry {
        needs: Option<JobId>,
    },
    Edit,
    /// An edit of only its nice value or its I/O class.
    Renice,
    /// Its `at` has been edited.
    Retime,
    /// By hand. With `then_retry`, it is the rest of one that has failed, before the job is run again.
    RollBack {
        then_retry: bool,
    },
    RolledBack {
        is_whole: bool,
    },
    /// Stop rolling back.
    Abandon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Start {
        attempt: u32,
    },
    Steer(Intent),
    Wait(Wait),
    Again {
        after: Duration,
    },
    Park,
    Amend,
    End(End),
    Run(Handler),
    /// Its output, if its `mail-when` is met.
    Mail,
    RollBack,
    StopRollback,
    Forget,
    /// The event is about a time that has passed. Nothing changes.
    Stale,
    /// What was asked for is already so. Nothing changes.
    Already,
    /// What was asked for cannot be done in this state. Nothing changes.
    Refuse(State),
}

impl Decision {
    pub fn changes_nothing(self) -> bool {
        matches!(self, Self::Stale | Self::Already | Self::Refuse(_))
    }
}

impl End {
    pub fn stage(self) -> Stage {
        match self {
            Self::Succeeded => Stage::Succeeded,
            Self::Failed(_) => Stage::Failed,
            Self::Interrupted(_) => Stage::Interrupted,
            Self::Cancelled | Self::Stranded(_) => Stage::Cancelled,
        }
    }
}

impl Life {
    pub fn new(wait: Wait) -> Self {
        let phase = Phase::Waiting { wait, paused: false };
        Self {
            generation: Generation(0),
            phase,
            attempts: 0,
            history: Vec::new(),
            round: None,
            was_ever_claimed: false,
            rollback: None,
            is_half_done: false,
            afresh: Era(0),
        }
    }

    pub fn stage(&self) -> Stage {
        match self.phase {
            Phase::Waiting { paused: true, .. } => Stage::Parked,
            Phase::Waiting { wait: Wait::Slot, .. } => Stage::Ready,
            Phase::Waiting { wait: Wait::Job(_), .. } => Stage::Blocked,
            Phase::Waiting { wait: Wait::Backoff(_), .. } => Stage::Delayed,
            Phase::Waiting { wait: Wait::Time(_), .. } => Stage::Timed,
            Phase::Running { intent: Intent::Freeze, .. } => Stage::Frozen,
            Phase::Running { intent: Intent::Yield, .. } => Stage::Yielded,
            Phase::Running { .. } => Stage::Running,
            Phase::RollingBack { .. } => Stage::RollingBack,
            Phase::Ended { end, .. } => end.stage(),
        }
    }

    /// When it should be sent [`Event::Due`].
    pub fn due(&self) -> Option<Steady> {
        match self.phase {
            Phase::Waiting { wait: Wait::Backoff(due), paused: false } => Some(due),
            _ => None,
        }
    }

    /// The same, on the wall clock.
    pub fn time(&self) -> Option<Time> {
        match self.phase {
            Phase::Waiting { wait: Wait::Time(time), paused: false } => Some(time),
            _ => None,
        }
    }

    pub fn ended(&self) -> Option<Time> {
        match self.phase {
            Phase::Ended { at, .. } => Some(at),
            _ => None,
        }
    }

    pub fn step(&mut self, definition: &Definition, event: &Event, now: Now) -> Vec<Decision> {
        let decisions = self.decide(definition, event, now);
        if !decisions.iter().all(|decision| decision.changes_nothing()) {
            self.generation.0 += 1;
        }
        decisions
    }

    fn decide(&mut self, definition: &Definition, event: &Event, now: Now) -> Vec<Decision> {
        use Event as E;
        use Phase::{Ended, RollingBack, Running, Waiting};
        match (self.phase.clone(), event) {
            (Waiting { wait: Wait::Slot, paused: false }, E::Claimed(epoch)) => self.start(epoch, now),
            (Waiting { wait: Wait::Backoff(due), paused }, E::Due) if due <= now.steady => {
                self.wait(Wait::Slot, paused)
            }
            (Waiting { wait: Wait::Time(time), paused }, E::Due) if time <= now.wall => self.wait(Wait::Slot, paused),
            (Waiting { wait: Wait::Backoff(_) | Wait::Time(_), paused }, E::Retry { .. }) => {
                self.wait(Wait::Slot, paused)
            }
            (Waiting { wait, paused }, &E::Needs(Some(id))) if wait != Wait::Job(id) => {
                self.wait(Wait::Job(id), paused)
            }
            (Waiting { wait: Wait::Job(_), paused }, E::Needs(None))
            | (Waiting { wait: Wait::Slot | Wait::Backoff(_) | Wait::Time(_), paused }, E::Retime) => {
                self.wait(Wait::first(definition, None, now.wall), paused)
            }
            (Waiting { .. }, &E::DependencyLost(id)) => self.end(End::Stranded(id), now.wall),
            (Waiting { wait, paused: false }, E::Pause | E::Misfit(_)) => self.wait(wait, true),
            (Waiting { wait, paused: true }, E::Resume) => self.wait(wait, false),
            (Waiting { .. }, E::Pause | E::Resume) => vec![Decision::Already],
            (Waiting { .. }, E::Cancel) => self.end(End::Cancelled, now.wall),
            (Waiting { .. }, E::Remove) => [self.end(End::Cancelled, now.wall), vec![Decision::Forget]].concat(),

            (Running { start, intent }, E::AttemptEnded(of, report)) if *of == start.generation => {
                self.conclude(definition, &start, intent, report, now)
            }
            (Running { start, intent }, E::AttemptVoid(of, _)) if *of == start.generation => self.refund(intent, now),
            (Running { start, intent }, E::Pause | E::Resume | E::Cancel | E::Remove) => match (intent, event) {
                (Intent::Run | Intent::Yield, E::Pause) => self.steer(start, Intent::Freeze),
                (Intent::Freeze | Intent::Yield, E::Resume) => self.steer(start, Intent::Run),
                (Intent::Run | Intent::Freeze | Intent::Yield, E::Cancel) => self.steer(start, Intent::Cancel),
                (Intent::Run | Intent::Freeze | Intent::Yield | Intent::Cancel, E::Remove) => {
                    self.steer(start, Intent::Remove)
                }
                (Intent::Cancel | Intent::Remove, E::Pause | E::Resume) => vec![Decision::Refuse(State::Cancelled)],
                _ => vec![Decision::Already],
            },
            (Running { start, intent: Intent::Run }, E::Yield(_)) => self.steer(start, Intent::Yield),
            (Running { start, intent: Intent::Yield }, E::Proceed) => self.steer(start, Intent::Run),
            (Running { .. }, E::Edit | E::Retry { .. }) => vec![Decision::Refuse(State::Running)],

            (RollingBack { end, then }, &E::RolledBack { is_whole }) => {
                self.after_rollback(definition, end, then, is_whole, now)
            }
            (RollingBack { end, then }, E::Remove) if !then.forget => {
                self.phase = RollingBack { end, then: Afterwards { forget: true, retry: false, ..then } };
                vec![Decision::Amend]
            }
            (RollingBack { end, then }, E::Cancel) if then.retry => {
                self.phase = RollingBack { end, then: Afterwards { retry: false, ..then } };
                vec![Decision::Amend]
            }
            (RollingBack { .. }, E::Remove | E::Cancel | E::RollBack { .. }) => vec![Decision::Already],
            (RollingBack { .. }, E::Abandon) => vec![Decision::StopRollback],
            (Ended { end, .. }, &E::RollBack { then_retry }) => {
                self.phase = RollingBack { end, then: Afterwards { retry: then_retry, ..Afterwards::default() } };
                vec![Decision::RollBack]
            }

            (Ended { .. }, &E::Retry { needs }) => {
                self.round = None;
                self.wait(Wait::first(definition, needs, now.wall), false)
            }
            (Ended { .. }, E::Remove) => vec![Decision::Forget],
            (Ended { .. }, E::Cancel) => vec![Decision::Already],

            (Waiting { .. } | Ended { .. }, E::Edit) | (_, E::Renice) => vec![Decision::Amend],
            (_, E::Pause | E::Resume | E::Retry { .. } | E::Edit | E::RollBack { .. } | E::Abandon) => {
                vec![Decision::Refuse(self.stage().state())]
            }
            (_, E::Claimed(_) | E::AttemptEnded(..) | E::AttemptVoid(..) | E::RolledBack { .. }) => {
                vec![Decision::Stale]
            }
            (_, E::Due | E::Retime | E::Needs(_) | E::DependencyLost(_)) => vec![Decision::Stale],
            (_, E::Yield(_) | E::Proceed | E::Misfit(_)) => vec![Decision::Stale],
        }
    }

    /// Whether these decisions end or remove it in a way that calls for any rollbacks that it has.
    pub fn calls_for_rollback(&self, event: &Event, decisions: &[Decision]) -> bool {
        let is_bad = |decision: &Decision| match decision {
            Decision::End(End::Failed(_) | End::Cancelled | End::Stranded(_)) => true,
            Decision::Forget => self.stage() == Stage::Interrupted && self.rollback != Some(Rollback::Failed),
            _ => false,
        };
        self.is_half_done && !matches!(event, Event::RolledBack { .. }) && decisions.iter().any(is_bad)
    }

    /// Puts off the end that [`step`](Self::step) has just decided on, with all that follows from it.
    pub fn roll_back_first(&mut self, decisions: &mut Vec<Decision>) {
        let Phase::Ended { end, .. } = self.phase else { return };
        let handler = decisions.iter().any(|decision| matches!(decision, Decision::Run(_)));
        let (mail, forget) = (decisions.contains(&Decision::Mail), decisions.contains(&Decision::Forget));
        self.phase = Phase::RollingBack { end, then: Afterwards { handler, mail, forget, retry: false } };
        *decisions = vec![Decision::RollBack];
    }

    /// A job whose rollback has failed is not removed, or run again over it.
    fn after_rollback(
        &mut self,
        job: &Definition,
        end: End,
        then: Afterwards,
        is_whole: bool,
        now: Now,
    ) -> Vec<Decision> {
        self.rollback = Some(if is_whole { Rollback::Succeeded } else { Rollback::Failed });
        if then.retry && is_whole {
            self.round = None;
            return self.wait(Wait::first(job, None, now.wall), false);
        }
        let follows = [
            (then.handler, Decision::Run(Handler::OnFailure)),
            (then.mail, Decision::Mail),
            (then.forget && is_whole, Decision::Forget),
        ];
        self.end(end, now.wall)
            .into_iter()
            .chain(follows.into_iter().filter_map(|(is_due, it)| is_due.then_some(it)))
            .collect()
    }

    /// From its next change on, what is in its directory counts only for the parts that it still has.
    pub fn begin_afresh(&mut self) {
        self.afresh = Era::of_job(Generation(self.generation.0 + 1));
    }

    /// For a part that is to wait for its turn: as if cancelled, unless it has ended some other bad way.
    pub(crate) fn shelve(&mut self) {
        if !self.stage().is_dead_end() {
            self.phase = Phase::Ended { at: Time(0), end: End::Cancelled };
        }
    }

    fn wait(&mut self, wait: Wait, paused: bool) -> Vec<Decision> {
        self.phase = Phase::Waiting { wait, paused };
        vec![if paused { Decision::Park } else { Decision::Wait(wait) }]
    }

    fn start(&mut self, epoch: &Epoch, now: Now) -> Vec<Decision> {
        let start = Start { generation: Generation(self.generation.0 + 1), at: now.wall, epoch: epoch.clone() };
        self.phase = Phase::Running { start, intent: Intent::Run };
        self.attempts += 1;
        (self.was_ever_claimed, self.is_half_done) = (true, true);
        self.rollback = self.rollback.map(|_| Rollback::Past);
        self.round.get_or_insert(Round { began: now.steady, retries: 0 });
        vec![Decision::Start { attempt: self.attempts }]
    }

    fn steer(&mut self, start: Start, intent: Intent) -> Vec<Decision> {
        self.phase = Phase::Running { start, intent };
        vec![Decision::Steer(intent)]
    }

    fn end(&mut self, end: End, at: Time) -> Vec<Decision> {
        self.phase = Phase::Ended { at, end };
        self.is_half_done &= end != End::Succeeded;
        vec![Decision::End(end)]
    }

    fn refund(&mut self, intent: Intent, now: Now) -> Vec<Decision> {
        self.attempts -= 1;
        if self.attempts == 0 {
            self.round = None;
        }
        match intent {
            Intent::Run | Intent::Freeze | Intent::Yield => self.wait(Wait::Slot, intent == Intent::Freeze),
            Intent::Cancel => self.end(End::Cancelled, now.wall),
            Intent::Remove => [self.end(End::Cancelled, now.wall), vec![Decision::Forget]].concat(),
        }
    }

    fn conclude(
        &mut self,
        job: &Definition,
        start: &Start,
        intent: Intent,
        report: &Report,
        now: Now,
    ) -> Vec<Decision> {
        let is_interruption = |outcome: &Outcome| matches!(outcome, Outcome::Interrupted(_) | Outcome::Stopped(_));
        let round = *self.round.get_or_insert(Round { began: now.steady, retries: 0 });
        let interruptions = self.history.iter().rev().take_while(|past| is_interruption(&past.report.outcome)).count();
        let (saved, before) = (report.saved, self.history.last().and_then(|past| past.report.saved.checkpoint));
        let (can_resume, has_progressed) =
            (saved.has_steps || saved.checkpoint.is_some(), saved.checkpoint.is_some() && saved.checkpoint != before);
        let spent = Spent {
            retries: round.retries,
            time: now.steady.since(round.began),
            interruptions: interruptions as u32,
            can_resume,
            has_progressed,
            bars_rerun: saved.bars_rerun,
        };

        self.history.push(Attempt { number: self.attempts, started: start.at, report: report.clone() });
        self.history.drain(..self.history.len().saturating_sub(HISTORY));

        let (end, handler) = match (job.policy.judge(&report.outcome, spent), intent) {
            // A job that finished before the request to stop reached it did succeed, but must not respawn.
            (Verdict::Succeed, Intent::Cancel | Intent::Remove) => (End::Succeeded, None),
            (Verdict::Succeed, _) => (End::Succeeded, Some(Handler::OnSuccess)),
            (_, Intent::Cancel | Intent::Remove) => (End::Cancelled, None),
            (Verdict::GiveUp(why), _) if is_interruption(&report.outcome) => {
                (End::Interrupted(why), Some(Handler::OnFailure))
            }
            (Verdict::GiveUp(why), _) => (End::Failed(why), Some(Handler::OnFailure)),
            (Verdict::Again { after, spends_retry }, _) => {
                self.round = Some(Round { retries: round.retries.saturating_add(spends_retry.into()), ..round });
                let wait = if after.is_zero() { Wait::Slot } else { Wait::Backoff(now.steady.plus(after)) };
                self.phase = Phase::Waiting { wait, paused: intent == Intent::Freeze };
                return vec![Decision::Again { after }];
            }
        };
        let mut decisions = self.end(end, report.ended);
        decisions.extend(handler.filter(|&handler| job.place_of(handler).is_some()).map(Decision::Run));
        let is_mailed = job.mail_to.is_some() && end != End::Cancelled && intent != Intent::Remove;
        decisions.extend(is_mailed.then_some(Decision::Mail));
        decisions.extend((intent == Intent::Remove).then_some(Decision::Forget));
        decisions
    }
}
