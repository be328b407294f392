//! What this process has from its caller: a directory, surroundings, settings, and files or stdin to read.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit, umask};
use zzz_core::bytes::Bytes;
use zzz_core::config::Config;
use zzz_core::surroundings::Surroundings;
use zzz_store::home::ConfigFile;

pub fn current_directory() -> Result<PathBuf> {
    env::current_dir().context("the current directory is gone or cannot be read; change to another")
}

pub fn surroundings() -> Surroundings {
    let mask = umask(rustix::fs::Mode::empty());
    umask(mask);
    let env =
        env::vars_os().map(|(name, value)| Bytes([name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat()));
    let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Surroundings { env: env.collect(), umask: mask.as_raw_mode(), open_files }
}

/// As they are now, which need not be as the daemon has them.
pub fn settings() -> Result<Config> {
    zzz_daemon::read_config(ConfigFile::locate().as_ref())
}

/// A file, or for `-` stdin. It reads one byte past `limit`, which is enough for the refusal that follows.
pub fn read_input(path: &Path, limit: usize) -> Result<Bytes> {
    let mut bytes = Vec::new();
    let read = match path == Path::new("-") {
        true => io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Bytes(bytes))
}
