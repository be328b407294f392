//! The reader: a thread with a connection of its own, so that questions are answered while the writer waits on a sync.

use std::time::Duration;

use zzz_process::trap;
use zzz_store::ledger::{Ledger, Snapshot};
use zzz_supervisor::{Address, Mailbox, Reply, mailbox};

use crate::error::{Error, Result};

type Question = Box<dyn FnOnce(&mut dyn Ledger) + Send>;

#[derive(Clone)]
pub struct Reader(Address<Question>);

/// The thread's end.
pub struct Answerer {
    inbox: Mailbox<Question>,
    ledger: Box<dyn Ledger>,
}

impl Answerer {
    pub fn run(&mut self) {
        while let Some(question) = self.inbox.blocking_receive() {
            trap::reach("before-answer");
            question(&mut *self.ledger);
        }
    }
}

impl Reader {
    pub fn new(ledger: Box<dyn Ledger>) -> (Self, Answerer) {
        let (address, inbox) = mailbox(256);
        (Self(address), Answerer { inbox, ledger })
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
}
