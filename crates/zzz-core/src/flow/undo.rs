//! Rolling a job back: which rollbacks are owed, in what order, and running them one after another.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::fold::{Effect, Flow, Parts};
use super::{Number, Part, Role, Turn};
use crate::definition::RollbackOn;
use crate::life::{Era, Event};
use crate::time::Time;

/// What the fold must be told of the whole job.
pub struct Whole<'a> {
    /// For a plain job, which has no part of its own.
    pub attempts: u32,
    pub is_by_hand: bool,
    /// Whether the `zzz step`s of this command have left rollbacks.
    pub has_step_rollbacks: &'a dyn Fn(Number) -> bool,
}

impl<P: Parts> Flow<'_, P> {
    /// First those of the commands that did not finish, which may be half done; then the rest, the last to finish first.
    /// A group that did not finish comes after all that is in it. Each is given with its step's round.
    pub fn owed(&self, whole: &Whole<'_>) -> Result<Vec<(Number, u32)>, P::Error> {
        let mut parts: HashMap<_, _> = self.parts.all()?.into_iter().map(|part| (part.number, part)).collect();
        if !self.plan.is_group(0) {
            parts.entry(0).or_insert_with(|| Part::new(0, self.era)).life.attempts = whole.attempts;
        }
        let is_manual = |number| {
            let set =
                self.plan.lineage(number).into_iter().rev().find_map(|it| self.plan.nodes[it].definition.rollback_on);
            set == Some(RollbackOn::Manual)
        };
        let is_undoable = |part: &&Part| part.life.attempts > 0 && !self.plan.nodes[part.number].is_in_rollback;
        let mut steps: Vec<_> = parts.values().filter(is_undoable).collect();
        steps.sort_by_key(|part| Reverse((part.group.is_none() && !part.has_succeeded(), part.mark, part.number)));
        let mut owed = Vec::new();
        for step in steps {
            for &number in &self.plan.nodes[step.number].rollbacks {
                let is_called_for = |part: &&Part| part.turn.is_some_and(|it| it.undoes == step.round());
                let is_there =
                    || self.plan.nodes[number].role == Role::Rollback || (whole.has_step_rollbacks)(step.number);
                let is_owed = match parts.get(&number).filter(is_called_for) {
                    Some(earlier) => !earlier.has_succeeded(),
                    None => (whole.is_by_hand || !is_manual(step.number)) && is_there(),
                };
                owed.extend(is_owed.then_some((number, step.round())));
            }
        }
        Ok(owed)
    }

    /// `owed` is not empty. Each that is not first is stored as if cancelled, until its turn.
    pub fn roll_back(&mut self, owed: &[(Number, u32)]) -> Result<(), P::Error> {
        for (place, &(number, undoes)) in owed.iter().enumerate() {
            let mut part = self.parts.get(number)?.unwrap_or_else(|| Part::new(number, self.era));
            // The steps of a rollback that is being resumed stay finished, and those of one for a later attempt do not.
            if part.turn.is_some_and(|turn| turn.undoes != undoes) {
                (number + 1..self.plan.nodes[number].end).try_for_each(|inner| self.mark_undone(inner))?;
            }
            part.life.shelve();
            part.turn = Some(Turn { undoes, then: owed.get(place + 1).map(|&(next, _)| next) });
            self.parts.put(&part)?;
        }
        owed.first().map_or(Ok(()), |&(first, _)| self.take_turn(first)).and_then(|()| self.settle())
    }

    /// A number that rises whenever the checkpoints and `zzz step`s in this command's directory stop counting: when it
    /// has been undone or, in a rollback, when there is a later attempt to undo.
    pub fn slate(&self, number: Number) -> Result<u32, P::Error> {
        if let Some(rollback) = self.plan.rollback_around(number) {
            return Ok(self.parts.get(rollback)?.and_then(|part| part.turn).map_or(0, |turn| turn.undoes));
        }
        let mut rollbacks = self.plan.lineage(number).into_iter().filter_map(|it| self.plan.own_rollback(it));
        rollbacks.try_fold(0, |slate, rollback| {
            Ok(slate.max(self.parts.get(rollback)?.map_or(0, |part| Era::of_part(part.life.generation).0)))
        })
    }

    /// Cancels the rollback that is under way.
    pub fn abandon(&mut self) -> Result<(), P::Error> {
        let current = self.parts.all()?.into_iter().find(|part| part.turn.is_some() && part.life.ended().is_none());
        current.map_or(Ok(()), |part| self.tell(part.number, Event::Cancel))
    }

    /// From now on its step counts as not done, whatever becomes of the rollback.
    fn take_turn(&mut self, number: Number) -> Result<(), P::Error> {
        let (step, plan) = (self.plan.nodes[number].parent, self.plan);
        let inside = (step + 1..plan.nodes[step].end).filter(|&it| !plan.nodes[it].is_in_rollback);
        plan.lineage(step).into_iter().chain(inside).try_for_each(|it| self.mark_undone(it))?;
        self.enter(self.parts.get(number)?, number, Time(0))
    }

    fn mark_undone(&mut self, number: Number) -> Result<(), P::Error> {
        let part = self.parts.get(number)?.filter(Part::is_finished);
        part.map_or(Ok(()), |part| self.parts.put(&Part { is_undone: true, ..part }))
    }

    /// One that fails stops the rest, which may count on it.
    pub(super) fn after_rollback(&mut self, part: &Part) -> Result<(), P::Error> {
        match part.turn.and_then(|turn| turn.then).filter(|_| part.has_succeeded()) {
            Some(next) => return self.take_turn(next),
            None => self.effects.push(Effect::RolledBack { is_whole: part.has_succeeded() }),
        }
        Ok(())
    }
}
