//! `zzz ledger`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use zzz_core::words::counted;
use zzz_store::copy;
use zzz_store::home::{Home, Lock};
use zzz_store::store::Census;

use crate::terminal::remark;
use crate::{caller, connect};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Back the ledger up, or move it to PostgreSQL or back
    #[command(after_help = "Examples:
  zzz ledger copy /mnt/backup/zzz             # a new home; the daemon may be running
  zzz ledger copy postgres://zzz@db/zzz       # moves this home's ledger there
  zzz ledger copy \"$ZZZ_HOME\"                 # moves the shared one back")]
    Copy {
        /// A new directory, a postgres:// URL, or this home's own directory
        to: OsString,
    },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let (Self::Copy { to }, home) = (self, connect::home()?);
        let shared = caller::settings()?.ledger.filter(|_| !home.has_ledger());
        let (shared, url) = (shared.map(|shared| shared.url), to.to_str().filter(|to| to.contains("://")));
        let is_this_home =
            Path::new(&to).canonicalize().is_ok_and(|to| home.root().canonicalize().is_ok_and(|it| it == to));
        match (shared.as_deref(), url) {
            (None, _) if home.is_node() && !home.has_ledger() => {
                bail!("this home's ledger is a shared one; put `(ledger \"URL\")` in config.sexp")
            }
            (None, _) if !home.has_ledger() => {
                bail!("{} has no ledger yet, so there is nothing to copy", home.root().display())
            }
            (Some(_), Some(_)) => bail!("this home's ledger is shared already; move it back first, or use pg_dump"),
            (None, None) if is_this_home => bail!("this home has its own ledger already"),
            (None, Some(url)) => {
                let (census, old) = copy::move_out(&home, &stop(&home)?, url)?;
                remark(format_args!("moved {}; the old ledger is kept as {}", contents(&census), old.display()));
                remark("now put `(ledger \"URL\")` in config.sexp, with that URL, and run `zzz daemon start`");
            }
            (Some(url), None) if is_this_home => {
                remark(format_args!("moved {}", contents(&copy::move_in(&home, &stop(&home)?, url)?)));
                remark("now take `(ledger …)` out of config.sexp, and run `zzz daemon start`");
            }
            (url, None) => {
                let backup = Home::at(Path::new(&to))?;
                if std::fs::read_dir(backup.root()).is_ok_and(|mut entries| entries.next().is_some()) {
                    bail!("{} is not empty; give a new directory", backup.root().display());
                }
                let census = copy::back_up(&home, url, &backup, &lock(&backup)?);
                let census = census.with_context(|| format!("the copy in {} is not whole", backup.root().display()))?;
                remark(format_args!(
                    "copied {}; with ZZZ_HOME={}, it is a home",
                    contents(&census),
                    backup.root().display()
                ));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn stop(home: &Home) -> Result<Lock> {
    super::daemon::stop(home).and_then(|()| lock(home))
}

fn lock(home: &Home) -> Result<Lock> {
    home.prepare()?;
    home.try_lock()?.context("another process holds the home's lock; try again")
}

fn contents(census: &Census) -> String {
    format!("and checked {} and {}", counted(census.jobs, "job"), counted(census.schedules, "schedule"))
}
