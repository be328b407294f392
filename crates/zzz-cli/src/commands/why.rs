//! `zzz why`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use zzz_api::reply::Service;
use zzz_api::request::List;
use zzz_core::state::State;

use super::schedule::standing;
use crate::connect;
use crate::select::{Select, each_match, is_single, required, take_schedules, take_services};
use crate::terminal::{self, Out, remark};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Print {"id", "state", "why"} for each job, and "name" in place of "id" for a schedule or a service
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut select, client, mut out) = (required(self.select)?, connect::client()?, Out::new());
        let services = take_services(&client, &mut select)?;
        let mut logged = services.iter().find(|it| is_failing(it)).map(|it| it.name.to_string());
        let services = services.into_iter().map(|it| (it.name, json!(it.state), it.why));
        let schedules = take_schedules(&client, &mut select)?
            .into_iter()
            .map(|it| (it.name.clone(), json!(standing(&it).0), it.why));
        let named: Vec<_> = services.chain(schedules).collect();
        for (name, state, why) in &named {
            match why {
                why if self.json => out.json(&json!({ "name": name, "state": state, "why": why }))?,
                why if named.len() == 1 && select.is_empty() => out.line(why)?,
                why => out.line(format_args!("{name}: {why}"))?,
            }
        }
        out.flush()?;
        if !select.is_empty() {
            let is_single = is_single(&select) && named.is_empty();
            each_match(&client, List { select, explain: true, ..List::default() }, |jobs| {
                for job in jobs {
                    if logged.is_none() && job.state == State::Failed {
                        logged = Some(job.id.to_string());
                    }
                    match job.why.unwrap_or_default() {
                        why if self.json => out.json(&json!({ "id": job.id, "state": job.state, "why": why }))?,
                        why if is_single => out.line(why)?,
                        why => out.line(format_args!("{}: {why}", job.id))?,
                    }
                }
                Ok(out.flush()?)
            })?;
        }
        if let Some(whose) = logged.filter(|_| !self.json && terminal::is_stdout()) {
            remark(format_args!("`zzz log {whose}` has its output"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn is_failing(service: &Service) -> bool {
    use zzz_service::State::{BackingOff, Failed};
    service.dir.is_some() && (matches!(service.state, BackingOff | Failed) || service.ready && !service.healthy)
}
