//! The table of phases and events.

use super::{
    Afterwards, Decision, End, Epoch, Era, Event, Generation, HISTORY, Intent, Life, Phase, Rollback, Round, Start,
    Vetting, Wait,
};
use crate::attempt::{Attempt, Outcome, Report};
use crate::definition::{Definition, Handler};
use crate::handover::{Handover, Settlement, Waybill};
use crate::policy::{Spent, Verdict};
use crate::state::{Stage, State};
use crate::time::{Now, Time};

/// What a job goes back to that was stopped for a hand-over. Nobody has said that it may run here again.
const STOPPED: Phase = Phase::Waiting { wait: Wait::Slot, paused: true };

impl Life {
    pub fn step(&mut self, definition: &Definition, event: &Event, now: Now) -> Vec<Decision> {
        let decisions = self.decide(definition, event, now);
        if !decisions.iter().all(|decision| decision.changes_nothing()) {
            self.generation.0 += 1;
        }
        decisions
    }

    fn decide(&mut self, definition: &Definition, event: &Event, now: Now) -> Vec<Decision> {
        use Event as E;
        use Phase::{Ended, Held, RollingBack, Running, Waiting};
        match (self.phase.clone(), event) {
            (phase, E::Hold { handover, stops }) => self.hold(phase, handover, *stops),
            (Held { from }, &E::Settle(waybill, settlement)) => self.settle(*from, waybill, settlement, now),
            // Another home may be running it.
            (Held { .. }, E::Cancel | E::Remove) => vec![Decision::Refuse(State::Held)],

            (Waiting { wait: Wait::Slot, paused: false }, E::Claimed(epoch)) => self.start(epoch, now),
            (Waiting { wait: Wait::Backoff(due), paused }, E::Due) if due <= now.steady => {
                self.wait(Wait::Slot, paused)
            }
            (Waiting { wait: Wait::Time(time), paused }, E::Due) if time <= now.wall => self.wait(Wait::Slot, paused),
            (Waiting { wait: Wait::Backoff(_) | Wait::Time(_), paused }, E::Retry { .. }) => {
                self.wait(Wait::Slot, paused)
            }
            (Waiting { wait: Wait::Hooks, paused }, &E::Admitted { needs }) => {
                self.vetting = None;
                self.wait(Wait::first(definition, needs, now.wall), paused)
            }
            (Waiting { wait: Wait::Hooks, .. }, E::Refused(why)) => {
                self.vetting = Some(Vetting::Refused(why.clone()));
                self.end(End::Refused, now.wall)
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
            (Waiting { .. }, E::Merge(_)) => self.end(End::Merged, now.wall),
            (Waiting { .. }, E::Absorb(_)) => vec![Decision::Amend],
            (Waiting { .. }, E::Split(_)) => self.end(End::Split, now.wall),
            (Waiting { .. }, E::Cancel) => self.end(End::Cancelled, now.wall),
            (Waiting { .. }, E::Remove) => [self.end(End::Cancelled, now.wall), vec![Decision::Forget]].concat(),

            (Running { start, intent }, E::AttemptEnded(of, report)) if *of == start.generation => {
                self.conclude(definition, &start, intent, report, now)
            }
            (Running { start, intent }, E::AttemptVoid(of, _)) if *of == start.generation => self.refund(intent, now),
            (Running { start, intent }, E::Pause | E::Resume | E::Cancel | E::Remove) => match (intent, event) {
                (Intent::Cancel, E::Cancel) if self.handover.take().is_some() => vec![Decision::Amend],
                (Intent::Run | Intent::Yield, E::Pause) => self.steer(start, Intent::Freeze),
                (Intent::Freeze | Intent::Yield, E::Resume) => self.steer(start, Intent::Run),
                (Intent::Run | Intent::Freeze | Intent::Yield, E::Cancel) => self.steer(start, Intent::Cancel),
                (Intent::Run | Intent::Freeze | Intent::Yield | Intent::Cancel, E::Remove) => {
                    self.handover = None;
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
            (Ended { end: End::Merged, .. }, &E::Unmerge { needs, paused }) => {
                self.wait(Wait::first(definition, needs, now.wall), paused)
            }
            // Its work is elsewhere, and would be done twice, or go on in spite of a cancel.
            (
                Ended { end: end @ (End::Merged | End::Split | End::Moved), .. },
                E::Retry { .. } | E::Edit | E::Cancel | E::RollBack { .. },
            ) => {
                vec![Decision::Refuse(end.stage().state())]
            }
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
            (_, E::Merge(_) | E::Absorb(_) | E::Split(_) | E::Unmerge { .. } | E::Settle(..)) => vec![Decision::Stale],
            (_, E::Due | E::Retime | E::Needs(_) | E::DependencyLost(_)) => vec![Decision::Stale],
            (_, E::Yield(_) | E::Proceed | E::Misfit(_) | E::Admitted { .. } | E::Refused(_)) => vec![Decision::Stale],
        }
    }

    fn hold(&mut self, phase: Phase, handover: &Handover, stops: bool) -> Vec<Decision> {
        let refusal = vec![Decision::Refuse(self.stage().state())];
        match (phase, &mut self.handover) {
            // It keeps the waybill that may have gone there already.
            (Phase::Held { .. } | Phase::Running { .. }, Some(earlier)) if earlier.to.is_same_as(&handover.to) => {
                earlier.to.clone_from(&handover.to);
                vec![Decision::Amend]
            }
            (_, Some(_)) => refusal,
            _ if self.vetting.is_some() || self.rollback == Some(Rollback::Failed) => refusal,
            (Phase::Running { start, intent: Intent::Run | Intent::Freeze | Intent::Yield }, None) if stops => {
                self.handover = Some(handover.clone().into());
                self.steer(start, Intent::Cancel)
            }
            (
                from @ (Phase::Waiting { wait: Wait::Slot | Wait::Backoff(_) | Wait::Time(_), .. }
                | Phase::Ended { end: End::Failed(_) | End::Interrupted(_) | End::Cancelled, .. }),
                None,
            ) => {
                self.handover = Some(handover.clone().into());
                self.held(from)
            }
            _ => refusal,
        }
    }

    fn held(&mut self, from: Phase) -> Vec<Decision> {
        self.phase = Phase::Held { from: from.into() };
        vec![Decision::Hold]
    }

    fn settle(&mut self, from: Phase, waybill: Waybill, settlement: Settlement, now: Now) -> Vec<Decision> {
        let Some(handover) = self.handover.as_mut().filter(|it| it.waybill == waybill) else {
            return vec![Decision::Stale];
        };
        match settlement {
            Settlement::Void => {
                (self.phase, self.handover) = (from, None);
                return vec![Decision::Release];
            }
            Settlement::Landed(id) => handover.there = Some(id),
            Settlement::Bundled => {}
        }
        // What there is to undo has gone with it.
        self.is_half_done = false;
        self.end(End::Moved, now.wall)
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
        // So that no retry or edit takes a job past its hooks.
        let wait = if self.vetting.is_some() { Wait::Hooks } else { wait };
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
            Intent::Cancel if self.handover.is_some() => self.held(STOPPED),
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
            (Verdict::Succeed, _) if self.handover.take().is_some() => (End::Succeeded, Some(Handler::OnSuccess)),
            _ if self.handover.is_some() => return self.held(STOPPED),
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
