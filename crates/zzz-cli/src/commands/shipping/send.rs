//! `zzz send`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use zzz_api::Client;
use zzz_api::handover::Held;
use zzz_api::reply::Job;
use zzz_core::handover::Settlement;
use zzz_core::id::JobId;
use zzz_core::state::State;
use zzz_ship::consign::{Terms, settle};
use zzz_ship::depot::Depot;
use zzz_ship::send::{Landed, Outcome, Progress, Session};

use super::{TermFlags, in_home, route, selected};
use crate::commands::exit_code;
use crate::commands::run::INTERRUPTED;
use crate::select::{Select, required};
use crate::terminal::{Out, remark};
use crate::{OWN_ERROR, Usage, connect};

/// The flags that make no sense in taking a job back.
const FOR_SENDING: [&str; 6] = ["copy", "stop", "with_env", "cwd", "set_queue", "follow"];

static IS_FOLLOWING: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    #[command(flatten)]
    route: route::Flags,

    #[command(flatten)]
    terms: TermFlags,

    /// Then print its output from there, and exit with its status
    #[arg(long, short)]
    pub follow: bool,

    /// Call off the hand-over of a job that is held, unless it has landed
    #[arg(long, conflicts_with_all = FOR_SENDING)]
    take_back: bool,

    /// With --take-back: ask nobody. If it has landed, it may then run on both machines
    #[arg(long, requires = "take_back", conflicts_with_all = FOR_SENDING, conflicts_with_all = ["to", "via"])]
    force: bool,

    /// Print {"id", "from", "bytes_sent", "bytes_received"} for each job
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let Self { select, route: flags, terms, follow, take_back, force, json } = self;
        let (select, terms, route) = (required(select)?, terms.terms()?, flags.route());
        if route.is_none() && !force {
            bail!(Usage("say where to: --to HOST, or --via COMMAND".into()));
        }
        in_home(|home| {
            let client = &connect::client_of(home);
            let ids = selected(client, select, &terms)?;
            let Some(route) = route else { return take_back_by_force(client, &ids) };
            let (depot, (carrier, link)) = (Depot::open(home)?, flags.connect(&route)?);
            zzz_process::sys::on_interrupt(|| {
                remark(match IS_FOLLOWING.load(Ordering::Relaxed) {
                    true => "detached; it goes on there",
                    false => "interrupted; a job that was on its way is held, and sending it again goes on from here",
                });
                std::process::exit(INTERRUPTED);
            })?;
            let result = Session::open(link, route, client, depot).and_then(|session| {
                let errand = Errand { client, session, ids: &ids };
                if take_back { errand.take_back() } else { errand.send(&terms, follow, json) }
            });
            carrier.finish(result).map_err(|error| with_what_is_held(error, client, &ids))
        })
    }
}

struct Errand<'a> {
    client: &'a Client,
    session: Session<'a>,
    ids: &'a [JobId],
}

impl Errand<'_> {
    fn send(mut self, terms: &Terms, follow: bool, json: bool) -> Result<ExitCode> {
        let (mut waybills, mut out, mut counted) = (Vec::new(), Out::new(), (0, 0));
        for &id in self.ids {
            let bar = bar(id)?;
            let outcome = self.session.send(&self.client.job(id)?, terms, &mut |progress| match progress {
                Progress::Due(bytes) => bar.inc_length(bytes),
                Progress::Sent(bytes) => bar.inc(bytes),
            })?;
            bar.finish_and_clear();
            let before = std::mem::replace(&mut counted, (self.session.link.sent, self.session.link.received));
            match outcome {
                Outcome::Stays(why) => remark(format_args!("{why:#}")),
                Outcome::Landed(Landed { waybill, there, remarks }) => {
                    remarks.iter().for_each(remark);
                    let (sent, received) = (counted.0 - before.0, counted.1 - before.1);
                    let fields = json!({ "id": there, "from": id, "bytes_sent": sent, "bytes_received": received });
                    if json { out.json(&fields) } else { out.line(there) }.and_then(|()| out.flush())?;
                    waybills.push(waybill);
                }
            }
        }
        let mut status = if waybills.len() == self.ids.len() {
            0
        } else if follow {
            OWN_ERROR
        } else {
            1
        };
        IS_FOLLOWING.store(true, Ordering::Relaxed);
        for waybill in waybills.into_iter().filter(|_| follow) {
            let own = self.session.follow(waybill, &mut |is_stderr, bytes| {
                Ok(if is_stderr { io::stderr().write_all(bytes) } else { out.bytes(bytes).and_then(|()| out.flush()) }?)
            })?;
            status = if status == 0 { own } else { status };
        }
        self.session.close();
        Ok(status.into())
    }

    fn take_back(mut self) -> Result<ExitCode> {
        let mut all_back = true;
        for &id in self.ids {
            if let Some(Landed { there, .. }) = self.session.recall(&self.client.job(id)?)? {
                remark(format_args!("job {id} had landed already, and is job {there} there"));
                all_back = false;
            }
        }
        Ok(exit_code(all_back))
    }
}

fn take_back_by_force(client: &Client, ids: &[JobId]) -> Result<ExitCode> {
    for &job in ids {
        let Job { state: State::Held, handover: Some(handover), .. } = client.job(job)? else {
            bail!("job {job} is not held; `zzz why {job}` says how it stands");
        };
        settle(client, [Held { job, waybill: handover.waybill }], Settlement::Void)?;
        remark(format_args!("job {job} is back; {} may have it too", handover.to));
    }
    Ok(ExitCode::SUCCESS)
}

fn with_what_is_held(error: anyhow::Error, client: &Client, ids: &[JobId]) -> anyhow::Error {
    match ids.iter().find(|&&id| client.job(id).is_ok_and(|job| job.state == State::Held)) {
        Some(id) => error.context(format!("job {id} is held until it is sent again")),
        None => error,
    }
}

fn bar(id: JobId) -> Result<ProgressBar> {
    let bar = if io::stderr().is_terminal() { ProgressBar::new(0) } else { ProgressBar::hidden() };
    let style = ProgressStyle::with_template(
        "{prefix} {wide_bar} {binary_bytes}/{binary_total_bytes}  {binary_bytes_per_sec}",
    )?;
    let bar = bar.with_style(style).with_prefix(format!("job {id}")).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}
