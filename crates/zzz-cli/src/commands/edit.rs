//! `zzz edit`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use zzz_api::request::Edit;
use zzz_core::language::Amendment;
use zzz_core::name::{Name, Tag};
use zzz_core::selection::Selection;
use zzz_core::state::State;

use super::add::{bad_flags, current_directory};
use crate::job_flags::{JobFlags, set_command};
use crate::select::{Targets, required};
use crate::{Usage, connect};

#[derive(clap::Args)]
pub struct Args {
    /// An id, a range such as 40-60, or a name, which means the newest job of that name
    #[arg(value_name = "JOB")]
    jobs: Vec<Targets>,

    /// Only jobs in these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,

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
        let mut select = Selection { jobs: Targets::flatten(self.jobs), states: self.states, ..Selection::default() };
        if select.jobs.is_empty() {
            let mut selector = |name| match &self.flags.take(name)[..] {
                [] => Ok(None),
                [value] => Ok(Some(value.to_string())),
                _ => Err(Usage(format!("jobs are selected by one --{name}"))),
            };
            select.label = selector("label")?.map(Tag::try_from).transpose().map_err(Usage)?;
            select.queue = selector("queue")?.map(Name::try_from).transpose().map_err(Usage)?;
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
            return Err(Usage("say what to change, as in: zzz edit 42 --priority 10".into()).into());
        }
        let directory = current_directory()?;
        Amendment::new(changes.to_changes().map_err(Usage)?, &directory).map_err(bad_flags)?;
        let changed = connect::client()?.edit(&Edit { select, changes, directory: Some(directory.into()) })?;
        super::act::report(&changed, "changed", self.json)
    }
}
