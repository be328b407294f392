//! The checksums of a series: those that rsync has worked out anyway, as it copied.
//!
//! Each line is `NUMBER SUM SIZE TIME PATH`, with the number of the snapshot that it was copied for.

use std::collections::{HashMap, HashSet};

pub struct Sums<'a> {
    by_version: HashMap<&'a str, Vec<&'a str>>,
    all: HashSet<&'a str>,
}

struct Line<'a> {
    number: u64,
    sum: &'a str,
    of: &'a str,
}

fn read(line: &str) -> Option<Line<'_>> {
    let mut words = line.splitn(3, ' ');
    Some(Line { number: words.next()?.parse().ok()?, sum: words.next()?, of: words.next()? })
}

pub fn path(of: &str) -> &str {
    of.splitn(3, ' ').nth(2).unwrap_or(of)
}

impl<'a> Sums<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut by_version = HashMap::<_, Vec<_>>::new();
        text.lines().filter_map(read).for_each(|line| by_version.entry(line.of).or_default().push(line.sum));
        Self { all: by_version.values().flatten().copied().collect(), by_version }
    }

    pub fn has(&self, of: &str) -> bool {
        self.by_version.contains_key(of)
    }

    /// A file that has several names is copied under only one of them, so one that is unknown goes by its content alone.
    pub fn vouch_for(&self, sum: &str, of: &str) -> bool {
        self.by_version.get(of).map_or_else(|| self.all.contains(sum), |sums| sums.contains(&sum))
    }
}

/// Without the versions that had been replaced by the time of snapshot `oldest`.
pub fn thinned(text: &str, oldest: u64) -> String {
    let early = text.lines().filter_map(read).filter(|line| line.number <= oldest);
    let latest: HashMap<_, _> = early.map(|line| (path(line.of), line.number)).collect();
    let is_needed =
        |line: &&str| read(line).is_some_and(|it| latest.get(path(it.of)).is_none_or(|&number| it.number >= number));
    text.lines().filter(is_needed).flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn thinning_keeps_what_any_remaining_snapshot_holds() {
        let text = "1 s 1 t a\n1 s 1 t b c\n\n2 s 2 t a\ntorn\n4 s 3 t a\n4 s 2 t b c\n";
        assert_eq!(super::thinned(text, 3), "1 s 1 t b c\n2 s 2 t a\n4 s 3 t a\n4 s 2 t b c\n");
    }
}
