//! `names/`: what a home knows of keys and of the names under them. Only what has been checked is put here.
//!
//! Nothing here fetches anything, so the daemon can read a `use` too.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;
use zzz_core::attachment::Content;
use zzz_core::binding::Record;
use zzz_core::guid::{Guid, Label, Owner, PublicKey, Reference};
use zzz_core::object::Hash;
use zzz_sexp::Sexp;

use crate::durable;
use crate::home::Home;

/// The nickname of the home's own key.
pub const OWN: &str = "self";

/// The folders that have a file `KEY/PROJECT` for each name.
#[derive(Clone, Copy)]
pub enum Shelf {
    /// The latest record that has been seen.
    Bindings,
    /// The hash that stands in for it here.
    Overrides,
    /// Empty, for each of the home's own names that is in the DHT.
    Announced,
}

pub struct Names {
    root: PathBuf,
}

fn damaged(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{} is damaged: {why:.200}", path.display()))
}

impl Home {
    pub fn names(&self) -> Names {
        Names { root: self.root().join("names") }
    }
}

impl Names {
    /// Keeps other writers out until it is dropped. The home must have been prepared.
    pub fn lock(&self) -> io::Result<File> {
        self.make(&self.root)?;
        durable::lock_folder(&self.root)
    }

    pub fn secret_key(&self) -> PathBuf {
        self.root.join("secret-key")
    }

    /// An attachment of a published definition.
    pub fn file(&self, content: Content) -> PathBuf {
        self.root.join(format!("files/{content}"))
    }

    pub fn nickname(&self, nickname: &Label) -> io::Result<Option<PublicKey>> {
        read(&self.root.join("nicknames").join(nickname.as_str()), |text| text.parse())
    }

    pub fn nicknames(&self) -> io::Result<Vec<(Label, PublicKey)>> {
        let keyed = |nickname| self.nickname(&nickname).map(|key| key.map(|key| (nickname, key))).transpose();
        listed(&self.root.join("nicknames"))?.into_iter().filter_map(keyed).collect()
    }

    pub fn set_nickname(&self, nickname: &Label, key: Option<PublicKey>) -> io::Result<()> {
        self.write(&self.root.join("nicknames").join(nickname.as_str()), key.map(|key| format!("{key}\n")))
    }

    pub fn key_of(&self, owner: &Owner) -> io::Result<PublicKey> {
        match owner {
            Owner::Key(key) => Ok(*key),
            Owner::Nickname(nickname) => self.nickname(nickname)?.ok_or_else(|| {
                io::Error::other(match nickname.as_str() {
                    OWN => "this home has no key yet; `zzz name key` makes one".into(),
                    _ => {
                        format!("no key has the nickname {nickname} here; `zzz name nick {nickname} KEY` gives it one")
                    }
                })
            }),
        }
    }

    pub fn trusted(&self) -> io::Result<Vec<PublicKey>> {
        listed(&self.root.join("trusted"))
    }

    pub fn set_trusted(&self, key: PublicKey, is_trusted: bool) -> io::Result<()> {
        self.write(&self.root.join(format!("trusted/{key}")), is_trusted.then(String::new))
    }

    pub fn guid(&self, reference: &Reference) -> io::Result<Guid> {
        Ok(Guid { owner: self.key_of(&reference.owner)?, project: reference.project.clone() })
    }

    pub fn all(&self, shelf: Shelf) -> io::Result<Vec<Guid>> {
        let mut all = Vec::new();
        for owner in listed::<PublicKey>(&self.shelf(shelf))? {
            let projects = listed(&self.shelf(shelf).join(owner.to_string()))?;
            all.extend(projects.into_iter().map(|project| Guid { owner, project }));
        }
        Ok(all)
    }

    /// With no `line`, it is removed.
    pub fn set(&self, shelf: Shelf, guid: &Guid, line: Option<String>) -> io::Result<()> {
        self.write(&self.place(shelf, guid), line.map(|line| line + "\n"))
    }

    pub fn record(&self, guid: &Guid) -> io::Result<Option<Record>> {
        read(&self.place(Shelf::Bindings, guid), |text| Record::parse(text.as_bytes()))
    }

    pub fn override_of(&self, guid: &Guid) -> io::Result<Option<Hash>> {
        read(&self.place(Shelf::Overrides, guid), |text| text.trim().parse())
    }

    pub fn definition(&self, hash: Hash) -> io::Result<Option<Sexp>> {
        read(&self.root.join(format!("definitions/{hash}")), |text| {
            let form = zzz_sexp::read(text.as_bytes()).0.pop();
            form.filter(|form| sealed(hash, form) == text).ok_or("it does not match its checksum; delete it".into())
        })
    }

    /// Its files must be in their places.
    pub fn set_definition(&self, hash: Hash, form: &Sexp) -> io::Result<()> {
        self.write(&self.root.join(format!("definitions/{hash}")), Some(sealed(hash, form)))
    }

    /// What a `use` stands for, going by what has been fetched.
    pub fn look_up(&self, name: &str) -> Result<Sexp, String> {
        let reference: Reference = name.parse()?;
        let look = || {
            let guid = self.guid(&reference)?;
            let hash = match reference.pin.map_or_else(|| self.override_of(&guid), |pin| Ok(Some(pin)))? {
                None => self.record(&guid)?.map(|record| record.binding.definition),
                hash => hash,
            };
            hash.map_or(Ok(None), |hash| self.definition(hash))
        };
        let found = look().map_err(|error: io::Error| error.to_string())?;
        found.ok_or_else(|| format!("{name} has not been fetched; `zzz name resolve` does that"))
    }

    fn shelf(&self, shelf: Shelf) -> PathBuf {
        self.root.join(match shelf {
            Shelf::Bindings => "bindings",
            Shelf::Overrides => "overrides",
            Shelf::Announced => "announced",
        })
    }

    fn place(&self, shelf: Shelf, guid: &Guid) -> PathBuf {
        self.shelf(shelf).join(format!("{}/{}", guid.owner, guid.project))
    }

    fn make(&self, folder: &Path) -> io::Result<()> {
        if folder.exists() {
            return Ok(());
        }
        DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
        let home = self.root.parent().unwrap_or(&self.root);
        folder.ancestors().skip(1).take_while(|outer| outer.starts_with(home)).try_for_each(durable::sync_folder)
    }

    /// Its draft is in `names/` itself, since a daemon that starts empties the home's scratch folder.
    pub fn write_with(&self, path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        self.make(&path.with_file_name("")).and_then(|()| durable::replace_with(path, &self.root, write))
    }

    fn write(&self, path: &Path, text: Option<String>) -> io::Result<()> {
        match text {
            Some(text) => self.write_with(path, |mut file| io::Write::write_all(&mut file, text.as_bytes())),
            None => durable::unless_missing(
                fs::remove_file(path).and_then(|()| durable::sync_folder(&path.with_file_name(""))),
            ),
        }
    }
}

fn sealed(hash: Hash, form: &Sexp) -> String {
    let text = format!("{form:#}\n");
    format!(";; {:016x}\n{text}", xxh3_64(format!("{hash}{text}").as_bytes()))
}

fn read<T>(path: &Path, parse: impl Fn(&str) -> Result<T, String>) -> io::Result<Option<T>> {
    let bytes = durable::unless_missing(fs::read(path).map(Some))?;
    bytes.map(|bytes| parse(&String::from_utf8_lossy(&bytes)).map_err(|why| damaged(path, why))).transpose()
}

fn listed<T: std::str::FromStr + Ord>(folder: &Path) -> io::Result<Vec<T>> {
    let entries: Vec<_> = durable::unless_missing(fs::read_dir(folder).and_then(Iterator::collect))?;
    let mut all: Vec<T> =
        entries.iter().filter_map(|it: &fs::DirEntry| it.file_name().to_str()?.parse().ok()).collect();
    all.sort();
    Ok(all)
}
