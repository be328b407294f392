//! The robustifier's verdicts on a running attempt, as a pure fold: when to freeze it, ask it to stop, or kill it.
//!
//! Time is passed in, as the distance from the attempt's start on a monotonic clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Killing is repeated, in case a process was born as the others died; ever more slowly, in case one cannot be killed.
const FIRST_KILL_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_KILL_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub timeout: Option<Duration>,
    pub stop_signal: i32,
    /// None waits for ever.
    pub grace: Option<Duration>,
    pub wait_for_leftovers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    Run,
    Freeze,
    Stop,
    /// Stop, and call it an interruption: the work is still wanted.
    ShutDown,
    /// Stop, with no grace or no more of it.
    Kill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Want(Intent),
    /// The main process has exited, and others remain.
    Orphaned,
    Tick,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Freeze,
    Thaw,
    /// And thaw, so that it is heard.
    Signal(i32),
    Kill,
}

/// Why the tree is being stopped. The first reason stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Leftovers,
    Timeout(Duration),
    Request,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running { timeout_at: Option<Duration> },
    Frozen { time_left: Option<Duration> },
    Stopping { cause: Cause, kill_at: Option<Duration>, pause: Duration },
}

#[derive(Clone, Copy, Debug)]
pub struct Watch {
    rules: Rules,
    state: State,
}

impl Watch {
    pub fn new(rules: Rules) -> Self {
        Self { rules, state: State::Running { timeout_at: rules.timeout } }
    }

    /// When the next [`Event::Tick`] matters.
    pub fn deadline(&self) -> Option<Duration> {
        match self.state {
            State::Running { timeout_at } => timeout_at,
            State::Frozen { .. } => None,
            State::Stopping { kill_at, .. } => kill_at,
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        match self.state {
            State::Stopping { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub fn step(&mut self, event: Event, now: Duration) -> Option<Action> {
        use State::{Frozen, Running, Stopping};
        let (state, action) = match (self.state, event) {
            (Stopping { cause, kill_at: Some(at), pause }, Event::Tick) if at <= now => kill(cause, pause, now),
            (_, Event::Want(Intent::Kill)) => kill(self.cause().unwrap_or(Cause::Request), FIRST_KILL_PAUSE, now),
            (Stopping { .. }, _) => return None,
            (_, Event::Want(Intent::Stop)) => self.stop(Cause::Request, now),
            (_, Event::Want(Intent::ShutDown)) => self.stop(Cause::Shutdown, now),
            (_, Event::Orphaned) if !self.rules.wait_for_leftovers => self.stop(Cause::Leftovers, now),
            (Running { timeout_at: Some(at) }, Event::Tick) if at <= now => {
                self.stop(Cause::Timeout(self.rules.timeout?), now)
            }
            (Running { timeout_at }, Event::Want(Intent::Freeze)) => {
                (Frozen { time_left: timeout_at.map(|at| at.saturating_sub(now)) }, Action::Freeze)
            }
            (Frozen { time_left }, Event::Want(Intent::Run)) => {
                (Running { timeout_at: time_left.map(|left| now + left) }, Action::Thaw)
            }
            (Running { .. } | Frozen { .. }, _) => return None,
        };
        self.state = state;
        Some(action)
    }

    fn stop(&self, cause: Cause, now: Duration) -> (State, Action) {
        if self.rules.grace == Some(Duration::ZERO) {
            return kill(cause, FIRST_KILL_PAUSE, now);
        }
        let kill_at = self.rules.grace.map(|grace| now + grace);
        (State::Stopping { cause, kill_at, pause: FIRST_KILL_PAUSE }, Action::Signal(self.rules.stop_signal))
    }
}

fn kill(cause: Cause, pause: Duration, now: Duration) -> (State, Action) {
    (State::Stopping { cause, kill_at: Some(now + pause), pause: (pause * 2).min(LONGEST_KILL_PAUSE) }, Action::Kill)
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::Event::*;
    use super::*;

    const RULES: Rules = Rules {
        timeout: Some(Duration::from_secs(10)),
        stop_signal: 15,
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
    fn leftovers_are_stopped_or_awaited_within_the_timeout() {
        assert_eq!(check(RULES, &[(1, Orphaned, Some(Signal(15)))]), Some(Cause::Leftovers));
        check(Rules { wait_for_leftovers: true, ..RULES }, &[(1, Orphaned, None), (10, Tick, Some(Signal(15)))]);
    }
}
