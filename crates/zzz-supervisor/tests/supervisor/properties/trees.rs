//! The random trees and moves. All times are a few seconds, so that they often meet.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::{collection, option};
use zzz_supervisor::{AutoShutdown, Backoff, Child, Members, Restart, Shutdown, Strategy as Grouping, Supervisor};

#[derive(Clone, Debug)]
pub struct Spec {
    pub restart: Restart,
    pub shutdown: Shutdown,
    pub significant: bool,
    pub start_timeout: Option<Duration>,
    pub keep_alive: Option<Duration>,
    pub supervisor: Option<Rules>,
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub strategy: Grouping,
    pub intensity: Option<(u32, Duration)>,
    pub auto_shutdown: AutoShutdown,
    pub backoff: Option<Backoff>,
    pub cool_down: Option<Duration>,
    pub together: bool,
    /// If there is one, it is dynamic, and its members are like its first child.
    pub ceiling: Option<usize>,
    pub children: Vec<Spec>,
}

#[derive(Clone, Debug)]
pub enum Move {
    Pass(Duration),
    /// The rest pick among the children, or for `Replay` the events, that there are by then.
    Ready(Index),
    Alive(Index),
    Obey(Index),
    Exit(Index, bool),
    Replay(Index),
    Add(Index, Spec),
    Remove(Index),
    Stop(Index),
    Start(Index),
    Restart(Index),
    StartDynamic(Index),
    StopDynamic(Index),
    Shutdown,
    Kill,
}

fn time() -> impl Strategy<Value = Duration> {
    (1..8_u64).prop_map(Duration::from_secs)
}

fn spec(supervisor: impl Strategy<Value = Option<Rules>>) -> impl Strategy<Value = Spec> {
    let restart = select(&[Restart::Permanent, Restart::Permanent, Restart::Transient, Restart::Temporary]);
    let shutdown = prop_oneof![Just(Shutdown::Brutal), Just(Shutdown::Infinity), time().prop_map(Shutdown::Graceful)];
    (restart, shutdown, prop::bool::weighted(0.3), option::of(time()), option::weighted(0.2, time()), supervisor)
        .prop_map(|(restart, shutdown, significant, start_timeout, keep_alive, supervisor)| Spec {
            restart,
            shutdown,
            significant: significant && restart != Restart::Permanent,
            start_timeout,
            keep_alive: keep_alive.filter(|_| supervisor.is_none()),
            supervisor,
        })
}

fn rules(child: impl Strategy<Value = Spec>) -> impl Strategy<Value = Rules> {
    let strategy = select(&[Grouping::OneForOne, Grouping::OneForAll, Grouping::RestForOne]);
    let auto_shutdown = select(&[AutoShutdown::Never, AutoShutdown::AnySignificant, AutoShutdown::AllSignificant]);
    let limits =
        (option::weighted(0.8, (0..5_u32, time())), option::weighted(0.4, time()), option::weighted(0.4, time()));
    let shape = (prop::bool::weighted(0.25), option::weighted(0.2, 1..4_usize), collection::vec(child, 1..5));
    (strategy, auto_shutdown, limits, shape).prop_map(
        |(strategy, auto_shutdown, (intensity, base, cool_down), (together, ceiling, mut children))| {
            children.iter_mut().for_each(|child| child.significant &= auto_shutdown != AutoShutdown::Never);
            if ceiling.is_some() {
                children = vec![Spec { supervisor: None, ..children.swap_remove(0) }];
            }
            Rules {
                strategy: if ceiling.is_some() { Grouping::OneForOne } else { strategy },
                intensity,
                auto_shutdown,
                backoff: base.map(|base| Backoff::new(base, 2.0, base * 3)),
                cool_down: cool_down.filter(|_| intensity.is_some()),
                together: together || ceiling.is_some(),
                ceiling,
                children,
            }
        },
    )
}

fn child() -> impl Strategy<Value = Spec> {
    spec(Just(None)).prop_recursive(2, 12, 4, |child| spec(rules(child).prop_map(Some)))
}

pub fn tree() -> impl Strategy<Value = Spec> {
    spec(rules(child()).prop_map(Some)).prop_map(|root| Spec { significant: false, ..root })
}

pub fn moves(most: usize) -> impl Strategy<Value = Vec<Move>> {
    let pick = any::<Index>;
    let one = prop_oneof![
        60 => (1..4_u64).prop_map(|seconds| Move::Pass(Duration::from_secs(seconds))),
        200 => pick().prop_map(Move::Ready),
        20 => pick().prop_map(Move::Alive),
        120 => pick().prop_map(Move::Obey),
        70 => (pick(), any::<bool>()).prop_map(|(child, is_normal)| Move::Exit(child, is_normal)),
        30 => pick().prop_map(Move::Replay),
        10 => (pick(), child()).prop_map(|(parent, spec)| Move::Add(parent, spec)),
        6 => pick().prop_map(Move::Remove),
        12 => pick().prop_map(Move::Stop),
        20 => pick().prop_map(Move::Start),
        12 => pick().prop_map(Move::Restart),
        50 => pick().prop_map(Move::StartDynamic),
        12 => pick().prop_map(Move::StopDynamic),
        1 => prop_oneof![Just(Move::Shutdown), Just(Move::Kill)],
    ];
    collection::vec(one, 0..most)
}

macro_rules! with_policy {
    ($builder:expr, $spec:expr) => {{
        let built = $builder.restart($spec.restart).shutdown($spec.shutdown).start_timeout($spec.start_timeout);
        let built = $spec.keep_alive.into_iter().fold(built, |built, within| built.keep_alive(within));
        if $spec.significant { built.significant() } else { built }
    }};
}

impl Spec {
    /// Its declared children are named `c0`, `c1` and so on.
    pub fn build(&self, name: &str) -> Child {
        let Some(rules) = &self.supervisor else { return with_policy!(Child::bare(name), self) };
        let children = (0..).zip(&rules.children).map(|(index, child)| child.build(&format!("c{index}")));
        let mut built = match rules.ceiling {
            Some(ceiling) => Supervisor::dynamic(name, with_policy!(Members::bare(ceiling), rules.children[0])),
            None => Supervisor::new(name).children(children),
        };
        built = built.strategy(rules.strategy).auto_shutdown(rules.auto_shutdown).unlimited_intensity();
        built = rules.intensity.into_iter().fold(built, |built, (restarts, period)| built.intensity(restarts, period));
        built = rules.backoff.into_iter().fold(built, Supervisor::backoff);
        built = rules.cool_down.into_iter().fold(built, Supervisor::cool_down);
        with_policy!(Child::from(if rules.together { built.start_together() } else { built }), self)
    }
}
