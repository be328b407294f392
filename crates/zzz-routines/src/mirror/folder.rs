//! A mirror's folder, and the name that each address gets in it. No name leads out of it, or into its hidden part.
//!
//! ```text
//! .zzz/journal    .zzz/lock
//! .zzz/drafts/    files that are not whole yet
//! .zzz/pages/     HTML and CSS as they were fetched
//! _hosts/HOST/    what has come from other hosts
//! ```

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use url::{Position, Url};
use zzz_core::routine::Host;

use super::journal::Stored;
use super::links::Syntax;
use crate::attempt::{lasting, wait_for};
use crate::mark;

const HIDDEN: &str = ".zzz";
pub const DRAFTS: &str = "drafts";
const MAX_NAME_BYTES: usize = 200;

pub struct Folder {
    pub root: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn open(root: PathBuf) -> anyhow::Result<Self> {
        let made = [DRAFTS, "pages"].iter().try_for_each(|name| fs::create_dir_all(root.join(HIDDEN).join(name)));
        made.map_err(|why| lasting(format_args!("cannot make the mirror in {}: {why}", root.display())))?;
        let lock = File::options().append(true).create(true).open(root.join(HIDDEN).join("lock"))?;
        wait_for("another job that mirrors into this folder", || match lock.try_lock() {
            Err(TryLockError::Error(error)) => Err(error.into()),
            locked => Ok(locked.is_ok()),
        })?;
        Ok(Self { root, _lock: lock })
    }

    pub fn journal(&self) -> PathBuf {
        self.root.join(HIDDEN).join("journal")
    }

    pub fn drafts(&self) -> PathBuf {
        self.root.join(HIDDEN).join(DRAFTS)
    }

    pub fn draft(&self, url: &str) -> PathBuf {
        self.drafts().join(mark(url))
    }

    /// Where its content is kept as it was fetched.
    pub fn original(&self, url: &str, stored: &Stored) -> PathBuf {
        if stored.page.is_some() {
            self.root.join(HIDDEN).join("pages").join(mark(url))
        } else {
            self.root.join(&stored.name)
        }
    }

    /// Not if a link has taken the place of one of its folders.
    pub fn holds(&self, url: &str, stored: &Stored) -> bool {
        let is_link = |folder: &Path| !folder.as_os_str().is_empty() && self.root.join(folder).is_symlink();
        fs::metadata(self.original(url, stored))
            .is_ok_and(|file| (file.len(), file.mtime()) == (stored.size, stored.mtime))
            && !Path::new(&stored.name).ancestors().skip(1).any(is_link)
    }
}

pub struct Names {
    host: Host,
    /// Which address has each.
    owners: HashMap<String, String>,
}

/// These are one file, whatever their scheme, and with or without a last `index.html`.
fn identity(url: &Url) -> &str {
    let whole = &url[Position::BeforeHost..];
    whole.strip_suffix("index.html").filter(|rest| rest.ends_with('/') && url.query().is_none()).unwrap_or(whole)
}

impl Names {
    pub fn new<'a>(host: Host, given: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let owner = |(url, name): (&str, &str)| Some((name.into(), identity(&url.parse().ok()?).into()));
        Self { host, owners: given.filter_map(owner).collect() }
    }

    /// Makes the folders that lead to it. It is named as wget would, with an ending that tells a browser what it is.
    pub fn assign(&mut self, url: &Url, syntax: Option<Syntax>, root: &Path) -> io::Result<String> {
        let (folders, file) = url.path().rsplit_once('/').unwrap_or_default();
        let host =
            Some(Host::of(url)).filter(|host| *host != self.host).map(|host| ["_hosts".into(), host.to_string()]);
        let mut name = String::new();
        for folder in host.into_iter().flatten().chain(folders.split('/').filter(|it| !it.is_empty()).map(String::from))
        {
            name += &plain(&folder);
            // A link is never followed, and a file cannot be a folder too.
            while self.owners.contains_key(&name) || fs::symlink_metadata(root.join(&name)).is_ok_and(|it| !it.is_dir())
            {
                name += ".d";
            }
            fs::create_dir_all(root.join(&name))?;
            name.push('/');
        }
        let file = if file.is_empty() { "index.html" } else { file };
        let file = plain(&url.query().map_or(file.into(), |query| format!("{file}?{query}")));
        let is_told = |endings: &[&str]| endings.iter().any(|ending| file.to_ascii_lowercase().ends_with(ending));
        let ending = match syntax {
            Some(Syntax::Html) if !is_told(&[".html", ".htm", ".xhtml"]) => ".html",
            Some(Syntax::Css) if !is_told(&[".css"]) => ".css",
            _ => "",
        };
        let usual = format!("{name}{file}{ending}");
        let is_taken =
            self.owners.get(&usual).is_some_and(|owner| owner != identity(url)) || root.join(&usual).is_dir();
        let name = if is_taken { format!("{name}{:.8}~{file}{ending}", mark(identity(url))) } else { usual };
        self.owners.insert(name.clone(), identity(url).into());
        Ok(name)
    }
}

/// One name, for one segment of a path.
fn plain(segment: &str) -> String {
    let text = percent_decode_str(segment).decode_utf8().unwrap_or(segment.into());
    let odd =
        |c: char| if c.is_control() { utf8_percent_encode(&c.to_string(), CONTROLS).to_string() } else { c.into() };
    match text.chars().map(odd).collect::<String>().replace('/', "%2F") {
        name if matches!(name.as_str(), "." | ".." | HIDDEN) => name.replacen('.', "%2E", 1),
        name if name.len() > MAX_NAME_BYTES => {
            format!("{}~{}", &name[..name.floor_char_boundary(MAX_NAME_BYTES)], mark(&name))
        }
        name => name,
    }
}
