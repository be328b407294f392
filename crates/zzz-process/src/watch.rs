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
    /// Counts from when it is ready.
    pub keep_alive: Option<Duration>,
    pub stop_signal: i32,
    /// The others get the stop signal only once the main process has gone.
    pub asks_main_first: bool,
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
    Ready,
    Alive,
    /// It promises a keep-alive this often from now on; with zero, no more.
    AliveEvery(Duration),
    /// It asks for at least this much more time for what it is doing.
    Extend(Duration),
    /// Its probes, or it itself, have found it unwell.
    Unwell,
    Tick,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Freeze,
    Thaw,
    /// And thaw, so that it is heard.
    Signal(i32),
    SignalMain(i32),
    Kill,
}

/// Why the tree is being stopped. The first reason stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Leftovers,
    Timeout(Duration),
    NotReady(Duration),
    Silent(Duration),
    Unwell,
    Request,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running,
    Frozen { since: Duration },
    Stopping { cause: Cause, kill_at: Option<Duration>, pause: Duration, has_asked_all: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct Watch {
    rules: Rules,
    state: State,
    is_ready: bool,
    timeout_at: Option<Duration>,
    /// When it must have become ready or, once it is, have sent a keep-alive.
    word_by: Option<Duration>,
}

impl Watch {
    pub fn new(rules: Rules) -> Self {
        Self { rules, state: State::Running, is_ready: false, timeout_at: rules.timeout, word_by: rules.start_timeout }
    }

    /// When the next [`Event::Tick`] matters.
    pub fn deadline(&self) -> Option<Duration> {
        match self.state {
            State::Running => self.timeout_at.into_iter().chain(self.word_by).min(),
            State::Frozen { .. } => None,
            State::Stopping { kill_at, .. } => kill_at,
        }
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
        let (state, action) = match (self.state, event) {
            (Stopping { cause, kill_at, pause, .. }, Event::Tick) if is_due(kill_at) => kill(cause, pause, now),
            (_, Event::Want(Intent::Kill)) => kill(self.cause().unwrap_or(Cause::Request), FIRST_KILL_PAUSE, now),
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
            (_, Event::Unwell) => self.stop(Cause::Unwell, now),
            (_, Event::Orphaned) if !self.rules.wait_for_leftovers => self.stop(Cause::Leftovers, now),
            (Running, Event::Tick) if is_due(self.timeout_at) => self.stop(Cause::Timeout(self.rules.timeout?), now),
            (Running, Event::Tick) if is_due(self.word_by) => match self.is_ready {
                true => self.stop(Cause::Silent(self.rules.keep_alive?), now),
                false => self.stop(Cause::NotReady(self.word_by?), now),
            },
            (Running, Event::Want(Intent::Freeze)) => (Frozen { since: now }, Action::Freeze),
            (Frozen { since }, Event::Want(Intent::Run)) => {
                [&mut self.timeout_at, &mut self.word_by].into_iter().flatten().for_each(|at| *at += now - since);
                (Running, Action::Thaw)
            }
            (Running | Frozen { .. }, _) => {
                self.hear(event, now);
                return None;
            }
        };
        self.state = state;
        Some(action)
    }

    /// What the program says of itself only moves deadlines.
    fn hear(&mut self, event: Event, now: Duration) {
        match event {
            Event::Ready => self.is_ready = true,
            Event::AliveEvery(interval) => self.rules.keep_alive = Some(interval).filter(|it| !it.is_zero()),
            Event::Alive => {}
            Event::Extend(more) => return self.word_by = self.word_by.map(|at| at.max(now + more)),
            _ => return,
        }
        if self.is_ready {
            self.word_by = self.rules.keep_alive.map(|interval| now + interval);
        }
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
        keep_alive: None,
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
    fn keep_alives_are_due_only_once_it_is_ready_and_not_while_it_is_frozen() {
        let seconds = Duration::from_secs;
        let rules = Rules { timeout: None, start_timeout: Some(seconds(5)), keep_alive: Some(seconds(2)), ..RULES };
        let late = [(1, Alive, None), (4, Extend(seconds(3)), None), (6, Tick, None), (7, Tick, Some(Signal(15)))];
        assert_eq!(check(rules, &late), Some(Cause::NotReady(seconds(7))));
        let script = [
            (4, Ready, None),
            (5, Alive, None),
            (6, Want(Intent::Freeze), Some(Freeze)),
            (16, Want(Intent::Run), Some(Thaw)),
            (16, Tick, None),
            (16, AliveEvery(seconds(9)), None),
            (24, Tick, None),
            (25, Tick, Some(Signal(15))),
        ];
        assert_eq!(check(rules, &script), Some(Cause::Silent(seconds(9))));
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
    fn leftovers_are_stopped_or_awaited_within_the_timeout() {
        assert_eq!(check(RULES, &[(1, Orphaned, Some(Signal(15)))]), Some(Cause::Leftovers));
        check(Rules { wait_for_leftovers: true, ..RULES }, &[(1, Orphaned, None), (10, Tick, Some(Signal(15)))]);
    }
}
