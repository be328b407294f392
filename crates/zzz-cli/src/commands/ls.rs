//! `zzz ls`.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use zzz_api::brief::{self, age, between, command};
use zzz_api::reply::{Job, Rollback};
use zzz_api::request::List;
use zzz_core::selection::Selection;
use zzz_core::units::About;
use zzz_core::words::grouped;

use crate::listing::{Listing, Row};
use crate::select::{Select, each_match};
use crate::terminal::{self, Out, remark, state_style};
use crate::{connect, elsewhere};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Every job on record
    #[arg(long, short)]
    all: bool,

    /// A line for each job, also in a long run of like ones
    #[arg(long)]
    each: bool,

    /// One JSON object for each job
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (client, select) = (connect::client()?, Selection::from(self.select));
        let (mut out, mut shown) = (Out::new(), 0);
        let mut listing = Listing::new(!self.each && terminal::is_stdout());
        let mut print = |jobs: Vec<Job>| {
            let now = Timestamp::now();
            shown += jobs.len() as u64;
            match self.json {
                true => out.json_lines(&jobs)?,
                false => jobs.iter().try_for_each(|job| listing.add(&mut out, job, row(job, now)))?,
            }
            Ok(out.flush()?)
        };
        let total = if self.all || !select.is_empty() {
            let listed = each_match(&client, List::of(select.clone()), print);
            listed.map(|()| None).map_err(|error| elsewhere::explain(&client, &select, "ls", error))?
        } else {
            let overview = client.overview()?;
            print(overview.jobs).map(|()| Some(overview.total))?
        };
        listing.end(&mut out)?;
        match total {
            Some(total) if total > shown => {
                remark(format_args!("these are {} of {} jobs; --all lists every one", grouped(shown), grouped(total)));
            }
            _ if shown > 0 || self.json || !select.labels.is_empty() || !terminal::is_stdout() => {}
            Some(_) => remark("there are no jobs yet; `zzz add -- COMMAND` queues one"),
            None => remark("no job matches"),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(job: &Job, now: Timestamp) -> Row {
    let times = job.times;
    let since = between(times.ended.or(times.started).unwrap_or(times.added), now);
    [
        job.id.to_string(),
        state_style(job.state).apply_to(job.state).to_string(),
        detail(job, now),
        job.queue.to_string(),
        brief::ran(job, now).map(|ran| About(ran).to_string()).unwrap_or_default(),
        age(since),
        job.name.as_deref().unwrap_or_default().into(),
        command(&job.argv, job.group),
    ]
}

pub fn detail(job: &Job, now: Timestamp) -> String {
    let detail = brief::detail(job, now);
    if job.rollback == Some(Rollback::Failed) { style(detail).red().bold().to_string() } else { detail }
}
