//! A file's content: one chunk, or a tree of spans over chunks.
//!
//! The content says where chunks end, and their hashes say where spans end. So an edit changes a chunk or two and one
//! span at each level above them, however it shifts the rest.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use fastcdc::v2020::StreamCDC;
use zzz_core::object::Hash;

use crate::object::{HEAD_BYTES, Kind, Lacking, MAX_CHUNK_BYTES, Object, Sink, Source};

const MIN_CHUNK_BYTES: usize = 4 << 10;
const USUAL_CHUNK_BYTES: usize = 16 << 10;
const SPAN_WIDTH: std::ops::RangeInclusive<usize> = 16..=512;
/// Within that width, a span ends with a hash whose first byte is a multiple of this.
const SPAN_ODDS: u8 = 32;
const MAX_LEVELS: usize = 16;
const KINDS: &[Kind] = &[Kind::Chunk, Kind::Span];

/// `content` is what the file at `path` holds.
pub fn pack(content: impl Read, path: &Path, sink: &mut dyn Sink) -> Result<Hash> {
    let mut tree = Tree { levels: vec![Vec::new()], sink };
    for chunk in StreamCDC::new(content, MIN_CHUNK_BYTES, USUAL_CHUNK_BYTES, MAX_CHUNK_BYTES) {
        let chunk = chunk.map_err(std::io::Error::from)?;
        let hash = tree.sink.keep_from(&Object::new(Kind::Chunk, &[], &chunk.data)?, path, chunk.offset)?;
        tree.add(0, hash, chunk.length as u64)?;
    }
    tree.finish(path)
}

struct Tree<'a> {
    /// The span that is open at each level, with the length of each thing in it.
    levels: Vec<Vec<(Hash, u64)>>,
    sink: &'a mut dyn Sink,
}

impl Tree<'_> {
    fn add(&mut self, level: usize, hash: Hash, length: u64) -> Result<()> {
        self.levels.resize(self.levels.len().max(level + 1), Vec::new());
        self.levels[level].push((hash, length));
        let width = self.levels[level].len();
        let is_end = width == *SPAN_WIDTH.end() || SPAN_WIDTH.contains(&width) && hash.0[0].is_multiple_of(SPAN_ODDS);
        if is_end { self.close(level) } else { Ok(()) }
    }

    fn close(&mut self, level: usize) -> Result<()> {
        let (hashes, lengths): (Vec<_>, Vec<u64>) = std::mem::take(&mut self.levels[level]).into_iter().unzip();
        let length: u64 = lengths.iter().sum();
        let span = self.sink.keep(&Object::new(Kind::Span, &hashes, &length.to_be_bytes())?)?;
        self.add(level + 1, span, length)
    }

    fn finish(mut self, path: &Path) -> Result<Hash> {
        let mut level = 0;
        loop {
            match (&self.levels[level][..], level + 1 == self.levels.len()) {
                ([], true) => return self.sink.keep_from(&Object::new(Kind::Chunk, &[], &[])?, path, 0),
                (&[(root, _)], true) => return Ok(root),
                ([], false) => {}
                _ => self.close(level)?,
            }
            level += 1;
        }
    }
}

/// As its root says. Nothing more than this is ever written for it.
pub fn length(source: &mut (impl Source + ?Sized), root: Hash) -> Result<u64> {
    match source.need(root, KINDS)? {
        chunk if chunk.kind() == Kind::Chunk => Ok(chunk.body().len() as u64),
        span => span.body().try_into().map(u64::from_be_bytes).map_err(|_| span.malformed()),
    }
}

pub fn unpack(source: &mut dyn Source, root: Hash, to: &mut impl Write) -> Result<()> {
    each_chunk(source, root, &mut |source, hash, _| Ok(to.write_all(source.need(hash, &[Kind::Chunk])?.body())?))
}

type Visit<'a, S> = dyn FnMut(&mut S, Hash, std::ops::Range<u64>) -> Result<()> + 'a;

/// In order, each with its place in the file.
pub fn each_chunk<S: Source + ?Sized>(source: &mut S, root: Hash, visit: &mut Visit<'_, S>) -> Result<()> {
    let total = length(source, root)?;
    let (mut unseen, mut offset) = (vec![(root, 0)], 0);
    while let Some((hash, level)) = unseen.pop() {
        let outline = source.outline(hash)?.ok_or(Lacking(hash))?;
        let end = offset + u64::from(outline.bytes) - HEAD_BYTES as u64;
        let is_sound = match outline.kind {
            Kind::Span => level < MAX_LEVELS && !outline.references.is_empty(),
            // Tiny chunks, met again and again, would make much work of a few bytes.
            Kind::Chunk => end <= total && (end - offset >= MIN_CHUNK_BYTES as u64 || unseen.is_empty()),
            _ => false,
        };
        ensure!(is_sound, "the file {root} is malformed at {hash}");
        if outline.kind == Kind::Chunk {
            visit(source, hash, offset..end)?;
            offset = end;
        }
        unseen.extend(outline.references.iter().rev().map(|&inner| (inner, level + 1)));
    }
    ensure!(offset == total, "the file {root} is shorter than it says");
    Ok(())
}
