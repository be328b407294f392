//! The services' fold under random files, requests, crashes and reloads, with pretend keepers as the referee.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zzz_core::attempt::{Exit, Outcome, Report};
use zzz_core::declaration::Source;
use zzz_core::language::{Wanted, read};
use zzz_core::life::Epoch;
use zzz_core::name::Name;
use zzz_core::time::Now;
use zzz_service::{File, Halt, Hand, Intent, News, Order, Plan, Selected, Services, Start, Turn, Unit};

const NAMES: usize = 6;

/// How the name `nN` is declared.
#[derive(Clone, Debug)]
struct Choice {
    /// 0 leaves it out, 1 to 3 make it a service, and the rest a supervisor.
    role: u8,
    /// An earlier name, under which it goes if that is a supervisor, and after which it starts otherwise.
    relative: Option<usize>,
    version: u8,
    priority: u8,
}

#[derive(Clone, Debug)]
enum Move {
    Apply(Vec<Choice>),
    /// Changes one name in the file as it is.
    Amend(usize, Choice),
    Ask(Hand, usize),
    /// One run becomes ready, or goes if it has been told to.
    Progress(usize),
    Crash(usize),
    Void(usize),
    Wait(u64),
    Reload,
    Reboot,
}

fn choice() -> impl Strategy<Value = Choice> {
    let parts = (0..7_u8, prop::option::weighted(0.6, 0..NAMES), 0..2_u8, 0..2_u8);
    parts.prop_map(|(role, relative, version, priority)| Choice { role, relative, version, priority })
}

fn any_move() -> impl Strategy<Value = Move> {
    prop_oneof![
        1 => prop::collection::vec(choice(), NAMES).prop_map(Move::Apply),
        3 => (0..NAMES, choice()).prop_map(|(name, choice)| Move::Amend(name, choice)),
        2 => (prop::sample::select(Hand::ALL), 0..NAMES).prop_map(|(hand, name)| Move::Ask(hand, name)),
        10 => any::<usize>().prop_map(Move::Progress),
        2 => any::<usize>().prop_map(Move::Crash),
        1 => any::<usize>().prop_map(Move::Void),
        2 => (0..300_u64).prop_map(Move::Wait),
        1 => prop_oneof![Just(Move::Reload), Just(Move::Reboot)],
    ]
}

fn text(choices: &[Choice]) -> String {
    let relative = |name: usize| choices[name].relative.filter(|&other| other < name && choices[other].role > 0);
    let parent = |name: usize| relative(name).filter(|&other| choices[other].role > 3);
    // From the last name up, so that each supervisor finds its children written.
    let mut forms = vec![String::new(); choices.len()];
    for (name, Choice { role, version, priority, .. }) in choices.iter().enumerate().rev() {
        let children: String =
            (0..choices.len()).filter(|&it| parent(it) == Some(name)).map(|it| &*forms[it]).collect();
        let after =
            relative(name).filter(|&other| parent(other).is_none()).map(|other| format!(":start-after n{other}"));
        let top = if parent(name).is_none() {
            format!(":priority {priority} {}", after.unwrap_or_default())
        } else {
            String::new()
        };
        let strategy = ["one-for-one", "one-for-all", "rest-for-one"][usize::from(role % 3)];
        forms[name] = match role {
            0 => String::new(),
            1 | 2 => format!("(service n{name} (run \"v{version}\") {top})"),
            3 => format!("(service n{name} (run \"v{version}\") :instances 2 {top})"),
            _ => format!("(supervisor n{name} :strategy {strategy} :intensity ({version} 1s) {top} {children})"),
        };
    }
    (0..choices.len()).filter(|&name| parent(name).is_none()).map(|name| &*forms[name]).collect()
}

fn file(text: &str) -> File {
    let declarations = read(text.as_bytes(), "/".as_ref(), Wanted::Declarations).expect(text).declarations;
    let plans =
        declarations.iter().map(|it| Arc::new(Plan::new(it.top().unwrap().clone(), it.to_object("/".as_ref()).hash())));
    File {
        source: Source { name: "f".into(), session: None, is_from_up: false },
        plans: plans.collect(),
        surroundings: None,
    }
}

struct Process {
    start: Start,
    is_ready: bool,
    is_asked: bool,
}

#[derive(Default)]
struct World {
    services: Services,
    now: Now,
    processes: BTreeMap<Name, Process>,
    /// What has been stopped by hand since it was declared.
    stopped: BTreeSet<Name>,
    alerts: usize,
}

impl World {
    /// Gives how many orders came of it.
    fn turn(&mut self, step: impl FnOnce(&mut Services, &mut Turn)) -> usize {
        self.now.steady.0 += 1;
        let mut turn = Turn::new(self.now, Epoch::default());
        step(&mut self.services, &mut turn);
        self.services.settle(&mut turn);
        self.alerts += turn.alerts.len();
        let count = turn.orders.len();
        for order in turn.orders {
            match order {
                Order::Start(start) => {
                    let name = start.member.name.clone();
                    assert!(!self.stopped.contains(&name), "{name} was started, though it was stopped by hand");
                    let earlier =
                        self.processes.insert(name.clone(), Process { start, is_ready: false, is_asked: false });
                    assert!(earlier.is_none(), "{name} is running twice");
                }
                Order::Steer(name, intent) => self.processes.get_mut(&name).unwrap().is_asked = intent != Intent::Run,
            }
        }
        count
    }

    fn apply(&mut self, text: &str) -> usize {
        let files = [file(text)];
        self.services.differences(&files).unwrap();
        self.stopped.retain(|name| files[0].plans.iter().any(|plan| plan.member(name).is_some()));
        self.turn(|services, turn| services.apply(&files, turn))
    }

    fn tell(&mut self, name: &Name, news: News) {
        let generation = self.processes[name].start.generation;
        match news {
            News::Ready => self.processes.get_mut(name).unwrap().is_ready = true,
            _ => drop(self.processes.remove(name)),
        }
        self.turn(|services, turn| services.hear(name, generation, news, turn));
    }

    fn end(&mut self, name: &Name, outcome: Outcome) {
        let report = Report::of(self.now.wall, outcome);
        self.tell(name, News::Ended { report, was_ready: self.processes[name].is_ready });
    }

    fn pick(&self, which: usize, is_fit: impl Fn(&Process) -> bool) -> Option<Name> {
        let fit: Vec<_> = self.processes.iter().filter(|(_, process)| is_fit(process)).map(|(name, _)| name).collect();
        fit.get(which % fit.len().max(1)).map(|&name| name.clone())
    }

    fn progress(&mut self, which: usize) -> bool {
        let Some(name) = self.pick(which, |process| process.is_asked || !process.is_ready) else { return false };
        match self.processes[&name].is_asked {
            true => self.end(&name, Outcome::Stopped(Exit::Code(0))),
            false => self.tell(&name, News::Ready),
        }
        true
    }

    fn wait(&mut self, time: Duration) {
        self.now.steady = self.now.steady.plus(time);
        self.turn(|_, _| {});
    }

    /// Nothing fails any more, and only what the fold has asked for happens.
    fn calm_down(&mut self) {
        for _ in 0..1000 {
            match (self.progress(0), self.services.deadline()) {
                (true, _) => {}
                (false, Some(deadline)) => self.wait(deadline.since(self.now.steady)),
                (false, None) => return,
            }
        }
        panic!("it never comes to rest");
    }

    fn play(&mut self, choices: &mut Vec<Choice>, next: Move) {
        match next {
            Move::Apply(new) => {
                *choices = new;
                self.apply(&text(choices));
            }
            Move::Amend(name, choice) => {
                choices[name] = choice;
                self.apply(&text(choices));
            }
            Move::Ask(hand, name) => {
                let names = [format!("n{name}")];
                for Selected { member, .. } in
                    self.services.select(&names).unwrap_or_default().into_iter().filter(|it| it.is_named)
                {
                    _ = if hand == Hand::Stop {
                        self.stopped.insert(member.name.clone())
                    } else {
                        self.stopped.remove(&member.name)
                    };
                }
                self.turn(|services, turn| _ = services.ask(hand, &names, turn));
            }
            Move::Progress(which) => _ = self.progress(which),
            Move::Crash(which) => {
                self.pick(which, |_| true).iter().for_each(|name| self.end(name, Outcome::Exited(Exit::Code(1))));
            }
            Move::Void(which) => {
                self.pick(which, |it| !it.is_ready).iter().for_each(|name| self.tell(name, News::Void));
            }
            Move::Wait(millis) => self.wait(Duration::from_millis(millis)),
            Move::Reload => {
                let stored = |unit: &Unit| rmp_serde::from_slice(&rmp_serde::to_vec(&unit.record).unwrap()).unwrap();
                self.services = Services::new(
                    self.services.units().map(|it| Unit { plan: it.plan.clone(), record: stored(it) }),
                    None,
                );
                assert_eq!(self.turn(|_, _| {}), 0, "a new daemon has disturbed something");
            }
            Move::Reboot => {
                let names: Vec<_> = self.services.units().map(|unit| unit.record.name.clone()).collect();
                self.turn(|services, turn| names.iter().for_each(|name| services.reboot(name, turn)));
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_runs_twice_and_in_the_end_just_what_is_declared_runs(
        mut choices in prop::collection::vec(choice(), NAMES),
        moves in prop::collection::vec(any_move(), 0..60),
    ) {
        let mut world = World::default();
        world.apply(&text(&choices));
        moves.into_iter().for_each(|next| world.play(&mut choices, next));
        (0..NAMES).for_each(|name| world.play(&mut choices, Move::Ask(Hand::Start, name)));
        world.calm_down();

        let declared = file(&text(&choices));
        let members = declared.plans.iter().flat_map(|plan| &plan.members);
        let wanted: Vec<_> = members.filter_map(|it| Some((&it.name, (it.place(), &it.service()?.run)))).collect();
        let running = world.processes.iter().map(|(name, it)| (name, (it.start.member.place(), &it.start.member.service().unwrap().run)));
        prop_assert_eq!(running.collect::<BTreeMap<_, _>>(), wanted.into_iter().collect());
        prop_assert!(world.services.differences(&[declared]).unwrap().is_empty() && !world.services.is_in_motion());
        prop_assert_eq!(world.apply(&text(&choices)), 0);

        world.turn(|services, _| services.halt(Halt::InOrder));
        world.calm_down();
        prop_assert!(world.processes.is_empty() && world.services.is_down());
    }

    #[test]
    fn applying_disturbs_just_what_it_says_it_will(
        before in prop::collection::vec(choice(), NAMES),
        (name, choice) in (0..NAMES, choice()),
    ) {
        let (mut world, mut after) = (World::default(), before.clone());
        after[name] = choice;
        world.apply(&text(&before));
        world.calm_down();
        let generations: Vec<_> = world.processes.iter().map(|(name, it)| (name.clone(), it.start.generation)).collect();
        let said = world.services.differences(&[file(&text(&after))]).unwrap();
        world.apply(&text(&after));
        world.calm_down();
        for (name, generation) in generations {
            let is_disturbed = world.processes.get(&name).is_none_or(|it| it.start.generation != generation);
            let is_said = said.iter().any(|it| it.name == name && ["restart", "remove"].contains(&it.action.word()));
            prop_assert_eq!(is_disturbed, is_said, "{}", name);
        }
    }
}

#[test]
fn ten_minutes_of_failure_bring_one_alert_and_never_a_give_up() {
    let (mut world, name) = (World::default(), "web".parse().unwrap());
    world.apply(r#"(service web (run "x") :on-failure (run "page"))"#);
    let fail_for = |world: &mut World, time| {
        let (until, mut pauses) = (world.now.steady.plus(time), Vec::new());
        while world.now.steady < until {
            world.end(&name, Outcome::Exited(Exit::Code(1)));
            pauses.push(world.services.deadline().map_or(Duration::ZERO, |deadline| deadline.since(world.now.steady)));
            world.wait(pauses[pauses.len() - 1]);
        }
        pauses.iter().map(Duration::as_millis).collect::<Vec<_>>()
    };
    let pauses = fail_for(&mut world, Duration::from_secs(600));
    assert_eq!((&pauses[..4], pauses.last(), world.alerts), (&[0, 100, 200, 400][..], Some(&10_000), 1));

    world.calm_down();
    world.wait(Duration::from_secs(60));
    assert_eq!((fail_for(&mut world, Duration::from_millis(1)), world.alerts), (vec![0, 100], 1));
    fail_for(&mut world, Duration::from_secs(60));
    assert_eq!(world.alerts, 2);
}
