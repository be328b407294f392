//! Giving a running tree another declaration. Siblings are in the order of their ids, so every child gets a new one.

use std::collections::HashMap;
use std::sync::Arc;

use super::Fold;
use super::node::{Family, Node, Roster, Wish};
use crate::declaration::{Declaration, Entry};
use crate::identity::Id;
use crate::step::{Action, Refusal};

impl Fold {
    pub(super) fn redeclare(&mut self, declaration: &Declaration) -> Result<(), Refusal> {
        self.named(&self.nodes[Id::ROOT].path)?;
        let paths = declaration.check(None)?;
        let entries: HashMap<_, _> = paths.iter().zip(&declaration.0).collect();
        let stays = |node: &Node| {
            let is_same_kind = |entry: &&Entry| entry.rules.is_some() == node.family.is_some();
            node.wish != Wish::Remove && entries.get(&node.path).is_some_and(is_same_kind)
        };
        let leaving: Vec<_> = self.nodes.subtree(Id::ROOT).filter(|&id| !stays(&self.nodes[id])).collect();
        if let Some(&id) = leaving.iter().find(|&&id| id == Id::ROOT || self.nodes[id].stage.is_live()) {
            return Err(Refusal::InTheWay(Arc::clone(&self.nodes[id].path)));
        }
        leaving.into_iter().rev().for_each(|id| self.forget(id));

        let old = std::mem::take(&mut self.nodes);
        let mut ancestors = vec![None];
        self.to_settle.clear();
        for (entry, path) in declaration.0.iter().zip(paths) {
            ancestors.truncate(entry.depth + 1);
            let parent = ancestors[entry.depth];
            let id = parent.map_or(Id::ROOT, |_| Id(self.next_id));
            self.next_id += 1;
            match old.find(&path) {
                Some(was) => self.nodes.insert(id, old[was].redeclared(parent, entry)),
                None => {
                    let policy = Arc::new(entry.policy.clone());
                    self.nodes.insert(id, Node::new(path, parent, policy, entry.rules.clone(), self.now));
                    self.decide(id, Action::Added);
                    self.queue_up(id);
                }
            }
            self.to_settle.extend(entry.rules.as_ref().map(|_| id));
            ancestors.push(Some(id));
        }
        Ok(())
    }
}

impl Node {
    fn redeclared(&self, parent: Option<Id>, entry: &Entry) -> Self {
        let family = self.family.clone().zip(entry.rules.clone());
        let family = family.map(|(family, rules)| Box::new(Family { rules, roster: Roster::default(), ..*family }));
        Self { parent, policy: Arc::new(entry.policy.clone()), family, ..self.clone() }
    }
}
