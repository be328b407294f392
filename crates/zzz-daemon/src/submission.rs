//! From a request to jobs that are checked and ready for the ledger. Every way in comes through here.

use std::env;
use std::path::{Path, PathBuf};

use zzz_api::request::{Edit, Submission};
use zzz_api::{Fault, FaultKind, JobSpec};
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::language::lines::Lines;
use zzz_core::language::{self, Amendment, Wanted};
use zzz_core::object::Object;
use zzz_core::surroundings::Surroundings;
use zzz_sexp::Sexp;

use crate::attaching::Pins;
use crate::login;

/// Linux passes no more than this to a program, by default.
pub const MAX_ENVIRONMENT_BYTES: usize = 2 << 20;

pub struct Addition {
    pub jobs: Vec<Definition>,
    /// With these, there is one job, which is their pattern.
    pub lines: Option<Lines>,
    pub surroundings: Object,
    /// Roughly what it will take up on disk.
    pub bytes: u64,
}

pub fn invalid(message: impl ToString) -> Fault {
    FaultKind::Invalid.with(message)
}

/// `file` names the source in messages.
pub fn check(submission: Submission, file: &str, request_bytes: usize, pins: &mut Pins) -> Result<Addition, Fault> {
    let Submission { mut jobs, source, lines, directory, surroundings, .. } = submission;
    let directory = absolute(directory)?;
    let lines = lines.map(Lines::new).transpose().map_err(invalid)?;
    if lines.is_some() {
        let mut pattern = jobs.pop().unwrap_or_default();
        if source.is_some() || !jobs.is_empty() || pattern.0.contains_key("sh") {
            return Err(invalid("a list of lines takes one set of options, with no command"));
        }
        pattern.set("sh", "");
        jobs = vec![pattern];
    }
    let jobs = match source {
        Some(_) if !jobs.is_empty() => return Err(invalid("give `jobs` or `source`, not both")),
        Some(source) => read(&source, file, &directory, pins)?,
        None => define(&jobs, &directory, pins)?,
    };
    if lines.is_some() && jobs.iter().any(|pattern| pattern.key.is_some()) {
        return Err(invalid("a list of lines takes no key, since a key belongs to one job"));
    }
    if lines.is_some() && jobs.iter().any(|pattern| pattern.merge.is_some()) {
        return Err(invalid("a list of lines takes no merge, since that is for jobs which differ only in their stdin"));
    }
    let surroundings = environment_or_login(surroundings.as_ref())?;
    // A row and its indexes, first in the log and then in the main file.
    let count = lines.as_ref().map_or(jobs.len() as u64, Lines::count);
    Ok(Addition { jobs, lines, surroundings, bytes: 2 * (request_bytes as u64 + 200 * count) })
}

/// Of several, a fault names the first job that has it.
fn define(jobs: &[JobSpec], folder: &Path, pins: &mut Pins) -> Result<Vec<Definition>, Fault> {
    let blame = |place: Option<usize>, fault: Fault| match place.filter(|_| jobs.len() > 1) {
        Some(place) => fault.kind.with(format_args!("jobs[{place}]: {fault}")),
        None => fault,
    };
    let form = |(place, job): (_, &JobSpec)| pinned(job.to_sexp(), folder, pins).map_err(|it| blame(Some(place), it));
    let forms: Vec<_> = jobs.iter().enumerate().map(form).collect::<Result<_, _>>()?;
    language::define(&forms, folder).map_err(|problems| {
        let fault = invalid(problems);
        let is_it =
            |alone| language::define(alone, folder).is_err_and(|own| fault.message.starts_with(&own.to_string()));
        blame(forms.chunks(1).position(is_it), fault)
    })
}

pub fn read(source: &[u8], file: &str, folder: &Path, pins: &mut Pins) -> Result<Vec<Definition>, Fault> {
    let library = &mut pins.library();
    let contents = language::read_with(source, folder, Wanted::Jobs, Some(&mut |it| pins.attach(it, folder)), library);
    contents.map(|contents| contents.jobs).map_err(|problems| invalid(problems.located(file, source)))
}

/// For a form that has come as JSON.
pub fn pinned(form: Result<Sexp, String>, folder: &Path, pins: &mut Pins) -> Result<Sexp, Fault> {
    let form = language::with_uses_expanded(form.map_err(invalid)?, &mut pins.library()).map_err(invalid)?;
    language::pin(form, folder, &mut |it| pins.attach(it, folder)).map_err(invalid)
}

pub fn environment_or_login(surroundings: Option<&Surroundings>) -> Result<Object, Fault> {
    surroundings.map_or_else(|| Ok(login::object().clone()), environment)
}

pub fn check_edit(edit: &Edit, pins: &mut Pins) -> Result<Amendment, Fault> {
    if edit.changes.0.is_empty() {
        return Err(invalid("there is nothing to change; give an option or a command"));
    }
    let folder = absolute(edit.directory.clone())?;
    Amendment::new(pinned(edit.changes.to_changes(), &folder, pins)?, &folder).map_err(invalid)
}

pub fn environment(surroundings: &Surroundings) -> Result<Object, Fault> {
    match surroundings.to_object().ok_or_else(|| invalid("a variable cannot hold a NUL byte"))? {
        object if object.bytes().len() > MAX_ENVIRONMENT_BYTES => {
            Err(invalid(format!("the environment is over the limit of {} MiB", MAX_ENVIRONMENT_BYTES >> 20)))
        }
        object => Ok(object),
    }
}

pub fn absolute(directory: Option<Bytes>) -> Result<PathBuf, Fault> {
    match directory {
        Some(path) if path.as_path().is_absolute() && !path.contains(&0) => Ok(path.as_path().into()),
        Some(path) => Err(invalid(format!("the directory {path} is not an absolute path"))),
        None => Ok(env::home_dir().filter(|home| home.is_absolute() && home.is_dir()).unwrap_or_else(|| "/".into())),
    }
}
