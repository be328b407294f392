//! Running a tree, as a pure fold: `(parts, event) -> effects`.
//!
//! A group's attempt is running its children. Whatever a keeper would do for a command (start it, freeze it, stop it,
//! say how it ended) is done here for a group, so retries and timeouts mean the same at every level. An event touches
//! only the parts on its way, so a wide tree costs no more for each step than a narrow one.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Group, Number, Part, Plan, Role};
use crate::attempt::{Exit, Outcome, Report, Saved};
use crate::definition::Handler;
use crate::life::{Decision, End, Epoch, Era, Event, Generation, Intent, Phase, Wait};
use crate::policy::GiveUp;
use crate::signal::Signal;
use crate::state::Stage;
use crate::time::{Now, Time};
use crate::trace::Note;

/// Where the parts of one job are kept.
pub trait Parts {
    type Error;

    fn get(&self, number: Number) -> Result<Option<Part>, Self::Error>;
    fn all(&self) -> Result<Vec<Part>, Self::Error>;
    fn put(&mut self, part: &Part) -> Result<(), Self::Error>;
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Trace {
        number: Number,
        event: Note,
        decisions: Vec<Note>,
    },
    Start(Begin),
    Steer(Number, Intent),
    Run(Number, Handler, End),
    /// A deadline has been set, on the steady clock.
    Timed,
    /// The whole job's attempt is over.
    Ended(Report),
    RolledBack {
        is_whole: bool,
    },
}

/// An attempt of one command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Begin {
    pub number: Number,
    pub generation: Generation,
    pub attempt: u32,
    /// The earliest of its own and its groups'.
    pub timeout: Option<Duration>,
    /// See [`Flow::slate`].
    pub slate: u32,
}

pub struct Flow<'a, P> {
    pub(super) plan: &'a Plan,
    pub(super) parts: P,
    now: Now,
    epoch: &'a Epoch,
    pub(super) era: Era,
    pub(super) pending: VecDeque<(Number, Event)>,
    pub effects: Vec<Effect>,
}

type Done<P> = Result<(), <P as Parts>::Error>;

impl<'a, P: Parts> Flow<'a, P> {
    pub fn new(plan: &'a Plan, parts: P, now: Now, epoch: &'a Epoch, era: Era) -> Self {
        Self { plan, parts, now, epoch, era, pending: VecDeque::new(), effects: Vec::new() }
    }

    /// An attempt of the whole job.
    pub fn start(&mut self) -> Done<P> {
        self.enter(self.parts.get(0)?, 0, Time(0)).and_then(|()| self.settle())
    }

    pub fn tell(&mut self, number: Number, event: Event) -> Done<P> {
        self.pending.push_back((number, event));
        self.settle()
    }

    /// Ends the backoff of each step that is in one, and says whether there was any.
    pub fn hurry(&mut self) -> Result<bool, P::Error> {
        let delayed = self.parts.all()?.into_iter().filter(|part| part.life.due().is_some());
        self.pending.extend(delayed.map(|part| (part.number, Event::Retry { needs: None })));
        let is_any = !self.pending.is_empty();
        self.settle().map(|()| is_any)
    }

    /// For a part that is [due](Part::due).
    pub fn wake(&mut self, mut part: Part) -> Done<P> {
        if part.life.due().is_some() {
            return self.tell(part.number, Event::Due);
        }
        let (event, stop) = (Note::new("timeout", "it has reached its timeout"), Note::new("stop", "stop its steps"));
        self.effects.push(Effect::Trace { number: part.number, event, decisions: vec![stop] });
        self.stop_children(&mut part);
        self.advance(part).and_then(|()| self.settle())
    }

    pub(super) fn settle(&mut self) -> Done<P> {
        while let Some((number, event)) = self.pending.pop_front() {
            self.parts.get(number)?.map_or(Ok(()), |part| self.step(part, &event))?;
        }
        Ok(())
    }

    /// Has a part wait for its start, whether it is new or has ended before.
    pub(super) fn enter(&mut self, stored: Option<Part>, number: Number, floor: Time) -> Done<P> {
        let mut part = stored.unwrap_or_else(|| Part::new(number, self.era));
        let rollback = self.plan.own_rollback(number).map(|it| self.parts.get(it)).transpose()?.flatten();
        let is_taken_back = rollback.is_some_and(|rollback| rollback.life.generation > part.life.generation);
        part.life.generation = part.life.generation.max(self.era.first_generation());
        if part.life.ended().is_some() {
            part.life.step(&self.plan.nodes[number].definition, &Event::Retry { needs: None }, self.now);
        }
        if self.plan.is_group(number) {
            part.group.get_or_insert_default();
            self.pending.push_back((number, Event::Claimed(self.epoch.clone())));
        }
        // A group that is only being resumed keeps its place, before the children that it has finished.
        if part.group.is_none() || part.life.attempts == 0 || is_taken_back {
            part.mark = Time(floor.0 + 1);
        }
        part.is_undone = false;
        self.parts.put(&part)
    }

    fn step(&mut self, mut part: Part, event: &Event) -> Done<P> {
        let (number, before) = (part.number, part.life.generation);
        let decisions = part.life.step(&self.plan.nodes[number].definition, event, self.now);
        // The job's own entries say all that those of node 0 would.
        if number > 0
            && (part.life.generation != before || !matches!(event, Event::Pause | Event::Resume | Event::Cancel))
        {
            let event = if matches!(event, Event::Claimed(_)) {
                Note::new("claimed", "its turn has come")
            } else {
                event.into()
            };
            self.effects.push(Effect::Trace {
                number,
                event,
                decisions: decisions.iter().copied().map(Note::from).collect(),
            });
        }
        if part.life.generation == before {
            return Ok(());
        }
        if let Event::AttemptEnded(_, report) = event {
            self.charge_group(number, report)?;
        }
        let (mut moves_on, mut ended) = (false, None);
        for decision in decisions {
            match (decision, part.group.is_some()) {
                (Decision::Start { .. }, true) => {
                    self.open(&mut part);
                    moves_on = true;
                }
                (Decision::Start { attempt }, false) => {
                    let (generation, timeout, slate) =
                        (part.life.generation, self.time_left(number)?, self.slate(number)?);
                    self.effects.push(Effect::Start(Begin { number, generation, attempt, timeout, slate }));
                }
                (Decision::Steer(intent), true) => {
                    self.steer_children(&mut part, intent);
                    moves_on = true;
                }
                (Decision::Steer(intent), false) => self.effects.push(Effect::Steer(number, intent)),
                (Decision::Again { .. }, _) => self.effects.push(Effect::Timed),
                (Decision::End(end), _) => ended = Some(end),
                (Decision::Run(handler), _) => self.effects.extend(ended.map(|end| Effect::Run(number, handler, end))),
                _ => {}
            }
        }
        if part.group.is_some() && matches!(part.life.phase, Phase::Waiting { wait: Wait::Slot, paused: false }) {
            self.pending.push_back((number, Event::Claimed(self.epoch.clone())));
        }
        match ended {
            Some(end) => self.pass_on(part, end),
            None if moves_on => self.advance(part),
            None => self.parts.put(&part),
        }
    }

    fn charge_group(&mut self, number: Number, report: &Report) -> Done<P> {
        let node = &self.plan.nodes[number];
        let is_step = number > 0 && node.role == Role::Step;
        let Some(mut parent) = is_step.then(|| self.parts.get(node.parent)).transpose()?.flatten() else {
            return Ok(());
        };
        if let Some(group) = &mut parent.group {
            group.usage = group.usage.and(report.usage);
        }
        self.parts.put(&parent)
    }

    fn open(&mut self, part: &mut Part) {
        let deadline = self.plan.nodes[part.number].definition.timeout.map(|timeout| self.now.steady.plus(timeout));
        let clock = part.group.take().unwrap_or_default().clock.max(part.mark);
        part.group = Some(Group { deadline, clock, ..Group::default() });
        self.effects.extend(deadline.map(|_| Effect::Timed));
    }

    fn time_left(&self, number: Number) -> Result<Option<Duration>, P::Error> {
        let (mut left, mut inner) = (self.plan.nodes[number].definition.timeout, number);
        while inner > 0 && self.plan.nodes[inner].role == Role::Step {
            inner = self.plan.nodes[inner].parent;
            if self.plan.nodes[inner].definition.timeout.is_some() {
                let deadline = self.parts.get(inner)?.and_then(|part| part.group?.deadline);
                let of_group = deadline.map(|it| it.since(self.now.steady).max(Duration::from_millis(1)));
                left = left.into_iter().chain(of_group).min();
            }
        }
        Ok(left)
    }

    fn steer_children(&mut self, part: &mut Part, intent: Intent) {
        let Some(group) = part.group.as_mut().filter(|group| !group.is_stopping) else { return };
        let event = match intent {
            Intent::Freeze | Intent::Yield => {
                group.left = group.deadline.take().map(|deadline| deadline.since(self.now.steady));
                Event::Pause
            }
            Intent::Run => {
                group.deadline = group.left.take().map(|left| self.now.steady.plus(left));
                self.effects.push(Effect::Timed);
                Event::Resume
            }
            Intent::Cancel | Intent::Remove => return self.stop_children(part),
        };
        self.pending.extend(group.live.iter().map(|&child| (child, event.clone())));
    }

    fn stop_children(&mut self, part: &mut Part) {
        if let Some(group) = part.group.as_mut().filter(|group| !group.is_stopping) {
            group.is_stopping = true;
            self.pending.extend(group.live.iter().map(|&child| (child, Event::Cancel)));
        }
    }

    /// Tells whatever is above a part that has ended.
    fn pass_on(&mut self, mut part: Part, end: End) -> Done<P> {
        let node = &self.plan.nodes[part.number];
        let own = part.life.history.last().map(|attempt| attempt.report.clone());
        let report = match (own, end) {
            (Some(report), End::Succeeded | End::Failed(_) | End::Interrupted(_)) => report,
            (own, _) => {
                own.filter(|it| matches!(it.outcome, Outcome::Stopped(_))).unwrap_or_else(|| self.report(STOPPED))
            }
        };
        if end == End::Succeeded || part.group.is_none() {
            let inner = part.group.as_ref().map_or(part.mark, |group| group.clock);
            part.mark = Time(inner.0 + 1).max(report.ended);
        }
        self.parts.put(&part)?;
        if part.number == 0 {
            self.effects.push(Effect::Ended(report));
            return Ok(());
        } else if node.role != Role::Step {
            return self.after_rollback(&part);
        }
        let Some(mut parent) = self.parts.get(node.parent)? else { return Ok(()) };
        let group = parent.group.get_or_insert_default();
        group.live.retain(|&child| child != part.number);
        group.clock = group.clock.max(part.mark).max(part.group.map_or(part.mark, |inner| inner.clock));
        if end != End::Succeeded {
            let step = report.step.clone().or_else(|| Some(self.plan.path(part.number)));
            let saved = Saved { bars_rerun: end == End::Interrupted(GiveUp::ToldToStop), ..Saved::default() };
            group.failure.get_or_insert((part.number, Report { step, saved, ..report }));
            if !self.plan.nodes[node.parent].definition.steps.as_ref().is_some_and(|steps| steps.keeps_going) {
                self.stop_children(&mut parent);
            }
        }
        self.advance(parent)
    }

    /// Starts as many of a group's children as it may, and ends its attempt once none is left.
    fn advance(&mut self, mut part: Part) -> Done<P> {
        let (node, mut group) = (&self.plan.nodes[part.number], part.group.take().unwrap_or_default());
        let Phase::Running { start, intent } = part.life.phase.clone() else {
            return self.parts.put(&Part { group: Some(group), ..part });
        };
        let (width, is_late) = (
            node.definition.steps.as_ref().map_or(1, |it| it.width()),
            group.deadline.is_some_and(|it| it <= self.now.steady),
        );
        while let Some(&child) = node.children.get(group.next).filter(|_| group.live.len() < width) {
            match self.parts.get(child)? {
                Some(done) if done.is_finished() => group.clock = group.clock.max(done.mark),
                _ if group.is_stopping || is_late || intent != Intent::Run => break,
                stored => {
                    self.enter(stored, child, group.clock)?;
                    group.live.push(child);
                }
            }
            group.next += 1;
        }
        let is_whole = group.next == node.children.len();
        if group.live.is_empty() && (is_whole || group.is_stopping || is_late) {
            let report =
                match (group.failure.clone().map(|(_, report)| report), node.definition.timeout.filter(|_| is_late)) {
                    (None, _) if is_whole => self.report(Outcome::Exited(Exit::Code(0))),
                    (failure, Some(limit)) => {
                        let exit = failure.and_then(|it| it.outcome.exit()).unwrap_or(Exit::Signal(Signal::TERM));
                        self.report(Outcome::TimedOut(limit, exit))
                    }
                    (failure, None) => {
                        failure.map_or_else(|| self.report(STOPPED), |it| Report { ended: self.now.wall, ..it })
                    }
                };
            let report = Report { usage: group.usage, ..report };
            (group.is_stopping, group.deadline) = (true, None);
            // First, so that no other event for it finds it still running.
            self.pending.push_front((part.number, Event::AttemptEnded(start.generation, report)));
        }
        self.parts.put(&Part { group: Some(group), ..part })
    }

    fn report(&self, outcome: Outcome) -> Report {
        Report::of(self.now.wall, outcome)
    }
}

/// For what was cancelled while it had no process.
const STOPPED: Outcome = Outcome::Stopped(Exit::Signal(Signal::TERM));

impl Part {
    pub(super) fn has_succeeded(&self) -> bool {
        self.life.stage() == Stage::Succeeded
    }
}
