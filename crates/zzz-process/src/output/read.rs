//! Reading the log, also while it is written and rotated.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{Entry, Origin, Stream, pack, segment_paths, segments};

/// For bytes whose index entry a power cut took.
const UNKNOWN: Origin = Origin { stream: Stream::Stdout, attempt: 0, at: 0 };

#[derive(Debug)]
pub enum Piece<'a> {
    Output(Origin, &'a [u8]),
    /// This many bytes were not kept.
    Cut(u64),
}

/// Remembers how far it has got, so that reading again follows the log.
pub struct Reader {
    folder: PathBuf,
    /// In the whole output.
    position: u64,
    segment: u64,
    /// How many bytes of that segment's index are behind us.
    indexed: u64,
    origin: Origin,
}

type Sink<'a> = dyn FnMut(Piece<'_>) -> io::Result<()> + 'a;

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), position: 0, segment: 0, indexed: 0, origin: UNKNOWN }
    }

    /// Starts at this offset in the whole output.
    pub fn at(position: u64, folder: &Path) -> io::Result<Self> {
        let segment = segments(folder)?.into_iter().rfind(|&offset| offset <= position).unwrap_or(0);
        let index = File::open(&segment_paths(folder, segment)[1]);
        let indexed = index.map_or(Ok(0), |index| place_in(&index, position - segment))?;
        Ok(Self { position, segment, indexed, ..Self::new(folder) })
    }

    /// Starts this many lines from the end. With none, that is the very end.
    pub fn at_last(lines: u64, folder: &Path) -> io::Result<Self> {
        let (mut left, mut buffer, mut is_end) = (lines, vec![0; 64 << 10], true);
        for segment in segments(folder)?.into_iter().rev() {
            let Some(data) = pack::open(folder, segment, 0)? else { break };
            let mut unread = data.metadata()?.len();
            while unread > 0 {
                let from = unread.saturating_sub(buffer.len() as u64);
                let chunk = &mut buffer[..(unread - from) as usize];
                data.read_exact_at(chunk, from)?;
                for (at, &byte) in chunk.iter().enumerate().rev() {
                    // The last byte ends the last line, whether or not it is a newline.
                    left -= u64::from(!std::mem::take(&mut is_end) && byte == b'\n');
                    if left == 0 {
                        return Ok(Self { position: segment + from + at as u64 + 1, segment, ..Self::new(folder) });
                    }
                }
                unread = from;
            }
        }
        Ok(Self::new(folder))
    }

    /// Passes on all that is new, and says whether there was any.
    pub fn read(&mut self, sink: &mut Sink<'_>) -> io::Result<bool> {
        let before = self.position;
        loop {
            // A segment is whole before the next exists, so look for the next first.
            let next = self.next_segment()?;
            self.read_segment(sink)?;
            let Some(next) = next else { return Ok(self.position > before) };
            // A listing can miss a file that is made while it runs; a second one cannot miss that same file.
            (self.segment, self.indexed) = (self.next_segment()?.unwrap_or(next), 0);
        }
    }

    fn next_segment(&self) -> io::Result<Option<u64>> {
        Ok(segments(&self.folder)?.into_iter().find(|&offset| offset > self.segment))
    }

    fn read_segment(&mut self, sink: &mut Sink<'_>) -> io::Result<()> {
        let known = self.position.saturating_sub(self.segment);
        let Some(data) = pack::open(&self.folder, self.segment, known)? else { return Ok(()) };
        let index = File::open(&segment_paths(&self.folder, self.segment)[1]);
        let length = data.metadata()?.len();
        if self.position < self.segment && length > 0 {
            sink(Piece::Cut(self.segment - self.position))?;
            self.position = self.segment;
        }
        let mut buffer = vec![0; 64 << 10];
        if let Ok(mut index) = index {
            index.seek(SeekFrom::Start(self.indexed))?;
            let mut index = BufReader::new(index);
            let mut words = [[0; 8]; 3];
            while index.read_exact(words.as_flattened_mut()).is_ok() {
                match Entry::decode(words) {
                    Some(entry) if entry.offset <= length => {
                        self.copy(&data, entry.offset, &mut buffer, sink)?;
                        self.origin = entry.origin;
                    }
                    // It tells of bytes newer than `length`, which the next read will find.
                    Some(entry) if entry.offset <= data.metadata()?.len() => break,
                    // It tells of bytes that a power cut took.
                    _ => {}
                }
                self.indexed += Entry::BYTES;
            }
        }
        self.copy(&data, length, &mut buffer, sink)
    }

    fn copy(&mut self, data: &File, until: u64, buffer: &mut [u8], sink: &mut Sink<'_>) -> io::Result<()> {
        while let Some(from) = self.position.checked_sub(self.segment).filter(|&from| from < until) {
            let wanted = (until - from).min(buffer.len() as u64) as usize;
            data.read_exact_at(&mut buffer[..wanted], from)?;
            sink(Piece::Output(self.origin, &buffer[..wanted]))?;
            self.position += wanted as u64;
        }
        Ok(())
    }
}

/// Where in its index to start reading for this offset in a segment. An entry that does not read only makes that earlier.
fn place_in(index: &File, offset: u64) -> io::Result<u64> {
    let (mut low, mut high) = (0, index.metadata()?.len() / Entry::BYTES);
    while high - low > 1 {
        let middle = low.midpoint(high);
        match Entry::starts_by(index, middle * Entry::BYTES, offset)? {
            true => low = middle,
            false => high = middle,
        }
    }
    Ok(low * Entry::BYTES)
}
