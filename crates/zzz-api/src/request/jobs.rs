//! Finding jobs, and waiting for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::Selection;

pub const MAX_SEARCH_CHARS: usize = 1000;

/// One page of jobs, by id.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    pub select: Selection,
    /// The `next` of the page before.
    pub after: Option<JobId>,
    /// Up to 1,000, which is the default.
    pub limit: Option<u64>,
    pub newest_first: bool,
    /// Only the jobs of just this name.
    pub name: Option<Name>,
    /// Only those that have each of these words in their name, their command or a label, in any case.
    #[schemars(length(max = MAX_SEARCH_CHARS))]
    pub search: Option<String>,
    /// Look at no more than this many jobs, up to 20,000. A page may then be short, or empty, and still have a `next`.
    /// With `name` or `search`, it is 20,000 unless given.
    pub scan: Option<u64>,
    /// Give each job its `why`.
    pub explain: bool,
    /// Give each job its `steps`.
    pub steps: bool,
}

impl List {
    pub fn of(select: Selection) -> Self {
        Self { select, ..Self::default() }
    }

    pub fn of_job(id: JobId) -> Self {
        Self::of(Selection::of(&[id].into_iter().collect()))
    }
}

/// Answers when the jobs have ended or, with none selected, when nothing runs or is due.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    pub select: Selection,
    /// In place of `select`, to go on with an earlier wait.
    pub resume: Option<Resume>,
    /// Answer after this long in any case.
    pub timeout_ms: Option<u64>,
}

/// Holds a wait to the very jobs that it first selected, since a state or a name may come to mean others.
/// Send it back as it came.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub jobs: Selection,
    pub removals: u64,
}
