//! A job's parts, worked out from its directory alone: from the last start in each command's run record.

use super::{Group, Number, Part, Plan, Role, Turn};
use crate::attempt::{Attempt, Report};
use crate::life::{End, Era, Generation, Phase, Rollback};
use crate::policy::GiveUp;
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct LastStart {
    pub generation: Generation,
    pub attempt: u32,
    /// None if it was not seen to end.
    pub report: Option<Report>,
}

#[derive(Debug, Default)]
pub struct Recovered {
    pub parts: Vec<Part>,
    /// Of the whole job. Its generation must go on from beyond this era.
    pub attempts: u32,
    pub era: Era,
    /// Whether a rollback is the last thing that it started.
    pub was_rolling_back: bool,
}

impl Recovered {
    /// Nothing in a directory says that the last rollback was the last that was owed.
    pub fn rollback(&self) -> Option<Rollback> {
        let state = if self.was_rolling_back { Rollback::Failed } else { Rollback::Past };
        self.parts.iter().any(|part| part.turn.is_some()).then_some(state)
    }
}

pub fn recover(plan: &Plan, last_start: impl Fn(Number) -> Option<LastStart>) -> Recovered {
    let starts: Vec<_> = (0..plan.nodes.len()).map(|it| (!plan.is_group(it)).then(|| last_start(it))?).collect();
    let mut latest: Vec<_> = starts.iter().map(|it| it.as_ref().map(|it| it.generation)).collect();
    latest[0] = latest[0].map(|generation| Era::of_job(generation).first_generation());
    for (number, node) in plan.nodes.iter().enumerate().rev().filter(|(_, node)| node.role == Role::Step) {
        latest[node.parent] = latest[node.parent].max(latest[number]);
    }
    let (forward, last) = (latest[0], latest.iter().copied().max().flatten());
    let mut reader = Reader { plan, starts, latest, parts: Vec::new() };
    let whole = reader.part(0, Time(0), None);
    let attempts = whole.as_ref().map_or(0, |part| part.life.attempts);
    reader.parts.extend(whole.filter(|_| plan.is_group(0)));
    let era = Era::of_part(last.unwrap_or_default());
    Recovered { parts: reader.parts, attempts, era, was_rolling_back: last > forward }
}

struct Reader<'a> {
    plan: &'a Plan,
    starts: Vec<Option<LastStart>>,
    /// For each node, the latest start of its own or of its steps.
    latest: Vec<Option<Generation>>,
    parts: Vec<Part>,
}

impl Reader<'_> {
    /// Keeps those under it, and gives its own. What started before `undone` is not finished.
    fn part(&mut self, number: Number, floor: Time, undone: Option<Generation>) -> Option<Part> {
        let (node, latest) = (&self.plan.nodes[number], self.latest[number]?);
        let undone = node.rollbacks.iter().map(|&it| self.latest[it]).fold(undone, Ord::max);
        let mut part = Part { mark: Time(floor.0 + 1), ..Part::new(number, Era(0)) };
        let end = match self.starts[number].take() {
            Some(LastStart { attempt, report, .. }) => {
                let end = match &report {
                    Some(report) if node.definition.policy.accepts(&report.outcome) => End::Succeeded,
                    Some(_) => End::Failed(GiveUp::NoRetries),
                    None => End::Interrupted(GiveUp::NoRetries),
                };
                (part.life.attempts, part.is_undone) = (attempt, end == End::Succeeded && undone > Some(latest));
                part.mark = report.iter().map(|report| report.ended).fold(part.mark, Ord::max);
                part.life.history.extend(report.map(|report| Attempt {
                    number: attempt,
                    started: report.ended,
                    report,
                }));
                end
            }
            None => self.group(&mut part, undone),
        };
        (part.life.generation, part.life.phase) = (latest, Phase::Ended { at: part.mark, end });
        for &rollback in &node.rollbacks {
            let undoes = if self.latest[rollback] > Some(latest) { part.round() } else { 0 };
            let found = self.part(rollback, Time(0), Some(latest));
            self.parts.extend(found.map(|found| Part { turn: Some(Turn { undoes, then: None }), ..found }));
        }
        Some(part)
    }

    fn group(&mut self, part: &mut Part, undone: Option<Generation>) -> End {
        let node = &self.plan.nodes[part.number];
        // Then that order holds, whatever the clock has done.
        let is_in_order = node.definition.steps.as_ref().is_some_and(|steps| steps.width() == 1 && !steps.keeps_going);
        let (mut clock, mut succeeded) = (part.mark, 0);
        for &child in &node.children {
            let Some(inner) = self.part(child, if is_in_order { clock } else { part.mark }, undone) else { continue };
            clock = clock.max(inner.mark).max(inner.group.as_ref().map_or(clock, |group| group.clock));
            succeeded += usize::from(inner.has_succeeded());
            part.is_undone |= inner.is_undone;
            self.parts.push(inner);
        }
        (part.life.attempts, part.group) = (1, Some(Group { clock, ..Group::default() }));
        if succeeded < node.children.len() {
            part.is_undone = false;
            return End::Interrupted(GiveUp::NoRetries);
        }
        part.mark = Time(clock.0 + 1);
        End::Succeeded
    }
}
