//! The folder in which everything happens: a private tmpfs with the two programs, the journal and the machines.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub struct Stage(PathBuf);

impl Stage {
    pub fn build(zzz: &Path) -> Result<Self> {
        // Faults find their victims by uid, which is safe only where no stranger can be seen. The script makes this the second there.
        ensure!(std::process::id() == 2, "run this with scripts/torture");
        let stage = Self(std::env::current_dir()?);
        ensure!(fs::read_dir(&stage.0)?.next().is_none(), "{} is not empty", stage.0.display());
        system("mount", ["-t".as_ref(), "tmpfs".as_ref(), "torture".as_ref(), stage.0.as_os_str()])?;
        // The machines' users may not be able to reach the originals.
        fs::copy(zzz, stage.zzz()).with_context(|| format!("cannot copy {}", zzz.display()))?;
        fs::copy(std::env::current_exe()?, stage.witness())?;
        Ok(stage)
    }

    /// As a witness finds it.
    pub fn around() -> Result<Self> {
        Ok(Self(std::env::current_exe()?.parent().context("the program is in no folder")?.into()))
    }

    pub fn zzz(&self) -> PathBuf {
        self.0.join("zzz")
    }

    pub fn witness(&self) -> PathBuf {
        self.0.join("witness")
    }

    /// All that lasts for one round.
    pub fn round(&self) -> PathBuf {
        self.0.join("round")
    }

    pub fn journal(&self) -> PathBuf {
        self.round().join("journal")
    }
}

/// Runs one of the system's programs, as root.
pub fn system(program: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// Tries until it succeeds, or gives its last error.
pub fn within<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(1));
    loop {
        match attempt() {
            Err(_) if began.elapsed() < patience => sleep(pause),
            result => return result,
        }
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}
