//! Starting and stopping the children of a dynamic supervisor.

use std::fmt;
use std::sync::Arc;

use super::Request;
use super::control::Control;
use crate::identity::Incarnation;
use crate::port::Port;
use crate::step::Refusal;

/// A handle on a [dynamic supervisor](crate::Supervisor::dynamic) whose children run programs of type `P`.
///
/// ```
/// use zzz_supervisor::{Members, Refusal, StopOutcome, Supervisor, TASKS, Task};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let tree = Supervisor::dynamic("sessions", Members::new(TASKS, 1)).start()?;
/// let sessions = tree.pool("sessions", TASKS);
/// let session = Task::new(std::future::pending::<()>);
///
/// let first = sessions.start(session.clone()).await?;
/// assert!(matches!(sessions.start(session).await, Err(Refusal::Full(_))));
///
/// assert_eq!(sessions.stop(first).await, StopOutcome::Stopped);
/// assert_eq!(sessions.stop(first).await, StopOutcome::Missed);
/// # Ok(()) }
/// ```
pub struct Pool<P> {
    control: Control,
    path: Arc<str>,
    port: Port<P>,
}

/// What came of [`Pool::stop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopOutcome {
    /// The child has gone, and is forgotten.
    Stopped,
    /// That incarnation is no longer current, and nothing was done. The child has ended for good, or been restarted.
    Missed,
}

impl Control {
    /// The dynamic supervisor at `path`, which was declared with `port`. Both are checked at each start, so the handle
    /// stays good through that supervisor's restarts.
    pub fn pool<P>(&self, path: &str, port: Port<P>) -> Pool<P> {
        Pool { control: self.clone(), path: path.into(), port }
    }
}

impl<P: Send + Sync + 'static> Pool<P> {
    /// Starts a child, and gives its id and generation. This does not wait for it to be ready.
    ///
    /// # Errors
    /// [`Refusal::Full`] at the ceiling, and [`Refusal::NotRunning`] while the supervisor is down or cooling down. One
    /// that has earlier siblings is down until they are up, so wait for it to be [`ready`](Control::ready).
    /// Others if the path or the port is wrong, or the tree is ending. A program that is refused is dropped.
    pub async fn start(&self, program: P) -> Result<Incarnation, Refusal> {
        self.control.request(Request::StartDynamic(Arc::clone(&self.path), self.port.key(), Arc::new(program))).await
    }

    /// Stops a child of this pool if this is still its current incarnation, and returns when it has gone.
    ///
    /// To stop a child whatever its generation, [`remove`](Control::remove) its [`path`](Self::path_of).
    pub async fn stop(&self, child: Incarnation) -> StopOutcome {
        let answer = self.control.request(Request::StopDynamic(self.path_of(child), child)).await;
        answer.map_or(StopOutcome::Missed, |_| StopOutcome::Stopped)
    }

    /// The path by which [`Control`] knows a child of this pool.
    pub fn path_of(&self, child: Incarnation) -> String {
        format!("{}/{}", self.path, child.id)
    }
}

impl<P> Clone for Pool<P> {
    fn clone(&self) -> Self {
        Self { control: self.control.clone(), path: Arc::clone(&self.path), port: self.port }
    }
}

impl<P> fmt::Debug for Pool<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("path", &self.path).field("port", &self.port).finish()
    }
}
