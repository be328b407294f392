//! Publishing each step, to readers and to `tracing`.

use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};

use crate::exit::Exit;
use crate::step::{Action, Event, Step};

/// How many steps a reader may fall behind.
pub(super) const BACKLOG: usize = 1024;

/// Every step of a tree, from the moment of subscribing. A reader never holds the tree up.
///
/// ```
/// use zzz_supervisor::{Child, Drivers, Supervisor};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let app = Supervisor::new("app").child(Child::task("idle", std::future::pending::<()>));
/// let app = app.prepare(Drivers::new())?;
/// let mut steps = app.steps();
/// let tree = app.start();
/// tree.ready("app").await?;
/// tree.shutdown().await?;
///
/// let mut story = Vec::new();
/// while let Some(step) = steps.next().await {
///     story.push(step?.to_string());
/// }
/// assert_eq!(story, [
///     "asked to boot -> boot app; start app/idle#1",
///     "app/idle#1 reported ready -> app/idle is up; app is up",
///     "asked to shut down -> wind app down; stop app/idle#1",
///     "app/idle#1 ended normally -> app/idle is down; app has ended",
/// ]);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Steps(pub(super) broadcast::Receiver<Arc<Step>>);

impl Steps {
    /// The next step, or `None` after the tree's last. Safe to cancel.
    ///
    /// # Errors
    /// A reader that has fallen more than 1,024 steps behind is told so once, and goes on with the oldest that is left.
    pub async fn next(&mut self) -> Option<Result<Arc<Step>, Missed>> {
        match self.0.recv().await {
            Ok(step) => Some(Ok(step)),
            Err(RecvError::Lagged(steps)) => Some(Err(Missed { steps })),
            Err(RecvError::Closed) => None,
        }
    }
}

/// A reader of [`Steps`] was too slow. The tree's [status](crate::Control::status) says where things stand now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("missed {steps} steps")]
#[non_exhaustive]
pub struct Missed {
    /// How many it will not see.
    pub steps: u64,
}

pub(super) fn publish(step: &Step, readers: &broadcast::Sender<Arc<Step>>) {
    let decides = |is_it: fn(&Action) -> bool| step.decisions.iter().any(|decision| is_it(&decision.action));
    match step.event {
        _ if decides(|action| matches!(action, Action::GiveUp(_))) => {
            tracing::error!(target: "zzz_supervisor", "{step}");
        }
        _ if decides(|action| matches!(action, Action::Restart | Action::Blame(_))) => {
            tracing::warn!(target: "zzz_supervisor", "{step}");
        }
        Event::Exited(_, Exit::Abnormal(_)) => tracing::warn!(target: "zzz_supervisor", "{step}"),
        Event::Alive(_) => tracing::trace!(target: "zzz_supervisor", "{step}"),
        _ => tracing::debug!(target: "zzz_supervisor", "{step}"),
    }
    if readers.receiver_count() > 0 {
        let _ = readers.send(Arc::new(step.clone()));
    }
}
