//! Plays moves on a fold, keeps its own books from the steps, and panics at a broken promise.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use proptest::sample::Index;
use zzz_supervisor::{Action, Decision, Event, Exit, Fold, Id, Incarnation, Phase, Refusal, Shutdown, Standing, Step};

use super::trees::{Move, Rules, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Down,
    Starting,
    Up,
    Asked(Duration),
    Killed,
}

struct Entry {
    spec: Spec,
    path: Arc<str>,
    parent: Option<Id>,
    generation: u64,
    state: State,
    is_held: bool,
    /// By backoff, or for all of a supervisor's children by cool-down.
    no_start_before: Duration,
    no_child_before: Duration,
    restarts: Vec<Duration>,
}

pub struct Game {
    pub fold: Fold,
    pub now: Duration,
    pub steps: Vec<Step>,
    books: BTreeMap<Id, Entry>,
    specs: HashMap<String, Spec>,
}

impl Game {
    pub fn new(tree: &Spec) -> Self {
        let fold = Fold::new(tree.build("r")).unwrap();
        let (steps, books, specs) = Default::default();
        let mut game = Self { fold, now: Duration::ZERO, steps, books, specs };
        game.declare("r".into(), tree);
        for Standing { incarnation, path, .. } in game.everyone() {
            game.enter(incarnation.id, path);
        }
        game
    }

    fn declare(&mut self, path: String, spec: &Spec) {
        for (index, child) in spec.supervisor.iter().flat_map(|rules| &rules.children).enumerate() {
            self.declare(format!("{path}/c{index}"), child);
        }
        self.specs.insert(path, spec.clone());
    }

    fn enter(&mut self, id: Id, path: Arc<str>) {
        let above = path.rsplit_once('/').map_or("", |(above, _)| above);
        let parent = self.books.iter().find(|(_, entry)| *entry.path == *above).map(|(&id, _)| id);
        let spec = self.specs.get(&*path).unwrap_or_else(|| &self.specs[&format!("{above}/c0")]).clone();
        let (generation, is_held, no_start_before, no_child_before, restarts) = Default::default();
        let state = State::Down;
        let entry =
            Entry { spec, path, parent, generation, state, is_held, no_start_before, no_child_before, restarts };
        assert!(self.books.insert(id, entry).is_none(), "an id was given twice");
    }

    fn everyone(&self) -> Vec<Standing> {
        let status = self.fold.status();
        [vec![status.root], status.children].concat()
    }

    fn pick(&self, index: &Index, fits: impl Fn(&Entry) -> bool) -> Option<(Incarnation, Arc<str>)> {
        let fitting: Vec<_> = self.books.iter().filter(|(_, entry)| fits(entry)).collect();
        let &(&id, entry) = fitting.get(index.index(fitting.len().max(1)))?;
        Some((Incarnation { id, generation: entry.generation }, Arc::clone(&entry.path)))
    }

    pub fn play(&mut self, the_move: &Move) {
        if self.steps.is_empty() {
            self.step(Event::Boot);
        }
        let worker = |index, fits: fn(State) -> bool| {
            self.pick(index, |entry| entry.spec.supervisor.is_none() && fits(entry.state)).map(|(child, _)| child)
        };
        let anyone = |index| self.pick(index, |_| true).map(|(_, path)| path);
        let is_dynamic = |entry: &Entry| entry.spec.supervisor.as_ref().is_some_and(|rules| rules.ceiling.is_some());
        let event = match the_move {
            Move::Pass(time) => {
                self.now += *time;
                Some(Event::Tick)
            }
            Move::Ready(index) => worker(index, |state| state == State::Starting).map(Event::Ready),
            Move::Alive(index) => worker(index, |state| state != State::Down).map(Event::Alive),
            Move::Obey(index) => worker(index, |state| matches!(state, State::Asked(_) | State::Killed))
                .map(|child| Event::Exited(child, Exit::Normal)),
            Move::Exit(index, is_normal) => worker(index, |state| state != State::Down)
                .map(|child| Event::Exited(child, if *is_normal { Exit::Normal } else { Exit::error("crashed") })),
            Move::Replay(index) => {
                Some(index.get(&self.steps).event.clone()).filter(|it| !matches!(it, Event::Add(..)))
            }
            Move::Add(index, spec) => anyone(index).map(|parent| {
                let name = format!("added{}", self.steps.len());
                self.declare(format!("{parent}/{name}"), spec);
                Event::Add(parent, spec.build(&name).into())
            }),
            Move::Remove(index) => anyone(index).map(Event::Remove),
            Move::Stop(index) => anyone(index).map(Event::Stop),
            Move::Start(index) => anyone(index).map(Event::Start),
            Move::Restart(index) => anyone(index).map(Event::Restart),
            Move::StartDynamic(index) => self.pick(index, is_dynamic).map(|(_, path)| Event::StartDynamic(path)),
            Move::StopDynamic(index) => worker(index, |_| true).map(Event::StopDynamic),
            Move::Shutdown => Some(Event::Shutdown),
            Move::Kill => Some(Event::Kill),
        };
        event.into_iter().for_each(|event| self.step(event));
    }

    /// Has one child do what is wanted of it or, if none can, moves on to the next deadline.
    /// A `stubborn` one waits to be killed, if it ever would be.
    pub fn let_children_comply(&mut self, stubborn: bool) {
        if self.steps.is_empty() {
            return self.step(Event::Boot);
        }
        let workers = self.books.iter().filter(|(_, entry)| entry.spec.supervisor.is_none());
        let workers: Vec<_> = workers.map(|(&id, it)| (Incarnation { id, generation: it.generation }, it)).collect();
        let duty = workers.iter().find_map(|&(child, entry)| match entry.state {
            State::Starting => Some(Event::Ready(child)),
            State::Asked(_) if stubborn && entry.spec.shutdown != Shutdown::Infinity => None,
            State::Asked(_) | State::Killed => Some(Event::Exited(child, Exit::Normal)),
            State::Down | State::Up => None,
        });
        let up: Vec<_> = workers.iter().filter(|(_, it)| it.state == State::Up).map(|&(child, _)| child).collect();
        match (duty, self.fold.deadline()) {
            (Some(event), _) => self.step(event),
            (None, Some(deadline)) => {
                self.now = self.now.max(deadline);
                up.into_iter().for_each(|child| self.step(Event::Alive(child)));
                self.step(Event::Tick);
            }
            (None, None) => {}
        }
    }

    pub fn step(&mut self, event: Event) {
        let before = self.fold.clone();
        let step = self.fold.step(event, self.now);
        if let Event::Ready(child) | Event::Alive(child) | Event::Exited(child, _) = &step.event {
            let is_it = |it: &&mut Entry| it.generation == child.generation && it.state != State::Down;
            let entry = self.books.get_mut(&child.id).filter(is_it);
            let is_news =
                entry.as_ref().is_some_and(|it| it.state == State::Starting || !matches!(step.event, Event::Ready(_)));
            assert_eq!(matches!(step.refusal, Some(Refusal::Stale)), !is_news, "{step}");
            if let (Some(entry), Event::Exited(..)) = (entry, &step.event) {
                entry.state = State::Down;
            }
        }
        if step.refusal.is_some() {
            assert!(step.decisions.is_empty(), "{step}");
            assert_eq!(rmp_serde::to_vec(&before).unwrap(), rmp_serde::to_vec(&self.fold).unwrap(), "{step}");
        }
        step.decisions.iter().for_each(|decision| self.judge(decision, &step));
        self.compare(&step);
        self.steps.push(step);
    }

    fn rules(&self, id: Id) -> &Rules {
        self.books[&id].spec.supervisor.as_ref().unwrap()
    }

    fn children(&self, parent: Option<Id>) -> impl Iterator<Item = (Id, &Entry)> {
        self.books.iter().filter(move |(_, entry)| entry.parent == parent).map(|(&id, entry)| (id, entry))
    }

    fn judge(&mut self, Decision { child, path, action, .. }: &Decision, step: &Step) {
        let (id, now) = (child.id, self.now);
        if matches!(action, Action::Added) {
            return self.enter(id, Arc::clone(path));
        }
        let decided = |is_it: &dyn Fn(&Decision) -> bool| step.decisions.iter().any(is_it);
        let (entry, parent) = (&self.books[&id], self.books[&id].parent);
        match action {
            Action::Start | Action::Boot => {
                assert_eq!(entry.state, State::Down, "two live incarnations: {step}");
                assert_eq!(child.generation, entry.generation + 1, "{step}");
                assert!(!entry.is_held && now >= entry.no_start_before, "held, or in its backoff: {step}");
                if let Some(parent) = parent {
                    let (above, rules) = (&self.books[&parent], self.rules(parent));
                    assert!(matches!(above.state, State::Starting | State::Up), "its supervisor is not up: {step}");
                    assert!(now >= above.no_child_before, "in a cool-down: {step}");
                    let is_ordered =
                        rules.strategy != zzz_supervisor::Strategy::OneForOne || above.state == State::Starting;
                    let mut earlier = self.children(Some(parent)).take_while(|&(sibling, _)| sibling < id);
                    let is_turn = earlier.all(|(_, it)| it.state == State::Up || it.state == State::Down);
                    assert!(rules.together || !is_ordered || is_turn, "started out of turn: {step}");
                }
            }
            Action::Stop | Action::WindDown => {
                assert!(matches!(entry.state, State::Starting | State::Up), "{step}");
                let is_singled_out = step.path.as_ref() == Some(path) && !matches!(step.event, Event::Exited(..))
                    || decided(&|it| it.child == *child && matches!(it.action, Action::Blame(_)));
                let may_be_killed = matches!(action, Action::WindDown)
                    && self.fold.child(id).is_none_or(|it| it.phase != Phase::Stopping);
                let is_dynamic = parent.is_some_and(|parent| self.rules(parent).ceiling.is_some());
                let is_last = self.children(parent).all(|(sibling, it)| sibling <= id || it.state == State::Down);
                assert!(is_singled_out || may_be_killed || is_dynamic || is_last, "stopped out of turn: {step}");
            }
            Action::Kill => assert!(!matches!(entry.state, State::Down | State::Killed), "{step}"),
            Action::Ended(_) => assert!(self.children(Some(id)).all(|(_, it)| it.state == State::Down), "{step}"),
            Action::Removed => assert_eq!(entry.state, State::Down, "{step}"),
            Action::GiveUp(_) | Action::CoolDown(_) => {
                let (most, period) = self.rules(id).intensity.unwrap();
                assert_eq!(entry.restarts.iter().filter(|&&at| now - at < period).count(), most as usize, "{step}");
            }
            _ => {}
        }

        let is_cooling = decided(&|it| Some(it.child.id) == parent && matches!(it.action, Action::CoolDown(_)));
        if let (Action::Restart, Some(parent), false) = (action, parent, is_cooling) {
            let (most, period) = self.rules(parent).intensity.unwrap_or((u32::MAX, Duration::ZERO));
            let restarts = &mut self.books.get_mut(&parent).unwrap().restarts;
            restarts.push(now);
            assert!(restarts.iter().filter(|&&at| now - at < period).count() <= most as usize, "{step}");
        }
        if matches!(action, Action::Boot) {
            self.books.values_mut().filter(|it| it.parent == Some(id)).for_each(|it| it.no_start_before = now);
        }
        let entry = self.books.get_mut(&id).unwrap();
        match action {
            Action::Start | Action::Boot => {
                (entry.state, entry.generation, entry.no_child_before) = (State::Starting, child.generation, now);
                entry.restarts.clear();
            }
            Action::Ready => entry.state = State::Up,
            Action::Stop | Action::WindDown => entry.state = State::Asked(now),
            Action::Kill => entry.state = State::Killed,
            Action::Ended(_) => entry.state = State::Down,
            Action::Hold => entry.is_held = true,
            Action::Revive => (entry.is_held, entry.no_start_before) = (false, now),
            Action::BackOff(delay) => entry.no_start_before = now + *delay,
            Action::CoolDown(wait) => (entry.no_child_before, entry.restarts) = (now + *wait, Vec::new()),
            Action::Removed => _ = self.books.remove(&id),
            _ => {}
        }
    }

    /// The fold's own account must agree with the books.
    fn compare(&self, step: &Step) {
        let everyone = self.everyone();
        assert_eq!(everyone.len(), self.books.len(), "{step}");
        for Standing { incarnation, phase, path, .. } in everyone {
            let entry = &self.books[&incarnation.id];
            assert_eq!(
                (phase.is_live(), incarnation.generation),
                (entry.state != State::Down, entry.generation),
                "{step}"
            );
            assert_eq!(self.fold.find(&path), Some(incarnation.id));
            if let Some(ceiling) = entry.spec.supervisor.as_ref().and_then(|rules| rules.ceiling) {
                assert!(self.children(Some(incarnation.id)).count() <= ceiling, "{step}");
            }
            if let (State::Asked(at), Shutdown::Graceful(grace), Phase::Stopping) =
                (entry.state, entry.spec.shutdown, phase)
            {
                assert!(self.fold.deadline().is_some_and(|deadline| deadline <= at + grace), "never killed: {step}");
            }
        }
        if matches!(step.event, Event::Tick) {
            assert!(self.fold.deadline().is_none_or(|deadline| deadline > self.now), "{step}");
        }
    }
}
