//! The commands that take jobs and definitions to other machines, and what they share.

pub mod bundle;
mod contents;
pub mod model;
pub mod name;
pub mod receive;
mod route;
pub mod send;
mod trust;

use std::process::ExitCode;

use anyhow::{Result, bail};
use zzz_api::Client;
use zzz_api::request::List;
use zzz_core::bytes::Bytes;
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::{Selection, Target};
use zzz_core::state::State;
use zzz_core::words::counted;
use zzz_ship::consign::Terms;
use zzz_ship::depot::explained;
use zzz_store::home::Home;

use crate::select::each_page;
use crate::terminal::remark;
use crate::{Usage, connect};

#[derive(clap::Args)]
pub struct TermFlags {
    /// Leave it as it is here, and make a new job there
    #[arg(long)]
    copy: bool,

    /// If it is running, stop its attempt; the step that it was at runs again there
    #[arg(long, conflicts_with = "copy")]
    stop: bool,

    /// Take along the environment that it was added with, secrets and all
    #[arg(long)]
    with_env: bool,

    /// The directory that it runs in there [default: its own :cwd, or else a new one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<std::path::PathBuf>,

    /// The queue that it waits in there [default: the one of the same name]
    #[arg(long, value_name = "QUEUE")]
    set_queue: Option<Name>,
}

impl TermFlags {
    fn terms(self) -> Result<Terms> {
        if self.cwd.as_ref().is_some_and(|cwd| cwd.is_relative()) {
            bail!(Usage("--cwd is on another machine, so it is a path that starts with /".into()));
        }
        let Self { copy, stop, with_env, cwd, set_queue } = self;
        Ok(Terms {
            is_copy: copy,
            stops: stop,
            with_environment: with_env,
            queue: set_queue,
            cwd: cwd.map(Bytes::from),
        })
    }
}

fn in_home(work: impl FnOnce(&Home) -> Result<ExitCode>) -> Result<ExitCode> {
    let home = connect::home()?;
    work(&home).map_err(|error| explained(error, &home))
}

/// A range or a label does not sweep up what has no work left to move, or has been cancelled.
fn selected(client: &Client, select: Selection, terms: &Terms) -> Result<Vec<JobId>> {
    let (mut ids, mut passed, targets, states) = (Vec::new(), 0_u64, select.jobs.clone(), select.states.clone());
    each_page(client, List::of(select), |jobs| {
        for job in jobs {
            let is_it = |target: &Target| match target {
                Target::Ids(range) => range.single() == Some(job.id),
                Target::Name(name) => job.name.as_ref() == Some(name),
            };
            let is_over = matches!(job.state, State::Succeeded | State::Merged | State::Split | State::Moved);
            let is_unwanted = job.state == State::Cancelled && !states.contains(&job.state);
            if (is_over && !terms.is_copy || is_unwanted) && !targets.iter().any(is_it) {
                passed += 1;
            } else {
                ids.push(job.id);
            }
        }
        Ok(())
    })?;
    if passed > 0 {
        remark(format_args!("passing over {} with no work left to do here", counted(passed, "job")));
    } else if ids.is_empty() {
        bail!("no job matches; `zzz ls --all` lists every job");
    }
    Ok(ids)
}
