//! Checking all of a ledger.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use zzz_core::attachment::Content;
use zzz_core::bytes::Bytes;
use zzz_core::hook::Via;
use zzz_core::id::JobId;
use zzz_core::object::Hash;
use zzz_core::queue::Queue;
use zzz_core::state::Stage;

use super::rows::{self, unseal};
use super::{Session, blocks, summaries, values};
use crate::ledger::{Error, Receipt, Result, Snapshot};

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

impl Session<'_> {
    /// Reads everything, and changes nothing. `is_stored` says whether an attachment is there and whole.
    pub fn verify(&self, is_stored: impl Fn(Content) -> bool) -> Result<Census> {
        self.database.scan("SELECT * FROM trace", &mut |row| {
            unseal::<zzz_core::trace::Entry>(row, "an entry of the trace").map(drop)
        })?;
        self.database.scan("SELECT * FROM receipts", &mut |row| unseal::<Receipt>(row, "a receipt").map(drop))?;
        self.database.scan("SELECT * FROM waybills", &mut |row| rows::waybill(row).map(drop))?;
        self.database.scan("SELECT * FROM texts", &mut |row| unseal::<Bytes>(row, "a crontab").map(drop))?;

        self.database.scan("SELECT * FROM notices", &mut |row| rows::notice(row).map(drop))?;
        self.database.scan("SELECT * FROM merges", &mut |row| rows::merge(row).map(drop))?;
        self.database.scan("SELECT * FROM summaries", &mut |row| summaries::row(row).map(drop))?;
        self.database.scan("SELECT * FROM parts", &mut |row| rows::part(row).map(drop))?;
        self.database.scan("SELECT * FROM blocks", &mut |row| blocks::checked(row).map(drop))?;
        self.nodes()?;

        let (mut runs, mut ended_runs) = (0, 0);
        let mut census = Census { commits: self.commits()?, ..Census::default() };
        let mut counted = BTreeMap::new();
        let (mut files, mut mails) = (BTreeMap::new(), BTreeSet::new());
        let mut uses: HashMap<Hash, u64> = HashMap::new();
        self.database.scan("SELECT * FROM jobs", &mut |row| {
        let job = rows::job(row)?;
        census.jobs += 1;
        census.timed += u64::from(job.life.time().is_some());
        if let Some(columns) = rows::run(&job) {
            let query = "SELECT 1 FROM runs WHERE job = ? AND schedule = ? AND role = ? AND stage = ? AND ended IS NOT DISTINCT FROM ?";
            let filed = self.first(query, &columns, |_| Ok(()))?;
            filed.ok_or_else(|| Error::Damaged(format!("job {} is not filed under its schedule", job.id)))?;
            (runs, ended_runs) = (runs + 1, ended_runs + u64::from(job.life.ended().is_some()));
        }
        if !uses.contains_key(&job.definition) {
            let definition = self.definition(job.definition)?;
            mails.extend(definition.routine().filter(|it| it.kind().is_mail()).map(|_| job.definition));
            for file in definition.with_handlers().iter().flat_map(|it| it.attachments()) {
                files.extend(file.content.map(|content| (content, job.id)));
            }
        }
        let is_done = matches!(
            job.life.stage(),
            Stage::Succeeded | Stage::Cancelled | Stage::Merged | Stage::Split | Stage::Moved
        );
        census.unsent_mail += u64::from(!is_done && (mails.contains(&job.definition) || job.arrival.via == Via::Mail));
        [job.definition, job.surroundings].into_iter().for_each(|hash| *uses.entry(hash).or_default() += 1);
        let queue = counted.entry(job.place.queue.clone()).or_insert_with_key(|name| Queue::new(name.clone(), 0));
        queue.count(job.life.stage(), job.holder(), 1);
        Ok(())
    })?;
        for (_, record) in self.all("SELECT * FROM units", &[], rows::unit)? {
            self.unit(record)?.record.objects().for_each(|hash| *uses.entry(hash).or_default() += 1);
        }
        let filed = self.number("SELECT count(*) FROM runs", &[])?;
        if filed != runs || self.scheduled_history()? != ended_runs {
            return Err(Error::Damaged("the runs of its schedules are miscounted".into()));
        }
        for record in self.schedules()? {
            census.mailing += u64::from(self.declaration(&record)?.job.mail_to.is_some() && !record.is_dormant);
            census.schedules += u64::from(!record.is_dormant);
            record.objects().for_each(|hash| *uses.entry(hash).or_default() += 1);
        }
        for record in self.hooks()? {
            self.hook(&record)?;
            record.objects().for_each(|hash| *uses.entry(hash).or_default() += 1);
        }
        for (&hash, &count) in &uses {
            self.object(hash)?;
            census.objects += 1;
            if self.number("SELECT uses FROM objects WHERE hash = ?", values![&hash])? != count {
                return Err(Error::Damaged(format!("the uses of the object {hash} are miscounted")));
            }
        }
        let counts = |queue: Queue| (queue.name, queue.tally, queue.held);
        if !self
            .queues()?
            .into_iter()
            .filter(|queue| queue.tally.of(&Stage::ALL) > 0)
            .map(counts)
            .eq(counted.into_values().map(counts))
        {
            return Err(Error::Damaged("its queues do not hold the jobs that they count".into()));
        }
        for (content, job) in files {
            if !self.is_attached(content.hash)? {
                return Err(Error::Damaged(format!("an attachment of job {job} is not listed")));
            }
            census.with_damaged_files.extend((!is_stored(content)).then_some(job));
        }
        Ok(census)
    }
}
