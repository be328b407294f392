//! Transactions. What many changes touch (the head, tallies, use counts, summaries) is gathered here and written once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use jiff::civil::Date;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, params_from_iter};
use zzz_core::bytes::Bytes;
use zzz_core::declaration::Source;
use zzz_core::definition::Command;
use zzz_core::flow::Part;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{self, Notice};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::merging::Member;
use zzz_core::name::Name;
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Pace, Queue, Settings};
use zzz_core::schedule;
use zzz_core::state::Stage;
use zzz_core::summary::{Key, Summary};
use zzz_core::time::Time;
use zzz_core::trace::Entry;
use zzz_core::words::joined;
use zzz_service::Record;

use super::rows::{self, Head, clamp, seal, sql};
use super::summaries;
use crate::ledger::{ClockReading, Error, Receipt, Result, Snapshot, Transaction, Version};

const ROWS_IN_STATEMENT: usize = 64;
const MOST_PENDING_SUMMARIES: usize = 1000;

/// An open SQLite transaction, for reading or for writing. Dropping it rolls it back.
pub struct Session<'a> {
    pub connection: &'a Connection,
    writer: Option<&'a mut WriterState>,
    changes_before: u64,
    head: Option<Head>,
    queues: Option<BTreeMap<Name, Queue>>,
    has_changed_head: bool,
    changed_queues: BTreeSet<Name>,
    objects: BTreeMap<Hash, Pending>,
    pub summaries: BTreeMap<Key, Summary>,
}

/// What the one writer carries from a commit to its next transaction, so as not to read it again.
pub struct WriterState {
    pub mark: File,
    head: Option<Head>,
    queues: Option<BTreeMap<Name, Queue>>,
}

impl WriterState {
    pub fn new(mark: File) -> Self {
        Self { mark, head: None, queues: None }
    }
}

#[derive(Default)]
struct Pending {
    more_uses: i64,
    object: Option<Object>,
}

impl<'a> Session<'a> {
    pub fn begin(connection: &'a Connection, begin: &str, mut writer: Option<&'a mut WriterState>) -> Result<Self> {
        connection.prepare_cached(begin)?.execute(())?;
        let (head, queues) =
            writer.as_mut().map(|writer| (writer.head.take(), writer.queues.take())).unwrap_or_default();
        Ok(Self {
            connection,
            writer,
            changes_before: connection.total_changes(),
            head,
            queues,
            has_changed_head: false,
            changed_queues: BTreeSet::new(),
            objects: BTreeMap::new(),
            summaries: BTreeMap::new(),
        })
    }

    pub fn current_head(&self) -> Result<Head> {
        self.head.clone().map_or_else(|| self.stored_head(), Ok)
    }

    pub fn pending_queues(&self) -> Option<Vec<Queue>> {
        self.queues.as_ref().map(|queues| queues.values().cloned().collect())
    }

    pub fn pending_object(&self, hash: Hash) -> Option<&Object> {
        self.objects.get(&hash)?.object.as_ref()
    }

    pub fn run(&self, statement: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(statement)?.execute(parameters)?)
    }

    fn head(&mut self) -> Result<&mut Head> {
        let head = self.head.take().map_or_else(|| self.stored_head(), Ok)?;
        self.has_changed_head = true;
        Ok(self.head.insert(head))
    }

    fn all_queues(&mut self) -> Result<&mut BTreeMap<Name, Queue>> {
        if self.queues.is_none() {
            self.queues = Some(self.stored_queues()?.into_iter().map(|queue| (queue.name.clone(), queue)).collect());
        }
        Ok(self.queues.get_or_insert_default())
    }

    fn queue(&mut self, name: &Name) -> Result<&mut Queue> {
        if !self.changed_queues.contains(name) {
            self.changed_queues.insert(name.clone());
        }
        self.all_queues()?.get_mut(name).ok_or_else(|| Error::Damaged(format!("the queue {name} is missing")))
    }

    /// Counts the job in or out of its queue, and of its objects' uses.
    fn account(&mut self, job: &Job, change: i64) -> Result<()> {
        for hash in [job.definition, job.surroundings] {
            self.objects.entry(hash).or_default().more_uses += change;
        }
        self.queue(&job.place.queue)?.tally.add(job.life.stage(), change);
        Ok(())
    }

    fn unfile(&mut self, job: &Job) -> Result<()> {
        let generation = clamp(job.life.generation.0);
        if self.run("DELETE FROM jobs WHERE id = ? AND generation = ?", [sql(job.id), generation])? == 0 {
            return Err(Error::Conflict(job.id));
        }
        for label in &job.place.labels {
            self.run("DELETE FROM labels WHERE label = ? AND job = ?", (&**label, sql(job.id)))?;
        }
        if job.origin.is_some() {
            self.run("DELETE FROM runs WHERE job = ?", [sql(job.id)])?;
            self.head()?.scheduled_history -= u64::from(job.life.stage().has_ended());
        }
        self.account(job, -1)
    }

    fn file_labels(&self, job: &Job) -> Result<()> {
        let is_live = !job.life.stage().has_ended();
        let file = |label: &str| self.run("INSERT INTO labels VALUES (?, ?, ?)", (label, sql(job.id), is_live));
        job.place.labels.iter().try_for_each(|label| file(label).map(drop))
    }

    fn file_run(&mut self, job: &Job, had_ended: bool) -> Result<()> {
        let Some((schedule, role, stage, ended)) = rows::run(job) else { return Ok(()) };
        self.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", (sql(job.id), schedule, role, stage, ended))?;
        let history = &mut self.head()?.scheduled_history;
        *history = *history + u64::from(ended.is_some()) - u64::from(had_ended);
        Ok(())
    }

    fn store_summaries(&mut self) -> Result<()> {
        std::mem::take(&mut self.summaries).into_iter().try_for_each(|(key, summary)| self.store_summary(key, summary))
    }

    fn put_notice(&self, number: Option<u64>, hook: &Name, notice: &Notice) -> Result<()> {
        let (record, checksum) = seal(&(hook, notice))?;
        let values = (number.map(clamp), &**hook, clamp(notice.jobs()), record, checksum);
        self.run("INSERT INTO notices VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    fn exchange_uses(&mut self, old: impl Iterator<Item = Hash>, new: impl Iterator<Item = Hash>) {
        for (hash, change) in old.map(|hash| (hash, -1)).chain(new.map(|hash| (hash, 1))) {
            self.objects.entry(hash).or_default().more_uses += change;
        }
    }

    /// If that is the end of it, gives its files.
    fn store_object(&self, hash: Hash, Pending { more_uses, object }: &Pending) -> Result<Vec<Hash>> {
        let known =
            *more_uses == 0 || self.run("UPDATE objects SET uses = uses + ? WHERE hash = ?", (more_uses, hash.0))? > 0;
        match object {
            Some(object) if !known => {
                self.run("INSERT INTO bodies (bytes) VALUES (?)", [object.bytes()])?;
                self.run("INSERT INTO objects VALUES (?, ?, last_insert_rowid())", (hash.0, more_uses))?;
                for file in &object.files {
                    self.run("INSERT INTO files VALUES (?, ?)", [hash.0, file.0])?;
                }
            }
            None if !known => return Err(Error::Damaged(format!("the object {hash} is missing"))),
            _ if *more_uses < 0 => {
                self.run(
                    "DELETE FROM bodies WHERE id = (SELECT body FROM objects WHERE hash = ? AND uses = 0)",
                    [hash.0],
                )?;
                if self.run("DELETE FROM objects WHERE hash = ? AND uses = 0", [hash.0])? > 0 {
                    let statement = "DELETE FROM files WHERE object = ? RETURNING file";
                    return self.all(statement, [hash.0], |row| rows::get(row, 0).map(Hash));
                }
            }
            _ => {}
        }
        Ok(Vec::new())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            let _ = self.run("ROLLBACK", ());
        }
    }
}

impl Transaction for Session<'_> {
    fn allot(&mut self, count: u64) -> Result<IdRange> {
        let last = &mut self.head()?.mark.last_job;
        let first = JobId(last.0 + 1);
        last.0 += count.max(1);
        Ok(IdRange { first, last: *last })
    }

    fn keep(&mut self, object: &Object) -> Result<Hash> {
        self.objects.entry(object.hash()).or_default().object.get_or_insert_with(|| object.clone());
        Ok(object.hash())
    }

    fn insert(&mut self, job: &Job) -> Result<()> {
        let (record, checksum) = seal(job)?;
        let values = rows::columns(job).into_iter().chain([ValueRef::Blob(&record), ValueRef::Integer(checksum)]);
        self.run("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", params_from_iter(values))?;
        self.file_labels(job)?;
        self.file_run(job, false)?;
        self.account(job, 1)
    }

    fn insert_scripts(&mut self, mut job: Job, scripts: &mut dyn Iterator<Item = &[u8]>) -> Result<()> {
        // `?1` is the first id, and `?2` to `?9` are the columns that they share.
        let row = |n| format!("(?1 + {n}, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?{}, ?{})", 10 + 2 * n, 11 + 2 * n);
        // Any failure ends the whole transaction, and saying so spares SQLite a journal for each statement.
        let statement = |rows| format!("INSERT OR ROLLBACK INTO jobs VALUES {}", joined((0..rows).map(row), ", "));
        let full = statement(ROWS_IN_STATEMENT);
        loop {
            let (first, mut sealed) = (sql(job.id), Vec::with_capacity(ROWS_IN_STATEMENT));
            for script in scripts.take(ROWS_IN_STATEMENT) {
                job.command = Some(Command::Sh(script.into()));
                sealed.push(seal(&job)?);
                self.file_labels(&job)?;
                self.file_run(&job, false)?;
                job.id.0 += 1;
            }
            let shared = [ValueRef::Integer(first)].into_iter().chain(rows::columns(&job).into_iter().skip(1));
            let own =
                sealed.iter().flat_map(|(record, checksum)| [ValueRef::Blob(record), ValueRef::Integer(*checksum)]);
            match sealed.len() {
                0 => return Ok(()),
                ROWS_IN_STATEMENT => self.run(&full, params_from_iter(shared.chain(own)))?,
                rows => self.connection.execute(&statement(rows), params_from_iter(shared.chain(own)))?,
            };
            self.account(&job, sealed.len() as i64)?;
        }
    }

    fn update(&mut self, job: &Job, was: Version) -> Result<()> {
        let (record, checksum) = seal(job)?;
        let rest = [ValueRef::Blob(&record), ValueRef::Integer(checksum), ValueRef::Integer(clamp(was.generation.0))];
        let statement = "UPDATE jobs SET generation = ?2, stage = ?3, due = ?4, ended = ?5, record = ?6, checksum = ?7
            WHERE id = ?1 AND generation = ?8";
        if self.run(statement, params_from_iter(rows::columns(job).into_iter().take(5).chain(rest)))? == 0 {
            return Err(Error::Conflict(job.id));
        }
        let stage = job.life.stage();
        for label in job.place.labels.iter().filter(|_| stage.has_ended() != was.stage.has_ended()) {
            self.run(
                "UPDATE labels SET live = ? WHERE label = ? AND job = ?",
                (!stage.has_ended(), &**label, sql(job.id)),
            )?;
        }
        self.file_run(job, was.stage.has_ended())?;
        let tally = &mut self.queue(&job.place.queue)?.tally;
        tally.add(was.stage, -1);
        tally.add(stage, 1);
        Ok(())
    }

    fn replace(&mut self, old: &Job, new: &Job) -> Result<()> {
        self.unfile(old)?;
        self.insert(new)
    }

    fn remove(&mut self, job: &Job) -> Result<()> {
        self.unfile(job)?;
        self.head()?.unsuccessful_removals += u64::from(job.life.stage() != Stage::Succeeded);
        if job.life.was_ever_claimed {
            self.run("INSERT OR IGNORE INTO purges VALUES (?)", [sql(job.id)])?;
            self.clear_parts(job.id)?;
        }
        self.run("DELETE FROM merges WHERE job = ?", [sql(job.id)])?;
        self.run("DELETE FROM gatherers WHERE job = ?", [sql(job.id)])?;
        self.set_needs(job.id, &[])
    }

    fn claim(&mut self, queue: &Name, limit: u64) -> Result<Vec<Job>> {
        let count = self.all_queues()?.get(queue).map_or(0, Queue::startable).min(limit);
        let claim = |id| match self.listed_job(id)? {
            job if job.life.stage() == Stage::Ready && job.place.queue == *queue => Ok(job),
            _ => Err(Error::Damaged(format!("job {id} is listed as ready in {queue}, but is not"))),
        };
        self.up_next(queue, count)?.into_iter().map(claim).collect()
    }

    fn put_part(&mut self, job: JobId, part: &Part) -> Result<()> {
        let (record, checksum) = seal(&(job, part))?;
        let values =
            rows::part_columns(job, part).into_iter().chain([ValueRef::Blob(&record), ValueRef::Integer(checksum)]);
        let statement = "INSERT INTO parts VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT DO UPDATE SET activity = ?3, due = ?4, record = ?5, checksum = ?6";
        self.run(statement, params_from_iter(values)).map(drop)
    }

    fn clear_parts(&mut self, job: JobId) -> Result<()> {
        self.run("DELETE FROM parts WHERE job = ?", [sql(job)]).map(drop)
    }

    fn set_members(&mut self, id: JobId, members: &[Member]) -> Result<()> {
        let (record, checksum) = seal(&(id, members))?;
        self.run("INSERT OR REPLACE INTO merges VALUES (?, ?, ?)", (sql(id), record, checksum)).map(drop)
    }

    fn set_gatherer(&mut self, likeness: Hash, id: JobId) -> Result<()> {
        self.run("INSERT OR REPLACE INTO gatherers VALUES (?, ?)", (sql(id), likeness.0)).map(drop)
    }

    fn set_needs(&mut self, id: JobId, needs: &[JobId]) -> Result<()> {
        self.run("DELETE FROM needs WHERE job = ?", [sql(id)])?;
        needs.iter().try_for_each(|&needed| {
            self.run("INSERT OR IGNORE INTO needs VALUES (?, ?)", [sql(id), sql(needed)]).map(drop)
        })
    }

    fn fulfil(&mut self, id: JobId) -> Result<()> {
        self.run("DELETE FROM needs WHERE needed = ?", [sql(id)]).map(drop)
    }

    fn set_queue(&mut self, name: &Name, settings: Settings) -> Result<()> {
        self.all_queues()?.entry(name.clone()).or_insert_with(|| Queue::new(name.clone(), 0));
        self.queue(name)?.settings = settings;
        Ok(())
    }

    fn set_queue_source(&mut self, queue: &Name, source: Option<Source>) -> Result<()> {
        self.queue(queue).map(|queue| queue.source = source)
    }

    fn set_unit(&mut self, was: Option<&Record>, is: Option<&Record>) -> Result<()> {
        self.exchange_uses(was.into_iter().flat_map(Record::objects), is.into_iter().flat_map(Record::objects));
        if let Some(unit) = is {
            let (record, checksum) = seal(unit)?;
            let statement =
                "INSERT INTO units VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?2, checksum = ?3";
            self.run(statement, (&*unit.name, record, checksum))?;
        } else if let Some(unit) = was {
            self.run("DELETE FROM units WHERE name = ?", [&*unit.name])?;
        }
        Ok(())
    }

    fn set_schedule(&mut self, was: Option<&schedule::Record>, is: Option<&schedule::Record>) -> Result<()> {
        self.exchange_uses(was.into_iter().flat_map(|it| it.objects()), is.into_iter().flat_map(|it| it.objects()));
        if let Some(schedule) = is {
            let (record, checksum) = seal(schedule)?;
            let statement = "INSERT INTO schedules VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT DO UPDATE SET wake = ?2, record = ?3, checksum = ?4";
            self.run(statement, (&*schedule.name, schedule.wake().map(|wake| wake.0), record, checksum))?;
        } else if let Some(schedule) = was {
            self.run("DELETE FROM schedules WHERE name = ?", [&*schedule.name])?;
        }
        Ok(())
    }

    fn set_hook(&mut self, was: Option<&hook::Record>, is: Option<&hook::Record>) -> Result<()> {
        self.exchange_uses(was.into_iter().flat_map(|it| it.objects()), is.into_iter().flat_map(|it| it.objects()));
        if let Some(hook) = was {
            self.run("DELETE FROM hooks WHERE name = ?", [&*hook.name])?;
        }
        if let Some(hook) = is {
            let (record, checksum) = seal(hook)?;
            self.run("INSERT INTO hooks VALUES (?, ?, ?)", (&*hook.name, record, checksum))?;
        } else if let Some(hook) = was {
            self.run("DELETE FROM notices WHERE hook = ?", [&*hook.name])?;
        }
        Ok(())
    }

    fn add_notice(&mut self, hook: &Name, notice: &Notice) -> Result<()> {
        self.put_notice(None, hook, notice)
    }

    fn spend_notice(&mut self, hook: &Name, number: u64, left: Option<&Notice>) -> Result<()> {
        self.run("DELETE FROM notices WHERE number = ?", [clamp(number)])?;
        left.map_or(Ok(()), |left| self.put_notice(Some(number), hook, left))
    }

    fn set_text(&mut self, source: &Bytes, text: Option<&Bytes>) -> Result<()> {
        self.run("DELETE FROM texts WHERE source = ?", [&source.0])?;
        let Some((record, checksum)) = text.map(seal).transpose()? else { return Ok(()) };
        self.run("INSERT INTO texts VALUES (?, ?, ?)", (&source.0, record, checksum)).map(drop)
    }

    fn pace(&mut self, queue: &Name) -> Result<&mut Pace> {
        Ok(&mut self.queue(queue)?.pace)
    }

    fn remove_queue(&mut self, name: &Name) -> Result<()> {
        self.all_queues()?.remove(name);
        self.run("DELETE FROM queues WHERE name = ?", [&**name]).map(drop)
    }

    fn record(&mut self, entry: &Entry) -> Result<u64> {
        let (record, checksum) = seal(entry)?;
        let (first, last) = entry.jobs.map(|jobs| (sql(jobs.first), sql(jobs.last))).unzip();
        self.run("INSERT INTO trace VALUES (NULL, ?, ?, ?, ?)", (first, last, record, checksum))?;
        Ok(self.connection.last_insert_rowid() as u64)
    }

    fn summarise(&mut self, key: Key, more: &Summary) -> Result<()> {
        self.summaries.entry(key).or_default().add(more);
        if self.summaries.len() < MOST_PENDING_SUMMARIES { Ok(()) } else { self.store_summaries() }
    }

    fn trim_summaries(&mut self, before: Date) -> Result<()> {
        self.store_summaries()?;
        self.run("DELETE FROM summaries WHERE dimension IN (0, 1, 2) AND day < ?", [summaries::day(before)]).map(drop)
    }

    fn give_receipt(&mut self, token: &str, at: Time, receipt: &Receipt) -> Result<()> {
        let (record, checksum) = seal(receipt)?;
        self.run("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?)", (token, at.0, record, checksum)).map(drop)
    }

    fn settle(&mut self, waybill: Waybill, settlement: Settlement) -> Result<()> {
        let (record, checksum) = seal(&(waybill, settlement))?;
        self.run("INSERT OR IGNORE INTO waybills VALUES (?, ?, ?)", (waybill.to_string(), record, checksum)).map(drop)
    }

    fn trim_trace(&mut self, keep: u64) -> Result<()> {
        self.run("DELETE FROM trace WHERE number <= (SELECT max(number) FROM trace) - ?", [clamp(keep.max(1))])
            .map(drop)
    }

    fn trim_receipts(&mut self, before: Time, keep: u64) -> Result<()> {
        // From the oldest up to the first that is young enough, so the cost follows what is dropped.
        let statement = "DELETE FROM receipts WHERE number <= min(
            (SELECT max(number) FROM receipts) - ?2,
            coalesce((SELECT number - 1 FROM receipts WHERE at >= ?1 ORDER BY number LIMIT 1), 1 << 62))";
        self.run(statement, [before.0, clamp(keep)]).map(drop)
    }

    fn purged(&mut self, ids: &Ids) -> Result<()> {
        ids.iter().try_for_each(|id| self.run("DELETE FROM purges WHERE job = ?", [sql(id)]).map(drop))
    }

    fn set_clock(&mut self, reading: ClockReading) -> Result<()> {
        self.head()?.clock = Some(reading);
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> Result<Vec<Hash>> {
        self.store_summaries()?;
        let mut freed = Vec::new();
        for (&hash, pending) in &self.objects {
            freed.extend(self.store_object(hash, pending)?);
        }
        for queue in self.changed_queues.iter().filter_map(|name| self.queues.as_ref()?.get(name)) {
            let (record, checksum) = seal(queue)?;
            let statement =
                "INSERT INTO queues VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?2, checksum = ?3";
            self.run(statement, (&*queue.name, record, checksum))?;
        }
        if self.has_changed_head || self.connection.total_changes() > self.changes_before {
            let head = self.head()?;
            head.mark.commits += 1;
            let (mark, (record, checksum)) = (head.mark, seal(head)?);
            self.run("UPDATE head SET record = ?, checksum = ?", (record, checksum))?;
            self.run("COMMIT", ())?;
            // The commit stands whatever happens now, and a mark may lag.
            let _ = self.writer.as_ref().map(|writer| mark.overwrite(&writer.mark));
        }
        if let Some(writer) = self.writer.take() {
            (writer.head, writer.queues) = (self.head.take(), self.queues.take());
        }
        Ok(freed)
    }
}
