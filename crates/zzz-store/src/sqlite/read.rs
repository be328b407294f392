//! The queries. Each names its index, so that its cost does not depend on the planner's guess.

use std::collections::BTreeMap;

use jiff::civil::Date;
use rusqlite::types::ValueRef;
use rusqlite::{Params, Row, params_from_iter};
use zzz_core::bytes::Bytes;
use zzz_core::flow::{Number, Part};
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{self, Notice};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::merging::Member;
use zzz_core::name::{Name, Tag};
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Queue, Tally};
use zzz_core::schedule::{self, Role};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::summary::{Dimension, Key, Summary};
use zzz_core::time::{Steady, Time};
use zzz_core::trace::Entry;
use zzz_service::Record;

use super::rows::{self, Head, clamp, sql, unseal};
use super::write::Session;
use crate::ledger::{Activity, ClockReading, Error, History, Order, Receipt, Result, Snapshot};

/// `?1` to `?2` are ids, `?3` a mask of stages, `?4` a queue or null, `?5` a label, and `?6` a schedule.
const LABELLED: &str = "FROM labels CROSS JOIN jobs ON id = job WHERE label = ?5 AND job BETWEEN ?1 AND ?2
    AND (1 << stage) & ?3 AND (?4 IS NULL OR queue = ?4) AND ?6 IS NULL";
/// As above, but the label may be null.
const SCHEDULED: &str = "FROM runs INDEXED BY runs_by_schedule CROSS JOIN jobs ON id = job
    WHERE schedule = ?6 AND role = 0 AND job BETWEEN ?1 AND ?2 AND (1 << jobs.stage) & ?3 AND (?4 IS NULL OR queue = ?4)
    AND (?5 IS NULL OR EXISTS (SELECT 1 FROM labels WHERE label = ?5 AND labels.job = id))";
/// As above, but `?3` is one stage.
const AT_STAGE: &str = "FROM jobs INDEXED BY jobs_by_stage WHERE stage = ?3 AND id BETWEEN ?1 AND ?2
    AND (?4 IS NULL OR queue = ?4) AND ?5 IS NULL AND ?6 IS NULL";

impl Session<'_> {
    pub fn each(
        &self,
        query: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    pub fn all<T>(&self, query: &str, parameters: impl Params, read: impl Fn(&Row<'_>) -> Result<T>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.each(query, parameters, |row| read(row).map(|value| values.push(value)))?;
        Ok(values)
    }

    pub fn first<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.connection.prepare_cached(query)?.query(parameters)?.next()?.map(read).transpose()
    }

    fn first_id(&self, query: &str, parameters: impl Params) -> Result<Option<JobId>> {
        self.first(query, parameters, |row| rows::id(row, 0))
    }

    fn ids(&self, query: &str, parameters: impl Params) -> Result<Ids> {
        let mut ids = Ids::default();
        self.each(query, parameters, |row| rows::id(row, 0).map(|id| ids.push(id)))?;
        Ok(ids)
    }

    fn soonest<T>(&self, stage: Stage, limit: u64, on_clock: fn(i64) -> T) -> Result<Vec<(T, JobId)>> {
        let query = "SELECT due, id FROM jobs INDEXED BY jobs_by_due WHERE stage = ? AND due IS NOT NULL
            ORDER BY due, id LIMIT ?";
        self.all(query, [stage as i64, clamp(limit)], |row| Ok((on_clock(rows::get(row, 0)?), rows::id(row, 1)?)))
    }

    pub fn stored_head(&self) -> Result<Head> {
        let head = self.first("SELECT * FROM head", (), |row| unseal(row, "its head"))?;
        head.ok_or_else(|| Error::Damaged("its head is missing".into()))
    }

    pub fn stored_queues(&self) -> Result<Vec<Queue>> {
        self.all("SELECT * FROM queues ORDER BY name", (), |row| unseal(row, "a queue"))
    }
}

/// The query that serves `filter`, its id column, and the values of `?3` to run it with.
fn plan(filter: &Filter) -> (&'static str, &'static str, Vec<i64>) {
    let stages = filter.stages.iter().map(|&stage| stage as i64);
    match (&filter.schedule, &filter.label) {
        (Some(_), _) => (SCHEDULED, "id", vec![stages.map(|stage| 1 << stage).sum()]),
        (None, Some(_)) => (LABELLED, "job", vec![stages.map(|stage| 1 << stage).sum()]),
        (None, None) => (AT_STAGE, "id", stages.collect()),
    }
}

fn bounds(filter: &Filter, range: IdRange, stages: i64) -> impl Iterator<Item = ValueRef<'_>> {
    let texts = [filter.queue.as_deref(), filter.label.as_deref(), filter.schedule.as_deref()]
        .map(|text| text.map_or(ValueRef::Null, ValueRef::from));
    [sql(range.first), sql(range.last), stages].map(ValueRef::Integer).into_iter().chain(texts)
}

/// The comparison that goes on in this order, the word that sorts in it, and where it starts.
fn direction(order: Order) -> (&'static str, &'static str, i64) {
    match order {
        Order::OldestFirst => (">", "ASC", i64::MIN),
        Order::NewestFirst => ("<", "DESC", i64::MAX),
    }
}

impl Snapshot for Session<'_> {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.first("SELECT * FROM jobs WHERE id = ?", [sql(id)], rows::job)
    }

    fn find(&self, filter: &Filter, order: Order, limit: u64) -> Result<Ids> {
        let (from, id, passes) = plan(filter);
        let query = format!("SELECT {id} {from} ORDER BY {id} {} LIMIT ?7", direction(order).1);
        let mut ranges = filter.ranges.clone();
        if order == Order::NewestFirst {
            ranges.reverse();
        }
        let (mut found, mut left) = (Ids::default(), limit);
        for range in ranges {
            let mut ids = Vec::new();
            for &stages in passes.iter().take_while(|_| left > 0) {
                let parameters =
                    params_from_iter(bounds(filter, range, stages).chain([ValueRef::Integer(clamp(left))]));
                self.each(&query, parameters, |row| rows::id(row, 0).map(|id| ids.push(id)))?;
            }
            ids.sort_by(|a, b| if order == Order::OldestFirst { a.cmp(b) } else { b.cmp(a) });
            ids.truncate(left.try_into().unwrap_or(usize::MAX));
            left -= ids.len() as u64;
            ids.into_iter().for_each(|id| found.push(id));
        }
        Ok(found)
    }

    fn count(&self, filter: &Filter) -> Result<BTreeMap<Name, Tally>> {
        let (from, _, passes) = plan(filter);
        let query = format!("SELECT queue, jobs.stage {from}");
        let mut counts: BTreeMap<String, Tally> = BTreeMap::new();
        for (&range, &stages) in filter.ranges.iter().flat_map(|range| passes.iter().map(move |pass| (range, pass))) {
            self.each(&query, params_from_iter(bounds(filter, range, stages)), |row| {
                let number: i64 = rows::get(row, 1)?;
                let stage = Stage::ALL.into_iter().find(|&stage| stage as i64 == number);
                let stage = stage.ok_or_else(|| Error::Damaged(format!("a job is at the unknown stage {number}")))?;
                counts.entry(rows::get(row, 0)?).or_default().add(stage, 1);
                Ok(())
            })?;
        }
        counts.into_iter().map(|(queue, tally)| Ok((queue.try_into().map_err(Error::Damaged)?, tally))).collect()
    }

    fn newest_named(&self, name: &Name) -> Result<Option<JobId>> {
        self.first_id("SELECT id FROM jobs INDEXED BY jobs_by_name WHERE name = ? ORDER BY id DESC", [&**name])
    }

    fn with_key(&self, key: &Tag) -> Result<Option<JobId>> {
        self.first_id("SELECT id FROM jobs INDEXED BY jobs_by_key WHERE key = ?", [&**key])
    }

    fn up_next(&self, queue: &Name, limit: u64) -> Result<Vec<JobId>> {
        let query = "SELECT id FROM jobs INDEXED BY jobs_ready WHERE stage = 0 AND queue = ?
            ORDER BY priority DESC, id LIMIT ?";
        self.all(query, (&**queue, clamp(limit)), |row| rows::id(row, 0))
    }

    fn delayed(&self, limit: u64) -> Result<Vec<(Steady, JobId)>> {
        self.soonest(Stage::Delayed, limit, Steady)
    }

    fn timed(&self, limit: u64) -> Result<Vec<(Time, JobId)>> {
        self.soonest(Stage::Timed, limit, Time)
    }

    fn ended(
        &self,
        history: History,
        order: Order,
        from: Option<(Time, JobId)>,
        limit: u64,
    ) -> Result<Vec<(Time, JobId)>> {
        let (beyond, sorted, start) = direction(order);
        let (time, id) = from.map_or((start, start), |(time, id)| (time.0, sql(id)));
        let select = match history {
            History::Added => "SELECT ended, rowid FROM jobs INDEXED BY jobs_by_end",
            History::Scheduled => "SELECT ended, rowid FROM runs INDEXED BY runs_by_end",
        };
        // In two steps, because a row-value comparison would scan all the jobs that one commit ended together.
        let at_once = format!("{select} WHERE ended = ? AND rowid {beyond} ? ORDER BY rowid {sorted} LIMIT ?");
        let later = format!("{select} WHERE ended {beyond} ? ORDER BY ended {sorted}, rowid {sorted} LIMIT ?");
        let read = |row: &Row<'_>| Ok((Time(rows::get(row, 0)?), rows::id(row, 1)?));
        let mut jobs = self.all(&at_once, (time, id, clamp(limit)), read)?;
        jobs.extend(self.all(&later, (time, clamp(limit - jobs.len() as u64)), read)?);
        Ok(jobs)
    }

    fn scheduled_history(&self) -> Result<u64> {
        Ok(self.current_head()?.scheduled_history)
    }

    fn live_runs(&self, schedule: &Name, role: Role) -> Result<Vec<JobId>> {
        let query = "SELECT job FROM runs INDEXED BY runs_by_schedule WHERE schedule = ? AND role = ? AND stage < 16
            ORDER BY job";
        self.all(query, (&**schedule, role as i64), |row| rows::id(row, 0))
    }

    fn older_runs(&self, schedule: &Name, role: Role, stage: Stage, skip: u64, limit: u64) -> Result<Vec<JobId>> {
        let query = "SELECT job FROM runs INDEXED BY runs_by_schedule WHERE schedule = ? AND role = ? AND stage = ?
            ORDER BY job DESC LIMIT ? OFFSET ?";
        self.all(query, (&**schedule, role as i64, stage as i64, clamp(limit), clamp(skip)), |row| rows::id(row, 0))
    }

    fn is_label_live(&self, label: &Tag) -> Result<bool> {
        Ok(self
            .first_id("SELECT job FROM labels INDEXED BY labels_live WHERE label = ? AND live = 1", [&**label])?
            .is_some())
    }

    fn needs(&self, id: JobId) -> Result<Vec<JobId>> {
        self.all("SELECT needed FROM needs WHERE job = ? ORDER BY needed", [sql(id)], |row| rows::id(row, 0))
    }

    fn first_need(&self, id: JobId) -> Result<Option<JobId>> {
        self.first_id("SELECT needed FROM needs WHERE job = ? ORDER BY needed", [sql(id)])
    }

    fn lost_need(&self, id: JobId) -> Result<Option<JobId>> {
        let query = "SELECT needed FROM needs LEFT JOIN jobs ON id = needed
            WHERE job = ? AND (id IS NULL OR stage > ?) ORDER BY needed";
        self.first_id(query, [sql(id), Stage::Succeeded as i64])
    }

    fn dependants(&self, id: JobId) -> Result<Ids> {
        self.ids("SELECT job FROM needs INDEXED BY needs_by_needed WHERE needed = ? ORDER BY job", [sql(id)])
    }

    fn members(&self, id: JobId) -> Result<Vec<Member>> {
        Ok(self.first("SELECT * FROM merges WHERE job = ?", [sql(id)], rows::merge)?.unwrap_or_default().1)
    }

    fn gatherer(&self, likeness: Hash) -> Result<Option<JobId>> {
        self.first_id("SELECT job FROM gatherers INDEXED BY gatherers_by_likeness WHERE likeness = ?", [likeness.0])
    }

    fn part(&self, job: JobId, number: Number) -> Result<Option<Part>> {
        let query = "SELECT * FROM parts INDEXED BY parts_by_number WHERE job = ? AND number = ?";
        self.first(query, [sql(job), number as i64], |row| Ok(rows::part(row)?.1))
    }

    fn parts(&self, job: JobId) -> Result<Vec<Part>> {
        let query = "SELECT * FROM parts INDEXED BY parts_by_number WHERE job = ? ORDER BY number";
        self.all(query, [sql(job)], |row| Ok(rows::part(row)?.1))
    }

    fn active_parts(&self, activity: Activity, limit: u64) -> Result<Vec<(JobId, Number)>> {
        let query =
            "SELECT job, number FROM parts INDEXED BY parts_active WHERE activity = ? ORDER BY job, number LIMIT ?";
        self.all(query, [activity as i64, clamp(limit)], |row| {
            Ok((rows::id(row, 0)?, rows::get::<i64>(row, 1)? as Number))
        })
    }

    fn count_parts(&self, activity: Activity) -> Result<u64> {
        let query = "SELECT count(*) FROM parts INDEXED BY parts_active WHERE activity = ?";
        Ok(self.first(query, [activity as i64], |row| rows::get::<i64>(row, 0))?.unwrap_or(0) as u64)
    }

    fn next_part(&self) -> Result<Option<(JobId, Part)>> {
        self.first("SELECT * FROM parts INDEXED BY parts_by_due WHERE due IS NOT NULL ORDER BY due", (), rows::part)
    }

    fn is_attached(&self, file: Hash) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM files INDEXED BY files_by_file WHERE file = ?", [file.0], |_| Ok(()))?.is_some())
    }

    fn object(&self, hash: Hash) -> Result<Object> {
        if let Some(object) = self.pending_object(hash) {
            return Ok(object.clone());
        }
        let query = "SELECT bytes FROM objects JOIN bodies ON id = body WHERE hash = ?";
        match self.first(query, [hash.0], |row| Ok(Object::new(rows::get(row, 0)?)))? {
            Some(object) if object.hash() == hash => Ok(object),
            Some(_) => Err(Error::Damaged(format!("the stored command or environment {hash} does not match its hash"))),
            None => Err(Error::Damaged(format!("the stored command or environment {hash} is missing"))),
        }
    }

    fn queues(&self) -> Result<Vec<Queue>> {
        self.pending_queues().map_or_else(|| self.stored_queues(), Ok)
    }

    fn units(&self) -> Result<Vec<Record>> {
        self.all("SELECT * FROM units ORDER BY name", (), rows::unit)
    }

    fn schedules(&self) -> Result<Vec<schedule::Record>> {
        self.all("SELECT * FROM schedules ORDER BY name", (), rows::schedule)
    }

    fn schedule(&self, name: &Name) -> Result<Option<schedule::Record>> {
        self.first("SELECT * FROM schedules WHERE name = ?", [&**name], rows::schedule)
    }

    fn next_schedule(&self) -> Result<Option<schedule::Record>> {
        let query = "SELECT * FROM schedules INDEXED BY schedules_by_wake WHERE wake IS NOT NULL ORDER BY wake";
        self.first(query, (), rows::schedule)
    }

    fn hooks(&self) -> Result<Vec<hook::Record>> {
        self.all("SELECT * FROM hooks ORDER BY name", (), rows::hook)
    }

    fn next_notice(&self, hook: &Name) -> Result<Option<(u64, Notice)>> {
        let query = "SELECT * FROM notices INDEXED BY notices_by_hook WHERE hook = ? ORDER BY number";
        self.first(query, [&**hook], |row| Ok((rows::get::<i64>(row, 0)? as u64, rows::notice(row)?.1)))
    }

    fn backlog(&self, hook: &Name) -> Result<u64> {
        let query = "SELECT coalesce(sum(jobs), 0) FROM notices INDEXED BY notices_by_hook WHERE hook = ?";
        Ok(self.first(query, [&**hook], |row| rows::get::<i64>(row, 0))?.unwrap_or(0) as u64)
    }

    fn text(&self, source: &Bytes) -> Result<Option<Bytes>> {
        self.first("SELECT * FROM texts WHERE source = ?", [&source.0], |row| unseal(row, "a crontab"))
    }

    fn trace(&self, order: Order, from: Option<u64>, job: Option<JobId>, limit: u64) -> Result<Vec<(u64, Entry)>> {
        let (beyond, sorted, start) = direction(order);
        let query = format!(
            "SELECT number, record, checksum FROM trace WHERE number {beyond} ?1
             AND (?2 IS NULL OR ?2 BETWEEN first_job AND last_job) ORDER BY number {sorted} LIMIT ?3"
        );
        let read = |row: &Row<'_>| Ok((rows::get::<i64>(row, 0)? as u64, unseal(row, "an entry of the trace")?));
        self.all(&query, (from.map_or(start, clamp), job.map(sql), clamp(limit)), read)
    }

    fn summaries(&self, dimension: Dimension, since: Date, visit: &mut dyn FnMut(&Key, &Summary)) -> Result<()> {
        let pending = self.summaries.iter().rev().filter(|(key, _)| key.dimension == dimension && key.day >= since);
        pending.for_each(|(key, summary)| visit(key, summary));
        self.stored_summaries(dimension, since, visit)
    }

    fn receipt(&self, token: &str) -> Result<Option<Receipt>> {
        self.first("SELECT record, checksum FROM receipts WHERE token = ?", [token], |row| unseal(row, "a receipt"))
    }

    fn purges(&self, limit: u64) -> Result<Ids> {
        // A flipped bit in this list must not cost a living job its directory.
        let query = "SELECT job FROM purges WHERE job NOT IN (SELECT id FROM jobs) ORDER BY job LIMIT ?";
        self.ids(query, [clamp(limit)])
    }

    fn identity(&self) -> Result<u64> {
        Ok(self.current_head()?.mark.ledger)
    }

    fn settlement(&self, waybill: Waybill) -> Result<Option<Settlement>> {
        self.first("SELECT * FROM waybills WHERE waybill = ?", [waybill.to_string()], |row| Ok(rows::waybill(row)?.1))
    }

    fn unsuccessful_removals(&self) -> Result<u64> {
        Ok(self.current_head()?.unsuccessful_removals)
    }

    fn clock(&self) -> Result<Option<ClockReading>> {
        Ok(self.current_head()?.clock)
    }
}
