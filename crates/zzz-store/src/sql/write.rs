//! The changes.

use std::time::Duration;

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
use zzz_core::node::{Node, NodeId};
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Pace, Queue, Settings, Share};
use zzz_core::schedule;
use zzz_core::state::Stage;
use zzz_core::summary::{Key, Summary};
use zzz_core::time::Time;
use zzz_core::totals::Totals;
use zzz_core::trace::Entry;
use zzz_core::words::joined;
use zzz_service::Record;

use super::ahead::Ahead;
use super::rows::{self, seal};
use super::{Session, summaries, values};
use crate::ledger::{ClockReading, Error, Judge, Receipt, Result, Snapshot, Transaction, Version};
use crate::papers::{Edit, Owner};

const ROWS_IN_STATEMENT: usize = 64;
const MOST_PENDING_SUMMARIES: usize = 1000;

impl Session<'_> {
    fn unfile(&mut self, job: &Job) -> Result<()> {
        let statement = "DELETE FROM jobs WHERE id = ? AND generation = ?";
        self.ahead.take(job.id);
        self.database.hit(statement, values![job.id, job.life.generation.0], Error::Conflict(job.id))?;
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

    fn put_notice(&self, number: Option<u64>, hook: &Name, notice: &Notice) -> Result<()> {
        let (record, checksum) = seal(&(hook, notice))?;
        let statement =
            "INSERT INTO notices VALUES (coalesce(?, (SELECT max(number) + 1 FROM notices), 1), ?, ?, ?, ?)";
        self.run(statement, values![number.map(|number| number as i64), hook, notice.jobs(), &record, checksum])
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
        self.hold_object(object);
        Ok(object.hash())
    }

    fn read_ahead(&mut self, ids: &[JobId]) -> Result<()> {
        self.ahead = Ahead::read(self, ids)?;
        Ok(())
    }

    fn insert(&mut self, job: &Job) -> Result<()> {
        let (record, checksum) = seal(job)?;
        let values = [&rows::columns(job)[..], values![&record, checksum]].concat();
        self.run("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", &values)?;
        self.file_labels(job)?;
        self.file_run(job, false)?;
        self.account(job, 1)
    }

    fn insert_scripts(&mut self, mut job: Job, scripts: &mut dyn Iterator<Item = &[u8]>) -> Result<()> {
        // `?1` is the first id, and `?2` to `?11` are the columns that they share.
        let row = |n| format!("(?1 + {n}, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?{}, ?{})", 12 + 2 * n, 13 + 2 * n);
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
        let values = [&rows::columns(job)[..6], values![&record, checksum, was.generation.0]].concat();
        let statement = "UPDATE jobs SET generation = ?2, stage = ?3, due = ?4, ended = ?5, node = ?6,
            record = ?7, checksum = ?8 WHERE id = ?1 AND generation = ?9";
        self.ahead.take(job.id);
        self.database.gather(statement, &values, Some(Error::Conflict(job.id)))?;
        let stage = job.life.stage();
        for label in job.place.labels.iter().filter(|_| stage.has_ended() != was.stage.has_ended()) {
            self.run(
                "UPDATE labels SET live = ? WHERE label = ? AND job = ?",
                values![!stage.has_ended(), label, job.id],
            )?;
        }
        self.file_run(job, was.stage.has_ended())?;
        let queue = self.queue(&job.place.queue)?;
        queue.count(was.stage, was.holder, -1);
        queue.count(stage, job.holder(), 1);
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
            self.run("DELETE FROM blocks WHERE job = ?", values![job.id])?;
            self.clear_parts(job.id)?;
        }
        self.run("DELETE FROM merges WHERE job = ?", values![job.id])?;
        self.run("DELETE FROM gatherers WHERE job = ?", values![job.id])?;
        self.set_needs(job.id, &[])
    }

    fn claim(&mut self, queue: &Name, node: NodeId, limit: u64, can_run: &mut Judge<'_>) -> Result<Vec<Job>> {
        let count = self.all_queues()?.get(queue).map_or(0, |queue| queue.startable(node)).min(limit);
        self.first_runnable(queue, count, can_run)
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
        needs.iter().for_each(|&needed| self.ahead.note_need(needed));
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

    fn set_share(&mut self, queue: &Name, node: NodeId, share: Option<Share>) -> Result<()> {
        let shares = &mut self.queue(queue)?.shares;
        shares.remove(&node);
        shares.extend(share.map(|share| (node, share)));
        Ok(())
    }

    fn set_node(&mut self, node: &Node) -> Result<()> {
        self.store_node(node)
    }

    fn remove_node(&mut self, id: NodeId) -> Result<()> {
        self.units(id)?.iter().try_for_each(|unit| self.set_unit(id, Some(unit), None))?;
        self.queues()?.iter().try_for_each(|queue| self.set_share(&queue.name, id, None))?;
        self.drop_node(id)
    }

    fn grant_lease(&mut self, node: NodeId, holder: u64, length: Duration) -> Result<()> {
        self.grant(node, holder, length)
    }

    fn revoke_lease(&mut self, node: NodeId, holder: Option<u64>) -> Result<bool> {
        self.revoke(node, holder)
    }

    fn edit_papers(&mut self, owner: Owner, edits: &[Edit]) -> Result<()> {
        edits.iter().try_for_each(|edit| self.edit_block(owner, edit))
    }

    fn announce(&mut self, news: &str) -> Result<()> {
        self.head()?;
        self.database.announce(news)
    }

    fn set_unit(&mut self, node: NodeId, was: Option<&Record>, is: Option<&Record>) -> Result<()> {
        self.exchange_uses(was.into_iter().flat_map(Record::objects), is.into_iter().flat_map(Record::objects));
        if let Some(unit) = is {
            let (record, checksum) = seal(&(node, unit))?;
            let statement = "INSERT INTO units VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (node, name) DO UPDATE SET record = ?3, checksum = ?4";
            self.run(statement, values![node, &unit.name, &record, checksum])?;
        } else if let Some(unit) = was {
            self.run("DELETE FROM units WHERE node = ? AND name = ?", values![node, &unit.name])?;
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
        self.head()?.hook_changes += 1;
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

    fn totals(&mut self, queue: &Name) -> Result<&mut Totals> {
        Ok(&mut self.queue(queue)?.totals)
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
        self.conclude()
    }
}
