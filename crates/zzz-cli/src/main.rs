//! The `zzz` program: arguments in, text out. What a command does is the daemon's business.

mod caller;
mod changes;
mod cli;
mod commands;
mod connect;
mod declarations;
mod diagnostics;
mod drop_ins;
mod elsewhere;
mod folder;
mod format;
mod hints;
mod job_file;
mod job_flags;
mod library;
mod listing;
mod machine;
mod new_job;
mod select;
mod systemd;
mod table;
mod terminal;
mod weave;

use std::io;
use std::process::ExitCode;

use cli::Cli;
use commands::Command;
use drop_ins::DropIn;

/// What `zzz run` and `zzz step` exit with when the trouble is zzz's and not the command's.
const OWN_ERROR: u8 = 125;
const BROKEN_PIPE: u8 = 141;

/// A command line that parses, but makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn main() -> ExitCode {
    zzz_process::sys::hear_of_children();
    if let Some((drop_in, arguments)) = DropIn::invoked() {
        return drop_in.run(arguments);
    }
    let command = Cli::read().command;
    let stands_for_job = command.as_ref().is_some_and(Command::stands_for_job);
    let is_verdict = command.as_ref().is_some_and(Command::is_verdict);
    command.map_or_else(commands::glance::run, Command::run).unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::from(if is_verdict { BROKEN_PIPE } else { 0 });
        }
        terminal::remark(format_args!("{error:#}"));
        ExitCode::from(match error.is::<Usage>() {
            true => 2,
            false if stands_for_job => OWN_ERROR,
            false => 1,
        })
    })
}
