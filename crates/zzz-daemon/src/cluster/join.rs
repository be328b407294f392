//! Taking a node's place in a shared ledger. A name is one home's at a time, and changes hands only with its lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use zzz_core::config::SharedLedger;
use zzz_core::name::Name;
use zzz_core::node::{MAX_NODES, Node, NodeId};
use zzz_store::durable::random;
use zzz_store::home::Home;
use zzz_store::ledger::Ledger;
use zzz_store::membership::Membership;

use super::{Here, Member};

const PAUSE: Duration = Duration::from_millis(200);
/// A lease that now ends this much later than it did has been renewed.
const RENEWAL: Duration = Duration::from_millis(500);

/// Also gives the home's token. It waits out the lease of an earlier home with this name, unless that is renewed.
pub fn join(ledger: &mut dyn Ledger, home: &Home, settings: &SharedLedger) -> Result<(Here, u64)> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let name: Name = match &settings.node {
        Some(name) => name.clone(),
        None => host.parse().map_err(|why: String| anyhow!(why)).context("give the ledger's setting a `:node`")?,
    };
    let (path, known, mut awaited) = (home.root().canonicalize()?.display().to_string(), home.membership()?, None);
    loop {
        let mut transaction = ledger.write()?;
        let (nodes, now) = (transaction.nodes()?, Instant::now());
        let own = nodes.iter().find(|(node, _)| known.is_some_and(|known| known.node == node.id));
        let namesake = nodes.iter().find(|(node, _)| node.name == name);
        let before = match (own, namesake) {
            (Some((own, _)), Some((other, _))) if own.id != other.id => {
                bail!(
                    "this home is node {}, and another is named {name}; `zzz node rm {name}` frees the name",
                    own.name
                )
            }
            (None, None) if nodes.len() >= MAX_NODES => {
                bail!("a cluster has at most {MAX_NODES} nodes; see `zzz node rm`")
            }
            _ => own.or(namesake),
        };
        let is_this_home =
            |node: &Node| known.is_some_and(|it| it.token == node.token) && node.host == host && node.home == path;
        let stranger = before.filter(|(node, _)| !is_this_home(node));
        if let Some((other, lease)) = stranger
            && !transaction.revoke_lease(other.id, None)?
        {
            let end = now + lease.remaining().unwrap_or_default();
            if end > *awaited.get_or_insert(end) + RENEWAL {
                let Node { name, host, home, .. } = other;
                bail!("node {name} is up, as {home} on {host}; each node needs a name and a home of its own");
            }
            drop(transaction);
            std::thread::sleep(PAUSE);
            continue;
        }

        let before = before.map(|(node, _)| node);
        let id = before.map(|node| node.id).or(known.map(|it| it.node)).unwrap_or(NodeId((random()? >> 1) as i64));
        let token = known.filter(|_| stranger.is_none()).map_or_else(random, |known| Ok(known.token))?;
        if known != Some(Membership { node: id, token }) {
            home.set_membership(Membership { node: id, token })?;
        }
        let SharedLedger { lease, is_client, .. } = *settings;
        transaction.set_node(&Node {
            id,
            name: name.clone(),
            tags: settings.tags.clone(),
            is_client,
            is_draining: before.is_some_and(|node| node.is_draining),
            host,
            home: path,
            token,
            version: env!("CARGO_PKG_VERSION").into(),
            lease,
            boot: before.map(|node| node.boot.clone()).unwrap_or_default(),
            singletons: before.map(|node| node.singletons.clone()).unwrap_or_default(),
            lacks: BTreeSet::new(),
        })?;
        let (holder, is_newcomer) = (random()?, stranger.is_some());
        transaction.grant_lease(id, holder, lease)?;
        transaction.commit()?;
        let member = Member { name, is_client, lease, holder, is_newcomer, contact: Default::default() };
        return Ok((Here { node: id, member: Some(Arc::new(member)) }, token));
    }
}
