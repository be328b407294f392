//! Plays a recording on the bare fold, with simulated workers and a simulated clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use zzz_supervisor::{Action, Child, Event, Exit, Fault, Fold, Incarnation};

use super::{Input, Observed, Recording, Spec, how};

struct World {
    fold: Fold,
    now: Duration,
    specs: BTreeMap<String, Spec>,
    alive: BTreeMap<String, Incarnation>,
    /// What each worker is about to do: when, what OTP's recording calls it, and how the fold hears of it.
    pending: BTreeMap<String, (Duration, &'static str, Event)>,
    stopping: BTreeSet<String>,
    observed: Observed,
}

pub(super) fn play(recording: &Recording) -> Vec<Observed> {
    let mut specs = BTreeMap::new();
    let root = recording.tree.supervisor(&mut |spec| {
        specs.insert(spec.id.clone(), spec.clone());
        Child::bare(&spec.id)
    });
    let Ok(fold) = Fold::new(root) else { return Observed::refused() };
    let (alive, pending, stopping, observed) = Default::default();
    let mut world = World { fold, now: Duration::ZERO, specs, alive, pending, stopping, observed };
    recording.steps.iter().map(|step| world.apply(&step.input)).collect()
}

impl World {
    fn apply(&mut self, input: &Input) -> Observed {
        match input {
            Input::Boot => self.step(Event::Boot),
            Input::Stop => self.step(Event::Shutdown),
            Input::Wait { ms } => self.now += Duration::from_millis(*ms),
            Input::Exit { child, reason } => {
                let exit = if reason == "abnormal" { Exit::error("crashed") } else { Exit::Normal };
                if let Some(child) = self.alive.remove(child) {
                    self.step(Event::Exited(child, exit));
                }
            }
        }
        self.settle();
        let (alive, root) = (self.alive.keys().cloned().collect(), how(self.fold.end()));
        Observed { alive, root, ..std::mem::take(&mut self.observed) }
    }

    fn settle(&mut self) {
        loop {
            let next = self.pending.iter().map(|(name, (at, ..))| (*at, name.clone())).min();
            match (next, self.fold.deadline()) {
                (Some((at, name)), deadline) if deadline.is_none_or(|deadline| at <= deadline) => {
                    let (_, kind, event) = self.pending.remove(&name).unwrap();
                    self.now = at;
                    self.observed.note(kind, &name);
                    match event {
                        Event::Ready(child) => _ = self.alive.insert(name, child),
                        _ => _ = (self.alive.remove(&name), self.stopping.remove(&name)),
                    }
                    self.step(event);
                }
                (_, Some(deadline)) => {
                    self.now = deadline;
                    self.step(Event::Tick);
                }
                (_, None) => return assert!(self.stopping.is_empty(), "a worker is never killed"),
            }
        }
    }

    fn step(&mut self, event: Event) {
        let step = self.fold.step(event, self.now);
        self.observed.note_nested_ends(&step);
        for decision in step.decisions {
            let (name, child) = (decision.path.rsplit('/').next().unwrap(), decision.child);
            let Some(spec) = self.specs.get(name) else { continue };
            let (takes_ms, kind, event) = match decision.action {
                Action::Start if spec.failing_starts.contains(&child.generation) => {
                    (spec.start_takes_ms, "start_failed", Event::Exited(child, Exit::error("cannot start")))
                }
                Action::Start => (spec.start_takes_ms, "start", Event::Ready(child)),
                Action::Stop if spec.ignores_stop => {
                    self.stopping.insert(name.into());
                    continue;
                }
                Action::Stop => (spec.stop_takes_ms, "stopped", Event::Exited(child, Exit::Normal)),
                Action::Kill => (0, "killed", Event::Exited(child, Exit::Abnormal(Fault::Killed))),
                _ => continue,
            };
            self.pending.insert(name.into(), (self.now + Duration::from_millis(takes_ms), kind, event));
        }
    }
}
