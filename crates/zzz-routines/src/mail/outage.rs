//! Sparing a relay that is down.
//!
//! The first mail to find it so leaves a note, and the others then wait without trying. One job watches the relay, and
//! sets them all going when it is back.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use zzz_api::JobSpec;
use zzz_api::request::Submission;
use zzz_core::bytes::Bytes;
use zzz_core::config::Relay;
use zzz_core::words::counted;
use zzz_store::durable;

use super::relay::{BadLogin, Session};
use super::{Office, Route, queue};
use crate::attempt::{now, progress};

const MOST_CONNECTIONS: u32 = 4;
pub(super) const WATCHER: &str = "mail-relay";
/// A note that has not been renewed for this long has lost its watcher.
const STALE: Duration = Duration::from_secs(900);

#[derive(Serialize, Deserialize)]
struct Outage {
    /// Its watcher's.
    key: String,
    checked: Timestamp,
    why: String,
    is_login: bool,
    /// Under others, the relay is worth another try.
    settings: String,
}

impl Office {
    fn outage_note(&self) -> PathBuf {
        self.home.routines().join("relay-outage")
    }

    fn outage(&self) -> Option<Outage> {
        let outage: Outage = serde_json::from_slice(&fs::read(self.outage_note()).ok()?).ok()?;
        Some(outage).filter(|outage| now().duration_since(outage.checked).unsigned_abs() < STALE)
    }

    fn mark_of_settings(&self) -> String {
        let files = [&self.settings.password_file, &self.settings.ca_file];
        let times = files.map(|file| fs::metadata(file.as_ref()?).ok()?.modified().ok());
        crate::mark(format!("{:?} {times:?}", self.settings))
    }

    fn note_outage(&self, error: &anyhow::Error) -> Result<Outage> {
        let _lock = self.lock("relay.lock")?;
        let key = self.outage().map_or_else(durable::unique_name, |outage| Ok(outage.key))?;
        let outage = Outage {
            key,
            checked: now(),
            why: format!("{error:#}"),
            is_login: error.is::<BadLogin>(),
            settings: self.mark_of_settings(),
        };
        durable::replace(&self.outage_note(), &serde_json::to_vec(&outage)?, &self.home.routines())?;
        Ok(outage)
    }

    pub(super) fn end_outage(&self) -> io::Result<()> {
        durable::unless_missing(fs::remove_file(self.outage_note()))
    }

    /// With its turn at the relay, which lasts until the file is dropped.
    pub(super) fn session(&self, relay: &Relay, is_suspect: bool) -> Result<(Session, File)> {
        let turn = self.turn()?;
        let outage = match self.outage().filter(|outage| outage.settings == self.mark_of_settings()) {
            Some(outage) => outage,
            None => match Session::open(relay, &self.settings, is_suspect) {
                Ok(session) => return Ok((session, turn)),
                Err(error) => self.note_outage(&error)?,
            },
        };
        drop(turn);
        self.have_watched(&outage)?;
        Err(anyhow!(outage.why))
    }

    fn turn(&self) -> io::Result<File> {
        let name = |number| format!("relay-{number}.lock");
        let free =
            (0..MOST_CONNECTIONS).filter_map(|it| self.lock_file(&name(it)).ok()).find(|it| it.try_lock().is_ok());
        free.map(Ok).unwrap_or_else(|| {
            progress("waiting for its turn at the relay");
            self.lock(&name(std::process::id() % MOST_CONNECTIONS))
        })
    }

    fn have_watched(&self, outage: &Outage) -> Result<()> {
        let program = std::env::var_os("ZZZ").unwrap_or_default();
        let mut job = JobSpec::default();
        job.set("argv", [program.into(), Bytes::from("watch-relay")]);
        job.set("env", [["ZZZ_CONFIG".into(), Bytes::from(std::env::var_os("ZZZ_CONFIG").unwrap_or_default())]]);
        // Many failed logins lock an account.
        job.set("backoff", ["1s", "2", if outage.is_login { "10m" } else { "1m" }]);
        let key = format!("{WATCHER}-{}", outage.key);
        let options =
            [("name", WATCHER), ("key", &key), ("queue", "system"), ("retry", "infinity"), ("timeout", "10m")];
        options.into_iter().for_each(|(name, value)| job.set(name, value));
        self.client.submit(&Submission { jobs: vec![job], directory: Some("/".into()), ..Submission::default() })?;
        Ok(())
    }

    /// One attempt of the watcher.
    pub fn watch_relay(&self) -> Result<String> {
        if let Route::Relay(relay) = Route::of(&self.settings)
            && queue::has_any(&self.client)?
        {
            match Session::open(relay, &self.settings, true) {
                Ok(session) => session.close(),
                Err(error) => return self.note_outage(&error).and(Err(error)),
            }
        }
        Ok(format!("the outage is over; {} set going", counted(self.flush()?, "mail")))
    }
}
