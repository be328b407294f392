//! The firing fold, on a clock of the test's own.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use zzz_calendar::Timetable;
use zzz_core::id::JobId;
use zzz_core::language::{Wanted, read};
use zzz_core::schedule::{
    CatchUp, Decision, Ending, Event, Facts, Lapse, MAX_BACKLOG, MAX_OVERLAP, Overlap, Progress, Reason, Schedule,
};
use zzz_core::state::State;
use zzz_core::time::Time;
use zzz_core::units::parse_duration;

fn time(text: &str) -> Time {
    text.parse::<Timestamp>().unwrap().into()
}

/// A daemon's part: it ticks when it is asked to, and keeps the progress only as the ledger would.
struct World {
    schedule: Schedule,
    progress: Progress,
    now: Time,
    boot: &'static str,
    live: Vec<JobId>,
    are_over: bool,
    /// Otherwise each run succeeds at once.
    has_slow_runs: bool,
    /// The time that each was for, and when it was added.
    runs: Vec<(Time, Time)>,
    lapses: Vec<Lapse>,
    decisions: Vec<Decision>,
}

impl World {
    fn new(when: &str, zone: &str, options: &str, now: Time) -> Self {
        let source = format!(r#"(every "s" "{when}" (run "x") :tz "{zone}" {options})"#);
        let schedule = read(source.as_bytes(), "/".as_ref(), Wanted::Declarations).unwrap().declarations[0]
            .schedule()
            .unwrap()
            .clone();
        let facts = Facts {
            schedule: &schedule,
            zone: schedule.zone.as_ref().unwrap(),
            now,
            boot: "1",
            live: &[],
            may_fire: true,
            are_over: false,
        };
        let progress = Progress::new(&facts, 0x9e37_79b9_7f4a_7c15, schedule.catch_up == CatchUp::None);
        let (live, runs, lapses, decisions) = Default::default();
        let mut world = Self {
            schedule,
            progress,
            now,
            boot: "1",
            live,
            are_over: false,
            has_slow_runs: false,
            runs,
            lapses,
            decisions,
        };
        world.tell(Event::Tick);
        world
    }

    fn step(&mut self, event: Event) {
        let Self { schedule, now, boot, live, are_over, progress, .. } = self;
        let facts = Facts {
            schedule,
            zone: schedule.zone.as_ref().unwrap(),
            now: *now,
            boot,
            live,
            are_over: *are_over,
            may_fire: true,
        };
        for decision in progress.step(&facts, event) {
            match decision {
                Decision::Start(time) => {
                    assert!(self.live.is_empty() || self.schedule.overlap == Overlap::Allow, "two runs overlap");
                    self.runs.push((time, self.now));
                    self.live.push(JobId(self.runs.len() as u64));
                }
                Decision::Skip(lapse) => self.lapses.push(lapse),
                _ => self.decisions.push(decision),
            }
        }
        assert!(self.progress.wake().is_none_or(|wake| wake > self.now), "it would spin");
    }

    fn tell(&mut self, event: Event) {
        self.step(event);
        while !self.has_slow_runs && !self.live.is_empty() {
            self.end_run(State::Succeeded);
        }
    }

    fn end_run(&mut self, state: State) {
        let job = self.live.remove(0);
        self.step(Event::Ended(Ending { job, state, at: self.now }));
    }

    fn run_until(&mut self, end: Time) {
        while let Some(wake) = self.progress.wake().filter(|&wake| wake <= end) {
            self.now = wake;
            self.tell(Event::Tick);
        }
        self.now = end;
    }

    fn run_for(&mut self, duration: &str) {
        self.run_until(self.now.plus(parse_duration(duration).unwrap()));
    }

    /// A new daemon, a waking, or a step of the clock.
    fn find_it_is(&mut self, now: Time) {
        self.now = now;
        self.progress = rmp_serde::from_slice(&rmp_serde::to_vec(&self.progress).unwrap()).unwrap();
        if self.progress.is_unsettled(now, self.boot) || self.progress.wake().is_some_and(|wake| wake <= now) {
            self.tell(Event::Tick);
        }
    }

    fn times(&self) -> String {
        self.runs
            .iter()
            .map(|&(time, _)| Timestamp::from(time).strftime("%dT%R").to_string())
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn skipped(&self) -> Vec<(u64, Reason)> {
        self.progress.lapses.iter().map(|lapse| (lapse.count, lapse.reason)).collect()
    }
}

#[test]
fn catch_up_runs_none_the_latest_or_all_and_records_the_rest() {
    for (policy, runs, missed) in [("none", "", 3), ("latest", "01T03:00", 2), ("all", "01T01:00 01T02:00 01T03:00", 0)]
    {
        let mut world = World::new("@hourly", "UTC", &format!(":catch-up {policy}"), time("2025-01-01T00:10Z"));
        world.find_it_is(time("2025-01-01T03:30Z"));
        assert_eq!((world.times().as_str(), world.lapses.iter().map(|it| it.count).sum::<u64>()), (runs, missed));
    }
    let mut world = World::new("@hourly", "UTC", ":catch-up none", time("2025-01-01T00:10Z"));
    world.find_it_is(time("2025-01-01T01:00:59Z"));
    assert_eq!(world.times(), "01T01:00");
}

#[test]
fn a_leap_of_years_is_bounded_and_a_step_back_repeats_nothing_and_silences_nothing() {
    let mut world = World::new("* * * * * *", "UTC", ":catch-up all :overlap allow", time("2025-01-01T00:00Z"));
    world.run_for("10s");
    world.find_it_is(time("2050-01-01T00:00Z"));
    assert_eq!((world.runs.len(), world.runs[10].0), (10 + MAX_BACKLOG, time("2049-12-31T23:43:21Z")));
    assert!(matches!(world.lapses[..], [Lapse { is_more: true, last, .. }] if last == time("2049-12-31T23:43:20Z")));
    world.find_it_is(time("2025-01-01T00:00:05Z"));
    world.run_for("7s");
    assert_eq!(
        world.runs[10 + MAX_BACKLOG..].iter().map(|run| run.0).collect::<Vec<_>>(),
        ["11", "12"].map(|it| time(&format!("2025-01-01T00:00:{it}Z")))
    );

    let mut world = World::new("@daily", "UTC", "", time("2023-12-01T12:00Z"));
    world.run_until(time("2025-06-10T12:00Z"));
    world.runs.clear();
    world.find_it_is(time("2024-06-10T12:00Z"));
    world.run_for("2 days");
    world.find_it_is(time("2025-06-10T13:00Z"));
    world.run_for("1 day");
    assert_eq!(
        (world.times().as_str(), world.decisions.as_slice()),
        ("11T00:00 12T00:00 11T00:00", &[Decision::SetBack][..])
    );
}

#[test]
fn a_clock_that_is_put_right_runs_nothing_from_before_and_nothing_that_was_paused() {
    for when in ["@daily", "@monthly"] {
        let mut world = World::new(when, "UTC", ":catch-up all :expect-success 90d", time("2030-06-04T12:00Z"));
        world.find_it_is(time("1970-01-01T00:00:09Z"));
        world.find_it_is(time("2030-06-04T12:01Z"));
        assert_eq!(
            (world.times().as_str(), &world.lapses[..], &world.decisions[..]),
            ("", &[][..], &[Decision::SetBack][..])
        );
    }
    let mut world = World::new("@daily", "UTC", "", time("2030-06-06T12:00Z"));
    world.tell(Event::Pause);
    world.run_for("1 day");
    world.tell(Event::Resume);
    world.find_it_is(time("2030-06-06T12:00Z"));
    world.run_for("2 days");
    assert_eq!(world.times(), "08T00:00");
}

#[test]
fn runs_that_hang_take_only_so_many_slots() {
    for (catch_up, held) in [("none", 0), ("all", MAX_BACKLOG)] {
        let mut world = World::new("1s", "UTC", &format!(":overlap allow :catch-up {catch_up}"), Time(0));
        world.has_slow_runs = true;
        world.run_for("2000s");
        assert_eq!((world.live.len(), world.progress.owed.len()), (MAX_OVERLAP, held));
        assert_eq!(world.skipped(), [((2000 - MAX_OVERLAP - held) as u64, Reason::Backlog)]);
    }
}

#[test]
fn a_change_of_times_keeps_a_run_that_is_waiting_out_its_jitter() {
    let mut world = World::new("0 0 * * *", "UTC", ":jitter 22h", time("2030-06-01T23:00Z"));
    world.run_until(time("2030-06-02T00:00:01Z"));
    world.schedule.when = "0 0 1-20 * *".parse().unwrap();
    world.tell(Event::Changed { has_new_times: true, is_newly_watched: false });
    world.run_for("23h");
    assert_eq!(world.times(), "02T00:00");
}

#[test]
fn overlap_skips_queues_replaces_or_allows() {
    let cases = [
        ("skip", "01T01:00", vec![(2, Reason::Overlap(JobId(1)))]),
        ("queue", "01T01:00 01T02:00", vec![]),
        ("replace", "01T01:00 01T03:00", vec![(1, Reason::Replaced)]),
        ("allow", "01T01:00 01T02:00 01T03:00", vec![]),
    ];
    for (policy, runs, skipped) in cases {
        let mut world = World::new("@hourly", "UTC", &format!(":overlap {policy}"), time("2025-01-01T00:10Z"));
        world.has_slow_runs = true;
        world.run_for("3h");
        world.end_run(State::Failed);
        assert_eq!((world.times().as_str(), world.skipped()), (runs, skipped));
        assert_eq!(world.decisions.contains(&Decision::Cancel(JobId(1))), policy == "replace");
    }
}

#[test]
fn a_run_that_ended_unseen_costs_no_firing() {
    let mut world = World::new("@hourly", "UTC", "", time("2025-01-01T00:10Z"));
    world.has_slow_runs = true;
    world.run_for("1h");
    world.are_over = true;
    world.find_it_is(time("2025-01-01T02:30Z"));
    world.end_run(State::Interrupted);
    assert_eq!(world.times(), "01T01:00 01T02:00");
}

#[test]
fn a_pause_catches_nothing_up_and_overdue_is_told_once_for_each_silence() {
    let mut world = World::new("@hourly", "UTC", ":catch-up all :expect-success 90m", time("2025-01-01T00:10Z"));
    for _ in 0..2 {
        world.run_for("1h");
        world.tell(Event::Pause);
        world.run_for("5h");
        world.tell(Event::Resume);
    }
    let paused: u64 = world.lapses.iter().filter(|it| it.reason == Reason::Paused).map(|it| it.count).sum();
    assert_eq!((world.times().as_str(), paused), ("01T01:00 01T07:00", 10));
    use Decision::{Alert, Pause, Recover, Resume};
    assert_eq!(world.decisions, [Pause, Alert, Resume, Recover, Pause, Alert, Resume]);
}

#[test]
fn reboot_is_once_a_boot() {
    for (options, first) in [("", 1), (":catch-up none", 0)] {
        let mut world = World::new("@reboot", "UTC", options, Time(0));
        for (boot, more) in [("1", 0), ("2", 1), ("2", 1), ("3", 2)] {
            world.boot = boot;
            world.find_it_is(world.now.plus(Duration::from_secs(60)));
            assert_eq!(world.runs.len(), first + more);
        }
    }
}

const ZONES: [&str; 12] = [
    "UTC",
    "America/New_York",
    "Europe/London",
    "Europe/Dublin",
    "Australia/Lord_Howe",
    "America/Santiago",
    "Asia/Kathmandu",
    "Africa/Casablanca",
    "Africa/Cairo",
    "America/Havana",
    "Antarctica/Troll",
    "Pacific/Apia",
];
const WHENS: [&str; 10] = [
    "30 2 * * *",
    "0 0 * * *",
    "10,40 0-3 * * 0",
    "*/30 1,2 * * 0,6",
    "15 */6 * * *",
    "59 23 28-31 * 5",
    "@weekly",
    "30 30 1 * * *",
    "17h",
    "0 0 29 2 *",
];

#[derive(Clone, Copy, Debug)]
enum Move {
    /// In minutes, as are the others.
    Run(u64),
    Restart,
    Away(u64),
    SetBack(u64),
    EndRun,
}

fn any_move() -> impl Strategy<Value = Move> {
    prop_oneof![
        4 => (1..60_000_u64).prop_map(Move::Run),
        2 => Just(Move::Restart),
        2 => (1..10_000_u64).prop_map(Move::Away),
        1 => (1..1440_u64).prop_map(Move::SetBack),
        2 => Just(Move::EndRun),
    ]
}

/// Gives the world at the end, and the preview that was to be had at its start.
fn simulate(when: &str, zone: &str, options: &str, has_slow_runs: bool, moves: &[Move]) -> (World, Vec<Time>) {
    let (start, minutes) = (time("2010-06-01T12:34:56.7Z"), |count| Duration::from_secs(count * 60));
    let (mut world, mut furthest) = (World::new(when, zone, options, start), start);
    world.has_slow_runs = has_slow_runs;
    world.run_for("2 days");
    for &next in moves {
        furthest = furthest.max(world.now);
        match next {
            Move::Run(count) => world.run_until(world.now.plus(minutes(count))),
            Move::Restart => world.find_it_is(world.now),
            Move::Away(count) => world.find_it_is(world.now.plus(minutes(count))),
            Move::SetBack(count) => world.find_it_is(furthest.minus(minutes(count)).min(world.now)),
            Move::EndRun if !world.live.is_empty() => world.end_run(State::Failed),
            Move::EndRun => {}
        }
    }
    world.run_until(furthest.max(world.now));
    while !world.live.is_empty() {
        world.end_run(State::Succeeded);
    }
    let timetable =
        Timetable { when: &world.schedule.when, zone: world.schedule.zone.as_ref().unwrap(), origin: start.into() };
    let end = world.now.minus(world.progress.delay(&world.schedule));
    let preview = timetable.after(start.into()).map(Time::from).take_while(|&time| time <= end).collect();
    (world, preview)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// About two years each.
    #[test]
    fn each_firing_happens_once_and_equals_the_preview(
        when in select(&WHENS[..]), zone in select(&ZONES[..]), jitter in select(&["", ":jitter 22h"][..]),
        moves in prop::collection::vec(any_move(), 60..120),
    ) {
        let (world, preview) = simulate(when, zone, &format!(":catch-up all {jitter}"), false, &moves);
        prop_assert_eq!(world.runs.iter().map(|run| run.0).collect::<Vec<_>>(), preview);
        let delay = world.progress.delay(&world.schedule);
        prop_assert!(world.lapses.is_empty() && world.runs.iter().all(|&(time, added)| added >= time.plus(delay)));
    }

    #[test]
    fn under_any_policy_no_time_runs_twice_and_each_is_accounted_for(
        when in select(&WHENS[..]), zone in select(&ZONES[..]), catch_up in select(CatchUp::ALL), overlap in select(Overlap::ALL),
        has_slow_runs in any::<bool>(), moves in prop::collection::vec(any_move(), 0..60),
    ) {
        let (world, preview) = simulate(when, zone, &format!(":catch-up {catch_up} :overlap {overlap}"), has_slow_runs, &moves);
        let run: BTreeSet<_> = world.runs.iter().map(|run| run.0).collect();
        prop_assert!(run.len() == world.runs.len() && run.iter().all(|time| preview.binary_search(time).is_ok()));
        for time in preview.iter().filter(|time| !run.contains(time)) {
            prop_assert!(world.lapses.iter().any(|lapse| (lapse.first..=lapse.last).contains(time)), "{} is lost", Timestamp::from(*time));
        }
    }
}
