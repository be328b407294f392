//! `zzz edit`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};
use zzz_api::request::Edit;
use zzz_core::language::Amendment;
use zzz_core::name::{Name, Tag};

use crate::caller::current_directory;
use crate::job_flags::{JobFlags, set_command};
use crate::new_job::bad_flags;
use crate::select::{Narrowing, Targets, is_single, required};
use crate::{Usage, changes, connect, elsewhere};

#[derive(clap::Args)]
pub struct Args {
    /// An id, a range such as 40-60, or a name, which means the newest job of that name
    #[arg(value_name = "JOB")]
    jobs: Vec<Targets>,

    #[command(flatten)]
    narrowing: Narrowing,

    /// Move the jobs to this queue
    #[arg(long, value_name = "QUEUE")]
    set_queue: Option<Name>,

    /// Give the jobs these labels in place of theirs; may be repeated
    #[arg(long, value_name = "LABEL")]
    set_label: Vec<Tag>,

    /// Put these options back to their defaults
    #[arg(long, value_name = "OPTION", value_delimiter = ',')]
    unset: Vec<String>,

    /// A new command, to run with /bin/sh
    #[arg(long, value_name = "COMMAND")]
    sh: Option<Option<OsString>>,

    /// Print {"id": N} for each job that was changed
    #[arg(long)]
    json: bool,

    /// A new program and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    flags: JobFlags,
}

impl Args {
    pub fn run(mut self) -> Result<ExitCode> {
        let mut select = self.narrowing.of(self.jobs);
        if select.jobs.is_empty() {
            let labels = self.flags.take("label").into_iter().map(|label| Tag::try_from(label.to_string()));
            select.labels = labels.collect::<Result<_, _>>().map_err(Usage)?;
            select.queue = match &self.flags.take("queue")[..] {
                [.., queue] => Some(Name::try_from(queue.to_string()).map_err(Usage)?),
                [] => None,
            };
        } else if !is_single(&select)
            && let Some(name) = ["label", "queue"].into_iter().find(|name| !self.flags.take(name).is_empty())
        {
            let advice = format!("--set-{name} changes it, and --{name} with no ids selects by it");
            bail!(Usage(format!("with several jobs, --{name} is ambiguous; {advice}")));
        }
        let select = required(select)?;

        let mut changes = self.flags.into_spec()?;
        set_command(&mut changes, self.sh, self.command)?;
        self.set_queue.iter().for_each(|queue| changes.set("queue", queue));
        if !self.set_label.is_empty() {
            changes.set("label", &self.set_label);
        }
        self.unset.iter().for_each(|option| changes.set(option.trim_start_matches(['-', ':']), ()));
        if changes.0.is_empty() {
            bail!(Usage("say what to change, as in: zzz edit 42 --priority 10".into()));
        }
        let directory = current_directory()?;
        Amendment::new(changes.to_changes().map_err(Usage)?, &directory).map_err(bad_flags)?;
        let (client, edit) = (connect::client()?, Edit { select, changes, directory: Some(directory.into()) });
        let changed = client.edit(&edit).map_err(|error| elsewhere::explain(&client, &edit.select, "edit", error))?;
        changes::report(&changed, "changed", self.json)
    }
}
