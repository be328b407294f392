//! `zzz receive`, and the process that follows a job for it.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use zzz_core::id::JobId;
use zzz_ship::link::Link;
use zzz_ship::receive::Reception;

use super::route::own_surroundings;
use crate::commands::{exit_code, run};
use crate::{Usage, connect};

pub fn run() -> Result<ExitCode> {
    if io::stdin().is_terminal() || io::stdout().is_terminal() {
        bail!(Usage("this is what `zzz send` runs at the other end of a pipe; it takes no terminal".into()));
    }
    let (home, program) = (connect::home()?, std::env::current_exe()?);
    let stand_in = |id: JobId| {
        let mut command = Command::new(&program);
        command.args(["stand-in", &id.to_string()]);
        command
    };
    let reception = Reception {
        home: &home,
        client: &connect::client_of(&home),
        surroundings: own_surroundings(),
        stand_in: &stand_in,
    };
    // Rust's own stdout would look for the ends of lines.
    let output = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(exit_code(reception.serve(Link::new(io::stdin(), output)?)))
}

#[derive(clap::Args)]
pub struct StandIn {
    job: u64,
}

impl StandIn {
    pub fn run(self) -> Result<ExitCode> {
        std::thread::Builder::new().spawn(|| {
            // The sender says nothing while it follows, so this is its hanging up.
            let _ = rustix::event::poll(
                &mut [rustix::event::PollFd::new(&io::stdin(), rustix::event::PollFlags::IN)],
                None,
            );
            std::process::exit(run::INTERRUPTED);
        })?;
        run::stand_in(&connect::home()?, JobId(self.job))
    }
}
