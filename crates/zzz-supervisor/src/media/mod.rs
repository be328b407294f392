//! Media: the ways in which a worker can run. A medium knows nothing of strategy, order or policy.

pub mod body;
pub mod handles;
pub mod link;
pub mod task;
pub mod thread;

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use crate::exit::Exit;
use crate::port::{AnyProgram, Port, PortKey};
use link::Link;
use task::{TASKS, Tasks};
use thread::{THREADS, Threads};

/// A way to run workers: as tasks, threads, processes, containers, or at the other end of a socket.
///
/// Run the [conformance suite](crate::conformance) on one that you write.
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::{AutoShutdown, Child, Drivers, End, Exit, Link, Medium, Port, Restart, Supervisor};
///
/// /// Its programs are naps.
/// struct Bed;
///
/// impl Medium for Bed {
///     type Program = Duration;
///
///     async fn run(&self, nap: &Duration, link: Link) -> Exit {
///         link.ready();
///         let _ = tokio::time::timeout(*nap, link.stop_requested()).await;
///         Exit::Normal
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// const NAPS: Port<Duration> = Port::new("naps");
/// let nap = Child::new("nap", NAPS, Duration::from_millis(1)).restart(Restart::Transient).significant();
/// let day = Supervisor::new("day").auto_shutdown(AutoShutdown::AnySignificant).child(nap);
///
/// let tree = day.prepare(Drivers::new().bind(NAPS, Bed))?.start();
/// assert_eq!(tree.wait().await?, End::AutoShutdown);
/// # Ok(()) }
/// ```
pub trait Medium: Send + Sync + 'static {
    /// What a child on this medium is to run. One is kept for each child, and run again at each restart.
    type Program: Send + Sync + 'static;

    /// Runs one incarnation, in a task of its own. The future is polled to its end, and a panic in it is an abnormal
    /// exit. It must:
    ///
    /// - call [`Link::ready`] once the child is ready, and not at all if it could not be started;
    /// - pass on the child's keep-alives to [`Link::alive`];
    /// - ask the child to stop at [`Link::stop_requested`], and use force, if it has any, at [`Link::kill_ordered`];
    /// - return only when the child is gone with all that it held, since its replacement may start at once.
    fn run(&self, program: &Self::Program, link: Link) -> impl Future<Output = Exit> + Send;
}

/// For a medium that serves several ports or trees.
impl<M: Medium> Medium for Arc<M> {
    type Program = M::Program;

    fn run(&self, program: &Self::Program, link: Link) -> impl Future<Output = Exit> + Send {
        M::run(self, program, link)
    }
}

/// Which medium serves each [`Port`] of a tree.
#[derive(Clone)]
#[must_use]
pub struct Drivers(HashMap<PortKey, Arc<dyn Driver>>);

impl Drivers {
    /// With [`Tasks`] on [`TASKS`], and [`Threads`] on [`THREADS`].
    pub fn new() -> Self {
        Self(HashMap::new()).bind(TASKS, Tasks::new()).bind(THREADS, Threads::new())
    }

    /// Has `medium` serve `port`, in place of any that did.
    pub fn bind<M: Medium>(mut self, port: Port<M::Program>, medium: M) -> Self {
        self.0.insert(port.key(), Arc::new(medium));
        self
    }

    pub(crate) fn get(&self, port: PortKey) -> Option<Arc<dyn Driver>> {
        self.0.get(&port).cloned()
    }
}

impl Default for Drivers {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Drivers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys().map(|port| port.name)).finish()
    }
}

/// A medium, whatever its type of program.
pub(crate) trait Driver: Send + Sync {
    /// Runs one incarnation, and reports its exit.
    fn spawn(self: Arc<Self>, program: AnyProgram, link: Link);
}

impl<M: Medium> Driver for M {
    fn spawn(self: Arc<Self>, program: AnyProgram, link: Link) {
        let program = program.downcast::<M::Program>().expect("a port's key includes the type of its programs");
        tokio::spawn(async move {
            let exit = catch_panic(pin!(async { self.run(&program, link.clone()).await })).await;
            // First, so that nothing of a tree outlives the wait for its end.
            drop((self, program));
            link.exited(exit.unwrap_or_else(Exit::panic));
        });
    }
}

pub(crate) fn catch_panic<F: Future>(
    mut future: Pin<&mut F>,
) -> impl Future<Output = Result<F::Output, Box<dyn Any + Send>>> {
    poll_fn(move |context| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context))) {
        Ok(polled) => polled.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
}
