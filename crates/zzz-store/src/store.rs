//! From a home and its settings to its ledger. Nothing outside this crate knows which driver that has.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use zzz_core::config::SharedLedger;
use zzz_core::time::Time;

use crate::durable;
use crate::home::{Home, Lock};
use crate::ledger::{Error, Ledger, Result, Snapshot, Transaction};
use crate::mark::SignedMark;
use crate::papers::Owner;
use crate::postgres::{Address, Postgres};
pub use crate::sql::Census;
use crate::sqlite::{self, Sqlite};

/// For an administrator's command, which nobody is waiting to take over from.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);

pub fn open(home: &Home, lock: &Lock, shared: Option<&SharedLedger>) -> Result<Box<dyn Ledger>> {
    check_settings(home, shared)?;
    let Some(shared) = shared else { return Ok(Box::new(Sqlite::open(home, lock)?)) };
    // A frozen node must lose its turn to write well before its jobs are due to be taken over.
    let mut ledger = connect(&shared.url, (shared.lease / 2).min(Duration::from_secs(15)))?;
    ledger.keep_mark(&home.shared_mark(), &home.scratch())?;
    Ok(Box::new(ledger))
}

/// Reads everything, and changes nothing. A daemon may be running.
pub fn verify(home: &Home, shared: Option<&SharedLedger>) -> Result<Census> {
    check_settings(home, shared)?;
    let Some(shared) = shared else { return sqlite::verify(home) };
    let (mark, mut ledger) = (SignedMark::read(&home.shared_mark()), connect(&shared.url, PATIENCE)?);
    let mut session = ledger.reading()?;
    match durable::unless_missing(mark.map(Some)) {
        Ok(mark) => mark.map_or(Ok(()), |mark| session.check(mark))?,
        Err(_) => return Err(Error::Damaged("this home's mark does not read".into())),
    }
    session
        .verify(|content| session.papers(Owner::Attachments, &content.hash.to_string()).is_ok_and(|it| !it.is_empty()))
}

/// Makes a home a stranger to a shared ledger that is sound, but is not as the home left it. Its job directories, whose
/// ids may mean other jobs now, are set aside in the folder that this gives.
pub fn start_afresh(home: &Home, _: &Lock, shared: &SharedLedger, now: Time) -> Result<PathBuf> {
    let mut ledger = connect(&shared.url, PATIENCE)?;
    ledger.reading()?.verify(|_| true).map_err(|error| match error {
        Error::Damaged(what) => Error::Unavailable(format!("{what}; restore it from a backup")),
        other => other,
    })?;
    let mut session = Box::new(ledger.writing()?);
    let reached = session.reached()?;
    // Ids and fencing numbers that this home has seen given out are not given again.
    if let Ok(SignedMark { mark, .. }) = SignedMark::read(&home.shared_mark())
        && mark.ledger == reached.ledger
    {
        session.skip_past(mark)?;
    }
    session.commit()?;
    let aside = home.damaged().join(now.0.to_string());
    fs::create_dir_all(&aside)?;
    for path in [home.jobs(), home.membership_file(), home.shared_mark()] {
        durable::unless_missing(durable::rename(&path, &aside.join(path.file_name().unwrap_or_default())))?;
    }
    Ok(aside)
}

pub(crate) fn connect(url: &str, patience: Duration) -> Result<Postgres> {
    let address = Address::new(url, |name| std::env::var(name).ok());
    Postgres::open(&address.map_err(|bad| Error::Unavailable(bad.0))?, patience)
}

/// Either slip would look like a ledger that had lost all its jobs.
fn check_settings(home: &Home, shared: Option<&SharedLedger>) -> Result<()> {
    let slip = match (shared, home.has_ledger()) {
        (Some(_), true) => {
            "the settings name a shared one, but this home has its own; `zzz ledger copy URL` moves that there, or else \
             move the home aside"
        }
        (None, false) if home.is_node() => {
            "this home is a node of a cluster, but the settings name no ledger; put `(ledger URL)` in config.sexp"
        }
        _ => return Ok(()),
    };
    Err(Error::Unavailable(slip.into()))
}
