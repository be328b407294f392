//! The life-cycle fold, under events in any order: repeated, stale, and absurd for the state.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use zzz_core::attempt::{Exit, Interruption, Outcome, Report};
use zzz_core::definition::{Definition, Handler, Limit};
use zzz_core::handover::{Destination, Handover, Route, Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::language::parse;
use zzz_core::life::{Decision, End, Epoch, Event, Generation, HISTORY, Life, Phase, Wait};
use zzz_core::load::{Bounds, Governor, Look, Strain};
use zzz_core::policy::GiveUp;
use zzz_core::signal::Signal;
use zzz_core::state::Stage;
use zzz_core::time::{Now, Steady, Time};

const OK: Outcome = Outcome::Exited(Exit::Code(0));
const FAILED: Outcome = Outcome::Exited(Exit::Code(1));
const KILLED: Outcome = Outcome::Exited(Exit::Signal(Signal(9)));
const TIMED_OUT: Outcome = Outcome::TimedOut(Duration::from_secs(1), Exit::Code(0));
const INTERRUPTED: Outcome = Outcome::Interrupted(Interruption::Restart);

fn job(options: &str) -> Definition {
    parse(format!("(run \"x\" {options})").as_bytes(), Path::new("/")).expect(options).remove(0)
}

fn ended(generation: Generation, outcome: Outcome) -> Event {
    Event::AttemptEnded(generation, Report::of(Time(0), outcome))
}

#[derive(Clone, Debug)]
enum Move {
    Plain(Event),
    /// About the latest start, or any earlier one. No outcome means void.
    Report(Option<Index>, Option<Outcome>),
    /// An event that has been delivered before.
    Repeat(Index),
    Pass(Duration),
}

fn strain() -> Strain {
    let (mut governor, bounds) = (Governor::default(), Bounds { min_free_memory: Some(1), ..Bounds::default() });
    governor.step(bounds, |_| 0, &Look { now: Steady(0), interval: Duration::ZERO, running: 0, yielded: 0 });
    governor.strain.expect("no memory is free")
}

fn any_move() -> impl Strategy<Value = Move> {
    use Event::*;
    let need = [None, Some(JobId(1)), Some(JobId(2))];
    let mut rare = vec![Cancel, Remove, Pause, Resume, Resume, Edit, Renice, Proceed, Retime, DependencyLost(JobId(1))];
    rare.extend([Yield(strain()), Yield(strain()), Misfit(String::new())]);
    rare.extend(need.map(Needs).into_iter().chain(need.map(|needs| Retry { needs })));
    let outcomes = vec![OK, FAILED, FAILED, KILLED, TIMED_OUT, INTERRUPTED, Outcome::Stopped(Exit::Code(0))];
    prop_oneof![
        5 => select(vec![Claimed(Epoch::default()), Due]).prop_map(Move::Plain),
        3 => select(rare).prop_map(Move::Plain),
        4 => (prop::option::weighted(0.3, any::<Index>()), prop::option::weighted(0.9, select(outcomes)))
            .prop_map(|(start, outcome)| Move::Report(start, outcome)),
        2 => any::<Index>().prop_map(Move::Repeat),
        2 => (0..5_u64).prop_map(|seconds| Move::Pass(Duration::from_secs(seconds))),
    ]
}

fn any_handover_event() -> impl Strategy<Value = Event> {
    let hold = (0..3_u128, select(&["a", "b"][..]), any::<bool>()).prop_map(|(waybill, ledger, stops)| {
        let to = Destination::Home { ledger: ledger.into(), route: Route::Via("".into()) };
        Event::Hold { handover: Handover { waybill: Waybill(waybill), to, there: None }.into(), stops }
    });
    let settlement = select(&[Settlement::Void, Settlement::Void, Settlement::Void, Settlement::Landed(JobId(1))][..]);
    prop_oneof![hold, (0..3_u128, settlement).prop_map(|(waybill, it)| Event::Settle(Waybill(waybill), it))]
}

fn any_job() -> impl Strategy<Value = Definition> {
    let choices = [
        &["", ":retry 1", ":retry 3", ":retry infinity"][..],
        &["", ":backoff 0", ":backoff (1 3 4)"],
        &["", "", ":retry-on (1 timeout)"],
        &["", "", ":give-up-after 10"],
        &["", "", r#":at "1970-01-01T00:00:07Z""#],
        &["", "", ":on-interrupt stop", ":on-interrupt rerun"],
    ];
    choices.map(select).prop_map(|options| job(&(options.join(" ") + r#" :on-failure (sh "f") :on-success (sh "s")"#)))
}

/// What the world outside the fold has been told to do.
#[derive(Default)]
struct World {
    starts: Vec<Generation>,
    running: Option<Generation>,
    attempts: BTreeSet<u32>,
    failures_this_round: u32,
    handled_this_round: bool,
    stop_asked: bool,
    was_hurried: bool,
    not_before: Steady,
}

impl World {
    fn observe(&mut self, job: &Definition, life: &Life, event: &Event, decisions: &[Decision], now: Now) {
        match event {
            Event::AttemptEnded(of, _) | Event::AttemptVoid(of, _) => assert_eq!(self.running.take(), Some(*of)),
            Event::Retry { .. } if life.round.is_none() => {
                (self.failures_this_round, self.handled_this_round, self.stop_asked) = (0, false, false);
            }
            Event::Cancel | Event::Remove => self.stop_asked = true,
            _ => {}
        }
        match event {
            Event::AttemptVoid(..) => assert!(self.attempts.remove(&(life.attempts + 1)), "a void start costs nothing"),
            Event::Retry { .. } | Event::Needs(_) | Event::Retime => self.not_before = Steady(0),
            _ => {}
        }
        self.was_hurried |= matches!(event, Event::Retry { .. });
        let outcome = if let Event::AttemptEnded(_, report) = event { Some(&report.outcome) } else { None };
        let is_unseen = matches!(outcome, Some(Outcome::Interrupted(_) | Outcome::Stopped(_)));
        for decision in decisions {
            match *decision {
                Decision::Start { attempt } => {
                    assert_eq!(self.running.replace(life.generation), None, "two attempts overlap");
                    assert!(self.attempts.insert(attempt), "an attempt started twice");
                    assert!(!self.stop_asked && now.steady >= self.not_before);
                    assert!(
                        self.was_hurried || job.not_before().is_none_or(|time| time <= now.wall),
                        "it started early"
                    );
                    self.starts.push(life.generation);
                }
                Decision::Again { after } => {
                    self.not_before = now.steady.plus(after);
                    self.failures_this_round += u32::from(!is_unseen);
                    assert!(job.policy.retries().finite().is_none_or(|retries| self.failures_this_round <= retries));
                }
                Decision::End(end) => {
                    assert_eq!(self.running, None, "it ended with processes");
                    assert_eq!(end == End::Succeeded, outcome == Some(&OK));
                    assert!(!matches!(end, End::Failed(_)) || !is_unseen, "an interruption was taken for a failure");
                    self.not_before = Steady(0);
                }
                Decision::Run(handler) => {
                    assert!(!std::mem::replace(&mut self.handled_this_round, true), "a handler ran twice");
                    assert_eq!(handler == Handler::OnSuccess, life.stage() == Stage::Succeeded);
                    assert_ne!(life.stage(), Stage::Cancelled);
                }
                Decision::Forget => assert_eq!(self.running, None, "it was removed with processes"),
                _ => {}
            }
        }
        assert_eq!(self.running.is_some(), Stage::WITH_PROCESSES.contains(&life.stage()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_events_breaks_a_promise(job in any_job(), moves in prop::collection::vec(any_move(), 0..120)) {
        let (mut life, mut world, mut now) = (Life::new(Wait::first(&job, None, Time(0))), World::default(), Now::default());
        let mut delivered: Vec<Event> = Vec::new();
        for next in moves {
            let event = match next {
                Move::Plain(event) => event,
                Move::Repeat(which) if !delivered.is_empty() => which.get(&delivered).clone(),
                Move::Report(which, outcome) if let Some(&latest) = world.starts.last() => {
                    let start = which.map_or(latest, |which| *which.get(&world.starts));
                    outcome.map_or(Event::AttemptVoid(start, String::new()), |outcome| ended(start, outcome))
                }
                Move::Pass(time) => {
                    (now.steady, now.wall) = (now.steady.plus(time), now.wall.plus(time));
                    continue;
                }
                Move::Repeat(_) | Move::Report(..) => continue,
            };
            let before = life.clone();
            let decisions = life.step(&job, &event, now);
            prop_assert!(!decisions.is_empty() && life.history.len() <= HISTORY);
            if matches!(event, Event::AttemptEnded(of, _) | Event::AttemptVoid(of, _) if world.running != Some(of)) {
                prop_assert_eq!(&decisions, &[Decision::Stale]);
            }
            if decisions.iter().all(|decision| decision.changes_nothing()) {
                prop_assert_eq!(&life, &before);
            } else {
                prop_assert_eq!(life.generation.0, before.generation.0 + 1);
                world.observe(&job, &life, &event, &decisions, now);
            }
            if decisions.contains(&Decision::Forget) {
                return Ok(());
            }
            // Delivered twice in a row, any event but these has the effect of one.
            if !matches!(event, Event::Edit | Event::Renice | Event::Retime | Event::Retry { .. }) {
                let mut again = life.clone();
                again.step(&job, &event, now);
                prop_assert_eq!(&again, &life);
            }
            delivered.push(event);
        }

        // Wherever it has got to, a cancel and its keeper's answer end it.
        life.step(&job, &Event::Cancel, now);
        if let Some(start) = world.running {
            life.step(&job, &ended(start, Outcome::Stopped(Exit::Code(0))), now);
        }
        prop_assert!(life.stage().has_ended());
    }

    #[test]
    fn a_job_that_may_be_elsewhere_never_starts(
        job in any_job(),
        moves in prop::collection::vec((any_move(), prop::option::weighted(0.2, any_handover_event())), 0..120),
    ) {
        let (mut life, mut running, mut out) = (Life::new(Wait::Slot), None, None);
        for (next, instead) in moves {
            let event = match (instead, next, running) {
                (Some(event), ..) | (_, Move::Plain(event), _) => event,
                (_, Move::Report(_, outcome), Some(start)) => {
                    running = None;
                    outcome.map_or(Event::AttemptVoid(start, String::new()), |outcome| ended(start, outcome))
                }
                _ => continue,
            };
            let decisions = life.step(&job, &event, Now::default());
            if decisions.contains(&Decision::Forget) {
                prop_assert!(out.is_none() || life.stage() == Stage::Moved, "it was removed in a hand-over");
                return Ok(());
            } else if decisions.iter().any(|decision| matches!(decision, Decision::Start { .. })) {
                running = Some(life.generation);
            }
            // `out` is the waybill that a recipient could land.
            match (&event, life.stage()) {
                (Event::Settle(waybill, Settlement::Void), stage) if out == Some(*waybill) && stage != Stage::Moved => out = None,
                (_, Stage::Held) => out = out.or(life.handover.as_ref().map(|it| it.waybill)),
                _ => {}
            }
            let is_away = matches!(life.stage(), Stage::Held | Stage::Moved);
            prop_assert_eq!(out, life.handover.as_ref().filter(|_| is_away).map(|it| it.waybill));
            prop_assert!(is_away == out.is_some() && !(is_away && running.is_some()));
            prop_assert!(life.handover.is_none() || is_away || running.is_some());
        }
    }
}

/// Runs a job through these outcomes, and gives the pauses between them in seconds, and its end.
fn play(options: &str, outcomes: &[Outcome]) -> (Vec<u64>, Option<End>) {
    let (job, mut life, mut now) = (job(options), Life::new(Wait::Slot), Now::default());
    let mut pauses = Vec::new();
    for outcome in outcomes {
        assert!(matches!(life.step(&job, &Event::Claimed(Epoch::default()), now)[..], [Decision::Start { .. }]));
        life.step(&job, &ended(life.generation, outcome.clone()), now);
        match life.phase {
            Phase::Ended { end, .. } => return (pauses, Some(end)),
            Phase::Waiting { wait: Wait::Backoff(due), .. } => {
                pauses.push(due.since(now.steady).as_secs());
                // The wall clock has no say in it.
                let early = Now { wall: Time(i64::MAX), steady: Steady(due.0 - 1) };
                assert_eq!(life.step(&job, &Event::Due, early), [Decision::Stale]);
                now.steady = due;
                life.step(&job, &Event::Due, now);
            }
            _ => pauses.push(0),
        }
    }
    (pauses, None)
}

#[test]
fn the_policy_is_as_the_manual_says() {
    use GiveUp::*;
    let check = |options, outcomes: &[Outcome], pauses: &[u64], end| {
        assert_eq!(play(options, outcomes), (pauses.to_vec(), Some(end)), "{options}");
    };
    check("", &[FAILED], &[], End::Failed(NoRetries));
    check(":ok-exit 1", &[FAILED], &[], End::Succeeded);
    check("", &[TIMED_OUT], &[], End::Failed(NoRetries));
    check(":retry 3", &[FAILED, KILLED, TIMED_OUT, FAILED], &[1, 2, 4], End::Failed(RetriesSpent));
    check(":retry 9 :backoff (2 3 10)", &[FAILED, FAILED, FAILED, OK], &[2, 6, 10], End::Succeeded);
    check(":retry 9 :retry-on (timeout 1)", &[TIMED_OUT, FAILED, KILLED], &[1, 2], End::Failed(NotRetryable));
    check(":give-up-after 5", &[FAILED, FAILED, FAILED], &[1, 2], End::Failed(OutOfTime));
    check("", &[INTERRUPTED], &[], End::Interrupted(NoRetries));
    check(":retry 1 :retry-on 7", &[INTERRUPTED, INTERRUPTED], &[0], End::Interrupted(RetriesSpent));
    check(":retry 1 :on-interrupt stop", &[INTERRUPTED], &[], End::Interrupted(ToldToStop));
    check(":on-interrupt rerun", &[INTERRUPTED, INTERRUPTED, INTERRUPTED, FAILED], &[0, 1, 2], End::Failed(NoRetries));
}

#[test]
fn endless_retries_neither_overflow_nor_grow() {
    assert_eq!(job(":retry infinity").policy.retries(), Limit::Infinity);
    let (pauses, end) = play(":retry infinity :backoff (1 1000 60)", &vec![FAILED; 2000]);
    assert_eq!((pauses[1999], end), (60, None));
}
