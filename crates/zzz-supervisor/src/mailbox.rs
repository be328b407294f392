//! Typed, bounded mailboxes: send, call with a timeout, and be told when the other end dies.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, mpsc, oneshot};

/// Makes a mailbox that holds up to `capacity` messages (at least one), and its first address.
///
/// A message is moved, so it has one owner at a time. A full mailbox makes its senders wait, so no backlog grows
/// without bound. Either end may be a task or a plain thread.
///
/// A child's body captures its [`Mailbox`], and each incarnation gets a clone, so its [`Address`] stays good across
/// restarts. Nothing is ever delivered twice:
///
/// | When the child ends, a message that | Is | And its caller |
/// |---|---|---|
/// | it has taken | lost with it | gets [`CallError::Dropped`] at once |
/// | is in the mailbox, or comes while it is down, even if it has finished | kept for a next incarnation | waits, up to its timeout |
/// | is left when the child is removed or its tree ends | dropped | gets [`CallError::Dropped`] |
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::{Child, Reply, Supervisor, mailbox};
///
/// enum Counter {
///     Add(u32),
///     Total(Reply<u32>),
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (counter, mut inbox) = mailbox(16);
/// let count = async move || {
///     let mut total = 0;
///     while let Some(message) = inbox.receive().await {
///         match message {
///             Counter::Add(more) => total += more,
///             Counter::Total(reply) => reply.send(total),
///         }
///     }
/// };
/// let tree = Supervisor::new("app").child(Child::task("counter", count)).start()?;
///
/// counter.send(Counter::Add(2)).await?;
/// assert_eq!(counter.call(Counter::Total, Duration::from_secs(1)).await?, 2);
/// # Ok(()) }
/// ```
pub fn mailbox<M>(capacity: usize) -> (Address<M>, Mailbox<M>) {
    let (sender, receiver) = mpsc::channel(capacity.clamp(1, Semaphore::MAX_PERMITS));
    (Address(sender), Mailbox(Arc::new(Mutex::new(receiver))))
}

/// Where to send messages of type `M`. Those from one sender arrive in the order sent.
pub struct Address<M>(mpsc::Sender<M>);

impl<M> Address<M> {
    /// Waits for room, and delivers `message`.
    ///
    /// # Errors
    /// Gives the message back if the mailbox has been dropped.
    pub async fn send(&self, message: M) -> Result<(), Gone<M>> {
        self.0.send(message).await.map_err(|error| Gone(error.0))
    }

    /// As [`send`](Self::send), for a plain thread.
    ///
    /// # Errors
    /// As for `send`.
    ///
    /// # Panics
    /// If called from a task.
    pub fn blocking_send(&self, message: M) -> Result<(), Gone<M>> {
        self.0.blocking_send(message).map_err(|error| Gone(error.0))
    }

    /// Delivers `message` only if there is room now.
    ///
    /// # Errors
    /// Gives the message back if the mailbox is full or has been dropped.
    pub fn try_send(&self, message: M) -> Result<(), TrySendError<M>> {
        self.0.try_send(message).map_err(|error| match error {
            mpsc::error::TrySendError::Full(message) => TrySendError::Full(message),
            mpsc::error::TrySendError::Closed(message) => TrySendError::Gone(message),
        })
    }

    /// Sends the message that `request` builds around a [`Reply`], and waits for the answer.
    ///
    /// `timeout` covers the wait for room as well. [`Duration::MAX`] waits for ever. A supervised thread calls with
    /// [`Stop::blocking_until`](crate::Stop::blocking_until).
    ///
    /// # Errors
    /// The [`CallError`] says whether the request may still have had an effect.
    pub async fn call<R>(&self, request: impl FnOnce(Reply<R>) -> M, timeout: Duration) -> Result<R, CallError> {
        let mut on_timeout = CallError::Busy;
        let exchange = async {
            let room = self.0.reserve().await.map_err(|_| CallError::Gone)?;
            let (reply, answer) = oneshot::channel();
            room.send(request(Reply(reply)));
            on_timeout = CallError::TimedOut;
            answer.await.map_err(|_| CallError::Dropped)
        };
        let finished = tokio::time::timeout(timeout, exchange).await;
        finished.unwrap_or(Err(on_timeout))
    }

    /// Returns once the mailbox has been dropped, with all its clones. A restart is not that; its child's removal is.
    pub async fn gone(&self) {
        self.0.closed().await;
    }
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The receiving end. Its clones share it, and each message goes to one of them, so a pool of workers can too.
///
/// Dropping the last drops the messages in it, and so fails their calls.
pub struct Mailbox<M>(Arc<Mutex<mpsc::Receiver<M>>>);

impl<M> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M> Mailbox<M> {
    /// The next message, or `None` once it is empty and every address has been dropped. Safe to cancel.
    pub async fn receive(&mut self) -> Option<M> {
        self.0.lock().await.recv().await
    }

    /// As [`receive`](Self::receive), for a plain thread. A supervised one has to hear a request to stop as well, with
    /// [`Stop::blocking_until`](crate::Stop::blocking_until).
    ///
    /// # Panics
    /// If called from a task.
    pub fn blocking_receive(&mut self) -> Option<M> {
        self.0.blocking_lock().blocking_recv()
    }

    /// The messages that are here now, without waiting for more: a batch to handle together.
    pub fn drain(&mut self) -> impl Iterator<Item = M> {
        // A clone that holds the lock is about to take them itself.
        let mut receiver = self.0.try_lock().ok();
        let here = receiver.as_ref().map_or(0, |receiver| receiver.len());
        (0..here).map_while(move |_| receiver.as_mut()?.try_recv().ok())
    }
}

/// The means to answer one [`Address::call`]. Dropping it fails the call at once.
pub struct Reply<R>(oneshot::Sender<R>);

impl<R> Reply<R> {
    /// Answers the caller. If it no longer waits, the answer is dropped.
    pub fn send(self, answer: R) {
        let _ = self.0.send(answer);
    }

    /// Whether the caller has stopped waiting.
    pub fn is_abandoned(&self) -> bool {
        self.0.is_closed()
    }
}

/// The mailbox has been dropped. Holds the message that was not delivered.
#[derive(thiserror::Error)]
#[error("the receiver is gone")]
pub struct Gone<M>(pub M);

/// Why [`Address::try_send`] did not deliver the message that this holds.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum TrySendError<M> {
    /// There is no room now.
    #[error("the mailbox is full")]
    Full(M),
    /// The mailbox has been dropped.
    #[error("the receiver is gone")]
    Gone(M),
}

/// Why [`Address::call`] has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The mailbox had been dropped. The request was not delivered.
    #[error("the receiver is gone")]
    Gone,
    /// The mailbox stayed full. The request was not delivered.
    #[error("the receiver is too busy to take the request")]
    Busy,
    /// The request was delivered, but dropped unanswered. It may have had an effect.
    #[error("the receiver dropped the request without an answer")]
    Dropped,
    /// The request was delivered, and may still have an effect.
    #[error("the receiver did not answer in time")]
    TimedOut,
}

/// These hold a user's type, which need not be `Debug` itself.
macro_rules! debug_by_name {
    ($($name:ident),*) => {$(
        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

debug_by_name!(Address, Mailbox, Reply, Gone);

impl<M> fmt::Debug for TrySendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Gone(_) => "Gone(..)",
        })
    }
}
