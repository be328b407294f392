//! Other programs that zzz stands in for, as a subcommand or under a link of their name.
//!
//! Scripts depend on their flags, exit statuses and messages, so those are Debian's and not zzz's.

mod at;
mod at_script;
mod crontab;
mod mailq;
mod sendmail;
mod smtp;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

const OWN_CALLS: [&str; 4] = ["mail-output", "undo-steps", "routine", "watch-relay"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DropIn {
    Crontab,
    At,
    Atq,
    Atrm,
    Batch,
    Sendmail,
    Mailq,
}

zzz_core::spelt!(DropIn {
    Crontab => "crontab",
    At => "at",
    Atq => "atq",
    Atrm => "atrm",
    Batch => "batch",
    Sendmail => "sendmail",
    Mailq => "mailq",
});

/// The whole of what a drop-in says as it fails.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Verbatim(String);

impl DropIn {
    /// The one that this process was started as, and its arguments.
    pub fn invoked() -> Option<(Self, Vec<OsString>)> {
        let mut words = std::env::args_os();
        let (program, first) = (words.next()?, words.next());
        let named = |name: &OsString| Path::new(name).file_name()?.to_str()?.parse().ok();
        // Under a hard link, this is also the path by which zzz calls itself.
        let is_own_call = first.as_ref().is_some_and(|first| OWN_CALLS.iter().any(|own| first == own))
            || first.as_ref().is_some_and(|first| first == "daemon")
                && std::env::args_os().nth(2).is_some_and(|it| it == "run");
        match named(&program).filter(|_| !is_own_call) {
            Some(linked) => Some((linked, first.into_iter().chain(words).collect())),
            None if first.as_ref().is_some_and(|first| first == "help") => {
                Some((words.next()?.to_str()?.parse().ok()?, vec!["--help".into()]))
            }
            None => Some((first?.to_str()?.parse().ok()?, words.collect())),
        }
    }

    pub fn run(self, arguments: Vec<OsString>) -> ExitCode {
        let done = match self {
            Self::Crontab => self.parse(arguments).and_then(crontab::Args::run),
            Self::At => self.parse(arguments).and_then(at::At::run),
            Self::Atq => self.parse(arguments).and_then(at::Atq::run),
            Self::Atrm => self.parse(arguments).and_then(at::Atrm::run),
            Self::Batch => self.parse(arguments).and_then(at::Batch::run),
            Self::Sendmail => return sendmail::run(arguments),
            Self::Mailq => self.parse(arguments).and_then(mailq::Args::run),
        };
        done.unwrap_or_else(|error| {
            match error.downcast_ref::<io::Error>() {
                Some(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                _ if error.is::<Verbatim>() => say(error),
                _ => say(format_args!("{self}: {error:#}")),
            }
            ExitCode::FAILURE
        })
    }

    /// For man pages and completions.
    pub fn command(self) -> clap::Command {
        let command = match self {
            Self::Crontab => crontab::Args::command(),
            Self::At => at::At::command(),
            Self::Atq => at::Atq::command(),
            Self::Atrm => at::Atrm::command(),
            Self::Batch => at::Batch::command(),
            Self::Sendmail => sendmail::command(),
            Self::Mailq => mailq::Args::command(),
        };
        command.name(self.word())
    }

    fn parse<T: clap::Parser>(self, arguments: Vec<OsString>) -> Result<T> {
        T::try_parse_from([self.word().into()].into_iter().chain(arguments)).map_err(|error| match error.use_stderr() {
            true => Verbatim(error.to_string().trim_end().into()).into(),
            false => error.exit(),
        })
    }
}

/// On stderr, with no name before it.
fn say(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

fn fail<T>(message: impl Display) -> Result<T> {
    Err(Verbatim(message.to_string()).into())
}

/// As C's `strerror` has it.
fn cause(error: &anyhow::Error) -> String {
    error.root_cause().to_string().split(" (os error").next().unwrap_or_default().into()
}
