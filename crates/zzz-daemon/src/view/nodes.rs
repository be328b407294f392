//! A node, as a client is shown it.

use zzz_api::FaultKind;
use zzz_api::reply::{self, NodeState};
use zzz_core::name::Name;
use zzz_core::node::{Lease, Node};
use zzz_core::queue::Queue;
use zzz_core::state::Stage;
use zzz_store::ledger::Snapshot;

use super::lookup::suggestion;
use crate::cluster::Here;
use crate::error::Result;

pub fn all(ledger: &dyn Snapshot, here: &Here) -> Result<Vec<(Node, Lease)>> {
    let advice =
        "this home has a ledger of its own, and so no nodes; `(ledger URL)` in config.sexp makes it one of a cluster";
    if here.is_shared() { Ok(ledger.nodes()?) } else { Err(FaultKind::Refused.with(advice).into()) }
}

pub fn find(ledger: &dyn Snapshot, here: &Here, name: &Name) -> Result<(Node, Lease)> {
    let mut nodes = all(ledger, here)?;
    let found = nodes.iter().position(|(node, _)| node.name == *name).ok_or_else(|| {
        let meant = suggestion(name, nodes.iter().map(|(node, _)| &*node.name));
        FaultKind::NotFound.with(format_args!("there is no node named {name}{meant}; `zzz node ls` lists them"))
    })?;
    Ok(nodes.swap_remove(found))
}

pub fn show((node, lease): (Node, Lease), queues: &[Queue], here: &Here) -> reply::Node {
    let jobs = queues.iter().map(|queue| queue.held_on(node.id, &Stage::WITH_PROCESSES)).sum();
    let state = match (lease.is_live(), node.is_draining) {
        (false, _) => NodeState::Down,
        (true, false) => NodeState::Up,
        (true, true) if jobs == 0 && node.singletons.is_empty() => NodeState::Drained,
        (true, true) => NodeState::Draining,
    };
    reply::Node {
        name: node.name,
        state,
        this: node.id == here.node,
        client: node.is_client,
        draining: node.is_draining,
        tags: node.tags.into_iter().collect(),
        jobs,
        singletons: node.singletons.into_iter().collect(),
        lease_seconds: node.lease.as_secs_f64(),
        lease_left_seconds: lease.remaining().map(|left| left.as_secs_f64()),
        host: node.host,
        home: node.home,
        version: node.version,
    }
}
