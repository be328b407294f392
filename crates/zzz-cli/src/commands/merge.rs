//! `zzz merge` and `zzz split`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use zzz_api::reply::Changed;
use zzz_api::request::Split;

use crate::changes::{self, print_ids, remark_on_skipped};
use crate::connect;
use crate::select::{Select, required};
use crate::terminal::remark;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Print {"id": N} for each job that has the work now
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct SplitArgs {
    #[command(flatten)]
    args: Args,

    /// Give each job N lines of the stdin
    #[arg(long, value_name = "N")]
    lines: Option<NonZeroUsize>,

    /// Share the lines among N jobs
    #[arg(long, value_name = "N", conflicts_with = "lines")]
    into: Option<NonZeroUsize>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let select = required(self.select)?;
        report(&connect::client()?.merge(&select)?, self.json)
    }
}

impl SplitArgs {
    pub fn run(self) -> Result<ExitCode> {
        let split = Split { select: required(self.args.select)?, lines: self.lines, into: self.into };
        report(&connect::client()?.split(&split)?, self.args.json)
    }
}

fn report(changed: &Changed, json: bool) -> Result<ExitCode> {
    remark_on_skipped(changed);
    if changed.ids.is_empty() && changed.skipped_count == 0 {
        remark("no job matches");
    }
    print_ids(&changed.ids, json).map(|()| changes::status(changed))
}
