//! Reading a file of declarations, in whichever format it is, and saying what is wrong with it on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use zzz_api::request::DeclarationFile;
use zzz_core::bytes::Bytes;
use zzz_core::declaration::{Child, Declaration};
use zzz_core::language::{self, Contents, Problem, Problems, Wanted};
use zzz_import::{Finding, Host, Input, Place, Purpose, Severity, Translation};
use zzz_process::account::Account;
use zzz_process::env_file;

use crate::commands::add::current_directory;
use crate::commands::check::JobFile;
use crate::hints;
use crate::job_flags::read_input;
use crate::terminal::remark;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// zzz's own job language
    Sexp,
    Supervisord,
    Procfile,
}

impl Format {
    /// By its name, unless it starts as only one of them can.
    pub fn of(path: &Path, text: &[u8]) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|&byte| byte == b'\n');
        match lines.filter_map(|line| line.trim_ascii_start().first()).find(|first| !b";#".contains(first)) {
            _ if name.ends_with(".sexp") => Self::Sexp,
            Some(b'(') => Self::Sexp,
            Some(b'[') => Self::Supervisord,
            _ if name.split(['.', '-', '_']).any(|part| part == "procfile") => Self::Procfile,
            _ if name.ends_with(".conf") || name.ends_with(".ini") => Self::Supervisord,
            _ => Self::Sexp,
        }
    }
}

/// A file as zzz understands it.
pub struct Reading {
    /// In the job language, which for another format is its translation.
    pub file: JobFile,
    pub contents: Result<Contents, Problems>,
    pub findings: Vec<Finding>,
}

impl Reading {
    pub fn of(path: &Path, format: Option<Format>, purpose: Purpose<'_>, wanted: Wanted) -> Result<Self> {
        if path.is_dir() {
            bail!("{} is a folder; name the files in it", path.display());
        }
        let mut file = JobFile::read(path)?;
        let input = Input { name: &file.name, text: &file.source, folder: &file.folder, purpose };
        let format = format.unwrap_or_else(|| Format::of(path, &file.source));
        let mut translation = match format {
            Format::Sexp => Translation::default(),
            Format::Supervisord => zzz_import::supervisord(&input, &Machine),
            Format::Procfile => zzz_import::procfile(&input, &Machine),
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
        let contents = language::read(&file.source, &file.folder, wanted);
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
            lacks(declaration, purpose)
                .into_iter()
                .for_each(|(severity, message)| translation.find(severity, &place, message));
        }
        Ok(Self { file, contents, findings: translation.findings })
    }

    /// Says all that there is to say, and how many errors that was. What is lacking is one if it is to run `now`.
    pub fn report(&self, now: bool) -> u64 {
        let is_error = |finding: &Finding| finding.severity >= if now { Severity::Lacking } else { Severity::Error };
        for finding in &self.findings {
            remark(format_args!(
                "{}: {}: {}",
                finding.place,
                if is_error(finding) { "error" } else { "warning" },
                finding.message
            ));
        }
        let own = self.findings.iter().filter(|finding| is_error(finding)).count();
        let problems = self.contents.as_ref().err().filter(|_| own == 0);
        problems.into_iter().for_each(|problems| self.file.report(problems));
        (own + problems.map_or(0, |problems| problems.iter().count())) as u64
    }
}

/// All of them, or an error once each has been reported on.
pub fn to_apply(
    paths: &[PathBuf],
    format: Option<Format>,
    purpose: Purpose<'_>,
) -> Result<Vec<(DeclarationFile, Contents)>> {
    let (mut files, mut errors) = (Vec::new(), 0);
    for path in paths {
        let reading = Reading::of(path, format, purpose, Wanted::Declarations)?;
        errors += reading.report(true);
        let (source, directory) = (reading.file.source, Some(reading.file.folder.into()));
        files.push((DeclarationFile { name: owner(path), source, directory }, reading.contents.unwrap_or_default()));
    }
    if errors > 0 {
        bail!("nothing was changed");
    }
    Ok(files)
}

/// The canonical path of a file, which may have been deleted.
pub fn owner(path: &Path) -> Bytes {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let in_folder = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
    absolute.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| absolute.clone()).into()
}

/// A program or a folder may yet be made by another service, so its absence fails only the one that needs it.
fn lacks(declaration: &Declaration, purpose: Purpose<'_>) -> Vec<(Severity, String)> {
    let path = (purpose != Purpose::Up).then(|| zzz_daemon::LOGIN_PATH.as_ref());
    let children = declaration.top().into_iter().flat_map(|top| top.child.with_descendants());
    let mut found = Vec::new();
    for (Child { name, .. }, service) in children.filter_map(|child| Some((child, child.service()?))) {
        let users = service.jobs().into_iter().filter_map(|job| Account::find(job.user.as_ref()?).err());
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

struct Machine;

impl Host for Machine {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into()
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
