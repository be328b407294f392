//! Other programs' files, translated into the job language.
//!
//! This crate is internal to zzz. It runs nothing, and learns of the machine only by asking a [`Host`].

mod crontab;
mod procfile;
mod supervisord;
mod translation;

use std::path::{Path, PathBuf};

pub use crontab::{Owner, anacrontab, crontab, first_word_of_crontab};
pub use procfile::procfile;
pub use supervisord::supervisord;
pub use translation::{Finding, Item, Place, Severity, Translation};

pub trait Host {
    fn variable(&self, name: &str) -> Option<String>;

    fn name(&self) -> String;

    /// A user's name and home; with none given, this process's.
    fn account(&self, user: Option<&str>) -> Option<(String, PathBuf)>;

    fn is_folder(&self, path: &Path) -> bool;

    /// The files that a pattern of the shell's kind matches, sorted. A relative one starts from `folder`.
    fn matching(&self, folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String>;

    fn read(&self, file: &Path) -> Result<Vec<u8>, String>;

    /// What an env file sets; None if there is no such file.
    fn env_file(&self, file: &Path) -> Result<Option<Vec<(String, String)>>, String>;
}

pub struct Input<'a> {
    /// As messages are to call it.
    pub name: &'a str,
    pub text: &'a [u8],
    /// The one that the file is in. It is absolute.
    pub folder: &'a Path,
    pub purpose: Purpose<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose<'a> {
    /// To stand in for the file under `zzz apply`.
    Apply,
    /// The same under `zzz up`, whose variables its services inherit.
    Up,
    /// To be kept in place of the file, presumably in this folder.
    Import(&'a Path),
}

impl Purpose<'_> {
    /// What comes of it is then for people to read and to keep.
    fn is_import(self) -> bool {
        matches!(self, Self::Import(_))
    }
}
