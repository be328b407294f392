//! `zzz import`. It needs no daemon and no home.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use zzz_core::language::Wanted;
use zzz_core::words::counted;
use zzz_import::Purpose;

use super::add::current_directory;
use crate::declarations::{Format, Reading};
use crate::terminal::Out;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Foreign {
    Supervisord,
    Procfile,
}

#[derive(clap::Args)]
pub struct Args {
    format: Foreign,

    /// - is stdin
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let format = match self.format {
            Foreign::Supervisord => Format::Supervisord,
            Foreign::Procfile => Format::Procfile,
        };
        let reading =
            Reading::of(&self.file, Some(format), Purpose::Import(&current_directory()?), Wanted::Declarations)?;
        if let errors @ 1.. = reading.report(false) {
            bail!("{}: {}", reading.file.name, counted(errors, "error"));
        }
        let mut out = Out::new();
        out.bytes(&reading.file.source).and_then(|()| out.flush())?;
        Ok(ExitCode::SUCCESS)
    }
}
