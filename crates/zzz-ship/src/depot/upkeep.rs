//! What the depot as a whole holds, and letting go of what it no longer needs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use zzz_core::object::Hash;
use zzz_store::durable::unless_missing;

use super::{DRAFTS, Depot, PACKS, take_turn, today};
use crate::object::Source;
use crate::walk::Item;

const KEPT_DAYS: i64 = 30;
/// A job that has landed may change a few of its files at once. Their chunks must not keep gigabytes of pack alive.
const MAX_STRAGGLERS: usize = 8;

impl Depot {
    /// Keeps these for a while longer.
    pub fn touch(&mut self, items: &[Item]) -> Result<()> {
        let batch = self.index.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        for item in items.iter().filter(|item| item.kind != crate::object::Kind::Chunk) {
            batch
                .prepare_cached("UPDATE objects SET used_on = ?1 WHERE hash = ?2 AND used_on <> ?1")?
                .execute((today(), item.hash.0))?;
        }
        Ok(batch.commit()?)
    }

    /// Every object that is here with all that it leads to, in order. Each is kept for a while longer. A chunk counts only
    /// in a file that never changes.
    pub(crate) fn inventory(&mut self) -> Result<Vec<Hash>> {
        for content in self.home.attachments()? {
            // One that has just been collected is simply not listed.
            let _ = self.pack_unchanging(&self.home.attachment(content));
        }
        self.tidy()?;
        self.index.execute("UPDATE objects SET used_on = ?", [today()])?;
        let lasting = "SELECT hash FROM objects UNION SELECT hash FROM places JOIN files ON id = file
            WHERE CAST(path AS TEXT) GLOB 'objects/*' OR CAST(path AS TEXT) GLOB 'names/*'";
        let mut whole: HashSet<_> = self.hashes(lasting, ())?.into_iter().collect();
        let (mut users, mut lost) = (HashMap::<Hash, Vec<Hash>>::new(), Vec::new());
        for hash in self.hashes("SELECT hash FROM objects", ())? {
            match self.outline(hash)? {
                Some(it) if it.references.iter().all(|inner| whole.contains(inner)) => {
                    it.references.into_iter().for_each(|inner| users.entry(inner).or_default().push(hash));
                }
                _ => lost.push(hash),
            }
        }
        while let Some(hash) = lost.pop() {
            whole.remove(&hash);
            lost.extend(users.remove(&hash).unwrap_or_default());
        }
        let mut whole: Vec<_> = whole.into_iter().collect();
        whole.sort_unstable();
        Ok(whole)
    }

    pub(super) fn hashes(&self, query: &str, parameters: impl rusqlite::Params) -> Result<Vec<Hash>> {
        Ok(self.index.prepare(query)?.query_map(parameters, |row| row.get(0).map(Hash))?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn note_volume(&mut self, domain: &str, number: u16) -> Result<()> {
        self.note()?;
        self.index.execute("INSERT OR REPLACE INTO volumes VALUES (?, ?, ?)", (domain, number, today()))?;
        Ok(())
    }

    pub(crate) fn opened_volumes(&self, domain: &str) -> Result<Vec<u16>> {
        let mut query = self.index.prepare("SELECT number FROM volumes WHERE domain = ?")?;
        Ok(query.query_map([domain], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The chunks that have arrived since the last tidying are not wanted after all.
    pub(crate) fn discard_pack(&mut self) -> Result<()> {
        let Some(pack) = self.pack.take() else { return Ok(()) };
        self.unnoted.places.retain(|(path, _)| *path != pack.path);
        self.last_read = None;
        self.remove_file(&pack.path)
    }

    /// Ends this process's pack, and deletes each whose chunks, but for a few that move to the index, have another place.
    pub(crate) fn tidy_packs(&mut self) -> Result<()> {
        self.note()?;
        (self.pack, self.last_read) = (None, None);
        let needed = "SELECT own.hash FROM files JOIN places own ON own.file = id WHERE path = ? AND NOT EXISTS (
            SELECT 1 FROM places other JOIN files ON id = other.file WHERE other.hash = own.hash AND other.file <> own.file)
            LIMIT ?";
        let _turn = take_turn(&self.home)?;
        for (path, pack) in self.unlocked(PACKS)? {
            let age = pack.metadata()?.modified()?.elapsed().unwrap_or_default();
            self.forget_files_beside(&path)?;
            let stragglers = match age > Duration::from_hours(24) * KEPT_DAYS as u32 {
                true => Vec::new(),
                false => self.hashes(needed, (self.key_of(&path), MAX_STRAGGLERS as i64 + 1))?,
            };
            if stragglers.len() <= MAX_STRAGGLERS {
                for hash in stragglers {
                    let chunk = self.read_chunk(hash)?;
                    self.unnoted.objects.extend(chunk);
                }
                self.last_read = None;
                self.note()?;
                self.remove_file(&path)?;
            }
        }
        self.unlocked(DRAFTS)?.into_iter().try_for_each(|(path, _)| Ok(unless_missing(fs::remove_dir_all(path))?))
    }

    pub fn tidy(&mut self) -> Result<()> {
        self.tidy_packs()?;
        self.forget_gone_files("SELECT path FROM files", ())?;
        for table in ["objects WHERE used_on", "known WHERE assumed_on", "volumes WHERE opened_on"] {
            self.index.execute(&format!("DELETE FROM {table} < ?"), [today() - KEPT_DAYS])?;
        }
        Ok(())
    }

    /// So that no file which has gone passes for another place of this pack's chunks.
    fn forget_files_beside(&mut self, pack: &Path) -> Result<()> {
        let beside = "SELECT path FROM files WHERE id IN (
            SELECT other.file FROM files JOIN places own ON own.file = id JOIN places other USING (hash) WHERE path = ?)";
        self.forget_gone_files(beside, [self.key_of(pack)])
    }

    fn forget_gone_files(&mut self, query: &str, parameters: impl rusqlite::Params) -> Result<()> {
        let keys: Vec<Vec<u8>> =
            self.index.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?;
        for path in keys.into_iter().map(|key| self.path_of(key)).filter(|path| !path.exists()) {
            self.index.prepare_cached("DELETE FROM files WHERE path = ?")?.execute([self.key_of(&path)])?;
        }
        Ok(())
    }

    fn remove_file(&mut self, path: &Path) -> Result<()> {
        unless_missing(fs::remove_file(path))?;
        Ok(self.index.execute("DELETE FROM files WHERE path = ?", [self.key_of(path)]).map(drop)?)
    }

    /// Those that no process is using, each now locked.
    fn unlocked(&self, folder: &str) -> Result<Vec<(PathBuf, File)>> {
        let lock = |path: PathBuf| File::open(&path).ok().filter(|it| it.try_lock().is_ok()).map(|it| (path, it));
        Ok(fs::read_dir(self.home.depot().join(folder))?.flatten().filter_map(|entry| lock(entry.path())).collect())
    }
}

#[cfg(test)]
mod tests {
    use zzz_store::home::Home;

    use super::*;
    use crate::object::{Kind, Object, Sink};

    #[test]
    fn a_few_chunks_do_not_keep_their_pack_and_are_not_lost_with_it() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let mut depot = Depot::open(&Home::at(folder.path())?)?;
        let bytes: Vec<_> = (0..=MAX_STRAGGLERS as u8).collect();
        let chunks = bytes.chunks(1).map(|body| Object::new(Kind::Chunk, &[], body)).collect::<Result<Vec<_>, _>>()?;
        chunks.iter().try_for_each(|chunk| depot.keep(chunk).map(drop))?;
        depot.tidy()?;
        assert_eq!(depot.unlocked(PACKS)?.len(), 1);

        let copy = folder.path().join("copy");
        fs::write(&copy, chunks[0].body())?;
        depot.keep_from(&chunks[0], &copy, 0)?;
        depot.tidy()?;
        assert_eq!(depot.unlocked(PACKS)?.len(), 0);
        for chunk in &chunks {
            assert_eq!(depot.get(chunk.hash())?.map(|it| it.hash()), Some(chunk.hash()));
        }
        Ok(())
    }
}
