//! Tests of the real `zzz`, with real processes and disks.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

mod adding;
mod adoption;
mod crash_windows;
mod daemon;
mod damage;
mod disks;
mod foreign;
mod history;
mod logs;
mod ordering;
mod otp;
mod panics;
mod readiness;
mod robustifier;
mod sandbox;
mod servers;
mod service_logs;
mod services;
mod storm;
mod terminal;
mod up;
mod users;
