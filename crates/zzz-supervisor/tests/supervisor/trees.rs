//! What the tokio shell adds to the fold: running programs, answering callers, and telling observers.

use std::error::Error;
use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use zzz_supervisor::{
    Backoff, CallError, Child, Control, Drivers, End, Event, Exit, Failure, Fault, Incarnation, KeepAlive, Link,
    Medium, Members, Phase, Port, Ready, Refusal, Reply, Restart, Retry, RetryError, Shutdown, Stop, StopOutcome,
    Supervisor, TASKS, THREADS, Task, Thread, mailbox,
};

use crate::script::{root, secs};

#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>);

impl Diary {
    fn write(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    fn read(&self) -> String {
        self.0.lock().unwrap().join(", ")
    }

    /// Takes a second to start, and one to clean up.
    fn worker(&self, name: &'static str) -> Child {
        let diary = self.clone();
        Child::task(name, async move |stop: Stop, ready: Ready| {
            sleep(secs(1)).await;
            diary.write(format!("{name} up"));
            ready.notify();
            stop.requested().await;
            sleep(secs(1)).await;
            diary.write(format!("{name} down"));
        })
    }

    fn tree(&self) -> Supervisor {
        root().child(self.worker("a")).child(Supervisor::new("s").child(self.worker("b")))
    }
}

impl io::Write for Diary {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Diary::write(self, String::from_utf8_lossy(bytes).trim());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

const IN_ORDER: &str = "a up, b up, b down, a down";

fn idle(name: &str) -> Child {
    Child::task(name, pending::<()>)
}

#[tokio::test(start_paused = true)]
async fn a_status_names_the_root_too_and_its_times_are_on_the_trees_clock() {
    sleep(secs(100)).await;
    let tree = Diary::default().tree().start().unwrap();
    sleep(secs(10)).await;
    let status = tree.status().await.unwrap();
    let up_for = |path| tree.elapsed() - status.child(path).unwrap().since;
    assert_eq!(["r/a", "r/s/b", "r"].map(up_for), [9, 8, 8].map(secs));
}

#[derive(Debug, thiserror::Error)]
#[error("the disk is on fire")]
struct OnFire(#[source] io::Error);

#[tokio::test(start_paused = true)]
async fn a_give_up_reaches_the_owner_with_the_real_cause_after_every_cleanup() {
    let diary = Diary::default();
    let burning = Child::task("disk", async || Err::<(), _>(OnFire(io::Error::other("hot"))));
    let tree = Supervisor::new("app").child(diary.worker("a")).child(Supervisor::new("store").child(burning));
    let tree = tree.start().unwrap();
    let failure = tree.wait().await.unwrap_err();
    assert_eq!(diary.read(), "a up, a down");
    assert!(failure.downcast_ref::<OnFire>().is_some() && failure.downcast_ref::<io::Error>().is_some());
    assert!(failure.source().unwrap().source().unwrap().is::<OnFire>());
    assert_eq!(
        format!("{failure:#}"),
        "app gave up on app/store after 1 restart in 5s: \
         app/store gave up on app/store/disk after 1 restart in 5s: the disk is on fire: hot"
    );
    assert!(matches!(tree.ready("app").await, Err(Refusal::GaveUp(_))));
    assert_eq!(tree.status().await.unwrap().root.phase, Phase::Stopped);
    assert!(tree.steps().next().await.is_none());
}

#[tokio::test]
async fn a_panic_anywhere_in_a_child_is_an_abnormal_exit() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a drop");
        }
    }
    let number = 7;
    for (child, message) in [
        (Child::task("a", async move || panic!("in a task, {number}")), "in a task, 7"),
        (Child::task("a", || -> std::future::Pending<()> { panic!("before the future") }), "before the future"),
        (Child::thread("a", || panic!("in a thread")), "in a thread"),
        (Child::task("a", async || _ = (Bomb, tokio::task::yield_now().await)), "in a drop"),
    ] {
        let failure = Supervisor::new("r").child(child).start().unwrap().wait().await.unwrap_err();
        assert!(matches!(failure.downcast_ref(), Some(Fault::Panic(text)) if **text == *message), "{failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_scope_stops_its_tree_in_order_however_it_ends() {
    let diary = Diary::default();
    let answer = diary.tree().start().unwrap().scope(async |tree| tree.ready("r").await.map(|_| 42)).await;
    assert_eq!((answer.unwrap().unwrap(), diary.read().as_str()), (42, IN_ORDER));

    let diary = Diary::default();
    let scope = diary.tree().start().unwrap().scope(async |tree| panic!("{:?}", tree.ready("r").await));
    assert!(tokio::spawn(scope).await.unwrap_err().is_panic());
    assert_eq!(diary.read(), IN_ORDER);

    let failing = Supervisor::new("r").child(Child::task("a", async || ())).start().unwrap();
    assert!(matches!(failing.scope(|_| pending::<()>()).await, Err(Failure::GaveUp(_))));

    let diary = Diary::default();
    assert_eq!(diary.tree().start().unwrap().until(sleep(secs(60))).await.unwrap(), End::Requested);
    assert_eq!(diary.read(), IN_ORDER);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_tree_shuts_it_down_gracefully() {
    let diary = Diary::default();
    let tree = diary.tree().start().unwrap();
    tree.ready("r").await.unwrap();
    let control = tree.control();
    drop(tree);
    assert_eq!((control.wait().await.unwrap(), diary.read().as_str()), (End::Requested, IN_ORDER));
    assert!(matches!(control.start("r/a").await, Err(Refusal::ShutDown)));
}

#[test]
fn a_tree_whose_runtime_goes_says_so_and_releases_its_threads() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (stopped, has_stopped) = std::sync::mpsc::channel();
    let sleeper = Child::thread("a", move |stop: Stop| stopped.send(stop.blocking_sleep(Duration::MAX)));
    let tree = runtime().block_on(async {
        let tree = root().child(sleeper).start().unwrap();
        tree.ready("r").await.map(|_| tree).unwrap()
    });
    assert!(matches!(runtime().block_on(tree.wait()), Err(Failure::Abandoned)));
    assert_eq!(has_stopped.recv(), Ok(false));
}

#[tokio::test]
async fn a_thread_that_will_not_stop_is_waited_for_and_never_doubled() {
    let (release, mut released) = mailbox::<()>(1);
    let stuck = Child::thread("a", move || _ = released.blocking_receive()).shutdown(Shutdown::Brutal);
    let tree = root().child(stuck).start().unwrap();
    tree.ready("r").await.unwrap();
    tree.restart("r/a").await.unwrap();
    let stuck = tree.status().await.unwrap().children.remove(0);
    assert_eq!((stuck.phase, stuck.incarnation.generation), (Phase::Killing, 1));
    release.send(()).await.unwrap();
    assert_eq!(tree.ready("r/a").await.unwrap().generation, 2);
    drop(release);
    tree.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn deadlines_are_kept_on_the_clock() {
    let began = Instant::now();
    let slow = Child::task("a", async |_: Ready| pending::<()>().await);
    let failure = Supervisor::new("r").intensity(0, secs(1)).child(slow).start().unwrap().wait().await.unwrap_err();
    assert!(matches!(failure.downcast_ref(), Some(Fault::NotReady(_))));
    assert_eq!(began.elapsed(), secs(5));

    let hangs = Child::task("a", async |alive: KeepAlive| {
        for _ in 0..10 {
            sleep(secs(2)).await;
            (0..1000).for_each(|_| alive.send());
        }
        pending::<()>().await;
    });
    let tree = Supervisor::new("r").intensity(0, secs(1)).child(hangs.keep_alive(secs(3))).start().unwrap();
    let (mut steps, mut heard) = (tree.steps(), 0);
    while let Some(step) = steps.next().await {
        heard += usize::from(matches!(step.unwrap().event, Event::Alive(_)));
    }
    assert!(matches!(tree.wait().await.unwrap_err().downcast_ref(), Some(Fault::Silent(_))));
    assert_eq!((began.elapsed(), heard), (secs(5 + 23), 10));
}

#[tokio::test(start_paused = true)]
async fn a_stop_is_heard_during_a_backoff_and_a_cool_down() {
    let failing = || Child::task("a", async || Err::<(), _>("no"));
    let backing_off = root().backoff(Backoff::new(secs(600), 1.0, secs(600))).child(failing());
    for tree in [backing_off, Supervisor::new("r").cool_down(secs(600)).child(failing())] {
        let began = Instant::now();
        assert_eq!(tree.start().unwrap().until(sleep(secs(7))).await.unwrap(), End::Requested);
        assert_eq!(began.elapsed(), secs(7));
    }
}

#[tokio::test(start_paused = true)]
async fn requests_are_answered_when_they_have_taken_effect() {
    let diary = Diary::default();
    let tree = diary.tree().start().unwrap();
    assert_eq!(tree.ready("r/s/b").await.unwrap().generation, 1);
    tree.stop("r/s").await.unwrap();
    assert_eq!(diary.read(), "a up, b up, b down");
    assert!(matches!(tree.ready("r/s/b").await, Err(Refusal::NotRunning(_))));
    assert!(matches!(tree.ready("s").await, Err(Refusal::NoSuchChild(_))));
    assert!(matches!(tree.stop("r").await, Err(Refusal::IsRoot(_))));

    tree.add("r/s", Supervisor::new("t").child(diary.worker("c"))).await.unwrap();
    tree.start("r/s").await.unwrap();
    tree.ready("r/s").await.unwrap();
    tree.remove("r/s/t").await.unwrap();
    assert_eq!(diary.read(), "a up, b up, b down, b up, c up, c down");
    assert_eq!(tree.status().await.unwrap().to_string(), "r: running\n  a: running\n  s: running\n    b: running\n");

    tree.restart("r/s").await.unwrap();
    let (ready, _) = tokio::join!(tree.ready("r/s/b"), tree.stop("r/s"));
    assert!(matches!(ready, Err(Refusal::NotRunning(_))));
}

#[tokio::test(start_paused = true)]
async fn a_child_can_steer_its_own_tree() {
    let boss = Child::task("boss", async |tree: Control, me: Incarnation| {
        tree.add("r", idle(&format!("helper-{}", me.generation))).await?;
        tree.ready("r/helper-1").await?;
        tree.shutdown().await?;
        Err::<(), Box<dyn Error + Send + Sync>>("outlived its own tree".into())
    });
    let tree = root().child(boss).start().unwrap();
    assert_eq!(tree.wait().await.unwrap(), End::Requested);
    assert_eq!(tree.status().await.unwrap().to_string(), "r: stopped\n  boss: stopped\n  helper-1: stopped\n");
}

#[tokio::test(start_paused = true)]
async fn a_pool_checks_its_port_and_the_generation() {
    let tree = root().child(Supervisor::dynamic("p", Members::new(TASKS, 9))).child(idle("a")).start().unwrap();
    let pool = tree.pool("r/p", TASKS);
    let first = pool.start(Task::new(|| sleep(secs(10)))).await.unwrap();
    assert_eq!(first.generation, 1);
    sleep(secs(15)).await;
    assert_eq!(pool.stop(first).await, StopOutcome::Missed);
    assert_eq!(pool.stop(tree.ready(&pool.path_of(first)).await.unwrap()).await, StopOutcome::Stopped);

    assert!(matches!(tree.pool("r/p", THREADS).start(Thread::new(|| ())).await, Err(Refusal::WrongPort(_))));
    assert!(matches!(tree.pool("r/a", TASKS).start(Task::new(async || ())).await, Err(Refusal::NotDynamic(_))));

    let (unique, _) = tokio::sync::oneshot::channel::<()>();
    pool.start(Task::once(async move || drop(unique))).await.unwrap();
    sleep(secs(1)).await;
    let pool = tree.status().await.unwrap().children.remove(0);
    assert!(pool.last_exit.unwrap().to_string().ends_with("its program could run only once"));
}

#[tokio::test]
async fn a_tree_needs_its_drivers_and_a_test_can_swap_them() {
    const PRINTERS: Port<&str> = Port::new("printers");
    struct Recorder(Diary);
    impl Medium for Recorder {
        type Program = &'static str;

        async fn run(&self, page: &&'static str, link: Link) -> Exit {
            self.0.write(format!("{} printed {page}", link.path()));
            link.ready();
            link.stop_requested().await;
            Exit::Normal
        }
    }

    let diary = Diary::default();
    let office = root().child(diary.worker("a")).child(Supervisor::new("s").child(Child::new("p", PRINTERS, "hello")));
    let refusal = office.clone().start().unwrap_err().to_string();
    assert_eq!(refusal, "r/s/p runs on the port \"printers\", which has no driver for its type of program");
    assert!(matches!(root().child(Child::bare("a")).start(), Err(Refusal::NoProgram(_))));

    let tree = root().start().unwrap();
    assert!(matches!(tree.add("r", office).await, Err(Refusal::NoDriver { path, .. }) if *path == *"r/r/s/p"));
    assert!(tree.status().await.unwrap().children.is_empty());

    let drivers = Drivers::new().bind(PRINTERS, Recorder(diary.clone()));
    let tree = root().child(Child::new("p", PRINTERS, "hello")).prepare(drivers).unwrap().start();
    tree.ready("r").await.unwrap();
    tree.shutdown().await.unwrap();
    assert_eq!((diary.read().as_str(), Arc::strong_count(&diary.0)), ("r/p printed hello", 1));
}

#[tokio::test]
async fn a_slow_reader_is_told_what_it_missed_and_holds_nothing_up() {
    let crashing = Child::task("a", async || Err::<(), _>("no"));
    let tree = Supervisor::new("r").intensity(2999, secs(3600)).child(crashing).prepare(Drivers::new()).unwrap();
    let mut steps = tree.steps();
    tree.start().wait().await.unwrap_err();
    let mut seen = steps.next().await.unwrap().unwrap_err().steps;
    while let Some(step) = steps.next().await {
        seen += u64::from(step.is_ok());
    }
    assert_eq!(seen, 1 + 3000);
}

/// Alone in its process, since `tracing` remembers for all threads whether a call site has a listener.
#[test]
fn steps_go_to_tracing() {
    const MARK: &str = "ZZZ_TEST_ALONE";
    if std::env::var_os(MARK).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone.args(["--exact", "trees::steps_go_to_tracing"]).env(MARK, "1").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
    let (diary, runtime) = (Diary::default(), tokio::runtime::Runtime::new().unwrap());
    let writer = diary.clone();
    let subscriber = tracing_subscriber::fmt().without_time().with_max_level(tracing::Level::DEBUG);
    subscriber.with_writer(move || writer.clone()).init();
    let crashing = Child::task("a", async || Err::<(), _>("no"));
    runtime.block_on(async { Supervisor::new("r").child(crashing).start().unwrap().wait().await.unwrap_err() });
    assert_eq!(
        diary.read(),
        "DEBUG zzz_supervisor: asked to boot -> boot r; start r/a#1, \
         WARN zzz_supervisor: r/a#1 failed: no -> restart r/a; start r/a#2, \
         ERROR zzz_supervisor: r/a#2 failed: no -> r gives up after 1 restart in 5s; r has ended"
    );
}

#[tokio::test(start_paused = true)]
async fn an_address_outlives_restarts_and_only_the_message_in_hand_is_lost() {
    let (address, mut inbox) = mailbox::<(u32, Reply<(u32, u64)>)>(8);
    let divider = Child::task("a", async move |me: Incarnation| {
        while let Some((divisor, reply)) = inbox.receive().await {
            reply.send((12 / divisor, me.generation));
        }
    });
    let tree = root().child(divider.restart(Restart::Transient)).start().unwrap();
    let ask = |divisor| address.call(move |reply| (divisor, reply), secs(5));
    assert_eq!(tokio::join!(biased; ask(3), ask(0), ask(4)), (Ok((4, 1)), Err(CallError::Dropped), Ok((3, 2))));

    tree.stop("r/a").await.unwrap();
    assert!(timeout(secs(60), address.gone()).await.is_err());
    assert_eq!(tokio::join!(biased; ask(6), tree.start("r/a")).0, Ok((2, 3)));
    tree.stop("r/a").await.unwrap();
    assert_eq!(tokio::join!(biased; ask(6), tree.remove("r/a")).0, Err(CallError::Dropped));
    assert_eq!(ask(6).await, Err(CallError::Gone));
}

#[tokio::test(start_paused = true)]
async fn a_retry_times_out_pauses_and_knows_when_to_stop() {
    let retry = Retry::attempts(3).timeout(secs(10)).backoff(Backoff::new(secs(1), 2.0, secs(60)));
    let began = Instant::now();
    assert_eq!(retry.run(pending::<Result<(), ()>>).await, Err(RetryError::TimedOut(secs(10))));
    assert_eq!(began.elapsed(), secs(10 + 1 + 10 + 2 + 10));

    let mut results = [Err("busy"), Ok(7), Err("busy"), Err("denied"), Err("last"), Ok(8)].into_iter();
    let mut call = || std::future::ready(results.next().unwrap());
    assert_eq!(retry.run(&mut call).await, Ok(7));
    assert_eq!(
        retry.run_if(&mut call, |error| *error == RetryError::Failed("busy")).await,
        Err(RetryError::Failed("denied"))
    );
    assert_eq!(Retry::attempts(0).run(&mut call).await, Err(RetryError::Failed("last")));
}

#[tokio::test(start_paused = true)]
async fn an_error_can_be_downcast_through_anyhow() {
    let burning = Child::task("disk", async || -> anyhow::Result<()> { Err(OnFire(io::Error::other("hot")))? });
    let failure = Supervisor::new("app").child(burning).start().unwrap().wait().await.unwrap_err();
    assert!(failure.downcast_ref::<OnFire>().is_some(), "{failure:?}");
}

#[tokio::test(start_paused = true)]
async fn a_program_that_panics_when_it_is_dropped_harms_nobody() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    let armed = |name| {
        let bomb = Arc::new(Bomb);
        Child::task(name, async move || {
            let _held = bomb;
            pending::<()>().await;
        })
    };
    let diary = Diary::default();
    let tree = diary.tree().child(armed("removed")).child(armed("kept")).start().unwrap();
    tree.ready("r").await.unwrap();
    tree.remove("r/removed").await.unwrap();
    assert_eq!((tree.shutdown().await.unwrap(), diary.read()), (End::Requested, IN_ORDER.into()));
}

#[tokio::test(start_paused = true)]
async fn a_pool_stops_only_its_own_children() {
    let pools = ["p", "q"].map(|name| Supervisor::dynamic(name, Members::new(TASKS, 1)));
    let tree = root().children(pools).start().unwrap();
    let child = tree.pool("r/p", TASKS).start(Task::new(pending::<()>)).await.unwrap();
    assert_eq!(tree.pool("r/q", TASKS).stop(child).await, StopOutcome::Missed);
    assert_eq!(tree.pool("r/p", TASKS).stop(child).await, StopOutcome::Stopped);
}
