//! Telling children apart, and one run of a child from the next.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a child until it is removed, or its tree is [redeclared](crate::Event::Redeclare). It is never given to another.
///
/// Ids count up from the root's 0 in the order of declaration, with each supervisor before its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(pub u64);

impl Id {
    /// The supervisor at the top.
    pub const ROOT: Self = Self(0);
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One run of a child. A report about any but its current one is stale, and changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Incarnation {
    /// Which child.
    pub id: Id,
    /// How many times it has been started.
    pub generation: u64,
}
