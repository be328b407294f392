//! How a service or a supervisor stands, and why, from what is on record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::declaration::Ready;
use zzz_core::monitor::Probe;
use zzz_core::time::{Now, Steady, Time};
use zzz_core::units::{About, Exactly};
use zzz_core::words::{counted, spelt};
use zzz_supervisor::Phase;

use crate::notes;
use crate::plan::Member;
use crate::record::Life;
use crate::services::{Obstacle, Services};
use crate::turn::Hand;
use crate::unit::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ServiceState")]
pub enum State {
    /// For its turn.
    Waiting,
    Starting,
    /// Ready.
    Running,
    Stopping,
    /// Until its next start; for a supervisor, also its cool-down.
    BackingOff,
    /// By hand, or with its supervisor, or never started.
    Stopped,
    Finished,
    Failed,
}

spelt!(State {
    Waiting => "waiting",
    Starting => "starting",
    Running => "running",
    Stopping => "stopping",
    BackingOff => "backing-off",
    Stopped => "stopped",
    Finished => "finished",
    Failed => "failed",
});

#[derive(Debug)]
pub struct Standing {
    pub state: State,
    /// For a service that is up, when it was started; otherwise when it came to this state.
    pub since: Option<Time>,
    pub restarts: u64,
    /// It is running, or is a set-up step that has succeeded.
    pub is_ready: bool,
    /// It is down, and nobody has asked for or promised otherwise.
    pub is_excused: bool,
    /// It is a singleton, and another node's to run.
    pub is_standing_by: bool,
    pub why: String,
}

impl Unit {
    pub fn life(&self, member: &Member) -> Option<&Life> {
        self.record.lives.get(&member.name)
    }

    /// The member, and all under it.
    pub(crate) fn family<'a>(&'a self, top: &'a Member) -> impl Iterator<Item = &'a Member> {
        let under = self.plan.members.iter().filter(move |member| top.service().is_none() && member.is_under(top));
        std::iter::once(top).chain(under)
    }

    pub fn state(&self, member: &Member) -> State {
        let Some(standing) = self.standing_of(member) else {
            return if self.holder(member).is_some() { State::Stopped } else { State::Waiting };
        };
        match standing.phase {
            Phase::Starting => State::Starting,
            Phase::Running => State::Running,
            Phase::Stopping | Phase::Killing => State::Stopping,
            Phase::BackingOff | Phase::CoolingDown => State::BackingOff,
            Phase::Finished if standing.last_exit.is_some_and(|exit| exit.fault().is_some()) => State::Failed,
            Phase::Finished => State::Finished,
            Phase::Waiting => State::Waiting,
            // Until its unit takes a new shape.
            Phase::Held if self.holder(member).is_none() => State::Waiting,
            _ => match self.parent(member).map(|parent| self.state(parent)) {
                Some(State::Waiting | State::BackingOff) if standing.phase != Phase::Held => State::Waiting,
                _ => State::Stopped,
            },
        }
    }

    fn parent(&self, member: &Member) -> Option<&Member> {
        self.plan.member(member.parent.as_ref()?)
    }

    /// Whichever is held down, of the member and those above it.
    fn holder<'a>(&'a self, member: &'a Member) -> Option<&'a Member> {
        std::iter::successors(Some(member), |member| self.parent(member))
            .find(|it| self.record.is_held(&it.name, &it.child))
    }

    fn is_stopped_by_hand(&self, member: &Member) -> bool {
        self.life(member).is_some_and(|life| life.hand == Some(Hand::Stop))
    }
}

impl Services {
    /// `trouble` is why its latest probe failed, which only its keeper knows.
    pub fn standing(&self, unit: &Unit, member: &Member, trouble: Option<&str>, now: Now) -> Standing {
        let (state, in_fold, life) = (unit.state(member), unit.standing_of(member), unit.life(member));
        let lasted = in_fold.as_ref().map(|it| now.steady.since(Steady::default().plus(it.since)));
        let entered = lasted.map(|lasted| Time(now.wall.0 - lasted.as_micros() as i64));
        let since = life.and_then(|life| life.run.as_ref()).map(|run| run.started).or(entered);
        let age = About(since.map(|since| now.wall.since(since)).unwrap_or_default());
        let last = match member.service() {
            Some(_) => life.and_then(|life| life.last.as_ref()).map(|last| last.report.to_string()),
            None => in_fold.as_ref().and_then(|it| it.last_exit.as_ref()?.fault()).map(notes::fault),
        };
        let with_last =
            |text: String, lead: &str| last.iter().fold(text, |text, last| format!("{text}{lead} it {last}"));
        let (name, restarts) = (&member.name, in_fold.as_ref().map_or(0, |it| it.restarts));
        let trouble = trouble.map(|trouble| format!(" ({trouble})"));
        let why = match state {
            State::Waiting => self.why_waiting(unit, member),
            State::Starting => {
                let awaited =
                    format!("starting for {age}, and waiting {}{}", awaited(unit, member), trouble.unwrap_or_default());
                with_last(awaited, "; before this,")
            }
            State::Running => {
                let health = trouble.map(|trouble| format!(", but unhealthy{trouble}")).unwrap_or_default();
                let restarts =
                    if restarts > 0 { format!(", after {}", counted(restarts, "restart")) } else { String::new() };
                with_last(format!("running for {age}{restarts}{health}"), "; before this,")
            }
            State::Stopping => format!(
                "told to stop, and waiting for its processes to be gone; `zzz service signal {name} KILL` hurries"
            ),
            State::BackingOff => {
                let wait = in_fold.and_then(|it| it.until).map(|until| Steady::default().plus(until).since(now.steady));
                let failures = life.map(|life| life.failures).filter(|&failures| failures > 1);
                let failures = failures.map(|count| format!(", after {count} failures in a row")).unwrap_or_default();
                with_last(format!("restarting in {}{failures}", About(wait.unwrap_or_default())), ":")
            }
            State::Stopped => match (unit.holder(member), unit.parent(member)) {
                (Some(holder), _) => {
                    let how = if unit.is_stopped_by_hand(holder) { "stopped by hand" } else { "not started by itself" };
                    let whose = if holder.name == *name {
                        String::new()
                    } else {
                        format!("its supervisor {} is ", holder.name)
                    };
                    format!("{whose}{how}; `zzz service start {}` starts it", holder.name)
                }
                (None, Some(parent)) => with_last(format!("down with its supervisor {}", parent.name), ";"),
                (None, None) => "stopped, as everything is being".into(),
            },
            State::Finished => with_last("finished".into(), ":"),
            State::Failed => format!(
                "{}; `zzz service start {name}` tries again",
                with_last("failed, and is not restarted".into(), ":")
            ),
        };
        let is_ready = state == State::Running || state == State::Finished && member.child.is_set_up_step();
        let is_done = |member: &Member| unit.state(member) == State::Finished;
        let is_excused = std::iter::successors(Some(member), |member| unit.parent(member)).any(is_done)
            || state == State::Stopped && unit.holder(member).is_some_and(|holder| !unit.is_stopped_by_hand(holder));
        let is_standing_by = state == State::Waiting && self.barred().contains(&unit.record.name);
        Standing { state, since, restarts, is_ready, is_excused, is_standing_by, why }
    }

    fn why_waiting(&self, unit: &Unit, member: &Member) -> String {
        if let Some(parent) =
            unit.parent(member).filter(|_| unit.record.live_tree().is_some_and(|tree| !tree.is_outdated))
        {
            return match unit.state(parent) {
                State::Starting | State::Running => format!("waiting {}", awaited(unit, parent)),
                state => format!("waiting for its supervisor {}, which is {state}", parent.name),
            };
        }
        let obstacle = if unit.record.live_tree().is_some() {
            self.awaited_by(unit).map(Obstacle::Neighbour)
        } else {
            self.obstacle(unit)
        };
        match obstacle {
            Some(Obstacle::Halt) => "waiting for the next daemon, as this one is stopping everything".into(),
            Some(Obstacle::Barred) => "a singleton, standing by; `zzz node ls` says which node has it".into(),
            Some(Obstacle::Namesake(name)) => format!("waiting for the earlier {name} to be gone"),
            Some(Obstacle::Neighbour(name)) => {
                let states = self
                    .units
                    .get(name)
                    .into_iter()
                    .flat_map(|it| it.plan.members.iter().map(|member| it.state(member)));
                match states.into_iter().find(|state| !matches!(state, State::Running | State::Finished)) {
                    Some(State::Failed) => format!("waiting for {name}, which has failed"),
                    state => format!("waiting for {name}, which is {}", state.unwrap_or(State::Stopping)),
                }
            }
            None if unit.record.tree.is_some() => "waiting for what it replaces to be gone".into(),
            None => "waiting for those of a higher priority to start".into(),
        }
    }
}

/// Completes "waiting …".
fn awaited(unit: &Unit, member: &Member) -> String {
    let Some(service) = member.service() else {
        let is_busy =
            |child: &&Member| matches!(unit.state(child), State::Starting | State::Stopping | State::BackingOff);
        return match unit.family(member).skip(1).find(is_busy) {
            Some(child) => format!("for {}, which is {}", child.name, unit.state(child)),
            None => "for its turn".into(),
        };
    };
    match &service.run.ready {
        None if service.run.pid_file.is_some() => "for its pid file".into(),
        None => "to be spawned".into(),
        Some(Ready::Notify) => "for it to say that it is ready".into(),
        Some(Ready::Probe(Probe::Port(port, _))) => format!("for port {port}"),
        Some(Ready::Probe(Probe::Job(_))) => "for its probe to pass".into(),
        Some(Ready::Line(pattern)) => format!("for a line that matches {pattern:?}"),
        Some(Ready::UpFor(time)) => format!("for it to stay up for {}", Exactly(*time)),
        Some(Ready::Exit) => "for it to finish".into(),
    }
}
