//! The work of routines: mail, backups, mirrors and webhooks.
//!
//! Each is an ordinary process under a keeper. It has checkpoints, keep-alives, progress and an exit status, as any job
//! does, and may be killed at any moment. Retrying is the daemon's business. This crate is internal to zzz.

mod attempt;
pub mod backup;
mod http;
pub mod mail;
mod mirror;
pub mod web;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use zzz_core::routine::Routine;

use attempt::Attempt;
pub use attempt::{conclude, lasting};
use mail::Office;

/// One attempt. Only mail has a use for the job's `attached` files, or for an `office`.
pub fn run(routine: &Routine, attached: &[PathBuf], office: impl FnOnce() -> Result<Office>) -> ExitCode {
    conclude(Attempt::begin().and_then(|attempt| match routine {
        Routine::SendMail(mail) => office()?.send(&attempt, mail, attached),
        Routine::MailMe(notice) => office()?.notify(&attempt, notice),
        Routine::Backup(backup) => backup::run(&attempt, backup),
        Routine::MirrorSite(site) => mirror::run(&attempt, site),
        Routine::Http(request) => http::run(&attempt, request),
    }))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Where this user's home is when no variable names another.
fn usual_home() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".local/state/zzz"))
}

/// Numbered from 1, however the file was saved.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')))
}

/// Short, and the same in every release: it is a part of names on disk.
fn mark(bytes: impl AsRef<[u8]>) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes.as_ref()))
}
