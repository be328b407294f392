//! The job language. Text is read into values, `define`s are expanded, and each form becomes a [`Definition`].
//!
//! Nothing here runs anything or opens a file, and every stage goes on after a mistake to find the others.

mod expand;
pub(crate) mod form;
mod job;
pub mod lines;
pub mod options;
mod order;
mod problem;

use std::path::{Path, PathBuf};

use zzz_sexp::Sexp;

pub use job::{MAX_ARGUMENT_BYTES, MAX_JOB_BYTES};
pub use problem::{Position, Problem, Problems};

use crate::definition::Definition;
use crate::object::Object;
use job::JobReader;

/// The jobs of a file, in the order written. Relative paths start from `folder`, which is absolute.
pub fn parse(source: &[u8], folder: &Path) -> Result<Vec<Definition>, Problems> {
    let mut problems = Problems::default();
    let forms = read_forms(source, &mut problems);
    let forms = expand::expand(forms, &mut problems);
    define_all(&forms, folder, problems)
}

/// As [`parse`], for forms that were built rather than read.
pub fn define(forms: &[Sexp], folder: &Path) -> Result<Vec<Definition>, Problems> {
    define_all(forms, folder, Problems::default())
}

fn define_all(forms: &[Sexp], folder: &Path, mut problems: Problems) -> Result<Vec<Definition>, Problems> {
    let mut reader = JobReader::new(folder, &mut problems);
    let mut jobs: Vec<_> = forms.iter().filter_map(|form| Some((form, reader.job(form)?))).collect();
    order::check(&jobs, &mut problems);
    for (form, job) in &mut jobs {
        job.cwd.get_or_insert_with(|| folder.to_path_buf().into());
        job::check_size(form, job, &mut problems);
    }
    problems.or(jobs.into_iter().map(|(_, job)| job).collect())
}

/// A change to jobs that exist: a form whose options replace theirs, as does its command if it has one.
#[derive(Clone, Debug)]
pub struct Amendment {
    form: Sexp,
    folder: PathBuf,
    alone: Definition,
}

impl Amendment {
    pub fn new(form: Sexp, folder: &Path) -> Result<Self, Problems> {
        let amendment = Self { form, folder: folder.into(), alone: Definition::default() };
        Ok(Self { alone: amendment.apply(Definition::default())?, ..amendment })
    }

    /// What it sets, and nothing else.
    pub fn alone(&self) -> &Definition {
        &self.alone
    }

    pub fn apply(&self, definition: Definition) -> Result<Definition, Problems> {
        let mut problems = Problems::default();
        let amended = JobReader::new(&self.folder, &mut problems).amend(definition, &self.form);
        order::check(&[(&self.form, Definition { name: None, ..amended.clone() })], &mut problems);
        job::check_size(&self.form, &amended, &mut problems);
        problems.or(amended)
    }
}

pub(crate) fn read_forms(source: &[u8], problems: &mut Problems) -> Vec<Sexp> {
    let (forms, errors) = zzz_sexp::read(source);
    errors.into_iter().for_each(|error| problems.add(error.into()));
    forms
}

impl Definition {
    pub fn to_sexp(&self) -> Sexp {
        job::write(self)
    }

    /// Its canonical text.
    pub fn to_object(&self) -> Object {
        Object::new(self.to_sexp().to_string().into_bytes())
    }

    pub fn from_object(object: &Object) -> Option<Self> {
        let mut problems = Problems::default();
        let forms = read_forms(object.bytes(), &mut problems);
        let definition = JobReader::new(Path::new("/"), &mut problems).job(forms.first()?)?;
        problems.or(definition).ok()
    }
}
