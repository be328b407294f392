//! What a release has promised to keep: all that it has stored, and all that programs may have been written against.
//!
//! `tests/releases/` has the pins. With `ZZZ_TEST_PIN=1` these tests write them anew, but never over what a release has stored.

mod interface;
mod stored;

use std::path::{Path, PathBuf};

fn pins() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases")
}

fn is_pinning() -> bool {
    std::env::var_os("ZZZ_TEST_PIN").is_some()
}
