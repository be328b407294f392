//! The leaseholder: it renews the node's lease, tells the keepers, listens to the other nodes, and watches their leases.
//!
//! It has a thread and a connection of its own, so that nothing which holds the writer up can cost the node its jobs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use zzz_core::node::NodeId;
use zzz_core::time::Time;
use zzz_process::fence::{self, Permit};
use zzz_store::ledger::{self, Ledger, Renewal};
use zzz_supervisor::Address;

use super::{Bulletin, Member};
use crate::clock::Clock;
use crate::complain;
use crate::writer::Request;

const RENEWALS_IN_LEASE: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After an outage too short for this node's lease, which may have been long for another's.
const LEAST_GRACE: Duration = Duration::from_secs(6);
/// How far the database's clock may gain on this one between two renewals. Both are well within a keeper's margin.
const LEAST_SLACK: Duration = Duration::from_millis(100);
const MOST_SLACK: Duration = Duration::from_millis(2500);

pub struct Leaseholder {
    pub ledger: Box<dyn Ledger>,
    pub node: NodeId,
    pub member: Arc<Member>,
    pub clock: Clock,
    pub file: PathBuf,
    pub writer: Address<Request>,
}

/// A stretch of time in which this node has been in touch with the ledger. Its times are as [`fence::now`] gives them.
struct Touch {
    /// Until when the others have to come back.
    grace_ends: Duration,
    latest: Duration,
    /// When the latest renewal was asked for, and the time that the database gave in it.
    reading: (Duration, Time),
    term: u64,
    has_called_roll: bool,
}

impl Touch {
    /// A leap of the database's clock ends leases whose keepers still have time, so it counts as an absence too.
    fn is_broken(&self, renewal: Renewal, now: Duration, lease: Duration) -> bool {
        let ((asked, told), slack) = (self.reading, (lease / 100).clamp(LEAST_SLACK, MOST_SLACK));
        let has_leapt = renewal.now.since(told) > now.saturating_sub(asked) + slack;
        has_leapt || now > self.latest + lease / 2 || self.term != renewal.term
    }
}

impl Leaseholder {
    /// Once before the writer starts, which then has a clock and a lease to go by.
    pub fn renew(&mut self) -> Result<Renewal> {
        let (Member { holder, lease, name, .. }, asked) = (&*self.member, fence::now());
        let Some(renewal) = self.ledger.renew(self.node, *holder, *lease)? else {
            bail!("node {name} has been removed from the cluster, or another daemon has taken its place");
        };
        self.clock.follow(renewal.now);
        let posted = Permit::new(renewal.term, asked, *lease).post(&self.file);
        posted.map_err(ledger::Error::from).context("cannot tell the keepers of the lease").map(|()| renewal)
    }

    pub fn run(&mut self) -> Result<()> {
        let (lease, (cut, cuts)) = (self.member.lease, sync_channel(1));
        let (mut touch, mut pause, mut is_listening, mut has_missed) = (None::<Touch>, FIRST_PAUSE, false, true);
        while !self.member.contact().has_left {
            let asked = fence::now();
            let listened = if is_listening { Ok(()) } else { self.listen(cut.clone()) };
            is_listening = listened.is_ok();
            let renewal = match listened.map_err(Into::into).and_then(|()| self.renew()) {
                Ok(renewal) => renewal,
                Err(error) => {
                    let Some(trouble) = error.downcast_ref::<ledger::Error>() else { return Err(error) };
                    if self.member.contact().trouble.is_none() {
                        // The first reason stands, so that the log is not filled with its variations.
                        self.member.contact().trouble = Some(trouble.clone());
                        complain(format_args!("cannot renew the lease, and will keep trying: {error:#}"));
                        self.tell(Bulletin { rouses: true, ..Bulletin::default() });
                    }
                    std::thread::sleep(pause);
                    (pause, has_missed) = ((pause * 2).min(LONGEST_PAUSE).min(lease / RENEWALS_IN_LEASE), true);
                    continue;
                }
            };
            if self.member.contact().trouble.take().is_some() {
                complain(format_args!("the ledger is back"));
            }
            let now = fence::now();
            touch.take_if(|touch| touch.is_broken(renewal, now, lease));
            if has_missed || touch.is_none() {
                self.tell(Bulletin::of_anything());
            }
            let touch = touch.get_or_insert(Touch {
                grace_ends: now + lease,
                latest: now,
                reading: (asked, renewal.now),
                term: renewal.term,
                has_called_roll: false,
            });
            if has_missed || now > asked + LONGEST_PAUSE {
                touch.grace_ends = touch.grace_ends.max(now + LEAST_GRACE.min(lease));
            }
            (touch.latest, touch.reading, pause) = (now, (asked, renewal.now), FIRST_PAUSE);
            has_missed = cuts.recv_timeout(self.watch_others(touch, renewal).min(lease / RENEWALS_IN_LEASE)).is_ok();
        }
        Ok(())
    }

    /// Says when to look again. After an outage every lease has ended, so the others are given time to come back with
    /// the results that they have on their disks.
    fn watch_others(&self, touch: &mut Touch, renewal: Renewal) -> Duration {
        let grace = touch.grace_ends.saturating_sub(touch.latest);
        let next_end = renewal.next_end.map_or(Duration::MAX, |end| end.since(renewal.now));
        match grace.max(if touch.has_called_roll { next_end } else { Duration::ZERO }) {
            Duration::ZERO => {
                touch.has_called_roll = true;
                self.tell(Bulletin { calls_roll: true, ..Bulletin::default() });
                Some(next_end).filter(|wait| !wait.is_zero()).unwrap_or(LONGEST_PAUSE / 4)
            }
            wait => wait,
        }
    }

    fn listen(&mut self, cut: SyncSender<()>) -> ledger::Result<()> {
        let (node, member, writer) = (self.node, Arc::clone(&self.member), self.writer.clone());
        self.ledger.listen(Arc::new(move |news| match news.map(Bulletin::read) {
            Some(bulletin) if bulletin.from == Some(node) => {}
            Some(bulletin) => deliver(&member, &writer, bulletin),
            None => _ = cut.try_send(()),
        }))
    }

    fn tell(&self, bulletin: Bulletin) {
        deliver(&self.member, &self.writer, bulletin);
    }
}

fn deliver(member: &Member, writer: &Address<Request>, bulletin: Bulletin) {
    let mut contact = member.contact();
    if contact.unread.is_none() {
        // If its mailbox is full, it has a reason to look already.
        let _ = writer.try_send(Request::Bulletin);
    }
    contact.unread.get_or_insert_default().add(bulletin);
}
