//! `depot/`: the objects that a home has sent or received, and what it believes others to have.
//!
//! A chunk is not copied. The depot notes a place in the home where it can be read: in an attachment, in a job's
//! directory or, until it has either, in the pack that it arrived in. Each read is checked against the hash, so a file
//! that has changed or gone is only something forgotten, which the protocol allows for. Nothing here need be durable.

mod models;
mod upkeep;

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use zzz_core::bytes::Bytes;
use zzz_core::object::Hash;
use zzz_store::durable::unique_name;
use zzz_store::foreign::open_plain;
use zzz_store::home::Home;

use crate::object::{HEAD_BYTES, Kind, Object, Outline, Sink, Source};
use crate::{blob, walk};
pub(crate) use models::Belief;
pub use models::{Model, ModelId};

const FORMAT: u32 = 1;
const PACKS: &str = "packs";
const DRAFTS: &str = "drafts";
/// What a process that is killed may have to be sent again: this much, or an eighth of its pack. Each batch rewrites
/// pages all over the index, so a large transfer wants few.
const MAX_UNNOTED_BYTES: u64 = 8 << 20;
/// What it costs to note a chunk that is in a file already, in the same measure.
const ROW_BYTES: u64 = 128;
const ROOM_CHECKED_BYTES: u64 = 8 << 20;

pub struct Depot {
    home: Home,
    index: Connection,
    /// No transaction is open while this process waits for a peer, so what it keeps is noted in batches.
    unnoted: Unnoted,
    pack: Option<Pack>,
    /// Whether each file that has been asked after is there.
    present: HashMap<i64, bool>,
    last_read: Option<(i64, File)>,
}

#[derive(Default)]
struct Unnoted {
    objects: Vec<Object>,
    places: Vec<(PathBuf, Vec<Place>)>,
    bytes: u64,
}

/// A chunk, and where it is in its file.
type Place = (Hash, Range<u64>);

/// Chunks as they arrive. It is locked for as long as it is being written.
struct Pack {
    path: PathBuf,
    file: File,
    length: u64,
}

/// A folder of this process's own. It goes when it is dropped or, after a crash, at the next tidying.
pub struct Draft {
    pub path: PathBuf,
    _lock: File,
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn today() -> i64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 86_400) as i64
}

/// Wherever it comes from, an error of SQLite's is about the depot.
pub fn explained(error: anyhow::Error, home: &Home) -> anyhow::Error {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    match code {
        Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => error.context(format!(
            "{} is damaged; it holds only copies and models, so deleting it loses no job",
            home.depot().display()
        )),
        _ => error,
    }
}

impl Depot {
    pub fn open(home: &Home) -> Result<Self> {
        home.prepare()?;
        let mut folders = DirBuilder::new();
        [PACKS, DRAFTS].iter().try_for_each(|it| folders.mode(0o700).recursive(true).create(home.depot().join(it)))?;
        let _turn = take_turn(home)?;
        let index = Connection::open(home.depot().join("index.db"))?;
        index.busy_timeout(Duration::from_secs(600))?;
        index.execute_batch(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;
             PRAGMA cache_size = -16384",
        )?;
        let format: u32 = index.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(format <= FORMAT, "{} is in format {format}, from a newer zzz; upgrade zzz", home.depot().display());
        if format == 0 {
            index.execute_batch(concat!("BEGIN;", include_str!("schema.sql"), "COMMIT"))?;
        }
        let (unnoted, pack, present, last_read) = Default::default();
        Ok(Self { home: home.clone(), index, unnoted, pack, present, last_read })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn draft(&self) -> Result<Draft> {
        let (_turn, path) = (take_turn(&self.home)?, self.home.depot().join(DRAFTS).join(unique_name()?));
        let lock = fs::create_dir(&path).and_then(|()| File::open(&path))?;
        Ok(lock.lock().map(|()| Draft { path, _lock: lock })?)
    }

    /// For a file in the home that is named for its content. It is read only the first time.
    pub(crate) fn pack_unchanging(&mut self, path: &Path) -> Result<Hash> {
        let known =
            self.index.query_row("SELECT root FROM files WHERE path = ?", [self.key_of(path)], |row| row.get(0));
        let known = known.optional()?.flatten().map(Hash).filter(|_| path.exists());
        self.present.clear();
        if let Some(root) = known
            && walk::missing(self, root)?.is_empty()
        {
            return Ok(root);
        }
        let root = blob::pack(open_plain(path)?, path, self)?;
        self.note()?;
        Ok(self.index.execute("UPDATE files SET root = ? WHERE path = ?", (root.0, self.key_of(path))).map(|_| root)?)
    }

    /// The file at `path` is said to hold this content, whose chunks can be read from there from now on.
    pub(crate) fn note_file(&mut self, path: &Path, root: Hash) -> Result<()> {
        // A few objects can claim any length, and so any number of chunks.
        if blob::length(self, root)? > fs::metadata(path).map_or(0, |file| file.len()) {
            return Ok(());
        }
        let mut places = Vec::new();
        blob::each_chunk(self, root, &mut |_, hash, range| {
            places.push((hash, range));
            Ok(())
        })?;
        self.unnoted.places.push((path.into(), places));
        Ok(())
    }

    /// Makes what has been kept known to other processes, and to later ones.
    pub fn note(&mut self) -> Result<()> {
        if self.unnoted.objects.is_empty() && self.unnoted.places.is_empty() {
            return Ok(());
        }
        let Unnoted { objects, places, .. } = std::mem::take(&mut self.unnoted);
        let places: Vec<_> = places.into_iter().map(|(path, places)| (self.key_of(&path), places)).collect();
        let batch = self.index.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let keep = "INSERT INTO objects VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET used_on = ?2 WHERE used_on <> ?2";
        for object in objects {
            batch.prepare_cached(keep)?.execute((object.hash().0, today(), object.bytes()))?;
        }
        for (path, places) in places {
            let name = "INSERT INTO files (path) VALUES (?) ON CONFLICT DO UPDATE SET path = path RETURNING id";
            let file: i64 = batch.prepare_cached(name)?.query_row([path], |row| row.get(0))?;
            self.present.remove(&file);
            let mut place = batch.prepare_cached("INSERT OR REPLACE INTO places VALUES (?, ?, ?, ?)")?;
            for (hash, Range { start, end }) in places {
                place.execute((hash.0, file, start as i64, (end - start) as i64))?;
            }
        }
        Ok(batch.commit()?)
    }

    fn count_unnoted(&mut self, bytes: u64) -> Result<()> {
        self.unnoted.bytes += bytes;
        let most = MAX_UNNOTED_BYTES.max(self.pack.as_ref().map_or(0, |pack| pack.length / 8));
        if self.unnoted.bytes > most { self.note() } else { Ok(()) }
    }

    /// Relative, since a home may be moved.
    fn key_of(&self, path: &Path) -> Vec<u8> {
        path.strip_prefix(self.home.root()).unwrap_or(path).as_os_str().as_bytes().into()
    }

    fn path_of(&self, key: Vec<u8>) -> PathBuf {
        self.home.root().join(Bytes(key).as_path())
    }

    /// One that is in a file which is there: the file, its path, the start and the length.
    fn place_of(&mut self, hash: Hash) -> Result<Option<(i64, PathBuf, u64, u32)>> {
        let query = "SELECT id, path, start, length FROM places JOIN files ON id = file WHERE hash = ?";
        let mut places = self.index.prepare_cached(query)?;
        for place in places.query_map([hash.0], |row| <(i64, Vec<u8>, i64, u32)>::try_from(row))? {
            let (file, path, start, length) = place?;
            let path = self.path_of(path);
            if *self.present.entry(file).or_insert_with(|| path.exists()) {
                return Ok(Some((file, path, start as u64, length)));
            }
        }
        Ok(None)
    }

    fn stored(&self, hash: Hash) -> Result<Option<Object>> {
        let mut query = self.index.prepare_cached("SELECT bytes FROM objects WHERE hash = ?")?;
        match query.query_row([hash.0], |row| row.get(0)).optional()?.map(|bytes| Object::checked(hash, bytes)) {
            Some(Err(_)) => Ok(self.index.execute("DELETE FROM objects WHERE hash = ?", [hash.0]).map(|_| None)?),
            sound => sound.transpose(),
        }
    }

    fn read_chunk(&mut self, hash: Hash) -> Result<Option<Object>> {
        while let Some((id, path, start, length)) = self.place_of(hash)? {
            let known = self.last_read.take().filter(|(known, _)| *known == id);
            self.last_read = known.or_else(|| Some((id, open_plain(&path).ok()?)));
            let mut body = vec![0; length as usize];
            let is_read = self.last_read.as_ref().is_some_and(|(_, file)| file.read_exact_at(&mut body, start).is_ok());
            match Object::new(Kind::Chunk, &[], &body) {
                Ok(chunk) if is_read && chunk.hash() == hash => return Ok(Some(chunk)),
                _ => self.index.execute("DELETE FROM places WHERE hash = ? AND file = ?", (hash.0, id))?,
            };
        }
        Ok(None)
    }

    /// Gives the pack, and where in it the chunk starts.
    fn append(&mut self, chunk: &Object) -> Result<(PathBuf, u64)> {
        let pack = match &mut self.pack {
            Some(pack) => pack,
            none => {
                let (_turn, path) = (take_turn(&self.home)?, self.home.depot().join(PACKS).join(unique_name()?));
                let file = File::create_new(&path)?;
                none.insert(file.lock().map(|()| Pack { path, file, length: 0 })?)
            }
        };
        let start = pack.length;
        pack.file.write_all_at(chunk.body(), start).with_context(|| format!("cannot write {}", pack.path.display()))?;
        pack.length += chunk.body().len() as u64;
        self.unnoted.bytes += chunk.body().len() as u64;
        if start / ROOM_CHECKED_BYTES < pack.length / ROOM_CHECKED_BYTES {
            self.home.has_room(ROOM_CHECKED_BYTES)?;
        }
        Ok((pack.path.clone(), start))
    }
}

/// So that no tidying finds a draft or a pack between its making and its lock.
fn take_turn(home: &Home) -> Result<File> {
    let folder = File::open(home.depot())?;
    Ok(folder.lock().map(|()| folder)?)
}

impl Source for Depot {
    fn get(&mut self, hash: Hash) -> Result<Option<Object>> {
        self.note()?;
        self.read_chunk(hash)?.map_or_else(|| self.stored(hash), |chunk| Ok(Some(chunk)))
    }

    fn outline(&mut self, hash: Hash) -> Result<Option<Outline>> {
        self.note()?;
        Ok(match self.place_of(hash)? {
            Some((.., length)) => {
                Some(Outline { kind: Kind::Chunk, bytes: HEAD_BYTES as u32 + length, references: Vec::new() })
            }
            None => self.stored(hash)?.map(|object| object.outline()),
        })
    }
}

impl Sink for Depot {
    fn keep(&mut self, object: &Object) -> Result<Hash> {
        if object.kind() != Kind::Chunk {
            self.unnoted.objects.push(object.clone());
            self.count_unnoted(object.bytes().len() as u64 + ROW_BYTES).map(|()| object.hash())
        } else if self.read_chunk(object.hash())?.is_some() {
            Ok(object.hash())
        } else {
            self.append(object).and_then(|(pack, start)| self.keep_from(object, &pack, start))
        }
    }

    fn keep_from(&mut self, chunk: &Object, file: &Path, start: u64) -> Result<Hash> {
        let place = (chunk.hash(), start..start + chunk.body().len() as u64);
        match self.unnoted.places.last_mut().filter(|(last, _)| last == file) {
            Some((_, places)) => places.push(place),
            None => self.unnoted.places.push((file.into(), vec![place])),
        }
        self.count_unnoted(ROW_BYTES).map(|()| chunk.hash())
    }
}

impl Drop for Depot {
    fn drop(&mut self) {
        let _ = self.note();
    }
}
