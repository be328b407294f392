//! Making the units match their files, and touching nothing that already does.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zzz_core::declaration::{Child, MAX_SERVICES, Role, Source, Supervisor};
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::trace::Note;
use zzz_core::words::spelt;
use zzz_supervisor::{Event, Phase};

use crate::plan::{Member, Plan, name_in};
use crate::services::Services;
use crate::turn::{Hand, Turn};
use crate::unit::{Record, Unit};

/// All that one source is to have.
#[derive(Clone, Debug)]
pub struct File {
    pub source: Source,
    pub plans: Vec<Arc<Plan>>,
    pub surroundings: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub action: Verb,
    pub kind: Kind,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Service,
    Supervisor,
    Queue,
}

spelt!(Kind { Service => "service", Supervisor => "supervisor", Queue => "queue" });

impl Member {
    pub fn kind(&self) -> Kind {
        if self.service().is_some() { Kind::Service } else { Kind::Supervisor }
    }

    /// Whether its process would be started and watched as the other's is.
    fn runs_as(&self, other: &Self) -> bool {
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
                return Err(owner.objection(name));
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
        // A service that moves to another unit takes with it that it was stopped by hand.
        let is_replaced = |unit: &&Unit| files.iter().any(|file| file.source == unit.record.source);
        let lives = self.declared().filter(is_replaced).flat_map(|unit| &unit.record.lives);
        let hands: HashMap<_, _> = lives.filter_map(|(name, life)| Some((name.clone(), life.hand?))).collect();
        let unwanted = self.in_order().into_iter().rev().filter(is_replaced).map(|unit| unit.record.name.clone());
        for name in unwanted.filter(|name| !wanted.contains_key(name)).collect::<Vec<_>>() {
            self.unit(&name).into_iter().for_each(|unit| unit.leave(turn));
        }
        for (name, (file, position, plan)) in wanted {
            let is_as_wanted = |Unit { record, .. }: &Unit| {
                (record.declaration, &record.source, record.position, record.is_leaving)
                    == (plan.hash, &file.source, position, false)
            };
            if self.units.get(name).is_some_and(|unit| is_as_wanted(unit)) {
                continue;
            }
            let unit = self.units.entry(name.clone()).or_insert_with(|| Arc::new(Unit::new(file, plan)));
            let unit = Arc::make_mut(unit);
            if std::mem::take(&mut unit.record.is_leaving) {
                unit.record.lives.values_mut().for_each(|life| life.hand = None);
                unit.record.verdict = None;
            }
            for (member, &hand) in plan.members.iter().filter_map(|member| Some((member, hands.get(&member.name)?))) {
                unit.record.lives.entry(member.name.clone()).or_default().hand = Some(hand);
            }
            (unit.record.source, unit.record.surroundings, unit.record.position) =
                (file.source.clone(), file.surroundings, position);
            unit.replan(Arc::clone(plan), turn);
        }
    }

    /// Takes out what belonged to any run of `zzz up` but this one.
    pub fn end_sessions(&mut self, except: Option<&str>, turn: &mut Turn) {
        let is_over = |unit: &Unit| unit.record.source.is_of_session_but(except) && !unit.record.is_leaving;
        self.units.values_mut().filter(|unit| is_over(unit)).for_each(|unit| Arc::make_mut(unit).leave(turn));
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

    fn leave(&mut self, turn: &mut Turn) {
        self.record.is_leaving = true;
        self.shut_down(Event::Shutdown, Note::new("undeclared", "is no longer declared"), turn);
    }

    /// Stops what has no place in the new plan, and restarts what runs differently in it.
    fn replan(&mut self, plan: Arc<Plan>, turn: &mut Turn) {
        let old = std::mem::replace(&mut self.plan, Arc::clone(&plan));
        self.record.declaration = plan.hash;
        let Some(tree) = self.record.tree.as_mut().filter(|_| old.hash != plan.hash) else {
            return self.forget_the_undeclared();
        };
        tree.is_outdated = true;
        if tree.is_ending {
            return;
        }
        let why = || Note::new("redeclared", "its declaration has changed");
        let kept = |member: &Member| {
            old.member(&member.name).filter(|was| was.path == member.path && was.kind() == member.kind())
        };
        let is_changed = |member: &Member| kept(member).is_some_and(|was| !was.runs_as(member));
        if plan.top.child.service().is_some() && !plan.top.start_after.is_empty() && plan.members.iter().any(is_changed)
        {
            // What it starts after may have changed with it, and must be ready first.
            return self.shut_down(Event::Shutdown, why(), turn);
        }
        let mut removed: Vec<Arc<str>> = Vec::new();
        for child in tree.fold.status().children {
            let stays = plan
                .member(name_in(&child.path))
                .is_some_and(|it| it.path == child.path && it.service().is_none() == child.is_supervisor);
            let is_covered = removed
                .last()
                .and_then(|above| child.path.strip_prefix(&**above))
                .is_some_and(|rest| rest.starts_with('/'));
            removed.extend((!stays && !is_covered).then_some(child.path));
        }
        removed.into_iter().rev().for_each(|path| self.tell(Event::Remove(path), why(), turn));
        for (member, was) in plan.members.iter().filter_map(|member| Some((member, kept(member)?))) {
            let Some(standing) = self.standing_of(member) else { continue };
            if was.child.autostart && !member.child.autostart && standing.phase != Phase::Held {
                // Its file will no longer start it, but nothing says that it should stop.
                self.record.lives.entry(member.name.clone()).or_default().hand.get_or_insert(Hand::Start);
            }
            let is_held = self.record.is_held(&member.name, &member.child);
            let is_freed =
                !was.child.autostart || standing.phase == Phase::Finished && was.child.restart != member.child.restart;
            let path = Arc::clone(&member.path);
            match (is_held, is_changed(member)) {
                (true, _) => {}
                (false, true) => self.tell(Event::Restart(path), why(), turn),
                (false, false) if is_freed && member.child.autostart => self.tell(Event::Start(path), why(), turn),
                (false, false) => {}
            }
        }
    }

    /// Gives the fold the plan's shape, unless what was removed is still stopping.
    pub(crate) fn reshape(&mut self, turn: &mut Turn) {
        let (step, decisions) = self.step(Event::Redeclare(self.tree().into()), turn);
        if step.is_some_and(|step| step.refusal.is_none()) {
            self.record.tree.iter_mut().for_each(|tree| tree.is_outdated = false);
            if !decisions.is_empty() {
                turn.trace(&self.record.name, Note::new("redeclared", "takes its new shape"), decisions);
            }
        }
    }
}
