//! Reading a file of declarations, in whichever format it is, and saying what is wrong with it on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use zzz_api::request::{DeclarationFile, Folder};
use zzz_core::bytes::Bytes;
use zzz_core::declaration::{Declaration, Declared};
use zzz_core::language::{self, Contents, Problem, Problems, Wanted};
use zzz_import::{Finding, Input, Owner, Place, Purpose, Severity, Translation};

use crate::caller::current_directory;
use crate::format::{Format, Hint};
use crate::job_file::{JobFile, look_at};
use crate::machine::{Machine, lacks};
use crate::terminal::remark;
use crate::{folder, hints, library};

/// A file as zzz understands it.
pub struct Reading {
    /// In the job language, which for another format is its translation.
    pub file: JobFile,
    pub contents: Result<Contents, Problems>,
    pub findings: Vec<Finding>,
}

impl Reading {
    pub fn of(path: &Path, hint: Hint, purpose: Purpose<'_>, wanted: Wanted) -> Result<Self> {
        let mut file = JobFile::read(path)?;
        let input = Input { name: &file.name, text: &file.source, folder: &file.folder, purpose };
        let format = hint.format(path, &file.source)?;
        let mut translation = match format {
            Format::Sexp => Translation::default(),
            Format::Supervisord => zzz_import::supervisord(&input, &Machine),
            Format::Procfile => zzz_import::procfile(&input, &Machine),
            Format::Crontab => zzz_import::crontab(&input, &Machine, Owner::Oneself),
            Format::SystemCrontab => zzz_import::crontab(&input, &Machine, Owner::System),
            Format::Anacrontab => zzz_import::anacrontab(&input, &Machine),
        };
        match (format, purpose) {
            // As under supervisord itself, and a container's WORKDIR counts on it.
            (Format::Supervisord, Purpose::Up) => file.folder = current_directory()?,
            (Format::Supervisord | Format::Procfile, Purpose::Import(here)) => file.folder = here.into(),
            _ => {}
        }
        if format != Format::Sexp {
            file.source = translation.text().as_str().into();
        }
        let contents = language::read_with(&file.source, &file.folder, wanted, Some(&mut look_at), &mut library::fetch);
        let origins: Vec<_> = translation.items.iter().map(|item| item.place.clone()).collect();
        let (mut line, mut counted) = (1, 0);
        for (number, declaration) in contents.iter().flat_map(|contents| &contents.declarations).enumerate() {
            // A form that a `define` has made may lie before the last.
            let start = declaration.form.span.range().start;
            (line, counted) = match file.source.get(counted..start) {
                Some(between) => (line + between.iter().filter(|&&byte| byte == b'\n').count(), start),
                None => (Problem::at(&declaration.form, "").position(&file.source).line, start),
            };
            let place = origins.get(number).cloned().unwrap_or_else(|| Place { file: file.name.as_str().into(), line });
            for (severity, message) in lacks(declaration, purpose) {
                translation.find(severity, &place, message);
            }
        }
        Ok(Self { file, contents, findings: translation.findings })
    }

    /// Says all that there is to say, and how many errors that was. A finding is one from `least` up.
    pub fn report(&self, least: Severity) -> u64 {
        let is_error = |finding: &Finding| finding.severity >= least;
        for finding in &self.findings {
            let level = if is_error(finding) { "error" } else { "warning" };
            remark(format_args!("{}: {level}: {}", finding.place, finding.message));
        }
        let declared = self.contents.iter().flat_map(|contents| &contents.declarations);
        let jobs = declared.flat_map(|declaration| match &declaration.of {
            // Nearly every crontab has `:mail-to`, and most have no output. `zzz doctor` speaks of those.
            Declared::Schedule(it) => {
                it.on_overdue.iter().chain([&it.job]).filter(|job| job.mail_to.is_none()).collect()
            }
            Declared::Hook(hook) => vec![&hook.job],
            Declared::Unit(top) => {
                top.child.with_descendants().into_iter().filter_map(|it| it.service()?.on_failure.as_ref()).collect()
            }
            Declared::Queue { .. } => Vec::new(),
        });
        if let Some(hint) = hints::lack_of_mail(jobs) {
            remark(format_args!("{}: {hint}", self.file.name));
        }
        let own = self.findings.iter().filter(|finding| is_error(finding)).count();
        let problems = self.contents.as_ref().err().filter(|_| own == 0);
        if let Some(problems) = problems {
            self.file.report(problems);
        }
        (own + problems.map_or(0, |problems| problems.iter().count())) as u64
    }
}

/// What `apply` or `up` is to send.
#[derive(Default)]
pub struct Gathered {
    pub files: Vec<DeclarationFile>,
    pub folders: Vec<Folder>,
    pub declarations: Vec<Declaration>,
    /// Some file in a folder is bad, and what it has declared before is to stay.
    pub is_partial: bool,
}

/// Each path with the name that its declarations belong to. A bad file among them is an error, once all have been
/// reported on. One in a folder is only left out.
pub fn gather(paths: &[(PathBuf, Bytes)], format: Option<Format>, purpose: Purpose<'_>) -> Result<Gathered> {
    let (mut gathered, mut is_bad) = (Gathered::default(), false);
    for (path, name) in paths {
        if path.is_dir() {
            gathered.take_folder(path, name, Hint::InFolder.unless(format), purpose)?;
        } else {
            let reading = Reading::of(path, Hint::None.unless(format), purpose, Wanted::Declarations)?;
            is_bad |= !gathered.take(reading, name.clone());
        }
    }
    if is_bad {
        bail!("nothing was changed");
    }
    Ok(gathered)
}

impl Gathered {
    fn take_folder(&mut self, path: &Path, name: &Bytes, hint: Hint, purpose: Purpose<'_>) -> Result<()> {
        let name_of = |file: &PathBuf| Bytes::from(name.as_path().join(file.file_name().unwrap_or_default()));
        let (files, mut spared) = folder::files(path)?;
        for file in files {
            let trusted = if purpose == Purpose::Apply { folder::check_trust(&file) } else { Ok(()) };
            let reading = trusted.and_then(|()| Reading::of(&file, hint, purpose, Wanted::Declarations));
            let reading = reading.inspect_err(|error| remark(format_args!("{error:#}")));
            if !reading.is_ok_and(|reading| self.take(reading, name_of(&file))) {
                remark(format_args!(
                    "{} is left out; anything that it declared before stays",
                    Bytes::from(file.clone())
                ));
                self.is_partial = true;
                spared.push(file);
            }
        }
        self.folders.push(Folder { name: name.clone(), spared: spared.iter().map(name_of).collect() });
        Ok(())
    }

    /// Says whether it is good.
    fn take(&mut self, reading: Reading, name: Bytes) -> bool {
        // It is to run now, so what this machine lacks is an error.
        let is_good = reading.report(Severity::Lacking) == 0;
        if let (true, Ok(contents)) = (is_good, reading.contents) {
            self.files.push(DeclarationFile {
                name,
                source: reading.file.source,
                directory: Some(reading.file.folder.into()),
            });
            self.declarations.extend(contents.declarations);
        }
        is_good
    }
}

pub fn with_owners(paths: &[PathBuf]) -> Vec<(PathBuf, Bytes)> {
    paths.iter().map(|path| (path.clone(), owner(path))).collect()
}

/// The canonical path of a file, which may have been deleted.
fn owner(path: &Path) -> Bytes {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let in_folder = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
    absolute.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| absolute.clone()).into()
}
