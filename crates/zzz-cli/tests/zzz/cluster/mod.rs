//! Several homes on one PostgreSQL. They share this machine's files too, which is how a test sees what their jobs do.

mod copying;
mod declarations;
mod leases;
mod outages;
mod placement;
mod progress;
mod storm;

use std::ops::Deref;

use serde_json::Value;

use crate::database::{self, Server, Wire};
use crate::sandbox::{Sandbox, eventually, until};

/// Short, so that takeovers are quick. A test that has none asks for a long one, and so bears any load.
const SHORT: &str = "4s";
pub const LONG: &str = "10m";

/// Jobs are added at the desk, a client, and run in its directory.
pub struct Cluster {
    pub desk: Sandbox,
    lease: &'static str,
    pub server: Server,
}

pub struct Node {
    pub name: &'static str,
    sandbox: Sandbox,
    pub wire: Wire,
}

impl Cluster {
    pub fn new(lease: &'static str) -> Self {
        let (server, desk) = (Server::default(), Sandbox::lone());
        desk.configure(&format!("(ledger {:?} :node desk :lease {lease:?} :client #t)", database::url(server.port)));
        Self { desk, lease, server }
    }

    /// Its daemon has not been started.
    pub fn home(&self, name: &'static str, options: &str) -> Node {
        let (sandbox, wire) = (Sandbox::lone(), Wire::to(self.server.port));
        sandbox.configure(&format!(
            "(ledger {:?} :node {name} :lease {:?} {options})",
            database::url(wire.port),
            self.lease
        ));
        Node { name, sandbox, wire }
    }

    pub fn node(&self, name: &'static str, options: &str) -> Node {
        let node = self.home(name, options);
        node.zzz("daemon start").ok();
        node
    }

    /// Null while the database is away.
    pub fn standing(&self, name: &str) -> Value {
        let listed = self.desk.zzz("node ls --json").stdout;
        let mut nodes = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        nodes.find(|node| node["name"] == name).unwrap_or_default()
    }

    pub fn until_taken_over(&self, node: &Node) {
        until("a takeover", || matches!(self.standing(node.name), it if it["state"] == "down" && it["jobs"] == 0));
    }

    /// The name of the node that has begun this attempt.
    pub fn runner(&self, id: u64, attempt: u32) -> String {
        eventually("an attempt", || {
            let job = self.desk.job(id);
            job["node"].as_str().filter(|_| job["attempts"] == attempt).map(String::from)
        })
    }
}

impl Deref for Node {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
