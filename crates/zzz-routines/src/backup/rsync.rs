//! Running rsync, and reading what it says.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, ExitStatus, Stdio};
use std::slice;

use anyhow::{Context, Result, anyhow};
use zzz_core::routine::Location;
use zzz_store::durable::unique_name;

use super::shell;
use crate::attempt::lasting;

/// All that a file has: links, modes, owners by number, ACLs, attributes and holes.
pub const FAITHFUL: [&str; 2] = ["-aHAXS", "--numeric-ids"];
/// Some files went while it ran, as on any machine that is in use.
const VANISHED: i32 = 24;
const PARTIAL: i32 = 23;
const SUM_DIGITS: usize = 32;

pub struct Rsync(Command);

/// Some files could not be copied, and the rest have been.
#[derive(Debug, thiserror::Error)]
#[error("rsync ended with {0}")]
pub struct Incomplete(ExitStatus);

pub enum Heard<'a> {
    /// Its checksum if it has been read, and which version it is: a size, a time and a path.
    File(Option<&'a str>, &'a str),
    Progress {
        done: u64,
        known: u64,
        bytes: u64,
    },
}

/// What a source stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Taking {
    Contents,
    Itself,
}

#[derive(Default)]
pub struct Totals {
    /// All but folders, and whether or not they were copied.
    pub files: u64,
    pub bytes: u64,
    pub new_bytes: u64,
    pub has_vanished: bool,
}

impl Rsync {
    pub fn new() -> Self {
        let mut command = Command::new("rsync");
        // So that names and times are always printed alike.
        command.env("LC_ALL", "C").env("TZ", "UTC").stdin(Stdio::null()).stdout(Stdio::piped());
        command.args(["--stats", "--checksum-choice=xxh128", "--out-format=file %C %l %M %n"]);
        Self(command)
    }

    pub fn option(&mut self, name: &str, value: impl AsRef<[u8]>) -> &mut Self {
        self.0.arg(OsString::from_vec([name.as_bytes(), value.as_ref()].concat()));
        self
    }

    pub fn flags(&mut self, flags: &[&str]) -> &mut Self {
        self.0.args(flags);
        self
    }

    pub fn between(&mut self, from: &[Location], taking: Taking, to: &Location, ssh: Option<&str>) -> &mut Self {
        // After the user's options, which may have `-h`.
        self.flags(&["--no-human-readable"]);
        if let Some(remote) = from.iter().chain([to]).find_map(|place| place.remote.as_ref()) {
            self.flags(&["--protect-args", "--timeout=3600"]).option("--rsh=", shell::ssh(ssh, remote));
        }
        let host = |place: &Location| place.remote.as_ref().map(|it| format!("{}:", it.host)).unwrap_or_default();
        for source in from {
            let mut path = match source.remote {
                // A remote rsync takes each name in the path of a source for a pattern.
                Some(_) => source.path.split_inclusive(|&byte| byte == b'/').flat_map(literal).collect(),
                None => source.path.to_vec(),
            };
            path.extend((taking == Taking::Contents).then_some(b'/'));
            self.option(&host(source), path);
        }
        self.option(&host(to), [&to.path[..], b"/"].concat())
    }

    /// Copies nothing, and tells of each file in this folder as [`Heard::File`] does.
    pub fn list(
        &mut self,
        folder: &Location,
        ssh: Option<&str>,
        mut visit: impl FnMut(Option<&str>, &str),
    ) -> Result<()> {
        let nowhere = Location { remote: None, path: std::env::temp_dir().join(unique_name()?).into() };
        self.flags(&["--dry-run", "--recursive"]).between(slice::from_ref(folder), Taking::Contents, &nowhere, ssh);
        self.run(|heard| {
            if let Heard::File(sum, of) = heard {
                visit(sum, of);
            }
            Ok(())
        })?;
        Ok(())
    }

    pub fn run(&mut self, mut hear: impl FnMut(Heard<'_>) -> Result<()>) -> Result<Totals> {
        let mut rsync = self.0.spawn().map_err(|why| lasting(format_args!("cannot run rsync: {why}")))?;
        let (mut output, mut totals) =
            (BufReader::new(rsync.stdout.take().context("it has no stdout")?), Totals::default());
        let mut line = Vec::new();
        // Its progress is one line that it keeps writing over.
        while let chunk @ [_, ..] = output.fill_buf()? {
            let end = chunk.iter().position(|byte| b"\r\n".contains(byte));
            line.extend(&chunk[..end.unwrap_or(chunk.len())]);
            let length = end.map_or(chunk.len(), |end| end + 1);
            output.consume(length);
            if end.is_some() {
                read(&String::from_utf8_lossy(&line), &mut totals).map(&mut hear).transpose()?;
                line.clear();
            }
        }
        let status = rsync.wait()?;
        let failure = |what| format!("rsync ended with {status}: {what}");
        match status.code() {
            Some(code @ (0 | VANISHED)) => Ok(Totals { has_vanished: code == VANISHED, ..totals }),
            Some(PARTIAL) => Err(lasting("some files could not be copied").context(Incomplete(status))),
            Some(1..=4) => Err(lasting(failure("it cannot do as asked, or one end is older than version 3.2"))),
            Some(11) => Err(anyhow!(failure("it could not write"))),
            _ => Err(anyhow!(failure("it was cut off"))),
        }
    }
}

/// The pattern that matches only `text`. A backslash is special only in a pattern that has a wildcard.
pub fn literal(text: &[u8]) -> Vec<u8> {
    let is_wild = |byte: &u8| b"*?[".contains(byte);
    let escaped = |&byte: &u8| match byte {
        b'\\' if text.iter().any(is_wild) => br"[\\]".to_vec(),
        _ if is_wild(&byte) => vec![b'[', byte, b']'],
        _ => vec![byte],
    };
    text.iter().flat_map(escaped).collect()
}

/// rsync prints an odd byte as `\#ooo`, in octal.
pub fn real_path(version: &str) -> Vec<u8> {
    let mut pieces = super::sums::path(version).split("\\#");
    let first = pieces.next().unwrap_or_default().as_bytes().to_vec();
    pieces.fold(first, |path, piece| match piece.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok()) {
        Some(byte) => [&path[..], &[byte], &piece.as_bytes()[3..]].concat(),
        None => [&path[..], b"\\#", piece.as_bytes()].concat(),
    })
}

pub(super) fn read<'a>(line: &'a str, totals: &mut Totals) -> Option<Heard<'a>> {
    let number_after = |label: &str| {
        line.split_once(label)?.1.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    };
    match line.split_once(' ')? {
        ("file", rest) => {
            let (sum, of) = rest.split_at_checked(SUM_DIGITS).filter(|_| !rest.ends_with('/'))?;
            return Some(Heard::File(Some(sum).filter(|sum| !sum.starts_with(' ')), of.get(1..)?));
        }
        _ if line.starts_with("Number of files:") => {
            totals.files = number_after(":")?.saturating_sub(number_after("dir:").unwrap_or(0));
        }
        _ if line.starts_with("Total file size:") => totals.bytes = number_after(":")?,
        _ if line.starts_with("Total transferred file size:") => totals.new_bytes = number_after(":")?,
        _ if line.contains("% ") => {
            // As in `32,768  50%  1.00MB/s  0:00:01 (xfr#1, to-chk=3/5)`, whose end may be missing.
            let bytes = line.split_whitespace().next()?.replace(',', "").parse().ok()?;
            let left = number_after("-chk=").unwrap_or(0);
            let known = line.rsplit_once("-chk=").and_then(|(_, it)| it.split(['/', ')']).nth(1)?.parse().ok());
            let known: u64 = known.unwrap_or(0);
            return Some(Heard::Progress { done: known.saturating_sub(left), known, bytes });
        }
        _ => {}
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_folders_than_files_are_no_files() {
        let mut totals = Totals::default();
        read("Number of files: 1 (reg: 7, dir: 2)", &mut totals);
        assert_eq!(totals.files, 0);
    }
}
