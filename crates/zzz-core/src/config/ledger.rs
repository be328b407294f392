//! The `ledger` setting, which makes a home a node of a cluster.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use zzz_sexp::Sexp;

use crate::language::Problem;
use crate::language::form::{duration, flag, parsed, several, word};
use crate::name::{Name, Tag};

pub const OPTIONS: [&str; 4] = ["node", "lease", "tags", "client"];
const LEASES: RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_secs(24 * 60 * 60);
const MAX_TAGS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedLedger {
    pub url: String,
    /// The machine's name, if none.
    pub node: Option<Name>,
    pub lease: Duration,
    pub tags: BTreeSet<Tag>,
    pub is_client: bool,
}

impl SharedLedger {
    pub fn at(url: String) -> Self {
        Self { url, node: None, lease: Duration::from_secs(30), tags: BTreeSet::new(), is_client: false }
    }

    pub(super) fn read(head: &Sexp, arguments: &[&Sexp]) -> Result<Self, Problem> {
        match arguments {
            [url] => word(url).map(|url| Self::at(url.trim().into())),
            _ => Err(Problem::at(head, r#"expected one URL, as in (ledger "postgres://zzz@db/zzz")"#)),
        }
    }

    /// None if there is no such option.
    pub(super) fn set(&mut self, option: &str, value: &Sexp) -> Option<Result<(), Problem>> {
        let tags = || several(value, MAX_TAGS)?.iter().map(parsed).collect::<Result<_, _>>();
        Some(match option {
            "node" => parsed(value).map(|name| self.node = Some(name)),
            "lease" => lease(value).map(|lease| self.lease = lease),
            "tags" => tags().map(|tags| self.tags = tags),
            "client" => flag(value).map(|is_client| self.is_client = is_client),
            _ => return None,
        })
    }
}

fn lease(value: &Sexp) -> Result<Duration, Problem> {
    let lease = Some(duration(value)?).filter(|lease| LEASES.contains(lease));
    lease.ok_or_else(|| Problem::at(value, "a lease is from 2 seconds to 1 day"))
}
