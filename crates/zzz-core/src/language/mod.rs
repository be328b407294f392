//! The job language. Text is read into values, `define`s are expanded, and each form becomes a
//! [`Definition`] or a [`Declaration`].
//!
//! Nothing here runs anything or opens a file, and every stage goes on after a mistake to find the others.

mod attach;
mod checks;
mod declare;
mod every;
mod expand;
pub(crate) mod form;
mod handlers;
mod hook;
mod job;
pub mod lines;
mod neighbours;
pub mod options;
mod order;
mod problem;
mod published;
mod queue;
mod routine;
mod service;
mod shown;
mod untaken;

use std::path::{Path, PathBuf};

use zzz_sexp::Sexp;

pub use attach::contents;
pub use declare::{CHILD_OPTIONS, SUPERVISOR_OPTIONS, TOP_OPTIONS};
pub use every::{NOT_FOR_SCHEDULES, SCHEDULE_OPTIONS};

pub use job::{GROUP_OPTIONS, MAX_ARGUMENT_BYTES, MAX_JOB_BYTES, MAX_STEP_DEPTH, room_for_stdin};
pub use problem::{Position, Problem, Problems};
pub use published::{Library, no_library, publishable, with_uses_expanded};
pub use service::SERVICE_OPTIONS;

use crate::attachment::Attach;
use crate::bytes::Bytes;
use crate::declaration::{Declaration, Declared};
use crate::definition::Definition;
use crate::object::Object;
use declare::STANDING_FORMS;
use job::JOB_FORMS;
pub(crate) use job::JobReader;

/// What a file holds, each kind in the order written.
#[derive(Debug, Default)]
pub struct Contents {
    pub jobs: Vec<Definition>,
    pub declarations: Vec<Declaration>,
}

/// What a command can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Jobs,
    Declarations,
    Either,
}

/// Relative paths start from `folder`, which is absolute.
pub fn read(source: &[u8], folder: &Path, wanted: Wanted) -> Result<Contents, Problems> {
    read_with(source, folder, wanted, None, &mut no_library)
}

/// With `attach`, each `(file …)` is pinned to the content that this gives.
pub fn read_with(
    source: &[u8],
    folder: &Path,
    wanted: Wanted,
    mut attach: Option<&mut Attach<'_>>,
    library: &mut Library<'_>,
) -> Result<Contents, Problems> {
    let mut problems = Problems::default();
    let forms = read_forms(source, &mut problems);
    let (mut jobs, mut declarations) = (Vec::new(), Vec::new());
    for mut form in expand::expand(forms, library, &mut problems) {
        if let Some(attach) = &mut attach {
            attach::pin(&mut form, folder, attach, &mut problems);
        }
        let name = head(&form);
        let place = form.as_list().and_then(<[_]>::first).unwrap_or(&form);
        match (STANDING_FORMS.contains(&name.as_str()), JOB_FORMS.contains(&name.as_str()), wanted) {
            _ if problems.is_full() => break,
            (true, _, Wanted::Jobs) => {
                let kind = if name == "every" { "schedule" } else { &name };
                let problem = Problem::at(place, format!("a {kind} is not a job"));
                problems.add(problem.help("give it to `zzz apply` or `zzz up`"));
            }
            (_, true, Wanted::Declarations) => problems.add(
                Problem::at(place, "this is a job, and not a declaration")
                    .help(r#"give it to `zzz submit`, or put it in (service "NAME" …)"#),
            ),
            (true, ..) => {
                let of = declare::declaration(&form, &mut JobReader::new(folder, &mut problems));
                declarations.extend(of.map(|of| Declaration { form, of }));
            }
            (false, false, _) if !name.is_empty() && name != "use" => {
                problems.add(Problem::unknown("form", place, &name, "", JOB_FORMS.into_iter().chain(STANDING_FORMS)));
            }
            (false, ..) => jobs.push(form),
        }
    }
    // One that was refused would be missed by its neighbours.
    if problems.is_empty() {
        neighbours::check(&declarations, &mut problems);
    }
    Ok(Contents { jobs: define_all(&jobs, folder, problems)?, declarations })
}

/// The same for a form that was built rather than read.
pub fn pin(mut form: Sexp, folder: &Path, attach: &mut Attach<'_>) -> Result<Sexp, Problems> {
    let mut problems = Problems::default();
    attach::pin(&mut form, folder, attach, &mut problems);
    problems.or(form)
}

/// The jobs of a file that holds nothing else.
pub fn parse(source: &[u8], folder: &Path) -> Result<Vec<Definition>, Problems> {
    read(source, folder, Wanted::Jobs).map(|contents| contents.jobs)
}

/// As [`parse`], for forms that were built rather than read.
pub fn define(forms: &[Sexp], folder: &Path) -> Result<Vec<Definition>, Problems> {
    define_all(forms, folder, Problems::default())
}

/// One declaration, without regard to its neighbours.
pub fn declare(form: &Sexp, folder: &Path) -> Result<Declared, Problems> {
    let mut problems = Problems::default();
    match declare::declaration(form, &mut JobReader::new(folder, &mut problems)) {
        Some(declared) => problems.or(declared),
        None => Err(problems),
    }
}

/// In lower case; empty unless `sexp` is a list that starts with a name.
fn head(sexp: &Sexp) -> String {
    sexp.as_list().and_then(<[_]>::first).and_then(Sexp::as_symbol).unwrap_or_default().to_ascii_lowercase()
}

fn define_all(forms: &[Sexp], folder: &Path, mut problems: Problems) -> Result<Vec<Definition>, Problems> {
    let mut reader = JobReader::new(folder, &mut problems);
    let mut read = |form| {
        let entered = reader.enter(form);
        Some((form, reader.job(&entered)?))
    };
    let mut jobs: Vec<_> = forms.iter().filter_map(&mut read).collect();
    order::check(&jobs, &mut problems);
    for (form, job) in &mut jobs {
        job.imply_cwd(folder);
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

    /// Whether it touches only what can be changed while a job runs.
    pub fn is_renice(&self) -> bool {
        let items = self.form.as_list().and_then(|items| items.get(1..)).unwrap_or_default();
        items.chunks(2).all(|option| matches!(option[0].as_keyword(), Some("nice" | "io-class")))
    }

    /// Whether it sets or unsets this option.
    pub fn names(&self, option: &str) -> bool {
        self.form.as_list().unwrap_or_default().iter().any(|item| item.as_keyword() == Some(option))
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

/// For one that has been read back from a ledger, and may be a definition or a declaration.
pub fn with_its_files(mut object: Object) -> Object {
    let text = object.bytes().rsplit(|&byte| byte == 0).next().unwrap_or_default();
    object.files = zzz_sexp::read(text).0.first().map(attach::hashes).unwrap_or_default();
    object
}

impl Definition {
    pub fn to_sexp(&self) -> Sexp {
        handlers::canonical(self)
    }

    /// Its canonical text.
    pub fn to_object(&self) -> Object {
        let form = self.to_sexp();
        let mut object = Object::new(form.to_string().into_bytes());
        object.files = attach::hashes(&form);
        object
    }

    pub fn from_object(object: &Object) -> Option<Self> {
        let mut problems = Problems::default();
        let forms = read_forms(object.bytes(), &mut problems);
        let mut reader = JobReader::new(Path::new("/"), &mut problems);
        let form = reader.enter(forms.first()?);
        let definition = reader.job(&form)?;
        problems.or(definition).ok()
    }
}

impl Declaration {
    /// The folder that its paths start from, a NUL, and its form.
    pub fn to_object(&self, folder: &Path) -> Object {
        let mut object =
            Object::new([&Bytes::from(folder.to_path_buf()), &b"\0"[..], self.form.to_string().as_bytes()].concat());
        object.files = attach::hashes(&self.form);
        object
    }
}

impl Declared {
    pub fn from_object(object: &Object) -> Option<Self> {
        let mut parts = object.bytes().splitn(2, |&byte| byte == 0);
        let (folder, forms) = (Bytes::from(parts.next()?), zzz_sexp::read(parts.next()?).0);
        declare(forms.first()?, folder.as_path()).ok()
    }
}
