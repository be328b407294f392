//! Schedules, with how their runs have gone and when the next are.

use maud::{Markup, html};
use serde::Deserialize;
use zzz_api::FaultKind;
use zzz_api::reply::Schedule;
use zzz_api::request::{List, ScheduleQuery};
use zzz_core::name::Name;
use zzz_core::selection::Selection;

use super::{ROWS, job_table};
use crate::controls::{Action, Controls};
use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, command, empty, fact, link, named, options, pager, sentence, strip};

const STRIP: u64 = 20;
const LONG_STRIP: u64 = 60;

#[derive(Deserialize)]
struct Query {
    after: Option<Name>,
}

fn standing(schedule: &Schedule) -> &'static str {
    match schedule.last {
        _ if schedule.paused => "paused",
        _ if schedule.overdue => "overdue",
        _ if !schedule.active.is_empty() => "running",
        Some(last) => last.state.word(),
        None => "not yet run",
    }
}

fn buttons(controls: Controls, schedule: &Schedule) -> Markup {
    controls.buttons(&schedule.name, [Action::Run, Action::pause_or_resume(schedule.paused)])
}

pub fn all(visit: &Visit<'_>) -> Result<Page> {
    let (Query { after }, controls) = (visit.query()?, Controls::new(visit, "schedule"));
    let first = after.as_ref().map(|_| ("First", "/schedules".into()));
    let query = ScheduleQuery { names: Vec::new(), after, limit: Some(ROWS + 1), recent: STRIP, upcoming: 3 };
    let mut schedules = visit.client.find_schedules(&query)?;
    let has_more = schedules.len() as u64 > ROWS;
    schedules.truncate(ROWS as usize);
    let next = schedules.last().filter(|_| has_more).map(|last| ("More", link("/schedules", [("after", &last.name)])));
    let table = html! {
        table {
            thead { tr {
                (controls.pick_all())
                th { "Schedule" } th.minor { "State" } th { "Recent runs" } th { "Next" } th.minor {}
            } }
            tbody { @for schedule in &schedules { (row(visit, schedule, controls)) } }
        }
    };
    let body = html! {
        h1 { "Schedules" }
        @if schedules.is_empty() {
            div.card { (empty("No schedules", "Make one with `zzz every nightly '30 2 * * *' -- ./report`, or give your crontab to `zzz apply`.")) }
        } @else {
            (controls.form(&[Action::Run, Action::Pause, Action::Resume], table, html! {}))
        }
        (pager(first, next))
    };
    Ok(Page::new("Schedules", body))
}

fn row(visit: &Visit<'_>, schedule: &Schedule, controls: Controls) -> Markup {
    html! {
        tr id={ "schedule-" (schedule.name) } {
            (controls.pick(&schedule.name))
            td.wide {
                a.open href=(link("/schedule", [("name", &schedule.name)])) { strong { (schedule.name) } }
                small.faint title=(schedule.when) { (schedule.meaning) }
                small.narrow { (badge(standing(schedule))) }
            }
            td.minor { (badge(standing(schedule))) }
            td { (strip(visit, &schedule.recent, STRIP)) }
            td {
                @if let Some(next) = schedule.next.filter(|_| !schedule.paused) { (visit.relative(next)) } @else {
                    span.faint { (if schedule.paused { "paused" } else { "none" }) }
                }
                small.faint.minor.times { @for time in visit.times_in(schedule.tz.as_deref(), &schedule.upcoming) { (time) } }
            }
            td.number.minor { (buttons(controls, schedule)) }
        }
    }
}

pub fn one(visit: &Visit<'_>, name: Name) -> Result<Page> {
    let query =
        ScheduleQuery { names: vec![name.clone()], recent: LONG_STRIP, upcoming: 8, ..ScheduleQuery::default() };
    let schedule = visit.client.find_schedules(&query)?.pop();
    let schedule = &schedule.ok_or_else(|| FaultKind::NotFound.with("there is no such schedule"))?;
    let select = Selection { schedule: Some(name.clone()), ..Selection::default() };
    let runs = visit.client.list(&List { select, limit: Some(10), newest_first: true, ..List::default() })?.jobs;
    let (controls, title) = (Controls::new(visit, "job"), format!("Schedule {name}"));
    let body = html! {
        form.heading method="post" {
            h1 { (title) }
            (badge(standing(schedule)))
            span.buttons { (buttons(Controls::new(visit, "schedule"), schedule)) }
        }
        p.why data-state=(standing(schedule)) { (sentence(&schedule.why)) }
        div.split {
            div {
                @if runs.is_empty() {
                    section.card { h2 { "Runs" } (empty("None is on record", "")) }
                } @else {
                    @let content = html! {
                        h2 { "Runs" a href=(link("/jobs", [("schedule", &name)])) { "All of them" } }
                        div.history { (strip(visit, &schedule.recent, LONG_STRIP)) }
                        (job_table::table(visit, &runs, controls))
                    };
                    (controls.form(&[Action::Retry, Action::Cancel], content, html! {}))
                }
                @if !schedule.skipped.is_empty() {
                    section.card {
                        h2 { "Times that were not run" }
                        table { tbody { @for it in schedule.skipped.iter().rev() { tr { td.prose { (sentence(&it.detail)) } } } } }
                    }
                }
            }
            section.card { h2 { "Details" } (details(visit, schedule)) }
        }
    };
    Ok(Page::new(title, body))
}

fn details(visit: &Visit<'_>, schedule: &Schedule) -> Markup {
    html! {
        (command(&schedule.argv, schedule.group))
        dl.facts {
            (fact("When", Some(html! { code { (schedule.when) } br; (schedule.meaning) })))
            (fact("Time zone", schedule.tz.as_ref()))
            (fact("Next", Some(html! { @for time in visit.times_in(schedule.tz.as_deref(), &schedule.upcoming) { (time) br; } })))
            (fact("Last success", schedule.last_success.map(|time| visit.clock(time))))
            (fact("Queue", Some(named("/jobs", "queue", &schedule.queue))))
            (fact(":catch-up", Some(schedule.catch_up.to_string())))
            (fact(":overlap", Some(schedule.overlap.to_string())))
            (options(&schedule.options))
            (fact("Runs in", Some(html! { code { (schedule.cwd) } })))
            (fact("Declared in", schedule.source.as_ref().map(|file| html! { code { (file) } })))
        }
    }
}
