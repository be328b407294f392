//! Changing a running tree. A request touches only the child that it names, and never counts toward an intensity.

use std::sync::Arc;

use super::Fold;
use super::node::{Mode, Node, Stage, Wish};
use crate::declaration::{Declaration, Flaw, Invalid};
use crate::identity::{Id, Incarnation};
use crate::step::{Action, Refusal};

impl Fold {
    pub(super) fn add(&mut self, path: &Arc<str>, declaration: &Declaration) -> Result<(), Refusal> {
        let parent = self.named(path)?;
        let family = self.nodes[parent].family.as_ref().ok_or_else(|| Refusal::NotSupervisor(Arc::clone(path)))?;
        let paths = declaration.check(Some((path, &family.rules)))?;
        if self.nodes.find(&paths[0]).is_some() {
            return Err(Invalid { path: Arc::clone(&paths[0]), flaw: Flaw::DuplicateName }.into());
        }
        let top = Id(self.next_id);
        self.graft(Some(parent), declaration, paths);
        self.queue_up(top);
        Ok(())
    }

    /// `paths` are what checking the declaration gave.
    pub(super) fn graft(&mut self, parent: Option<Id>, declaration: &Declaration, paths: Vec<Arc<str>>) {
        let mut ancestors = vec![parent];
        for (entry, path) in declaration.0.iter().zip(paths) {
            ancestors.truncate(entry.depth + 1);
            let policy = Arc::new(entry.policy.clone());
            let id = self.insert(Node::new(path, ancestors[entry.depth], policy, entry.rules.clone(), self.now));
            ancestors.push(Some(id));
        }
    }

    pub(super) fn start_dynamic(&mut self, path: &Arc<str>) -> Result<(), Refusal> {
        let parent = self.named(path)?;
        let refuse = |refusal: fn(Arc<str>) -> Refusal| Err(refusal(Arc::clone(path)));
        let Some(family) = &self.nodes[parent].family else { return refuse(Refusal::NotDynamic) };
        let policy = match (&family.rules.dynamic, &family.mode) {
            (None, _) => return refuse(Refusal::NotDynamic),
            (_, Mode::Down | Mode::CoolingDown { .. } | Mode::Ending(_)) => return refuse(Refusal::NotRunning),
            (Some(dynamic), _) if family.roster.all.len() >= dynamic.ceiling => return refuse(Refusal::Full),
            (Some(dynamic), _) => Arc::clone(&dynamic.policy),
        };
        let id =
            self.insert(Node::new(format!("{path}/{}", self.next_id).into(), Some(parent), policy, None, self.now));
        self.start(id);
        Ok(())
    }

    fn insert(&mut self, node: Node) -> Id {
        let id = Id(self.next_id);
        self.next_id += 1;
        self.nodes.insert(id, node);
        self.decide(id, Action::Added);
        id
    }

    pub(super) fn remove(&mut self, id: Id) {
        if !self.stop_for(id, Wish::Remove) {
            self.forget(id);
        }
    }

    pub(super) fn hold(&mut self, id: Id) {
        self.decide(id, Action::Hold);
        if !self.stop_for(id, Wish::Hold) && self.nodes[id].stage != Stage::Stopped {
            self.enter(id, Stage::Stopped);
        }
    }

    pub(super) fn release(&mut self, id: Id) {
        let node = &self.nodes[id];
        if !node.stage.is_live() || node.wish == Wish::Hold {
            self.revive(id);
        }
    }

    pub(super) fn revive(&mut self, id: Id) {
        self.decide(id, Action::Revive);
        if !self.stop_for(id, Wish::Restart) {
            self.nodes.update(id, |node| node.wish = Wish::Supervise);
            self.queue_up(id);
        }
        let has_order = self.nodes[id].parent.is_some_and(|parent| !self.nodes.family(parent).rules.start_together);
        self.nodes.update(id, |node| {
            (node.streak, node.failed_starts) = (0, 0);
            node.is_in_line = has_order && node.stage != Stage::Stopped;
        });
    }

    /// Says whether it is live, so that the wish has to wait for its exit.
    fn stop_for(&mut self, id: Id, wish: Wish) -> bool {
        self.nodes.update(id, |node| node.wish = wish);
        if !self.nodes[id].is_doomed {
            self.ask_to_stop(id);
        }
        self.nodes[id].stage.is_live()
    }

    /// If its supervisor is down, it starts when that does.
    pub(super) fn queue_up(&mut self, id: Id) {
        let node = &self.nodes[id];
        let has_future = node.parent.is_some_and(|parent| self.nodes.family(parent).mode.has_future());
        self.enter(id, if has_future && node.wish != Wish::Hold { Stage::Waiting } else { Stage::Stopped });
    }

    pub(super) fn named(&self, path: &Arc<str>) -> Result<Id, Refusal> {
        let ending = match self.nodes[Id::ROOT].mode() {
            Some(Mode::Ending(end)) => Some(end),
            _ => self.end(),
        };
        match ending {
            Some(end) => Err(Refusal::after(end)),
            None => self.nodes.find(path).ok_or_else(|| Refusal::NoSuchChild(Arc::clone(path))),
        }
    }

    pub(super) fn named_child(&self, path: &Arc<str>) -> Result<Id, Refusal> {
        Some(self.named(path)?).filter(|&id| id != Id::ROOT).ok_or_else(|| Refusal::IsRoot(Arc::clone(path)))
    }

    /// One that is being removed is as good as gone.
    pub(super) fn wanted_child(&self, path: &Arc<str>) -> Result<Id, Refusal> {
        let id = Some(self.named_child(path)?).filter(|&id| self.nodes[id].wish != Wish::Remove);
        id.ok_or_else(|| Refusal::NoSuchChild(Arc::clone(path)))
    }

    /// An incarnation stays current until the next has started, so a child can be stopped during its backoff.
    pub(super) fn dynamic_child(&self, child: Incarnation) -> Result<Id, Refusal> {
        let is_it = |node: &&Node| node.generation == child.generation && self.nodes.is_dynamic_child(node);
        self.nodes.get(child.id).filter(is_it).map(|_| child.id).ok_or(Refusal::Stale)
    }
}
