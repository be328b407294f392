//! What a routine has of its job: checkpoints, a log, a way to say how far it has got, and an exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zzz_core::bytes::Bytes;
use zzz_core::routine::{PERMANENT_FAILURE, TEMPORARY_FAILURE};
use zzz_core::time::Time;
use zzz_core::units::About;
use zzz_process::notify;
use zzz_store::checkpoint;
use zzz_store::workspace::{VARIABLE, Workspace};

/// A failure that another attempt would not mend. Any other error is taken to be passing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lasting(String);

pub fn lasting(why: impl Display) -> anyhow::Error {
    Lasting(format!("{why:#}")).into()
}

pub struct Attempt(Workspace);

impl Attempt {
    pub fn begin() -> Result<Self> {
        Workspace::named_by(VARIABLE).map(Self).ok_or_else(|| lasting("only the daemon runs this"))
    }

    pub fn folder(&self) -> &Path {
        self.0.folder()
    }

    pub fn load<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let mut state = Vec::new();
        checkpoint::load(&self.0, &mut state)?;
        Ok(if state.is_empty() {
            None
        } else {
            serde_json::from_slice(&state).context("its checkpoint does not read")?
        })
    }

    /// The attempt has then got somewhere, and spends no retry.
    pub fn save(&self, state: &impl Serialize) -> Result<()> {
        checkpoint::save(&self.0, &serde_json::to_vec(state)?).context("cannot keep a checkpoint")?;
        notify::deposit(&checkpoint::papers(&self.0)).context("cannot keep a checkpoint in the ledger")
    }

    /// A retry by hand then does the work again.
    pub fn forget(&self) -> Result<()> {
        self.save(&())
    }
}

pub fn now() -> Timestamp {
    Time(zzz_process::wall_micros()).into()
}

/// Zero if `end` comes first.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// It is a keep-alive too. One that starts with "N of M" is drawn as a bar.
pub fn progress(words: impl Display) {
    if let Some(address) = std::env::var_os(notify::OWN_VARIABLE) {
        let _ = notify::send(&address, &format!("STATUS={:.200}\nWATCHDOG=1\n", printable(words)));
    }
}

/// A line of its log.
pub fn say(words: impl Display) {
    let _ = writeln!(io::stdout(), "{}", printable(words));
}

/// Peers' words are among these.
fn printable(words: impl Display) -> String {
    Bytes::from(format!("{words:#}").as_str()).to_string()
}

/// For a server that has asked for a pause.
pub fn wait_until(time: Timestamp) {
    while let Some(left) = Some(between(now(), time)).filter(|left| !left.is_zero()) {
        progress(format_args!("waiting {}, as the server has asked", About(left)));
        std::thread::sleep(left.min(Duration::from_secs(1)));
    }
}

/// For a lock. It keeps the attempt alive meanwhile.
pub fn wait_for(what: impl Display, mut is_ours: impl FnMut() -> Result<bool>) -> Result<()> {
    let mut words = Some(format!("waiting for {what}"));
    while !is_ours()? {
        words.take().into_iter().for_each(say);
        progress(format_args!("waiting for {what}"));
        std::thread::sleep(Duration::from_millis(250));
    }
    Ok(())
}

/// Its result in words is its last line and its last progress, which `zzz why` gives.
pub fn conclude(result: Result<String>) -> ExitCode {
    match result {
        Ok(words) => {
            say(&words);
            progress(words);
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "{}", printable(&error));
            progress(&error);
            ExitCode::from(if error.is::<Lasting>() { PERMANENT_FAILURE } else { TEMPORARY_FAILURE })
        }
    }
}

/// Spaces out checkpoints. One is enough to spare an attempt its retry, and each costs several syncs.
pub struct Pacer {
    last: Instant,
    gap: Duration,
    longest: Duration,
}

impl Pacer {
    /// Its gaps grow to this many seconds.
    pub fn up_to(seconds: u64) -> Self {
        Self { last: Instant::now(), gap: Duration::from_millis(100), longest: Duration::from_secs(seconds) }
    }

    pub fn is_due(&mut self) -> bool {
        let is_due = self.last.elapsed() >= self.gap;
        if is_due {
            (self.last, self.gap) = (Instant::now(), (self.gap * 2).min(self.longest));
        }
        is_due
    }
}
