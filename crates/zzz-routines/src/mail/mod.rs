//! The outgoing mail queue. A mail is a job, so the ledger is the queue, and the job's retries are the mail's.

mod compose;
mod delivery;
mod incident;
mod lines;
mod message;
mod names;
mod notice;
mod outage;
mod output;
mod queue;
mod relay;
mod route;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::Result;
use zzz_api::Client;
use zzz_core::config::Mail;
use zzz_core::routine::SendMail;
use zzz_store::home::Home;

pub use message::Message;
pub use output::of_attempt as output_of;
pub use route::{HANDED_OVER, Route, hand_over, roots_socket};

use crate::attempt::Attempt;
use delivery::{Draft, Envelope};

/// All that mail needs of its surroundings.
pub struct Office {
    pub settings: Mail,
    pub home: Home,
    pub client: Client,
}

impl Office {
    pub(crate) fn send(&self, attempt: &Attempt, mail: &SendMail, attached: &[PathBuf]) -> Result<String> {
        self.deliver(attempt, || {
            let mut body = Vec::new();
            io::stdin().read_to_end(&mut body)?;
            let to = [&mail.to, &mail.cc, &mail.bcc].into_iter().flatten().flat_map(|it| it.bare.clone()).collect();
            let from = mail.from.as_ref().map_or_else(|| self.usual_sender(), |it| it.written.clone());
            let message = compose::mail(mail, body, attached, self.settings.max_size)?;
            Ok(Draft::Ready(Envelope { from, to }, message))
        })
    }

    fn usual_sender(&self) -> String {
        self.settings.from.as_ref().map_or_else(user_name, |from| from.written.clone())
    }

    /// Waits for it. It is held until the file is dropped.
    fn lock(&self, name: &str) -> io::Result<File> {
        self.lock_file(name).and_then(|file| file.lock().map(|()| file))
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        fs::create_dir_all(self.home.routines())?;
        File::options().append(true).create(true).open(self.home.routines().join(name))
    }
}

/// What this machine calls itself in mail.
fn domain(settings: &Mail) -> String {
    settings.domain.clone().unwrap_or_else(crate::host_name)
}

/// For `doctor`.
pub fn check_aliases(settings: &Mail) -> Result<()> {
    names::Names::new(settings).map(drop)
}

pub fn user_name() -> String {
    zzz_process::account::Account::own().name()
}
