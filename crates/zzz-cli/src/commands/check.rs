//! `zzz check`. It needs no daemon and no home.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_core::attachment::{Attachment, Content};
use zzz_core::bytes::Bytes;
use zzz_core::config::Config;
use zzz_core::declaration::Declared;
use zzz_core::definition::Definition;
use zzz_core::language::{self, Contents, Position, Problems, Wanted};
use zzz_core::name::Name;
use zzz_core::object::Object;
use zzz_core::words::{counted, joined};
use zzz_import::{Purpose, Severity};
use zzz_store::foreign::open_plain;
use zzz_store::home::ConfigFile;
use zzz_store::job_folder::{ENVIRONMENT, MAIN_FILE};

use super::add::current_directory;
use super::exit_code;
use crate::declarations::Reading;
use crate::format::{Format, Hint};
use crate::job_flags::read_input;
use crate::terminal::{Out, remark};
use crate::{diagnostics, folder, hints, library};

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

pub struct JobFile {
    pub name: String,
    pub source: Bytes,
    /// Where its relative paths start.
    pub folder: PathBuf,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        let source = read_input(path, zzz_sexp::MAX_BYTES)?;
        // Stdin, or a pipe as from `<(…)`, is in no folder that a job could use.
        let is_in_folder = path != Path::new("-") && path != Path::new("/dev/stdin") && path.is_file();
        let folder = if is_in_folder {
            std::path::absolute(path)?.with_file_name("").canonicalize()?
        } else {
            current_directory()?
        };
        let name = if path == Path::new("-") { "<stdin>".into() } else { Bytes::from(path.to_path_buf()).to_string() };
        Ok(Self { name, source, folder })
    }

    pub fn jobs(&self) -> Result<Vec<Definition>, Problems> {
        language::read_with(&self.source, &self.folder, Wanted::Jobs, Some(&mut look_at), &mut library::fetch)
            .map(|it| it.jobs)
    }

    pub fn remark_on(&self, jobs: &[Definition]) {
        let hint = jobs.iter().flat_map(Definition::with_handlers).find_map(hints::shell_line_in_file);
        let namesakes = jobs.iter().find_map(hints::namesakes);
        hint.into_iter()
            .chain(namesakes)
            .chain(jobs.iter().find_map(hints::live_file))
            .chain(hints::lack_of_mail(jobs))
            .for_each(|hint| remark(format_args!("{}: {hint}", self.name)));
    }

    pub fn report(&self, problems: &Problems) {
        diagnostics::report(&self.name, &self.source, problems);
    }
}

/// In place of storing it, so that a file which is missing is shown with its line.
pub fn look_at(file: &Attachment) -> Result<Content, String> {
    let by_path = Content { hash: Object::new(file.name.to_vec()).hash(), is_executable: false };
    let opened = || open_plain(file.name.as_path()).map(|_| by_path);
    file.content.map_or_else(opened, Ok).map_err(|error| format!("cannot attach {}: {error}", file.name))
}

fn is_config(path: &Path) -> bool {
    let in_use = ConfigFile::locate().and_then(|config| config.path.canonicalize().ok());
    path.ends_with("config.sexp") || in_use.is_some() && in_use == path.canonicalize().ok()
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut out = Out::new();
        let mut all_good = true;
        let mut files = Vec::new();
        for path in &self.files {
            match path.is_dir() {
                true if path.join(MAIN_FILE).exists() && path.join(ENVIRONMENT).exists() => {
                    files.push((path.join(MAIN_FILE), false));
                }
                true => files.extend(folder::files(path)?.0.into_iter().map(|file| (file, true))),
                false => files.push((path.clone(), false)),
            }
        }
        for (path, is_in_folder) in &files {
            let is_config = is_config(path) && self.format.is_none();
            let reading = match is_config {
                false => Reading::of(path, Hint::of(self.format, *is_in_folder), Purpose::Apply, Wanted::Either),
                true => JobFile::read(path).map(|file| Reading {
                    contents: Config::parse(&file.source).map(|_| Contents::default()),
                    file,
                    findings: Vec::new(),
                }),
            };
            let Ok(reading) = reading.inspect_err(|error| remark(format_args!("{error:#}"))) else {
                all_good = false;
                continue;
            };
            let file = &reading.file;
            match (reading.report(false), &reading.contents) {
                (0, Ok(contents)) if self.json => {
                    listed(contents)
                        .into_iter()
                        .try_for_each(|(kind, name)| out.json(&json!({ "kind": kind, "name": name })))?;
                }
                (0, Ok(_)) if self.expand && !is_config => {
                    // Again, since its attachments have only been looked at.
                    let Contents { jobs, declarations } =
                        language::read_with(&file.source, &file.folder, Wanted::Either, None, &mut library::look_up)
                            .unwrap_or_default();
                    let forms =
                        jobs.iter().map(Definition::to_sexp).chain(declarations.iter().map(|it| it.form.clone()));
                    forms.into_iter().try_for_each(|form| out.line(format_args!("{form:#}")))?;
                }
                (0, _) if is_config => out.line(format_args!("{}: settings, no errors", file.name))?,
                (0, Ok(contents)) => {
                    file.remark_on(&contents.jobs);
                    out.line(format_args!("{}: {}, no errors", file.name, summary(contents)))?;
                }
                (errors, contents) => {
                    all_good = false;
                    let more = if contents.as_ref().is_err_and(Problems::is_full) { ", and perhaps more" } else { "" };
                    remark(format_args!("{}: {}{more}", file.name, counted(errors, "error")));
                    errors_of(&reading).iter().filter(|_| self.json).try_for_each(|error| out.json(error))?;
                }
            }
            out.flush()?;
        }
        Ok(exit_code(all_good))
    }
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
    let error = |name: &str, Position { line, column }, message: &str, help: Option<&str>| json!({ "kind": "error", "file": name, "line": line, "column": column, "message": message, "help": help });
    let found = findings.iter().filter(|finding| finding.severity == Severity::Error);
    let found = found.map(|it| error(&it.place.file, Position { line: it.place.line, column: 1 }, &it.message, None));
    let problems = contents.as_ref().err().into_iter().flat_map(Problems::iter);
    found
        .chain(problems.map(|it| error(&file.name, it.position(&file.source), &it.message, it.help.as_deref())))
        .collect()
}
