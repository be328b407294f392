//! `zzz add`, and what `run` and `submit` share with it.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit, umask};
use serde_json::json;
use zzz_api::request::{List, Submission, Way};
use zzz_api::{Client, JobSpec};
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::id::JobId;
use zzz_core::language::lines::{Lines, MAX_LINES_BYTES};
use zzz_core::language::{self, Problems};
use zzz_core::selection::Selection;
use zzz_core::surroundings::Surroundings;

use crate::job_flags::{JobFlags, read_input, set_command};
use crate::library;
use crate::machine::unknown_zone;
use crate::terminal::{Out, remark};
use crate::{Usage, connect, hints};

#[derive(clap::Args)]
pub struct Args {
    /// Add a shell job for each line of FILE (- is stdin), all or none
    #[arg(long, value_name = "FILE", conflicts_with_all = ["sh", "command", "key"])]
    lines: Option<PathBuf>,

    /// Print {"id": N} for each job
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    job: NewJob,
}

#[derive(clap::Args)]
pub struct NewJob {
    /// Run COMMAND with /bin/sh
    #[arg(long, value_name = "COMMAND")]
    sh: Option<Option<OsString>>,

    /// The program and its arguments, which no shell sees
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    flags: JobFlags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let submission = match self.lines {
            Some(file) => lines(&file, self.job.flags)?,
            None => {
                let (submission, definition) = self.job.into_submission()?;
                [hints::shell_operator, hints::missing_file]
                    .iter()
                    .filter_map(|hint| hint(&definition))
                    .for_each(remark);
                submission
            }
        };
        let (client, is_timed) = (connect::client()?, submission.jobs.iter().any(|job| job.0.contains_key("at")));
        let ids = submit(&client, submission, Way::Add)?;
        print_ids(&ids, self.json)?;
        is_timed.then(unknown_zone).flatten().into_iter().for_each(|why| remark(format_args!("warning: {why}")));
        if is_timed && io::stderr().is_terminal() {
            let select = Selection::of(&ids.iter().copied().take(1).collect());
            let page = client.list(&List { select, explain: true, limit: Some(1), ..List::default() });
            page.ok().and_then(|mut page| page.jobs.pop()?.why).into_iter().for_each(remark);
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl NewJob {
    pub fn into_submission(self) -> Result<(Submission, Definition)> {
        let mut spec = self.flags.into_spec()?;
        if !set_command(&mut spec, self.sh, self.command)? {
            return Err(Usage("give a command after --, or with --sh, as in: zzz add -- make -j8".into()).into());
        }
        let (submission, definition) = submission_of(spec)?;
        hints::refuse_slip(&definition)?;
        hints::lack_of_mail([&definition]).into_iter().for_each(remark);
        [hints::late_option, hints::idle_option, hints::live_file, hints::namesakes]
            .iter()
            .filter_map(|hint| hint(&definition))
            .for_each(remark);
        Ok((submission, definition))
    }
}

pub fn submission_of(spec: JobSpec) -> Result<(Submission, Definition)> {
    let directory = current_directory()?;
    let definition = define(&spec, &directory)?;
    Ok((Submission { jobs: vec![spec], directory: Some(directory.into()), ..Submission::default() }, definition))
}

fn lines(file: &Path, flags: JobFlags) -> Result<Submission> {
    if file == Path::new("-") && flags.reads_stdin() {
        return Err(Usage("--lines and --stdin cannot both read this command's stdin".into()).into());
    }
    let (spec, directory) = (flags.into_spec()?, current_directory()?);
    let mut pattern = spec.clone();
    pattern.set("sh", "");
    let pattern = define(&pattern, &directory)?;
    hints::idle_option(&pattern).into_iter().for_each(remark);
    let lines = Lines::new(read_input(file, MAX_LINES_BYTES)?).map_err(anyhow::Error::msg);
    let lines = lines.with_context(|| file.display().to_string())?;
    let files = Vec::from_iter(&pattern.attached);
    lines.iter().find_map(|line| hints::live_among(&files, line)).into_iter().for_each(remark);
    if lines.count() == 0 {
        remark(format_args!("{}: there is no command in it", file.display()));
    }
    Ok(Submission {
        jobs: vec![spec],
        lines: Some(lines.into_text()),
        directory: Some(directory.into()),
        ..Submission::default()
    })
}

/// The daemon checks this again; doing so here makes a bad flag wrong usage, and starts no daemon for it.
fn define(spec: &JobSpec, directory: &Path) -> Result<Definition> {
    let form = language::with_uses_expanded(spec.to_sexp().map_err(Usage)?, &mut library::fetch).map_err(bad_flags)?;
    let form = language::pin(form, directory, &mut super::check::look_at).map_err(bad_flags)?;
    let mut jobs = language::define(&[form], directory).map_err(bad_flags)?;
    hints::refuse_users(&jobs)?;
    Ok(jobs.pop().unwrap_or_default())
}

pub fn bad_flags(problems: Problems) -> Usage {
    Usage(problems.to_string().replace('\n', "\nzzz: "))
}

pub fn current_directory() -> Result<PathBuf> {
    env::current_dir().context("the current directory is gone or cannot be read; change to another")
}

pub fn surroundings() -> Surroundings {
    let mask = umask(rustix::fs::Mode::empty());
    umask(mask);
    let env =
        env::vars_os().map(|(name, value)| Bytes([name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat()));
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Surroundings { env: env.collect(), umask: mask.as_raw_mode(), open_files }
}

/// With this process's environment, umask and limit.
pub fn submit(client: &Client, submission: Submission, via: Way) -> Result<Vec<JobId>> {
    let added = client.submit(&Submission { surroundings: Some(surroundings()), via, ..submission })?;
    super::act::remark_on_skipped(&added);
    Ok(added.ids)
}

pub fn print_ids(ids: &[JobId], json: bool) -> Result<()> {
    let mut out = Out::new();
    ids.iter().try_for_each(|id| if json { out.json(&json!({ "id": id })) } else { out.line(id) })?;
    Ok(out.flush()?)
}
