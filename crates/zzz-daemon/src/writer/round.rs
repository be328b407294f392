//! One transaction: the requests that have come, then whatever is due, and then the starts that there is room for.

use std::sync::Arc;
use std::time::Duration;
use std::vec;

use zzz_core::name::Name;
use zzz_core::queue::Queue;
use zzz_core::state::Stage;
use zzz_process::trap;
use zzz_store::ledger::{self, Receipt};

use super::starts::{Starter, Starts};
use super::{Answer, Gate, RETRY, Request, Writer};
use crate::alarm::Deadlines;
use crate::attaching::Pins;
use crate::batch::{Batch, Effects, ServiceEvent};
use crate::cluster::{Bulletin, Outlook};
use crate::error::{Error, Result, unanswered};

/// A longer backoff in the queue `system` does not hold up a wait for everything.
const NEAR: Duration = Duration::from_secs(60);
/// How often a node looks again for the directory of a job that it has passed over.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// What a batch has come to, besides its answers.
pub struct Outcome {
    pub effects: Effects,
    pub outlook: Outlook,
    pub has_unvetted: bool,
    pub hold: Option<String>,
    /// Of what only this node can see to.
    pub own_wake: Deadlines,
    /// The queues from which it would take a job.
    pub appetite: Vec<Name>,
}

impl Writer {
    pub(super) fn commit(
        &mut self,
        requests: &mut vec::IntoIter<Request>,
        answers: &mut Vec<(Answer, Result<Receipt>)>,
    ) -> ledger::Result<Outcome> {
        let services = Arc::clone(&self.services.borrow());
        let (session, here) = (self.almanac.session.as_deref().map(String::from), self.almanac.here.clone());
        let mut batch =
            Batch::new(self.ledger.write()?, services, &self.home, &self.clock, &mut self.objects, &mut self.almanac);
        let now = batch.now;
        // While jobs could not be taken or run, a schedule's times pass as if no daemon were there.
        let is_full = batch.next_firing()?.is_some_and(|time| time <= now.wall) && self.home.has_room(0).is_err();
        batch.may_fire = !is_full && !matches!(self.gate, Gate::Closed);
        if self.peers.must_disown {
            batch.disown()?;
        }
        if self.peers.must_call_roll {
            batch.call_roll()?;
        }
        if let Some(lost) = self.lost.clone() {
            batch.tell_services(ServiceEvent::TakeOver { lost, session })?;
        }
        if here.is_shared() {
            let reported = |it: &Request| if let Request::Report { job, .. } = it { Some(*job) } else { None };
            batch.ledger.read_ahead(&requests.as_slice().iter().filter_map(reported).collect::<Vec<_>>())?;
        }

        let _pinned = serve(&mut batch, &mut self.gate, requests, answers)?;
        batch.settle_services(self.peers.is_roused)?;
        batch.wake_parts()?;
        batch.settle_schedules()?;
        batch.tell_hooks()?;

        let mut queues = batch.ledger.queues()?;
        let mut backoff_over = None;
        if has_any(&queues, Stage::Delayed) {
            backoff_over = batch.release_due()?;
            queues = batch.ledger.queues()?;
        }
        let mut next_time = None;
        if has_any(&queues, Stage::Timed) {
            next_time = batch.release_timed()?;
            queues = batch.ledger.queues()?;
        }
        let next_look = self.governors.look(&mut batch, &queues)?;
        if self.governors.are_looking() {
            queues = batch.ledger.queues()?;
        }

        let mut starter =
            Starter { gate: &mut self.gate, governors: &self.governors, home: &self.home, most: self.most_running };
        let Starts { hold, mut again, takes_none } = starter.start(&mut batch, &mut queues)?;
        if batch.tell_hooks()? {
            (queues, again) = (batch.ledger.queues()?, Some(now.steady));
        }
        // A client's settings are not to say how much of a cluster's history is kept.
        let sweep_more = if here.is_client() { None } else { self.sweeper.sweep(&mut batch, &queues)? };

        trap::reach("before-commit");
        let later = [(is_full, RETRY), (batch.lacks_directory, LOOK_AGAIN)];
        let later = later.map(|(is_due, pause)| is_due.then(|| now.steady.plus(pause)));
        let own_steady = [again, next_look, batch.services.deadline()].into_iter().chain(later).flatten().min();
        let is_near = backoff_over.is_some_and(|due| due.since(now.steady) <= NEAR);
        let names = |is_meant: &dyn Fn(&Queue) -> bool| {
            queues.iter().filter(|queue| here.is_shared() && is_meant(queue)).map(|queue| queue.name.clone()).collect()
        };
        let outlook = Outlook {
            commit: batch.ledger.commits()?,
            busy: queues.iter().any(|queue| queue.is_busy(batch.short_of_units.contains(&queue.name), is_near)),
            with_work: names(&Queue::has_work),
            wake: Deadlines {
                steady: backoff_over.into_iter().chain(batch.next_part_due()?).min(),
                wall: next_time
                    .into_iter()
                    .chain(batch.next_firing()?.filter(|_| batch.may_fire || here.is_shared()))
                    .min(),
            },
        };
        if here.is_shared() {
            announce(&mut batch, &outlook)?;
        }
        // Another node is to fire what this one cannot.
        let wall = if batch.may_fire { outlook.wake.wall } else { next_time };
        Ok(Outcome {
            appetite: names(&|queue| !takes_none && !here.is_client() && queue.free_slots(here.node) > 0),
            has_unvetted: has_any(&queues, Stage::Unvetted),
            own_wake: Deadlines { steady: own_steady, wall: sweep_more },
            outlook: Outlook { wake: Deadlines { wall, ..outlook.wake }, ..outlook },
            effects: batch.commit()?,
            hold,
        })
    }
}

fn has_any(queues: &[Queue], stage: Stage) -> bool {
    queues.iter().any(|queue| queue.tally.of(&[stage]) > 0)
}

/// Tells the other nodes, unless the batch has done nothing that concerns them.
fn announce(batch: &mut Batch<'_>, outlook: &Outlook) -> ledger::Result<()> {
    let Effects { ref changed, traced, removed, rouses, .. } = batch.effects;
    if traced == 0 && !rouses && removed.is_none() {
        return Ok(());
    }
    let (from, outlook) = (Some(batch.here().node), Some(outlook.clone()));
    let bulletin = Bulletin { from, outlook, changed: changed.clone(), removed, rouses, calls_roll: false };
    batch.ledger.announce(&bulletin.into_text())
}

/// Gives the pins, which must outlast the commit.
fn serve(
    batch: &mut Batch<'_>,
    gate: &mut Gate,
    requests: impl Iterator<Item = Request>,
    answers: &mut Vec<(Answer, Result<Receipt>)>,
) -> ledger::Result<Vec<Arc<Pins>>> {
    let mut pinned = Vec::new();
    for request in requests {
        let done = |result: ledger::Result<()>| result.map(|()| Receipt::default()).map_err(Error::from);
        let (reply, result) = match request {
            Request::Change { change, token, pins, reply } => {
                let result = match pins.as_ref().map_or(Ok(true), |pins| pins.are_shared(&*batch.ledger)) {
                    Ok(true) => batch.change(change, token.as_deref()),
                    Ok(false) => Err(unanswered()),
                    Err(error) => Err(error.into()),
                };
                pinned.extend(pins);
                (Some(reply), result)
            }
            Request::Report { job, part, event, obstacle, reply } => {
                if let Some(reason) = obstacle {
                    gate.hold(reason, batch.now.steady);
                }
                (Some(reply), done(batch.report_part(job, part, event)))
            }
            Request::Held(job, ago) => (None, done(batch.pause_as_of(job, ago))),
            Request::Service { event, reply } => (Some(reply), done(batch.tell_services(event))),
            Request::Trace { about, event, decisions } => (None, done(batch.trace_about(about, event, decisions))),
            Request::Purged(ids) => (None, done(batch.ledger.purged(&ids))),
            Request::Wake | Request::Bulletin | Request::Drain(_) => continue,
        };
        let failure = if let Err(Error::Ledger(error)) = &result { Err(error.clone()) } else { Ok(()) };
        answers.extend(reply.map(|reply| (reply, result)));
        failure?;
    }
    Ok(pinned)
}
