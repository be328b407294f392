//! Hooks: standing commands that are told of jobs, and before the commit may refuse or amend them.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bytes::Bytes;
use crate::declaration::Source;
use crate::definition::{Definition, Limit};
use crate::name::{Name, Tag};
use crate::object::Hash;
use crate::policy::OnInterrupt;
use crate::state::State;
use crate::words::spelt;

pub const MAX_HOOKS: usize = 100;
pub(crate) const MAX_BATCH: u32 = 10_000;
/// Somebody is waiting for an `adding` hook, and nobody for the others.
const ADDING_TIMEOUT: Duration = Duration::from_secs(10);
const ADDING_GRACE: Duration = Duration::from_secs(1);
const LATER_TIMEOUT: Duration = Duration::from_secs(600);
const LATER_RETRIES: u32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub name: Name,
    pub job: Definition,
    pub on: Vec<Moment>,
    /// Each of these three that is not empty must hold one of the job's.
    pub queues: Vec<Name>,
    pub labels: Vec<Tag>,
    pub states: Vec<State>,
    /// How many jobs one run may be given.
    pub batch: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    Adding,
    Added,
    Started,
    Ended,
}

spelt!(Moment { Adding => "adding", Added => "added", Started => "started", Ended => "ended" });

impl Hook {
    pub fn covers(&self, queue: &Name, labels: &[Tag]) -> bool {
        (self.queues.is_empty() || self.queues.contains(queue))
            && (self.labels.is_empty() || self.labels.iter().any(|label| labels.contains(label)))
    }

    /// Whether it listens at this moment for a job that has come in so.
    pub fn hears(&self, moment: Moment, arrival: &Arrival) -> bool {
        self.on.contains(&moment) && !arrival.hooks.contains(&self.name)
    }

    /// Its job, with the defaults that suit the moment, and the variables that say what it is about.
    pub fn run(&self, moment: Moment, arrival: &Arrival, stdin: Bytes) -> Definition {
        let mut job = Definition { name: Some(self.name.clone()), stdin: Some(stdin), ..self.job.clone() };
        if moment == Moment::Adding {
            job.timeout.get_or_insert(ADDING_TIMEOUT);
            job.grace.get_or_insert(Limit::Of(ADDING_GRACE));
        } else {
            job.timeout.get_or_insert(LATER_TIMEOUT);
            job.policy.on_interrupt.get_or_insert(OnInterrupt::Rerun);
            job.policy.retry =
                job.policy.retry.or(job.policy.give_up_after.is_none().then_some(Limit::Of(LATER_RETRIES)));
        }
        let told = [
            ("ZZZ_HOOK", &*self.name),
            ("ZZZ_EVENT", moment.word()),
            ("ZZZ_VIA", arrival.via.word()),
            ("ZZZ_UID", &arrival.uid.to_string()),
        ];
        job.env.extend(told.map(|(name, value)| (name.into(), Some(value.into()))));
        job
    }
}

/// A hook as the ledger holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    pub source: Source,
    pub declaration: Hash,
    /// With none, it gets a clean login environment.
    pub surroundings: Option<Hash>,
}

impl Record {
    pub fn objects(&self) -> impl Iterator<Item = Hash> {
        std::iter::once(self.declaration).chain(self.surroundings)
    }
}

/// How a job, or a change to one, has come in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub via: Via,
    pub uid: u32,
    /// The hooks that have led to it, however indirectly. None of them is told of it.
    pub hooks: BTreeSet<Name>,
}

impl Arrival {
    /// The hooks that have led to whatever this hook does about it.
    pub fn through(&self, hook: &Name) -> BTreeSet<Name> {
        self.hooks.iter().chain([hook]).cloned().collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    Add,
    Submit,
    #[default]
    Api,
    Incoming,
    Sendmail,
    Receive,
    Bundle,
    Edit,
    Merge,
    Split,
    Schedule,
    Handler,
    Mail,
    Hook,
}

spelt!(Via {
    Add => "add",
    Submit => "submit",
    Api => "api",
    Incoming => "incoming",
    Sendmail => "sendmail",
    Receive => "receive",
    Bundle => "bundle",
    Edit => "edit",
    Merge => "merge",
    Split => "split",
    Schedule => "schedule",
    Handler => "handler",
    Mail => "mail",
    Hook => "hook",
});

/// What a hook has yet to be told. It is complete in itself, since the job may be changed or removed meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub moment: Moment,
    pub arrival: Arrival,
    /// As the hook is to read it.
    pub job: String,
    /// The scripts of the jobs with the next ids, which differ from it in nothing else.
    pub later: VecDeque<Bytes>,
}

impl Notice {
    pub fn jobs(&self) -> u64 {
        1 + self.later.len() as u64
    }
}
