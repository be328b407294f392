//! The parts of shipping that need no daemon.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

mod encoding;
mod graphs;
mod limits;
mod simulation;

use std::path::Path;

use zzz_core::object::Hash;
use zzz_sexp::Sexp;
use zzz_ship::blob;
use zzz_ship::object::InMemory;

fn read(text: &str) -> Sexp {
    let (mut forms, errors) = zzz_sexp::read(text.as_bytes());
    assert_eq!(errors, []);
    forms.remove(0)
}

/// The same on every machine, and for good.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_be_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn pack(content: &[u8], objects: &mut InMemory) -> Hash {
    blob::pack(content, Path::new(""), objects).unwrap()
}

fn unpack(root: Hash, objects: &mut InMemory) -> anyhow::Result<Vec<u8>> {
    let mut content = Vec::new();
    blob::unpack(objects, root, &mut content).map(|()| content)
}
