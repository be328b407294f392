//! What is remembered of a unit. These types are the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zzz_core::attempt::{Attempt, Outcome};
use zzz_core::declaration::{Child, Source};
use zzz_core::life::{Epoch, Generation};
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::time::{Steady, Time};
use zzz_supervisor::Fold;

use crate::turn::{Hand, Intent};

/// All of a unit that the ledger holds in its row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    pub source: Source,
    /// In its file.
    pub position: u32,
    pub declaration: Hash,
    /// None is a clean login.
    pub surroundings: Option<Hash>,
    /// It is no longer declared, and is forgotten once it is down.
    pub is_leaving: bool,
    /// None until its turn to start has come.
    pub(crate) tree: Option<Tree>,
    pub lives: BTreeMap<Name, Life>,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub fold: Fold,
    pub epoch: Epoch,
    /// Units stop in the reverse order of this.
    pub turn: u64,
    /// When the first of its services was spawned, or failed to be.
    pub spawned: Option<Steady>,
    /// It has been told to shut down.
    pub is_ending: bool,
    /// The fold has yet to be given the plan's shape.
    pub is_outdated: bool,
    /// The units that it starts after and that were changed with it. Its own changes wait for theirs.
    pub awaits: Vec<Name>,
}

/// What is remembered of one member, from one tree to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Life {
    pub run: Option<Run>,
    /// Boxed, since a map of lives keeps room for eleven.
    pub last: Option<Box<Attempt>>,
    pub(crate) generation: Generation,
    pub starts: u32,
    /// What a person last asked for.
    pub(crate) hand: Option<Hand>,
    pub(crate) failures: u32,
    pub(crate) has_alerted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub generation: Generation,
    pub epoch: Epoch,
    pub intent: Intent,
    pub started: Time,
    pub ready: Option<Steady>,
    /// It has been stopped by hand or declared away, though its turn to be told so may not have come.
    pub is_unwanted: bool,
    pub(crate) path: Arc<str>,
}

/// The end of something that `zzz up` cannot go on without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub name: Name,
    pub status: u8,
}

impl Record {
    /// Whether it has been booted, and is not yet down again.
    pub fn is_booted(&self) -> bool {
        self.tree.is_some()
    }

    pub fn objects(&self) -> impl Iterator<Item = Hash> {
        std::iter::once(self.declaration).chain(self.surroundings)
    }

    pub fn runs(&self) -> impl Iterator<Item = (&Name, &Run)> {
        self.lives.iter().filter_map(|(name, life)| Some((name, life.run.as_ref()?)))
    }

    /// For a record that is behind what happened: `last_start` says which run each service's directory knows of.
    pub fn catch_up(&mut self, last_start: impl Fn(&Name) -> Option<Generation>) {
        for (name, life) in &mut self.lives {
            life.generation = life.generation.max(last_start(name).unwrap_or_default());
            if let Some(run) = &mut life.run {
                run.generation = life.generation;
            }
        }
    }

    /// Whether it was started in another boot of the machine than that of `epoch`.
    pub fn is_from_before(&self, epoch: &Epoch) -> bool {
        self.tree.as_ref().is_some_and(|tree| !tree.epoch.is_same_boot(epoch))
    }

    pub(crate) fn is_held(&self, name: &Name, child: &Child) -> bool {
        self.lives.get(name).and_then(|life| life.hand).map_or(!child.autostart, |hand| hand == Hand::Stop)
    }

    pub(crate) fn disown(&mut self, is_unwanted: impl Fn(&Name) -> bool) {
        let runs = self.lives.iter_mut().filter_map(|(name, life)| Some((name, life.run.as_mut()?)));
        runs.for_each(|(name, run)| run.is_unwanted |= is_unwanted(name));
    }

    /// Unless it is ending, when it takes no requests.
    pub(crate) fn live_tree(&self) -> Option<&Tree> {
        self.tree.as_ref().filter(|tree| !tree.is_ending)
    }
}

impl Life {
    /// Its last run, if that has failed, and no earlier than `time`.
    pub fn failure_since(&self, time: Time) -> Option<&Attempt> {
        let has_failed = |last: &&Attempt| self.failures > 0 && !matches!(last.report.outcome, Outcome::Stopped(_));
        self.last.as_deref().filter(has_failed).filter(|last| last.report.ended >= time)
    }

    pub(crate) fn forgive(&mut self) {
        (self.failures, self.has_alerted) = (0, false);
    }
}
