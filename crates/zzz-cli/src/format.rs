//! Telling which format a file of declarations is in.

use std::path::Path;

use anyhow::{Result, bail};
use zzz_process::account::Account;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// zzz's own job language
    Sexp,
    Supervisord,
    Procfile,
    /// A user's crontab
    Crontab,
    /// With a user on each line, as in /etc/crontab and /etc/cron.d
    SystemCrontab,
    Anacrontab,
}

/// What is known of a file's format before it is looked at.
#[derive(Clone, Copy)]
pub enum Hint {
    Given(Format),
    /// It was found in a folder, where a crontab is taken for a system one.
    InFolder,
    None,
}

impl Hint {
    /// A format that has been given overrides it.
    pub fn unless(self, given: Option<Format>) -> Self {
        given.map_or(self, Self::Given)
    }

    /// By its name, unless it starts as only one of them can.
    pub fn format(self, path: &Path, text: &[u8]) -> Result<Format> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let says = |word| name.split(['.', '-', '_']).any(|part| part == word);
        let folder = std::path::absolute(path).unwrap_or_default().with_file_name("");
        let is_system = matches!(self, Self::InFolder)
            || folder.ends_with("cron.d")
            || folder.ends_with("etc") && name == "crontab";
        Ok(match (self, first_mark(text)) {
            (Self::Given(format), _) => format,
            _ if name.ends_with(".sexp") => Format::Sexp,
            (_, Some(b'(')) => Format::Sexp,
            (_, Some(b'[')) => Format::Supervisord,
            _ if says("procfile") => Format::Procfile,
            _ if says("anacrontab") => Format::Anacrontab,
            _ if name.ends_with(".conf") || name.ends_with(".ini") => Format::Supervisord,
            _ if is_system && (folder.ends_with("crontabs") || folder.ends_with("spool/cron")) => bail!(
                "{}: if this is one user's crontab, install it with `zzz crontab -u USER`; if not, say --format system-crontab",
                path.display()
            ),
            _ if is_system => Format::SystemCrontab,
            _ => match zzz_import::first_word_of_crontab(text) {
                Some(word) if word == "root" || !says("crontab") && !says("cron") && may_be_user(&word) => bail!(
                    "{}: {word} may be a user or a command; say --format system-crontab or --format crontab",
                    path.display()
                ),
                Some(_) => Format::Crontab,
                // Nothing in the job language starts with a # or a cron field.
                None if says("crontab") || says("cron") || is_like_crontab(text) => Format::Crontab,
                None => Format::Sexp,
            },
        })
    }
}

/// Users have the names of programs too: backup, sync, mail. And the file may be for another machine's users.
fn may_be_user(word: &str) -> bool {
    const SHELLS_OWN: [&str; 10] = ["cd", "command", "exec", "export", "for", "if", "set", "source", "umask", "ulimit"];
    let is_name = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let is_program = || std::env::split_paths(zzz_daemon::LOGIN_PATH).any(|folder| folder.join(word).exists());
    is_name && (Account::find(word).is_ok() || !SHELLS_OWN.contains(&word) && !is_program())
}

fn is_like_crontab(text: &[u8]) -> bool {
    first_mark(text)
        .map_or(text.trim_ascii_start().starts_with(b"#"), |mark| mark.is_ascii_digit() || b"*@".contains(&mark))
}

/// The first byte that is in no comment.
pub fn first_mark(text: &[u8]) -> Option<u8> {
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|&byte| byte == b'\n');
    lines.filter_map(|line| line.trim_ascii_start().first().copied()).find(|first| !b";#".contains(first))
}
