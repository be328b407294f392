//! The queues, and how each is coping.

use maud::{Markup, html};
use zzz_api::reply::Queue;
use zzz_core::state::State;
use zzz_core::words::{counted, grouped, joined};

use crate::controls::{Action, Controls};
use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, link, seconds};

pub fn show(visit: &Visit<'_>) -> Result<Page> {
    let (queues, controls) = (visit.client.queues()?, Controls::new(visit, "queue"));
    let table = html! {
        table {
            thead { tr {
                (controls.pick_all())
                th { "Queue" } th { "State" } th.number { "Running" } th.number { "Waiting" }
                @for heading in ["Oldest wait", "Time left", "Succeeded", "Failed", ""] { th.number.minor { (heading) } }
            } }
            tbody { @for queue in &queues { (row(queue, controls)) } }
        }
    };
    Ok(Page::new(
        "Queues",
        html! { h1 { "Queues" } (controls.form(&[Action::Pause, Action::Resume], table, html! {})) },
    ))
}

fn row(queue: &Queue, controls: Controls) -> Markup {
    let standing = match queue.counts.running {
        _ if queue.paused => "paused",
        _ if queue.why.is_some() => "giving way",
        0 => "idle",
        _ => "running",
    };
    let notes = [
        Some(counted(queue.slots, "slot")),
        queue.limit.map(|limit| format!("{limit} over all nodes")),
        Some(queue.resources.to_string()).filter(|units| !units.is_empty()),
        queue.why.clone(),
    ];
    let count = |state: State| {
        let url = link("/jobs", [("queue", &*queue.name), ("state", state.word())]);
        html! { @match queue.counts.of(state) { 0 => span.faint { "0" }, count => a href=(url) { (grouped(count)) } } }
    };
    html! {
        tr id={ "queue-" (queue.name) } {
            (controls.pick(&queue.name))
            td.wide {
                a.open href=(link("/jobs", [("queue", &queue.name)])) { strong { (queue.name) } }
                small.faint { (joined(notes.into_iter().flatten(), " · ")) }
            }
            td { (badge(standing)) }
            td.number { (count(State::Running)) }
            td.number { (count(State::Waiting)) }
            @for time in [queue.oldest_wait_seconds, queue.left_seconds.filter(|&left| left >= 1.0)] {
                td.number.minor { (time.map(seconds).unwrap_or_default()) }
            }
            td.number.minor { (count(State::Succeeded)) }
            td.number.minor { (count(State::Failed)) }
            td.number.minor {
                a.button href=(link("/", [("queue", &queue.name)])) { "Charts" }
                (controls.buttons(&queue.name, [Action::pause_or_resume(queue.paused)]))
            }
        }
    }
}
