//! Tasks and threads pass the conformance suite, and media with a fault do not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::sleep;
use zzz_supervisor::conformance::{Fixture, Role, check};
use zzz_supervisor::{Exit, KeepAlive, Link, Medium, Ready, Stop, Task, Tasks, Thread, Threads};

const MOMENT: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Counts {
    running: AtomicUsize,
    cleanups: AtomicUsize,
}

struct Counted(Arc<Counts>);

impl Counted {
    fn new(counts: Arc<Counts>) -> Self {
        counts.running.fetch_add(1, SeqCst);
        Self(counts)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

async fn act(role: Role, counts: Arc<Counts>, ready: Ready, stop: Stop, alive: KeepAlive) -> Result<(), &'static str> {
    let counted = Counted::new(counts);
    match role {
        Role::FailToStart => return Err("cannot start"),
        Role::NeverReady => {}
        _ => ready.notify(),
    }
    match role {
        Role::Finish => return Ok(()),
        Role::Fail => panic!("on purpose"),
        Role::Stubborn(time) => sleep(time).await,
        Role::KeepAlive => {
            while stop.until(sleep(MOMENT)).await.is_some() {
                alive.send();
            }
        }
        _ => stop.requested().await,
    }
    sleep(MOMENT).await;
    counted.0.cleanups.fetch_add(1, SeqCst);
    Ok(())
}

struct OfTasks<M>(M, Arc<Counts>);

impl<M: Medium<Program = Task> + Clone> Fixture for OfTasks<M> {
    type Medium = M;

    fn medium(&self) -> M {
        self.0.clone()
    }

    fn program(&self, role: Role) -> Option<Task> {
        let counts = Arc::clone(&self.1);
        Some(Task::new(move |ready: Ready, stop: Stop, alive: KeepAlive| act(role, counts, ready, stop, alive)))
    }

    fn running(&self) -> usize {
        self.1.running.load(SeqCst)
    }

    fn cleanups(&self) -> usize {
        self.1.cleanups.load(SeqCst)
    }
}

struct OfThreads(Arc<Counts>);

impl Fixture for OfThreads {
    type Medium = Threads;
    const CAN_KILL: bool = false;

    fn medium(&self) -> Threads {
        Threads::new()
    }

    fn program(&self, role: Role) -> Option<Thread> {
        let counts = Arc::clone(&self.0);
        Some(Thread::new(move |ready: Ready, stop: Stop, alive: KeepAlive| {
            Handle::current().block_on(act(role, counts, ready, stop, alive))
        }))
    }

    fn running(&self) -> usize {
        self.0.running.load(SeqCst)
    }

    fn cleanups(&self) -> usize {
        self.0.cleanups.load(SeqCst)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_conform() {
    check(&OfTasks(Tasks::new(), Arc::default())).await.unwrap();
}

#[tokio::test]
async fn tasks_on_another_runtime_conform() {
    let other = tokio::runtime::Runtime::new().unwrap();
    check(&OfTasks(Tasks::on(other.handle().clone()), Arc::default())).await.unwrap();
    other.shutdown_background();
}

#[tokio::test]
async fn threads_conform() {
    check(&OfThreads(Arc::default())).await.unwrap();
}

#[derive(Clone, Copy)]
enum Faulty {
    ReadyAtOnce,
    AlwaysNormal,
    LeavesEarly,
    NeverKills,
}

impl Medium for Faulty {
    type Program = Task;

    async fn run(&self, task: &Task, link: Link) -> Exit {
        let (task, own_link) = (task.clone(), link.clone());
        let run = tokio::spawn(async move { Tasks::new().run(&task, own_link).await });
        let run = async { run.await.unwrap_or_else(Exit::error) };
        match self {
            Self::ReadyAtOnce => {
                tokio::task::yield_now().await;
                link.ready();
                run.await
            }
            Self::AlwaysNormal => (run.await, Exit::Normal).1,
            Self::LeavesEarly => tokio::select! { exit = run => exit, () = link.stop_requested() => Exit::Normal },
            Self::NeverKills => match run.await {
                _ if link.is_kill_ordered() => std::future::pending().await,
                exit => exit,
            },
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_suite_catches_faulty_media() {
    for (medium, rule) in [
        (Faulty::ReadyAtOnce, "never a start"),
        (Faulty::AlwaysNormal, "a failure is reported as one"),
        (Faulty::LeavesEarly, "cleans up first"),
        (Faulty::NeverKills, "will not stop is killed"),
    ] {
        let violation = check(&OfTasks(medium, Arc::default())).await.unwrap_err();
        assert!(violation.rule.contains(rule), "{violation}");
    }
}
