//! The queries. Each names its index, so that its cost does not depend on the planner's guess.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::civil::Date;
use zzz_core::bytes::Bytes;
use zzz_core::flow::{Number, Part};
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{self, Notice};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::job::Job;
use zzz_core::merging::Member;
use zzz_core::name::{Name, Tag};
use zzz_core::node::{Lease, Node, NodeId};
use zzz_core::object::{Hash, Object};
use zzz_core::queue::{Queue, Tally};
use zzz_core::schedule::{self, Role};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;
use zzz_core::summary::{Dimension, Key, Summary};
use zzz_core::time::{Steady, Time};
use zzz_core::trace::Entry;
use zzz_service::Record;

use super::rows::{self, Head, unseal};
use super::{Row, Session, values};
use crate::ledger::{About, Activity, ClockReading, Error, History, Order, Receipt, Result, Snapshot};
use crate::papers::{Owner, Papers};

impl Session<'_> {
    fn soonest<T>(&self, stage: Stage, limit: u64, on_clock: fn(i64) -> T) -> Result<Vec<(T, JobId)>> {
        let query = "SELECT due, id FROM jobs INDEXED BY jobs_by_due WHERE stage = ? AND due IS NOT NULL
            ORDER BY due, id LIMIT ?";
        self.all(query, values![stage, limit], |row| Ok((on_clock(row.integer(0)?), row.id(1)?)))
    }

    pub fn stored_head(&self) -> Result<Head> {
        let head = self.first("SELECT * FROM head", &[], |row| unseal(row, "its head"))?;
        head.ok_or_else(|| Error::Damaged("its head is missing".into()))
    }

    pub fn stored_queues(&self) -> Result<Vec<Queue>> {
        self.all("SELECT * FROM queues ORDER BY name", &[], |row| unseal(row, "a queue"))
    }
}

impl Order {
    /// As `ORDER BY` has it.
    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::OldestFirst => "ASC",
            Self::NewestFirst => "DESC",
        }
    }
}

impl Snapshot for Session<'_> {
    fn job(&self, id: JobId) -> Result<Option<Job>> {
        match self.ahead.take(id) {
            None => self.first("SELECT * FROM jobs WHERE id = ?", values![id], rows::job),
            known => Ok(known),
        }
    }

    fn jobs(&self, ids: &[JobId]) -> Result<Vec<Job>> {
        const AT_ONCE: usize = 16;
        let mut jobs = Vec::new();
        self.each_among("SELECT * FROM jobs WHERE id", ids, AT_ONCE, |row| rows::job(row).map(|job| jobs.push(job)))?;
        jobs.sort_unstable_by_key(|job| job.id);
        jobs.dedup_by_key(|job| job.id);
        Ok(jobs)
    }

    fn held_by(&self, node: NodeId, queue: Option<&Name>) -> Result<Ids> {
        let query = "SELECT id FROM jobs INDEXED BY jobs_by_stage
            WHERE stage IN (4, 5, 7, 8) AND node = ?1 AND (?2 IS NULL OR queue = ?2)";
        let mut ids = self.all_ids(query, values![node, queue.map(|name| &**name)])?;
        ids.sort_unstable();
        Ok(ids.into_iter().collect())
    }

    fn find(&self, filter: &Filter, order: Order, limit: u64) -> Result<Ids> {
        self.find_by(filter, order, limit)
    }

    fn count(&self, filter: &Filter) -> Result<BTreeMap<Name, Tally>> {
        self.count_by(filter)
    }

    fn named(&self, name: &Name, within: IdRange, order: Order, limit: u64) -> Result<Ids> {
        let sorted = order.keyword();
        let query = format!(
            "SELECT id FROM jobs INDEXED BY jobs_by_name WHERE name = ? AND id BETWEEN ? AND ? ORDER BY id {sorted} LIMIT ?"
        );
        self.ids(&query, values![name, within.first, within.last, limit])
    }

    fn newest_of_names(&self, reach: u64) -> Result<Vec<JobId>> {
        // It hops through the index from name to name.
        let query = "WITH RECURSIVE names (known) AS (
                SELECT min(name) FROM jobs WHERE name IS NOT NULL
                UNION ALL SELECT (SELECT min(name) FROM jobs WHERE name > known) FROM names WHERE known IS NOT NULL)
            SELECT (SELECT id FROM jobs INDEXED BY jobs_by_name WHERE name = known ORDER BY id DESC LIMIT 1)
            FROM names WHERE known IS NOT NULL LIMIT ?";
        let mut ids = self.all_ids(query, values![reach])?;
        let query = "SELECT max(id) FROM (SELECT id, name FROM jobs ORDER BY id DESC LIMIT ?) AS newest
            WHERE name IS NOT NULL GROUP BY name";
        ids.extend(self.all_ids(query, values![reach])?);
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids.dedup();
        Ok(ids)
    }

    fn with_key(&self, key: &Tag) -> Result<Option<JobId>> {
        self.first_id("SELECT id FROM jobs INDEXED BY jobs_by_key WHERE key = ?", values![key])
    }

    fn up_next(&self, queue: &Name, limit: u64) -> Result<Vec<JobId>> {
        let query = "SELECT id FROM jobs INDEXED BY jobs_ready WHERE stage = 0 AND queue = ?
            ORDER BY priority DESC, id LIMIT ?";
        self.all_ids(query, values![queue, limit])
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
        let sorted = order.keyword();
        let (beyond, start) = match order {
            Order::OldestFirst => (">", i64::MIN),
            Order::NewestFirst => ("<", i64::MAX),
        };
        let [time, after] = from.map_or(*values![start, start], |(time, id)| *values![time.0, id]);
        let (select, id) = match history {
            History::Added => ("SELECT ended, id FROM jobs INDEXED BY jobs_by_end", "id"),
            History::Scheduled => ("SELECT ended, job FROM runs INDEXED BY runs_by_end", "job"),
        };
        // In two steps, because a row-value comparison would scan all the jobs that one commit ended together.
        let at_once = format!("{select} WHERE ended = ? AND {id} {beyond} ? ORDER BY {id} {sorted} LIMIT ?");
        let later = format!("{select} WHERE ended {beyond} ? ORDER BY ended {sorted}, {id} {sorted} LIMIT ?");
        let read = |row: &dyn Row| Ok((Time(row.integer(0)?), row.id(1)?));
        let mut jobs = self.all(&at_once, values![time, after, limit], read)?;
        jobs.extend(self.all(&later, values![time, limit - jobs.len() as u64], read)?);
        Ok(jobs)
    }

    fn scheduled_history(&self) -> Result<u64> {
        Ok(self.current_head()?.scheduled_history)
    }

    fn live_runs(&self, schedule: &Name, role: Role) -> Result<Vec<JobId>> {
        let query = "SELECT job FROM runs INDEXED BY runs_by_schedule WHERE schedule = ? AND role = ? AND stage < 16
            ORDER BY job";
        self.all_ids(query, values![schedule, role as i64])
    }

    fn older_runs(&self, schedule: &Name, role: Role, stage: Stage, skip: u64, limit: u64) -> Result<Vec<JobId>> {
        let query = "SELECT job FROM runs INDEXED BY runs_by_schedule WHERE schedule = ? AND role = ? AND stage = ?
            ORDER BY job DESC LIMIT ? OFFSET ?";
        self.all_ids(query, values![schedule, role as i64, stage, limit, skip])
    }

    fn is_label_live(&self, label: &Tag) -> Result<bool> {
        let query = "SELECT job FROM labels INDEXED BY labels_live WHERE label = ? AND live = 1 LIMIT 1";
        self.exists(query, values![label])
    }

    fn needs(&self, id: JobId) -> Result<Vec<JobId>> {
        self.all_ids("SELECT needed FROM needs WHERE job = ? ORDER BY needed", values![id])
    }

    fn first_need(&self, id: JobId) -> Result<Option<JobId>> {
        self.first_id("SELECT needed FROM needs WHERE job = ? ORDER BY needed LIMIT 1", values![id])
    }

    fn first_unended_need(&self, id: JobId) -> Result<Option<JobId>> {
        let query = "SELECT needed FROM needs CROSS JOIN jobs ON id = needed
            WHERE job = ? AND stage < ? ORDER BY needed LIMIT 1";
        self.first_id(query, values![id, Stage::Succeeded])
    }

    fn lost_need(&self, id: JobId) -> Result<Option<JobId>> {
        let query = "SELECT needed FROM needs LEFT JOIN jobs ON id = needed
            WHERE job = ? AND (id IS NULL OR stage > ?) ORDER BY needed LIMIT 1";
        self.first_id(query, values![id, Stage::Succeeded])
    }

    fn dependants(&self, id: JobId) -> Result<Ids> {
        if self.ahead.is_unneeded(id) {
            return Ok(Ids::default());
        }
        self.ids("SELECT job FROM needs INDEXED BY needs_by_needed WHERE needed = ? ORDER BY job", values![id])
    }

    fn members(&self, id: JobId) -> Result<Vec<Member>> {
        Ok(self.first("SELECT * FROM merges WHERE job = ?", values![id], rows::merge)?.unwrap_or_default().1)
    }

    fn gatherer(&self, likeness: Hash) -> Result<Option<JobId>> {
        self.first_id(
            "SELECT job FROM gatherers INDEXED BY gatherers_by_likeness WHERE likeness = ?",
            values![&likeness],
        )
    }

    fn part(&self, job: JobId, number: Number) -> Result<Option<Part>> {
        let query = "SELECT * FROM parts INDEXED BY parts_by_number WHERE job = ? AND number = ?";
        self.first(query, values![job, number as i64], |row| Ok(rows::part(row)?.1))
    }

    fn parts(&self, job: JobId) -> Result<Vec<Part>> {
        let query = "SELECT * FROM parts INDEXED BY parts_by_number WHERE job = ? ORDER BY number";
        self.all(query, values![job], |row| Ok(rows::part(row)?.1))
    }

    fn active_parts(&self, node: NodeId, activity: Activity, limit: u64) -> Result<Vec<(JobId, Number)>> {
        let query = "SELECT job, number FROM parts INDEXED BY parts_active
            WHERE activity = ? AND (SELECT node FROM jobs WHERE id = job) = ? ORDER BY job, number LIMIT ?";
        self.all(query, values![activity as i64, node, limit], |row| Ok((row.id(0)?, row.integer(1)? as Number)))
    }

    fn count_parts(&self, node: NodeId, activity: Activity) -> Result<u64> {
        let query = "SELECT count(*) FROM parts INDEXED BY parts_active
            WHERE activity = ? AND (SELECT node FROM jobs WHERE id = job) = ?";
        self.number(query, values![activity as i64, node])
    }

    fn next_part(&self) -> Result<Option<(JobId, Part)>> {
        let query = "SELECT * FROM parts INDEXED BY parts_by_due WHERE due IS NOT NULL ORDER BY due LIMIT 1";
        self.first(query, &[], rows::part)
    }

    fn is_attached(&self, file: Hash) -> Result<bool> {
        let query = "SELECT 1 FROM files INDEXED BY files_by_file WHERE file = ? LIMIT 1";
        self.exists(query, values![&file])
    }

    fn object(&self, hash: Hash) -> Result<Object> {
        if let Some(object) = self.pending_object(hash) {
            return Ok(object.clone());
        }
        let query = "SELECT bytes FROM objects JOIN bodies ON id = body WHERE hash = ?";
        match self.first(query, values![&hash], |row| Ok(Object::new(row.blob(0)?.into())))? {
            Some(object) if object.hash() == hash => Ok(object),
            Some(_) => Err(Error::Damaged(format!("the stored command or environment {hash} does not match its hash"))),
            None => Err(Error::Damaged(format!("the stored command or environment {hash} is missing"))),
        }
    }

    fn queues(&self) -> Result<Vec<Queue>> {
        self.pending_queues().map_or_else(|| self.stored_queues(), Ok)
    }

    fn nodes(&self) -> Result<Vec<(Node, Lease)>> {
        self.stored_nodes()
    }

    fn node(&self, id: NodeId) -> Result<Option<(Node, Lease)>> {
        self.stored_node(id)
    }

    fn papers(&self, owner: Owner, prefix: &str) -> Result<Papers> {
        self.stored_papers(owner, prefix)
    }

    fn blocks(&self, owner: Owner, path: &str, numbers: Range<u64>) -> Result<Vec<Vec<u8>>> {
        self.stored_blocks(owner, path, numbers)
    }

    fn units(&self, node: NodeId) -> Result<Vec<Record>> {
        self.all("SELECT * FROM units WHERE node = ? ORDER BY name", values![node], |row| Ok(rows::unit(row)?.1))
    }

    fn schedules(&self) -> Result<Vec<schedule::Record>> {
        self.all("SELECT * FROM schedules ORDER BY name", &[], rows::schedule)
    }

    fn schedule(&self, name: &Name) -> Result<Option<schedule::Record>> {
        self.first("SELECT * FROM schedules WHERE name = ?", values![name], rows::schedule)
    }

    fn next_schedule(&self) -> Result<Option<schedule::Record>> {
        let query = "SELECT * FROM schedules INDEXED BY schedules_by_wake WHERE wake IS NOT NULL ORDER BY wake LIMIT 1";
        self.first(query, &[], rows::schedule)
    }

    fn hooks(&self) -> Result<Vec<hook::Record>> {
        self.all("SELECT * FROM hooks ORDER BY name", &[], rows::hook)
    }

    fn hook_changes(&self) -> Result<u64> {
        Ok(self.current_head()?.hook_changes)
    }

    fn next_notice(&self, hook: &Name) -> Result<Option<(u64, Notice)>> {
        let query = "SELECT * FROM notices INDEXED BY notices_by_hook WHERE hook = ? ORDER BY number LIMIT 1";
        self.first(query, values![hook], |row| Ok((row.count(0)?, rows::notice(row)?.1)))
    }

    fn backlog(&self, hook: &Name) -> Result<u64> {
        let query =
            "SELECT CAST(coalesce(sum(jobs), 0) AS BIGINT) FROM notices INDEXED BY notices_by_hook WHERE hook = ?";
        self.number(query, values![hook])
    }

    fn text(&self, source: &Bytes) -> Result<Option<Bytes>> {
        self.first("SELECT * FROM texts WHERE source = ?", values![&source.0], |row| unseal(row, "a crontab"))
    }

    fn trace(&self, about: About<'_>, numbers: Range<u64>, order: Order, limit: u64) -> Result<Vec<(u64, Entry)>> {
        const OF_JOB: [&str; 2] = [
            "INDEXED BY trace_by_job WHERE first_job = last_job AND first_job = ?4",
            "INDEXED BY trace_of_ranges WHERE first_job < last_job AND ?4 BETWEEN first_job AND last_job",
        ];
        let (sources, subject): (&[_], _) = match about {
            About::Anything => (&["WHERE ?4 = 0"], 0_u64.into()),
            About::Job(id) => (&OF_JOB, id.into()),
            About::Service(name) => (&["INDEXED BY trace_by_service WHERE service = ?4"], name.into()),
        };
        let (values, mut entries) = ([numbers.start.into(), numbers.end.into(), limit.into(), subject], Vec::new());
        for source in sources {
            let query = format!(
                "SELECT number, record, checksum FROM trace {source} AND number >= ?1 AND number < ?2
                 ORDER BY number {} LIMIT ?3",
                order.keyword()
            );
            entries
                .extend(self.all(&query, &values, |row| Ok((row.count(0)?, unseal(row, "an entry of the trace")?)))?);
        }
        entries.sort_by_key(|&(number, _)| if order == Order::OldestFirst { number } else { !number });
        entries.truncate(limit.try_into().unwrap_or(usize::MAX));
        Ok(entries)
    }

    fn summaries(&self, dimension: Dimension, since: Date, visit: &mut dyn FnMut(&Key, &Summary)) -> Result<()> {
        let pending = self.summaries.iter().rev().filter(|(key, _)| key.dimension == dimension && key.day >= since);
        pending.for_each(|(key, summary)| visit(key, summary));
        self.stored_summaries(dimension, since, visit)
    }

    fn receipt(&self, token: &str) -> Result<Option<Receipt>> {
        self.first("SELECT record, checksum FROM receipts WHERE token = ?", values![token], |row| {
            unseal(row, "a receipt")
        })
    }

    fn purges(&self, limit: u64) -> Result<Ids> {
        // A flipped bit in this list must not cost a living job its directory.
        let query = "SELECT job FROM purges WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE id = job) ORDER BY job LIMIT ?";
        self.ids(query, values![limit])
    }

    fn identity(&self) -> Result<u64> {
        Ok(self.current_head()?.mark.ledger)
    }

    fn commits(&self) -> Result<u64> {
        Ok(self.current_head()?.mark.commits)
    }

    fn settlement(&self, waybill: Waybill) -> Result<Option<Settlement>> {
        let query = "SELECT * FROM waybills WHERE waybill = ?";
        self.first(query, values![&*waybill.to_string()], |row| Ok(rows::waybill(row)?.1))
    }

    fn unsuccessful_removals(&self) -> Result<u64> {
        Ok(self.current_head()?.unsuccessful_removals)
    }

    fn clock(&self) -> Result<Option<ClockReading>> {
        Ok(self.current_head()?.clock)
    }
}
