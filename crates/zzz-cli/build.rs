//! Tunes the linking of a release build. One without this does the same, a little slower.
//!
//! The functions that everyday use runs are put side by side, since Linux maps code in 64 KiB at a time. Scattered, they
//! would bring nearly all the rest into the daemon's memory. `scripts/order-code` writes their list.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const HOT: &str = include_str!("hot-code.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-code.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    // mold and gold do not read such a script.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") != "release" || variable("TARGET") != "x86_64-unknown-linux-gnu" || has_own_linker {
        return Ok(());
    }
    // The hash that ends a name changes with the compiler and the dependencies, so its namesakes come next.
    let stems: BTreeSet<_> =
        HOT.lines().filter_map(|name| Some(format!("{}17h*", name.rsplit_once("17h")?.0))).collect();
    let sections: String = HOT.lines().chain(stems.iter().map(String::as_str)).map(|it| format!("*({it})\n")).collect();
    let script = PathBuf::from(variable("OUT_DIR")).join("hot-code.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    // The unwinder, so that each start has one shared library less to load.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    // Each start then reads 10 KB of relocations, and not half a megabyte.
    if variable("HOST") == variable("TARGET") && glibc_minor().is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

fn glibc_minor() -> Option<u32> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&said).ok()?.strip_prefix("glibc 2.")?.split(['.', '\n']).next()?.parse().ok()
}
