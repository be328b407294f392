//! A timeout and retries around any call.

use std::time::Duration;

use crate::policy::Backoff;

/// How often to try a call, how long each attempt may take, and how long to pause in between.
///
/// An attempt that timed out, or whose answer was lost, may have had its effect. Retry what is safe to do twice, or
/// choose the errors with [`run_if`](Self::run_if).
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::{Address, Backoff, CallError, Reply, Retry, RetryError};
///
/// struct Total(Reply<u32>);
///
/// async fn total(counter: &Address<Total>) -> Result<u32, RetryError<CallError>> {
///     let backoff = Backoff::new(Duration::from_millis(50), 2.0, Duration::from_secs(1));
///     let retry = Retry::attempts(3).timeout(Duration::from_secs(2)).backoff(backoff);
///     retry.run(|| counter.call(Total, Duration::MAX)).await
/// }
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry {
    attempts: u32,
    timeout: Option<Duration>,
    backoff: Option<Backoff>,
}

/// How the last attempt of a [`Retry`] failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RetryError<E> {
    /// With this error.
    #[error(transparent)]
    Failed(E),
    /// It was dropped after this long.
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
}

impl Retry {
    /// Tries up to this many times in all, and at least once, with no timeout and no pause.
    pub const fn attempts(attempts: u32) -> Self {
        Self { attempts, timeout: None, backoff: None }
    }

    /// Drops an attempt that takes longer than this.
    pub const fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Pauses between attempts, for longer after each.
    pub const fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff: Some(backoff), ..self }
    }

    /// Calls `attempt` until it succeeds.
    ///
    /// # Errors
    /// The last attempt's, if none did.
    pub async fn run<T, E, F>(self, attempt: impl FnMut() -> F) -> Result<T, RetryError<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        self.run_if(attempt, |_| true).await
    }

    /// As [`run`](Self::run), but tries again only after a failure that `is_worth_retrying`.
    ///
    /// # Errors
    /// The last attempt's.
    pub async fn run_if<T, E, F>(
        self,
        mut attempt: impl FnMut() -> F,
        mut is_worth_retrying: impl FnMut(&RetryError<E>) -> bool,
    ) -> Result<T, RetryError<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let (timeout, mut earlier) = (self.timeout.unwrap_or(Duration::MAX), 0);
        loop {
            let result = tokio::time::timeout(timeout, attempt()).await;
            match result.map_or(Err(RetryError::TimedOut(timeout)), |result| result.map_err(RetryError::Failed)) {
                Err(error) if earlier + 1 < self.attempts && is_worth_retrying(&error) => {}
                last => return last,
            }
            match self.backoff.map_or(Duration::ZERO, |backoff| backoff.delay(earlier)) {
                Duration::ZERO => tokio::task::yield_now().await,
                delay => tokio::time::sleep(delay).await,
            }
            earlier += 1;
        }
    }
}
