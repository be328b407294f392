//! Which node runs each singleton: the first to find it free, until that lets go or loses its lease.

use std::collections::BTreeSet;

use zzz_core::name::Name;
use zzz_core::node::Node;
use zzz_core::trace::{Entry, Note};
use zzz_store::ledger::Result;

use super::Batch;
use super::services::Draft;

impl Batch<'_> {
    /// Settles the services, having barred the singletons that are not this node's to run.
    pub(super) fn settle_with_singletons(&mut self, Draft { services, turn }: &mut Draft) -> Result<()> {
        let (own, mut nodes) = (self.here().node, self.ledger.nodes()?);
        let node = nodes.extract_if(.., |(node, _)| node.id == own).next().map(|(node, _)| node);
        let is_willing = self.has_lease()? && node.as_ref().is_some_and(Node::takes_jobs);
        let had = node.as_ref().map(|node| node.singletons.clone()).unwrap_or_default();
        let is_ours = |name: &Name| {
            let is_free = || services.halting().is_none() && nodes.iter().all(|(it, _)| !it.singletons.contains(name));
            is_willing && (had.contains(name) || is_free())
        };
        let (mut ours, barred): (BTreeSet<_>, BTreeSet<_>) =
            services.singletons().map(|unit| unit.record.name.clone()).partition(is_ours);
        // Whatever still runs of one that is new here has no fence, or one from an earlier term.
        services.bar(&ours - &had, "it starts afresh under this node's lease", turn);
        services.bar(barred, "it is not this node's to run", turn);
        services.settle(turn);

        ours.retain(|_| services.halting().is_none());
        let booted = services.units().filter(|unit| unit.plan.top.is_singleton && unit.record.is_booted());
        ours.extend(booted.map(|unit| unit.record.name.clone()).filter(|name| had.contains(name)));
        let Some(node) = node.filter(|_| ours != had) else { return Ok(()) };
        for name in ours.symmetric_difference(&had) {
            let (event, decision) = match ours.contains(name) {
                true => (Note::new("singleton", "no other node runs it"), Note::new("take", "run it here")),
                false => (Note::new("singleton", "it is down here"), Note::new("release", "let another node run it")),
            };
            self.record(&Entry { service: Some(name.clone()), ..Entry::new(self.now.wall, event, vec![decision]) })?;
        }
        self.effects.rouses = true;
        self.set_node(&Node { singletons: ours, ..node })
    }
}
