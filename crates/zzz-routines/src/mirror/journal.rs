//! What a mirror remembers of each address. It stays in the mirror's folder, one change a line.
//!
//! It only saves work: a line that is lost or torn means that an address is asked for again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;
use zzz_store::durable;

use super::frontier::MAX_HOPS;
use super::links::{Role, Syntax};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Known {
    /// The last run to get an answer, and what that was.
    pub run: String,
    pub answer: Answer,
    /// It outlasts a later answer that has no content.
    pub file: Option<Stored>,
    pub partial: Option<Partial>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    #[default]
    Content,
    Redirect(Url),
    Broken(String),
    /// Broken, but perhaps only for now.
    Failing(String),
    TooLarge,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    pub size: u64,
    /// In seconds. With the size, it tells whether the file is still the one that was fetched.
    pub mtime: i64,
    pub etag: Option<String>,
    pub modified: Option<String>,
    pub page: Option<Page>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Page {
    pub syntax: Syntax,
    pub links: Vec<(String, Role)>,
    /// A mark of where its links led when it was last rewritten, and the size that it came to.
    pub rewritten: Option<(String, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Partial {
    pub validator: String,
    /// What has been synced.
    pub length: u64,
    pub traits: Traits,
}

/// What the first answer has said of a file. One that continues it need not say that again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Traits {
    pub etag: Option<String>,
    pub modified: Option<String>,
    pub syntax: Option<Syntax>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Whole(String, Box<Known>),
    /// With the run.
    Answer(String, String, Answer),
    Partial(String, Partial),
    Rewritten(String, (String, u64)),
    Pause(Timestamp),
}

pub struct Journal {
    path: PathBuf,
    file: File,
    pub known: HashMap<String, Known>,
    /// Until when the site has asked to be left alone.
    pub pause: Option<Timestamp>,
}

impl Journal {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let lines = BufReader::new(file.try_clone()?).split(b'\n');
        let mut journal = Self { path: path.into(), file: file.try_clone()?, known: HashMap::new(), pause: None };
        for line in lines {
            serde_json::from_slice(&line?).into_iter().for_each(|change| journal.apply(change));
        }
        file.write_all(b"\n").map(|()| journal)
    }

    pub fn record(&mut self, change: Change) -> io::Result<()> {
        self.file.write_all(&line(&change)?).map(|()| self.apply(change))
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Whole(url, known) => _ = self.known.insert(url, *known),
            Change::Answer(url, run, answer) => {
                let known = self.known.entry(url).or_default();
                (known.run, known.answer, known.partial) = (run, answer, None);
            }
            Change::Partial(url, partial) => self.known.entry(url).or_default().partial = Some(partial),
            Change::Rewritten(url, how) => {
                if let Some(page) = self.known.get_mut(&url).and_then(|known| known.file.as_mut()?.page.as_mut()) {
                    page.rewritten = Some(how);
                }
            }
            Change::Pause(until) => self.pause = Some(until),
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// One line for each address.
    pub fn compact(self) -> io::Result<()> {
        durable::replace_with(&self.path, &self.path.with_file_name(super::folder::DRAFTS), |file| {
            let mut file = BufWriter::new(file);
            let mut known =
                self.known.into_iter().map(|(url, known)| Change::Whole(url, Known { partial: None, ..known }.into()));
            known.try_for_each(|change| file.write_all(&line(&change)?)).and_then(|()| file.flush())
        })
    }

    /// The file that an address comes to.
    pub fn file_of(&self, url: &str) -> Option<&Stored> {
        self.redirects(url).take(MAX_HOPS as usize + 1).filter_map(|it| it.file.as_ref()).last()
    }

    pub fn goes_round(&self, url: &str) -> bool {
        self.redirects(url).nth(MAX_HOPS as usize + 1).is_some()
    }

    fn redirects(&self, url: &str) -> impl Iterator<Item = &Known> + use<'_> {
        let next =
            |known: &&Known| if let Answer::Redirect(to) = &known.answer { self.known.get(to.as_str()) } else { None };
        std::iter::successors(self.known.get(url), next)
    }
}

fn line(change: &Change) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(change)?;
    line.push(b'\n');
    Ok(line)
}
