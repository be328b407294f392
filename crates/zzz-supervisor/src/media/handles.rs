//! What the body of a task or a thread can take as arguments.

use std::time::Duration;

use super::link::Link;

/// For a child that needs time to become ready. Its later siblings wait until it has called [`notify`](Self::notify).
///
/// ```
/// use tokio::net::TcpListener;
/// use zzz_supervisor::Ready;
///
/// async fn server(ready: Ready) -> std::io::Result<()> {
///     let listener = TcpListener::bind("127.0.0.1:0").await?;
///     ready.notify();
///     loop {
///         let (client, _) = listener.accept().await?;
///     }
/// }
/// # let _ = zzz_supervisor::Child::task("server", server);
/// ```
#[derive(Debug)]
pub struct Ready(pub(super) Link);

impl Ready {
    /// Says that the child is ready. A child that ends without this, or misses its start timeout, has failed.
    pub fn notify(self) {
        self.0.ready();
    }
}

/// For a child that has something to do before it stops. A task without one is dropped when it is asked to stop.
///
/// A clone can be given to work that the child has spawned: it also fires when the child has ended, however that was.
///
/// ```
/// use tokio::io::AsyncWriteExt;
/// use zzz_supervisor::{Mailbox, Stop};
///
/// async fn writer(mut lines: Mailbox<String>, stop: Stop) -> std::io::Result<()> {
///     let mut out = tokio::io::BufWriter::new(tokio::io::sink());
///     while let Some(Some(line)) = stop.until(lines.receive()).await {
///         out.write_all(line.as_bytes()).await?;
///     }
///     out.flush().await
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Stop(pub(super) Link);

impl Stop {
    /// Returns once the child is asked to stop. Safe to cancel.
    pub async fn requested(&self) {
        self.0.stop_requested().await;
    }

    /// Whether it has been.
    pub fn is_requested(&self) -> bool {
        self.0.is_stop_requested()
    }

    /// The output of `work`, or `None` if the child is asked to stop first, in which case `work` is dropped.
    pub async fn until<F: Future>(&self, work: F) -> Option<F::Output> {
        tokio::select! {
            biased;
            () = self.requested() => None,
            output = work => Some(output),
        }
    }

    /// As [`until`](Self::until), for a thread.
    ///
    /// # Panics
    /// If called from a task.
    pub fn blocking_until<F: Future>(&self, work: F) -> Option<F::Output> {
        self.0.control().runtime().block_on(self.until(work))
    }

    /// Puts a thread to sleep, and says whether it slept to the end, and was not asked to stop.
    ///
    /// # Panics
    /// If called from a task.
    pub fn blocking_sleep(&self, time: Duration) -> bool {
        self.blocking_until(async { tokio::time::sleep(time).await }).is_some()
    }
}

/// For a child that is declared with a [`keep_alive`](crate::Child::keep_alive).
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::{Child, KeepAlive};
///
/// async fn poll(keep_alive: KeepAlive) {
///     loop {
///         tokio::time::sleep(Duration::from_secs(10)).await;
///         println!("polling");
///         keep_alive.send();
///     }
/// }
/// let poller = Child::task("poller", poll).keep_alive(Duration::from_secs(60));
/// ```
#[derive(Clone, Debug)]
pub struct KeepAlive(pub(super) Link);

impl KeepAlive {
    /// Says that the child is getting on. Call it from the work itself: a timer would go on when that has hung.
    pub fn send(&self) {
        self.0.alive();
    }
}
