//! Scenarios recorded on Erlang/OTP's own supervisor. `tests/data/otp-traces.md` has the method and the format.

mod on_fold;
mod on_tokio;

use std::time::Duration;

use serde::Deserialize;
use zzz_supervisor::{Action, AutoShutdown, Child, End, GaveUp, Restart, Shutdown, Step, Strategy, Supervisor};

#[derive(Deserialize)]
struct Recording {
    name: String,
    divergent: bool,
    tree: Spec,
    steps: Vec<Recorded>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Spec {
    id: String,
    children: Option<Vec<Spec>>,
    strategy: String,
    intensity: u32,
    period_s: u64,
    auto_shutdown: String,
    restart: String,
    shutdown: String,
    grace_ms: u64,
    significant: bool,
    ignores_stop: bool,
    failing_starts: Vec<u64>,
    start_takes_ms: u64,
    stop_takes_ms: u64,
}

#[derive(Deserialize)]
struct Recorded {
    #[serde(flatten)]
    input: Input,
    #[serde(flatten)]
    result: Observed,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Input {
    Boot,
    Exit { child: String, reason: String },
    Wait { ms: u64 },
    Stop,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
struct Observed {
    events: Vec<(String, String)>,
    #[serde(default)]
    nested_ends: Vec<(String, String)>,
    alive: Vec<String>,
    root: String,
}

impl Observed {
    fn note(&mut self, kind: &str, worker: &str) {
        self.events.push((kind.into(), worker.into()));
    }

    fn note_nested_ends(&mut self, step: &Step) {
        for decision in &step.decisions {
            if let (Action::Ended(end), Some((_, name))) = (&decision.action, decision.path.rsplit_once('/'))
                && !matches!(end, Ok(End::Requested))
            {
                self.nested_ends.push((how(Some(end)), name.into()));
            }
        }
    }

    fn refused() -> Vec<Self> {
        vec![Self { root: "invalid_spec".into(), ..Self::default() }]
    }
}

fn how(end: Option<&Result<End, GaveUp>>) -> String {
    let how = match end {
        None => "running",
        Some(Ok(End::Requested)) => "asked",
        Some(Ok(_)) => "auto_shutdown",
        Some(Err(_)) => "gave_up",
    };
    how.into()
}

fn word<T: for<'a> Deserialize<'a>>(word: &str) -> T {
    serde_json::from_value(word.replace('_', "-").into()).unwrap()
}

impl Spec {
    fn supervisor(&self, worker: &mut impl FnMut(&Self) -> Child) -> Supervisor {
        let children: Vec<_> = self.children.iter().flatten().map(|child| child.child(worker)).collect();
        Supervisor::new(&self.id)
            .strategy(word::<Strategy>(&self.strategy))
            .intensity(self.intensity, Duration::from_secs(self.period_s))
            .auto_shutdown(word::<AutoShutdown>(&self.auto_shutdown))
            .children(children)
    }

    fn child(&self, worker: &mut impl FnMut(&Self) -> Child) -> Child {
        let child = if self.children.is_some() { self.supervisor(worker).into() } else { worker(self) };
        let child = child.restart(word::<Restart>(&self.restart)).shutdown(match self.shutdown.as_str() {
            "graceful" => Shutdown::Graceful(Duration::from_millis(self.grace_ms)),
            other => word(other),
        });
        if self.significant { child.significant() } else { child }
    }
}

fn recordings() -> impl Iterator<Item = Recording> {
    include_str!("../../data/otp-traces.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn check_all(play: impl Fn(&Recording) -> Vec<Observed>) {
    let mut checked = 0;
    for recording in recordings().filter(|recording| !recording.divergent) {
        let observed = play(&recording);
        assert_eq!(observed.len(), recording.steps.len(), "{}", recording.name);
        for (index, (observed, recorded)) in observed.iter().zip(&recording.steps).enumerate() {
            assert_eq!(*observed, recorded.result, "step {index} of {}", recording.name);
        }
        checked += 1;
    }
    assert_eq!(checked, 378);
}

#[test]
fn the_fold_does_as_otp_does() {
    check_all(on_fold::play);
}

#[test]
fn a_tree_of_tasks_does_as_otp_does() {
    check_all(on_tokio::play);
}

#[test]
fn where_they_differ_from_otp_the_fold_and_a_tree_of_tasks_agree() {
    let mut differing = 0;
    for recording in recordings().filter(|recording| recording.divergent) {
        let observed = on_fold::play(&recording);
        assert_eq!(observed, on_tokio::play(&recording), "{}", recording.name);
        differing += usize::from(!observed.iter().eq(recording.steps.iter().map(|step| &step.result)));
    }
    assert!(differing > 0);
}
