//! The shell around the [recipient](Recipient): `zzz receive`.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use anyhow::{Context, Result, bail};
use zzz_api::Client;
use zzz_api::handover::Standing;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::surroundings::Surroundings;
use zzz_store::home::Home;

use crate::depot::{Depot, explained};
use crate::key::Key;
use crate::landing::{Landing, after_landing, recognise_attachments};
use crate::link::{Cut, Link};
use crate::object::Sink;
use crate::protocol::recipient::{Action, Event, Recipient};
use crate::protocol::{Reply, Request, Verdict};

pub struct Reception<'a> {
    pub home: &'a Home,
    pub client: &'a Client,
    /// For the jobs that bring no environment.
    pub surroundings: Surroundings,
    /// A process that prints a job's output as it comes, and exits with its status. It shares the link's input, on which
    /// nothing comes meanwhile, and gives up when that ends.
    pub stand_in: &'a dyn Fn(JobId) -> Command,
}

impl Reception<'_> {
    /// Until the sender hangs up. It says whether that was in good order; the sender has been told why not.
    pub fn serve(&self, mut link: Link) -> bool {
        let Err(error) = self.converse(&mut link) else { return true };
        if !error.is::<Cut>() {
            let _ = link.say_now(&Reply::Failed(format!("{:#}", explained(error, self.home))));
        }
        false
    }

    fn converse(&self, link: &mut Link) -> Result<()> {
        let (mut depot, key) = (Depot::open(self.home)?, Key::of(self.home)?.public());
        link.say_now(&Reply::Welcome { ledger: self.client.identity()?.ledger, key, host: crate::host_name() })?;
        let mut recipient = Recipient::default();
        while let Some(request) = link.hear()? {
            if let Some(parcel) = recipient.parcel().filter(|_| request == Request::Over) {
                // What it cannot tell yet, it asks for.
                let _ = recognise_attachments(&mut depot, parcel);
            }
            let mut next = Some(Event::Heard(request));
            while let Some(action) = next.take().map(|event| recipient.step(event, &mut depot)).transpose()?.flatten() {
                next = self.perform(action, &mut depot, link)?;
            }
        }
        if matches!(recipient, Recipient::Idle) { depot.tidy() } else { Err(Cut.into()) }
    }

    fn perform(&self, action: Action, depot: &mut Depot, link: &mut Link) -> Result<Option<Event>> {
        let stands = |Standing { settlement, remarks }| Event::Stands(settlement, remarks);
        let balked = |why| Event::Balked(format!("{:#}", explained(why, self.home)));
        Ok(match action {
            Action::Keep(object) => depot.keep(&object).err().map(balked),
            // Whoever has landed it may have died before it could tidy up.
            Action::Look(offer) => Some(stands(after_landing(depot, &offer, self.client.standing(offer.waybill)?))),
            Action::Land(offer) => {
                let landing = Landing { client: self.client, surroundings: &self.surroundings, is_bundled: false };
                Some(landing.land(depot, &offer).map_or_else(balked, |it| it.map_or(Event::Forgot, stands)))
            }
            Action::Void(waybill) => {
                // First, since it may be what has filled the disk.
                depot.discard_pack()?;
                Some(stands(self.client.void(waybill)?))
            }
            Action::Say(reply) => {
                link.say_now(&reply)?;
                if matches!(reply, Reply::Settled(_, Verdict::Landed { .. })) {
                    let _ = depot.tidy_packs();
                }
                None
            }
            Action::Follow(waybill) => self.follow(waybill, link).map(|()| None)?,
        })
    }

    fn follow(&self, waybill: Waybill, link: &mut Link) -> Result<()> {
        let Some(Settlement::Landed(id)) = self.client.standing(waybill)?.settlement else {
            bail!("no job has landed under the waybill {waybill}");
        };
        let mut command = (self.stand_in)(id);
        let mut stand_in = command.stdin(Stdio::inherit()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (tell, news) = sync_channel(16);
        relay(stand_in.stdout.take().context("it has no stdout")?, false, tell.clone());
        relay(stand_in.stderr.take().context("it has no stderr")?, true, tell);
        let relayed = news.into_iter().try_for_each(|output| link.say_now(&output));
        relayed.inspect_err(|_| _ = stand_in.kill().and_then(|()| stand_in.wait()))?;
        let status = stand_in.wait()?.code().context("the process that followed it was killed")?;
        link.say_now(&Reply::Exit(status as u8))
    }
}

fn relay(mut stream: impl Read + Send + 'static, is_stderr: bool, tell: SyncSender<Reply>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = stream.read(&mut buffer)
            && tell.send(Reply::Output { is_stderr, bytes: buffer[..length].into() }).is_ok()
        {}
    });
}
