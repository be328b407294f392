//! What jobs have attached. Its bytes follow from its description, so a witness can tell whether they are whole.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// zzz links a file over 1 MiB into a job's directory, and copies a smaller one.
const LARGE: usize = (1 << 20) + 1;
/// A machine's disk must hold them all.
const COMMON: [usize; 4] = [1, 5000, 60_000, LARGE];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cargo {
    name: String,
    seed: u64,
    bytes: usize,
}

impl Cargo {
    /// Unlike any other, so that a hand-over has to carry it.
    pub fn unique(work: &str, random: &mut Rng) -> Self {
        Self { name: work.into(), seed: random.u64(..), bytes: random.usize(1..60_000) }
    }

    /// Other jobs have the same bytes, so one may be added just as the last of those is removed.
    pub fn common(work: &str, random: &mut Rng) -> Self {
        Self { name: work.into(), seed: 0, bytes: COMMON[random.usize(..COMMON.len())] }
    }

    fn content(&self) -> Vec<u8> {
        let mut content = vec![0; self.bytes];
        Rng::with_seed(self.seed).fill(&mut content);
        content
    }

    /// Writes it where a job is added from, and gives the option that attaches it.
    pub fn load(&self, folder: &Path) -> Result<String> {
        fs::write(folder.join(&self.name), self.content())?;
        Ok(format!(":attach {:?}", self.name))
    }

    /// As the running job finds it.
    pub fn is_whole(&self) -> Result<bool> {
        let Some(folder) = std::env::var_os("ZZZ_FILES") else { return Ok(false) };
        match fs::read(Path::new(&folder).join(&self.name)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(false),
            found => Ok(found? == self.content()),
        }
    }
}
