//! The daemon's supervision tree.
//!
//! ```text
//! daemon              one for one
//!   lease             only in a cluster
//!   ledger            one for all: a start that one has passed to the other may be lost with either
//!     attempts
//!     writer
//!   alarm
//!   reader
//!   gatehouse
//!   caretaker
//!   incoming          significant: it finishes when the home has been taken away
//!   letters           only if it takes other users' mail
//!   http
//! ```
//!
//! A part comes back from a panic as the whole daemon does from a kill: by reading the ledger and the disk. For the
//! same reason the threads are never asked to stop, and end with the process.

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Mutex;
use zzz_core::trace::Note;
use zzz_store::ledger;
use zzz_supervisor::{
    Action, Address, AutoShutdown, Child, Drivers, Port, Ready, Restart, Shutdown, Steps, Stop, Strategy, Supervisor,
    Task, Tasks, Tree,
};

use crate::alarm::Alarm;
use crate::attempts::Attempts;
use crate::caretaker::Caretaker;
use crate::cluster::Leaseholder;
use crate::gatehouse::Gatehouse;
use crate::incoming::Incoming;
use crate::letters::Counter;
use crate::reader::Answerer;
use crate::routes::Server;
use crate::writer::{Request, Writer};

/// Tasks on the one thread that waits for syncs.
const WRITERS_THREAD: Port<Task> = Port::new("the writer's thread");
/// With more failures than this in a period the daemon exits, and the next command starts a fresh one.
const RESTARTS: u32 = 5;
const PERIOD: Duration = Duration::from_secs(60);
/// How long clients get to take their last answers.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Parts {
    pub lease: Option<Leaseholder>,
    pub attempts: Attempts,
    pub writer: Writer,
    pub alarm: Alarm,
    pub gatehouse: Gatehouse,
    pub reader: Answerer,
    pub caretaker: Caretaker,
    pub incoming: Incoming,
    pub letters: Option<(Counter, Arc<UnixListener>)>,
    pub http: Server,
}

impl Parts {
    pub fn start(self) -> Result<(Tree, Steps)> {
        let tree = self.declare().prepare(Drivers::new().bind(WRITERS_THREAD, Tasks::on(writers_thread()?)))?;
        let steps = tree.steps();
        Ok((tree.start(), steps))
    }

    fn declare(self) -> Supervisor {
        let Self { lease, attempts, writer, alarm, gatehouse, reader, caretaker, incoming, letters, http } = self;
        let (writer, reader, caretaker) = (handed_on(writer), handed_on(reader), handed_on(caretaker));
        let write = async move |ready: Ready, stop: Stop| writer.lock().await.run(ready, stop).await;
        let attend = move |ready: Ready| attempts.run(ready);

        // A slow disk is no failure.
        let patient = |child: Child| child.start_timeout(None);
        let ledger = Supervisor::new("ledger").strategy(Strategy::OneForAll).intensity(RESTARTS, PERIOD).children(
            [
                Child::new("attempts", WRITERS_THREAD, Task::new(attend)),
                Child::new("writer", WRITERS_THREAD, Task::new(write)),
            ]
            .map(patient),
        );
        let others = [
            Child::task("alarm", move || alarm.run()),
            // It finishes when the last route that could ask it something has gone.
            Child::thread("reader", move || reader.blocking_lock().run()).restart(Restart::Transient),
            Child::task("gatehouse", move || gatehouse.run()),
            Child::thread("caretaker", move || caretaker.blocking_lock().run()),
            Child::thread("incoming", move |ready: Ready| incoming.run(ready))
                .restart(Restart::Transient)
                .significant(),
        ];
        // It finishes when the node leaves.
        let lease = lease.map(handed_on).map(|lease| Child::thread("lease", move || lease.blocking_lock().run()));
        let letters = letters.map(|(counter, listener)| Child::task("letters", move || counter.serve(listener)));
        let http = Child::task("http", move |stop: Stop| http.run(stop)).shutdown(Shutdown::Graceful(FAREWELL));
        Supervisor::new("daemon")
            .intensity(RESTARTS, PERIOD)
            .auto_shutdown(AutoShutdown::AnySignificant)
            .children(lease.map(|lease| patient(lease).restart(Restart::Transient)))
            .child(ledger)
            .children(others.into_iter().chain(letters).chain([http]).map(patient))
    }
}

/// A part that holds a connection to the ledger passes it from one incarnation to the next. A panic rolls back.
fn handed_on<T>(part: T) -> Arc<Mutex<T>> {
    Arc::new(Mutex::new(part))
}

/// Closes the socket, and then the ledger.
pub async fn stop(tree: &Tree) -> Result<()> {
    tree.remove("daemon/http").await?;
    Ok(tree.stop("daemon/ledger").await?)
}

/// Puts each restart on the trace, and returns with the reason once the daemon cannot go on.
pub async fn follow(mut steps: Steps, writer: Address<Request>) -> anyhow::Error {
    while let Some(step) = steps.next().await {
        let Ok(step) = step else { continue };
        for decision in &step.decisions {
            match &decision.action {
                Action::AutoShutdown => return anyhow!("its ledger, lock or socket has been taken away"),
                Action::GiveUp(gave_up) => match gave_up.downcast_ref::<ledger::Error>() {
                    Some(cause) => return cause.clone().into(),
                    None => return anyhow!("{gave_up:#}"),
                },
                _ => {}
            }
        }
        if let Some(part) = step.decisions.iter().find(|decision| matches!(decision.action, Action::Restart)) {
            crate::complain(format_args!("{step}"));
            let event = Note::new("part-failed", step.describe_event().to_string());
            let decisions = vec![Note::new("restart", part.to_string())];
            let _ = writer.try_send(Request::Trace { about: None, event, decisions });
        }
    }
    anyhow!("its parts have ended")
}

pub fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_millis(100)).build()
}

fn writers_thread() -> io::Result<Handle> {
    let runtime = runtime()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name("writer".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
