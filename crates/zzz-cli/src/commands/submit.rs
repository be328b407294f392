//! `zzz submit`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use zzz_api::request::Submission;
use zzz_core::state::State;

use super::check::JobFile;
use super::log::{Printer, follow};
use super::{add, exit_code, run};
use crate::format::{Format, Hint};
use crate::{connect, hints};

#[derive(clap::Args)]
pub struct Args {
    /// A file in the job language; - is stdin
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
        let file = JobFile::read(&self.file)?;
        match file.jobs() {
            Err(_) if Hint::None.format(&self.file, &file.source).ok() != Some(Format::Sexp) => {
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
        let home = connect::home()?;
        let submission =
            Submission { source: Some(file.source), directory: Some(file.folder.into()), ..Submission::default() };
        let ids = add::submit(&connect::client_of(&home), submission)?;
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
