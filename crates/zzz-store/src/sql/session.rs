//! An open transaction. What many changes touch (the head, tallies, use counts, summaries) is gathered here and written once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};

use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::name::Name;
use zzz_core::object::{Hash, Object};
use zzz_core::queue::Queue;
use zzz_core::summary::{Key, Summary};
use zzz_core::trace::Entry;

use super::ahead::Ahead;
use super::rows::{Head, seal, unseal};
use super::{Database, Value, values};
use crate::ledger::{Error, Result, Transaction};
use crate::mark::{Mark, SignedMark};

/// An open transaction, for reading or for writing. Dropping it rolls it back.
pub struct Session<'a> {
    pub database: &'a dyn Database,
    writer: Option<&'a mut WriterState>,
    changes_before: u64,
    head: Option<Head>,
    queues: Option<BTreeMap<Name, Queue>>,
    last_entry: Option<u64>,
    has_changed_head: bool,
    changed_queues: BTreeSet<Name>,
    objects: BTreeMap<Hash, Pending>,
    pub(super) summaries: BTreeMap<Key, Summary>,
    pub(super) ahead: Ahead,
}

/// What a writer carries from a commit to its next transaction, so as not to read it again.
pub struct WriterState {
    pub mark: File,
    /// What is in that file, on a shared ledger. This home's readers go by it too.
    pub signed: Option<Arc<Mutex<SignedMark>>>,
    head: Option<Head>,
    queues: Option<BTreeMap<Name, Queue>>,
    last_entry: Option<u64>,
}

impl WriterState {
    pub fn new(mark: File) -> Self {
        Self { mark, signed: None, head: None, queues: None, last_entry: None }
    }

    /// For one that is not the ledger's only writer.
    pub fn forget(&mut self) {
        (self.head, self.queues, self.last_entry) = (None, None, None);
    }
}

#[derive(Default)]
struct Pending {
    more_uses: i64,
    object: Option<Object>,
}

impl<'a> Session<'a> {
    pub fn new(database: &'a dyn Database, mut writer: Option<&'a mut WriterState>) -> Result<Self> {
        let carried = writer.as_mut().map(|it| (it.head.take(), it.queues.take(), it.last_entry.take()));
        let (head, queues, last_entry) = carried.unwrap_or_default();
        Ok(Self {
            database,
            writer,
            changes_before: database.changes()?,
            head,
            queues,
            last_entry,
            has_changed_head: false,
            changed_queues: BTreeSet::new(),
            objects: BTreeMap::new(),
            summaries: BTreeMap::new(),
            ahead: Ahead::default(),
        })
    }

    /// Reads what nearly every transaction needs, in one go.
    pub fn preload(&mut self) -> Result<()> {
        let query = "SELECT (SELECT coalesce(max(number), 0) FROM trace), record, checksum FROM head
            UNION ALL SELECT NULL, record, checksum FROM queues";
        let (mut head, mut queues) = (None, BTreeMap::new());
        self.each(query, &[], |row| match row.integer_or_null(0).flatten() {
            Some(last) => unseal::<Head>(row, "its head").map(|it| head = Some((it, last as u64))),
            None => unseal::<Queue>(row, "a queue").map(|queue| _ = queues.insert(queue.name.clone(), queue)),
        })?;
        let (head, last_entry) = head.ok_or_else(|| Error::Damaged("its head is missing".into()))?;
        (self.head, self.queues, self.last_entry) = (Some(head), Some(queues), Some(last_entry));
        Ok(())
    }

    /// That it has all that this mark's home has committed.
    pub fn check(&mut self, mark: SignedMark) -> Result<()> {
        let head = self.head.insert(self.current_head()?);
        mark.check(head.mark, &head.signatures)
    }

    /// Has its next ids and commits come after this mark's.
    pub fn skip_past(&mut self, mark: Mark) -> Result<()> {
        let own = &mut self.head()?.mark;
        (own.commits, own.last_job) = (own.commits.max(mark.commits), own.last_job.max(mark.last_job));
        Ok(())
    }

    /// Makes a ledger of empty tables, whose ids start after `last_job`, and commits it.
    pub fn found(mut self, last_job: JobId) -> Result<()> {
        let mark = Mark { ledger: crate::durable::random()?, commits: 0, last_job };
        let (unsuccessful_removals, scheduled_history, hook_changes, signatures) = Default::default();
        let (record, checksum) =
            seal(&Head { mark, clock: None, unsuccessful_removals, scheduled_history, hook_changes, signatures })?;
        self.run("INSERT INTO head VALUES (?, ?)", values![&record, checksum])?;
        Queue::built_in().into_iter().try_for_each(|queue| self.set_queue(&queue.name, queue.settings))?;
        Box::new(self).commit().map(drop)
    }

    /// Checks the queues and the head, and says how far the ledger has got.
    pub fn reached(&self) -> Result<Mark> {
        let queues = self.stored_queues()?;
        if !Queue::built_in().iter().all(|built_in| queues.iter().any(|queue| queue.name == built_in.name)) {
            return Err(Error::Damaged("a built-in queue is missing".into()));
        }
        Ok(self.stored_head()?.mark)
    }

    /// Under the next number, or `least` if that is higher.
    pub fn record_from(&mut self, least: u64, entry: &Entry) -> Result<u64> {
        let (record, checksum) = seal(entry)?;
        let number = least.max(self.last_entry()? + 1);
        let [first, last] = entry.jobs.map_or([Value::Integer(None); 2], |jobs| *values![jobs.first, jobs.last]);
        let row = values![number, first, last, entry.service.as_deref(), &record, checksum];
        self.database.gather("INSERT INTO trace VALUES (?, ?, ?, ?, ?, ?)", row, None)?;
        Ok(*self.last_entry.insert(number))
    }

    pub(super) fn last_entry(&self) -> Result<u64> {
        self.last_entry.map_or_else(|| self.number("SELECT coalesce(max(number), 0) FROM trace", &[]), Ok)
    }

    pub(super) fn current_head(&self) -> Result<Head> {
        self.head.clone().map_or_else(|| self.stored_head(), Ok)
    }

    pub(super) fn pending_queues(&self) -> Option<Vec<Queue>> {
        self.queues.as_ref().map(|queues| queues.values().cloned().collect())
    }

    pub(super) fn pending_object(&self, hash: Hash) -> Option<&Object> {
        self.objects.get(&hash)?.object.as_ref()
    }

    pub(super) fn head(&mut self) -> Result<&mut Head> {
        let head = self.head.take().map_or_else(|| self.stored_head(), Ok)?;
        self.has_changed_head = true;
        Ok(self.head.insert(head))
    }

    pub(super) fn all_queues(&mut self) -> Result<&mut BTreeMap<Name, Queue>> {
        if self.queues.is_none() {
            self.queues = Some(self.stored_queues()?.into_iter().map(|queue| (queue.name.clone(), queue)).collect());
        }
        Ok(self.queues.get_or_insert_default())
    }

    pub(super) fn queue(&mut self, name: &Name) -> Result<&mut Queue> {
        if !self.changed_queues.contains(name) {
            self.changed_queues.insert(name.clone());
        }
        self.all_queues()?.get_mut(name).ok_or_else(|| Error::Damaged(format!("the queue {name} is missing")))
    }

    /// Counts the job in or out of its queue, and of its objects' uses.
    pub(super) fn account(&mut self, job: &Job, change: i64) -> Result<()> {
        for hash in [job.definition, job.surroundings] {
            self.objects.entry(hash).or_default().more_uses += change;
        }
        self.queue(&job.place.queue)?.count(job.life.stage(), job.holder(), change);
        Ok(())
    }

    pub(super) fn store_summaries(&mut self) -> Result<()> {
        std::mem::take(&mut self.summaries).into_iter().try_for_each(|(key, summary)| self.store_summary(key, summary))
    }

    pub(super) fn exchange_uses(&mut self, old: impl Iterator<Item = Hash>, new: impl Iterator<Item = Hash>) {
        for (hash, change) in old.map(|hash| (hash, -1)).chain(new.map(|hash| (hash, 1))) {
            self.objects.entry(hash).or_default().more_uses += change;
        }
    }

    /// If that is the end of it, gives its files.
    fn store_object(&self, hash: Hash, Pending { more_uses, object }: &Pending) -> Result<Vec<Hash>> {
        let uses = values![*more_uses, &hash];
        let known = *more_uses == 0 || self.hits("UPDATE objects SET uses = uses + ? WHERE hash = ?", uses)?;
        match object {
            Some(object) if !known => {
                let statement = "INSERT INTO bodies VALUES ((SELECT coalesce(max(id), 0) + 1 FROM bodies), ?)";
                self.run(statement, values![object.bytes()])?;
                self.run("INSERT INTO objects VALUES (?2, ?1, (SELECT max(id) FROM bodies))", uses)?;
                for file in &object.files {
                    self.run("INSERT INTO files VALUES (?, ?)", values![&hash, file])?;
                }
            }
            None if !known => return Err(Error::Damaged(format!("the object {hash} is missing"))),
            _ if *more_uses < 0 => {
                self.run(
                    "DELETE FROM bodies WHERE id = (SELECT body FROM objects WHERE hash = ? AND uses = 0)",
                    values![&hash],
                )?;
                if self.hits("DELETE FROM objects WHERE hash = ? AND uses = 0", values![&hash])? {
                    let statement = "DELETE FROM files WHERE object = ? RETURNING file";
                    return self.all(statement, values![&hash], |row| row.hash(0));
                }
            }
            _ => {}
        }
        Ok(Vec::new())
    }

    pub(super) fn hold_object(&mut self, object: &Object) {
        self.objects.entry(object.hash()).or_default().object.get_or_insert_with(|| object.clone());
    }

    pub(super) fn conclude(&mut self) -> Result<Vec<Hash>> {
        self.store_summaries()?;
        let mut freed = Vec::new();
        for (&hash, pending) in &self.objects {
            freed.extend(self.store_object(hash, pending)?);
        }
        freed.iter().try_for_each(|&file| self.drop_attachment(file))?;
        for queue in self.changed_queues.iter().filter_map(|name| self.queues.as_ref()?.get(name)) {
            let (record, checksum) = seal(queue)?;
            let statement =
                "INSERT INTO queues VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET record = ?2, checksum = ?3";
            self.run(statement, values![&queue.name, &record, checksum])?;
        }
        if self.has_changed_head || !self.changed_queues.is_empty() || self.database.changes()? > self.changes_before {
            let signed = self.writer.as_ref().and_then(|writer| writer.signed.clone());
            let signed = || signed.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner));
            let head = self.head()?;
            head.mark.commits += 1;
            if let Some(signed) = signed() {
                head.signatures.sign(signed.signature, head.mark.commits);
            }
            let (mark, (record, checksum)) = (head.mark, seal(head)?);
            self.run("UPDATE head SET record = ?, checksum = ?", values![&record, checksum])?;
            self.database.commit()?;
            // The commit stands whatever happens now, and a mark may lag.
            let _ = self.writer.as_ref().map(|writer| mark.overwrite(&writer.mark));
            if let Some(mut signed) = signed() {
                signed.mark = mark;
            }
        }
        if let Some(writer) = self.writer.take() {
            (writer.head, writer.queues, writer.last_entry) = (self.head.take(), self.queues.take(), self.last_entry);
        }
        Ok(freed)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.database.roll_back();
    }
}
