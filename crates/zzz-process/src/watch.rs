//! The robustifier's verdicts on a running attempt, as a pure fold: when to freeze it, ask it to stop, or kill it.
//!
//! Time is passed in, as the distance from the attempt's start on a monotonic clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Killing is repeated, in case a process was born as the others died; ever more slowly, in case one cannot be killed.
const FIRST_KILL_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_KILL_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub timeout: Option<Duration>,
    pub start_timeout: Option<Duration>,
    pub stop_signal: i32,
    /// The others get the stop signal only once the main process has gone.
    pub asks_main_first: bool,
    /// None waits for ever.
    pub grace: Option<Duration>,
    pub wait_for_leftovers: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    #[default]
    Run,
    Freeze,
    /// Freeze, but only for as long as there is a daemon to say when to go on.
    Yield,
    Stop,
    /// Stop, and call it an interruption: the work is still wanted.
    ShutDown,
    /// Stop, with no grace or no more of it.
    Kill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Want(Intent),
    /// The main process has exited, and others remain.
    Orphaned,
    Ready,
    /// It asks for at least this much more time to start or to stop.
    Extend(Duration),
    /// Of a check that is to stop it.
    Breach,
    /// Its node's lease is about to end, or for all that the keeper knows, has.
    Fence {
        is_final: bool,
    },
    Tick,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Freeze,
    Thaw,
    /// And thaw, so that it is heard.
    Signal(i32),
    SignalMain(i32),
    Kill,
}

/// Why the tree is being stopped. The first reason stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Leftovers,
    Timeout(Duration),
    NotReady(Duration),
    Breach,
    Request,
    Shutdown,
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running,
    Frozen { since: Duration },
    Stopping { cause: Cause, kill_at: Option<Duration>, pause: Duration, has_asked_all: bool },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Watch {
    rules: Rules,
    state: State,
    is_ready: bool,
    /// In running time. None once it is ready.
    ready_by: Option<Duration>,
    /// Before the present freeze, if there is one.
    frozen_for: Duration,
}

impl Watch {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            state: State::Running,
            is_ready: false,
            ready_by: rules.start_timeout,
            frozen_for: Duration::ZERO,
        }
    }

    /// When the next [`Event::Tick`] matters.
    pub fn deadline(&self) -> Option<Duration> {
        match self.state {
            State::Running => self.rules.timeout.into_iter().chain(self.ready_by).min().map(|at| at + self.frozen_for),
            State::Frozen { .. } => None,
            State::Stopping { kill_at, .. } => kill_at,
        }
    }

    /// How long it has run, without the time that it was frozen. None while it is frozen or being stopped.
    pub fn running_time(&self, now: Duration) -> Option<Duration> {
        (self.state == State::Running).then(|| now - self.frozen_for)
    }

    /// The same, standing still while it is frozen.
    pub fn clock(&self, now: Duration) -> Duration {
        (if let State::Frozen { since } = self.state { since } else { now }) - self.frozen_for
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    pub fn cause(&self) -> Option<Cause> {
        match self.state {
            State::Stopping { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub fn step(&mut self, event: Event, now: Duration) -> Option<Action> {
        use State::{Frozen, Running, Stopping};
        let is_due = |deadline: Option<Duration>| deadline.is_some_and(|at| at <= now);
        let clock = self.clock(now);
        let has_run_for = |limit: Option<Duration>| limit.filter(|&limit| limit <= clock);
        let (state, action) = match (self.state, event) {
            (Stopping { cause, kill_at, pause, .. }, Event::Tick) if is_due(kill_at) => kill(cause, pause, now),
            (_, Event::Want(Intent::Kill)) => kill(self.cause().unwrap_or(Cause::Request), FIRST_KILL_PAUSE, now),
            (Stopping { pause, .. }, Event::Fence { .. }) if pause > FIRST_KILL_PAUSE => return None,
            (_, Event::Fence { is_final: true }) => kill(self.cause().unwrap_or(Cause::Fence), FIRST_KILL_PAUSE, now),
            (Stopping { cause, kill_at, pause, has_asked_all: false }, Event::Orphaned) => {
                (Stopping { cause, kill_at, pause, has_asked_all: true }, Action::Signal(self.rules.stop_signal))
            }
            (
                Stopping { cause, kill_at: Some(at), pause: pause @ FIRST_KILL_PAUSE, has_asked_all },
                Event::Extend(more),
            ) => {
                self.state = Stopping { cause, kill_at: Some(at.max(now + more)), pause, has_asked_all };
                return None;
            }
            (Stopping { .. }, _) => return None,
            (_, Event::Want(Intent::Stop)) => self.stop(Cause::Request, now),
            (_, Event::Want(Intent::ShutDown)) => self.stop(Cause::Shutdown, now),
            (_, Event::Fence { .. }) => self.stop(Cause::Fence, now),
            (_, Event::Breach) => self.stop(Cause::Breach, now),
            (_, Event::Orphaned) if !self.rules.wait_for_leftovers => self.stop(Cause::Leftovers, now),
            (Running, Event::Tick) if let Some(limit) = has_run_for(self.rules.timeout) => {
                self.stop(Cause::Timeout(limit), now)
            }
            (Running, Event::Tick) if let Some(limit) = has_run_for(self.ready_by) => {
                self.stop(Cause::NotReady(limit), now)
            }
            (Running, Event::Want(Intent::Freeze | Intent::Yield)) => (Frozen { since: now }, Action::Freeze),
            (Frozen { since }, Event::Want(Intent::Run)) => {
                self.frozen_for += now - since;
                (Running, Action::Thaw)
            }
            (Running | Frozen { .. }, _) => {
                match event {
                    Event::Ready => (self.is_ready, self.ready_by) = (true, None),
                    Event::Extend(more) => self.ready_by = self.ready_by.map(|at| at.max(clock + more)),
                    _ => {}
                }
                return None;
            }
        };
        self.state = state;
        Some(action)
    }

    fn stop(&self, cause: Cause, now: Duration) -> (State, Action) {
        let Rules { grace, stop_signal, asks_main_first, .. } = self.rules;
        if grace == Some(Duration::ZERO) {
            return kill(cause, FIRST_KILL_PAUSE, now);
        }
        let (kill_at, has_asked_all) = (grace.map(|grace| now + grace), !asks_main_first || cause == Cause::Leftovers);
        let action = if has_asked_all { Action::Signal(stop_signal) } else { Action::SignalMain(stop_signal) };
        (State::Stopping { cause, kill_at, pause: FIRST_KILL_PAUSE, has_asked_all }, action)
    }
}

fn kill(cause: Cause, pause: Duration, now: Duration) -> (State, Action) {
    let (kill_at, pause) = (Some(now + pause), (pause * 2).min(LONGEST_KILL_PAUSE));
    (State::Stopping { cause, kill_at, pause, has_asked_all: true }, Action::Kill)
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::Event::*;
    use super::*;

    const RULES: Rules = Rules {
        timeout: Some(Duration::from_secs(10)),
        start_timeout: None,
        stop_signal: 15,
        asks_main_first: false,
        grace: Some(Duration::from_secs(5)),
        wait_for_leftovers: false,
    };

    fn check(rules: Rules, script: &[(u64, Event, Option<Action>)]) -> Option<Cause> {
        let mut watch = Watch::new(rules);
        for &(second, event, expected) in script {
            assert_eq!(watch.step(event, Duration::from_secs(second)), expected, "{event:?} at {second}s");
        }
        watch.cause()
    }

    #[test]
    fn a_timeout_asks_then_kills_until_it_is_done() {
        let script = [
            (9, Tick, None),
            (10, Tick, Some(Signal(15))),
            (11, Want(Intent::Stop), None),
            (12, Want(Intent::Freeze), None),
            (14, Tick, None),
            (15, Tick, Some(Kill)),
            (16, Tick, Some(Kill)),
        ];
        assert_eq!(check(RULES, &script), Some(Cause::Timeout(Duration::from_secs(10))));
    }

    #[test]
    fn frozen_time_does_not_count() {
        let script = [
            (4, Want(Intent::Freeze), Some(Freeze)),
            (50, Want(Intent::Freeze), None),
            (60, Tick, None),
            (100, Want(Intent::Run), Some(Thaw)),
            (105, Tick, None),
            (106, Tick, Some(Signal(15))),
        ];
        check(RULES, &script);
    }

    #[test]
    fn a_start_timeout_can_be_extended_and_ends_with_readiness() {
        let seconds = Duration::from_secs;
        let rules = Rules { timeout: None, start_timeout: Some(seconds(5)), ..RULES };
        let late = [
            (4, Extend(seconds(3)), None),
            (5, Want(Intent::Yield), Some(Freeze)),
            (15, Want(Intent::Run), Some(Thaw)),
            (16, Tick, None),
            (17, Tick, Some(Signal(15))),
        ];
        assert_eq!(check(rules, &late), Some(Cause::NotReady(seconds(7))));
        assert_eq!(
            check(rules, &[(4, Ready, None), (99, Tick, None), (100, Breach, Some(Signal(15)))]),
            Some(Cause::Breach)
        );
    }

    #[test]
    fn the_main_process_can_be_asked_first_within_the_same_grace() {
        let script = [
            (1, Want(Intent::Stop), Some(SignalMain(15))),
            (2, Orphaned, Some(Signal(15))),
            (3, Orphaned, None),
            (6, Tick, Some(Kill)),
        ];
        assert_eq!(check(Rules { asks_main_first: true, ..RULES }, &script), Some(Cause::Request));
    }

    #[test]
    fn a_grace_can_be_extended_until_the_first_kill() {
        let more = Extend(Duration::from_secs(10));
        let script = [
            (0, Want(Intent::Stop), Some(Signal(15))),
            (4, more, None),
            (13, Tick, None),
            (14, Tick, Some(Kill)),
            (14, more, None),
            (15, Tick, Some(Kill)),
        ];
        check(RULES, &script);
    }

    #[test]
    fn grace_can_be_none_or_endless() {
        check(Rules { grace: Some(Duration::ZERO), ..RULES }, &[(1, Want(Intent::Stop), Some(Kill))]);
        check(Rules { grace: None, ..RULES }, &[(1, Want(Intent::Stop), Some(Signal(15))), (1 << 30, Tick, None)]);
    }

    #[test]
    fn a_kill_ends_any_grace_and_keeps_the_first_cause() {
        let script = [(10, Tick, Some(Signal(15))), (11, Want(Intent::Kill), Some(Kill)), (12, Tick, Some(Kill))];
        assert_eq!(check(Rules { grace: None, ..RULES }, &script), Some(Cause::Timeout(Duration::from_secs(10))));
    }

    #[test]
    fn the_end_of_a_lease_cuts_any_grace_short() {
        let (rules, [near, over]) = (Rules { grace: None, ..RULES }, [false, true].map(|is_final| Fence { is_final }));
        let script = [(1, near, Some(Signal(15))), (2, near, None), (3, over, Some(Kill)), (3, over, None)];
        assert_eq!(check(rules, &script), Some(Cause::Fence));
        check(rules, &[(1, Want(Intent::Stop), Some(Signal(15))), (2, over, Some(Kill))]);
        check(rules, &[(1, Want(Intent::Freeze), Some(Freeze)), (2, over, Some(Kill))]);
    }

    #[test]
    fn leftovers_are_stopped_or_awaited_within_the_timeout() {
        assert_eq!(check(RULES, &[(1, Orphaned, Some(Signal(15)))]), Some(Cause::Leftovers));
        check(Rules { wait_for_leftovers: true, ..RULES }, &[(1, Orphaned, None), (10, Tick, Some(Signal(15)))]);
    }
}
