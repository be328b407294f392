//! The public API of this crate and of `zzz-process` is kept for good, so each is compared with a list.
//!
//! `ZZZ_TEST_PIN=1` rewrites the lists. Lines may be added to them; to change or drop one breaks somebody's program.

#![allow(clippy::unwrap_used)]

mod listing;
mod markers;
mod sources;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

fn check(name: &str) {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let file = here.join(format!("tests/data/api-{name}.txt"));
    let listed = listing::of(&sources::Crate::read(&here.with_file_name(name)));
    if env::var_os("ZZZ_TEST_PIN").is_some_and(|value| value == "1") {
        fs::write(&file, listed.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
    let pinned: BTreeSet<_> = fs::read_to_string(&file).unwrap().lines().map(String::from).collect();
    let gone = pinned.difference(&listed).map(|line| format!("gone or changed: {line}\n"));
    let new = listed.difference(&pinned).map(|line| format!("not yet pinned:  {line}\n"));
    let differences: String = gone.chain(new).collect();
    assert!(differences.is_empty(), "{name}:\n{differences}Bring back what has gone. ZZZ_TEST_PIN=1 pins what is new.");
}

#[test]
fn zzz_supervisor_has_its_pinned_api() {
    check("zzz-supervisor");
}

#[test]
fn zzz_process_has_its_pinned_api() {
    check("zzz-process");
}
