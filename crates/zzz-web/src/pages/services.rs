//! The supervision tree, and one member of it.

use std::cmp::Reverse;

use maud::{Markup, html};
use zzz_api::FaultKind;
use zzz_api::reply::{Service, TraceEntry};
use zzz_api::request::{ServiceQuery, Trace};
use zzz_core::name::Name;
use zzz_service::{Kind, State};

use super::trace;
use crate::controls::{Action, Controls};
use crate::frame::Page;
use crate::log::Source;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, command, empty, fact, link, named, prose, sentence, usage};

const MOST_RESTARTS: usize = 20;
/// How many entries of a tree's trace are searched for them.
const REACH: u64 = 200;
/// What a supervisor can decide when a child has ended.
const VERDICTS: [&str; 4] = ["restart", "restart-with", "give-up", "cool-down"];

fn standing(service: &Service) -> &'static str {
    if service.state == State::Running && !service.healthy { "unhealthy" } else { service.state.word() }
}

fn actions(service: &Service) -> Vec<Action> {
    match service.state {
        State::Stopped | State::Finished | State::Failed => vec![Action::Start],
        _ => vec![Action::Restart, Action::Stop],
    }
}

fn lineage<'a>(all: &'a [Service], service: &'a Service) -> impl Iterator<Item = &'a Service> {
    std::iter::successors(Some(service), |child| {
        child.parent.as_ref().and_then(|parent| all.iter().find(|it| it.name == *parent))
    })
}

/// Newest first. A child's restart can be decided over a sibling's end, so whole trees are looked at.
fn restarts<'a>(visit: &Visit<'_>, roots: impl IntoIterator<Item = &'a Name>) -> Result<Markup> {
    let is_restart = |entry: &TraceEntry| {
        entry.event == "restart" || entry.decisions.iter().any(|it| VERDICTS.contains(&&*it.decision))
    };
    let mut entries = Vec::new();
    for root in roots {
        let query = Trace { service: Some(root.clone()), limit: Some(REACH), ..Trace::default() };
        entries.extend(visit.client.trace(query)?.into_iter().filter(is_restart));
    }
    entries.sort_by_key(|entry| Reverse(entry.number));
    entries.truncate(MOST_RESTARTS);
    Ok(html! {
        section.card #restarts {
            h2 { "Restarts, and what was decided" }
            @if entries.is_empty() { (empty("None is on record", "")) } @else { (trace::table(visit, &entries)) }
        }
    })
}

pub fn tree(visit: &Visit<'_>) -> Result<Page> {
    let (all, controls) = (visit.client.services(&ServiceQuery::default())?, Controls::new(visit, "service"));
    let mut eventful: Vec<_> = all.iter().filter(|service| service.last.is_some()).collect();
    eventful.sort_by_key(|service| Reverse(service.last.as_ref().map(|last| last.ended)));
    let roots = eventful.iter().take(MOST_RESTARTS).filter_map(|service| Some(&lineage(&all, service).last()?.name));
    let table = html! {
        table {
            thead { tr {
                (controls.pick_all())
                th { "Name" } th { "State" } th.minor { "Why" } th.number.minor { "Process" } th.number.minor { "Since" }
                th.number { "Restarts" } th.minor {}
            } }
            tbody {
                @for service in &all {
                    tr id={ "service-" (service.name) } {
                        (controls.pick(&service.name))
                        td.short {
                            @for _ in lineage(&all, service).skip(1) { span.indent {} }
                            a.open href=(link("/service", [("name", &service.name)])) {
                                @if service.kind == Kind::Supervisor { strong { (service.name) } } @else { (service.name) }
                            }
                        }
                        td { (badge(standing(service))) }
                        td.wide.faint.minor title=(service.why) { (prose(&service.why)) }
                        td.number.minor { @if let Some(pid) = service.pid { (pid) } }
                        td.number.faint.minor { @if let Some(since) = service.since { (visit.relative(since)) } }
                        td.number { (service.restarts) }
                        td.number.minor { (controls.buttons(&service.name, actions(service))) }
                    }
                }
            }
        }
    };
    let body = html! {
        h1 { "Services" }
        @if all.is_empty() {
            div.card { (empty("No services", "Declare some with `zzz apply services.sexp`. It also takes a supervisord file or a Procfile.")) }
        } @else {
            (controls.form(&[Action::Start, Action::Restart, Action::Stop], table, html! {}))
            (restarts(visit, roots.collect::<std::collections::BTreeSet<_>>())?)
        }
    };
    Ok(Page::new("Services", body))
}

pub fn one(visit: &Visit<'_>, name: &Name) -> Result<Page> {
    let all = visit.client.services(&ServiceQuery::default())?;
    let service = all.iter().find(|service| service.name == *name);
    let service = service.ok_or_else(|| FaultKind::NotFound.with(format_args!("there is no service named {name}")))?;
    let title = format!("{} {name}", if service.kind == Kind::Supervisor { "Supervisor" } else { "Service" });
    let children = all.iter().filter(|child| child.parent.as_ref() == Some(name));
    let body = html! {
        form.heading method="post" {
            h1 { (title) }
            (badge(standing(service)))
            span.buttons {
                a.button href=(link("/trace", [("service", name)])) { "Trace" }
                (Controls::new(visit, "service").buttons(name, actions(service)))
            }
        }
        p.why data-state=(standing(service)) { (sentence(&service.why)) }
        div.split {
            div {
                @if service.dir.is_some() {
                    (Source { service: Some(name.clone()), ..Source::default() }.panel(visit, html! { "Output" })?)
                }
                (restarts(visit, lineage(&all, service).last().map(|root| &root.name))?)
            }
            section.card {
                h2 { "Details" }
                @if let Some(argv) = &service.argv { (command(argv, None)) }
                dl.facts {
                    (fact("Progress", service.progress.as_ref()))
                    (fact("Process", service.pid))
                    (fact("Since", service.since.map(|since| visit.clock(since))))
                    (usage(service.usage))
                    (fact("Restarts", Some(service.restarts)))
                    (fact("Last run", service.last.as_ref().map(|last| html! { (last.detail) ", " (visit.relative(last.ended)) })))
                    (fact("Supervisor", service.parent.as_ref().map(|parent| named("/service", "name", parent))))
                    (fact("Children", Some(html! { @for child in children { (named("/service", "name", &child.name)) " " (badge(standing(child))) br; } })))
                    (fact("Labels", Some(html! { @for label in &service.labels { span.tag { (label) } " " } })))
                    (fact("Declared in", Some(html! { code { (service.source) } })))
                }
            }
        }
    };
    Ok(Page::new(title, body))
}
