//! The medium of the operating system's threads.

use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::Medium;
use super::body::{Body, Outcome, only_once};
use super::link::Link;
use crate::builder::Child;
use crate::exit::Exit;
use crate::port::Port;

/// The port of [`Child::thread`].
pub const THREADS: Port<Thread> = Port::new("threads");

impl Child {
    /// A worker that runs `body` as a [`Thread`].
    pub fn thread<H>(name: impl Into<String>, body: impl Body<H, Output: Outcome> + Clone + Sync) -> Self {
        Self::new(name, THREADS, Thread::new(body))
    }
}

/// A function that may block, as a program. Each incarnation has a thread of its own, named after the child.
///
/// It is ready once it runs, unless its [body](Body) takes [`Ready`](crate::Ready).
///
/// **A thread cannot be killed.** A kill only makes its [`Stop`](crate::Stop) fire, if that has not already. The child
/// then shows as [`Phase::Killing`](crate::Phase::Killing), and the tree waits for it: it is not replaced, the siblings
/// before it are not stopped, and the wait for the tree's end does not return. So a thread that runs for long must take
/// `Stop` and heed it. For work that may hang, use a process.
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::{Child, Stop, Supervisor};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let sweeper = Child::thread("sweeper", |stop: Stop| {
///     while stop.blocking_sleep(Duration::from_secs(60)) {
///         println!("sweeping");
///     }
/// });
/// Supervisor::new("app").child(sweeper).start()?.shutdown().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Thread(Arc<dyn Fn(&Link) -> Exit + Send + Sync>);

impl Thread {
    /// Each start calls a clone of `body`, so each incarnation has its own clones of what that has captured.
    pub fn new<H>(body: impl Body<H, Output: Outcome> + Clone + Sync) -> Self {
        Self::of(move || Ok(body.clone()))
    }

    /// For a body that cannot be cloned. Declare it temporary: a second start fails.
    pub fn once<H>(body: impl Body<H, Output: Outcome>) -> Self {
        Self::of(only_once(body))
    }

    fn of<H, B: Body<H, Output: Outcome>>(next_body: impl Fn() -> Result<B, Exit> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |link| {
            let call = |body: B| {
                if !B::TAKES_READY {
                    link.ready();
                }
                body.call(link).into_exit()
            };
            next_body().map_or_else(|exit| exit, call)
        }))
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").finish_non_exhaustive()
    }
}

/// Runs [`Thread`]s.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Threads {}

impl Threads {
    /// Its threads have the default size of stack.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Medium for Threads {
    type Program = Thread;

    async fn run(&self, program: &Thread, link: Link) -> Exit {
        let name = link.path().rsplit(['/', '\0']).next().unwrap_or_default().to_owned();
        let (program, (running, returned)) = (program.clone(), oneshot::channel::<()>());
        let work = move || {
            let (_running, _runtime) = (running, link.control().runtime().enter());
            (program.0)(&link)
        };
        let thread = match std::thread::Builder::new().name(name).spawn(work) {
            Ok(thread) => thread,
            Err(error) => return Exit::error(error),
        };
        let _ = returned.await;
        // Its thread-local values have yet to be dropped.
        let joined = tokio::task::spawn_blocking(|| thread.join()).await;
        joined.map_or_else(Exit::error, |joined| joined.unwrap_or_else(Exit::panic))
    }
}
