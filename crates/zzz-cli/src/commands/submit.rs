//! `zzz submit`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use zzz_api::request::{FromDirectory, Submission, Way};
use zzz_core::state::State;

use super::check::JobFile;
use super::log::{Printer, follow};
use super::{act, add, exit_code, run};
use crate::format::{Format, Hint};
use crate::{connect, hints};

#[derive(clap::Args)]
pub struct Args {
    /// A file in the job language (- is stdin), or a job's directory to go on from
    file: PathBuf,

    /// Then print each job's output in turn, and exit 0 only if all succeed
    #[arg(long, short)]
    follow: bool,

    /// Print {"id": N} for each job
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let file = (!self.file.is_dir()).then(|| checked(&self.file)).transpose()?;
        let home = connect::home()?;
        let client = connect::client_of(&home);
        let ids = match file {
            Some(JobFile { source, folder, .. }) => add::submit(
                &client,
                Submission { source: Some(source), directory: Some(folder.into()), ..Submission::default() },
                Way::Submit,
            )?,
            None => {
                let (directory, surroundings) = (self.file.canonicalize()?.into(), Some(add::surroundings()));
                let added = client.submit_directory(&FromDirectory { directory, surroundings })?;
                act::remark_on_skipped(&added);
                added.ids
            }
        };
        add::print_ids(&ids, self.json)?;
        let mut succeeded = true;
        if self.follow {
            run::detach_on_interrupt(&ids)?;
            for id in ids {
                let job = follow(&home, id, &mut Printer::passing_through())?;
                if job.state != State::Succeeded {
                    succeeded = false;
                    run::explain(&job);
                }
            }
        }
        Ok(exit_code(succeeded))
    }
}

/// The daemon checks it again; doing so here shows each mistake in its place, and starts no daemon for it.
pub fn checked(path: &Path) -> Result<JobFile> {
    let file = JobFile::read(path)?;
    match file.jobs() {
        Err(_) if Hint::None.format(path, &file.source).ok() != Some(Format::Sexp) => {
            bail!(
                "{} is not in the job language; `zzz apply` takes crontabs, supervisord files and Procfiles",
                file.name
            );
        }
        Err(problems) => {
            file.report(&problems);
            bail!("nothing was added");
        }
        Ok(jobs) if jobs.is_empty() => bail!("{}: there is no job in it", file.name),
        Ok(jobs) => hints::refuse_users(&jobs).map(|()| file.remark_on(&jobs))?,
    }
    Ok(file)
}
