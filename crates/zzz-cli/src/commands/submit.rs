//! `zzz submit`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use zzz_api::request::{FromDirectory, Submission, Way};
use zzz_core::state::State;

use super::log::follow;
use super::{exit_code, run};
use crate::changes::{print_ids, remark_on_skipped};
use crate::job_file::JobFile;
use crate::{caller, connect, new_job};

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
        let file = (!self.file.is_dir()).then(|| JobFile::checked(&self.file)).transpose()?;
        let home = connect::home()?;
        let client = connect::client_of(&home);
        let ids = match file {
            Some(JobFile { source, folder, .. }) => new_job::submit(
                &client,
                Submission { source: Some(source), directory: Some(folder.into()), ..Submission::default() },
                Way::Submit,
            )?,
            None => {
                let (directory, surroundings) = (self.file.canonicalize()?.into(), Some(caller::surroundings()));
                let added = client.submit_directory(&FromDirectory { directory, surroundings })?;
                remark_on_skipped(&added);
                added.ids
            }
        };
        print_ids(&ids, self.json)?;
        let mut succeeded = true;
        if self.follow {
            run::detach_on_interrupt(&ids)?;
            for id in ids {
                let job = follow(&home, id)?;
                if job.state != State::Succeeded {
                    succeeded = false;
                    run::explain(&job);
                }
            }
        }
        Ok(exit_code(succeeded))
    }
}
