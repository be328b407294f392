//! The arguments that say which jobs a command is about.

use std::str::FromStr;

use anyhow::{Result, bail};
use zzz_api::reply::{Job, Schedule, Service};
use zzz_api::request::{List, ServiceQuery};
use zzz_api::{Client, Error, FaultKind};
use zzz_core::id::Ids;
use zzz_core::name::{Name, Tag};
use zzz_core::selection::{Selection, Target};
use zzz_core::state::State;

use crate::Usage;
use crate::terminal::remark;

#[derive(Clone, clap::Args)]
pub struct Select {
    /// An id, a range such as 40-60, or a name, which means the newest job of that name
    #[arg(value_name = "JOB")]
    jobs: Vec<Targets>,

    /// Only jobs with this label; if it is repeated, with all of them
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Tag>,

    /// Only jobs in this queue
    #[arg(long)]
    queue: Option<Name>,

    #[command(flatten)]
    rest: Narrowing,
}

// The flags that select in `zzz edit` too, whatever else is given.
#[derive(Clone, clap::Args)]
pub struct Narrowing {
    /// Only the runs of this schedule
    #[arg(long, value_name = "NAME")]
    schedule: Option<Name>,

    /// Only jobs in these states: waiting, running, paused, rolling-back, held, succeeded, failed, cancelled, interrupted, merged, split, moved
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,

    /// Only the failed and the interrupted
    #[arg(long, conflicts_with = "states")]
    failed: bool,
}

impl Narrowing {
    pub fn of(self, jobs: Vec<Targets>) -> Selection {
        let states = if self.failed { vec![State::Failed, State::Interrupted] } else { self.states };
        Selection { jobs: Targets::flatten(jobs), schedule: self.schedule, states, ..Selection::default() }
    }
}

impl From<Select> for Selection {
    fn from(Select { jobs, labels, queue, rest }: Select) -> Self {
        Self { labels, queue, ..rest.of(jobs) }
    }
}

/// One argument: a target, or ids and ranges with commas between, as `--after` takes them.
#[derive(Clone)]
pub struct Targets(Vec<Target>);

impl Targets {
    fn flatten(arguments: Vec<Self>) -> Vec<Target> {
        arguments.into_iter().flat_map(|targets| targets.0).collect()
    }
}

impl FromStr for Targets {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Name::looks_like_ids(text) {
            true => text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self),
            false => Ok(Self(vec![text.parse()?])),
        }
    }
}

pub fn required(selection: impl Into<Selection>) -> Result<Selection> {
    let selection = selection.into();
    if selection.is_empty() {
        bail!(Usage("say which jobs: an id, a range such as 40-60, a name, --label, --queue or --state".into()));
    }
    Ok(selection)
}

/// Takes the names of services out of a selection, and gives those. A service comes before a job of the same name.
pub fn take_services(client: &Client, select: &mut Selection) -> Result<Vec<Service>> {
    take_named(select, |name| client.services(&ServiceQuery::of(vec![name.to_string()])))
}

/// The same for schedules, for a command that means the schedule and not its latest run.
pub fn take_schedules(client: &Client, select: &mut Selection) -> Result<Vec<Schedule>> {
    take_named(select, |name| client.schedules(vec![name.clone()]))
}

fn take_named<T>(select: &mut Selection, ask: impl Fn(&Name) -> Result<Vec<T>, Error>) -> Result<Vec<T>> {
    let mut taken = Vec::new();
    if !(Selection { jobs: Vec::new(), ..select.clone() }).is_empty() {
        return Ok(taken);
    }
    for target in std::mem::take(&mut select.jobs) {
        let Target::Name(name) = &target else {
            select.jobs.push(target);
            continue;
        };
        match ask(name) {
            Err(Error::Fault(fault)) if fault.kind == FaultKind::NotFound => select.jobs.push(target),
            found => taken.extend(found?),
        }
    }
    Ok(taken)
}

/// Whether it can mean no more than one job.
pub fn is_single(selection: &Selection) -> bool {
    match &selection.jobs[..] {
        [Target::Ids(range)] => range.single().is_some(),
        [Target::Name(_)] => true,
        _ => false,
    }
}

/// Passes on the selected jobs a page at a time, so that a million take no more memory than a thousand.
pub fn each_page(client: &Client, mut list: List, mut visit: impl FnMut(Vec<Job>) -> Result<()>) -> Result<()> {
    loop {
        let page = client.list(&list)?;
        visit(page.jobs)?;
        list.after = page.next;
        if list.after.is_none() {
            return Ok(());
        }
    }
}

/// The same for a command that a person has typed, who is told if a label has found nothing.
pub fn each_match(client: &Client, list: List, mut visit: impl FnMut(Vec<Job>) -> Result<()>) -> Result<()> {
    let (labels, mut is_found) = (list.select.labels.clone(), false);
    each_page(client, list, |jobs| {
        is_found |= !jobs.is_empty();
        visit(jobs)
    })?;
    if is_found || labels.is_empty() {
        return Ok(());
    }
    for label in labels {
        if !is_label(client, &label)? {
            remark(format_args!("no job has the label {label}"));
            return Ok(());
        }
    }
    remark("no job matches");
    Ok(())
}

pub fn is_label(client: &Client, label: &Tag) -> Result<bool> {
    let select = Selection { labels: vec![label.clone()], ..Selection::default() };
    Ok(!client.list(&List { select, limit: Some(1), ..List::default() })?.jobs.is_empty())
}

/// Ascending.
pub fn ids(client: &Client, select: Selection) -> Result<Ids> {
    let mut ids = Ids::default();
    each_page(client, List::of(select), |jobs| {
        jobs.iter().for_each(|job| ids.push(job.id));
        Ok(())
    })?;
    Ok(ids)
}

pub fn is_not_found(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Fault(fault)) if fault.kind == FaultKind::NotFound)
}
