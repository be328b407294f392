//! Making the units match their files, and touching nothing that already does.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::declaration::{Child, MAX_SERVICES, Role, Source, Supervisor};
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::words::spelt;
use zzz_supervisor::Phase;

use crate::plan::{Member, Plan};
use crate::record::Record;
use crate::services::Services;
use crate::turn::Turn;
use crate::unit::Unit;

/// All that one source is to have.
#[derive(Clone, Debug)]
pub struct File {
    pub source: Source,
    pub plans: Vec<Arc<Plan>>,
    pub surroundings: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub action: Verb,
    pub kind: Kind,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Action")]
pub enum Verb {
    Add,
    /// With no process disturbed.
    Change,
    Restart,
    Remove,
    /// A queue that is no longer declared, but still holds jobs.
    Release,
}

spelt!(Verb { Add => "add", Change => "change", Restart => "restart", Remove => "remove", Release => "release" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "DeclarationKind")]
pub enum Kind {
    Service,
    Supervisor,
    Queue,
    Schedule,
    Hook,
}

spelt!(Kind { Service => "service", Supervisor => "supervisor", Queue => "queue", Schedule => "schedule", Hook => "hook" });

impl Member {
    pub fn kind(&self) -> Kind {
        if self.service().is_some() { Kind::Service } else { Kind::Supervisor }
    }

    /// Whether its process would be started and watched as the other's is.
    pub(crate) fn runs_as(&self, other: &Self) -> bool {
        let run = |member: &'_ Self| member.service().map(|service| (service.run.clone(), member.child.start_timeout));
        Arc::ptr_eq(&self.child, &other.child) || run(self) == run(other)
    }

    /// Apart from its children and its number of instances, which are members of their own.
    fn settings(&self) -> (Child, Vec<&Name>) {
        let mut own = Child::clone(&self.child);
        match &mut own.role {
            Role::Service(service) => service.instances = None,
            Role::Supervisor(Supervisor { children, .. }) => children.clear(),
        }
        (own, self.child.children().iter().map(|child| &child.name).collect())
    }
}

impl Services {
    fn declared(&self) -> impl Iterator<Item = &Unit> {
        self.units().filter(|unit| !unit.record.is_leaving)
    }

    /// What [`apply`](Self::apply) would change, or why it may not be called.
    pub fn differences(&self, files: &[File]) -> Result<Vec<Difference>, String> {
        let is_replaced = |unit: &&Unit| files.iter().any(|file| file.source == unit.record.source);
        let others = self.declared().filter(|unit| !is_replaced(unit)).map(|unit| (&unit.record.source, &*unit.plan));
        let new = || files.iter().flat_map(|file| file.plans.iter().map(|plan| (&file.source, &**plan)));
        let (mut owners, mut count) = (HashMap::new(), 0);
        for (source, plan) in others.chain(new()) {
            count += plan.members.len();
            if let Some((name, owner)) = plan.names().find_map(|name| Some((name, owners.insert(name, source)?))) {
                return Err(objection(owner, name));
            }
        }
        if count > MAX_SERVICES {
            return Err(format!("that would be over the limit of {MAX_SERVICES} services in one home"));
        }

        let before = self.in_order().into_iter().filter(|unit| !unit.record.is_leaving).filter(is_replaced);
        let before: Vec<_> =
            before.flat_map(|unit| unit.plan.members.iter().map(move |member| (unit, member))).collect();
        let mut left: HashMap<_, _> =
            before.iter().map(|&(unit, member)| ((&member.name, member.kind().word()), (unit, member))).collect();
        let difference =
            |action, member: &Member| Difference { action, kind: member.kind(), name: member.name.clone() };
        let mut differences = Vec::new();
        for (plan, member) in new().flat_map(|(_, plan)| plan.members.iter().map(move |member| (plan, member))) {
            let action = match left.remove(&(&member.name, member.kind().word())) {
                None => Some(Verb::Add),
                Some((unit, was)) => unit.difference(was, plan, member),
            };
            differences.extend(action.map(|action| difference(action, member)));
        }
        let removed = before.iter().filter(|(_, member)| left.contains_key(&(&member.name, member.kind().word())));
        Ok(removed.map(|(_, member)| difference(Verb::Remove, member)).chain(differences).collect())
    }

    pub fn apply(&mut self, files: &[File], turn: &mut Turn) {
        let mut wanted = BTreeMap::new();
        for file in files {
            wanted.extend((0..).zip(&file.plans).map(|(position, plan)| (plan.name(), (file, position, plan))));
        }
        let is_replaced = |unit: &&Unit| files.iter().any(|file| file.source == unit.record.source);
        let hands: HashMap<_, _> = self.declared().filter(is_replaced).flat_map(Unit::hands).collect();
        let mut renewed = HashSet::new();
        let unwanted = self.in_order().into_iter().rev().filter(is_replaced).map(|unit| unit.record.name.clone());
        for name in unwanted.filter(|name| !wanted.contains_key(name)).collect::<Vec<_>>() {
            if let Some(unit) = self.unit(&name) {
                unit.leave(turn);
            }
        }
        for (&name, &(file, position, plan)) in &wanted {
            let is_as_wanted = |Unit { record, .. }: &Unit| {
                (record.declaration, &record.source, record.position, record.is_leaving)
                    == (plan.hash, &file.source, position, false)
            };
            if self.units.get(name).is_some_and(|unit| is_as_wanted(unit)) {
                continue;
            }
            if self.units.get(name).is_none_or(|unit| unit.record.declaration != plan.hash) {
                renewed.insert(name);
            }
            let unit = self.units.entry(name.clone()).or_insert_with(|| Arc::new(Unit::new(file, plan)));
            let unit = Arc::make_mut(unit);
            if std::mem::take(&mut unit.record.is_leaving) {
                unit.record.lives.values_mut().for_each(|life| life.hand = None);
                unit.record.verdict = None;
            }
            for member in &plan.members {
                if let Some(&hand @ Some(_)) = hands.get(&member.name).or_else(|| hands.get(&member.child.name)) {
                    unit.record.lives.entry(member.name.clone()).or_default().hand = hand;
                }
            }
            (unit.record.source, unit.record.surroundings, unit.record.position) =
                (file.source.clone(), file.surroundings, position);
            unit.replan(Arc::clone(plan), turn);
        }
        for name in wanted.into_keys() {
            self.note_awaited(name, &renewed);
        }
    }

    /// Has a unit that is to take a new shape wait for those that it starts after, if they are `renewed` with it.
    fn note_awaited(&mut self, name: &Name, renewed: &HashSet<&Name>) {
        let Some(tree) = self.units[name].record.live_tree().filter(|tree| tree.is_outdated) else { return };
        let is_awaited = |name: &Name| renewed.contains(name) || tree.awaits.contains(name);
        let upstream =
            self.upstream([&*self.units[name]], |unit| !is_awaited(&unit.record.name) || unit.record.name == *name);
        let awaits: Vec<_> =
            upstream.iter().map(|unit| unit.record.name.clone()).filter(|it| it != name && is_awaited(it)).collect();
        if let Some(tree) = self.unit(name).and_then(|unit| unit.record.tree.as_mut()) {
            tree.awaits = awaits;
        }
    }

    /// Takes out what belonged to any run of `zzz up` but this one.
    pub fn end_sessions(&mut self, except: Option<&str>, turn: &mut Turn) {
        let is_over = |unit: &Unit| unit.record.source.is_of_session_but(except) && !unit.record.is_leaving;
        self.units.values_mut().filter(|unit| is_over(unit)).for_each(|unit| Arc::make_mut(unit).leave(turn));
    }
}

/// A supervisord file may have the name from one that it includes, and removing it would stop all its services.
fn objection(owner: &Source, name: &Name) -> String {
    match &owner.name {
        file if owner.is_from_up || file.ends_with(b".sexp") => owner.objection(name),
        file => format!(
            "the name {name} belongs to {file}; if that includes this file, apply that again. Otherwise choose another \
             name, or stop all its services with `zzz apply --remove --as {file}`"
        ),
    }
}

impl Unit {
    fn new(file: &File, plan: &Arc<Plan>) -> Self {
        let record = Record {
            name: plan.name().clone(),
            source: file.source.clone(),
            position: 0,
            declaration: plan.hash,
            surroundings: file.surroundings,
            is_leaving: false,
            tree: None,
            lives: BTreeMap::new(),
            verdict: None,
        };
        Self { plan: Arc::clone(plan), record }
    }

    fn difference(&self, was: &Member, plan: &Plan, is: &Member) -> Option<Verb> {
        let neighbourly = |plan: &Plan| (plan.top.essential, plan.top.start_after.clone(), plan.top.priority);
        let is_moved = was.path != is.path || self.plan.name() != plan.name();
        if is_moved || !was.runs_as(is) {
            let is_wanted = self.standing_of(was).is_some_and(|it| !matches!(it.phase, Phase::Held | Phase::Stopped));
            return Some(if is_wanted && !self.record.is_held(&was.name, &was.child) {
                Verb::Restart
            } else {
                Verb::Change
            });
        }
        let is_same =
            was.settings() == is.settings() && (is.parent.is_some() || neighbourly(&self.plan) == neighbourly(plan));
        (!is_same).then_some(Verb::Change)
    }
}
