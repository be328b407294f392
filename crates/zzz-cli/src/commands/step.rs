//! `zzz step`. It works in the job's directory, so it needs no daemon, except in a cluster.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use zzz_core::surroundings;
use zzz_process::notify;
use zzz_sexp::Sexp;
use zzz_store::step::{self, Recording, Step};
use zzz_store::undo;
use zzz_store::workspace::{ROLLBACK_VARIABLE, VARIABLE, Workspace};

use crate::Usage;
use crate::caller::current_directory;
use crate::terminal::remark;

#[derive(clap::Args)]
pub struct Args {
    /// Any text that no other step of this job has
    name: OsString,
    /// A shell command that undoes it, if the job fails for good or is cancelled
    #[arg(long, value_name = "COMMAND")]
    rollback: Option<OsString>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if self.name.is_empty() {
            bail!(Usage("the step's name is empty".into()));
        }
        let parent = Workspace::named_by(ROLLBACK_VARIABLE).or_else(|| Workspace::named_by(VARIABLE));
        let Some(parent) = parent else { return Ok(self.not_run(&self.program().exec())) };
        let workspace = step::workspace(&parent, self.name.as_bytes());
        self.run_once(&workspace).with_context(|| format!("step {:?}, in {}", self.name, workspace.folder().display()))
    }

    fn run_once(&self, workspace: &Workspace) -> Result<ExitCode> {
        let attempt = std::env::var("ZZZ_ATTEMPT").ok().and_then(|it| it.parse().ok());
        let attempt = attempt.context("ZZZ_ATTEMPT holds no number; by hand, set it to a new one for each run")?;
        let words = self.command.iter().map(|word| Sexp::string(word.as_bytes()));
        let form = Sexp::list(std::iter::once(Sexp::word("run")).chain(words));
        let mut recording = match step::enter(workspace, attempt, &form.to_string())? {
            Step::ToRun(recording) => recording,
            Step::Done(mut stdout) => {
                unless_unread(io::copy(&mut stdout, &mut io::stdout()).and_then(|_| io::stdout().flush()))?;
                return Ok(ExitCode::SUCCESS);
            }
        };
        if let Some(rollback) = &self.rollback {
            let (script, cwd) =
                (Sexp::string(rollback.as_bytes()), Sexp::string(place_to_undo()?.as_os_str().as_bytes()));
            undo::promise(workspace, &format!("(sh {script} :cwd {cwd})")).context("its rollback cannot be kept")?;
        }
        // Another node must know that it has begun, and how to undo it.
        let deposit = || notify::deposit(&step::papers(workspace));
        deposit().context("it cannot be kept in the ledger")?;
        let mut program = self.program();
        program.env(VARIABLE, workspace.folder()).env_remove(ROLLBACK_VARIABLE).stdout(Stdio::piped());
        let mut child = match program.spawn() {
            Ok(child) => child,
            Err(error) => return Ok(self.not_run(&error)),
        };
        let recorded = child.stdout.take().map_or(Ok(()), |stdout| record(stdout, &mut recording));
        let status = child.wait()?;
        recorded.context("its result cannot be kept")?;
        if status.success() {
            recording.commit().context("it has run, but its result cannot be kept")?;
            deposit().context("it has run, but its result cannot be kept in the ledger")?;
        }
        Ok(exit_code_of(status))
    }

    fn program(&self) -> Command {
        let mut program = Command::new(&self.command[0]);
        program.args(&self.command[1..]);
        program
    }

    /// With a shell's statuses.
    fn not_run(&self, error: &io::Error) -> ExitCode {
        remark(format_args!("cannot run {}: {error}", self.command[0].display()));
        ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

/// The present directory. It is relative if that is the job's own, which changes when the job moves.
fn place_to_undo() -> Result<PathBuf> {
    let (here, named) = (current_directory()?, |name| PathBuf::from(std::env::var_os(name)?).canonicalize().ok());
    let is_in_home = named("ZZZ_HOME").is_some_and(|home| here.starts_with(home));
    let within = named(surroundings::CWD).and_then(|own| here.strip_prefix(own).ok());
    Ok(within
        .filter(|rest| is_in_home || rest.as_os_str().is_empty())
        .map_or(here.clone(), |rest| Path::new(".").join(rest)))
}

/// As a shell has it.
pub fn exit_code_of(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Passes it on as it comes.
fn record(mut from: ChildStdout, recording: &mut Recording) -> Result<()> {
    let (mut buffer, mut stdout) = (vec![0; 64 << 10], io::stdout().lock());
    while let length @ 1.. = from.read(&mut buffer)? {
        recording.add(&buffer[..length])?;
        unless_unread(stdout.write_all(&buffer[..length]).and_then(|()| stdout.flush()))?;
    }
    Ok(())
}

/// A reader that has had enough, as `head` does, is no reason to leave a step half done.
fn unless_unread(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
