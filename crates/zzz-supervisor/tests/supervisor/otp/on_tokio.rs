//! Plays a recording on real tasks, on paused time. The tasks themselves say what happened to them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use zzz_supervisor::{Child, Drivers, Exit, Failure, Incarnation, Phase, Ready, Stop, Tree};

use super::{Input, Observed, Recording, Spec, how};

#[derive(Default)]
struct World {
    observed: Observed,
    /// With the means to make each exit.
    alive: BTreeMap<String, oneshot::Sender<Exit>>,
}

/// Writes a worker's last line, which is `killed` unless it has had the chance to say otherwise.
struct Epitaph<'a> {
    world: &'a Mutex<World>,
    name: &'a str,
    kind: Option<&'static str>,
}

impl Drop for Epitaph<'_> {
    fn drop(&mut self) {
        let mut world = self.world.lock().unwrap();
        world.alive.remove(self.name);
        self.kind.into_iter().for_each(|kind| world.observed.note(kind, self.name));
    }
}

async fn work(spec: &Spec, world: &Mutex<World>, me: Incarnation, ready: Ready, stop: Stop) -> Exit {
    let mut epitaph = Epitaph { world, name: &spec.id, kind: Some("killed") };
    sleep(Duration::from_millis(spec.start_takes_ms)).await;
    if spec.failing_starts.contains(&me.generation) {
        epitaph.kind.replace("start_failed");
        return Exit::error("cannot start");
    }
    let (trigger, exit) = oneshot::channel();
    world.lock().unwrap().alive.insert(spec.id.clone(), trigger);
    world.lock().unwrap().observed.note("start", &spec.id);
    ready.notify();
    match stop.until(exit).await {
        Some(exit) => {
            epitaph.kind.take();
            exit.unwrap()
        }
        None if spec.ignores_stop => std::future::pending().await,
        None => {
            sleep(Duration::from_millis(spec.stop_takes_ms)).await;
            epitaph.kind.replace("stopped");
            Exit::Normal
        }
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
pub(super) async fn play(recording: &Recording) -> Vec<Observed> {
    let world = Arc::new(Mutex::new(World::default()));
    let root = recording.tree.supervisor(&mut |spec| {
        let (name, spec, world) = (&spec.id, spec.clone(), Arc::clone(&world));
        Child::task(name, async move |me: Incarnation, ready: Ready, stop: Stop| {
            work(&spec, &world, me, ready, stop).await
        })
    });
    let Ok(root) = root.prepare(Drivers::new()) else { return Observed::refused() };
    let (mut steps, tree) = (root.steps(), root.start());
    let mut results = Vec::new();
    for recorded in &recording.steps {
        match &recorded.input {
            Input::Boot => {}
            Input::Stop => tree.begin_shutdown(),
            Input::Wait { ms } => sleep(Duration::from_millis(*ms)).await,
            Input::Exit { child, reason } => {
                let exit = if reason == "abnormal" { Exit::error("crashed") } else { Exit::Normal };
                world.lock().unwrap().alive.remove(child).into_iter().for_each(|it| it.send(exit.clone()).unwrap());
            }
        }
        let root = settle(&tree).await;
        let mut observed = std::mem::take(&mut world.lock().unwrap().observed);
        while let Ok(Some(step)) = timeout(Duration::from_millis(1), steps.next()).await {
            observed.note_nested_ends(&step.unwrap());
        }
        results.push(Observed { alive: world.lock().unwrap().alive.keys().cloned().collect(), root, ..observed });
    }
    results
}

/// Paused time moves only when every task is idle, so after a timeout there is nothing in flight.
async fn settle(tree: &Tree) -> String {
    loop {
        match timeout(Duration::from_millis(10), tree.wait()).await {
            Ok(Ok(end)) => return how(Some(&Ok(end))),
            Ok(Err(Failure::GaveUp(gave_up))) => return how(Some(&Err(gave_up))),
            Ok(Err(other)) => panic!("{other}"),
            Err(_) => {}
        }
        let status = tree.status().await.unwrap();
        if status.children.iter().all(|child| matches!(child.phase, Phase::Running | Phase::Finished | Phase::Stopped))
        {
            return how(None);
        }
    }
}
