//! A job's tree, laid flat: every step and rollback, each with its number, its path and its folder.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::layout::{self, OWN_ROLLBACK, STEPS_ROLLBACK};
use crate::attachment::{Attachment, Content};
use crate::bytes::Bytes;
use crate::definition::{Command, Definition};
use crate::policy::{OnInterrupt, Policy};

const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(3600);

/// Every command has this node, so they share it.
static UNDO_STEPS: LazyLock<Arc<Definition>> = LazyLock::new(|| {
    Arc::new(Definition {
        command: Command::Run(vec!["zzz".into(), "undo-steps".into()]),
        timeout: Some(ROLLBACK_TIMEOUT),
        policy: Policy { on_interrupt: Some(OnInterrupt::Rerun), ..Policy::default() },
        ..Definition::default()
    })
});

/// A node's place in its plan. The whole job is 0, and each node comes before all that is under it.
pub type Number = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Step,
    Rollback,
    /// The rollbacks that a command's own `zzz step`s have left in its folder.
    StepsRollback,
}

#[derive(Debug)]
pub struct Node {
    /// Its group or, for a rollback, what it undoes. The whole job is its own.
    pub parent: Number,
    pub role: Role,
    pub name: String,
    /// Without what it inherits.
    pub definition: Arc<Definition>,
    pub children: Vec<Number>,
    pub rollbacks: Vec<Number>,
    /// The first number that is not under it.
    pub end: Number,
    pub is_in_rollback: bool,
}

#[derive(Debug)]
pub struct Plan {
    pub nodes: Vec<Node>,
    /// What the first attachment of each name holds.
    names: BTreeMap<Bytes, Option<Content>>,
}

impl Plan {
    /// The job's own life has its retries and handlers, so node 0 is left with the rest.
    pub fn new(job: &Definition) -> Self {
        let mut plan = Self { nodes: Vec::new(), names: BTreeMap::new() };
        plan.add(0, Role::Step, String::new(), job, job.policy.on_interrupt);
        let root = Arc::make_mut(&mut plan.nodes[0].definition);
        (root.policy, root.on_failure, root.on_success) = (Policy::default(), None, None);
        for file in job.with_handlers().into_iter().flat_map(Definition::attachments) {
            plan.names.entry(file.name.clone()).or_insert(file.content);
        }
        plan
    }

    fn add(
        &mut self,
        parent: Number,
        role: Role,
        name: String,
        job: &Definition,
        on_interrupt: Option<OnInterrupt>,
    ) -> Number {
        let (number, mut definition) = (self.nodes.len(), job.clone());
        let is_in_rollback = role != Role::Step || number > 0 && self.nodes[parent].is_in_rollback;
        let on_interrupt = job.policy.on_interrupt.or(on_interrupt.filter(|_| role == Role::Step));
        if job.steps.is_none() {
            definition.policy.on_interrupt = on_interrupt.or(Some(OnInterrupt::Rerun));
        }
        if role != Role::Step {
            definition.timeout.get_or_insert(ROLLBACK_TIMEOUT);
        }
        let (children, mut rollbacks) = (Vec::new(), Vec::new());
        self.nodes.push(Node {
            parent,
            role,
            name,
            definition: if role == Role::StepsRollback { Arc::clone(&UNDO_STEPS) } else { definition.into() },
            children,
            rollbacks: Vec::new(),
            end: 0,
            is_in_rollback,
        });

        if job.steps.is_none() && !is_in_rollback {
            rollbacks.push(self.add(number, Role::StepsRollback, STEPS_ROLLBACK.into(), &UNDO_STEPS, None));
        }
        let mut names = HashSet::new();
        for (place, child) in (1..).zip(job.children()) {
            let given = child.name.as_ref().map_or_else(|| place.to_string(), ToString::to_string);
            let mut spellings = std::iter::once(given.clone()).chain((place..).map(|place| format!("{given}.{place}")));
            let is_own = |name: &str| [OWN_ROLLBACK, STEPS_ROLLBACK].contains(&name);
            let name = spellings.find(|name| !is_own(name) && names.insert(name.clone())).unwrap_or_default();
            let child = self.add(number, Role::Step, name, child, on_interrupt);
            self.nodes[number].children.push(child);
        }
        if let Some(rollback) = &job.rollback {
            rollbacks.insert(0, self.add(number, Role::Rollback, OWN_ROLLBACK.into(), rollback, None));
        }
        (self.nodes[number].end, self.nodes[number].rollbacks) = (self.nodes.len(), rollbacks);
        number
    }

    pub fn is_group(&self, number: Number) -> bool {
        self.nodes[number].definition.steps.is_some()
    }

    /// From the whole job down to this node.
    pub fn lineage(&self, number: Number) -> Vec<Number> {
        let mut lineage: Vec<_> =
            std::iter::successors(Some(number), |&it| (it > 0).then(|| self.nodes[it].parent)).collect();
        lineage.reverse();
        lineage
    }

    /// As in `build/migrate`; empty for the whole job.
    pub fn path(&self, number: Number) -> String {
        self.lineage(number)[1..].iter().map(|&it| self.nodes[it].name.as_str()).collect::<Vec<_>>().join("/")
    }

    /// Within the job's.
    pub fn folder(&self, number: Number) -> PathBuf {
        layout::folder_of(&self.path(number))
    }

    /// The rollback that this node is, or is a step of.
    pub fn rollback_around(&self, number: Number) -> Option<Number> {
        self.lineage(number).into_iter().find(|&it| self.nodes[it].role != Role::Step)
    }

    pub fn own_rollback(&self, number: Number) -> Option<Number> {
        self.nodes[number].rollbacks.first().copied().filter(|&it| self.nodes[it].role == Role::Rollback)
    }

    /// With all that it inherits, and the job's table of handlers.
    pub fn definition(&self, number: Number) -> Definition {
        let job =
            self.lineage(number)[1..].iter().fold(Definition::clone(&self.nodes[0].definition), |outer, &inner| {
                let mut job = Definition::clone(&self.nodes[inner].definition).within(&outer);
                if self.nodes[inner].role == Role::Step {
                    job.checks = job.checks.under(&outer.checks);
                }
                job
            });
        Definition { handlers: Arc::clone(&self.nodes[0].definition.handlers), ..job }
    }

    /// One whose name an earlier one has, with other content, is put apart.
    pub fn place_of(&self, file: &Attachment) -> PathBuf {
        let [usual, apart] = layout::places_of(file);
        if self.names.get(&file.name).is_some_and(|first| *first != file.content) { apart } else { usual }
    }
}
