//! The first page: is everything all right?

use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;
use zzz_api::brief;
use zzz_api::reply::{Glance, Job, Latest, WaitingFor};
use zzz_api::request::{Activity, Span};
use zzz_core::name::Name;
use zzz_core::state::State;
use zzz_core::units::About;
use zzz_core::words::grouped;

use super::job_table;
use super::verdict::Verdict;
use crate::charts;
use crate::controls::{Action, Controls};
use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, empty, job_link, link, strip};

/// Of each list.
const FEW: usize = 5;
const STRIP: u64 = 20;

#[derive(Deserialize)]
struct Query {
    #[serde(default)]
    span: Span,
    queue: Option<Name>,
}

pub fn show(visit: &Visit<'_>) -> Result<Page> {
    let Query { span, queue } = visit.query()?;
    let (glance, latest) = (visit.client.glance()?, visit.client.latest()?);
    let periods = visit.client.activity(&Activity { span, queue: queue.clone() })?;
    let (verdict, counts) = (Verdict::new(visit, &glance)?, glance.counts);
    let worst = glance.failed.first().map_or(State::Failed, |job| job.state);
    let body = html! {
        (verdict.banner())
        div.columns {
            (card("Failed", counts.failed + counts.interrupted, worst, failed(visit, &glance.failed)))
            (card("Running", counts.running + counts.rolling_back, State::Running, running(visit, &glance.running)))
            (card("Next", counts.waiting, State::Waiting, next(visit, &glance)))
        }
        div.heading {
            h2 { "Activity" @if let Some(queue) = &queue { " of " (queue) " " a.tag href=(link("/", [("span", span)])) { "every queue" } } }
            nav.tabs aria-label="Span" {
                @for &it in Span::ALL {
                    @let query = [("span", it.word())].into_iter().chain(queue.as_deref().map(|queue| ("queue", queue)));
                    a href=(link("/", query)) aria-current=[(it == span).then_some("true")] { (it) }
                }
            }
        }
        div.columns { (charts::throughput(visit, &periods, span)) (charts::waiting(visit, &periods, span)) }
        section.card { h2 { "Latest by name" } (by_name(visit, &latest)) }
    };
    Ok(Page::new(verdict.title().0, body))
}

fn card(title: &str, count: u64, state: State, content: Markup) -> Markup {
    html! {
        form.card method="post" {
            h2 { (title) @if count > 0 { a href=(link("/jobs", [("state", state)])) { (grouped(count)) " in all" } } }
            (content)
        }
    }
}

/// A job on two lines, for a narrow card.
fn item(job: &Job, note: Markup, aside: Markup) -> Markup {
    html! {
        tr id={ "job-" (job.id) } {
            td.wide { (job_table::what(job)) small.faint { (job_link(job.id)) " " (badge(job.state)) " " (note) } }
            td.number { (aside) }
        }
    }
}

fn list(rows: Vec<Markup>, nothing: &str) -> Markup {
    html! { @if rows.is_empty() { (empty(nothing, "")) } @else { table { tbody { @for row in rows { (row) } } } } }
}

fn failed(visit: &Visit<'_>, jobs: &[Job]) -> Markup {
    let row = |job| {
        let note = html! { (job_table::when(visit, job)) span.detail { (brief::detail(job, visit.now)) } };
        item(job, note, Controls::new(visit, "job").buttons(&job.id.to_string(), [Action::Retry]))
    };
    list(jobs.iter().map(row).collect(), "Nothing has failed")
}

fn running(visit: &Visit<'_>, jobs: &[Job]) -> Markup {
    let row = |job| {
        let ran = html! { @if let Some(ran) = brief::ran(job, visit.now) { (About(ran)) } };
        item(job, html! { (brief::detail(job, visit.now)) }, ran)
    };
    list(jobs.iter().map(row).collect(), "No job is running")
}

fn next(visit: &Visit<'_>, Glance { next, schedules, .. }: &Glance) -> Markup {
    let jobs = next.iter().take(FEW - schedules.len().min(2));
    let due = |job: &Job| job.times.due.or((job.waiting_for != Some(WaitingFor::Slot)).then_some(Timestamp::MAX));
    let jobs = jobs.map(|job| (due(job), item(job, html! { (brief::detail(job, visit.now)) }, html! {})));
    let schedules = schedules.iter().map(|schedule| {
        let row = html! {
            tr {
                td.wide {
                    a.open href=(link("/schedule", [("name", &schedule.name)])) { strong { (schedule.name) } }
                    small.faint { (schedule.meaning) }
                }
                td.number { @if let Some(next) = schedule.next { (visit.relative(next)) } }
            }
        };
        (schedule.next, row)
    });
    let mut rows: Vec<_> = jobs.chain(schedules).take(FEW).collect();
    rows.sort_by_key(|&(due, _)| due);
    list(rows.into_iter().map(|(_, row)| row).collect(), "Nothing is waiting")
}

fn by_name(visit: &Visit<'_>, latest: &[Latest]) -> Markup {
    html! {
        @if latest.is_empty() {
            (empty("No job has a name yet", "Give one with `zzz add --name backup -- ./backup`, and its history shows here."))
        } @else {
            table { tbody {
                @for Latest { job, recent } in latest {
                    tr id={ "latest-" (job.id) } {
                        td.wide { (job_table::what(job)) }
                        td.minor { (badge(job.state)) }
                        td { (strip(visit, recent, STRIP)) }
                        td.number.minor { @if let Some(ran) = brief::ran(job, visit.now) { (About(ran)) } }
                        td.number.faint { (job_table::when(visit, job)) }
                    }
                }
            } }
        }
    }
}
