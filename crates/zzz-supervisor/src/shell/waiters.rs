//! Callers who wait for a child to become ready, or to be gone.

use std::sync::Arc;

use super::Answer;
use crate::fold::Fold;
use crate::id_map::IdMap;
use crate::identity::Incarnation;
use crate::status::Readiness;
use crate::step::{Action, Decision, Refusal};

pub enum Until {
    /// With the child's path.
    Ready(Arc<str>),
    Down,
}

struct Waiter {
    child: Incarnation,
    until: Until,
    answer: Answer,
}

impl Waiter {
    /// Gives itself back if it has to wait on.
    fn answer_if_due(self, fold: &Fold) -> Option<Self> {
        let now = fold.child(self.child.id);
        let verdict = match (&self.until, now) {
            (Until::Down, Some(now)) if now.incarnation == self.child && now.phase.is_live() => return Some(self),
            (Until::Down, _) => Ok(self.child),
            (Until::Ready(path), now) => match (fold.readiness(self.child.id), now, fold.end()) {
                (Readiness::Pending, ..) => return Some(self),
                (Readiness::Ready, Some(now), _) => Ok(now.incarnation),
                (.., Some(end)) => Err(Refusal::after(end)),
                (.., None) => Err(Refusal::NotRunning(Arc::clone(path))),
            },
        };
        let _ = self.answer.send(verdict);
        None
    }
}

#[derive(Default)]
pub struct Waiters(IdMap<Vec<Waiter>>);

impl Waiters {
    pub fn add(&mut self, child: Incarnation, until: Until, answer: Answer, fold: &Fold) {
        let Some(waiter) = Waiter { child, until, answer }.answer_if_due(fold) else { return };
        let others = self.0.entry(child.id).or_default();
        // Callers that time out and ask again must not pile up.
        if others.len() == others.capacity() {
            others.retain(|other| !other.answer.is_closed());
        }
        others.push(waiter);
    }

    pub fn answer(&mut self, decisions: &[Decision], fold: &Fold) {
        if self.0.is_empty() {
            return;
        }
        // These two also settle the fate of everything under a supervisor.
        let concerned: Vec<_> = match decisions.iter().any(|it| matches!(it.action, Action::Hold | Action::Ended(_))) {
            true => self.0.keys().copied().collect(),
            false => decisions.iter().map(|decision| decision.child.id).collect(),
        };
        for id in concerned {
            let waiters = self.0.remove(&id).unwrap_or_default();
            let left: Vec<_> = waiters.into_iter().filter_map(|waiter| waiter.answer_if_due(fold)).collect();
            if !left.is_empty() {
                self.0.insert(id, left);
            }
        }
    }
}
