//! Transactions. What many changes touch (the head, tallies, use counts, summaries) is gathered here and written once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use jiff::civil::Date;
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

use super::rows::{self, Head, seal};
use super::{Database, Value, summaries, values};
use crate::ledger::{ClockReading, Error, Receipt, Result, Snapshot, Transaction, Version};
use crate::mark::Mark;

const ROWS_IN_STATEMENT: usize = 64;
const MOST_PENDING_SUMMARIES: usize = 1000;

/// An open transaction, for reading or for writing. Dropping it rolls it back.
pub struct Session<'a> {
    pub(super) database: &'a dyn Database,
    writer: Option<&'a mut WriterState>,
    changes_before: u64,
    head: Option<Head>,
    queues: Option<BTreeMap<Name, Queue>>,
    last_entry: Option<u64>,
    has_changed_head: bool,
    changed_queues: BTreeSet<Name>,
    objects: BTreeMap<Hash, Pending>,
    pub(super) summaries: BTreeMap<Key, Summary>,
}

/// What a ledger's only writer carries from a commit to its next transaction, so as not to read it again.
pub struct WriterState {
    pub mark: File,
    head: Option<Head>,
    queues: Option<BTreeMap<Name, Queue>>,
    last_entry: Option<u64>,
}

impl WriterState {
    pub fn new(mark: File) -> Self {
        Self { mark, head: None, queues: None, last_entry: None }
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
        })
    }

    /// Makes a ledger of empty tables, whose ids start after `last_job`, and commits it.
    pub fn found(mut self, last_job: JobId) -> Result<()> {
        let mark = Mark { ledger: crate::durable::random()?, commits: 0, last_job };
        let (record, checksum) = seal(&Head { mark, clock: None, unsuccessful_removals: 0, scheduled_history: 0 })?;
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
        self.run("INSERT INTO trace VALUES (?, ?, ?, ?, ?)", values![number, first, last, &record, checksum])?;
        Ok(*self.last_entry.insert(number))
    }

    fn last_entry(&self) -> Result<u64> {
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

    pub(super) fn run(&self, statement: &str, values: &[Value<'_>]) -> Result<()> {
        self.database.run(statement, values)
    }

    /// Whether it has changed a row.
    fn hits(&self, statement: &str, values: &[Value<'_>]) -> Result<bool> {
        Ok(self.database.change(statement, values)? > 0)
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
        if !self.hits("DELETE FROM jobs WHERE id = ? AND generation = ?", values![job.id, job.life.generation.0])? {
            return Err(Error::Conflict(job.id));
        }
        for label in &job.place.labels {
            self.run("DELETE FROM labels WHERE label = ? AND job = ?", values![label, job.id])?;
        }
        if job.origin.is_some() {
            self.run("DELETE FROM runs WHERE job = ?", values![job.id])?;
            self.head()?.scheduled_history -= u64::from(job.life.stage().has_ended());
        }
        self.account(job, -1)
    }

    fn file_labels(&self, job: &Job) -> Result<()> {
        let is_live = !job.life.stage().has_ended();
        let statement = "INSERT INTO labels VALUES (?, ?, ?)";
        job.place.labels.iter().try_for_each(|label| self.run(statement, values![label, job.id, is_live]))
    }

    fn file_run(&mut self, job: &Job, had_ended: bool) -> Result<()> {
        let Some(columns) = rows::run(job) else { return Ok(()) };
        let statement =
            "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (job) DO UPDATE SET stage = ?4, ended = ?5";
        self.run(statement, &columns)?;
        let history = &mut self.head()?.scheduled_history;
        *history = *history + u64::from(job.life.ended().is_some()) - u64::from(had_ended);
        Ok(())
    }

    fn store_summaries(&mut self) -> Result<()> {
        std::mem::take(&mut self.summaries).into_iter().try_for_each(|(key, summary)| self.store_summary(key, summary))
    }

    fn put_notice(&self, number: Option<u64>, hook: &Name, notice: &Notice) -> Result<()> {
        let (record, checksum) = seal(&(hook, notice))?;
        let statement =
            "INSERT INTO notices VALUES (coalesce(?, (SELECT max(number) + 1 FROM notices), 1), ?, ?, ?, ?)";
        self.run(statement, values![number.map(|number| number as i64), hook, notice.jobs(), &record, checksum])
    }

    fn exchange_uses(&mut self, old: impl Iterator<Item = Hash>, new: impl Iterator<Item = Hash>) {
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
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.database.roll_back();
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
        let values = [&rows::columns(job)[..], values![&record, checksum]].concat();
        self.run("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", &values)?;
        self.file_labels(job)?;
        self.file_run(job, false)?;
        self.account(job, 1)
    }

    fn insert_scripts(&mut self, mut job: Job, scripts: &mut dyn Iterator<Item = &[u8]>) -> Result<()> {
        // `?1` is the first id, and `?2` to `?9` are the columns that they share.
        let row = |n| format!("(?1 + {n}, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?{}, ?{})", 10 + 2 * n, 11 + 2 * n);
        // Any failure ends the whole transaction, and saying so spares SQLite a journal for each statement.
        let statement = |rows| format!("INSERT OR ROLLBACK INTO jobs VALUES {}", joined((0..rows).map(row), ", "));
        let (full, single) = (statement(ROWS_IN_STATEMENT), statement(1));
        loop {
            let (first, mut sealed) = (job.id, Vec::with_capacity(ROWS_IN_STATEMENT));
            for script in scripts.take(ROWS_IN_STATEMENT) {
                job.command = Some(Command::Sh(script.into()));
                sealed.push(seal(&job)?);
                self.file_labels(&job)?;
                self.file_run(&job, false)?;
                job.id.0 += 1;
            }
            let (statement, rows) = match sealed.len() {
                0 => return Ok(()),
                ROWS_IN_STATEMENT => (&full, ROWS_IN_STATEMENT),
                _ => (&single, 1),
            };
            for (id, sealed) in (first.0..).zip(sealed.chunks(rows)) {
                let mut values = rows::columns(&job).to_vec();
                values[0] = id.into();
                values.extend(sealed.iter().flat_map(|(record, checksum)| *values![record, *checksum]));
                self.run(statement, &values)?;
            }
            self.account(&job, sealed.len() as i64)?;
        }
    }

    fn update(&mut self, job: &Job, was: Version) -> Result<()> {
        let (record, checksum) = seal(job)?;
        let values = [&rows::columns(job)[..5], values![&record, checksum, was.generation.0]].concat();
        let statement = "UPDATE jobs SET generation = ?2, stage = ?3, due = ?4, ended = ?5, record = ?6, checksum = ?7
            WHERE id = ?1 AND generation = ?8";
        if !self.hits(statement, &values)? {
            return Err(Error::Conflict(job.id));
        }
        let stage = job.life.stage();
        for label in job.place.labels.iter().filter(|_| stage.has_ended() != was.stage.has_ended()) {
            self.run(
                "UPDATE labels SET live = ? WHERE label = ? AND job = ?",
                values![!stage.has_ended(), label, job.id],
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
            self.run("INSERT INTO purges VALUES (?) ON CONFLICT DO NOTHING", values![job.id])?;
            self.clear_parts(job.id)?;
        }
        self.run("DELETE FROM merges WHERE job = ?", values![job.id])?;
        self.run("DELETE FROM gatherers WHERE job = ?", values![job.id])?;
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
        let statement = "INSERT INTO parts VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (job, number) DO UPDATE SET activity = ?3, due = ?4, record = ?5, checksum = ?6";
        self.run(statement, &[&rows::part_columns(job, part)[..], values![&record, checksum]].concat())
    }

    fn clear_parts(&mut self, job: JobId) -> Result<()> {
        self.run("DELETE FROM parts WHERE job = ?", values![job])
    }

    fn set_members(&mut self, id: JobId, members: &[Member]) -> Result<()> {
        let (record, checksum) = seal(&(id, members))?;
        let statement =
            "INSERT INTO merges VALUES (?1, ?2, ?3) ON CONFLICT (job) DO UPDATE SET record = ?2, checksum = ?3";
        self.run(statement, values![id, &record, checksum])
    }

    fn set_gatherer(&mut self, likeness: Hash, id: JobId) -> Result<()> {
        self.run("DELETE FROM gatherers WHERE job = ?", values![id])?;
        let statement = "INSERT INTO gatherers VALUES (?1, ?2) ON CONFLICT (likeness) DO UPDATE SET job = ?1";
        self.run(statement, values![id, &likeness])
    }

    fn set_needs(&mut self, id: JobId, needs: &[JobId]) -> Result<()> {
        self.run("DELETE FROM needs WHERE job = ?", values![id])?;
        let statement = "INSERT INTO needs VALUES (?, ?) ON CONFLICT DO NOTHING";
        needs.iter().try_for_each(|&needed| self.run(statement, values![id, needed]))
    }

    fn fulfil(&mut self, id: JobId) -> Result<()> {
        self.run("DELETE FROM needs WHERE needed = ?", values![id])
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
                "INSERT INTO units VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET record = ?2, checksum = ?3";
            self.run(statement, values![&unit.name, &record, checksum])?;
        } else if let Some(unit) = was {
            self.run("DELETE FROM units WHERE name = ?", values![&unit.name])?;
        }
        Ok(())
    }

    fn set_schedule(&mut self, was: Option<&schedule::Record>, is: Option<&schedule::Record>) -> Result<()> {
        self.exchange_uses(was.into_iter().flat_map(|it| it.objects()), is.into_iter().flat_map(|it| it.objects()));
        if let Some(schedule) = is {
            let (record, checksum) = seal(schedule)?;
            let statement = "INSERT INTO schedules VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (name) DO UPDATE SET wake = ?2, record = ?3, checksum = ?4";
            self.run(statement, values![&schedule.name, schedule.wake().map(|wake| wake.0), &record, checksum])?;
        } else if let Some(schedule) = was {
            self.run("DELETE FROM schedules WHERE name = ?", values![&schedule.name])?;
        }
        Ok(())
    }

    fn set_hook(&mut self, was: Option<&hook::Record>, is: Option<&hook::Record>) -> Result<()> {
        self.exchange_uses(was.into_iter().flat_map(|it| it.objects()), is.into_iter().flat_map(|it| it.objects()));
        if let Some(hook) = was {
            self.run("DELETE FROM hooks WHERE name = ?", values![&hook.name])?;
        }
        if let Some(hook) = is {
            let (record, checksum) = seal(hook)?;
            self.run("INSERT INTO hooks VALUES (?, ?, ?)", values![&hook.name, &record, checksum])?;
        } else if let Some(hook) = was {
            self.run("DELETE FROM notices WHERE hook = ?", values![&hook.name])?;
        }
        Ok(())
    }

    fn add_notice(&mut self, hook: &Name, notice: &Notice) -> Result<()> {
        self.put_notice(None, hook, notice)
    }

    fn spend_notice(&mut self, hook: &Name, number: u64, left: Option<&Notice>) -> Result<()> {
        self.run("DELETE FROM notices WHERE number = ?", values![number])?;
        left.map_or(Ok(()), |left| self.put_notice(Some(number), hook, left))
    }

    fn set_text(&mut self, source: &Bytes, text: Option<&Bytes>) -> Result<()> {
        self.run("DELETE FROM texts WHERE source = ?", values![&source.0])?;
        let Some((record, checksum)) = text.map(seal).transpose()? else { return Ok(()) };
        self.run("INSERT INTO texts VALUES (?, ?, ?)", values![&source.0, &record, checksum])
    }

    fn pace(&mut self, queue: &Name) -> Result<&mut Pace> {
        Ok(&mut self.queue(queue)?.pace)
    }

    fn remove_queue(&mut self, name: &Name) -> Result<()> {
        self.all_queues()?.remove(name);
        self.run("DELETE FROM queues WHERE name = ?", values![name])
    }

    fn record(&mut self, entry: &Entry) -> Result<u64> {
        self.record_from(0, entry)
    }

    fn summarise(&mut self, key: Key, more: &Summary) -> Result<()> {
        self.summaries.entry(key).or_default().add(more);
        if self.summaries.len() < MOST_PENDING_SUMMARIES { Ok(()) } else { self.store_summaries() }
    }

    fn trim_summaries(&mut self, before: Date) -> Result<()> {
        self.store_summaries()?;
        self.run("DELETE FROM summaries WHERE dimension IN (0, 1, 2) AND day < ?", values![summaries::day(before)])
    }

    fn give_receipt(&mut self, token: &str, at: Time, receipt: &Receipt) -> Result<()> {
        let (record, checksum) = seal(receipt)?;
        let statement = "INSERT INTO receipts VALUES ((SELECT coalesce(max(number), 0) + 1 FROM receipts), ?, ?, ?, ?)";
        self.run(statement, values![token, at.0, &record, checksum])
    }

    fn settle(&mut self, waybill: Waybill, settlement: Settlement) -> Result<()> {
        let (record, checksum) = seal(&(waybill, settlement))?;
        let statement = "INSERT INTO waybills VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        self.run(statement, values![&*waybill.to_string(), &record, checksum])
    }

    fn trim_trace(&mut self, keep: u64) -> Result<()> {
        self.run("DELETE FROM trace WHERE number <= ?", values![self.last_entry()?.saturating_sub(keep.max(1))])
    }

    fn trim_receipts(&mut self, before: Time, keep: u64) -> Result<()> {
        // From the oldest up to the first that is young enough, so the cost follows what is dropped.
        let last = self.number("SELECT coalesce(max(number), 0) FROM receipts", &[])?;
        let query = "SELECT number - 1 FROM receipts WHERE at >= ? ORDER BY number LIMIT 1";
        let last_old = self.first(query, values![before.0], |row| row.count(0))?.unwrap_or(last);
        self.run("DELETE FROM receipts WHERE number <= ?", values![last_old.min(last.saturating_sub(keep))])
    }

    fn purged(&mut self, ids: &Ids) -> Result<()> {
        ids.iter().try_for_each(|id| self.run("DELETE FROM purges WHERE job = ?", values![id]))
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
                "INSERT INTO queues VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET record = ?2, checksum = ?3";
            self.run(statement, values![&queue.name, &record, checksum])?;
        }
        if self.has_changed_head || self.database.changes()? > self.changes_before {
            let head = self.head()?;
            head.mark.commits += 1;
            let (mark, (record, checksum)) = (head.mark, seal(head)?);
            self.run("UPDATE head SET record = ?, checksum = ?", values![&record, checksum])?;
            self.database.commit()?;
            // The commit stands whatever happens now, and a mark may lag.
            let _ = self.writer.as_ref().map(|writer| mark.overwrite(&writer.mark));
        }
        if let Some(writer) = self.writer.take() {
            (writer.head, writer.queues, writer.last_entry) = (self.head.take(), self.queues.take(), self.last_entry);
        }
        Ok(freed)
    }
}
