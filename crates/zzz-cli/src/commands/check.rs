//! `zzz check`. It needs no daemon and no home.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_core::config::Config;
use zzz_core::declaration::Declared;
use zzz_core::definition::Definition;
use zzz_core::language::{self, Contents, Position, Problems, Wanted};
use zzz_core::name::Name;
use zzz_core::words::{counted, joined};
use zzz_import::{Purpose, Severity};
use zzz_store::home::ConfigFile;
use zzz_store::job_folder::{ENVIRONMENT, MAIN_FILE};

use super::exit_code;
use crate::declarations::Reading;
use crate::format::{Format, Hint};
use crate::job_file::JobFile;
use crate::terminal::{Out, remark};
use crate::{folder, library};

#[derive(clap::Args)]
pub struct Args {
    /// Files in the job language, crontabs, supervisord files, Procfiles, folders of those, or a config.sexp; - is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Print {"kind", "name"} for each job and declaration, nested ones too, or each error with its place
    #[arg(long)]
    json: bool,

    /// Print each form as zzz understands it, with every define expanded
    #[arg(long, conflicts_with = "json")]
    expand: bool,

    /// Where a file's name does not tell
    #[arg(long)]
    format: Option<Format>,
}

fn is_config(path: &Path) -> bool {
    let in_use = ConfigFile::locate().and_then(|config| config.path.canonicalize().ok());
    path.ends_with("config.sexp") || in_use.is_some() && in_use == path.canonicalize().ok()
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut out, mut all_good) = (Out::new(), true);
        for (path, hint) in self.each_file()? {
            let is_config = is_config(&path) && self.format.is_none();
            let reading = match is_config {
                true => read_config(&path),
                false => Reading::of(&path, hint.unless(self.format), Purpose::Apply, Wanted::Either),
            };
            let Ok(reading) = reading.inspect_err(|error| remark(format_args!("{error:#}"))) else {
                all_good = false;
                continue;
            };
            let file = &reading.file;
            match (reading.report(Severity::Error), &reading.contents) {
                (0, Ok(contents)) if self.json => {
                    out.json_lines(listed(contents).iter().map(|(kind, name)| json!({ "kind": kind, "name": name })))?;
                }
                (0, _) if is_config => out.line(format_args!("{}: settings, no errors", file.name))?,
                (0, Ok(_)) if self.expand => expand(file, &mut out)?,
                (0, Ok(contents)) => {
                    file.remark_on(&contents.jobs);
                    out.line(format_args!("{}: {}, no errors", file.name, summary(contents)))?;
                }
                (errors, contents) => {
                    all_good = false;
                    let more = if contents.as_ref().is_err_and(Problems::is_full) { ", and perhaps more" } else { "" };
                    remark(format_args!("{}: {}{more}", file.name, counted(errors, "error")));
                    if self.json {
                        out.json_lines(errors_of(&reading))?;
                    }
                }
            }
            out.flush()?;
        }
        Ok(exit_code(all_good))
    }

    /// A job's directory stands for its main file, and any other folder for the files in it.
    fn each_file(&self) -> Result<Vec<(PathBuf, Hint)>> {
        let mut files = Vec::new();
        for path in &self.files {
            if !path.is_dir() {
                files.push((path.clone(), Hint::None));
            } else if path.join(MAIN_FILE).exists() && path.join(ENVIRONMENT).exists() {
                files.push((path.join(MAIN_FILE), Hint::None));
            } else {
                files.extend(folder::files(path)?.0.into_iter().map(|file| (file, Hint::InFolder)));
            }
        }
        Ok(files)
    }
}

fn read_config(path: &Path) -> Result<Reading> {
    let file = JobFile::read(path)?;
    let contents = Config::parse(&file.source).map(|_| Contents::default());
    Ok(Reading { file, contents, findings: Vec::new() })
}

fn expand(file: &JobFile, out: &mut Out) -> io::Result<()> {
    // It is read again, since its attachments have only been looked at.
    let contents = language::read_with(&file.source, &file.folder, Wanted::Either, None, &mut library::look_up);
    let Contents { jobs, declarations } = contents.unwrap_or_default();
    let mut forms = jobs.iter().map(Definition::to_sexp).chain(declarations.iter().map(|it| it.form.clone()));
    forms.try_for_each(|form| out.line(format_args!("{form:#}")))
}

fn listed(contents: &Contents) -> Vec<(&'static str, Option<&Name>)> {
    let mut all: Vec<_> =
        contents.jobs.iter().flat_map(Definition::with_handlers).map(|job| ("job", job.name.as_ref())).collect();
    for declaration in &contents.declarations {
        match &declaration.of {
            Declared::Queue { name, .. } => all.push(("queue", Some(name))),
            Declared::Schedule(schedule) => all.push(("schedule", Some(&schedule.name))),
            Declared::Hook(hook) => all.push(("hook", Some(&hook.name))),
            Declared::Unit(top) => {
                all.extend(top.child.with_descendants().into_iter().map(|it| (it.kind(), Some(&it.name))));
            }
        }
    }
    all
}

fn summary(contents: &Contents) -> String {
    let all = listed(contents);
    if all.is_empty() {
        return "nothing to run".into();
    }
    let count =
        |kind| if kind == "job" { contents.jobs.len() } else { all.iter().filter(|(other, _)| *other == kind).count() };
    let kinds =
        ["job", "schedule", "service", "supervisor", "queue", "hook"].into_iter().filter(|&kind| count(kind) > 0);
    joined(kinds.map(|kind| counted(count(kind) as u64, kind)), ", ")
}

fn errors_of(Reading { file, contents, findings }: &Reading) -> Vec<serde_json::Value> {
    let error = |name: &str, Position { line, column }, message: &str, help: Option<&str>| {
        json!({
            "kind": "error", "file": name, "line": line, "column": column, "message": message, "help": help,
        })
    };
    let found = findings.iter().filter(|finding| finding.severity == Severity::Error);
    let found = found.map(|it| error(&it.place.file, Position { line: it.place.line, column: 1 }, &it.message, None));
    let problems = contents.as_ref().err().into_iter().flat_map(Problems::iter);
    found
        .chain(problems.map(|it| error(&file.name, it.position(&file.source), &it.message, it.help.as_deref())))
        .collect()
}
