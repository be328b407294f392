//! The reader: a thread with a connection of its own, so that questions are answered while the writer waits on a sync.

use std::time::Duration;

use zzz_store::ledger::{Ledger, Snapshot};
use zzz_supervisor::{Address, Mailbox, Reply, mailbox};

use crate::error::{Error, Result};

type Question = Box<dyn FnOnce(&mut dyn Ledger) + Send>;

#[derive(Clone)]
pub struct Reader(Address<Question>);

impl Reader {
    /// The handle, and what its thread is to run.
    pub fn new(mut ledger: Box<dyn Ledger>) -> (Self, impl FnOnce() + Send) {
        let (address, mut inbox): (_, Mailbox<Question>) = mailbox(256);
        let serve = move || {
            while let Some(question) = inbox.blocking_receive() {
                question(&mut *ledger);
            }
        };
        (Self(address), serve)
    }

    pub async fn ask<R: Send + 'static>(
        &self,
        read: impl FnOnce(&dyn Snapshot) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let question = |reply: Reply<Result<R>>| -> Question {
            Box::new(move |ledger| {
                if !reply.is_abandoned() {
                    reply.send(ledger.read().map_err(Error::from).and_then(|snapshot| read(&*snapshot)));
                }
            })
        };
        self.0.call(question, Duration::MAX).await?
    }

    pub async fn gone(&self) {
        self.0.gone().await;
    }
}
