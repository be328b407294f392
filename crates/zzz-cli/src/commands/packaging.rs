//! `zzz completions` and `zzz man-pages`: both from the list of commands.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap_mangen::Man;

use crate::cli::whole;

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        // The generator would offer hidden commands too, and panics where it cannot write.
        let shown: Vec<_> = whole().get_subcommands().filter(|it| !it.is_hide_set()).cloned().collect();
        let zzz = clap::Command::new("zzz").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut zzz.disable_help_subcommand(true), "zzz", &mut script);
        Ok(std::io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
    }
}

#[derive(clap::Args)]
pub struct ManPages {
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<ExitCode> {
        let written = std::fs::create_dir_all(&self.folder).and_then(|()| self.write(&whole()));
        written.map(|()| ExitCode::SUCCESS).with_context(|| format!("cannot write to {}", self.folder.display()))
    }

    fn write(&self, command: &clap::Command) -> std::io::Result<()> {
        command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| self.write(it))?;
        let (page, mut roff) =
            (Man::new(command.clone()).source(concat!("zzz ", env!("CARGO_PKG_VERSION"))), Vec::new());
        page.render(&mut roff)?;
        std::fs::write(
            self.folder.join(page.get_filename()),
            String::from_utf8_lossy(&roff).replace(".SH EXTRA", ".SH NOTES"),
        )
    }
}
