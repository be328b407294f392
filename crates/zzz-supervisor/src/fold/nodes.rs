//! All of a tree's nodes, and the indexes over them. It decides nothing.
//!
//! Every change goes through [`Nodes::update`], so no index can disagree with the nodes.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;
use std::time::Duration;

use super::node::{Family, Mode, Node, Roster, Stage};
use crate::id_map::IdMap;
use crate::identity::Id;

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    /// Boxed, so that the table stays small enough to be in the cache.
    by_id: IdMap<Box<Node>>,
    /// Dynamic children are left out: their names are their ids.
    by_path: HashMap<Arc<str>, Id>,
    alarms: BTreeSet<(Duration, Id, Alarm)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    Stage,
    CoolDown,
}

/// Where one node is listed.
#[derive(Clone, Copy, Default, PartialEq)]
struct Listing {
    /// In the order of the roster's fields.
    rosters: [bool; 7],
    stage_alarm: Option<Duration>,
    cool_down_alarm: Option<Duration>,
}

impl Listing {
    fn of(node: &Node) -> Self {
        let (stage, is_doomed) = (node.stage, node.is_doomed);
        let is_wanted = stage.is_live() || stage.is_due_to_start();
        Self {
            rosters: [
                true,
                stage == Stage::Waiting && !node.is_in_line,
                is_wanted && !matches!(stage, Stage::Running { .. }),
                is_doomed,
                is_doomed && stage.is_unasked(),
                is_wanted && node.policy.significant,
                node.is_in_line && is_wanted && !matches!(stage, Stage::Running { .. }),
            ],
            stage_alarm: match stage {
                Stage::BackingOff { until } => Some(until),
                // To stop a doomed child for being late would be to stop it out of turn.
                Stage::Starting { until } | Stage::Running { until } => until.filter(|_| !is_doomed),
                Stage::Stopping { until } => until,
                Stage::Stopped | Stage::Finished | Stage::Waiting | Stage::Killed => None,
            },
            cool_down_alarm: match node.mode() {
                Some(Mode::CoolingDown { until }) => *until,
                _ => None,
            },
        }
    }
}

impl Nodes {
    pub fn get(&self, id: Id) -> Option<&Node> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Node)> {
        self.by_id.iter().map(|(&id, node)| (id, &**node))
    }

    /// # Panics
    /// If it is a worker.
    pub fn family(&self, id: Id) -> &Family {
        self[id].family.as_ref().expect("only a supervisor is asked for its family")
    }

    pub fn is_dynamic_child(&self, node: &Node) -> bool {
        node.parent.is_some_and(|parent| self.family(parent).rules.dynamic.is_some())
    }

    pub fn find(&self, path: &str) -> Option<Id> {
        self.by_path.get(path).copied().or_else(|| {
            let id = Id(path.rsplit_once('/')?.1.parse().ok()?);
            (*self.get(id)?.path == *path).then_some(id)
        })
    }

    /// `top` and everything under it, each before its children.
    pub fn subtree(&self, top: Id) -> impl Iterator<Item = Id> {
        let mut rest = vec![top];
        std::iter::from_fn(move || {
            let id = rest.pop()?;
            rest.extend(self[id].family.iter().flat_map(|family| family.roster.all.iter().rev()));
            Some(id)
        })
    }

    pub fn next_alarm(&self) -> Option<(Duration, Id, Alarm)> {
        self.alarms.first().copied()
    }

    /// Its parent must be here already.
    pub fn insert(&mut self, id: Id, node: Node) {
        if !self.is_dynamic_child(&node) {
            self.by_path.insert(Arc::clone(&node.path), id);
        }
        self.relist(id, node.parent, Listing::default(), Listing::of(&node));
        self.by_id.insert(id, Box::new(node));
    }

    /// Its children must be gone already.
    pub fn remove(&mut self, id: Id) {
        let Some(node) = self.by_id.remove(&id) else { return };
        if !self.is_dynamic_child(&node) {
            self.by_path.remove(&node.path);
        }
        self.relist(id, node.parent, Listing::of(&node), Listing::default());
    }

    pub fn update<R>(&mut self, id: Id, change: impl FnOnce(&mut Node) -> R) -> R {
        let node = self.by_id.get_mut(&id).expect("only ids in the tree are changed");
        let before = Listing::of(node);
        let result = change(node);
        let (parent, after) = (node.parent, Listing::of(node));
        self.relist(id, parent, before, after);
        result
    }

    pub fn update_family<R>(&mut self, id: Id, change: impl FnOnce(&mut Family) -> R) -> R {
        self.update(id, |node| change(node.family.as_mut().expect("only a supervisor is asked for its family")))
    }

    fn relist(&mut self, id: Id, parent: Option<Id>, before: Listing, after: Listing) {
        for (alarm, was, is) in [
            (Alarm::Stage, before.stage_alarm, after.stage_alarm),
            (Alarm::CoolDown, before.cool_down_alarm, after.cool_down_alarm),
        ] {
            if was != is {
                was.map(|at| self.alarms.remove(&(at, id, alarm)));
                is.map(|at| self.alarms.insert((at, id, alarm)));
            }
        }
        let parent = parent.filter(|_| before.rosters != after.rosters).and_then(|parent| self.by_id.get_mut(&parent));
        let Some(Family { roster, .. }) = parent.and_then(|parent| parent.family.as_deref_mut()) else { return };
        let Roster { all, waiting, unsettled, doomed, doomed_unasked, unfinished, line } = roster;
        for (index, set) in [all, waiting, unsettled, doomed, doomed_unasked, unfinished, line].into_iter().enumerate()
        {
            match (before.rosters[index], after.rosters[index]) {
                (false, true) => set.insert(id),
                (true, false) => set.remove(&id),
                _ => continue,
            };
        }
    }
}

impl Index<Id> for Nodes {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.by_id[&id]
    }
}
