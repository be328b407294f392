//! Setting a damaged ledger aside, and making a new one from what still reads.
//!
//! The old one may be behind what really happened, so each job is checked against its directory: an attempt that
//! has started is never started again.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use zzz_core::bytes::Bytes;
use zzz_core::flow::{LastStart, Part, Plan, recover};
use zzz_core::hook;
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::language;
use zzz_core::life::{End, Epoch, Generation, Intent, Phase, Start, Wait};
use zzz_core::name::Name;
use zzz_core::node::NodeId;
use zzz_core::object::Hash;
use zzz_core::policy::GiveUp;
use zzz_core::queue::Queue;
use zzz_core::schedule;
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::surroundings::Surroundings;
use zzz_core::time::{Now, Time};
use zzz_core::trace::{Entry, Note};
use zzz_service::Record;

use super::{LOG, MAIN, MARK, PAGE_BYTES, Sqlite, install};
use crate::durable;
use crate::home::{Home, Lock};
use crate::ledger::{Error, Order, Receipt, Result, Snapshot, Transaction, Version};
use crate::mark::Mark;
use crate::sql::rows::{self, unseal};
use crate::sql::{Row, Session, summaries, values};

/// A table whose end is unknown is given up on after this many unreadable rows in a row.
const MAX_GAP: u64 = 10_000;

#[derive(Debug, Default)]
pub struct Salvaged {
    pub set_aside: PathBuf,
    pub kept: u64,
    /// Ids that were given out and are not in the new ledger. Some may have been removed on purpose.
    pub missing: Ids,
    /// Jobs whose captured environment was lost. Those that wait are paused.
    pub without_environment: Ids,
    /// Services that have a directory, and are not in the new ledger. Some may have been removed on purpose.
    pub missing_services: Vec<Name>,
    pub schedules: u64,
    pub hooks: u64,
    /// Whether the latest changes, such as cancellations, may be lost.
    pub was_behind: bool,
}

/// `last_start` gives the last attempt that a directory knows of.
pub fn salvage(home: &Home, _: &Lock, now: Time, last_start: impl Fn(&Path) -> Option<LastStart>) -> Result<Salvaged> {
    if let Err(newer @ Error::Newer { .. }) = Sqlite::inspect(home) {
        return Err(newer);
    }
    let mut salvaged = Salvaged { set_aside: set_aside(home, now)?, ..Salvaged::default() };

    let readable = fs::metadata(home.root().join(MAIN)).is_ok_and(|file| file.len() >= PAGE_BYTES);
    let mut old = readable.then(|| Sqlite::connect(home.root()).ok()).flatten();
    // This makes SQLite read on in a file that is shorter than its header says.
    let old = old.as_mut().filter(|old| old.connection.execute_batch("PRAGMA writable_schema = ON").is_ok());
    let old = old.and_then(|old| old.reading().ok());

    let (head, mark) = (old.as_ref().and_then(|old| old.stored_head().ok()), Mark::read(&home.root().join(MARK)).ok());
    let reached = head.as_ref().map(|head| head.mark);
    salvaged.was_behind = reached.zip(mark).is_none_or(|(reached, mark)| reached.commits < mark.commits);
    let known_ids = [reached, mark].into_iter().flatten().map(|mark| mark.last_job).chain(home.job_folders());
    let last_job = known_ids.max().unwrap_or_default();

    let mut draft = Sqlite::draft(home, last_job)?;
    let mut new = Box::new(draft.writing()?);
    head.and_then(|head| head.clock).map_or(Ok(()), |reading| new.set_clock(reading))?;
    if let Some(old) = &old {
        let mut rescue = Rescue { old, new: &mut new, salvaged: &mut salvaged, now, last_job, sound: HashMap::new() };
        rescue.everything(home, &last_start)?;
    }
    let kept = new.find(&Filter::at(&Stage::ALL), Order::OldestFirst, u64::MAX)?;
    salvaged.missing = gaps(&kept, last_job);
    salvaged.kept = kept.count();
    let units = new.all("SELECT * FROM units", &[], |row| Ok(rows::unit(row)?.1))?;
    salvaged
        .missing_services
        .extend(home.service_folders().filter(|name| units.iter().all(|unit| !unit.lives.contains_key(name))));
    let event = Note::new("salvage", format!("a damaged ledger was set aside in {}", salvaged.set_aside.display()));
    new.record(&Entry::new(now, event, Vec::new()))?;
    new.commit()?;
    drop(old);
    install(draft, home)?;
    Ok(salvaged)
}

/// The ids up to `last` that are not among `kept`, which ascend.
fn gaps(kept: &Ids, last: JobId) -> Ids {
    let (mut gaps, mut next) = (Ids::default(), 1);
    for range in kept.ranges().iter().copied().chain([JobId(last.0 + 1).into()]) {
        if next < range.first.0 {
            gaps.push(IdRange { first: JobId(next), last: JobId(range.first.0 - 1) });
        }
        next = range.last.0 + 1;
    }
    gaps
}

/// By hard links, which need no space and leave the files where they are until the new ledger is whole.
fn set_aside(home: &Home, now: Time) -> Result<PathBuf> {
    let folder = home.damaged().join(now.0.to_string());
    fs::create_dir_all(&folder)?;
    for name in [MAIN, LOG, MARK].into_iter().filter(|name| home.root().join(name).exists()) {
        fs::hard_link(home.root().join(name), folder.join(name))?;
    }
    folder.ancestors().take(3).try_for_each(durable::sync_folder)?;
    Ok(folder)
}

struct Rescue<'a, 'old, 'new> {
    old: &'a Session<'old>,
    new: &'a mut Session<'new>,
    salvaged: &'a mut Salvaged,
    now: Time,
    last_job: JobId,
    /// Whether each object that has been tried could be read.
    sound: HashMap<Hash, bool>,
}

impl Rescue<'_, '_, '_> {
    fn everything(&mut self, home: &Home, last_start: &impl Fn(&Path) -> Option<LastStart>) -> Result<()> {
        let old = self.old;
        let mut queues = Vec::new();
        let _ = old.each("SELECT * FROM queues", &[], |row| {
            queues.extend(unseal::<Queue>(row, "").ok());
            Ok(())
        });
        for queue in queues {
            self.new.set_queue(&queue.name, queue.settings.clone())?;
            self.new.set_queue_source(&queue.name, queue.source)?;
        }

        scan(old, "jobs", self.last_job.0, rows::job, |job| self.job(&home.job(job.id), last_start, job))?;
        scan(old, "merges", self.last_job.0, rows::merge, |(id, members)| match self.new.job(id)? {
            Some(_) => self.new.set_members(id, &members),
            None => Ok(()),
        })?;
        scan(old, "units", 0, rows::unit, |(node, mut unit)| {
            unit.catch_up(|name| last_start(&home.service(name)).map(|start| start.generation));
            self.unit(node, &unit)
        })?;
        scan(old, "schedules", 0, rows::schedule, |record| self.schedule(record))?;
        scan(old, "hooks", 0, rows::hook, |record| self.hook(&record))?;
        let hooks = self.new.hooks()?;
        let notice = |row: &dyn Row| unseal::<(Name, hook::Notice)>(row, "");
        scan(old, "notices", 0, notice, |(name, notice)| match hooks.iter().any(|hook| hook.name == name) {
            true => self.new.add_notice(&name, &notice),
            false => Ok(()),
        })?;
        let text = |row: &dyn Row| Ok((Bytes(row.blob(1)?.into()), unseal::<Bytes>(row, "")?));
        scan(old, "texts", 0, text, |(source, text)| self.new.set_text(&source, Some(&text)))?;
        scan(old, "waybills", 0, rows::waybill, |(waybill, settlement)| self.new.settle(waybill, settlement))?;
        scan(old, "summaries", 0, summaries::row, |(key, summary)| self.new.summarise(key, &summary))?;
        let entry = |row: &dyn Row| Ok((row.count(0)?, unseal::<Entry>(row, "")?));
        // Under their old numbers, which followers of the trace use as a cursor.
        scan(old, "trace", 0, entry, |(number, entry)| self.new.record_from(number, &entry).map(drop))?;
        let receipt = |row: &dyn Row| Ok((row.text(1)?.to_owned(), Time(row.integer(2)?), unseal::<Receipt>(row, "")?));
        scan(old, "receipts", 0, receipt, |(token, at, receipt)| match self.new.receipt(&token)? {
            None => self.new.give_receipt(&token, at, &receipt),
            Some(_) => Ok(()),
        })?;
        let blocked = [Stage::Blocked, Stage::Parked, Stage::Cancelled];
        self.new.find(&Filter::at(&blocked), Order::OldestFirst, u64::MAX)?.iter().try_for_each(|id| self.relink(id))
    }

    fn copy_object(&mut self, hash: Hash) -> Result<bool> {
        if let Some(&sound) = self.sound.get(&hash) {
            return Ok(sound);
        }
        let object = self.old.object(hash);
        let sound = object.is_ok();
        if let Ok(object) = object {
            self.new.keep(&language::with_its_files(object))?;
        }
        self.sound.insert(hash, sound);
        Ok(sound)
    }

    /// Stops at the first that does not read, and says whether all did.
    fn copy_objects(&mut self, mut hashes: impl Iterator<Item = Hash>) -> Result<bool> {
        hashes.try_fold(true, |is_whole, hash| Ok(is_whole && self.copy_object(hash)?))
    }

    fn unit(&mut self, node: NodeId, unit: &Record) -> Result<()> {
        let query = "SELECT 1 FROM units WHERE node = ? AND name = ?";
        let is_new = !self.new.exists(query, values![node, &unit.name])?;
        if is_new && self.old.unit(unit.clone()).is_ok() && self.copy_objects(unit.objects())? {
            self.new.set_unit(node, None, Some(unit))?;
        }
        Ok(())
    }

    fn schedule(&mut self, mut record: schedule::Record) -> Result<()> {
        let is_new = self.new.schedule(&record.name)?.is_none();
        if is_new && self.old.declaration(&record).is_ok() && self.copy_objects(record.objects())? {
            if self.salvaged.was_behind {
                record.progress.pass_over(self.now);
            }
            self.salvaged.schedules += u64::from(!record.is_dormant);
            self.new.set_schedule(None, Some(&record))?;
        }
        Ok(())
    }

    fn hook(&mut self, record: &hook::Record) -> Result<()> {
        let is_new = self.new.hooks()?.iter().all(|it| it.name != record.name);
        if is_new && self.old.hook(record).is_ok() && self.copy_objects(record.objects())? {
            self.salvaged.hooks += 1;
            self.new.set_hook(None, Some(record))?;
        }
        Ok(())
    }

    fn job(&mut self, folder: &Path, last_start: &impl Fn(&Path) -> Option<LastStart>, mut job: Job) -> Result<()> {
        let is_defined = self.sound.get(&job.definition) == Some(&true) || self.old.definition(job.definition).is_ok();
        if self.new.job(job.id)?.is_some() || !is_defined || !self.copy_object(job.definition)? {
            return Ok(());
        }
        if job.id > self.last_job {
            self.last_job = self.new.allot(job.id.0 - self.last_job.0)?.last;
        }
        if !self.copy_object(job.surroundings)? {
            let bare = Surroundings::usual(Vec::new()).to_object();
            job.surroundings = bare.map_or(Ok(job.surroundings), |bare| self.new.keep(&bare))?;
            self.salvaged.without_environment.push(job.id);
            if let Phase::Waiting { paused, .. } = &mut job.life.phase {
                *paused = true;
            }
        }
        if let Some(LastStart { generation, attempt, .. }) =
            last_start(folder).filter(|it| it.generation > job.life.generation)
        {
            // Recovery will now read how that attempt stands, as after any crash.
            let start = Start { generation, at: self.now, epoch: Epoch::default() };
            (job.life.generation, job.life.attempts, job.life.was_ever_claimed) = (start.generation, attempt, true);
            job.life.phase = Phase::Running { start, intent: Intent::Run };
        }
        if folder.exists() {
            self.parts(&mut job, |inner| last_start(&folder.join(inner)))?;
        }
        if self.new.queues()?.iter().all(|queue| queue.name != job.place.queue) {
            self.new.set_queue(&job.place.queue, Queue::new(job.place.queue.clone(), 1).settings)?;
        }
        self.new.insert(&job)
    }

    /// Where the ledger's are damaged or behind, the directory's take their place, and the job waits to be retried.
    fn parts(&mut self, job: &mut Job, last_start: impl Fn(&Path) -> Option<LastStart>) -> Result<()> {
        let plan = Plan::new(&job.whole(&self.new.definition(job.definition)?));
        let found = recover(&plan, |number| last_start(&plan.folder(number)));
        let is_current = |stored: &Vec<Part>| {
            let known =
                |number| stored.binary_search_by_key(&number, |it| it.number).ok().map(|at| stored[at].life.generation);
            found.parts.iter().all(|part| part.group.is_some() || known(part.number) >= Some(part.life.generation))
        };
        let parts = self.old.parts(job.id).ok().filter(is_current).unwrap_or_else(|| {
            let life = &mut job.life;
            life.generation = life.generation.max(Generation(found.era.0.into()));
            (life.attempts, life.was_ever_claimed) = (life.attempts.max(found.attempts), true);
            life.rollback = found.rollback().or(life.rollback);
            if life.ended().is_none() && life.stage() != Stage::Held {
                life.handover = None;
                life.phase = Phase::Ended { at: self.now, end: End::Interrupted(GiveUp::NoRetries) };
            }
            found.parts
        });
        parts.iter().try_for_each(|part| self.new.put_part(job.id, part))
    }

    /// Works out again what a job still needs, from its definition.
    fn relink(&mut self, id: JobId) -> Result<()> {
        let mut job = self.new.listed_job(id)?;
        let lowest_unmet = match job.life.phase {
            Phase::Waiting { wait: Wait::Job(lowest), .. } => lowest,
            Phase::Ended { .. } if job.life.attempts == 0 => JobId(0),
            _ => return Ok(()),
        };
        let definition = self.new.definition(job.definition)?;
        // One that takes any end has gone past those that failed, and they may have been retried since.
        let lowest_unmet = if definition.takes_any_end() { JobId(0) } else { lowest_unmet };
        let needs: Vec<_> = self.new.unmet_needs(&definition)?.split_off(&lowest_unmet).into_keys().collect();
        self.new.set_needs(id, &needs)?;
        let mut to_tell = vec![id];
        while let Some(id) = to_tell.pop() {
            job = self.new.listed_job(id)?;
            let definition = self.new.definition(job.definition)?;
            let event = self.new.news_of_needs(id, &definition)?;
            let was = Version::of(&job);
            job.life.step(&definition, &event, Now { wall: self.now, ..Now::default() });
            self.new.update(&job, was)?;
            if job.life.stage().is_dead_end() && !was.stage.has_ended() {
                to_tell.extend(self.new.dependants(id)?.iter());
            }
        }
        Ok(())
    }
}

/// Passes on every row of `table` that reads, stepping over pages that do not. It goes on at least to row `end`.
fn scan<T>(
    old: &Session<'_>,
    table: &str,
    end: u64,
    read: impl Fn(&dyn Row) -> Result<T>,
    mut keep: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let starts_with_rowid = matches!(table, "jobs" | "merges" | "notices" | "trace" | "receipts");
    let columns = if starts_with_rowid { "*" } else { "rowid, *" };
    let query = format!("SELECT {columns} FROM {table} WHERE rowid > ? ORDER BY rowid");
    // Otherwise a table that is gone would be looked for once for each id.
    if old.each(&format!("{query} LIMIT 0"), values![0_u64], |_| Ok(())).is_err() {
        return Ok(());
    }
    let (mut after, mut last_read) = (0, 0);
    while after < end.max(last_read + MAX_GAP) {
        let mut kept = Ok(());
        let scanned = old.each(&query, values![after], |row| {
            let Ok(value) = read(row) else { return Ok(()) };
            last_read = row.count(0)?;
            kept = keep(value);
            kept.clone()
        });
        // Only a failure of the new ledger is one.
        if kept.is_err() || scanned.is_ok() {
            return kept;
        }
        after = after.max(last_read) + 1;
    }
    Ok(())
}
