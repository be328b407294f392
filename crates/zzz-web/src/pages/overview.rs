//! The first page: is everything all right?

use std::time::Duration;

use maud::{Markup, html};
use serde::Deserialize;
use zzz_api::brief::{self, between};
use zzz_api::reply::{Glance, Job, Latest, NodeState};
use zzz_api::request::{Activity, MailQuery, ServiceQuery, Span};
use zzz_core::name::Name;
use zzz_core::state::State;
use zzz_core::units::About;
use zzz_core::words::{counted, grouped, joined};
use zzz_service::Kind;

use super::{job_table, nodes};
use crate::charts;
use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{Action, Controls, badge, empty, job_link, link, prose, strip};

/// An older failure is listed, but no longer keeps the page from saying that all is well.
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);
/// Of each kind of trouble, and of each list.
const FEW: usize = 5;
const STRIP: u64 = 20;

#[derive(Deserialize)]
struct Query {
    #[serde(default)]
    span: Span,
    queue: Option<Name>,
}

/// In words, with the page that says more.
struct Finding(String, String);

pub fn show(visit: &Visit<'_>) -> Result<Page> {
    let Query { span, queue } = visit.query()?;
    let (glance, latest) = (visit.client.glance()?, visit.client.latest()?);
    let periods = visit.client.activity(&Activity { span, queue: queue.clone() })?;
    let (troubles, summary) = examine(visit, &glance)?;
    let (counts, title) = (glance.counts, if troubles.is_empty() { "All is well" } else { "Something needs you" });
    let body = html! {
        section.verdict data-state=(if troubles.is_empty() { "succeeded" } else { "failed" }) {
            h1 { (title) }
            @if !troubles.is_empty() { ul { @for Finding(text, url) in &troubles { li { a href=(url) { (prose(text)) } } } } }
            p.faint { @for Finding(text, url) in &summary { a href=(url) { (text) } } }
        }
        div.columns {
            (card("Failed", counts.failed + counts.interrupted, worst(&glance), failed(visit, &glance.failed)))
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
    Ok(Page::new(title, body))
}

/// What is wrong, and then what else there is.
fn examine(visit: &Visit<'_>, glance: &Glance) -> Result<(Vec<Finding>, Vec<Finding>)> {
    let (client, mut troubles) = (visit.client, Vec::new());
    let mut report = |findings: Vec<Finding>, kind: &str, url: &str| {
        let more = findings.len().saturating_sub(FEW) as u64;
        troubles.extend(findings.into_iter().take(FEW));
        troubles.extend(
            (more > 0).then(|| Finding(format!("And {}", counted(more, &format!("other {kind}"))), url.into())),
        );
    };
    let halt = client.daemon()?.trouble.map(|why| Finding(format!("No job can start: {why}"), "/trace".into()));
    report(halt.into_iter().chain(failures(visit, glance)).collect(), "", "");

    let mut services = client.services(&ServiceQuery::default())?;
    services.retain(|service| service.kind == Kind::Service);
    let down = services.iter().filter(|it| !it.ok);
    let down =
        down.map(|it| Finding(format!("Service {}: {}", it.name, it.why), link("/service", [("name", &it.name)])));
    report(down.collect(), "service", "/services");

    let schedules = client.schedules(Vec::new())?;
    let ailing = schedules.iter().filter(|it| !it.paused).filter_map(|it| {
        let how = match it.last.map(|last| last.state) {
            _ if it.overdue => "is overdue for a success",
            Some(State::Failed) => "failed in its last run",
            Some(State::Interrupted) => "was interrupted in its last run",
            _ => return None,
        };
        Some(Finding(format!("Schedule {} {how}", it.name), link("/schedule", [("name", &it.name)])))
    });
    report(ailing.collect(), "schedule", "/schedules");

    let mail = client.mail(MailQuery { after: None, limit: Some(FEW as u64) })?.mail;
    let is_stuck = mail.iter().any(|mail| mail.due.is_some() || mail.state.has_ended());
    report(Vec::from_iter(is_stuck.then(|| Finding("Mail is not getting out".into(), "/mail".into()))), "", "");
    let nodes = nodes::all(visit)?;
    let lost = nodes.iter().filter(|node| node.state == NodeState::Down && !node.draining && !node.client);
    report(
        lost.map(|node| Finding(format!("Node {} is down", node.name), "/nodes".into())).collect(),
        "node",
        "/nodes",
    );

    let paused: Vec<_> = client.queues()?.into_iter().filter(|queue| queue.paused).map(|queue| queue.name).collect();
    let up = services.iter().filter(|service| service.pid.is_some()).count();
    let summary = [
        Some((format!("{} succeeded", counted(glance.counts.succeeded, "job")), "/jobs?state=succeeded")),
        (!services.is_empty())
            .then(|| (format!("{up} of {} up", counted(services.len() as u64, "service")), "/services")),
        (!schedules.is_empty()).then(|| (counted(schedules.len() as u64, "schedule"), "/schedules")),
        (!nodes.is_empty()).then(|| (counted(nodes.len() as u64, "node"), "/nodes")),
        (!paused.is_empty()).then(|| (format!("paused: {:.80}", joined(paused, ", ")), "/queues")),
    ];
    Ok((troubles, summary.into_iter().flatten().map(|(text, url)| Finding(text, url.into())).collect()))
}

fn worst(glance: &Glance) -> State {
    glance.failed.first().map_or(State::Failed, |job| job.state)
}

fn failures(visit: &Visit<'_>, glance: &Glance) -> Option<Finding> {
    let is_recent = |job: &&Job| job.times.ended.is_some_and(|ended| between(ended, visit.now) < RECENT);
    let count = glance.failed.iter().filter(is_recent).count() as u64;
    let has_more = count == glance.failed.len() as u64 && count < glance.counts.failed + glance.counts.interrupted;
    let text = format!("{}{} failed in the last day", if has_more { "At least " } else { "" }, counted(count, "job"));
    (count > 0).then(|| Finding(text, link("/jobs", [("state", worst(glance))])))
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
    let jobs = jobs.map(|job| item(job, html! { (brief::detail(job, visit.now)) }, html! {}));
    let schedules = schedules.iter().map(|schedule| {
        html! {
            tr {
                td.wide {
                    a.open href=(link("/schedule", [("name", &schedule.name)])) { strong { (schedule.name) } }
                    small.faint { (schedule.meaning) }
                }
                td.number { @if let Some(next) = schedule.next { (visit.relative(next)) } }
            }
        }
    });
    list(jobs.chain(schedules).take(FEW).collect(), "Nothing is waiting")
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
