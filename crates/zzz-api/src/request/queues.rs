//! Where jobs wait and run: queues, nodes and the daemon.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::load::{Load, Pressure, WhenBusy};
use zzz_core::name::Name;
use zzz_core::queue::MAX_SLOTS;
use zzz_core::resource::{MAX_RESOURCES, Units};

/// Giving `slots` or `resources` makes the queue if there is none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueChange {
    #[schemars(range(max = MAX_SLOTS))]
    pub slots: Option<u32>,
    /// Over all nodes. Zero takes it off.
    pub limit: Option<u32>,
    /// The slots and resources are for this node alone. With neither, it goes by the queue's own again.
    pub node: Option<Name>,
    pub paused: Option<bool>,
    /// For this, `max_pressure` and `min_free_memory`, zero takes the bound off.
    pub max_load: Option<Load>,
    pub max_pressure: Option<Pressure>,
    pub min_free_memory: Option<u64>,
    pub when_busy: Option<WhenBusy>,
    /// Each replaces the one of its name, or with no values removes it.
    pub resources: Units,
}

impl QueueChange {
    /// As far as that can be done without the queue.
    pub fn check(&self) -> Result<(), String> {
        let mut given = self.resources.clone();
        given.0.retain(|_, values| !values.is_empty());
        match self.slots {
            Some(slots) if slots > MAX_SLOTS => Err(format!("a queue has at most {MAX_SLOTS} slots")),
            _ if self.resources.0.len() > MAX_RESOURCES => {
                Err(format!("a queue has at most {MAX_RESOURCES} resources"))
            }
            _ => given.check(),
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    /// Let it take jobs again.
    pub undo: bool,
    /// Do not answer until it runs no job and no singleton.
    pub wait: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    /// Interrupt what is running too.
    pub all: bool,
}
