//! `zzz check`. It needs no daemon and no home.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_core::bytes::Bytes;
use zzz_core::config::Config;
use zzz_core::definition::Definition;
use zzz_core::language::{self, Position, Problems};
use zzz_core::words::counted;
use zzz_store::home::ConfigFile;

use super::add::current_directory;
use super::exit_code;
use crate::job_flags::read_input;
use crate::terminal::{Out, remark};
use crate::{diagnostics, hints};

#[derive(clap::Args)]
pub struct Args {
    /// Files in the job language, or a config.sexp; - is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Print {"kind", "name"} for each job, handlers too, or each error with its place
    #[arg(long)]
    json: bool,

    /// Print each job as zzz understands it, with every define expanded
    #[arg(long, conflicts_with = "json")]
    expand: bool,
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
        language::parse(&self.source, &self.folder)
    }

    pub fn remark_on(&self, jobs: &[Definition]) {
        let hint = jobs.iter().flat_map(Definition::with_handlers).find_map(hints::shell_line_in_file);
        hint.into_iter().for_each(|hint| remark(format_args!("{}: {hint}", self.name)));
    }

    pub fn report(&self, problems: &Problems) {
        diagnostics::report(&self.name, &self.source, problems);
    }
}

fn is_config(path: &Path) -> bool {
    let in_use = ConfigFile::locate().and_then(|config| config.path.canonicalize().ok());
    path.ends_with("config.sexp") || in_use.is_some() && in_use == path.canonicalize().ok()
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut out = Out::new();
        let mut all_good = true;
        for path in &self.files {
            let file = JobFile::read(path)?;
            let is_config = is_config(path);
            match if is_config { Config::parse(&file.source).map(|_| Vec::new()) } else { file.jobs() } {
                Ok(jobs) if self.json => {
                    let mut all = jobs.iter().flat_map(Definition::with_handlers);
                    all.try_for_each(|job| out.json(&json!({ "kind": "job", "name": job.name })))?;
                }
                Ok(jobs) if self.expand => {
                    jobs.iter().try_for_each(|job| out.line(format_args!("{:#}", job.to_sexp())))?;
                }
                Ok(_) if is_config => out.line(format_args!("{}: settings, no errors", file.name))?,
                Ok(jobs) => {
                    file.remark_on(&jobs);
                    out.line(format_args!("{}: {}, no errors", file.name, counted(jobs.len() as u64, "job")))?;
                }
                Err(problems) => {
                    all_good = false;
                    file.report(&problems);
                    let more = if problems.is_full() { ", and perhaps more" } else { "" };
                    remark(format_args!("{}: {}{more}", file.name, counted(problems.iter().count() as u64, "error")));
                    for problem in problems.iter().filter(|_| self.json) {
                        let Position { line, column } = problem.position(&file.source);
                        let (message, help) = (&problem.message, &problem.help);
                        out.json(&json!({
                            "kind": "error", "file": file.name, "line": line, "column": column, "message": message, "help": help,
                        }))?;
                    }
                }
            }
            out.flush()?;
        }
        Ok(exit_code(all_good))
    }
}
