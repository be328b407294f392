//! This machine, as importers ask after it, and what it lacks for a declaration.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use zzz_calendar::When;
use zzz_core::declaration::{Child, Declaration};
use zzz_core::schedule::Schedule;
use zzz_import::{Host, Purpose, Severity};
use zzz_process::account::Account;
use zzz_process::env_file;

use crate::caller::read_input;
use crate::hints;

pub fn never_fires(expression: &str) -> Option<String> {
    expression
        .parse::<When>()
        .is_ok_and(|when| when.is_never())
        .then(|| format!("{expression:?} never fires, since no calendar has such a day"))
}

pub fn unknown_zone() -> Option<String> {
    let named = std::env::var_os("TZ").filter(|_| TimeZone::try_system().is_err())?;
    Some(format!("TZ is {named:?}, which is no time zone, and so is ignored"))
}

/// A program or a folder may yet be made by another service, so its absence fails only the one that needs it.
pub fn lacks(declaration: &Declaration, purpose: Purpose<'_>) -> Vec<(Severity, String)> {
    let path = (purpose != Purpose::Up).then(|| zzz_daemon::LOGIN_PATH.as_ref());
    let children = declaration.top().into_iter().flat_map(|top| top.child.with_descendants());
    let mut found = declaration.schedule().map(|schedule| schedule_lacks(schedule, path)).unwrap_or_default();
    for (Child { name, .. }, service) in children.filter_map(|child| Some((child, child.service()?))) {
        let users =
            service.jobs().into_iter().filter_map(|job| Some(Account::find(job.user.as_ref()?).err()?.to_string()));
        found.extend(users.map(|why| (Severity::Lacking, format!("{name}: {why}"))));
        let folders =
            service.run.log_to.iter().filter_map(|log| log.path.as_path().parent()).filter(|folder| !folder.is_dir());
        let folders = folders.map(|folder| format!("the directory {} does not exist", folder.display()));
        found.extend(
            hints::missing(&service.run.job, path)
                .into_iter()
                .chain(folders)
                .map(|why| (Severity::Warning, format!("{name}: {why}"))),
        );
    }
    found
}

fn schedule_lacks(schedule: &Schedule, path: Option<&OsStr>) -> Vec<(Severity, String)> {
    let users =
        schedule.jobs().into_iter().filter_map(|job| Some(Account::usable(job.user.as_ref()?).err()?.to_string()));
    let warnings = never_fires(&schedule.expression).into_iter().chain(hints::missing(&schedule.job, path));
    let found = users.map(|why| (Severity::Lacking, why)).chain(warnings.map(|why| (Severity::Warning, why)));
    found.map(|(severity, why)| (severity, format!("{}: {why}", schedule.name))).collect()
}

pub struct Machine;

impl Host for Machine {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into()
    }

    fn account(&self, user: Option<&str>) -> Option<(String, PathBuf)> {
        let account = user.map_or_else(|| Ok(Account::own()), Account::find).ok()?;
        Some((account.name(), account.home().into()))
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn matching(&self, folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
        // To supervisord two stars mean no more than one.
        let whole = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern.replace("**", "*"));
        let found = glob::glob(&whole.to_string_lossy()).map_err(|error| format!("{pattern}: {}", error.msg))?;
        let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        Ok(found.flatten().filter(|file| file.is_file() && is_hidden(file) == is_hidden(Path::new(pattern))).collect())
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>, String> {
        read_input(file, zzz_sexp::MAX_BYTES).map(|text| text.0).map_err(|error| format!("{error:#}"))
    }

    fn env_file(&self, file: &Path) -> Result<Option<Vec<(String, String)>>, String> {
        // A folder of that name is a Python environment.
        if !file.is_file() {
            return Ok(None);
        }
        let variables = env_file::parse(&self.read(file)?)?;
        let pair = |variable: &str| variable.split_once('=').map(|(name, value)| (name.into(), value.into()));
        Ok(Some(String::from_utf8_lossy(&variables).split('\0').filter_map(pair).collect()))
    }
}
