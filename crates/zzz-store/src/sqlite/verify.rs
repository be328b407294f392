//! Checking a ledger: its frame at every start, and all of it on request.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use zzz_core::bytes::Bytes;
use zzz_core::id::JobId;
use zzz_core::object::Hash;
use zzz_core::queue::Tally;
use zzz_core::state::Stage;

use super::{Sqlite, is_fresh};
use crate::home::Home;
use crate::ledger::{Error, Receipt, Result, Snapshot};
use crate::sql::rows::{self, unseal};
use crate::sql::{summaries, values};

/// What a sound ledger holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub jobs: u64,
    pub schedules: u64,
    /// Jobs that wait for a time.
    pub timed: u64,
    /// Schedules that mail their output.
    pub mailing: u64,
    /// Mail that has not been delivered, and has not been cancelled.
    pub unsent_mail: u64,
    pub objects: u64,
    pub commits: u64,
    /// For each attachment that is damaged or gone, one job that has it.
    pub with_damaged_files: BTreeSet<JobId>,
}

/// Reads everything, and changes nothing. A daemon may be running.
pub fn verify(home: &Home) -> Result<Census> {
    if is_fresh(home) {
        return Ok(Census::default());
    }
    let (mut ledger, mark) = Sqlite::inspect(home)?;
    let session = ledger.session("BEGIN")?;
    let verdict = session.first("PRAGMA integrity_check(1)", &[], |row| row.text(0).map(String::from))?;
    if let Some(fault) = verdict.filter(|verdict| verdict != "ok") {
        return Err(Error::Damaged(format!("SQLite says: {}", fault.replace('\n', " "))));
    }
    session.each("SELECT * FROM trace", &[], |row| {
        unseal::<zzz_core::trace::Entry>(row, "an entry of the trace").map(drop)
    })?;
    session.each("SELECT * FROM receipts", &[], |row| unseal::<Receipt>(row, "a receipt").map(drop))?;
    session.each("SELECT * FROM waybills", &[], |row| rows::waybill(row).map(drop))?;
    session.each("SELECT * FROM texts", &[], |row| unseal::<Bytes>(row, "a crontab").map(drop))?;

    session.each("SELECT * FROM notices", &[], |row| rows::notice(row).map(drop))?;
    session.each("SELECT * FROM merges", &[], |row| rows::merge(row).map(drop))?;
    session.each("SELECT * FROM summaries", &[], |row| summaries::row(row).map(drop))?;
    session.each("SELECT * FROM parts", &[], |row| rows::part(row).map(drop))?;

    let (mut runs, mut ended_runs) = (0, 0);
    let mut census = Census { commits: mark.commits, ..Census::default() };
    let mut tallies: BTreeMap<_, Tally> = BTreeMap::new();
    let (mut files, mut mails) = (BTreeMap::new(), BTreeSet::new());
    let mut uses: HashMap<Hash, u64> = HashMap::new();
    session.each("SELECT * FROM jobs", &[], |row| {
        let job = rows::job(row)?;
        census.jobs += 1;
        census.timed += u64::from(job.life.time().is_some());
        if let Some(columns) = rows::run(&job) {
            let query = "SELECT 1 FROM runs WHERE job = ? AND schedule = ? AND role = ? AND stage = ? AND ended IS ?";
            let filed = session.first(query, &columns, |_| Ok(()))?;
            filed.ok_or_else(|| Error::Damaged(format!("job {} is not filed under its schedule", job.id)))?;
            (runs, ended_runs) = (runs + 1, ended_runs + u64::from(job.life.ended().is_some()));
        }
        if !uses.contains_key(&job.definition) {
            let definition = session.definition(job.definition)?;
            mails.extend(definition.routine().filter(|it| it.kind().is_mail()).map(|_| job.definition));
            for file in definition.with_handlers().iter().flat_map(|it| it.attachments()) {
                files.extend(file.content.map(|content| (content, job.id)));
            }
        }
        let is_done = matches!(
            job.life.stage(),
            Stage::Succeeded | Stage::Cancelled | Stage::Merged | Stage::Split | Stage::Moved
        );
        census.unsent_mail += u64::from(!is_done && mails.contains(&job.definition));
        [job.definition, job.surroundings].into_iter().for_each(|hash| *uses.entry(hash).or_default() += 1);
        tallies.entry(job.place.queue).or_default().add(job.life.stage(), 1);
        Ok(())
    })?;
    for record in session.units()? {
        session.unit(record)?.record.objects().for_each(|hash| *uses.entry(hash).or_default() += 1);
    }
    let filed = session.number("SELECT count(*) FROM runs", &[])?;
    if filed != runs || session.scheduled_history()? != ended_runs {
        return Err(Error::Damaged("the runs of its schedules are miscounted".into()));
    }
    for record in session.schedules()? {
        census.mailing += u64::from(session.declaration(&record)?.job.mail_to.is_some() && !record.is_dormant);
        census.schedules += u64::from(!record.is_dormant);
        record.objects().for_each(|hash| *uses.entry(hash).or_default() += 1);
    }
    for record in session.hooks()? {
        session.hook(&record)?;
        record.objects().for_each(|hash| *uses.entry(hash).or_default() += 1);
    }
    for (&hash, &count) in &uses {
        session.object(hash)?;
        census.objects += 1;
        if session.number("SELECT uses FROM objects WHERE hash = ?", values![&hash])? != count {
            return Err(Error::Damaged(format!("the uses of the object {hash} are miscounted")));
        }
    }
    let counted = session.queues()?.into_iter().filter(|queue| queue.tally != Tally::default());
    if tallies != counted.map(|queue| (queue.name, queue.tally)).collect() {
        return Err(Error::Damaged("its queues do not hold the jobs that they count".into()));
    }
    for (content, job) in files {
        if !session.is_attached(content.hash)? {
            return Err(Error::Damaged(format!("an attachment of job {job} is not listed")));
        }
        census.with_damaged_files.extend((!home.has_attachment(content)).then_some(job));
    }
    Ok(census)
}
