//! What a daemon does besides, when other nodes share its ledger.
//!
//! Writers take turns, so a batch is the same code however many nodes there are. What is left is to hold a lease, to
//! hear of the others' commits, and to bring a job's papers to where it runs.

mod bulletin;
mod courier;
mod escort;
mod join;
mod lease;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use zzz_core::name::Name;
use zzz_core::node::NodeId;
use zzz_store::ledger;

pub use bulletin::{Bulletin, Outlook};
pub use courier::Courier;
pub use escort::Escort;
pub use join::join;
pub use lease::Leaseholder;

/// Which node of its ledger this daemon is.
#[derive(Clone)]
pub struct Here {
    pub node: NodeId,
    /// None if the ledger is the home's own.
    pub member: Option<Arc<Member>>,
}

impl Here {
    pub fn is_shared(&self) -> bool {
        self.member.is_some()
    }

    pub fn is_client(&self) -> bool {
        self.member.as_ref().is_some_and(|member| member.is_client)
    }
}

pub struct Member {
    pub name: Name,
    pub is_client: bool,
    pub lease: Duration,
    /// As in [`Lease`](zzz_core::node::Lease).
    pub holder: u64,
    /// Its name has been another home's until now, so what the ledger has running here is not.
    pub is_newcomer: bool,
    contact: Mutex<Contact>,
}

/// Between the leaseholder and the writer.
#[derive(Default)]
pub struct Contact {
    /// Why the lease cannot be renewed just now. Meanwhile, the writer does not try the ledger either.
    pub trouble: Option<ledger::Error>,
    /// All that the writer has yet to hear, as one.
    pub unread: Option<Bulletin>,
    /// The lease is not to be renewed any more.
    pub has_left: bool,
}

impl Member {
    pub fn contact(&self) -> MutexGuard<'_, Contact> {
        self.contact.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a start carries, if another node could take its work over.
#[derive(Clone, Copy)]
pub struct Warrant {
    pub term: u64,
    /// That of its commit, so it is higher than any earlier start's on any node.
    pub number: u64,
}
