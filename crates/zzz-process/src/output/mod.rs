//! A job's output log: both streams, byte for byte, in order of arrival, and bounded.
//!
//! `output.log` holds the start. Past half the limit, the rest goes to `output.OFFSET.log` segments, of which the
//! last few are kept. Each is named for its offset in the whole output, so what was cut is the gap between two
//! segments. A service's start is of no special interest, so its first segment goes like any other.
//!
//! Beside each segment, an index says which stream and attempt wrote each stretch, and when.

mod pack;
mod read;
mod write;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub use pack::pack;
pub use read::{Piece, Reader};
pub(crate) use write::Writer;

/// A job can name its files as it likes. No file's length, added to this, overflows.
const MAX_OFFSET: u64 = i64::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Stream {
    Stdout = 1,
    Stderr = 2,
}

/// Where a stretch of output came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub stream: Stream,
    pub attempt: u32,
    /// Microseconds since 1970.
    pub at: i64,
}

/// From `offset` in its segment, up to the next entry.
#[derive(Clone, Copy)]
struct Entry {
    offset: u64,
    origin: Origin,
}

impl Entry {
    const BYTES: u64 = 24;

    /// Three little-endian words: the offset, the time, and the attempt above the stream.
    fn encode(self) -> [[u8; 8]; 3] {
        let Origin { stream, attempt, at } = self.origin;
        [self.offset, at as u64, u64::from(attempt) << 8 | stream as u64].map(u64::to_le_bytes)
    }

    /// None for the zeros that a power cut can leave.
    fn decode(words: [[u8; 8]; 3]) -> Option<Self> {
        let [offset, at, source] = words.map(u64::from_le_bytes);
        let stream = [Stream::Stdout, Stream::Stderr].into_iter().find(|&stream| stream as u8 == source as u8)?;
        Some(Self { offset, origin: Origin { stream, attempt: (source >> 8) as u32, at: at as i64 } })
    }

    /// Whether the entry at this place in `index` reads, and starts no later than `offset`.
    fn starts_by(index: &File, place: u64, offset: u64) -> io::Result<bool> {
        let mut words = [[0; 8]; 3];
        index.read_exact_at(words.as_flattened_mut(), place)?;
        Ok(Self::decode(words).is_some_and(|entry| entry.offset <= offset))
    }
}

/// The data and the index of the segment that starts at `offset`.
fn segment_paths(folder: &Path, offset: u64) -> [PathBuf; 2] {
    ["log", "index"].map(|kind| match offset {
        0 => folder.join(format!("output.{kind}")),
        _ => folder.join(format!("output.{offset}.{kind}")),
    })
}

/// Whether anything has been written.
pub fn exists(folder: &Path) -> bool {
    pack::length(folder, 0).is_ok_and(|length| length > 0)
}

/// How much has been written, with what has been cut.
pub fn length(folder: &Path) -> u64 {
    let last = segments(folder).unwrap_or_default().pop();
    last.map_or(0, |offset| offset + pack::length(folder, offset).unwrap_or(0))
}

/// The offsets of the segments in `folder`, ascending.
fn segments(folder: &Path) -> io::Result<Vec<u64>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let offset =
        |entry: fs::DirEntry| match entry.file_name().to_str()?.trim_end_matches(".gz").strip_prefix("output.")? {
            "log" => Some(0),
            rest => rest.strip_suffix(".log")?.parse().ok().filter(|&offset| offset <= MAX_OFFSET),
        };
    let mut offsets: Vec<_> = entries.flatten().filter_map(offset).collect();
    offsets.sort_unstable();
    offsets.dedup();
    Ok(offsets)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each byte with its stream and attempt, and `None` for each byte that was cut.
    fn follow(reader: &mut Reader, seen: &mut Vec<Option<(u8, Stream, u32)>>) {
        let mut keep = |piece: Piece<'_>| {
            match piece {
                Piece::Output(from, bytes) => seen.extend(bytes.iter().map(|&b| Some((b, from.stream, from.attempt)))),
                Piece::Cut(bytes) => seen.extend((0..bytes).map(|_| None)),
            }
            Ok(())
        };
        reader.read(&mut keep).unwrap();
    }

    #[test]
    fn entries_whose_bytes_were_lost_do_not_claim_those_of_the_next_attempt() {
        let (folder, mut seen) = (tempfile::tempdir().unwrap(), Vec::new());
        let mut first = Writer::new(folder.path(), 1, 1024);
        first.write(Stream::Stdout, b"ab");
        first.write(Stream::Stderr, b"c");
        fs::write(folder.path().join("output.log"), "a").unwrap();
        Writer::new(folder.path(), 2, 1024).write(Stream::Stdout, b"xy");
        follow(&mut Reader::new(folder.path()), &mut seen);
        assert_eq!(
            seen,
            [(b'a', 1), (b'x', 2), (b'y', 2)].map(|(byte, attempt)| Some((byte, Stream::Stdout, attempt)))
        );
    }

    #[test]
    fn a_file_named_for_an_offset_that_no_log_reaches_is_no_segment() {
        let (folder, mut seen) = (tempfile::tempdir().unwrap(), Vec::new());
        fs::write(folder.path().join("output.log"), "start").unwrap();
        fs::write(folder.path().join(format!("output.{}.log", u64::MAX)), "end").unwrap();
        assert_eq!(length(folder.path()), 5);
        follow(&mut Reader::new(folder.path()), &mut seen);
        assert_eq!(seen.len(), 5);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_log_keeps_its_start_and_end_within_the_limit(
            limit in 1024..4000_u64,
            start in any::<prop::sample::Index>(),
            writes in prop::collection::vec((prop_oneof![4 => 1..300_usize, 1 => 1..5000_usize], any::<[bool; 3]>()), 0..25),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let (mut written, mut followed, mut kept) = (Vec::new(), Vec::new(), Vec::new());
            let mut follower = Reader::new(folder.path());
            let mut attempt = 1;
            let mut writer = Writer::new(folder.path(), attempt, limit);
            for (length, [to_stderr, new_attempt, look]) in writes {
                if new_attempt {
                    attempt += 1;
                    writer = Writer::new(folder.path(), attempt, limit);
                }
                let stream = if to_stderr { Stream::Stderr } else { Stream::Stdout };
                let bytes: Vec<u8> = (written.len()..).take(length).map(|at| (at % 251) as u8).collect();
                writer.write(stream, &bytes);
                written.extend(bytes.iter().map(|&byte| (byte, stream, attempt)));
                if look {
                    follow(&mut follower, &mut followed);
                }
            }
            follow(&mut follower, &mut followed);
            follow(&mut Reader::new(folder.path()), &mut kept);
            let (start, mut rest) = (start.index(kept.len() + 1), Vec::new());
            follow(&mut Reader::at(start as u64, folder.path()).unwrap(), &mut rest);
            prop_assert_eq!(&rest[..], &kept[start..]);

            for seen in [&followed, &kept] {
                prop_assert_eq!(seen.len(), written.len());
                prop_assert!(seen.iter().zip(&written).all(|(seen, true_byte)| seen.is_none_or(|seen| seen == *true_byte)));
            }
            let limit = limit as usize;
            prop_assert!(kept.iter().flatten().count() <= limit);
            prop_assert!(kept.iter().take(limit / 2).chain(kept.iter().rev().take(limit / 4)).all(Option::is_some));
            prop_assert!(written.len() > limit || kept.iter().all(Option::is_some));
        }
    }
}
