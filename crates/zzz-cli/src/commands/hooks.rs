//! `zzz hooks`.

use std::process::ExitCode;

use anyhow::Result;
use zzz_api::brief;
use zzz_api::reply::Hook;
use zzz_core::id::JobId;
use zzz_core::words::{grouped, joined};

use crate::connect;
use crate::table::{self, Column};
use crate::terminal::{self, Out, remark};

const COLUMNS: [Column; 7] = [
    Column::text("NAME"),
    Column::text("ON"),
    Column::elastic("ONLY"),
    Column::number("CURRENT"),
    Column::number("BEHIND"),
    Column::number("LAST FAILED"),
    Column::elastic("COMMAND"),
];

#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
pub struct Args {
    /// One JSON object for each hook
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    _ls: Option<Ls>,
}

// It is all that there is to do, but other nouns have it.
#[derive(clap::Subcommand)]
enum Ls {
    #[command(hide = true, alias = "list")]
    Ls,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (hooks, mut out) = (connect::client()?.hooks()?, Out::new());
        match self.json {
            true => out.json_lines(&hooks)?,
            false if hooks.is_empty() && terminal::is_stdout() => {
                remark("there are no hooks; `zzz apply FILE` declares them");
            }
            false => table::print(&mut out, &COLUMNS, hooks.iter().map(row))?,
        }
        out.finish()
    }
}

fn row(hook: &Hook) -> [String; 7] {
    let filters = [
        ("queue", joined(&hook.queues, ",")),
        ("label", joined(&hook.labels, ",")),
        ("state", joined(&hook.states, ",")),
    ];
    let filters =
        filters.iter().filter(|(_, values)| !values.is_empty()).map(|(kind, values)| format!("{kind} {values}"));
    let job = |id: Option<JobId>| id.map(|id| format!("job {id}")).unwrap_or_default();
    [
        hook.name.to_string(),
        joined(&hook.on, ","),
        joined(filters, "; "),
        job(hook.current_run),
        grouped(hook.backlog),
        job(hook.last_failure),
        brief::command(&hook.argv, None),
    ]
}
