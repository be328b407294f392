//! `zzz import`. It needs no daemon and no home.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use zzz_core::bytes::Bytes;
use zzz_core::language::Wanted;
use zzz_core::words::counted;
use zzz_import::{Purpose, Severity};

use super::exit_code;
use crate::caller::current_directory;
use crate::declarations::Reading;
use crate::folder;
use crate::format::{Format, Hint};
use crate::terminal::{Out, remark};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Foreign {
    Crontab,
    SystemCrontab,
    Anacrontab,
    Supervisord,
    Procfile,
}

#[derive(clap::Args)]
pub struct Args {
    format: Foreign,

    /// A file, or a folder of them; - is stdin
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (here, mut out, mut all_good) = (current_directory()?, Out::new(), true);
        let is_folder = self.file.is_dir();
        for file in if is_folder { folder::files(&self.file)?.0 } else { vec![self.file.clone()] } {
            match self.translate(&file, Purpose::Import(&here)) {
                Ok(text) if is_folder && !text.is_empty() => out.bytes(&text).and_then(|()| out.line(""))?,
                Ok(text) => out.bytes(&text)?,
                Err(error) => {
                    remark(format_args!("{error:#}"));
                    all_good = false;
                }
            }
        }
        Ok(out.flush().map(|()| exit_code(all_good))?)
    }

    fn translate(&self, file: &Path, purpose: Purpose<'_>) -> Result<Bytes> {
        let format = match self.format {
            Foreign::Crontab => Format::Crontab,
            Foreign::SystemCrontab => Format::SystemCrontab,
            Foreign::Anacrontab => Format::Anacrontab,
            Foreign::Supervisord => Format::Supervisord,
            Foreign::Procfile => Format::Procfile,
        };
        let reading = Reading::of(file, Hint::Given(format), purpose, Wanted::Declarations)?;
        if let errors @ 1.. = reading.report(Severity::Error) {
            bail!("{}: {}", reading.file.name, counted(errors, "error"));
        }
        Ok(reading.file.source)
    }
}
