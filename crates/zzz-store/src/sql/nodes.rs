//! The rows of nodes and their leases.
//!
//! A lease is the one row that is changed out of turn, so that no writer can keep a node from renewing it. Each change
//! is one statement that checks the row as it then is.

use std::time::Duration;

use zzz_core::node::{Lease, Node, NodeId};
use zzz_core::time::Time;

use super::rows::{self, seal};
use super::{Row, Session, values};
use crate::ledger::{Renewal, Result};

const WITH_LEASES: &str = "SELECT coalesce(term, 0), coalesce(holder, 0), ends - NOW(), nodes.*
    FROM nodes LEFT JOIN leases ON node = id";

fn with_lease(row: &dyn Row) -> Result<(Node, Lease)> {
    let lease = Lease { term: row.count(0)?, holder: row.count(1)?, left: row.integer_or_null(2).flatten() };
    Ok((rows::node(row)?, lease))
}

fn micros(length: Duration) -> i64 {
    Time(0).plus(length).0
}

impl Session<'_> {
    pub(super) fn stored_nodes(&self) -> Result<Vec<(Node, Lease)>> {
        self.all(&format!("{WITH_LEASES} ORDER BY name"), &[], with_lease)
    }

    pub(super) fn stored_node(&self, id: NodeId) -> Result<Option<(Node, Lease)>> {
        self.first(&format!("{WITH_LEASES} WHERE id = ?"), values![id], with_lease)
    }

    pub(super) fn store_node(&self, node: &Node) -> Result<()> {
        let (record, checksum) = seal(node)?;
        let statement = "INSERT INTO nodes VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (id) DO UPDATE SET name = ?2, record = ?3, checksum = ?4";
        self.run(statement, values![node.id, &node.name, &record, checksum])
    }

    pub(super) fn drop_node(&self, id: NodeId) -> Result<()> {
        self.run("DELETE FROM leases WHERE node = ?", values![id])?;
        self.run("DELETE FROM nodes WHERE id = ?", values![id])
    }

    /// A first term is higher than any that the node had before it was removed, or its ledger was copied.
    pub(super) fn grant(&self, node: NodeId, holder: u64, length: Duration) -> Result<()> {
        let statement = "INSERT INTO leases VALUES (?1, NOW(), ?2, NOW() + ?3) ON CONFLICT (node) DO UPDATE
            SET holder = ?2, ends = CASE WHEN leases.ends > excluded.ends THEN leases.ends ELSE excluded.ends END";
        self.run(statement, values![node, holder as i64, micros(length)])
    }

    pub(super) fn revoke(&self, node: NodeId, holder: Option<u64>) -> Result<bool> {
        let statement = "UPDATE leases SET term = term + 1, ends = NULL
            WHERE node = ?1 AND (ends <= NOW() OR ends IS NOT NULL AND holder = ?2)";
        self.run(statement, values![node, holder.map(|holder| holder as i64)])?;
        Ok(self.number("SELECT count(*) FROM leases WHERE node = ? AND ends IS NOT NULL", values![node])? == 0)
    }

    /// It never shortens the lease, since keepers may be going by a longer one.
    pub fn renew(&self, node: NodeId, holder: u64, length: Duration) -> Result<Option<Renewal>> {
        let statement = "UPDATE leases SET ends = CASE WHEN ends > NOW() + ?3 THEN ends ELSE NOW() + ?3 END
            WHERE node = ?1 AND holder = ?2
            RETURNING term, NOW(), (SELECT min(others.ends) FROM leases AS others WHERE others.node <> ?1)";
        self.first(statement, values![node, holder as i64, micros(length)], |row| {
            Ok(Renewal {
                term: row.count(0)?,
                now: Time(row.integer(1)?),
                next_end: row.integer_or_null(2).flatten().map(Time),
            })
        })
    }
}
