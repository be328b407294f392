//! Starting and stopping: in order, and each child only once the one before it has got there.

use super::Fold;
use super::node::{Mode, Roster, Stage, Wish};
use crate::exit::{End, Exit, Fault};
use crate::gave_up::GaveUp;
use crate::identity::Id;
use crate::policy::Shutdown;
use crate::step::Action;

impl Fold {
    /// Does whatever this supervisor can do next. Nothing starts while a group is still being stopped.
    pub(super) fn settle(&mut self, id: Id) {
        let Some(family) = self.nodes.get(id).and_then(|node| node.family.as_deref()) else { return };
        if let Some(&last) = family.roster.doomed.last() {
            let all_at_once = family.roster.doomed_unasked.last().filter(|_| family.rules.dynamic.is_some());
            return self.ask_to_stop(all_at_once.copied().unwrap_or(last));
        }
        let Roster { unsettled, waiting, line, .. } = &family.roster;
        let next = if family.takes_turns() { unsettled.first() } else { waiting.first().or_else(|| line.first()) };
        match (&family.mode, next) {
            (Mode::Ending(end), _) => self.end_supervisor(id, end.clone()),
            (Mode::CoolingDown { until: None }, _) => {
                let until = Some(self.now.saturating_add(family.rules.cool_down.unwrap_or_default()));
                self.set_mode(id, Mode::CoolingDown { until });
            }
            (Mode::Booting | Mode::Watching, Some(&next)) if self.nodes[next].stage == Stage::Waiting => {
                self.start(next);
            }
            (Mode::Booting, _) if family.roster.unsettled.is_empty() => {
                self.set_mode(id, Mode::Watching);
                self.become_ready(id);
            }
            _ => {}
        }
    }

    pub(super) fn start(&mut self, id: Id) {
        self.nodes.update(id, |node| node.generation += 1);
        self.enter(id, Stage::Starting { until: self.after(self.nodes[id].policy.start_timeout) });
        if self.nodes[id].family.is_none() {
            return self.decide(id, Action::Start);
        }
        // A restarted supervisor is new. All that it remembers is which children are held.
        self.decide(id, Action::Boot);
        self.nodes.update_family(id, |family| family.recent.clear());
        self.set_mode(id, Mode::Booting);
        for child in self.children(id) {
            self.nodes.update(child, |node| (node.streak, node.failed_starts) = (0, 0));
            if self.nodes[child].wish != Wish::Hold {
                self.enter(child, Stage::Waiting);
            }
        }
    }

    pub(super) fn become_ready(&mut self, id: Id) {
        if self.nodes[id].failed_starts > 0 {
            self.nodes.update(id, |node| node.failed_starts = 0);
        }
        self.enter(id, Stage::Running { until: self.after(self.nodes[id].policy.keep_alive) });
        self.decide(id, Action::Ready);
    }

    pub(super) fn ask_to_stop(&mut self, id: Id) {
        let node = &self.nodes[id];
        let grace = match node.policy.shutdown {
            _ if !node.stage.is_unasked() => return,
            Shutdown::Brutal => return self.kill(id),
            Shutdown::Graceful(grace) => Some(grace),
            Shutdown::Infinity => None,
        };
        self.enter(id, Stage::Stopping { until: self.after(grace) });
        self.order(id, Action::Stop);
    }

    /// With everything under it, last first, and without waiting.
    pub(super) fn kill(&mut self, top: Id) {
        let mut rest = vec![top];
        while let Some(id) = rest.pop() {
            if self.nodes[id].stage.is_live() && self.nodes[id].stage != Stage::Killed {
                self.enter(id, Stage::Killed);
                self.order(id, Action::Kill);
                rest.extend(self.nodes[id].family.iter().flat_map(|family| &family.roster.doomed));
            }
        }
    }

    /// A worker gets the order. A supervisor winds down, unless it has a reason of its own to already.
    fn order(&mut self, id: Id, order: Action) {
        match self.nodes[id].mode() {
            None => self.decide(id, order),
            Some(Mode::Ending(_)) => {}
            Some(_) => {
                self.decide(id, Action::WindDown);
                self.wind_down(id, Ok(End::Requested));
            }
        }
    }

    pub(super) fn wind_down(&mut self, supervisor: Id, end: Result<End, GaveUp>) {
        self.set_mode(supervisor, Mode::Ending(end));
        for child in self.children(supervisor) {
            let node = &self.nodes[child];
            if node.stage.is_live() {
                self.nodes.update(child, |node| node.is_doomed = true);
            } else if node.stage.is_due_to_start() || self.nodes.is_dynamic_child(node) {
                self.put_down(child, Stage::Stopped);
            }
        }
    }

    pub(super) fn end_supervisor(&mut self, id: Id, end: Result<End, GaveUp>) {
        self.set_mode(id, Mode::Down);
        self.decide(id, Action::Ended(end.clone()));
        if id == Id::ROOT {
            self.end = Some(end.clone());
        }
        self.exited(id, end.map_or_else(|gave_up| Exit::Abnormal(Fault::GaveUp(gave_up)), |_| Exit::Normal));
    }

    /// Leaves a declared child in this stage, and forgets a dynamic one.
    pub(super) fn put_down(&mut self, id: Id, stage: Stage) {
        if self.nodes.is_dynamic_child(&self.nodes[id]) { self.forget(id) } else { self.enter(id, stage) }
    }

    pub(super) fn forget(&mut self, top: Id) {
        self.to_settle.extend(self.nodes[top].parent);
        let subtree: Vec<_> = self.nodes.subtree(top).collect();
        for id in subtree.into_iter().rev() {
            self.decide(id, Action::Removed);
            self.nodes.remove(id);
        }
    }
}
