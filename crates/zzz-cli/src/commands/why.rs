//! `zzz why`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::connect;
use crate::select::{Select, each_page, is_single, required};
use crate::terminal::Out;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Print {"id", "state", "why"} for each job
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let select = required(self.select)?;
        let (mut out, is_single) = (Out::new(), is_single(&select));
        each_page(&connect::client()?, select, true, |jobs| {
            for job in jobs {
                match job.why.unwrap_or_default() {
                    why if self.json => out.json(&json!({ "id": job.id, "state": job.state, "why": why }))?,
                    why if is_single => out.line(why)?,
                    why => out.line(format_args!("{}: {why}", job.id))?,
                }
            }
            Ok(out.flush()?)
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
