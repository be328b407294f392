//! 6. Damage is reported and kept: nothing goes missing that a salvage has not owned up to.

use super::durable;
use super::history::History;
use crate::journal::Event;

pub fn check(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for (_, host, event) in history.events() {
        if let Event::Mishandled { how } = event {
            broken.push(format!("on {host}, {how}"));
        }
    }
    for (time, host, work) in durable::lost(history) {
        let id = history.events().find_map(|(at, _, event)| match event {
            Event::Acknowledged { id, .. } if at == time => *id,
            _ => None,
        });
        // Mail and files in `incoming/` are given no id to look for.
        let admits = |event: &Event| matches!(event, Event::Salvaged { admitted_lost } if id.is_none_or(|id| admitted_lost.contains(&id)));
        let is_admitted = history.events().skip(time).any(|(_, on, event)| on == host && admits(event));
        if history.is_before_damage(host, time) && !is_admitted {
            broken.push(format!("on {host}, {work} was lost to damage, and zzz never said so"));
        }
    }
    broken
}
