//! Making, setting and removing queues.

use zzz_api::FaultKind;
use zzz_api::request::QueueChange;
use zzz_core::name::Name;
use zzz_core::queue::{MAX_QUEUES, MAX_SLOTS, Queue, Settings};
use zzz_core::state::Stage;
use zzz_core::trace::Note;
use zzz_core::words::counted;

use super::Batch;
use crate::error::Result;
use crate::view;

impl Batch<'_> {
    pub(super) fn set_queue(&mut self, name: &Name, change: QueueChange) -> Result<()> {
        let queues = self.ledger.queues()?;
        let old = match (queues.iter().find(|queue| queue.name == *name), change.slots) {
            (_, Some(slots)) if slots > MAX_SLOTS => {
                return Err(FaultKind::Invalid.with(format!("a queue has at most {MAX_SLOTS} slots")).into());
            }
            (Some(queue), _) => queue.settings,
            (None, None) => return Err(view::no_such_queue(name, &queues).into()),
            (None, _) if queues.len() >= MAX_QUEUES => {
                let message = format!("a home has at most {MAX_QUEUES} queues; `zzz queue NAME --rm` removes one");
                return Err(FaultKind::Refused.with(message).into());
            }
            (None, Some(slots)) => Settings { slots, paused: false },
        };
        let new = Settings { slots: change.slots.unwrap_or(old.slots), paused: change.paused.unwrap_or(old.paused) };
        self.ledger.set_queue(name, new)?;
        let outcome =
            format!("it has {}, and is {}", counted(new.slots, "slot"), if new.paused { "paused" } else { "open" });
        Ok(self.trace(
            None,
            Note::new("queue", format!("asked to set queue {name}")),
            vec![Note::new("set", outcome)],
        )?)
    }

    pub(super) fn remove_queue(&mut self, name: &Name) -> Result<()> {
        let held = view::queue(&*self.ledger, name)?.tally.of(&Stage::ALL);
        if Queue::built_in().iter().any(|queue| queue.name == *name) {
            return Err(FaultKind::Refused.with(format!("the queue {name} is built in, and stays")).into());
        } else if held > 0 {
            let message =
                format!("the queue {name} holds {}; `zzz rm --queue {name}` empties it", counted(held, "job"));
            return Err(FaultKind::Refused.with(message).into());
        }
        self.ledger.remove_queue(name)?;
        let event = Note::new("queue", format!("asked to remove queue {name}"));
        Ok(self.trace(None, event, vec![Note::new("remove", "remove it")])?)
    }
}
