//! Following references: to all that an object leads to, or to what is missing of that.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use zzz_core::object::Hash;
use zzz_core::words::grouped;

use crate::object::{Kind, Lacking, Source};

/// For one job. A walk holds the name of each in memory.
pub const MAX_OBJECTS: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    pub hash: Hash,
    pub kind: Kind,
    pub bytes: u32,
}

/// It can go on once what it has missed has been supplied.
pub struct Walk {
    root: Hash,
    unseen: Vec<Hash>,
    met: HashSet<Hash>,
}

impl Walk {
    pub fn from(root: Hash) -> Self {
        Self { root, unseen: vec![root], met: [root].into() }
    }

    /// Visits each object that is there once, before those that it refers to. Gives up to `limit` of those that are not.
    pub fn go_on(&mut self, source: &mut dyn Source, limit: usize, mut visit: impl FnMut(Item)) -> Result<Vec<Hash>> {
        let mut missing = Vec::new();
        while missing.len() < limit
            && let Some(hash) = self.unseen.pop()
        {
            let Some(outline) = source.outline(hash)? else {
                missing.push(hash);
                continue;
            };
            visit(Item { hash, kind: outline.kind, bytes: outline.bytes });
            let new: Vec<_> = outline.references.into_iter().filter(|&it| self.met.insert(it)).collect();
            self.unseen.extend(new.iter().rev());
            let (root, most) = (self.root, MAX_OBJECTS as u64);
            ensure!(self.met.len() <= MAX_OBJECTS, "{root} leads past the limit of {} objects", grouped(most));
        }
        self.unseen.extend(missing.iter().rev());
        Ok(missing)
    }
}

/// The root comes first.
pub fn closure(source: &mut dyn Source, root: Hash) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    match Walk::from(root).go_on(source, 1, |item| items.push(item))?.pop() {
        Some(missing) => Err(Lacking(missing).into()),
        None => Ok(items),
    }
}

/// What lies behind these cannot be known until they have come.
pub fn missing(source: &mut dyn Source, root: Hash) -> Result<Vec<Hash>> {
    Walk::from(root).go_on(source, usize::MAX, drop)
}
