//! The file `node`: which node of its ledger a home is. One that has only ever had a ledger of its own has no such file.

use std::path::PathBuf;
use std::{fs, io};

use zzz_core::node::NodeId;

use crate::durable;
use crate::home::Home;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    pub node: NodeId,
    /// As in [`Node`](zzz_core::node::Node).
    pub token: u64,
}

impl Home {
    pub fn membership(&self) -> io::Result<Option<Membership>> {
        let Some(text) = durable::unless_missing(fs::read_to_string(self.membership_file()).map(Some))? else {
            return Ok(None);
        };
        let read = || {
            let (node, token) = text.trim().split_once(' ')?;
            Some(Membership { node: NodeId(node.parse().ok()?), token: token.parse().ok()? })
        };
        read().map(Some).ok_or_else(|| io::Error::other(format!("{} does not read", self.membership_file().display())))
    }

    pub fn node(&self) -> io::Result<NodeId> {
        Ok(self.membership()?.map_or(NodeId::FIRST, |membership| membership.node))
    }

    /// Whether its ledger is a shared one.
    pub fn is_node(&self) -> bool {
        self.shared_mark().exists()
    }

    pub fn set_membership(&self, Membership { node, token }: Membership) -> io::Result<()> {
        durable::replace(&self.membership_file(), format!("{} {token}\n", node.0).as_bytes(), &self.scratch())
    }

    pub(crate) fn membership_file(&self) -> PathBuf {
        self.root().join("node")
    }

    /// How far a shared ledger had got when this home last wrote to it.
    pub(crate) fn shared_mark(&self) -> PathBuf {
        self.root().join("node.mark")
    }
}
