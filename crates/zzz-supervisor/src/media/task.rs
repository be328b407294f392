//! The medium of tokio tasks.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use tokio::runtime::Handle;

use super::Medium;
use super::body::{Body, Outcome, only_once};
use super::link::Link;
use crate::builder::Child;
use crate::exit::{Exit, Fault};
use crate::port::Port;

/// The port of [`Child::task`].
pub const TASKS: Port<Task> = Port::new("tasks");

impl Child {
    /// A worker that runs `body` as a [`Task`].
    pub fn task<H, B>(name: impl Into<String>, body: B) -> Self
    where
        B: Body<H, Output: Future<Output: Outcome> + Send> + Clone + Sync,
    {
        Self::new(name, TASKS, Task::new(body))
    }
}

/// An async function, as a program.
///
/// | If its [body](Body) takes | Then | Otherwise |
/// |---|---|---|
/// | [`Ready`](crate::Ready) | It is ready when it says so. | It is ready once it has run up to its first wait. |
/// | [`Stop`](crate::Stop) | It is told when to stop, and cleans up as it likes. | It is dropped when it is to stop. |
///
/// To kill a task is to drop its future, so one that blocks its thread cannot be killed until it yields. Tasks that it
/// has spawned are not its tree's concern; keep them in a `JoinSet`, which aborts them when it is dropped.
///
/// ```
/// use std::sync::Arc;
/// use zzz_supervisor::{Ready, Stop, Task};
///
/// let url = Arc::new(String::from("postgres://localhost/app"));
/// let db = Task::new(async move |ready: Ready, stop: Stop| {
///     println!("connecting to {url}");
///     ready.notify();
///     stop.requested().await;
///     println!("closing");
/// });
/// ```
#[derive(Clone)]
pub struct Task {
    begin: Arc<Begin>,
    takes_ready: bool,
    takes_stop: bool,
}

type Begin = dyn Fn(&Link) -> Result<Work, Exit> + Send + Sync;
type Work = Pin<Box<dyn Finish>>;

/// A future, whichever outcome it has. To wrap it in an `async` block instead would double its size.
trait Finish: Send {
    fn poll_exit(self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Exit>;
}

impl<F: Future<Output: Outcome> + Send> Finish for F {
    fn poll_exit(self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Exit> {
        self.poll(context).map(Outcome::into_exit)
    }
}

impl Task {
    /// Each start calls a clone of `body`, so each incarnation has its own clones of what that has captured.
    pub fn new<H, B>(body: B) -> Self
    where
        B: Body<H, Output: Future<Output: Outcome> + Send> + Clone + Sync,
    {
        Self::of(move || Ok(body.clone()))
    }

    /// For a body that cannot be cloned, such as one that owns a connection. Declare it temporary: a second start fails.
    pub fn once<H, B>(body: B) -> Self
    where
        B: Body<H, Output: Future<Output: Outcome> + Send>,
    {
        Self::of(only_once(body))
    }

    fn of<H, B>(next_body: impl Fn() -> Result<B, Exit> + Send + Sync + 'static) -> Self
    where
        B: Body<H, Output: Future<Output: Outcome> + Send>,
    {
        let begin = move |link: &Link| next_body().map(|body| Box::pin(body.call(link)) as Work);
        Self { begin: Arc::new(begin), takes_ready: B::TAKES_READY, takes_stop: B::TAKES_STOP }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}

/// Runs [`Task`]s.
#[derive(Clone, Debug, Default)]
pub struct Tasks {
    elsewhere: Option<Handle>,
}

impl Tasks {
    /// On the tree's own runtime.
    pub fn new() -> Self {
        Self::default()
    }

    /// On another runtime, such as one that is set aside for work that blocks.
    pub fn on(runtime: Handle) -> Self {
        Self { elsewhere: Some(runtime) }
    }
}

impl Medium for Tasks {
    type Program = Task;

    async fn run(&self, task: &Task, link: Link) -> Exit {
        let Some(runtime) = &self.elsewhere else { return run(task, &link).await };
        let task = task.clone();
        let finished = runtime.spawn(async move { run(&task, &link).await }).await;
        finished.unwrap_or_else(|error| error.try_into_panic().map_or_else(Exit::error, Exit::panic))
    }
}

async fn run(task: &Task, link: &Link) -> Exit {
    let mut work = match (task.begin)(link) {
        Ok(work) => work,
        Err(exit) => return exit,
    };
    let mut cut_short = pin!(link.order(task.takes_stop));
    poll_fn(|context| {
        if cut_short.as_mut().poll(context).is_ready() {
            return Poll::Ready(if link.is_kill_ordered() { Exit::Abnormal(Fault::Killed) } else { Exit::Normal });
        }
        let polled = work.as_mut().poll_exit(context);
        if !task.takes_ready && !matches!(polled, Poll::Ready(Exit::Abnormal(_))) {
            link.ready();
        }
        polled
    })
    .await
}
