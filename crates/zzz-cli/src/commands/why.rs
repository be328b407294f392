//! `zzz why`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_api::reply::Service;

use crate::connect;
use crate::select::{Select, each_page, is_single, required, take_services};
use crate::terminal::Out;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Print {"id", "state", "why"} for each job, and "name" in place of "id" for a service
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut select, client, mut out) = (required(self.select)?, connect::client()?, Out::new());
        let services = take_services(&client, &mut select)?;
        for Service { name, state, why, .. } in &services {
            match why {
                why if self.json => out.json(&json!({ "name": name, "state": state, "why": why }))?,
                why if services.len() == 1 && select.is_empty() => out.line(why)?,
                why => out.line(format_args!("{name}: {why}"))?,
            }
        }
        if select.is_empty() {
            return Ok(out.flush().map(|()| ExitCode::SUCCESS)?);
        }
        let is_single = is_single(&select) && services.is_empty();
        each_page(&client, select, true, |jobs| {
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
