//! Job ids, alone and in runs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Never reused within a home.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct JobId(pub u64);

impl TryFrom<u64> for JobId {
    type Error = String;

    fn try_from(id: u64) -> Result<Self, String> {
        Some(Self(id)).filter(|&id| id <= Self::MAX).ok_or_else(|| format!("{id} is too large for a job's id"))
    }
}

impl JobId {
    /// The largest that a ledger's integer column holds.
    pub const MAX: Self = Self(i64::MAX as u64);
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `40-60`, both ends included; or just `42`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IdRange {
    pub first: JobId,
    pub last: JobId,
}

impl IdRange {
    pub const ALL: Self = Self { first: JobId(1), last: JobId::MAX };

    pub fn ids(self) -> impl DoubleEndedIterator<Item = JobId> {
        (self.first.0..=self.last.0).map(JobId)
    }

    /// The least range that holds both.
    pub fn spanning(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn count(self) -> u64 {
        self.last.0 - self.first.0 + 1
    }

    pub fn single(self) -> Option<JobId> {
        (self.first == self.last).then_some(self.first)
    }
}

impl From<JobId> for IdRange {
    fn from(id: JobId) -> Self {
        Self { first: id, last: id }
    }
}

impl FromStr for IdRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = |digits: &str| digits.parse().ok().map(JobId).filter(|&id| id <= JobId::MAX);
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (id(first), id(last)) {
            (Some(first), Some(last)) if first <= last => Ok(Self { first, last }),
            (Some(first), Some(last)) => Err(format!("the range {text} runs backwards; write {last}-{first}")),
            _ => Err(format!("{text:?} is not a job id or a range of them, such as 42 or 40-60")),
        }
    }
}

impl fmt::Display for IdRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.single() {
            Some(id) => id.fmt(f),
            None => write!(f, "{}-{}", self.first, self.last),
        }
    }
}

/// Ids in a given order. A million consecutive ones take the room of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ids(Vec<IdRange>);

impl Ids {
    pub fn push(&mut self, range: impl Into<IdRange>) {
        let range = range.into();
        match self.0.last_mut() {
            Some(previous) if previous.last.0 + 1 == range.first.0 => previous.last = range.last,
            _ => self.0.push(range),
        }
    }

    pub fn ranges(&self) -> &[IdRange] {
        &self.0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = JobId> {
        self.0.iter().flat_map(|range| range.ids())
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| range.count()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `job 42`, or `jobs 42-44, 50`.
    pub fn in_words(&self) -> String {
        format!("{} {self}", if self.count() == 1 { "job" } else { "jobs" })
    }

    pub fn single(&self) -> Option<JobId> {
        if let [only] = self.0[..] { only.single() } else { None }
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.0.iter().any(|range| range.first <= id && id <= range.last)
    }
}

impl<T: Into<IdRange>> FromIterator<T> for Ids {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut ids = Self::default();
        items.into_iter().for_each(|item| ids.push(item));
        ids
    }
}

impl fmt::Display for Ids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::words::joined(&self.0, ", "))
    }
}
