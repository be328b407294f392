//! Starting a tree, and owning it.

use std::fmt;
use std::ops::Deref;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::Instant;

use super::control::{Control, Failure, Shared};
use super::steps::{BACKLOG, Steps};
use super::waiters::Waiters;
use super::{Shell, Slot, slots};
use crate::builder::{Child, Supervisor};
use crate::exit::End;
use crate::fold::Fold;
use crate::identity::Id;
use crate::media::{Drivers, catch_panic};
use crate::step::{Refusal, Step};

impl Supervisor {
    /// Starts a tree of tasks and threads, with this as its root. It does not wait for them to be
    /// [`ready`](Control::ready).
    ///
    /// # Errors
    /// As for [`prepare`](Self::prepare).
    ///
    /// # Panics
    /// Outside a tokio runtime that has its timers enabled.
    pub fn start(self) -> Result<Tree, Refusal> {
        Ok(self.prepare(Drivers::new())?.start())
    }

    /// Checks the whole tree, and finds each child's medium among `drivers`. Nothing is started yet.
    ///
    /// # Errors
    /// If a declaration anywhere in it contradicts itself, or names a port that has no driver.
    pub fn prepare(self, drivers: Drivers) -> Result<Prepared, Refusal> {
        let (declaration, bindings) = Child::from(self).into_parts();
        let (root, slots) = (declaration.path_of(0, None), slots(&drivers, None, &declaration, bindings));
        let fold = Fold::new(declaration)?;
        Ok(Prepared { root, fold, slots: slots?, drivers, steps: broadcast::Sender::new(BACKLOG) })
    }
}

/// A tree that has passed its checks, and has not taken its first step.
#[must_use]
pub struct Prepared {
    root: Arc<str>,
    fold: Fold,
    slots: Vec<Slot>,
    drivers: Drivers,
    steps: broadcast::Sender<Arc<Step>>,
}

impl Prepared {
    /// All its steps, from the first.
    pub fn steps(&self) -> Steps {
        Steps(self.steps.subscribe())
    }

    /// Starts it on the current runtime. It does not wait for the children to be [`ready`](Control::ready).
    ///
    /// # Panics
    /// Outside a tokio runtime that has its timers enabled.
    pub fn start(self) -> Tree {
        let Self { root, fold, slots, drivers, steps } = self;
        let ((shell, inbox), (end, ended)) = (mpsc::unbounded_channel(), watch::channel(None));
        let (runtime, began) = (Handle::current(), Instant::now());
        let control = Control(Arc::new(Shared { root, shell, runtime, began, steps: steps.downgrade(), ended }));
        let slots = (0..).map(Id).zip(slots).collect();
        let waiters = Waiters::default();
        let shell = Shell { fold, drivers, slots, waiters, steps, control: control.clone(), now: Duration::ZERO };
        // Made here, so that a runtime without timers fails the caller.
        let timer = Box::pin(tokio::time::sleep(Duration::MAX));
        tokio::spawn(async move { _ = end.send(Some(shell.run(inbox, timer).await)) });
        Tree(control)
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prepared").field(&self.root).finish()
    }
}

/// A running tree. All the methods of its [`Control`] can be called on it.
///
/// Dropping it begins a graceful shutdown, which goes on for as long as the runtime does. To know that the children
/// have cleaned up before `main` returns, end with [`until`](Self::until), [`scope`](Self::scope) or
/// [`shutdown`](Control::shutdown).
#[derive(Debug)]
#[must_use = "dropping a tree shuts it down"]
pub struct Tree(Control);

impl Tree {
    /// A handle for others, which does not keep the tree running.
    pub fn control(&self) -> Control {
        self.0.clone()
    }

    /// Runs until the tree ends by itself, or until `signal` comes, and then stops it in order and waits for that.
    ///
    /// ```no_run
    /// use tokio::signal::unix::{SignalKind, signal};
    ///
    /// # async fn run(app: zzz_supervisor::Supervisor) -> Result<(), Box<dyn std::error::Error>> {
    /// let mut terminate = signal(SignalKind::terminate())?;
    /// app.start()?.until(terminate.recv()).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the root gave up.
    pub async fn until(self, signal: impl Future) -> Result<End, Failure> {
        tokio::select! {
            ended = self.wait() => return ended,
            _ = signal => {}
        }
        self.shutdown().await
    }

    /// Runs `body`, and then stops the tree in order and waits for that, also if `body` has panicked.
    ///
    /// ```
    /// use zzz_supervisor::{Child, Supervisor};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let app = Supervisor::new("app").child(Child::task("db", std::future::pending::<()>));
    /// let db = app.start()?.scope(async |tree| tree.ready("app/db").await).await??;
    /// assert_eq!(db.generation, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the root gave up. A `body` that is still running then is dropped.
    pub async fn scope<F: Future>(self, body: impl FnOnce(Control) -> F) -> Result<F::Output, Failure> {
        let result = {
            let body = pin!(async { body(self.control()).await });
            tokio::select! {
                biased;
                Err(failure) = self.wait() => return Err(failure),
                result = catch_panic(body) => result,
            }
        };
        let ended = self.shutdown().await;
        let output = result.unwrap_or_else(|panic| resume_unwind(panic));
        ended.map(|_| output)
    }
}

impl Deref for Tree {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.0
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.begin_shutdown();
    }
}
