//! How this node stands in a shared ledger, and taking work away from those that are lost.

use std::collections::BTreeSet;

use zzz_api::FaultKind;
use zzz_core::attempt::{Interruption, Outcome, Report};
use zzz_core::job::Job;
use zzz_core::life::Event;
use zzz_core::name::Name;
use zzz_core::node::{Lease, Node, NodeId, Seat};
use zzz_core::state::Stage;
use zzz_core::trace::Note;
use zzz_core::words::{counted, joined};
use zzz_store::ledger::{self, Version};
use zzz_store::papers;
use zzz_store::running::{self, Command};

use super::Batch;
use crate::cluster::Warrant;
use crate::error::Result;
use crate::view;

pub enum NodeChange {
    Drain {
        name: Name,
        is_draining: bool,
    },
    Remove(Name),
    /// This daemon is stopping. If nothing of its runs on, nobody need wait for its lease to end.
    Leave,
}

impl Batch<'_> {
    /// None if the ledger is this home's own, or the node has been removed.
    pub(super) fn own_node(&mut self) -> ledger::Result<Option<&(Node, Lease)>> {
        if self.own_node.is_none() && self.here().is_shared() {
            self.own_node = self.ledger.node(self.here().node)?;
        }
        Ok(self.own_node.as_ref())
    }

    pub(super) fn set_node(&mut self, node: &Node) -> ledger::Result<()> {
        self.own_node = None;
        self.ledger.set_node(node)
    }

    /// If so, nobody can take it away before this transaction is over.
    pub fn has_lease(&mut self) -> ledger::Result<bool> {
        let Some(holder) = self.here().member.as_ref().map(|member| member.holder) else { return Ok(true) };
        Ok(self.own_node()?.is_some_and(|(_, lease)| lease.is_live() && lease.holder == holder))
    }

    pub fn takes_jobs(&mut self) -> ledger::Result<bool> {
        Ok(self.has_lease()? && self.own_node()?.is_none_or(|(node, _)| node.takes_jobs()))
    }

    pub(super) fn warrant(&mut self) -> ledger::Result<Option<Warrant>> {
        if !self.here().is_shared() {
            return Ok(None);
        }
        let term = self.own_node()?.map_or(0, |(_, lease)| lease.term);
        Ok(Some(Warrant { term, number: self.ledger.commits()? + 1 }))
    }

    pub(super) fn seat_on(&self, node: NodeId, job: &Job) -> ledger::Result<Seat> {
        let may_have_papers = self.here().is_shared() && job.life.was_ever_claimed;
        Ok(Seat { node, since: if may_have_papers { self.ledger.commits()? + 1 } else { 0 } })
    }

    /// What it has to undo is most likely where it last ran.
    pub(super) fn seat_for_rollback(&self, job: &Job) -> ledger::Result<Seat> {
        match self.here().is_shared().then(|| self.ledger.node(job.seat.node)).transpose()? {
            None => self.seat_on(self.here().node, job),
            Some(Some((node, lease))) if node.takes_jobs() && lease.is_live() => self.seat_on(node.id, job),
            Some(_) => Ok(Seat::VACANT),
        }
    }

    /// For a job that has just been changed, which may leave another node with something to do.
    pub(super) fn heed_holder(&mut self, job: &Job) {
        let is_attended = job.holder().is_some() || job.life.stage() == Stage::Unvetted;
        self.effects.rouses |= is_attended && job.seat.node != self.here().node;
    }

    /// Takes over from each other node whose lease has ended.
    pub fn call_roll(&mut self) -> ledger::Result<()> {
        let (nodes, queues) = (self.ledger.nodes()?, self.ledger.queues()?);
        let mut suspects: BTreeSet<_> = queues.into_iter().flat_map(|queue| queue.held.into_keys()).collect();
        for (node, lease) in &nodes {
            suspects.extend((lease.left.is_some() || !node.singletons.is_empty()).then_some(node.id));
            suspects.retain(|&id| id != node.id || !lease.is_live());
        }
        for id in suspects.into_iter().filter(|&id| id != NodeId::NOBODY) {
            if id != self.here().node && self.ledger.revoke_lease(id, None)? {
                self.dispossess(id, "node-lost", "has not renewed its lease")?;
            }
        }
        Ok(())
    }

    /// What the ledger has running here was running in an earlier home of this name.
    pub fn disown(&mut self) -> ledger::Result<()> {
        self.dispossess(self.here().node, "node-replaced", "has a new home")
    }

    pub(super) fn change_node(&mut self, change: NodeChange) -> Result<()> {
        let (own, holder) = (self.here().node, self.here().member.as_ref().map(|member| member.holder));
        match change {
            NodeChange::Drain { name, is_draining } => {
                let (node, _) = view::nodes::find(&*self.ledger, self.here(), &name)?;
                self.set_node(&Node { is_draining, ..node })?;
                let (asked, decision) =
                    if is_draining { ("drain", "give it no more work") } else { ("resume", "give it work") };
                self.trace(
                    None,
                    Note::new(asked, format!("asked to {asked} node {name}")),
                    vec![Note::new(asked, decision)],
                )?;
            }
            NodeChange::Remove(name) => {
                let (node, lease) = view::nodes::find(&*self.ledger, self.here(), &name)?;
                if node.id == own || lease.is_live() || !self.ledger.revoke_lease(node.id, None)? {
                    let advice = "stop its daemon with `zzz daemon stop --all`, and remove it from another node";
                    return Err(FaultKind::Refused.with(format_args!("node {name} is up; {advice}")).into());
                }
                self.dispossess(node.id, "node-removed", "is removed")?;
                self.ledger.remove_node(node.id)?;
            }
            NodeChange::Leave => {
                let has_singleton =
                    self.draft().services.units().any(|it| it.plan.top.is_singleton && it.record.is_booted());
                if !has_singleton
                    && running::commands(&*self.ledger, own)?.is_empty()
                    && self.ledger.revoke_lease(own, holder)?
                {
                    self.dispossess(own, "node-left", "has given up its lease")?;
                }
            }
        }
        Ok(())
    }

    /// For a node on which nothing that is fenced can be running any more. `why` completes "node a …".
    fn dispossess(&mut self, id: NodeId, kind: &'static str, why: &str) -> ledger::Result<()> {
        let (node, commands) = (self.ledger.node(id)?.map(|(node, _)| node), running::commands(&*self.ledger, id)?);
        let mut decisions = Vec::new();
        if !commands.is_empty() {
            decisions
                .push(Note::new("interrupt", format!("interrupt its {}", counted(commands.len() as u64, "attempt"))));
        }
        if let Some(node) = node.as_ref().filter(|node| !node.singletons.is_empty()) {
            decisions
                .push(Note::new("release", format!("let another node run {:.200}", joined(&node.singletons, ", "))));
            self.set_node(&Node { singletons: BTreeSet::new(), ..node.clone() })?;
        }
        let name = node.map_or("a node".into(), |node| format!("node {}", node.name));
        self.trace(None, Note::new(kind, format!("{name} {why}")), decisions)?;
        for Command { job, number, folder, start, .. } in commands {
            let saved = papers::saved_in(&*self.ledger, job, &folder)?;
            let report = Report { saved, ..Report::of(self.now.wall, Outcome::Interrupted(Interruption::NodeLost)) };
            self.report_part(job, number, Event::AttemptEnded(start.generation, report))?;
        }
        // These are between steps, or rolling back.
        for job in self.ledger.held_by(id, None)?.iter() {
            let mut job = self.ledger.listed_job(job)?;
            let was = Version::of(&job);
            job.seat = Seat::VACANT;
            job.units.give_up();
            self.ledger.update(&job, was)?;
            self.trace_job(
                &job,
                Note::new(kind, format!("{name} {why}")),
                vec![Note::new("wait", "wait for another node")],
            )?;
        }
        (self.own_node, self.effects.rouses) = (None, true);
        Ok(())
    }
}
