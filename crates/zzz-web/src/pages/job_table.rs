//! Jobs, one to a row.

use maud::{Markup, html};
use zzz_api::brief;
use zzz_api::reply::{Job, WaitingFor};
use zzz_core::state::State;
use zzz_core::units::About;

use crate::controls::{Action, Controls};
use crate::visit::Visit;
use crate::widgets::{badge, job_link, named};

/// Those that would do something, the most likely first.
pub fn actions(job: &Job) -> Vec<Action> {
    match (job.state, job.waiting_for) {
        (State::Waiting, Some(WaitingFor::Backoff | WaitingFor::Time)) => {
            vec![Action::Run, Action::Pause, Action::Cancel]
        }
        (State::Waiting | State::Running, _) => vec![Action::Pause, Action::Cancel],
        (State::Paused, _) => vec![Action::Resume, Action::Cancel],
        (State::Succeeded | State::Failed | State::Cancelled | State::Interrupted, _) => {
            vec![Action::Retry, Action::Remove]
        }
        (State::RollingBack | State::Held | State::Merged | State::Split | State::Moved, _) => Vec::new(),
    }
}

/// Its name and its command, as one link.
pub fn what(job: &Job) -> Markup {
    html! {
        a.open href={ "/jobs/" (job.id) } {
            @if let Some(name) = job.name.as_ref().or(job.schedule.as_ref()) { strong { (name) } " " }
            code { (format_args!("{:.200}", brief::command(&job.argv, job.group))) }
        }
    }
}

/// The time that matters most in its state.
pub fn when(visit: &Visit<'_>, job: &Job) -> Markup {
    let started = job.times.started.filter(|_| job.waiting_for.is_none());
    visit.relative(job.times.ended.or(started).unwrap_or(job.times.added))
}

pub fn table(visit: &Visit<'_>, jobs: &[Job], controls: Controls) -> Markup {
    html! {
        table {
            thead { tr {
                (controls.pick_all())
                th.number { "Id" } th { "State" } th.minor {} th { "Job" } th.minor { "Queue" }
                th.number.minor { "Ran" } th.number.minor { "When" }
            } }
            tbody {
                @for job in jobs {
                    tr id={ "job-" (job.id) } {
                        (controls.pick(&job.id.to_string()))
                        td.number { (job_link(job.id)) }
                        td { (badge(job.state)) }
                        td.faint.minor { (brief::detail(job, visit.now)) }
                        td.wide { (what(job)) small.faint.narrow { (when(visit, job)) span.detail { (brief::detail(job, visit.now)) } } }
                        td.short.minor { (named("/jobs", "queue", &job.queue)) }
                        td.number.minor { @if let Some(ran) = brief::ran(job, visit.now) { (About(ran)) } }
                        td.number.faint.minor { (when(visit, job)) }
                    }
                }
            }
        }
    }
}
