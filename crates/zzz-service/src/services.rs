//! All the units of a home, and what is decided between them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use zzz_core::attempt::{Interruption, Outcome};
use zzz_core::declaration::Source;
use zzz_core::life::Generation;
use zzz_core::name::Name;
use zzz_core::time::Steady;
use zzz_core::trace::Note;
use zzz_supervisor::Event;

use crate::plan::Member;
use crate::record::Verdict;
use crate::standing::State;
use crate::turn::{Hand, Intent, News, Turn};
use crate::unit::Unit;

/// How long a unit has been spawned before those of a lower priority start. It lets even a script get going first.
const HEAD_START: Duration = Duration::from_millis(50);

/// Cloning it is cheap, and a clone shares each unit until that changes.
#[derive(Clone, Debug, Default)]
pub struct Services {
    pub(crate) units: BTreeMap<Name, Arc<Unit>>,
    /// It lasts as long as this daemon, and is not stored.
    halt: Option<Halt>,
    deadline: Option<Steady>,
    running: u64,
    /// The singletons that this node may not start. It is not stored either.
    barred: BTreeSet<Name>,
}

/// How far a daemon has got with stopping everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Halt {
    BootNothing,
    /// One unit or pool at a time, the last to have started first.
    InOrder,
    AtOnce,
}

/// Why a unit has not been booted.
pub(crate) enum Obstacle<'a> {
    Halt,
    /// It is a singleton, and not this node's to run.
    Barred,
    /// A service that another unit used to have, and is still stopping.
    Namesake(&'a Name),
    Neighbour(&'a Name),
}

impl Services {
    pub fn new(units: impl IntoIterator<Item = Unit>, halt: Option<Halt>) -> Self {
        let units = units.into_iter().map(|unit| (unit.record.name.clone(), Arc::new(unit))).collect();
        Self { units, halt, ..Self::default() }
    }

    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.units.values().map(|unit| &**unit)
    }

    /// By source, and then as they are written.
    pub(crate) fn in_order(&self) -> Vec<&Unit> {
        let mut units: Vec<_> = self.units().collect();
        units.sort_by_key(|unit| (&unit.record.source, unit.record.position));
        units
    }

    /// Each unit that is not as it was in `earlier`: as it was, and as it is.
    pub fn changed_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (Option<&'a Unit>, Option<&'a Unit>)> {
        let gone = earlier.units.iter().filter(|(name, _)| !self.units.contains_key(*name));
        let changed = self.units.iter().map(|(name, unit)| (earlier.units.get(name), unit));
        let changed = changed.filter(|(was, is)| !was.is_some_and(|was| Arc::ptr_eq(was, is)));
        gone.map(|(_, was)| (Some(&**was), None)).chain(changed.map(|(was, is)| (was.map(|was| &**was), Some(&**is))))
    }

    /// When [`settle`](Self::settle) next has something to do unasked.
    pub fn deadline(&self) -> Option<Steady> {
        self.deadline
    }

    /// How many services had a process when they last settled.
    pub fn running(&self) -> u64 {
        self.running
    }

    pub fn halting(&self) -> Option<Halt> {
        self.halt
    }

    pub fn is_down(&self) -> bool {
        self.units().all(|unit| unit.record.tree.is_none())
    }

    /// Whether anything is on its way up or down, and will get there without being asked.
    pub fn is_in_motion(&self) -> bool {
        self.is_moving_for(self.units())
    }

    /// The same, of just these units and what they wait for.
    pub fn is_moving_for<'a>(&'a self, units: impl IntoIterator<Item = &'a Unit>) -> bool {
        let strays = self.strays();
        self.upstream(units, |_| true).into_iter().any(|unit| {
            let is_next = || unit.record.tree.is_none() && self.obstacle_among(unit, &strays).is_none();
            let mut runs = unit.record.runs();
            runs.any(|(_, run)| run.ready.is_none() || run.intent != Intent::Run)
                || namesake(unit, &strays).is_some()
                || is_next()
        })
    }

    /// These units, and those that they start after, as far as `goes_on` says.
    pub(crate) fn upstream<'a>(
        &'a self,
        from: impl IntoIterator<Item = &'a Unit>,
        goes_on: impl Fn(&Unit) -> bool,
    ) -> Vec<&'a Unit> {
        let (mut rest, mut seen, mut found) = (Vec::from_iter(from), HashSet::new(), Vec::new());
        while let Some(unit) = rest.pop() {
            if seen.insert(&unit.record.name) {
                found.push(unit);
                let before = unit.plan.top.start_after.iter().filter(|_| goes_on(unit));
                rest.extend(before.filter_map(|name| self.units.get(name)).map(|unit| &**unit));
            }
        }
        found
    }

    pub(crate) fn unit(&mut self, name: &Name) -> Option<&mut Unit> {
        self.units.get_mut(name).map(Arc::make_mut)
    }

    pub fn hear(&mut self, service: &Name, generation: Generation, news: News, turn: &mut Turn) {
        let run = |unit: &Unit| Some(unit.record.lives.get(service)?.run.as_ref()?.generation);
        let unit = self.units().find(|unit| run(unit) == Some(generation));
        let Some(name) = unit.map(|unit| unit.record.name.clone()) else { return };
        if matches!(&news, News::Ended { report, .. } if report.outcome == Outcome::Interrupted(Interruption::LeaseEnded))
        {
            self.stand_down(&name, "its node's lease has ended", turn);
        }
        if let Some(unit) = self.unit(&name) {
            unit.hear(service, news, turn);
        }
    }

    /// For all of the names, or if one means nothing, for none.
    pub fn ask(&mut self, hand: Hand, names: &[String], turn: &mut Turn) -> Result<(), String> {
        let named = self.select(names)?.into_iter().filter(|it| it.is_named);
        let mut asked: Vec<_> = named.map(|it| (it.unit.record.name.clone(), it.member.clone())).collect();
        if hand == Hand::Stop {
            asked.reverse();
        }
        for (unit, member) in &asked {
            if let Some(unit) = self.unit(unit) {
                unit.ask(hand, member, turn);
            }
        }
        Ok(())
    }

    /// Its processes were all taken away from outside. That is no failure of theirs, so it starts afresh and in order.
    pub fn reboot(&mut self, unit: &Name, turn: &mut Turn) {
        let Some(unit) = self.unit(unit) else { return };
        if unit.record.tree.as_ref().is_some_and(|tree| tree.epoch != turn.epoch) {
            unit.forget_starts_by_hand();
        }
        unit.shut_down(Event::Shutdown, Note::new("reboot", "its processes have all been lost"), turn);
    }

    pub fn singletons(&self) -> impl Iterator<Item = &Unit> {
        self.units().filter(|unit| unit.plan.top.is_singleton && !unit.record.is_leaving)
    }

    /// Stops these singletons, and holds them down in place of any that were barred before.
    pub fn bar(&mut self, barred: BTreeSet<Name>, why: &'static str, turn: &mut Turn) {
        barred.iter().for_each(|name| self.stand_down(name, why, turn));
        self.barred = barred;
    }

    pub(crate) fn barred(&self) -> &BTreeSet<Name> {
        &self.barred
    }

    /// Unless it is barred, it then starts afresh. None of that counts as a restart.
    fn stand_down(&mut self, name: &Name, why: &'static str, turn: &mut Turn) {
        if let Some(unit) = self.units.get_mut(name).filter(|unit| unit.record.live_tree().is_some()) {
            Arc::make_mut(unit).shut_down(Event::Shutdown, Note::new("singleton", why), turn);
        }
    }

    pub fn halt(&mut self, how: Halt) {
        self.halt = self.halt.max(Some(how));
    }

    /// Does all that can be done now. Call it after any other step, and at the deadline.
    pub fn settle(&mut self, turn: &mut Turn) {
        let is_due = |unit: &Unit| unit.deadline().is_some_and(|at| at <= turn.now.steady);
        for unit in self.units.values_mut().filter(|unit| is_due(unit)).collect::<Vec<_>>() {
            Arc::make_mut(unit).tell([Event::Tick], Note::new("due", "its wait is over"), turn);
        }
        self.wind_down(turn);
        self.units.retain(|_, unit| !unit.record.is_leaving || unit.record.tree.is_some());
        while self.reshape(turn) {}
        let head_start = self.boot(turn);
        while self.reshape(turn) {}
        self.judge(turn);
        self.running = self.units().flat_map(|unit| unit.record.runs()).count() as u64;
        self.deadline = self.units().filter_map(Unit::deadline).chain(head_start).min();
    }

    fn wind_down(&mut self, turn: &mut Turn) {
        let mut stop = |unit: &mut Unit, how| {
            unit.forget_starts_by_hand();
            unit.shut_down(how, Note::new("halt", "everything is being stopped"), turn);
        };
        let is_killed = |unit: &Unit| {
            unit.record.runs().all(|(_, run)| run.intent == Intent::Kill) && unit.record.live_tree().is_none()
        };
        match self.halt {
            None | Some(Halt::BootNothing) => {}
            Some(Halt::AtOnce) => {
                for unit in self.units.values_mut().filter(|unit| !is_killed(unit)).map(Arc::make_mut) {
                    stop(unit, Event::Kill);
                }
            }
            Some(Halt::InOrder) => {
                // Those with no process have no turn to wait for.
                let is_idle = |unit: &Unit| unit.record.live_tree().is_some() && unit.record.runs().next().is_none();
                for unit in self.units.values_mut().filter(|unit| is_idle(unit)).map(Arc::make_mut) {
                    stop(unit, Event::Shutdown);
                }
                while let Some(name) = self.next_to_stop() {
                    let Some(unit) = self.unit(&name) else { return };
                    stop(unit, Event::Shutdown);
                }
            }
        }
    }

    /// The last to have started, of those that nothing which is up starts after. None while another is stopping,
    /// unless that is of its pool.
    fn next_to_stop(&self) -> Option<Name> {
        let up = || self.units().filter_map(|unit| Some((unit, unit.record.tree.as_ref()?)));
        let needed: HashSet<_> = up().flat_map(|(unit, _)| &unit.plan.top.start_after).collect();
        let is_free = |unit: &Unit| !needed.contains(&unit.record.name);
        let (next, _) =
            up().filter(|(_, tree)| !tree.is_ending).max_by_key(|(unit, tree)| (is_free(unit), tree.turn))?;
        let mut stopping = up().filter(|(_, tree)| tree.is_ending);
        stopping.all(|(unit, _)| is_free(next) && are_of_one_pool(unit, next)).then(|| next.record.name.clone())
    }

    /// `zzz up` is over too when something essential can never start, for the failure of what it starts after.
    fn judge(&mut self, turn: &mut Turn) {
        let is_waiting = |unit: &&Unit| {
            let Unit { plan, record } = unit;
            plan.top.essential && record.source.is_from_up && record.tree.is_none() && record.verdict.is_none()
        };
        let essential = self.units().filter(|unit| is_waiting(unit) && self.halt.is_none());
        let has_failed =
            |unit: &&Unit| unit.plan.members.iter().any(|it| it.parent.is_none() && unit.state(it) == State::Failed);
        let failed = self.upstream(essential, |unit| unit.record.tree.is_none()).into_iter().find(has_failed);
        let Some(name) = failed.filter(|unit| unit.record.verdict.is_none()).map(|unit| unit.record.name.clone())
        else {
            return;
        };
        if let Some(unit) = self.unit(&name) {
            unit.record.verdict = Some(Verdict { name: name.clone(), status: 1 });
        }
        let event = Note::new("needed", "has failed for good, and something essential starts after it");
        turn.trace(&name, event, vec![Note::new("end-up", "end zzz up with status 1")]);
    }

    /// The services that are still stopping in a unit that no longer has them.
    fn strays(&self) -> Vec<(&Name, &Name)> {
        let is_changing =
            |unit: &&Unit| unit.record.tree.as_ref().is_some_and(|tree| tree.is_ending || tree.is_outdated);
        let runs =
            self.units().filter(is_changing).flat_map(|unit| unit.record.runs().map(move |(name, _)| (unit, name)));
        let strays = runs.filter(|(unit, name)| unit.record.is_leaving || unit.plan.member(name).is_none());
        strays.map(|(unit, name)| (&unit.record.name, name)).collect()
    }

    /// Says whether any unit has taken its new shape.
    fn reshape(&mut self, turn: &mut Turn) -> bool {
        let strays = self.strays();
        let is_due = |unit: &&Unit| {
            let is_outdated = unit.record.live_tree().is_some_and(|tree| tree.is_outdated);
            is_outdated && namesake(unit, &strays).is_none() && self.awaited_by(unit).is_none()
        };
        let due: Vec<_> = self.units().filter(is_due).map(|unit| unit.record.name.clone()).collect();
        for name in &due {
            if let Some(unit) = self.unit(name) {
                unit.reshape(turn);
            }
        }
        due.iter().any(|name| self.units[name].record.live_tree().is_some_and(|tree| !tree.is_outdated))
    }

    /// A neighbour that was changed with it, and has yet to be ready again. One that is stopped is not waited for.
    pub(crate) fn awaited_by<'a>(&'a self, unit: &'a Unit) -> Option<&'a Name> {
        let is_pending = |neighbour: &Arc<Unit>| {
            let is_pending = |member: &Member| match neighbour.state(member) {
                State::Running | State::Finished | State::Stopped => false,
                State::Failed => member.parent.is_none(),
                State::Waiting | State::Starting | State::Stopping | State::BackingOff => true,
            };
            neighbour.plan.members.iter().any(is_pending)
        };
        unit.record.live_tree()?.awaits.iter().find(|name| self.units.get(*name).is_some_and(is_pending))
    }

    pub(crate) fn obstacle<'a>(&'a self, unit: &'a Unit) -> Option<Obstacle<'a>> {
        self.obstacle_among(unit, &self.strays())
    }

    fn obstacle_among<'a>(&'a self, unit: &'a Unit, strays: &[(&'a Name, &'a Name)]) -> Option<Obstacle<'a>> {
        let is_unready = |name: &&Name| !self.units.get(*name).is_some_and(|neighbour| neighbour.is_ready());
        let neighbour = || unit.plan.top.start_after.iter().find(is_unready).map(Obstacle::Neighbour);
        let barred = self.barred.contains(&unit.record.name).then_some(Obstacle::Barred);
        self.halt
            .map(|_| Obstacle::Halt)
            .or(barred)
            .or_else(|| namesake(unit, strays).map(Obstacle::Namesake))
            .or_else(neighbour)
    }

    /// Boots each unit whose turn has come, and says when a head start that holds one back is over.
    fn boot(&mut self, turn: &mut Turn) -> Option<Steady> {
        loop {
            let strays = self.strays();
            let is_free = |unit: &&Unit| unit.record.tree.is_none() && self.obstacle_among(unit, &strays).is_none();
            let mut free: Vec<_> = self.units().filter(is_free).collect();
            if free.is_empty() {
                return None;
            }
            free.sort_by_key(|unit| (Reverse(unit.plan.top.priority), &unit.record.source, unit.record.position));
            let mut leads = self.leads(turn.now.steady);
            let (mut due, mut wait) = (Vec::new(), None);
            for unit in free {
                let (source, priority) = (&unit.record.source, unit.plan.top.priority);
                if let Some((_, until)) = leads.get(source).filter(|(higher, _)| *higher > priority) {
                    wait = wait.into_iter().chain(*until).min();
                    continue;
                }
                due.push(unit.record.name.clone());
                if unit.plan.members.iter().any(|it| it.service().is_some() && unit.state(it) != State::Stopped) {
                    leads.insert(source, (priority, None));
                }
            }
            if due.is_empty() {
                return wait;
            }
            let last = self.units().filter_map(|unit| unit.record.tree.as_ref()).map(|tree| tree.turn).max();
            for (number, name) in (last.unwrap_or(0) + 1..).zip(&due) {
                if let Some(unit) = self.unit(name) {
                    unit.boot(number, turn);
                }
            }
            if due.iter().all(|name| self.units[name].record.tree.is_none()) {
                return None;
            }
        }
    }

    /// For each source, the highest priority that is having its head start, and when that ends if it is known.
    fn leads(&self, now: Steady) -> BTreeMap<&Source, (i32, Option<Steady>)> {
        let mut leads = BTreeMap::new();
        for (unit, tree) in self.units().filter_map(|unit| Some((unit, unit.record.live_tree()?))) {
            let lead = (unit.plan.top.priority, tree.spawned.map(|at| at.plus(HEAD_START)));
            if lead.1.map_or_else(|| unit.record.runs().next().is_some(), |until| until > now) {
                let highest = leads.entry(&unit.record.source).or_insert(lead);
                *highest = lead.max(*highest);
            }
        }
        leads
    }
}

/// As the processes of a supervisord program are. One by one, their graces would add up.
fn are_of_one_pool(a: &Unit, b: &Unit) -> bool {
    let services = a.plan.top.child.service().zip(b.plan.top.child.service());
    (&a.record.source, a.plan.top.priority) == (&b.record.source, b.plan.top.priority)
        && services.is_some_and(|(a, b)| a.labels.iter().any(|label| b.labels.contains(label)))
}

fn namesake<'a>(unit: &Unit, strays: &[(&Name, &'a Name)]) -> Option<&'a Name> {
    let is_in_the_way =
        |(owner, name): &&(&Name, &Name)| **owner != unit.record.name && unit.plan.member(name).is_some();
    strays.iter().find(is_in_the_way).map(|&(_, name)| name)
}
