//! 4. Stopped means gone: no descendant is left when zzz says so, or when it gives the slot to another.

use super::history::History;
use crate::journal::Event;

pub fn check(history: &History<'_>) -> Vec<String> {
    let mut broken = Vec::new();
    for (time, host, event) in history.events() {
        let (survivors, moment) = match event {
            Event::Stopped { work, survivors } => {
                (survivors.iter().collect(), format!("{} was said to be stopped", work.as_deref().unwrap_or("all")))
            }
            Event::Began { attempt, rivals, .. } => {
                let others: Vec<_> = rivals.iter().filter(|rival| rival.work != attempt.work).collect();
                (others, format!("{} was given its slot", attempt.work))
            }
            _ => continue,
        };
        let survivors =
            survivors.into_iter().filter(|it| !history.has_escaped(it, time) && !history.is_unwatched(it, time));
        broken.extend(survivors.map(|survivor| format!("on {host}, {survivor:?} was alive when {moment}")));
    }
    broken
}
