//! Keeping the ledger up with one running command: its log, what its processes deposit, and at its end all the rest.

use std::convert::Infallible;
use std::future::pending;
use std::path::Path;
use std::time::Duration;

use tokio::sync::watch;
use zzz_core::id::JobId;
use zzz_core::life::Generation;
use zzz_process::{Status, output, record};
use zzz_store::home::Home;
use zzz_store::papers::{self, LOGS, prefix_of};

use super::Courier;

/// What a node that dies takes with it of a log is what came in this time, and what was on its way.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub struct Escort<'a> {
    courier: &'a Courier,
    job: JobId,
    folder: &'a Path,
    prefix: String,
}

impl<'a> Escort<'a> {
    pub fn new(courier: &'a Courier, home: &Home, job: JobId, folder: &'a Path) -> Self {
        Self { courier, job, folder, prefix: prefix_of(folder.strip_prefix(home.job(job)).unwrap_or(folder)) }
    }

    pub async fn accompany(&self, statuses: watch::Receiver<Option<Status>>, stored: watch::Sender<u64>) -> Infallible {
        tokio::select! {
            never = self.send_log(statuses.clone()) => never,
            never = self.take_deposits(statuses, stored) => never,
        }
    }

    async fn send_log(&self, mut statuses: watch::Receiver<Option<Status>>) -> Infallible {
        // Until its keeper has it, the directory may be on its way here.
        let mut is_ours = statuses.wait_for(Option::is_some).await.is_ok();
        let mut sent = 0;
        while is_ours {
            tokio::time::sleep(LOG_INTERVAL).await;
            let length = output::length(self.folder);
            if std::mem::replace(&mut sent, length) != length {
                is_ours = self.courier.send(self.job, vec![format!("{}{LOGS}", self.prefix)]).await;
            }
        }
        pending().await
    }

    /// If the job is no longer this node's, they go unanswered until the keeper ends them.
    async fn take_deposits(
        &self,
        mut statuses: watch::Receiver<Option<Status>>,
        stored: watch::Sender<u64>,
    ) -> Infallible {
        while statuses.changed().await.is_ok() {
            let mut deposits = statuses.borrow_and_update().as_ref().map(|it| it.deposits.clone()).unwrap_or_default();
            deposits.retain(|&(number, _)| number > *stored.borrow());
            let prefixes = deposits.iter().flat_map(|(_, prefixes)| prefixes.split(' ')).map(String::from).collect();
            if let Some(&(last, _)) = deposits.last()
                && self.courier.send(self.job, prefixes).await
            {
                stored.send_replace(last);
            }
        }
        pending().await
    }

    /// Before its end is reported. A start that no keeper has claimed here has left nothing to go by.
    pub async fn conclude(&self, generation: Generation) {
        let has_run = || record::last_start(self.folder).is_some_and(|(last, _)| last == generation.0);
        if !(self.prefix.is_empty() && papers::is_blank(self.folder)) && has_run() {
            self.courier.send(self.job, vec![self.prefix.clone()]).await;
        }
    }
}
