//! What has happened: the trace, logs and sums.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zzz_core::id::JobId;
use zzz_core::name::{Name, Tag};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trace {
    /// The first entries after this number. Without it, the latest.
    pub after: Option<u64>,
    /// The latest entries before this number, and not the first after the other.
    pub before: Option<u64>,
    pub job: Option<JobId>,
    /// In place of `job`: a service, or a supervisor with all that is under it.
    pub service: Option<Name>,
    /// Up to 1,000, which is the default.
    pub limit: Option<u64>,
    /// Do not answer until there is an entry.
    pub wait: bool,
    /// Answer, or end a stream, after this long in any case.
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    /// The path of one of a job's steps. A `seq` or a `par` has no log of its own.
    pub step: Option<String>,
    /// Skip this many bytes.
    pub after: Option<u64>,
    /// Without `after`, start this many bytes from the end.
    pub last_bytes: Option<u64>,
    /// Do not answer until there is output, or the job has ended.
    pub wait: bool,
    /// Answer, or end a stream, after this long in any case.
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Activity {
    pub span: Span,
    pub queue: Option<Name>,
}

/// The last hour by minutes, day by hours, week by three hours, or month by days.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Span {
    Hour,
    #[default]
    Day,
    Week,
    Month,
}

zzz_core::spelt!(Span { Hour => "hour", Day => "day", Week => "week", Month => "month" });

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "StatsQuery")]
pub struct Stats {
    pub by: Grouping,
    pub queue: Option<Name>,
    pub name: Option<Name>,
    pub label: Option<Tag>,
    /// Only today, and the days before it up to this many in all.
    pub days: Option<NonZeroU16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Grouping {
    #[default]
    Queue,
    Name,
    Label,
    Day,
}

zzz_core::spelt!(Grouping { Queue => "queue", Name => "name", Label => "label", Day => "day" });
