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

impl std::str::FromStr for Hash {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        blake3::Hash::from_hex(text).map(|hash| Self(hash.into())).map_err(|_| "expected 64 hexadecimal digits".into())
    }
}

/// Bytes together with their true hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    hash: Hash,
    bytes: Vec<u8>,
    /// The attachments that it refers to, which last as long as it does.
    pub files: Vec<Hash>,
}

impl Object {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { hash: Hash(blake3::hash(&bytes).into()), bytes, files: Vec::new() }
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
