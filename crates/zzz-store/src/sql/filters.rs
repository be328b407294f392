//! Finding and counting the jobs that meet a filter, through the index that suits it.

use std::collections::BTreeMap;

use zzz_core::id::{IdRange, Ids};
use zzz_core::name::Name;
use zzz_core::queue::{Queue, Tally};
use zzz_core::selection::Filter;
use zzz_core::state::Stage;

use super::{Session, Value, values};
use crate::ledger::{Error, Order, Result, Snapshot};

/// A range of no more ids is simply read through.
const NARROW: u64 = 64;

/// `?1` to `?2` are ids, `?3` a mask of stages, `?4` a queue or null, `?5` a label, and `?6` a schedule.
/// Any other labels come after those.
const LABELLED: &str = "FROM labels CROSS JOIN jobs ON id = job WHERE label = ?5 AND job BETWEEN ?1 AND ?2
    AND (1 << CAST(stage AS INTEGER)) & ?3 <> 0 AND (?4 IS NULL OR queue = ?4) AND ?6 IS NULL";
/// As above, but the label may be null.
const SCHEDULED: &str = "FROM runs INDEXED BY runs_by_schedule CROSS JOIN jobs ON id = job
    WHERE schedule = ?6 AND role = 0 AND job BETWEEN ?1 AND ?2
    AND (1 << CAST(jobs.stage AS INTEGER)) & ?3 <> 0 AND (?4 IS NULL OR queue = ?4)
    AND (?5 IS NULL OR EXISTS (SELECT 1 FROM labels WHERE label = ?5 AND labels.job = id))";
const IN_RANGE: &str = "FROM jobs WHERE id BETWEEN ?1 AND ?2
    AND (1 << CAST(stage AS INTEGER)) & ?3 <> 0 AND (?4 IS NULL OR queue = ?4) AND ?5 IS NULL AND ?6 IS NULL";
/// Here `?3` is one stage, and there is a queue.
const AT_STAGE: &str = "FROM jobs INDEXED BY jobs_by_stage WHERE stage = ?3 AND queue = ?4 AND id BETWEEN ?1 AND ?2
    AND ?5 IS NULL AND ?6 IS NULL";

/// How one range of a filter is searched.
struct Plan<'a> {
    from: String,
    id_column: &'static str,
    /// The values to run it with, in turn.
    passes: Vec<Vec<Value<'a>>>,
}

impl<'a> Plan<'a> {
    fn new(filter: &'a Filter, range: IdRange, queues: &'a [Queue]) -> Self {
        let Filter { queue, label, other_labels, schedule, stages, .. } = filter;
        let pass = |stages: i64, queue: Option<&'a Name>| {
            let own =
                *values![range.first, range.last, stages, queue.map(|it| &**it), label.as_deref(), schedule.as_deref()];
            own.into_iter().chain(other_labels.iter().map(Value::from)).collect::<Vec<_>>()
        };
        let has = |place| {
            format!(" AND EXISTS (SELECT 1 FROM labels AS other WHERE other.label = ?{place} AND other.job = id)")
        };
        let from = |rest: &str| (7..7 + other_labels.len()).map(has).fold(rest.to_owned(), |all, one| all + &one);
        let at_once = vec![pass(stages.iter().map(|&stage| 1 << stage as i64).sum(), queue.as_ref())];
        match (schedule, label) {
            (Some(_), _) => Self { from: from(SCHEDULED), id_column: "id", passes: at_once },
            (None, Some(_)) => Self { from: from(LABELLED), id_column: "job", passes: at_once },
            (None, None) if range.count() <= NARROW => Self { from: from(IN_RANGE), id_column: "id", passes: at_once },
            (None, None) => {
                let queues = queues.iter().filter(|it| queue.as_ref().is_none_or(|name| *name == it.name));
                let places = queues.flat_map(|queue| stages.iter().map(move |&stage| (stage, queue)));
                let occupied = places.filter(|(stage, queue)| queue.tally.of(&[*stage]) > 0);
                let passes = occupied.map(|(stage, queue)| pass(stage as i64, Some(&queue.name))).collect();
                Self { from: from(AT_STAGE), id_column: "id", passes }
            }
        }
    }
}

impl Session<'_> {
    /// None, unless its plans go by them.
    fn queues_for(&self, filter: &Filter) -> Result<Vec<Queue>> {
        let is_wide = filter.ranges.iter().any(|range| range.count() > NARROW);
        if is_wide && filter.label.is_none() && filter.schedule.is_none() { self.queues() } else { Ok(Vec::new()) }
    }

    pub(super) fn find_by(&self, filter: &Filter, order: Order, limit: u64) -> Result<Ids> {
        let (queues, mut ranges) = (self.queues_for(filter)?, filter.ranges.clone());
        if order == Order::NewestFirst {
            ranges.reverse();
        }
        let (mut found, mut left) = (Ids::default(), limit);
        for range in ranges {
            let (Plan { from, id_column, passes }, mut ids) = (Plan::new(filter, range, &queues), Vec::new());
            let (way, place) = (order.keyword(), 7 + filter.other_labels.len());
            let query = format!("SELECT {id_column} {from} ORDER BY {id_column} {way} LIMIT ?{place}");
            for pass in passes.iter().take_while(|_| left > 0) {
                ids.extend(self.all_ids(&query, &[&pass[..], values![left]].concat())?);
            }
            ids.sort_by(|a, b| if order == Order::OldestFirst { a.cmp(b) } else { b.cmp(a) });
            ids.truncate(left.try_into().unwrap_or(usize::MAX));
            left -= ids.len() as u64;
            ids.into_iter().for_each(|id| found.push(id));
        }
        Ok(found)
    }

    pub(super) fn count_by(&self, filter: &Filter) -> Result<BTreeMap<Name, Tally>> {
        let (queues, mut counts) = (self.queues_for(filter)?, BTreeMap::<String, Tally>::new());
        for Plan { from, passes, .. } in filter.ranges.iter().map(|&range| Plan::new(filter, range, &queues)) {
            for pass in passes {
                self.each(&format!("SELECT queue, jobs.stage {from}"), &pass, |row| {
                    let number = row.integer(1)?;
                    let stage = Stage::ALL.into_iter().find(|&stage| stage as i64 == number);
                    let stage =
                        stage.ok_or_else(|| Error::Damaged(format!("a job is at the unknown stage {number}")))?;
                    counts.entry(row.text(0)?.into()).or_default().add(stage, 1);
                    Ok(())
                })?;
            }
        }
        counts.into_iter().map(|(queue, tally)| Ok((queue.try_into().map_err(Error::Damaged)?, tally))).collect()
    }
}
