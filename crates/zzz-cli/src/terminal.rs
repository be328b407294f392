//! Results go to stdout and remarks to stderr; colour only to a terminal. Neither panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::process::ExitCode;

use anyhow::Result;
use console::{Style, style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use zzz_core::state::State;

pub struct Out(BufWriter<StdoutLock<'static>>);

impl Out {
    pub fn new() -> Self {
        Self(BufWriter::new(io::stdout().lock()))
    }

    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.0, "{text}")
    }

    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, value)?;
        self.0.write_all(b"\n")
    }

    pub fn json_lines(&mut self, values: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
        values.into_iter().try_for_each(|value| self.json(&value))
    }

    /// One line of a description. Nothing for an empty value.
    pub fn field(&mut self, label: &str, value: Option<String>) -> io::Result<()> {
        match value.filter(|value| !value.is_empty()) {
            Some(value) => self.line(format_args!("  {} {value}", style(format!("{label:14}")).dim())),
            None => Ok(()),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Dropping it flushes too, but would hide a full disk.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    /// The end of a command that has succeeded, if its output can be written.
    pub fn finish(mut self) -> Result<ExitCode> {
        self.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn remark(text: impl Display) {
    let _ = io::stderr().write_all(format!("zzz: {text}\n").as_bytes());
}

pub fn warn(text: impl Display) {
    remark(format_args!("warning: {text}"));
}

/// Whether stdout is a terminal, and so a person is reading.
pub fn is_stdout() -> bool {
    io::stdout().is_terminal()
}

/// None unless stdout is a terminal.
pub fn width() -> Option<usize> {
    is_stdout().then(|| console::Term::stdout().size().1.into())
}

pub fn state_style(state: State) -> Style {
    match state {
        State::Waiting => Style::new(),
        State::Running => Style::new().cyan(),
        State::Paused | State::RollingBack | State::Held => Style::new().yellow(),
        State::Succeeded => Style::new().green(),
        State::Failed | State::Interrupted => Style::new().red(),
        State::Cancelled | State::Merged | State::Split | State::Moved => Style::new().dim(),
    }
}

pub fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
