//! Values into rows and back, with a checksum that does not depend on the database keeping one.
//!
//! Each reader takes a row that ends in all the columns of its table.

use std::fmt::Display;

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
use zzz_core::node::{Node, NodeId};
use zzz_core::schedule;
use zzz_service::Record;

use super::{Row, Value, values};
use crate::ledger::{Activity, ClockReading, Error, Result};
use crate::mark::{Mark, Signatures};

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub mark: Mark,
    pub clock: Option<ClockReading>,
    pub unsuccessful_removals: u64,
    pub scheduled_history: u64,
    pub hook_changes: u64,
    pub signatures: Signatures,
}

pub fn seal(value: &impl Serialize) -> Result<(Vec<u8>, i64)> {
    let mut record = Vec::with_capacity(256);
    rmp_serde::encode::write(&mut record, value).map_err(|error| Error::Unavailable(error.to_string()))?;
    let checksum = xxh3_64(&record) as i64;
    Ok((record, checksum))
}

/// From a row whose last two columns are a record and its checksum.
pub fn unseal<T: DeserializeOwned>(row: &dyn Row, what: impl Display) -> Result<T> {
    let value = match (row.bytes(row.width() - 2), row.integer_or_null(row.width() - 1).flatten()) {
        (Some(record), Some(checksum)) if xxh3_64(record) as i64 == checksum => rmp_serde::from_slice(record).ok(),
        _ => None,
    };
    value.ok_or_else(|| Error::Damaged(format!("{what} does not match its checksum")))
}

pub fn check_filing(row: &dyn Row, columns: &[Value<'_>], what: std::fmt::Arguments<'_>) -> Result<()> {
    match row.is_filed_under(columns) {
        true => Ok(()),
        false => Err(Error::Damaged(format!("{what} is filed under values that are not its own"))),
    }
}

/// The columns of `jobs` before the record. The first six are all that a job's life can change.
pub fn columns(job: &Job) -> [Value<'_>; 11] {
    *values![
        job.id,
        job.life.generation.0,
        job.life.stage(),
        job.life.due().map(|due| due.0).or(job.life.time().map(|time| time.0)),
        job.life.ended().filter(|_| job.origin.is_none()).map(|ended| ended.0),
        job.holder().map(|node| node.0),
        &job.place.queue,
        i64::from(job.place.priority),
        job.place.name.as_deref(),
        job.place.key.as_deref(),
        job.place.fit.0,
    ]
}

pub fn job(row: &dyn Row) -> Result<Job> {
    let id = row.id(0)?;
    let job = unseal(row, format_args!("job {id}"))?;
    check_filing(row, &columns(&job), format_args!("job {id}"))?;
    Ok(job)
}

/// The columns of `parts` before the record.
pub fn part_columns(job: JobId, part: &Part) -> [Value<'static>; 4] {
    *values![job, part.number as i64, Activity::of(part).map(|it| it as i64), part.due().map(|due| due.0)]
}

pub fn part(row: &dyn Row) -> Result<(JobId, Part)> {
    let (job, part) = unseal(row, format_args!("a step of job {}", row.id(0)?))?;
    check_filing(row, &part_columns(job, &part), format_args!("a step of job {job}"))?;
    Ok((job, part))
}

pub fn unit(row: &dyn Row) -> Result<(NodeId, Record)> {
    let (node, unit): (NodeId, Record) = unseal(row, "a service")?;
    check_filing(row, values![node, &unit.name], format_args!("the service {}", unit.name))?;
    Ok((node, unit))
}

pub fn node(row: &dyn Row) -> Result<Node> {
    let node: Node = unseal(row, "a node")?;
    check_filing(row, values![node.id, &node.name], format_args!("the node {}", node.name))?;
    Ok(node)
}

pub fn schedule(row: &dyn Row) -> Result<schedule::Record> {
    let record: schedule::Record = unseal(row, "a schedule")?;
    let wake = record.wake().map(|wake| wake.0);
    check_filing(row, values![&record.name, wake], format_args!("the schedule {}", record.name))?;
    Ok(record)
}

pub fn hook(row: &dyn Row) -> Result<hook::Record> {
    let hook: hook::Record = unseal(row, "a hook")?;
    check_filing(row, values![&hook.name], format_args!("the hook {}", hook.name))?;
    Ok(hook)
}

pub fn merge(row: &dyn Row) -> Result<(JobId, Vec<Member>)> {
    let (job, members): (JobId, _) = unseal(row, "a merge")?;
    check_filing(row, values![job], format_args!("the merge that made job {job}"))?;
    Ok((job, members))
}

pub fn notice(row: &dyn Row) -> Result<(Name, Notice)> {
    let (hook, notice): (Name, Notice) = unseal(row, "a notice to a hook")?;
    check_filing(row, values![&hook, notice.jobs()], format_args!("a notice to the hook {hook}"))?;
    Ok((hook, notice))
}

pub fn waybill(row: &dyn Row) -> Result<(Waybill, Settlement)> {
    let (waybill, settlement): (Waybill, _) = unseal(row, "a hand-over")?;
    check_filing(row, values![&*waybill.to_string()], format_args!("the hand-over {waybill}"))?;
    Ok((waybill, settlement))
}

/// The columns of `runs`, if the job belongs there.
pub fn run(job: &Job) -> Option<[Value<'_>; 5]> {
    let (origin, ended) = (job.origin.as_ref()?, job.life.ended().map(|ended| ended.0));
    Some(*values![job.id, &origin.schedule, origin.role as i64, job.life.stage(), ended])
}
