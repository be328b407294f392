//! The one encoding of objects. An object's name is the BLAKE3 hash of all of it:
//!
//! ```text
//! "zzz"  format:u8  kind:u8  count:u32be  count × 32 bytes, the names that it refers to  body
//! ```
//!
//! The references come first and are alike for every kind, so what carries objects needs to know no more than this.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use zzz_core::object::Hash;
use zzz_core::units::Size;
use zzz_core::words::spelt;

pub const FORMAT: u8 = 1;
pub const MAX_OBJECT_BYTES: usize = 32 << 20;
pub const MAX_CHUNK_BYTES: usize = 64 << 10;
pub const HEAD_BYTES: usize = 9;
const MAGIC: &[u8] = b"zzz";

/// These numbers are in every object, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Chunk = 1,
    Span = 2,
    Folder = 3,
    Text = 4,
    Definition = 5,
    Parcel = 6,
    Model = 7,
}

spelt!(Kind {
    Chunk => "chunk",
    Span => "span",
    Folder => "folder",
    Text => "text",
    Definition => "definition",
    Parcel => "parcel",
    Model => "model",
});

/// Well formed, within the limits, and with its true hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    hash: Hash,
    kind: Kind,
    body_start: usize,
    bytes: Vec<u8>,
}

impl Object {
    pub fn new(kind: Kind, references: &[Hash], body: &[u8]) -> Result<Self> {
        let count = u32::try_from(references.len())?.to_be_bytes();
        let mut bytes = [MAGIC, &[FORMAT, kind as u8], &count].concat();
        bytes.extend(references.iter().flat_map(|hash| hash.0));
        bytes.extend_from_slice(body);
        Self::parse(Hash(blake3::hash(&bytes).into()), bytes)
    }

    /// For bytes that are said to have this hash.
    pub fn checked(hash: Hash, bytes: Vec<u8>) -> Result<Self> {
        ensure!(blake3::hash(&bytes) == hash.0, "the object {hash} does not match its hash");
        Self::parse(hash, bytes)
    }

    fn parse(hash: Hash, bytes: Vec<u8>) -> Result<Self> {
        let Some(&[format, kind, a, b, c, d]) = bytes.strip_prefix(MAGIC).and_then(<[_]>::first_chunk) else {
            bail!("{hash} is not an object of zzz's");
        };
        let Some(&kind) = Kind::ALL.iter().find(|&&known| format == FORMAT && known as u8 == kind) else {
            bail!("the object {hash} is of kind {kind} in format {format}, which this zzz does not know; upgrade zzz");
        };
        let (count, is_chunk) = (u32::from_be_bytes([a, b, c, d]) as usize, kind == Kind::Chunk);
        let limit = if is_chunk { MAX_CHUNK_BYTES } else { MAX_OBJECT_BYTES - HEAD_BYTES };
        let length = bytes.len() - HEAD_BYTES;
        ensure!(length <= limit, "the {kind} {hash} is over the limit of {}", Size(limit as u64));
        ensure!(count <= length / 32 && !(is_chunk && count > 0), "the {kind} {hash} is malformed");
        Ok(Self { hash, kind, body_start: HEAD_BYTES + count * 32, bytes })
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn references(&self) -> Vec<Hash> {
        self.bytes[HEAD_BYTES..self.body_start].as_chunks().0.iter().copied().map(Hash).collect()
    }

    pub fn body(&self) -> &[u8] {
        &self.bytes[self.body_start..]
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn outline(&self) -> Outline {
        Outline { kind: self.kind, bytes: self.bytes.len() as u32, references: self.references() }
    }

    pub fn malformed(&self) -> anyhow::Error {
        anyhow::anyhow!("the {} {} is malformed", self.kind, self.hash)
    }
}

/// All of an object that a walk needs.
pub struct Outline {
    pub kind: Kind,
    pub bytes: u32,
    pub references: Vec<Hash>,
}

#[derive(Debug, thiserror::Error)]
#[error("the object {0} is missing, or what it was made from has changed")]
pub struct Lacking(pub Hash);

pub trait Source {
    fn get(&mut self, hash: Hash) -> Result<Option<Object>>;

    /// It may be too hopeful about a chunk that it has not read.
    fn outline(&mut self, hash: Hash) -> Result<Option<Outline>> {
        Ok(self.get(hash)?.map(|object| object.outline()))
    }

    /// Fails with [`Lacking`] if it is not there.
    fn need_any(&mut self, hash: Hash) -> Result<Object> {
        Ok(self.get(hash)?.ok_or(Lacking(hash))?)
    }

    /// Likewise, and it must be of one of these `kinds`.
    fn need(&mut self, hash: Hash, kinds: &[Kind]) -> Result<Object> {
        let object = self.need_any(hash)?;
        ensure!(kinds.contains(&object.kind), "the {} {hash} stands where a {} should", object.kind, kinds[0]);
        Ok(object)
    }
}

pub trait Sink {
    /// One that is there already stays as it is.
    fn keep(&mut self, object: &Object) -> Result<Hash>;

    /// For a chunk that can be read again from this place in a file.
    fn keep_from(&mut self, chunk: &Object, _file: &Path, _offset: u64) -> Result<Hash> {
        self.keep(chunk)
    }
}

pub type InMemory = HashMap<Hash, Object>;

impl Source for InMemory {
    fn get(&mut self, hash: Hash) -> Result<Option<Object>> {
        Ok(HashMap::get(self, &hash).cloned())
    }
}

impl Sink for InMemory {
    fn keep(&mut self, object: &Object) -> Result<Hash> {
        Ok(self.entry(object.hash).or_insert_with(|| object.clone()).hash)
    }
}
