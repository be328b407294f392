//! The fold for steps and rollbacks, on random trees, with commands that end in any order and any way.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use zzz_core::attempt::{Exit, Interruption, Outcome, Report};
use zzz_core::flow::{Effect, Flow, LastStart, Number, Part, Parts, Plan, Role, Whole, carry_over, recover};
use zzz_core::language::parse;
use zzz_core::life::{Epoch, Era, Event, Generation, Intent};
use zzz_core::time::{Now, Steady, Time};

const OK: Outcome = Outcome::Exited(Exit::Code(0));

struct Memory<'a>(&'a mut BTreeMap<Number, Part>);

impl Parts for Memory<'_> {
    type Error = Infallible;

    fn get(&self, number: Number) -> Result<Option<Part>, Infallible> {
        Ok(self.0.get(&number).cloned())
    }

    fn all(&self) -> Result<Vec<Part>, Infallible> {
        Ok(self.0.values().cloned().collect())
    }

    fn put(&mut self, part: &Part) -> Result<(), Infallible> {
        self.0.insert(part.number, part.clone());
        Ok(())
    }
}

/// The shell, the keepers, and a judge who knows only what they have seen.
struct World {
    plan: Plan,
    parts: BTreeMap<Number, Part>,
    clock: i64,
    era: Era,
    running: BTreeMap<Number, (Generation, Intent)>,
    records: BTreeMap<Number, LastStart>,
    /// When each command that stands finished did.
    finished: BTreeMap<Number, i64>,
    /// Commands that have started since their rollback last succeeded.
    dirty: BTreeSet<Number>,
    /// When the step of the last rollback in this round had finished.
    undone_back_to: i64,
    finished_at: BTreeMap<Number, i64>,
    succeeded: Option<bool>,
}

impl World {
    fn flow<T>(&mut self, work: impl FnOnce(&mut Flow<'_, Memory<'_>>) -> Result<T, Infallible>) -> T {
        self.clock += 1000;
        let (now, epoch) = (Now { wall: Time(self.clock), steady: Steady(self.clock) }, Epoch::default());
        let mut flow = Flow::new(&self.plan, Memory(&mut self.parts), now, &epoch, self.era);
        let (Ok(result), effects) = (work(&mut flow), flow.effects);
        for effect in effects {
            match effect {
                Effect::Start(begin) => {
                    self.judge_start(begin.number);
                    assert!(self.running.insert(begin.number, (begin.generation, Intent::Run)).is_none(), "an overlap");
                    let start = LastStart { generation: begin.generation, attempt: begin.attempt, report: None };
                    assert!(self.records.insert(begin.number, start).is_none_or(|it| it.generation < begin.generation));
                }
                Effect::Steer(number, intent) => self.running.get_mut(&number).expect("a keeper to steer").1 = intent,
                Effect::Ended(report) => assert!(self.succeeded.replace(report.outcome == OK).is_none()),
                Effect::RolledBack { is_whole } => assert!(self.succeeded.replace(is_whole).is_none()),
                Effect::Trace { .. } | Effect::Run(..) | Effect::Timed => {}
            }
        }
        result
    }

    fn commands(&self, under: Number) -> impl Iterator<Item = Number> + use<> {
        let is_command = |&it: &Number| !self.plan.is_group(it) && !self.plan.nodes[it].is_in_rollback;
        (under..self.plan.nodes[under].end).filter(is_command).collect::<Vec<_>>().into_iter()
    }

    fn judge_start(&mut self, number: Number) {
        let (node, lineage) = (&self.plan.nodes[number], self.plan.lineage(number));
        if node.role == Role::Rollback {
            assert!(self.running.is_empty(), "a rollback beside something else");
            let step = node.parent;
            self.commands(step).for_each(|command| _ = self.finished.remove(&command));
            if !self.plan.is_group(step) {
                let at = self.finished_at.get(&step).copied().unwrap_or(i64::MAX);
                assert!(self.dirty.contains(&step) && at <= self.undone_back_to, "undone twice, or out of order");
                self.undone_back_to = at;
            }
            return;
        }
        assert!(!self.finished.contains_key(&number), "a finished step runs again");
        for (&group, &child) in lineage.iter().zip(&lineage[1..]) {
            let (siblings, steps) =
                (&self.plan.nodes[group].children, self.plan.nodes[group].definition.steps.as_ref().expect("a group"));
            let is_busy = |&&it: &&Number| it == child || self.commands(it).any(|it| self.running.contains_key(&it));
            assert!(siblings.iter().filter(is_busy).count() <= steps.width(), "over the limit");
            let mut earlier = siblings.iter().take_while(|&&it| it != child).flat_map(|&it| self.commands(it));
            assert!(
                steps.width() > 1 || steps.keeps_going || earlier.all(|it| self.finished.contains_key(&it)),
                "out of turn"
            );
        }
        self.finished_at.remove(&number);
        self.dirty.insert(number);
    }

    fn end(&mut self, number: Number, outcome: Outcome) {
        let (generation, _) = self.running.remove(&number).expect("it runs");
        let (node, report) = (&self.plan.nodes[number], Report::of(Time(self.clock + 500), outcome));
        if report.outcome == OK && node.role == Role::Rollback {
            self.dirty.remove(&node.parent);
        } else if report.outcome == OK {
            self.finished.insert(number, self.clock);
            self.finished_at.insert(number, self.clock);
        }
        self.records.get_mut(&number).expect("its record").report = Some(report.clone());
        self.flow(|flow| flow.tell(number, Event::AttemptEnded(generation, report)));
    }

    /// Until the attempt or the rollback is over. Once the choices are used up, all goes well.
    fn play(&mut self, choices: &mut impl Iterator<Item = (Index, u8)>, is_forward: bool) -> bool {
        loop {
            if let Some(succeeded) = self.succeeded.take() {
                assert!(self.running.is_empty() && self.parts.values().all(|part| part.life.ended().is_some()));
                self.era.0 += 1;
                return succeeded;
            }
            let ready: Vec<_> = self.parts.values().filter(|part| part.is_ready()).map(|part| part.number).collect();
            let due = self.parts.values().filter(|part| part.due().is_some()).min_by_key(|part| part.due()).cloned();
            let live: Vec<_> =
                self.running.iter().filter(|(_, it)| it.1 != Intent::Freeze).map(|(&it, _)| it).collect();
            let choice = choices.next();
            let pick = |among: &[Number]| among[choice.map_or(0, |(index, _)| index.index(among.len()))];
            match (choice.map_or(u8::MAX, |(_, what)| what), due) {
                (what @ 0..3, _) if is_forward => {
                    let event = [Event::Cancel, Event::Pause, Event::Resume][usize::from(what)].clone();
                    self.flow(|flow| flow.tell(0, event));
                }
                (what, Some(part)) if what == 3 || ready.is_empty() && live.is_empty() => {
                    self.clock = self.clock.max(part.due().expect("it is due").0);
                    self.flow(|flow| flow.wake(part));
                }
                (what, _) if !live.is_empty() && (what < 20 || ready.is_empty()) => {
                    let interrupted = Outcome::Interrupted(Interruption::Restart);
                    self.end(
                        pick(&live),
                        if what == 4 {
                            interrupted
                        } else if what < 9 {
                            Outcome::Exited(Exit::Code(1))
                        } else {
                            OK
                        },
                    );
                }
                _ if !ready.is_empty() => self.flow(|flow| flow.tell(pick(&ready), Event::Claimed(Epoch::default()))),
                _ => {
                    assert!(self.parts[&0].life.stage() == zzz_core::state::Stage::Frozen, "it is stuck");
                    self.flow(|flow| flow.tell(0, Event::Resume));
                }
            }
        }
    }

    fn owed(&mut self) -> Vec<(Number, u32)> {
        self.flow(|flow| flow.owed(&Whole { attempts: 0, is_by_hand: false, has_step_rollbacks: &|_| false }))
    }

    /// Ledger, directory and judge agree on what is finished; and then it may go on from the directory alone.
    fn compare(&mut self, moves: bool) {
        let found = recover(&self.plan, |number| self.records.get(&number).cloned());
        for parts in [self.parts.values().cloned().collect(), found.parts.clone()] {
            let kept: BTreeSet<_> = carry_over(&self.plan, &self.plan, parts, true).kept.into_iter().collect();
            assert_eq!(kept, self.finished.keys().map(|&it| self.plan.path(it)).collect());
        }
        if moves {
            self.parts = found.parts.into_iter().map(|part| (part.number, part)).collect();
        }
    }
}

fn tree() -> impl Strategy<Value = String> {
    let options = |choices: &'static [&'static str]| {
        proptest::sample::subsequence(choices, 0..=choices.len().min(3)).prop_map(|chosen| chosen.join(" "))
    };
    const UNDO: &str = r#":rollback (run "undo")"#;
    let command = options(&[UNDO, ":retry 1"]).prop_map(|options| format!("(run \"x\" {options})"));
    let group = move |inner| {
        let order = prop_oneof![Just("seq"), Just("par"), Just("par :limit 2")];
        (order, proptest::collection::vec(inner, 1..5), options(&[UNDO, ":retry 1", ":keep-going #t", ":timeout 9"]))
            .prop_map(|(order, steps, options): (_, Vec<String>, _)| format!("({order} {} {options})", steps.join(" ")))
    };
    group(command.prop_recursive(3, 12, 4, group).boxed())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn nothing_finished_runs_again_and_all_that_ran_is_undone_in_order(
        source in tree(),
        choices in proptest::collection::vec((any::<Index>(), 0..40_u8), 0..200),
        moves: bool,
    ) {
        let plan = Plan::new(&parse(source.as_bytes(), Path::new("/")).expect("a job")[0]);
        let (parts, running, records, finished, dirty, finished_at) = Default::default();
        let mut world = World { plan, parts, clock: 0, era: Era(1), running, records, finished, dirty, undone_back_to: 0, finished_at, succeeded: None };
        let mut choices = choices.into_iter();
        world.flow(|flow| flow.start());
        while !world.play(&mut choices, true) {
            world.undone_back_to = i64::MAX;
            while let owed @ [_, ..] = &world.owed()[..] {
                world.compare(moves);
                let owed = if moves { world.owed() } else { owed.to_vec() };
                world.flow(|flow| flow.roll_back(&owed));
                if !owed.is_empty() {
                    world.play(&mut choices, false);
                }
            }
            prop_assert!(world.dirty.iter().all(|&it| world.plan.own_rollback(it).is_none()), "a rollback was lost");
            world.compare(moves);
            world.flow(|flow| flow.start());
        }
        prop_assert!(world.commands(0).all(|it| world.finished.contains_key(&it)));
    }
}
