//! Writing the log. It never fails and never holds a job up: what the disk will not take is counted as lost.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Entry, Origin, Stream, pack, segment_paths, segments};
use crate::protocol::wall_micros;
use crate::sys;

const TAIL_SEGMENTS: u64 = 4;
/// Output that follows sooner than this, on the same stream, shares an index entry.
const TIME_GRAIN_MICROS: u64 = 10_000;
/// An index may grow as large as its segment, or to this; then the segment counts as full.
const INDEX_ALLOWANCE: u64 = 64 << 10;

pub struct Writer {
    folder: PathBuf,
    attempt: u32,
    limit: u64,
    keeps_start: bool,
    /// Where the next byte belongs in the whole output. None until the first, so a silent job makes no files.
    position: Option<u64>,
    segment: Option<Segment>,
    given: u64,
    lost: u64,
}

struct Segment {
    data: File,
    index: File,
    length: u64,
    index_length: u64,
    capacity: u64,
    last: Option<Origin>,
}

impl Writer {
    pub fn new(folder: &Path, attempt: u32, limit: u64) -> Self {
        Self {
            folder: folder.into(),
            attempt,
            limit,
            keeps_start: true,
            position: None,
            segment: None,
            given: 0,
            lost: 0,
        }
    }

    /// Spends the whole limit on the end.
    pub fn rolling(folder: &Path, attempt: u32, limit: u64) -> Self {
        Self { keeps_start: false, ..Self::new(folder, attempt, limit) }
    }

    /// How many bytes this attempt has put out.
    pub fn given(&self) -> u64 {
        self.given
    }

    pub fn lost(&self) -> u64 {
        self.lost
    }

    pub fn write(&mut self, stream: Stream, mut bytes: &[u8]) {
        let origin = Origin { stream, attempt: self.attempt, at: wall_micros() };
        self.given += bytes.len() as u64;
        // To start from nothing would put these bytes in the place of an earlier attempt's.
        let Ok(mut position) = self.position.map_or_else(|| self.resume(), Ok) else {
            self.lost += bytes.len() as u64;
            return;
        };
        while !bytes.is_empty() {
            let written = match self.segment.as_mut().filter(|segment| segment.has_room()) {
                Some(segment) => segment.append(origin, bytes),
                None => {
                    // Make no segments that this same write would push out again.
                    let doomed = if position == 0 { 0 } else { bytes.len().saturating_sub(self.tail_bytes() as usize) };
                    bytes = &bytes[doomed..];
                    position += doomed as u64;
                    self.rotate(position, origin, bytes)
                }
            };
            let taken = written.unwrap_or_else(|_| {
                self.segment = None;
                self.lost += bytes.len() as u64;
                bytes.len()
            });
            bytes = &bytes[taken..];
            position += taken as u64;
        }
        self.position = Some(position);
    }

    pub fn sync(&self) -> io::Result<()> {
        self.files()?.into_iter().try_for_each(|path| File::open(path)?.sync_all())
    }

    /// None unless it has written to them.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let offsets = if self.position.is_some() { segments(&self.folder)? } else { Vec::new() };
        Ok(offsets
            .into_iter()
            .flat_map(|offset| segment_paths(&self.folder, offset))
            .filter(|it| it.exists())
            .collect())
    }

    fn tail_bytes(&self) -> u64 {
        (if self.keeps_start { self.limit / 2 } else { self.limit }) / TAIL_SEGMENTS * TAIL_SEGMENTS
    }

    fn open(&self, offset: u64) -> io::Result<Segment> {
        let [data, index] = segment_paths(&self.folder, offset)
            .map(|path| File::options().read(true).append(true).create(true).open(path));
        let (data, index) = (data?, index?);
        let is_start = offset == 0 && self.keeps_start;
        let capacity = if is_start { self.limit - self.tail_bytes() } else { self.tail_bytes() / TAIL_SEGMENTS };
        let (length, found) = (sys::length(&data)?, sys::length(&index)?);
        let mut index_length = found - found % Entry::BYTES;
        // A power cut can spare entries and take their bytes. They would claim the bytes that now come in their place.
        while let Some(last) = index_length.checked_sub(Entry::BYTES)
            && !Entry::starts_by(&index, last, length)?
        {
            index_length = last;
        }
        if index_length < found {
            index.set_len(index_length)?;
        }
        Ok(Segment { data, index, length, index_length, capacity, last: None })
    }

    /// Goes on where an earlier attempt left off.
    fn resume(&mut self) -> io::Result<u64> {
        let Some(offset) = segments(&self.folder)?.pop() else { return Ok(0) };
        // What cannot be unpacked, as on a full disk, stays as it is, and a new segment follows it.
        let _ = pack::unpack(&self.folder);
        let is_plain = segment_paths(&self.folder, offset)[0].exists();
        self.segment = is_plain.then(|| self.open(offset).ok()).flatten();
        Ok(offset + pack::length(&self.folder, offset)?)
    }

    /// Old output goes only once the new is written, so that a full disk does not empty the log.
    fn rotate(&mut self, offset: u64, origin: Origin, bytes: &[u8]) -> io::Result<usize> {
        let written = self.open(offset).and_then(|segment| self.segment.insert(segment).append(origin, bytes));
        let unwanted = match written {
            Err(_) => vec![offset],
            Ok(_) if offset == 0 => Vec::new(),
            Ok(_) => {
                let newest_first = segments(&self.folder).unwrap_or_default().into_iter().rev();
                newest_first.skip(TAIL_SEGMENTS as usize).filter(|&older| older > 0 || !self.keeps_start).collect()
            }
        };
        for path in unwanted.into_iter().flat_map(|offset| segment_paths(&self.folder, offset)) {
            let _ = fs::remove_file(path);
        }
        written
    }
}

impl Segment {
    fn has_room(&self) -> bool {
        self.length < self.capacity && self.index_length < self.capacity.max(INDEX_ALLOWANCE)
    }

    /// The entry goes first, so that a reader never finds bytes whose origin is still to come.
    fn append(&mut self, origin: Origin, bytes: &[u8]) -> io::Result<usize> {
        let continues = |last: Origin| last.stream == origin.stream && origin.at.abs_diff(last.at) < TIME_GRAIN_MICROS;
        if !self.last.is_some_and(continues) {
            self.index.write_all(Entry { offset: self.length, origin }.encode().as_flattened())?;
            self.index_length += Entry::BYTES;
            self.last = Some(origin);
        }
        let room = self.capacity.saturating_sub(self.length).max(1);
        let written = self.data.write(&bytes[..room.min(bytes.len() as u64) as usize])?;
        self.length += written as u64;
        if written == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(written) }
    }
}
