//! A job that is given on the command line, from its flags to its submission.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use zzz_api::request::{Submission, Way};
use zzz_api::{Client, JobSpec};
use zzz_core::definition::Definition;
use zzz_core::id::JobId;
use zzz_core::language::lines::{Lines, MAX_LINES_BYTES};
use zzz_core::language::{self, Problems};

use crate::caller::{current_directory, read_input, surroundings};
use crate::changes::remark_on_skipped;
use crate::job_file::look_at;
use crate::job_flags::{JobFlags, set_command};
use crate::terminal::remark;
use crate::{Usage, hints, library};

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

impl NewJob {
    pub fn into_submission(self) -> Result<(Submission, Definition)> {
        let mut spec = self.flags.into_spec()?;
        if !set_command(&mut spec, self.sh, self.command)? {
            bail!(Usage("give a command after --, or with --sh, as in: zzz add -- make -j8".into()));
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

    /// A shell job with these flags for each line of the file.
    pub fn for_each_line(self, file: &Path) -> Result<Submission> {
        if file == Path::new("-") && self.flags.reads_stdin() {
            bail!(Usage("--lines and --stdin cannot both read this command's stdin".into()));
        }
        let (spec, directory) = (self.flags.into_spec()?, current_directory()?);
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
}

pub fn submission_of(spec: JobSpec) -> Result<(Submission, Definition)> {
    let directory = current_directory()?;
    let definition = define(&spec, &directory)?;
    Ok((Submission { jobs: vec![spec], directory: Some(directory.into()), ..Submission::default() }, definition))
}

/// The daemon checks this again; doing so here makes a bad flag wrong usage, and starts no daemon for it.
fn define(spec: &JobSpec, directory: &Path) -> Result<Definition> {
    let form = language::with_uses_expanded(spec.to_sexp().map_err(Usage)?, &mut library::fetch).map_err(bad_flags)?;
    let form = language::pin(form, directory, &mut look_at).map_err(bad_flags)?;
    let mut jobs = language::define(&[form], directory).map_err(bad_flags)?;
    hints::refuse_users(&jobs)?;
    Ok(jobs.pop().unwrap_or_default())
}

pub fn bad_flags(problems: Problems) -> Usage {
    Usage(problems.to_string().replace('\n', "\nzzz: "))
}

/// With this process's environment, umask and limit.
pub fn submit(client: &Client, submission: Submission, via: Way) -> Result<Vec<JobId>> {
    let added = client.submit(&Submission { surroundings: Some(surroundings()), via, ..submission })?;
    remark_on_skipped(&added);
    Ok(added.ids)
}
