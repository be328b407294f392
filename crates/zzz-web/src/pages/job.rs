//! All about one job.

use maud::{Markup, html};
use serde::Deserialize;
use zzz_api::FaultKind;
use zzz_api::brief::between;
use zzz_api::reply::{Job, Step};
use zzz_api::request::List;
use zzz_core::id::JobId;
use zzz_core::units::{About, Size};
use zzz_core::words::grouped;

use super::{job_table, timeline};
use crate::controls::Controls;
use crate::frame::Page;
use crate::log::Source;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, command, empty, fact, job_link, link, named, options, seconds, sentence, usage};

const MOST_RELATIVES: usize = 20;

#[derive(Deserialize)]
struct Query {
    /// Whose output is shown.
    step: Option<String>,
}

pub fn show(visit: &Visit<'_>, id: u64) -> Result<Page> {
    let job = visit.client.list(&List { explain: true, steps: true, ..List::of_job(JobId(id)) })?.jobs.pop();
    let job = &job.ok_or_else(|| FaultKind::NotFound.with(format_args!("there is no job {id}")))?;
    let step = visit.query::<Query>()?.step.or_else(|| Some(telling_step(job)?.path.clone()));
    let title = job.name.as_ref().map_or(format!("Job {id}"), |name| format!("Job {id}: {name}"));
    let body = html! {
        form.heading method="post" {
            h1 { (title) }
            (badge(job.state))
            span.buttons {
                a.button href=(link("/trace", [("job", id)])) { "Trace" }
                (Controls::new(visit, "job").buttons(&id.to_string(), job_table::actions(job)))
            }
        }
        p.why data-state=(job.state) { (sentence(job.why.as_deref().unwrap_or_default())) }
        div.split {
            div {
                (timeline::of_job(visit, job, step.as_deref())?)
                @if job.attempts == 0 || job.group.is_some() && step.is_none() {
                    section.card { h2 { "Output" } (empty("It has not started", "")) }
                } @else {
                    @let title = html! {
                        "Output" @if let Some(step) = &step { " of " (step) }
                        @if step.is_some() && job.group.is_none() { " " a.tag href={ "/jobs/" (id) } { "the job's own" } }
                    };
                    @let started = job.steps.iter().find(|it| Some(&it.path) == step.as_ref()).and_then(|it| it.started);
                    (Source { job: Some(job.id), step, service: None, started }.panel(visit, title)?)
                }
                (attempts(visit, job))
            }
            section.card { h2 { "Details" } (details(visit, job)) }
        }
    };
    Ok(Page::new(title, body))
}

/// Of a group: the command that it is at, or else the last to start.
fn telling_step(job: &Job) -> Option<&Step> {
    let commands = job.steps.iter().filter(|step| job.group.is_some() && step.has_log());
    commands.max_by_key(|step| (job.step.as_ref() == Some(&step.path), step.started))
}

fn details(visit: &Visit<'_>, job: &Job) -> Markup {
    let jobs = |ids: &[JobId]| {
        let more = ids.len().saturating_sub(MOST_RELATIVES) as u64;
        Some(
            html! { @for &id in ids.iter().take(MOST_RELATIVES) { (job_link(id)) " " } @if more > 0 { "and " (grouped(more)) " more" } },
        )
    };
    let labels = html! { @for label in &job.labels { a.tag href=(link("/jobs", [("label", label)])) { (label) } " " } };
    html! {
        (command(&job.argv, job.group))
        dl.facts {
            (fact("Progress", job.progress.as_ref()))
            (usage(job.usage))
            (fact("Process", job.pid))
            (fact("Given", Some(job.units.to_string())))
            (fact("Name", job.name.as_ref().map(|name| named("/jobs", "name", name))))
            (fact("Queue", Some(named("/jobs", "queue", &job.queue))))
            (fact("Node", job.node.as_deref()))
            (fact("Labels", Some(labels)))
            (fact("Schedule", job.schedule.as_ref().map(|name| named("/schedule", "name", name))))
            (fact("Hook", job.hook.as_deref()))
            (fact("Priority", Some(job.priority).filter(|&priority| priority != 0)))
            (fact("Key", job.key.as_deref()))
            (fact("After", jobs(&job.after)))
            (fact("Follows", jobs(job.cause.as_slice())))
            (fact("Merge of", jobs(&job.members)))
            (fact("Became", jobs(&job.heirs)))
            (fact("Added", Some(html! { (visit.clock(job.times.added)) span.faint { " by " (job.via) ", uid " (job.uid) } })))
            @for (label, time) in [("Due", job.times.due), ("Started", job.times.started), ("Ended", job.times.ended)] {
                (fact(label, time.map(|time| visit.clock(time))))
            }
            (options(&job.options))
            (fact("Runs in", Some(html! { code { (job.cwd) } })))
            (fact("Its files", (job.attempts > 0).then(|| html! { code { (job.dir) } })))
        }
    }
}

fn attempts(visit: &Visit<'_>, job: &Job) -> Markup {
    let current = job.times.started.filter(|_| job.is_under_way());
    let current = current.map(|started| (job.attempts, started, visit.now, "under way", job.usage));
    let past = job.history.iter().rev().map(|it| (it.attempt, it.started, it.ended, &*it.detail, it.usage));
    html! {
        @if job.attempts > 0 {
            section.card #attempts {
                h2 { "Attempts" }
                table {
                    thead { tr {
                        th.number { "No." } th { "Started" } th.number { "Ran" } th { "Outcome" }
                        th.number.minor { "CPU time" } th.number.minor { "Peak memory" }
                    } }
                    tbody {
                        @for (number, started, ended, outcome, usage) in current.into_iter().chain(past) {
                            tr {
                                td.number { (number) }
                                td { (visit.clock(started)) }
                                td.number { (About(between(started, ended))) }
                                td.prose { (outcome) }
                                td.number.minor { @if let Some(cpu) = usage.cpu_seconds { (seconds(cpu)) } }
                                td.number.minor { @if let Some(bytes) = usage.peak_memory { (Size(bytes)) } }
                            }
                        }
                    }
                }
            }
        }
    }
}
