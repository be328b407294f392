//! Values into rows and back, with the checksum that SQLite does not keep.

use std::fmt::Display;

use rusqlite::Row;
use rusqlite::types::{FromSql, ValueRef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zzz_core::flow::Part;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::hook::{self, Notice};
use zzz_core::id::JobId;
use zzz_core::job::Job;
use zzz_core::merging::Member;
use zzz_core::name::Name;
use zzz_core::schedule;
use zzz_service::Record;

use crate::ledger::{Activity, ClockReading, Error, Result};
use crate::mark::Mark;

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub mark: Mark,
    pub clock: Option<ClockReading>,
    pub unsuccessful_removals: u64,
    pub scheduled_history: u64,
}

pub fn seal(value: &impl Serialize) -> Result<(Vec<u8>, i64)> {
    let mut record = Vec::with_capacity(256);
    rmp_serde::encode::write(&mut record, value).map_err(|error| Error::Unavailable(error.to_string()))?;
    let checksum = xxh3_64(&record) as i64;
    Ok((record, checksum))
}

/// From a row whose last two columns are a record and its checksum.
pub fn unseal<T: DeserializeOwned>(row: &Row<'_>, what: impl Display) -> Result<T> {
    let columns = row.as_ref().column_count();
    let value = match (row.get_ref(columns - 2)?, row.get_ref(columns - 1)?) {
        (ValueRef::Blob(record), ValueRef::Integer(checksum)) if xxh3_64(record) as i64 == checksum => {
            rmp_serde::from_slice(record).ok()
        }
        _ => None,
    };
    value.ok_or_else(|| Error::Damaged(format!("{what} does not match its checksum")))
}

/// The columns of `jobs` before the record. The first five are all that a job's life can change.
pub fn columns(job: &Job) -> [ValueRef<'_>; 9] {
    let number = |number: Option<i64>| number.map_or(ValueRef::Null, ValueRef::Integer);
    fn text(text: Option<&str>) -> ValueRef<'_> {
        text.map_or(ValueRef::Null, ValueRef::from)
    }
    [
        number(Some(sql(job.id))),
        number(Some(job.life.generation.0 as i64)),
        number(Some(job.life.stage() as i64)),
        number(job.life.due().map(|due| due.0).or(job.life.time().map(|time| time.0))),
        number(job.life.ended().filter(|_| job.origin.is_none()).map(|ended| ended.0)),
        text(Some(&job.place.queue)),
        number(Some(job.place.priority.into())),
        text(job.place.name.as_deref()),
        text(job.place.key.as_deref()),
    ]
}

/// From `SELECT * FROM jobs`.
pub fn job(row: &Row<'_>) -> Result<Job> {
    let id = id(row, 0)?;
    let job = unseal(row, format_args!("job {id}"))?;
    let agrees = columns(&job).into_iter().enumerate().all(|(column, value)| row.get_ref(column).ok() == Some(value));
    match agrees {
        true => Ok(job),
        false => Err(Error::Damaged(format!("job {id} is filed under values that are not its own"))),
    }
}

/// The columns of `parts` before the record.
pub fn part_columns(job: JobId, part: &Part) -> [ValueRef<'static>; 4] {
    let numbers =
        [Some(sql(job)), Some(part.number as i64), Activity::of(part).map(|it| it as i64), part.due().map(|due| due.0)];
    numbers.map(|number| number.map_or(ValueRef::Null, ValueRef::Integer))
}

/// From `SELECT * FROM parts`.
pub fn part(row: &Row<'_>) -> Result<(JobId, Part)> {
    let (job, part) = unseal(row, format_args!("a step of job {}", id(row, 0)?))?;
    match part_columns(job, &part)
        .into_iter()
        .enumerate()
        .all(|(column, value)| row.get_ref(column).ok() == Some(value))
    {
        true => Ok((job, part)),
        false => Err(Error::Damaged(format!("a step of job {job} is filed under values that are not its own"))),
    }
}

/// From a row that ends in all the columns of `units`.
pub fn unit(row: &Row<'_>) -> Result<Record> {
    match unseal::<Record>(row, "a service")? {
        unit if *unit.name == get::<String>(row, row.as_ref().column_count() - 3)? => Ok(unit),
        unit => Err(Error::Damaged(format!("the service {} is filed under another name", unit.name))),
    }
}

/// From a row that ends in all the columns of `schedules`.
pub fn schedule(row: &Row<'_>) -> Result<schedule::Record> {
    let (record, first) = (unseal::<schedule::Record>(row, "a schedule")?, row.as_ref().column_count() - 4);
    match *record.name == get::<String>(row, first)? && record.wake().map(|wake| wake.0) == get(row, first + 1)? {
        true => Ok(record),
        false => {
            Err(Error::Damaged(format!("the schedule {} is filed under values that are not its own", record.name)))
        }
    }
}

/// From a row that ends in all the columns of `hooks`.
pub fn hook(row: &Row<'_>) -> Result<hook::Record> {
    match unseal::<hook::Record>(row, "a hook")? {
        hook if *hook.name == get::<String>(row, row.as_ref().column_count() - 3)? => Ok(hook),
        hook => Err(Error::Damaged(format!("the hook {} is filed under another name", hook.name))),
    }
}

/// From `SELECT * FROM merges`.
pub fn merge(row: &Row<'_>) -> Result<(JobId, Vec<Member>)> {
    match unseal::<(JobId, _)>(row, "a merge")? {
        (job, members) if job == id(row, 0)? => Ok((job, members)),
        (job, _) => Err(Error::Damaged(format!("the members of job {job} are filed under another"))),
    }
}

/// From `SELECT * FROM notices`.
pub fn notice(row: &Row<'_>) -> Result<(Name, Notice)> {
    match unseal::<(Name, Notice)>(row, "a notice to a hook")? {
        (hook, notice) if *hook == get::<String>(row, 1)? => Ok((hook, notice)),
        (hook, _) => Err(Error::Damaged(format!("a notice to the hook {hook} is filed under another name"))),
    }
}

/// From a row that ends in all the columns of `waybills`.
pub fn waybill(row: &Row<'_>) -> Result<(Waybill, Settlement)> {
    match unseal::<(Waybill, Settlement)>(row, "a hand-over")? {
        it if it.0.to_string() == get::<String>(row, row.as_ref().column_count() - 3)? => Ok(it),
        (waybill, _) => Err(Error::Damaged(format!("the hand-over {waybill} is filed under another name"))),
    }
}

/// The columns of `runs` after the job's id.
pub fn run(job: &Job) -> Option<(&str, i64, i64, Option<i64>)> {
    let origin = job.origin.as_ref()?;
    Some((&origin.schedule, origin.role as i64, job.life.stage() as i64, job.life.ended().map(|ended| ended.0)))
}

/// `Row::get` panics when the value is of another type and the column's name is damaged too.
pub fn get<T: FromSql>(row: &Row<'_>, column: usize) -> Result<T> {
    T::column_result(row.get_ref(column)?).map_err(|_| Error::Damaged("a value is not of its column's type".into()))
}

pub fn id(row: &Row<'_>, column: usize) -> Result<JobId> {
    Ok(JobId(get::<i64>(row, column)? as u64))
}

pub fn sql(id: JobId) -> i64 {
    clamp(id.0)
}

pub fn clamp(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
