//! `zzz completions`, and the man pages: both from the list of commands.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::Cli;

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        // The generator panics where it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "zzz", &mut script);
        Ok(std::io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
    }
}

#[derive(clap::Args)]
pub struct ManPages {
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<ExitCode> {
        let written =
            std::fs::create_dir_all(&self.folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder));
        written.map(|()| ExitCode::SUCCESS).with_context(|| format!("cannot write to {}", self.folder.display()))
    }
}
