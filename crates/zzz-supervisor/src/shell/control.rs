//! Asking things of a running tree.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::time::Instant;

use super::steps::Steps;
use super::{Message, Request};
use crate::builder::Child;
use crate::exit::End;
use crate::fold::Fold;
use crate::gave_up::GaveUp;
use crate::identity::Incarnation;
use crate::status::Status;
use crate::step::{Event, Refusal, Step};

/// A handle on a running tree that does not own it. It is cheap to clone, and a task or thread can take one.
///
/// A child is named by its path, as in `app/db`. A request touches only that child, and never counts toward an
/// intensity. Once a request has been polled it is carried out, whether or not its answer is awaited.
///
/// ```
/// use std::future::pending;
/// use zzz_supervisor::{Child, Phase, Supervisor};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let tree = Supervisor::new("app").start()?;
/// tree.add("app", Child::task("cache", pending::<()>)).await?;
/// tree.ready("app/cache").await?;
///
/// tree.stop("app/cache").await?;
/// assert_eq!(tree.status().await?.children[0].phase, Phase::Held);
///
/// tree.start("app/cache").await?;
/// assert_eq!(tree.ready("app/cache").await?.generation, 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Control(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub root: Arc<str>,
    pub shell: mpsc::UnboundedSender<Message>,
    pub runtime: Handle,
    pub began: Instant,
    pub steps: broadcast::WeakSender<Arc<Step>>,
    /// The fold as it ended. The sender is dropped without that if the tree is abandoned.
    pub ended: watch::Receiver<Option<Fold>>,
}

impl Control {
    /// Waits until this child is ready, through any restarts that it takes. A declared child that has finished
    /// normally has been ready; a dynamic one is forgotten.
    ///
    /// A supervisor is ready once it has booted: each child has been ready, or is down to stay. It remains so while it
    /// restarts them.
    ///
    /// # Errors
    /// If there is no such child, or it is down to stay, or the tree has ended.
    pub async fn ready(&self, path: &str) -> Result<Incarnation, Refusal> {
        self.request(Request::Ready(path.into())).await
    }

    /// Gives a supervisor a child, or a whole subtree, after its others. It is as if declared from the start, so it
    /// comes back when that supervisor is restarted. This does not wait for it to be [`ready`](Self::ready).
    ///
    /// # Errors
    /// If the tree could not have been started with it, or is ending. Then nothing is added.
    pub async fn add(&self, supervisor: &str, child: impl Into<Child>) -> Result<(), Refusal> {
        let (declaration, bindings) = child.into().into_parts();
        self.request(Request::Add(supervisor.into(), declaration, bindings)).await.map(drop)
    }

    /// Stops a child and forgets it. Returns when it has gone.
    ///
    /// # Errors
    /// If there is no such child, or the tree is ending.
    pub async fn remove(&self, path: &str) -> Result<(), Refusal> {
        self.request(Request::Stop(Event::Remove(path.into()))).await.map(drop)
    }

    /// Stops a child, and holds it down through restarts of its group and of its supervisors. Returns when it has gone.
    ///
    /// # Errors
    /// If there is no such child, or the tree is ending.
    pub async fn stop(&self, path: &str) -> Result<(), Refusal> {
        self.request(Request::Stop(Event::Stop(path.into()))).await.map(drop)
    }

    /// Starts a child that is held, finished or backing off, and leaves one that is up alone. If its supervisor is
    /// down, it starts when that does. This does not wait for it to be [`ready`](Self::ready).
    ///
    /// # Errors
    /// If there is no such child, or the tree is ending.
    pub async fn start(&self, path: &str) -> Result<(), Refusal> {
        self.request(Request::Change(Event::Start(path.into()))).await.map(drop)
    }

    /// As [`start`](Self::start), but a child that is up is stopped first.
    ///
    /// # Errors
    /// If there is no such child, or the tree is ending.
    pub async fn restart(&self, path: &str) -> Result<(), Refusal> {
        self.request(Request::Change(Event::Restart(path.into()))).await.map(drop)
    }

    /// How the tree stands, or how it stood when it ended.
    ///
    /// # Errors
    /// Only if the tree was [abandoned](Failure::Abandoned).
    pub async fn status(&self) -> Result<Status, Failure> {
        let (answer, status) = oneshot::channel();
        self.send(Message::Status(answer));
        match status.await {
            Ok(status) => Ok(status),
            Err(_) => self.at_end(|fold| Some(fold.status())).await,
        }
    }

    /// The time since the tree was started: the clock of each [`Step`] and [`Standing`](crate::Standing).
    ///
    /// ```
    /// # async fn show(tree: zzz_supervisor::Control) -> Result<(), zzz_supervisor::Failure> {
    /// for child in tree.status().await?.children {
    ///     println!("{} has been {} for {:?}", child.path, child.phase, tree.elapsed() - child.since);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn elapsed(&self) -> Duration {
        // A test may have paused that runtime's clock.
        let _runtime = self.0.runtime.enter();
        self.0.began.elapsed()
    }

    /// The steps from now on. For the very first ones, see [`Prepared::steps`](crate::Prepared::steps).
    pub fn steps(&self) -> Steps {
        Steps(self.0.steps.upgrade().unwrap_or_else(|| broadcast::Sender::new(1)).subscribe())
    }

    /// Has the tree stop its children in reverse order, and does not wait for that.
    pub fn begin_shutdown(&self) {
        self.report(Event::Shutdown);
    }

    /// Has the tree kill all its children at once, even if it is already stopping them, and does not wait for that.
    pub fn kill(&self) {
        self.report(Event::Kill);
    }

    /// Stops the tree in order, and [`wait`](Self::wait)s. A child of the tree would be waiting for itself, and calls
    /// [`begin_shutdown`](Self::begin_shutdown) instead.
    ///
    /// # Errors
    /// As for `wait`: the tree may have given up first.
    pub async fn shutdown(&self) -> Result<End, Failure> {
        self.begin_shutdown();
        self.wait().await
    }

    /// Waits for the tree to end. By then every child has stopped and cleaned up, and every program has been dropped.
    /// Safe to cancel, and to call again.
    ///
    /// # Errors
    /// If the root gave up.
    pub async fn wait(&self) -> Result<End, Failure> {
        self.at_end(|fold| fold.end().cloned()).await?.map_err(Failure::GaveUp)
    }

    async fn at_end<T>(&self, read: impl FnOnce(&Fold) -> Option<T>) -> Result<T, Failure> {
        let mut ended = self.0.ended.clone();
        let fold = ended.wait_for(Option::is_some).await.ok();
        fold.and_then(|fold| read(fold.as_ref()?)).ok_or(Failure::Abandoned)
    }

    pub(super) async fn request(&self, request: Request) -> Result<Incarnation, Refusal> {
        let (answer, answered) = oneshot::channel();
        self.send(Message::Request(request, answer));
        match answered.await {
            Ok(answer) => answer,
            Err(_) => Err(self.at_end(|fold| fold.end().map(Refusal::after)).await.unwrap_or(Refusal::ShutDown)),
        }
    }

    pub(crate) fn report(&self, event: Event) {
        self.send(Message::Report(event));
    }

    fn send(&self, message: Message) {
        // After the end it is dropped, and so is the means to answer it.
        let _ = self.0.shell.send(message);
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Control").field(&self.0.root).finish()
    }
}

/// Why a tree did not end well.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The root passed its intensity.
    #[error(transparent)]
    GaveUp(GaveUp),
    /// The tree's runtime was shut down under it. Its children were killed, and nothing waited for them.
    #[error("the tree's runtime was shut down before the tree had ended")]
    Abandoned,
}

impl Failure {
    /// The error that the give-up began with, if it is an `E`. See [`GaveUp::downcast_ref`].
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        match self {
            Self::GaveUp(gave_up) => gave_up.downcast_ref(),
            Self::Abandoned => None,
        }
    }
}
