//! `zzz trace`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use console::style;
use zzz_api::Client;
use zzz_api::reply::TraceEntry;
use zzz_api::request::{List, Trace};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::selection::Selection;
use zzz_core::words::{counted, joined};

use crate::connect;
use crate::select::{Select, each_match, take_schedules, take_services};
use crate::terminal::{Out, local, remark};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: Select,

    /// Go on printing entries as they come
    #[arg(long, short)]
    follow: bool,

    /// Only entries after this number, which --json gives; fails if any is no longer kept
    #[arg(long, value_name = "NUMBER", conflicts_with = "tail", value_parser = entry_number)]
    since: Option<u64>,

    /// Start this many entries from the end of what is selected
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<u64>,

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

        let newest = client.end_of_trace()?;
        if let Some(since) = self.since.filter(|&since| since > newest) {
            bail!("the trace ends at entry {newest}, so {since} is a cursor from another home, or from a lost ledger");
        }
        let mut after = match self.tail {
            Some(count) => Some(before_the_last(count, &client, newest, job, is_wanted)?),
            None => self.since,
        };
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

fn entry_number(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| "it takes an entry's number, which --json gives, and not a time; -n N gives the latest")
}

/// The number that the last `count` of the wanted entries come after.
fn before_the_last(
    mut count: u64,
    client: &Client,
    newest: u64,
    job: Option<JobId>,
    is_wanted: impl Fn(&TraceEntry) -> bool,
) -> Result<u64> {
    let (mut after, mut before) = (newest, newest + 1);
    while count > 0 {
        let entries = client.trace(Trace { before: Some(before), job, ..Trace::default() })?;
        let Some(first) = entries.first() else { break };
        before = first.number;
        for entry in entries.iter().rev().filter(|entry| is_wanted(entry)).take(count as usize) {
            (after, count) = (entry.number - 1, count - 1);
        }
    }
    Ok(after)
}

/// Ascending. By its id, a job can be traced even after it has been removed.
fn ranges(client: &Client, select: Selection) -> Result<Vec<IdRange>> {
    if select.is_only_ids() {
        return Ok(select.ids_only().ranges);
    }
    let mut ids = Ids::default();
    each_match(client, List::of(select), |jobs| {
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
