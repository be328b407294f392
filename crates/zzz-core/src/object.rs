//! Persistent objects: immutable, and stored once under the hash of their bytes.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Hash(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

/// Bytes together with their true hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    hash: Hash,
    bytes: Vec<u8>,
}

impl Object {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { hash: Hash(blake3::hash(&bytes).into()), bytes }
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
