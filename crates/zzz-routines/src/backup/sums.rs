//! The checksums of a series: those that rsync has worked out anyway, as it copied.
//!
//! Each line is `NUMBER SUM SIZE TIME PATH`, with the number of the snapshot that it was copied for.

use std::collections::{HashMap, HashSet};

pub struct Sums<'a> {
    by_version: HashMap<&'a str, Vec<&'a str>>,
    /// Each sum with its stamp.
    all: HashSet<(&'a str, &'a str)>,
}

struct Line<'a> {
    number: u64,
    sum: &'a str,
    of: &'a str,
}

pub fn line(number: u64, sum: &str, of: &str) -> String {
    format!("{number} {sum} {of}\n")
}

fn read(line: &str) -> Option<Line<'_>> {
    let mut words = line.splitn(3, ' ');
    Some(Line { number: words.next()?.parse().ok()?, sum: words.next()?, of: words.next()? })
}

pub fn path(of: &str) -> &str {
    of.splitn(3, ' ').nth(2).unwrap_or(of)
}

/// Its time, which all its names share. Its size is as it was listed, and it may have grown before it was read.
pub fn stamp(of: &str) -> &str {
    of.split(' ').nth(1).unwrap_or(of)
}

impl<'a> Sums<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut by_version = HashMap::<_, Vec<_>>::new();
        text.lines().filter_map(read).for_each(|line| by_version.entry(line.of).or_default().push(line.sum));
        Self { all: text.lines().filter_map(read).map(|line| (line.sum, stamp(line.of))).collect(), by_version }
    }

    pub fn has(&self, of: &str) -> bool {
        self.by_version.contains_key(of)
    }

    /// A file that has several names is copied under only one of them, and one that has grown under another size.
    /// So one that is unknown goes by its stamp.
    pub fn vouch_for(&self, sum: &str, of: &str) -> bool {
        self.by_version.get(of).map_or_else(|| self.all.contains(&(sum, stamp(of))), |sums| sums.contains(&sum))
    }
}

/// Only what was copied after snapshot `oldest`, or has one of the stamps that are `held` in that.
pub fn thinned(text: &str, oldest: u64, held: &HashSet<String>) -> String {
    let is_needed = |line: &&str| read(line).is_some_and(|it| it.number > oldest || held.contains(stamp(it.of)));
    text.lines().filter(is_needed).flat_map(|line| [line, "\n"]).collect()
}
