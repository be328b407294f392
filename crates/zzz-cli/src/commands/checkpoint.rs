//! `zzz checkpoint`. It works in the job's directory, so it needs no daemon, except in a cluster.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use zzz_process::notify;
use zzz_store::checkpoint::{self, Error, MAX_RECORD_BYTES};
use zzz_store::workspace::{VARIABLE, Workspace};

use crate::caller::read_input;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replace the whole state, atomically
    Save(State),
    /// Add to the state
    Append(State),
    /// Print the last save, then the appends since; nothing if there are none
    Load,
}

#[derive(clap::Args)]
pub struct State {
    /// One line, to which a newline is added [default: all of stdin, as it is]
    #[arg(allow_hyphen_values = true)]
    text: Option<OsString>,
}

impl State {
    fn read(self) -> Result<Vec<u8>> {
        match self.text {
            Some(text) => Ok([text.as_bytes(), b"\n"].concat()),
            None => Ok(read_input("-".as_ref(), MAX_RECORD_BYTES)?.0),
        }
    }
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let workspace = Workspace::named_by(VARIABLE)
            .with_context(|| format!("checkpoints are a job's, and {VARIABLE} is not set here"))?;
        let deposit = |()| Ok(notify::deposit(&checkpoint::papers(&workspace))?);
        let (verb, done) = match self {
            Self::Save(state) => ("keep", checkpoint::save(&workspace, &state.read()?).and_then(deposit)),
            Self::Append(more) => ("keep", checkpoint::append(&workspace, &more.read()?).and_then(deposit)),
            Self::Load => {
                let mut stdout = BufWriter::new(io::stdout().lock());
                ("load", checkpoint::load(&workspace, &mut stdout).and_then(|()| Ok(stdout.flush()?)))
            }
        };
        // Unwrapped, so that a closed pipe is known for one.
        let done = done.map_err(|error| match error {
            Error::Io(error) => anyhow::Error::from(error),
            other => other.into(),
        });
        done.with_context(|| format!("cannot {verb} the checkpoint in {}", workspace.folder().display()))?;
        Ok(ExitCode::SUCCESS)
    }
}
