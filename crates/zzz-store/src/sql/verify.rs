//! Checking all of a ledger: each row against its checksum, and each count against the rows that it counts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use zzz_core::attachment::Content;
use zzz_core::bytes::Bytes;
use zzz_core::hook::Via;
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::queue::Queue;
use zzz_core::state::Stage;
use zzz_core::trace::Entry;

use super::rows::{self, unseal};
use super::{Row, Session, blocks, summaries, values};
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
    pub fn verify(&self, is_stored: impl FnMut(Content) -> bool) -> Result<Census> {
        self.check_rows("trace", |row| unseal::<Entry>(row, "an entry of the trace"))?;
        self.check_rows("receipts", |row| unseal::<Receipt>(row, "a receipt"))?;
        self.check_rows("waybills", rows::waybill)?;
        self.check_rows("texts", |row| unseal::<Bytes>(row, "a crontab"))?;
        self.check_rows("notices", rows::notice)?;
        self.check_rows("merges", rows::merge)?;
        self.check_rows("summaries", summaries::row)?;
        self.check_rows("parts", rows::part)?;
        self.check_rows("blocks", |row| blocks::checked(row).map(drop))?;
        self.nodes()?;

        let census = Census { commits: self.commits()?, ..Census::default() };
        let mut recount = Recount { census, ..Recount::default() };
        self.check_rows("jobs", |row| recount.add_job(self, &rows::job(row)?))?;
        recount.add_declarations(self)?;
        recount.check_runs(self)?;
        recount.check_objects(self)?;
        recount.check_queues(self)?;
        recount.check_files(self, is_stored)?;
        Ok(recount.census)
    }

    fn check_rows<T>(&self, table: &str, mut read: impl FnMut(&dyn Row) -> Result<T>) -> Result<()> {
        self.database.scan(&format!("SELECT * FROM {table}"), &mut |row| read(row).map(drop))
    }
}

/// What the ledger's own counts and lists should say, going by its jobs and declarations.
#[derive(Default)]
struct Recount {
    census: Census,
    runs: u64,
    ended_runs: u64,
    uses: HashMap<Hash, u64>,
    queues: BTreeMap<Name, Queue>,
    /// Each attachment, with one job that has it.
    files: BTreeMap<Content, JobId>,
    /// The definitions that send mail.
    mails: BTreeSet<Hash>,
}

impl Recount {
    fn add_uses(&mut self, objects: impl IntoIterator<Item = Hash>) {
        objects.into_iter().for_each(|hash| *self.uses.entry(hash).or_default() += 1);
    }

    fn add_job(&mut self, ledger: &Session<'_>, job: &Job) -> Result<()> {
        if let Some(columns) = rows::run(job) {
            let query = "SELECT 1 FROM runs
                WHERE job = ? AND schedule = ? AND role = ? AND stage = ? AND ended IS NOT DISTINCT FROM ?";
            if !ledger.exists(query, &columns)? {
                return Err(Error::Damaged(format!("job {} is not filed under its schedule", job.id)));
            }
            self.runs += 1;
            self.ended_runs += u64::from(job.life.ended().is_some());
        }
        if !self.uses.contains_key(&job.definition) {
            let definition = ledger.definition(job.definition)?;
            self.mails.extend(definition.routine().filter(|it| it.kind().is_mail()).map(|_| job.definition));
            for file in definition.with_handlers().iter().flat_map(|it| it.attachments()) {
                self.files.extend(file.content.map(|content| (content, job.id)));
            }
        }
        self.add_uses([job.definition, job.surroundings]);

        let stage = job.life.stage();
        let queue = self.queues.entry(job.place.queue.clone()).or_insert_with_key(|name| Queue::new(name.clone(), 0));
        queue.count(stage, job.holder(), 1);

        let is_mail = self.mails.contains(&job.definition) || job.arrival.via == Via::Mail;
        let is_done =
            matches!(stage, Stage::Succeeded | Stage::Cancelled | Stage::Merged | Stage::Split | Stage::Moved);
        self.census.jobs += 1;
        self.census.timed += u64::from(job.life.time().is_some());
        self.census.unsent_mail += u64::from(is_mail && !is_done);
        Ok(())
    }

    fn add_declarations(&mut self, ledger: &Session<'_>) -> Result<()> {
        for (_, record) in ledger.all("SELECT * FROM units", &[], rows::unit)? {
            self.add_uses(ledger.unit(record)?.record.objects());
        }
        for record in ledger.schedules()? {
            let is_mailing = ledger.declaration(&record)?.job.mail_to.is_some();
            self.census.mailing += u64::from(is_mailing && !record.is_dormant);
            self.census.schedules += u64::from(!record.is_dormant);
            self.add_uses(record.objects());
        }
        for record in ledger.hooks()? {
            ledger.hook(&record)?;
            self.add_uses(record.objects());
        }
        Ok(())
    }

    fn check_runs(&self, ledger: &Session<'_>) -> Result<()> {
        let filed = ledger.number("SELECT count(*) FROM runs", &[])?;
        if filed != self.runs || ledger.scheduled_history()? != self.ended_runs {
            return Err(Error::Damaged("the runs of its schedules are miscounted".into()));
        }
        Ok(())
    }

    fn check_objects(&mut self, ledger: &Session<'_>) -> Result<()> {
        for (&hash, &count) in &self.uses {
            ledger.object(hash)?;
            self.census.objects += 1;
            if ledger.number("SELECT uses FROM objects WHERE hash = ?", values![&hash])? != count {
                return Err(Error::Damaged(format!("the uses of the object {hash} are miscounted")));
            }
        }
        Ok(())
    }

    fn check_queues(&self, ledger: &Session<'_>) -> Result<()> {
        let queues = ledger.queues()?;
        let stored = queues.iter().filter(|queue| queue.tally.of(&Stage::ALL) > 0);
        let counted = self.queues.values().map(|it| (&it.name, &it.tally, &it.held));
        if !stored.map(|it| (&it.name, &it.tally, &it.held)).eq(counted) {
            return Err(Error::Damaged("its queues do not hold the jobs that they count".into()));
        }
        Ok(())
    }

    fn check_files(&mut self, ledger: &Session<'_>, mut is_stored: impl FnMut(Content) -> bool) -> Result<()> {
        for (&content, &job) in &self.files {
            if !ledger.is_attached(content.hash)? {
                return Err(Error::Damaged(format!("an attachment of job {job} is not listed")));
            }
            if !is_stored(content) {
                self.census.with_damaged_files.insert(job);
            }
        }
        Ok(())
    }
}
