//! The list of jobs, newest first. All that selects them is in the URL.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use zzz_api::reply::{Counts, Job, Queue};
use zzz_api::request::List;
use zzz_api::{Error, FaultKind};
use zzz_core::id::JobId;
use zzz_core::name::{Name, Tag};
use zzz_core::selection::{Selection, Target};
use zzz_core::state::State;
use zzz_core::words::{counted, grouped};

use super::{ROWS, job_table};
use crate::controls::{Action, Controls};
use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{empty, link, pager};

/// How many jobs are looked at where no index can answer, unless more are asked for.
const FIRST_REACH: u64 = 1000;
const MAX_REACH: u64 = 1_000_000;
/// These are offered even while no job is in them.
const USUAL: [State; 4] = [State::Waiting, State::Running, State::Succeeded, State::Failed];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Filters {
    /// Words.
    q: Option<String>,
    ids: Option<Target>,
    state: Option<State>,
    queue: Option<Name>,
    name: Option<Name>,
    label: Option<Tag>,
    schedule: Option<Name>,
    before: Option<JobId>,
    reach: Option<u64>,
}

struct Found {
    jobs: Vec<Job>,
    next: Option<JobId>,
    scanned: u64,
}

impl Filters {
    fn query(&self) -> String {
        serde_urlencoded::to_string(self).unwrap_or_default()
    }

    fn url(&self) -> String {
        format!("/jobs?{}", self.query()).trim_end_matches('?').into()
    }

    /// The first page of these, changed.
    fn but(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = Self { before: None, reach: None, ..self.clone() };
        change(&mut changed);
        changed
    }

    fn list(&self) -> List {
        let Self { q, ids, state, queue, name, label, schedule, before, .. } = self.clone();
        let search = q.filter(|words| !words.trim().is_empty());
        let (jobs, states) = (ids.into_iter().collect(), state.into_iter().collect());
        let select = Selection { jobs, label, labels: Vec::new(), queue, schedule, states };
        List { select, search, name, after: before, newest_first: true, ..List::default() }
    }

    /// What the daemon can act on at once, if that is just what these select, and not every job.
    pub fn whole(&self) -> Option<Selection> {
        let List { select, search, name, .. } = self.list();
        Some(select).filter(|select| search.is_none() && name.is_none() && !select.is_empty())
    }

    fn reach(&self) -> u64 {
        self.reach.unwrap_or(FIRST_REACH).clamp(1, MAX_REACH)
    }

    fn find(&self, visit: &Visit<'_>) -> Result<Found> {
        let (list, mut found) = (self.list(), Found { jobs: Vec::new(), next: self.before, scanned: 0 });
        let needs_scan = list.search.is_some() || list.name.is_some() || list.select.label.is_some();
        loop {
            let (limit, scan) = (ROWS - found.jobs.len() as u64, needs_scan.then(|| self.reach() - found.scanned));
            let page = match visit.client.list(&List { after: found.next, limit: Some(limit), scan, ..list.clone() }) {
                Err(Error::Fault(fault)) if fault.kind == FaultKind::NotFound => {
                    return Ok(Found { next: None, ..found });
                }
                page => page?,
            };
            found.jobs.extend(page.jobs);
            (found.next, found.scanned) = (page.next, found.scanned + page.scanned);
            if found.next.is_none() || found.jobs.len() as u64 == ROWS || found.scanned >= self.reach() {
                return Ok(found);
            }
        }
    }
}

pub fn show(visit: &Visit<'_>) -> Result<Page> {
    let filters: Filters = visit.query()?;
    let (queues, mut found) = (visit.client.queues()?, filters.find(visit)?);
    // A number may be in a command, or be an id.
    let id =
        filters.q.as_deref().and_then(|typed| typed.trim().parse::<u64>().ok()).filter(|_| filters.before.is_none());
    let has_id = |id: &JobId| found.jobs.iter().any(|job| job.id == *id);
    let id = id.and_then(|id| JobId::try_from(id).ok()).filter(|id| !has_id(id));
    let by_id =
        id.map(|id| filters.but(|it| (it.q, it.ids) = (None, Some(Target::Ids(id.into())))).find(visit)).transpose()?;
    let in_queue = queues.iter().filter(|queue| filters.queue.as_ref().is_none_or(|name| *name == queue.name));
    let counts = Counts::by(|state| in_queue.clone().map(|queue| queue.counts.of(state)).sum());
    let is_cut_short = found.next.is_some() && (found.jobs.len() as u64) < ROWS;
    found.jobs.splice(..0, by_id.into_iter().flat_map(|it| it.jobs));
    let controls = Controls::new(visit, "job");
    let body = html! {
        h1 { "Jobs" }
        (search(&filters, &queues))
        (tabs(&filters, counts))
        @if found.jobs.is_empty() {
            div.card {
                @if filters.query().is_empty() {
                    (empty("No jobs yet", "Try `zzz run -- echo hello`, and watch it appear here."))
                } @else {
                    (empty(if is_cut_short { "No match so far" } else { "No job matches" }, ""))
                }
            }
        } @else {
            @let actions = [Action::Retry, Action::Pause, Action::Resume, Action::Cancel, Action::Remove];
            (controls.form(&actions, job_table::table(visit, &found.jobs, controls), widen(&filters, &found)))
        }
        @if is_cut_short { (further(visit, &filters, found.scanned)?) }
        (pager(
            filters.before.map(|_| ("Newest", filters.but(|_| ()).url())),
            found.next.filter(|_| !is_cut_short || filters.reach() == MAX_REACH)
                .map(|id| ("Older", Filters { before: Some(id), ..filters.clone() }.url())),
        ))
    };
    Ok(Page::new("Jobs", body))
}

fn search(filters: &Filters, queues: &[Queue]) -> Markup {
    let ids = filters.ids.as_ref().map(Target::to_string);
    let narrowings = [
        ("ids", ids.as_deref(), filters.but(|it| it.ids = None)),
        ("name", filters.name.as_deref(), filters.but(|it| it.name = None)),
        ("label", filters.label.as_deref(), filters.but(|it| it.label = None)),
        ("schedule", filters.schedule.as_deref(), filters.but(|it| it.schedule = None)),
    ];
    html! {
        form.filters #search role="search" action="/jobs" data-keep {
            input #find type="search" name="q" value=[&filters.q] aria-label="Search" placeholder="Name, command, label or id";
            select name="queue" aria-label="Queue" {
                option value="" { "Every queue" }
                @for Queue { name, .. } in queues {
                    option value=(name) selected[filters.queue.as_ref() == Some(name)] { (name) }
                }
            }
            button { "Search" }
            @if let Some(state) = filters.state { input type="hidden" name="state" value=(state); }
            @for (field, value, without) in narrowings {
                @if let Some(value) = value {
                    input type="hidden" name=(field) value=(value);
                    a.tag href=(without.url()) title="Take this filter off" { (field) ": " (value) " ×" }
                }
            }
        }
    }
}

fn tabs(filters: &Filters, counts: Counts) -> Markup {
    // The daemon keeps counts by queue and by state only.
    let has_counts = filters.but(|it| (it.state, it.queue) = (None, None)).query().is_empty();
    let is_offered = |state: &State| USUAL.contains(state) || counts.of(*state) > 0 || filters.state == Some(*state);
    let states = [None].into_iter().chain(State::ALL.iter().copied().filter(is_offered).map(Some));
    let count =
        |state: Option<State>| state.map_or(State::ALL.iter().map(|&it| counts.of(it)).sum(), |it| counts.of(it));
    html! {
        nav.tabs aria-label="States" {
            @for state in states {
                a href=(filters.but(|it| it.state = state).url()) aria-current=[(state == filters.state).then_some("true")] {
                    (state.map_or("all", State::word))
                    @if has_counts { " " span.faint { (grouped(count(state))) } }
                }
            }
        }
    }
}

fn widen(filters: &Filters, found: &Found) -> Markup {
    html! {
        @if filters.whole().is_some() && (found.next.is_some() || filters.before.is_some()) {
            label { input type="checkbox" name="all" value=(filters.but(|_| ()).query()); " and all others that match" }
        }
    }
}

fn further(visit: &Visit<'_>, filters: &Filters, scanned: u64) -> Result<Markup> {
    let deeper = Filters { reach: Some(filters.reach() * 10), ..filters.clone() };
    // A whole name has an index, which reaches any job at once.
    let name = filters.q.as_deref().and_then(|typed| typed.trim().parse::<Name>().ok());
    let named = List { name: name.clone(), limit: Some(1), ..List::default() };
    let is_in_use = name.is_some() && !visit.client.list(&named)?.jobs.is_empty();
    Ok(html! {
        p.pager {
            span.faint { "This has looked at " (counted(scanned, "job")) ", newest first." }
            @if filters.reach() < MAX_REACH { a.button href=(deeper.url()) { "Look at ten times as many" } }
            @if let Some(name) = name.filter(|_| is_in_use) {
                a.button href=(link("/jobs", [("name", &name)])) { "All that are named " (name) }
            }
        }
    })
}
