//! Bringing a running unit over to a new plan, in two steps.
//!
//! First what has no place in the plan is removed, and what runs differently in it is held down. Once the removed are
//! gone, the fold takes the new shape, and all that is new or held is asked to start, which it does in its order.

use std::sync::Arc;

use zzz_core::name::Name;
use zzz_core::trace::Note;
use zzz_supervisor::{Event, Phase};

use crate::plan::{Member, Plan, name_in};
use crate::turn::{Hand, Turn};
use crate::unit::Unit;

impl Unit {
    /// What was last asked of each member, which goes with it to another unit. A service whose instances were all
    /// stopped passes that on to any new one.
    pub(crate) fn hands(&self) -> Vec<(Name, Option<Hand>)> {
        let hand = |member: &Member| self.life(member).and_then(|life| life.hand);
        let is_all_stopped = |instances: &&[Member]| instances.iter().all(|member| hand(member) == Some(Hand::Stop));
        let stopped = self.plan.members.chunk_by(|a, b| a.child.name == b.child.name).filter(is_all_stopped);
        let each = self.plan.members.iter().map(|member| (member.name.clone(), hand(member)));
        each.chain(stopped.map(|instances| (instances[0].child.name.clone(), Some(Hand::Stop)))).collect()
    }

    pub(crate) fn leave(&mut self, turn: &mut Turn) {
        self.record.is_leaving = true;
        self.record.disown(|_| true);
        self.shut_down(Event::Shutdown, Note::new("undeclared", "is no longer declared"), turn);
    }

    pub(crate) fn replan(&mut self, plan: Arc<Plan>, turn: &mut Turn) {
        let old = std::mem::replace(&mut self.plan, Arc::clone(&plan));
        let kept = |member: &Member| {
            old.member(&member.name).filter(|was| was.path == member.path && was.kind() == member.kind())
        };
        self.record.declaration = plan.hash;
        self.record.disown(|name| !plan.member(name).is_some_and(|is| kept(is).is_some_and(|was| was.runs_as(is))));
        if let Some(tree) = &mut self.record.tree {
            tree.is_outdated |= old.hash != plan.hash;
        }
        for (_, life) in self.record.lives.iter_mut().filter(|(name, _)| plan.member(name).is_none()) {
            life.hand = None;
        }
        let Some(tree) = self.record.live_tree().filter(|_| old.hash != plan.hash) else {
            return self.forget_the_undeclared();
        };

        let mut removed: Vec<Arc<str>> = Vec::new();
        for child in tree.fold.status().children {
            let is_it =
                |member: &Member| member.path == child.path && member.service().is_none() == child.is_supervisor;
            let below_last = removed.last().and_then(|above| child.path.strip_prefix(&**above));
            if !plan.member(name_in(&child.path)).is_some_and(is_it)
                && !below_last.is_some_and(|rest| rest.starts_with('/'))
            {
                removed.push(child.path);
            }
        }
        let mut events: Vec<_> = removed.into_iter().map(Event::Remove).collect();
        for (member, was) in plan.members.iter().filter_map(|member| Some((member, kept(member)?))) {
            let Some(phase) = self.standing_of(member).map(|standing| standing.phase) else { continue };
            let life = self.record.lives.entry(member.name.clone()).or_default();
            if was.child.autostart && !member.child.autostart && phase != Phase::Held {
                // Its file will no longer start it, but nothing says that it should stop.
                life.hand.get_or_insert(Hand::Start);
            }
            if !was.runs_as(member) || phase == Phase::Finished && was.child.restart != member.child.restart {
                life.forgive();
                events.push(Event::Stop(Arc::clone(&member.path)));
            }
        }
        self.tell(events.into_iter().rev(), Note::new("redeclared", "its declaration has changed"), turn);
    }

    /// Does nothing while what was removed is still stopping.
    pub(crate) fn reshape(&mut self, turn: &mut Turn) {
        let is_in_fold = |name: &Name| self.plan.member(name).is_some_and(|member| self.standing_of(member).is_some());
        let is_grafted = |name: &Name| {
            !is_in_fold(name) && self.plan.member(name).is_some_and(|it| it.parent.as_ref().is_none_or(is_in_fold))
        };
        let shape = self.plan.tree(&|name, child| self.record.is_held(name, child) || is_grafted(name));
        if self.step(Event::Redeclare(shape.into()), turn).0.is_none_or(|step| step.refusal.is_some()) {
            return;
        }
        if let Some(tree) = &mut self.record.tree {
            (tree.is_outdated, tree.awaits) = (false, Vec::new());
        }
        self.forget_the_undeclared();
        let may_be_held = |member: &&Member| {
            let phase = self.standing_of(member).map(|standing| standing.phase);
            phase.is_some_and(|phase| phase == Phase::Held || phase.is_live())
                && !self.record.is_held(&member.name, &member.child)
        };
        let starts: Vec<_> =
            self.plan.members.iter().filter(may_be_held).map(|it| Event::Start(Arc::clone(&it.path))).collect();
        self.tell(starts, Note::new("redeclared", "takes its new shape"), turn);
    }
}
