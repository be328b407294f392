//! Which jobs a command is about.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{IdRange, Ids, JobId};
use crate::job::Job;
use crate::name::{MAX_NAME_BYTES, Name, Tag};
use crate::schedule::Role;
use crate::state::{Stage, State};

/// In one selection.
pub const MAX_LABELS: usize = 16;

/// Which jobs. A job must meet every part that is given. A change is refused unless some part is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    pub jobs: Vec<Target>,
    pub label: Option<Tag>,
    /// It has every one of these.
    #[schemars(length(max = MAX_LABELS))]
    pub labels: Vec<Tag>,
    pub queue: Option<Name>,
    /// The runs of this schedule.
    pub schedule: Option<Name>,
    pub states: Vec<State>,
}

impl Selection {
    pub fn of(ids: &Ids) -> Self {
        Self { jobs: ids.ranges().iter().copied().map(Target::Ids).collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_only_ids(&self) -> bool {
        let by_id = self.jobs.iter().filter(|job| matches!(job, Target::Ids(_))).cloned().collect();
        *self == Self { jobs: by_id, ..Self::default() }
    }

    /// For a selection that has no names in it.
    pub fn ids_only(&self) -> Filter {
        let range = |target: &Target| if let Target::Ids(range) = target { Some(*range) } else { None };
        self.filter(self.jobs.iter().filter_map(range).collect())
    }

    /// The same selection for a ledger, given what its targets came to.
    pub fn filter(&self, mut ranges: Vec<IdRange>) -> Filter {
        if self.jobs.is_empty() {
            ranges.push(IdRange::ALL);
        }
        ranges.sort_unstable();
        ranges.dedup_by(|next, previous| {
            let touches = next.first.0 <= previous.last.0 + 1;
            if touches {
                previous.last = previous.last.max(next.last);
            }
            touches
        });
        let wanted = |stage: &Stage| self.states.is_empty() || self.states.contains(&stage.state());
        let stages = Stage::ALL.into_iter().filter(wanted).collect();
        let mut labels = self.label.iter().chain(&self.labels).cloned();
        let (label, other_labels) = (labels.next(), labels.collect());
        Filter { ranges, label, other_labels, queue: self.queue.clone(), schedule: self.schedule.clone(), stages }
    }
}

/// In JSON: `42`, `"40-60"` or `"backup"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Spelling", into = "Spelling")]
pub enum Target {
    Ids(IdRange),
    /// The newest job of this name.
    Name(Name),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a job's id, a range such as \"40-60\", or a name")]
enum Spelling {
    Number(u64),
    Text(String),
}

impl TryFrom<Spelling> for Target {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Self, String> {
        match spelling {
            Spelling::Number(id) => id.to_string().parse(),
            Spelling::Text(text) => text.parse(),
        }
    }
}

impl From<Target> for Spelling {
    fn from(target: Target) -> Self {
        Self::Text(target.to_string())
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if Name::looks_like_ids(text) && text.len() <= MAX_NAME_BYTES {
            text.parse().map(Self::Ids)
        } else {
            text.parse().map(Self::Name)
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ids(range) => range.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// A selection in a ledger's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    /// Ascending, and apart from each other.
    pub ranges: Vec<IdRange>,
    /// The one whose index is read.
    pub label: Option<Tag>,
    pub other_labels: Vec<Tag>,
    pub queue: Option<Name>,
    pub schedule: Option<Name>,
    pub stages: Vec<Stage>,
}

impl Filter {
    pub fn at(stages: &[Stage]) -> Self {
        Self {
            ranges: vec![IdRange::ALL],
            label: None,
            other_labels: Vec::new(),
            queue: None,
            schedule: None,
            stages: stages.to_vec(),
        }
    }

    /// Only the jobs with a higher id.
    pub fn after(mut self, id: JobId) -> Self {
        self.ranges.retain(|range| range.last > id);
        self.ranges.iter_mut().for_each(|range| range.first = range.first.max(JobId(id.0 + 1)));
        self
    }

    /// Only the jobs with a lower id.
    pub fn before(mut self, id: JobId) -> Self {
        self.ranges.retain(|range| range.first < id);
        self.ranges.iter_mut().for_each(|range| range.last = range.last.min(JobId(id.0 - 1)));
        self
    }

    pub fn admits(&self, job: &Job) -> bool {
        let run = job.origin.as_ref().filter(|origin| origin.role == Role::Run);
        self.ranges.get(self.ranges.partition_point(|it| it.last < job.id)).is_some_and(|it| it.first <= job.id)
            && self.stages.contains(&job.life.stage())
            && self.queue.as_ref().is_none_or(|queue| *queue == job.place.queue)
            && self.label.iter().chain(&self.other_labels).all(|label| job.place.labels.contains(label))
            && self.schedule.as_ref().is_none_or(|name| run.is_some_and(|run| run.schedule == *name))
    }

    pub fn narrowed_to(&self, stages: &[Stage]) -> Self {
        Self { stages: self.stages.iter().copied().filter(|stage| stages.contains(stage)).collect(), ..self.clone() }
    }
}
