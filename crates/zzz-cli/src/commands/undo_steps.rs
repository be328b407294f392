//! `zzz undo-steps`: the program that the daemon runs to roll back a command's `zzz step`s.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use zzz_core::flow::layout::OWN_ROLLBACK;
use zzz_core::language;
use zzz_process::notify;
use zzz_store::undo;
use zzz_store::workspace::{ROLLBACK_VARIABLE, VARIABLE, Workspace};

use super::step::exit_code_of;
use crate::caller::current_directory;
use crate::terminal::remark;

/// One that fails stops the rest, which may count on it.
pub fn run() -> Result<ExitCode> {
    let command = Workspace::named_by(VARIABLE).context("only the daemon runs this")?;
    let deposit = || notify::deposit(&[command.prefix()]);
    for step in undo::owed(&command)? {
        let place = step.folder().join("undo").display().to_string();
        let source = undo::begin(&step).and_then(|source| deposit().map(|()| source))?;
        let read = language::parse(&source, &current_directory()?)
            .map_err(|it| anyhow::Error::msg(it.located(&place, &source)));
        let rollback = read?.pop().with_context(|| format!("{place} is empty"))?;
        let (argv, cwd) = (rollback.command.argv(), rollback.cwd.unwrap_or_default());
        let mut program = Command::new(argv[0].as_path());
        program.args(argv[1..].iter().map(|word| word.as_path())).current_dir(cwd.as_path()).env("PWD", cwd.as_path());
        program.env(VARIABLE, step.folder()).env(ROLLBACK_VARIABLE, step.folder().join(OWN_ROLLBACK));
        let status = program.status().with_context(|| format!("cannot run {place} in {cwd}"))?;
        if !status.success() {
            remark(format_args!("the rollback in {place} has failed: {}", rollback.command));
            return Ok(exit_code_of(status));
        }
        undo::finish(&step).and_then(|()| deposit())?;
    }
    Ok(undo::close(&command).and_then(|()| deposit()).map(|()| ExitCode::SUCCESS)?)
}
