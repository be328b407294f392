//! `zzz trace`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use console::style;
use zzz_api::Client;
use zzz_api::reply::TraceEntry;
use zzz_api::request::Trace;
use zzz_core::id::{IdRange, Ids};
use zzz_core::selection::Selection;
use zzz_core::words::{counted, joined};

use crate::connect;
use crate::select::{Select, each_page, take_schedules, take_services};
use crate::terminal::{Out, local, remark};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Go on printing entries as they come
    #[arg(long, short)]
    follow: bool,

    /// Only entries after this number, which --json gives; fails if any is no longer kept
    #[arg(long, value_name = "NUMBER", conflicts_with = "last")]
    since: Option<u64>,

    /// Start this many entries from the end of the whole trace
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<u64>,

    /// One JSON object for each entry
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let client = connect::client()?;
        let mut select = Selection::from(self.select);
        let services = take_services(&client, &mut select)?;
        let schedules = take_schedules(&client, &mut select)?;
        let is_named = !services.is_empty() || !schedules.is_empty();
        let wanted = if select.is_empty() && is_named { Vec::new() } else { ranges(&client, select)? };
        let is_wanted = |entry: &TraceEntry| match entry.job {
            _ if schedules.iter().any(|it| Some(&it.name) == entry.schedule.as_ref()) => true,
            None => wanted == [IdRange::ALL] || services.iter().any(|it| Some(&it.name) == entry.service.as_ref()),
            Some(first) => {
                let next = wanted.get(wanted.partition_point(|range| range.last < first));
                next.is_some_and(|range| range.first <= entry.last_job.unwrap_or(first))
            }
        };
        // Only the whole trace shows a gap, so one who has a cursor is sent all of it.
        let job = if let ([only], false, None) = (&wanted[..], is_named, self.since) { only.single() } else { None };

        let newest = client.trace(Trace { limit: Some(1), ..Trace::default() })?.pop().map_or(0, |entry| entry.number);
        if let Some(since) = self.since.filter(|&since| since > newest) {
            bail!("the trace ends at entry {newest}, so {since} is a cursor from another home, or from a lost ledger");
        }
        let mut after = self.since.or(self.last.map(|last| newest.saturating_sub(last)));
        let mut out = Out::new();
        while self.follow || after.unwrap_or(0) < newest {
            let entries =
                client.trace(Trace { after: Some(after.unwrap_or(0)), job, wait: self.follow, ..Trace::default() })?;
            let (Some(first), Some(last)) = (entries.first(), entries.last()) else { break };
            if let Some(missed @ 1..) = after.filter(|_| job.is_none()).map(|after| first.number - after - 1) {
                let gap = format!("the trace no longer holds {}", counted(missed, "entry"));
                ensure!(self.since.is_none(), "{gap}; --since {} goes on without them", first.number - 1);
                remark(gap);
            }
            after = Some(last.number);
            for entry in entries.iter().filter(|entry| is_wanted(entry)) {
                if self.json { out.json(entry) } else { out.line(describe(entry)) }?;
            }
            out.flush()?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Ascending. By its id, a job can be traced even after it has been removed.
fn ranges(client: &Client, select: Selection) -> Result<Vec<IdRange>> {
    if select.is_only_ids() {
        return Ok(select.ids_only().ranges);
    }
    let mut ids = Ids::default();
    each_page(client, select, false, |jobs| {
        jobs.iter().for_each(|job| ids.push(job.id));
        Ok(())
    })?;
    Ok(ids.ranges().to_vec())
}

fn describe(entry: &TraceEntry) -> String {
    let story = story(entry, |decisions| style(decisions).bold().to_string());
    let node = entry.node.as_ref().map(|node| format!("  {node}")).unwrap_or_default();
    format!("{}  {story}", style(format!("{}{node}", local(entry.time, "%F %T%.3f"))).dim())
}

/// Whom it is about, what happened, and what was decided.
pub fn story(entry: &TraceEntry, stressed: impl Fn(String) -> String) -> String {
    let about = match (entry.job, entry.last_job, &entry.service) {
        (Some(first), Some(last), _) => format!("jobs {first}-{last}: "),
        (Some(job), None, _) => {
            let step = entry.step.as_ref().map(|path| format!("/{path}")).unwrap_or_default();
            format!("job {job}{step}{}: ", entry.schedule.as_ref().map(|it| format!(" ({it})")).unwrap_or_default())
        }
        (None, _, Some(service)) => format!("{service}: "),
        (None, _, None) => entry.schedule.as_ref().map(|name| format!("schedule {name}: ")).unwrap_or_default(),
    };
    let decisions = joined(entry.decisions.iter().map(|decision| &decision.detail), "; ");
    let arrow = if decisions.is_empty() { "" } else { " → " };
    format!("{about}{}{arrow}{}", entry.detail, stressed(decisions))
}
