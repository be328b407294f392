//! The shell around the [sender](Sender): `zzz send`.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow, ensure};
use zzz_api::Client;
use zzz_api::handover::Held;
use zzz_api::reply::Job;
use zzz_core::handover::{Destination, Handover, Route, Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::state::State;

use crate::consign::{Consignment, Terms, settle};
use crate::depot::{Depot, ModelId};
use crate::link::{Cut, Link};
use crate::object::Source;
use crate::protocol::sender::{Action, Sender};
use crate::protocol::{Offer, Reply, Request, Verdict};
use crate::{tamed, walk};

pub enum Progress {
    /// This many more bytes are to be sent.
    Due(u64),
    Sent(u64),
}

pub enum Outcome {
    Landed(Landed),
    /// The job is here as it was, and the link is as good as before. With why.
    Stays(anyhow::Error),
}

pub struct Landed {
    pub waybill: Waybill,
    pub there: JobId,
    /// Each is a whole sentence.
    pub remarks: Vec<String>,
}

pub struct Session<'a> {
    pub link: Link,
    client: &'a Client,
    depot: Depot,
    to: Destination,
    model: ModelId,
    is_own_home: bool,
}

impl<'a> Session<'a> {
    pub fn open(mut link: Link, route: Route, client: &'a Client, mut depot: Depot) -> Result<Self> {
        let (ledger, key, host) = match link.hear()?.ok_or(Cut)? {
            Reply::Welcome { ledger, key, host } => (tamed(&ledger), key, host),
            other => return Err(other.into_error()),
        };
        let host = if let Route::Ssh(host) = &route { host.to_string() } else { host };
        let (model, is_own_home) = (depot.model_for(Some(key), &host)?, client.identity()?.ledger == ledger);
        Ok(Self { link, client, depot, to: Destination::Home { ledger, route }, model, is_own_home })
    }

    /// After an error, a job that was to move may be held.
    pub fn send(&mut self, job: &Job, terms: &Terms, watch: &mut dyn FnMut(Progress)) -> Result<Outcome> {
        let id = job.id;
        if let Some(landed) = self.has_landed(job).filter(|_| !terms.is_copy) {
            return Ok(Outcome::Landed(landed));
        }
        ensure!(
            terms.is_copy || !self.is_own_home,
            "that leads to this very home, or to a copy of it; ZZZ_HOME there chooses another"
        );
        let mut consignment = match Consignment::begin(self.client, id, &self.to, terms) {
            Err(why) => return Ok(Outcome::Stays(why)),
            Ok(consignment) => consignment,
        };
        let packed = consignment.pack(self.client, &mut self.depot, terms);
        let verdict = match packed.and_then(|parcel| Ok((parcel, walk::closure(&mut self.depot, parcel)?))) {
            Ok((parcel, cargo)) => {
                let offer = Offer { waybill: consignment.waybill, parcel, from: consignment.origin() };
                self.depot.touch(&cargo)?;
                let begun = Sender::offer(offer, cargo, |hash| {
                    self.depot.belief(self.model, hash).is_ok_and(|it| it.is_some())
                });
                self.converse(begun, watch)?
            }
            Err(why) => match self.converse(Sender::recall(consignment.waybill), watch)? {
                Verdict::Void { .. } => {
                    settle(self.client, consignment.held(), Settlement::Void)?;
                    return Ok(Outcome::Stays(why.context(format!("job {id} cannot be sent"))));
                }
                landed => landed,
            },
        };
        settle(self.client, consignment.held(), verdict.settlement())?;
        Ok(match verdict {
            Verdict::Landed { id: there, remarks } => {
                let here = consignment.remarks.iter().map(|remark| format!("job {id} {remark}"));
                let remarks = here.chain(remarks.iter().take(10).map(|it| format!("there, job {there} {}", tamed(it))));
                Outcome::Landed(Landed { waybill: consignment.waybill, there, remarks: remarks.collect() })
            }
            // An earlier hand-over was called off, and this end never heard.
            Verdict::Void { reason: None } if !consignment.is_new => return self.send(job, terms, watch),
            Verdict::Void { reason } => {
                let reason = reason.map_or("it was taken back meanwhile".into(), |it| {
                    tamed(it.trim_start_matches("nothing was added: "))
                });
                Outcome::Stays(anyhow!("job {id} stays here, since the recipient refuses it: {reason}"))
            }
        })
    }

    /// Calls off the hand-over of a job that is held, unless it has landed.
    pub fn recall(&mut self, job: &Job) -> Result<Option<Landed>> {
        let held = job.handover.as_ref().filter(|it| it.to.is_same_as(&self.to));
        let waybill =
            held.with_context(|| format!("job {} is not held for that home; `zzz why {0}` says more", job.id))?.waybill;
        let verdict = self.converse(Sender::recall(waybill), &mut |_| {})?;
        settle(self.client, [Held { job: job.id, waybill }], verdict.settlement())?;
        Ok(if let Verdict::Landed { id, .. } = verdict {
            Some(Landed { waybill, there: id, remarks: Vec::new() })
        } else {
            None
        })
    }

    /// Passes on the job's output, with whether it is from stderr, and gives its exit status.
    pub fn follow(&mut self, waybill: Waybill, print: &mut dyn FnMut(bool, &[u8]) -> Result<()>) -> Result<u8> {
        self.link.say_now(&Request::Follow(waybill))?;
        loop {
            match self.link.hear()?.ok_or(Cut)? {
                Reply::Output { is_stderr, bytes } => print(is_stderr, &bytes)?,
                Reply::Exit(status) => return Ok(status),
                other => return Err(other.into_error()),
            }
        }
    }

    pub fn close(mut self) {
        // It is still to do the next time.
        let _ = self.depot.tidy();
    }

    fn has_landed(&self, job: &Job) -> Option<Landed> {
        let Handover { waybill, to, there } = job.handover.as_ref().filter(|_| job.state == State::Moved)?;
        let remarks = vec![format!("job {} has moved there already", job.id)];
        there.filter(|_| to.is_same_as(&self.to)).map(|there| Landed { waybill: *waybill, there, remarks })
    }

    fn converse(
        &mut self,
        (mut sender, first): (Sender, Vec<Action>),
        watch: &mut dyn FnMut(Progress),
    ) -> Result<Verdict> {
        let (mut actions, mut verdict) = (VecDeque::from(first), None);
        loop {
            match actions.pop_front() {
                Some(Action::Conclude(heard)) => verdict = Some(heard),
                // A model that knows too little does no harm.
                Some(Action::Assume(hashes)) => _ = self.depot.assume(self.model, &hashes),
                Some(action) => match self.speak(action, watch) {
                    // It may have said why it hung up.
                    Err(cut) if cut.is::<Cut>() => {
                        return Err(self.link.hear()?.and_then(|it| sender.hear(it).err()).unwrap_or(cut));
                    }
                    spoken => spoken?,
                },
                None if let Some(verdict) = verdict => return Ok(verdict),
                None => actions.extend(sender.hear(self.link.hear()?.ok_or(Cut)?)?),
            }
        }
    }

    fn speak(&mut self, action: Action, watch: &mut dyn FnMut(Progress)) -> Result<()> {
        match action {
            Action::Say(offer @ Request::Offer(_)) => self.link.say(&offer),
            Action::Say(request) => self.link.say_now(&request),
            Action::Write(items) => {
                watch(Progress::Due(items.iter().map(|item| u64::from(item.bytes)).sum()));
                for item in items {
                    self.link.say(&Request::Object(item.hash, self.depot.need_any(item.hash)?.into_bytes()))?;
                    watch(Progress::Sent(item.bytes.into()));
                }
                Ok(())
            }
            Action::Assume(_) | Action::Conclude(_) => Ok(()),
        }
    }
}
