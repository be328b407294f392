//! Giving waiting jobs their slots on this node, and with those the units that they need.

use std::collections::HashMap;

use zzz_core::definition::Definition;
use zzz_core::job::Job;
use zzz_core::life::Event;
use zzz_core::node::{Fit, MAX_LACKS, Node, NodeId};
use zzz_core::queue::Queue;
use zzz_core::resource::Pool;
use zzz_core::state::Stage;
use zzz_core::trace::Note;
use zzz_store::home::Home;
use zzz_store::ledger::{Result, Snapshot, Version};

use super::Batch;
use crate::objects::Objects;

/// Judges which of a queue's jobs can run here. A home with a ledger of its own tries them all.
struct Placement<'a> {
    node: Option<Node>,
    queue: &'a Queue,
    home: &'a Home,
    /// Whether the directory is here, for each fit that has got as far as that.
    directories: HashMap<Fit, bool>,
}

impl Placement<'_> {
    fn can_run(&mut self, objects: &mut Objects, ledger: &dyn Snapshot, job: &Job) -> Result<bool> {
        let Some(node) = &self.node else { return Ok(true) };
        let fit = objects.fit(ledger, job)?;
        // One that fits nowhere is taken, so as to be paused.
        let lacks_units = self.queue.resources_on(node.id).misfit(&fit.demands).is_some();
        if node.unmet(&fit).is_some() || lacks_units && self.queue.misfit(&fit.demands).is_none() {
            return Ok(false);
        } else if let Some(&is_here) = self.directories.get(&job.place.fit) {
            return Ok(is_here);
        }
        let is_here = match fit.cwd.as_ref().map(|cwd| cwd.as_path()).filter(|cwd| !cwd.is_dir()) {
            // It has gone with its job, and a launch makes another.
            Some(cwd) if let Some(owner) = self.home.work_folder_of(cwd) => ledger.job(owner)?.is_none(),
            missing => missing.is_none(),
        };
        Ok(*self.directories.entry(job.place.fit).or_insert(is_here))
    }
}

impl<'a> Batch<'a> {
    /// Starts up to `limit` of the queue's jobs, and says how many it has dealt with. None passes one that lacks its
    /// units, so small jobs cannot starve a large one.
    pub fn fill_slots(&mut self, queue: &Queue, limit: u64) -> Result<u64> {
        let (node, mut placement) = (self.here().node, self.placement(queue)?);
        let (mut pool, mut count) = (free_units(&*self.ledger, queue, node)?, 0);
        let can_run = &mut |ledger: &dyn Snapshot, job: &Job| placement.can_run(self.objects, ledger, job);
        for mut job in self.ledger.claim(&queue.name, node, limit, can_run)? {
            let definition = self.definition(&job)?;
            let event = match queue.misfit(&definition.demands) {
                Some(why) => Event::Misfit(why),
                None => {
                    let Ok(units) = pool.take(&definition.demands) else {
                        self.short_of_units.push(queue.name.clone());
                        break;
                    };
                    (job.units, job.seat) = (units, self.seat_on(node, &job)?);
                    Event::Claimed(self.clock.epoch().clone())
                }
            };
            self.apply(job, &event)?;
            count += 1;
        }
        self.note_lacks(placement).map(|()| count)
    }

    /// Goes on with the jobs that a lost node has left between steps. A rollback waits for no slot.
    pub fn take_in_strays(&mut self, queue: &Queue) -> Result<()> {
        let (node, mut placement) = (self.here().node, self.placement(queue)?);
        let (mut pool, mut slots) = (free_units(&*self.ledger, queue, node)?, queue.free_slots(node));
        for id in self.ledger.held_by(NodeId::NOBODY, Some(&queue.name))?.iter() {
            let mut job = self.ledger.listed_job(id)?;
            let (was, is_rolling_back) = (Version::of(&job), job.life.stage() == Stage::RollingBack);
            if slots == 0 && !is_rolling_back || !placement.can_run(self.objects, &*self.ledger, &job)? {
                continue;
            } else if !is_rolling_back {
                let Ok(units) = pool.take(&self.definition(&job)?.demands) else { continue };
                job.units = units;
            }
            (job.seat, slots) = (self.seat_on(node, &job)?, slots.saturating_sub(1));
            self.ledger.update(&job, was)?;
            self.objects.underway.remove(&id);
            self.trace_job(
                &job,
                Note::new("claimed", "this node can run it"),
                vec![Note::new("adopt", "go on with it")],
            )?;
        }
        self.note_lacks(placement)
    }

    fn placement<'q>(&mut self, queue: &'q Queue) -> Result<Placement<'q>>
    where
        'a: 'q,
    {
        let node = self.own_node()?.map(|(node, _)| node.clone());
        Ok(Placement { node, queue, home: self.home, directories: HashMap::new() })
    }

    /// So that `why` can say, on any node, that no node has a job's directory.
    fn note_lacks(&mut self, Placement { node, directories, .. }: Placement<'_>) -> Result<()> {
        let Some(mut node) = node else { return Ok(()) };
        let before = node.lacks.clone();
        let mut lacking: Vec<_> = directories.iter().filter(|&(_, &is_here)| !is_here).map(|(&fit, _)| fit).collect();
        lacking.sort_unstable();
        lacking.truncate(MAX_LACKS);
        self.lacks_directory |= !lacking.is_empty();
        let has_room = before.len() + lacking.iter().filter(|fit| !before.contains(fit)).count() <= MAX_LACKS;
        node.lacks.retain(|fit| has_room && !directories.contains_key(fit));
        node.lacks.extend(lacking);
        if node.lacks == before { Ok(()) } else { self.set_node(&node) }
    }

    /// Completes "the job …", if it or one of its handlers could never start.
    pub(super) fn misfit(&self, job: &Definition) -> Result<Option<String>> {
        let handlers = job.handlers.iter().map(|it| (it, "has a handler that "));
        for (job, lead) in std::iter::once((job, "")).chain(handlers).filter(|(job, _)| !job.demands.is_empty()) {
            let name =
                if lead.is_empty() { job.queue_name() } else { job.queue.clone().unwrap_or_else(Queue::system_name) };
            let queue = self.ledger.queues()?.into_iter().find(|queue| queue.name == name);
            if let Some(why) = queue.and_then(|queue| queue.misfit(&job.demands)) {
                return Ok(Some(format!("{lead}{why}")));
            }
        }
        Ok(None)
    }
}

pub fn free_units(ledger: &dyn Snapshot, queue: &Queue, node: NodeId) -> Result<Pool> {
    let mut pool = Pool::new(queue.resources_on(node));
    if !queue.resources_on(node).0.is_empty() {
        let holders: Vec<_> = ledger.held_by(node, Some(&queue.name))?.iter().collect();
        ledger.jobs(&holders)?.iter().for_each(|job| pool.subtract(&job.units));
    }
    Ok(pool)
}
