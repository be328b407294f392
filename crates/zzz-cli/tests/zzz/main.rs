//! Tests of the real `zzz`, with real processes and disks.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

mod adding;
mod crash_windows;
mod daemon;
mod damage;
mod disks;
mod history;
mod logs;
mod ordering;
mod panics;
mod robustifier;
mod sandbox;
mod storm;
mod terminal;
