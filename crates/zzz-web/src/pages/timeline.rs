//! A job's steps, each as a bar on one axis of time.

use jiff::Timestamp;
use maud::{Markup, html};
use zzz_api::brief::{self, between};
use zzz_api::reply::{Job, ScriptStep, Step};
use zzz_core::state::State;
use zzz_core::units::About;
use zzz_core::words::{counted, joined};

use crate::charts::Timeline;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, link};

/// Of a longer list, those around the step that is shown.
const MOST_ROWS: usize = 200;

struct Row {
    name: String,
    depth: usize,
    state: &'static str,
    ran: Option<(Timestamp, Timestamp)>,
    note: String,
    /// Its path, if it has output of its own.
    output: Option<String>,
}

impl Row {
    fn of_step(step: &Step, now: Timestamp) -> Self {
        let command = format!("{:.200}", brief::command(&step.argv, step.group));

        Self {
            name: step.name().into(),
            depth: step.depth(),
            state: if step.undone { "undone" } else { step.state.map_or("not begun", State::word) },
            ran: step.span(now),
            note: joined(brief::notes(step).into_iter().chain([command]), " · "),
            output: step.has_log().then(|| step.path.clone()),
        }
    }

    fn of_script_step(step: &ScriptStep, job: &Job, now: Timestamp) -> Self {
        let is_under_way = job.state == State::Running && job.times.started.is_some_and(|since| step.started >= since);
        let (state, end) = match step.ended {
            Some(end) => ("succeeded", end),
            None if is_under_way => ("running", now),
            None => ("not finished", job.history.last().map_or(step.started, |last| last.ended.max(step.started))),
        };
        Self {
            name: step.name.to_string(),
            depth: 0,
            state,
            ran: Some((step.started, end)),
            note: String::new(),
            output: None,
        }
    }
}

/// `shown` is the step whose output is on the page.
pub fn of_job(visit: &Visit<'_>, job: &Job, shown: Option<&str>) -> Result<Markup> {
    let script = (job.group.is_none() && job.attempts > 0).then(|| visit.client.script_steps(job.id)).transpose()?;
    let script = script.unwrap_or_default();
    let of_script = script.latest.iter().map(|step| Row::of_script_step(step, job, visit.now));
    let all: Vec<_> = of_script.chain(job.steps.iter().map(|step| Row::of_step(step, visit.now))).collect();
    let is_shown = |row: &Row| shown.is_some() && row.output.as_deref() == shown;
    let first = all.iter().position(is_shown).unwrap_or(0).saturating_sub(MOST_ROWS / 2);
    let rows = &all[first.min(all.len().saturating_sub(MOST_ROWS))..][..all.len().min(MOST_ROWS)];
    let left_out = script.earlier + (all.len() - rows.len()) as u64;
    let spans = rows.iter().filter_map(|row| row.ran).map(|(start, end)| Timeline { start, end });
    let axis = spans.reduce(|a, b| Timeline { start: a.start.min(b.start), end: a.end.max(b.end) });
    Ok(html! {
        @if !rows.is_empty() {
            section.card #steps {
                h2 { "Steps" @if let Some(axis) = axis { span.faint { "over " (About(between(axis.start, axis.end))) } } }
                table.timeline { tbody {
                    @for row in rows {
                        tr aria-current=[is_shown(row).then_some("true")] {
                            td.short {
                                @for _ in 0..row.depth { span.indent {} }
                                @match &row.output {
                                    Some(path) => a.open href=(link(&format!("/jobs/{}", job.id), [("step", path)])) { (row.name) },
                                    None => (row.name),
                                }
                            }
                            td.minor { (badge(row.state)) }
                            td.wide {
                                @if let Some((axis, (start, end))) = axis.zip(row.ran) { (axis.bar(row.state, start, end)) }
                                small.faint title=(row.note) { span.narrow { (badge(row.state)) " " } (row.note) }
                            }
                            td.number { @if let Some((start, end)) = row.ran { (About(between(start, end))) } }
                        }
                    }
                } }
                @if left_out > 0 { p.aside { "This leaves out " (counted(left_out, "step")) "." } }
            }
        }
    })
}
