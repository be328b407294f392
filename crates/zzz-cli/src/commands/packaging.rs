//! `zzz completions` and `zzz man-pages`: both from the list of commands.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_mangen::Man;

use crate::cli::Cli;
use crate::drop_ins::DropIn;

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        // The generator panics where it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut whole(), "zzz", &mut script);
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

/// The list of commands only names the drop-ins.
fn whole() -> clap::Command {
    let describe = |all: clap::Command, drop_in: &DropIn| all.mut_subcommand(drop_in.word(), |_| drop_in.command());
    let mut whole = DropIn::ALL.iter().fold(Cli::command(), describe).disable_help_subcommand(true);
    whole.build();
    whole
}
