//! A table by id in which neighbours stay together.
//!
//! Ids are given out in order, so the busy ones are mostly close. Scattered evenly over a large table, each new child
//! would miss the cache.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use crate::identity::Id;

pub type IdMap<T> = HashMap<Id, T, BuildHasherDefault<InRuns>>;

/// So many ids in a row get buckets in a row.
const RUN: u64 = 16;
/// 2⁶⁴ over the golden ratio, whose multiples spread well.
const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Default)]
pub struct InRuns(u64);

impl Hasher for InRuns {
    fn write_u64(&mut self, id: u64) {
        // The table chooses a bucket by the low bits, and tells its neighbours apart by the top ones.
        let bucket = (id / RUN).wrapping_mul(SPREAD).wrapping_mul(RUN) + id % RUN;
        self.0 = (id.wrapping_mul(SPREAD) & !(u64::MAX >> 8)) | (bucket & (u64::MAX >> 8));
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("an id is one number");
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
