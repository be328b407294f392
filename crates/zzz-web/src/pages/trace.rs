//! Events, and the decisions that they caused.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use zzz_api::reply::TraceEntry;
use zzz_api::request::Trace;
use zzz_core::id::JobId;
use zzz_core::name::Name;

use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{empty, link, named, pager, prose};

const ROWS: u64 = 100;

#[derive(Clone, Serialize, Deserialize)]
struct Query {
    job: Option<JobId>,
    service: Option<Name>,
    before: Option<u64>,
}

pub fn show(visit: &Visit<'_>) -> Result<Page> {
    let query: Query = visit.query()?;
    let Query { job, service, before } = query.clone();
    let mut entries = visit.client.trace(Trace { job, service, before, limit: Some(ROWS), ..Trace::default() })?;
    entries.reverse();
    let url = |before| {
        format!("/trace?{}", serde_urlencoded::to_string(Query { before, ..query.clone() }).unwrap_or_default())
    };
    let older = entries.last().filter(|_| entries.len() as u64 == ROWS).map(|last| ("Older", url(Some(last.number))));
    let about = job.map(|id| format!("job {id}")).or(query.service.as_ref().map(Name::to_string));
    let body = html! {
        div.heading {
            h1 { "Trace" @if let Some(about) = &about { " of " (about) } }
            @if about.is_some() { span.buttons { a.button href="/trace" { "The whole trace" } } }
        }
        div.card {
            @if entries.is_empty() {
                (empty("Nothing is on record", "The trace keeps only its latest entries."))
            } @else {
                (table(visit, &entries))
            }
        }
        (pager(before.map(|_| ("Newest", url(None))), older))
    };
    Ok(Page::new("Trace", body))
}

pub fn table(visit: &Visit<'_>, entries: &[TraceEntry]) -> Markup {
    html! {
        table.trace { tbody {
            @for entry in entries {
                tr id={ "entry-" (entry.number) } {
                    td.faint { (visit.clock(entry.time)) @if let Some(node) = &entry.node { " " span.tag { (node) } } }
                    td.short { (subject(entry)) }
                    td.prose {
                        (prose(&entry.detail))
                        @for decision in &entry.decisions { " " span.decision { (prose(&decision.detail)) } }
                    }
                }
            }
        } }
    }
}

fn subject(entry: &TraceEntry) -> Markup {
    html! {
        @if let Some((first, last)) = entry.job.zip(entry.last_job) {
            a href=(link("/jobs", [("ids", format!("{first}-{last}"))])) { "jobs " (first) "–" (last) }
        } @else if let Some(id) = entry.job {
            a href={ "/jobs/" (id) } { "job " (id) @if let Some(step) = &entry.step { "/" (step) } }
        } @else if let Some(name) = &entry.service {
            (named("/service", "name", name))
        } @else if let Some(name) = &entry.schedule {
            (named("/schedule", "name", name))
        }
    }
}
