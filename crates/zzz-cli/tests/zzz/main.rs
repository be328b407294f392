//! Tests of the real `zzz`, with real processes and disks.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

mod adding;
mod adoption;
mod attachments;
mod clock;
mod compression;
mod crash_windows;
mod crontabs;
mod daemon;
mod damage;
mod disks;
mod drop_ins;
mod every_write;
mod foreign;
mod groups;
mod history;
mod hooks;
mod install;
mod logs;
mod merging;
mod monitors;
mod ordering;
mod otp;
mod panics;
mod readiness;
mod resources;
mod resuming;
mod robustifier;
mod rollbacks;
mod sandbox;
mod schedules;
mod servers;
mod service_logs;
mod services;
mod statistics;
mod steps;
mod storm;
mod terminal;
mod up;
mod users;
mod yielding;
