//! Hearing of the other nodes' commits. Most of them call for no transaction here, so a turn to write is not asked for.

use std::sync::Arc;
use std::time::Duration;

use zzz_core::id::IdRange;
use zzz_core::name::Name;

use super::Writer;
use crate::alarm::Deadlines;
use crate::caretaker::Chore;
use crate::cluster::{Bulletin, Outlook};

/// The node that has set a deadline sees to it. The others wait a little, each for a different time, in case it does not.
const LEAST_STAGGER: Duration = Duration::from_millis(50);
const STAGGER_MILLIS: u64 = 150;

/// Each flag stands until what it asks for has been done.
#[derive(Default)]
pub struct Peers {
    pub is_roused: bool,
    pub must_call_roll: bool,
    pub must_disown: bool,
    /// A commit of this node's may have been made without its knowing.
    pub is_in_doubt: bool,
    /// How many commits had come before the latest that it knows of.
    pub seen: u64,
    pub appetite: Vec<Name>,
    pub own_wake: Deadlines,
}

impl Writer {
    /// Says whether it calls for a transaction.
    pub(super) fn read_bulletin(&mut self) -> bool {
        let Some(member) = self.almanac.here.member.clone() else { return false };
        let Some(Bulletin { outlook, changed, removed, rouses, calls_roll, .. }) = member.contact().unread.take()
        else {
            return false;
        };
        let _ = self.commits.send(Arc::new(changed));
        if let Some(range) = removed {
            self.clear_away(range);
        }
        self.peers.is_roused |= rouses;
        self.peers.must_call_roll |= calls_roll;
        let Some(Outlook { commit, busy, with_work, wake }) = outlook.filter(|it| it.commit >= self.peers.seen) else {
            return rouses || calls_roll;
        };
        self.peers.seen = commit + 1;
        self.publish(|condition| condition.busy = busy);
        let stagger = LEAST_STAGGER + Duration::from_millis(member.holder % STAGGER_MILLIS);
        self.wake_at(self.peers.own_wake.earliest(wake.plus(stagger)));
        rouses || calls_roll || with_work.iter().any(|queue| self.peers.appetite.contains(queue))
    }

    /// After some jobs in this range have been removed.
    pub(super) fn clear_away(&self, range: IdRange) {
        if self.almanac.here.is_shared() {
            self.litter.suspect(range);
        }
        // If its mailbox is full, it has a reason to look already.
        let _ = self.caretaker.try_send(Chore::Purge(None));
    }
}
