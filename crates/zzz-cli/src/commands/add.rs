//! `zzz add`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use zzz_api::Client;
use zzz_api::request::{List, Way};
use zzz_core::id::JobId;

use crate::changes::print_ids;
use crate::machine::unknown_zone;
use crate::new_job::{NewJob, submit};
use crate::terminal::{remark, warn};
use crate::{connect, hints};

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

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let submission = match self.lines {
            Some(file) => self.job.for_each_line(&file)?,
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
        if is_timed {
            remark_on_time(&client, &ids);
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// So that a time which was taken otherwise than it was meant is noticed now.
fn remark_on_time(client: &Client, ids: &[JobId]) {
    if let Some(why) = unknown_zone() {
        warn(why);
    }
    if io::stderr().is_terminal()
        && let Some(&first) = ids.first()
        && let Ok(mut page) = client.list(&List { explain: true, ..List::of_job(first) })
        && let Some(why) = page.jobs.pop().and_then(|job| job.why)
    {
        remark(why);
    }
}
