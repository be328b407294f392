//! Taking the daemon down: alone, or with all its work.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use zzz_api::request::Stop;
use zzz_core::name::Tag;
use zzz_core::trace::Note;
use zzz_service::{Halt, Services};
use zzz_supervisor::{Address, Mailbox, Tree};

use crate::attempts::{Handle, Live, Subject};
use crate::batch::{Change, NodeChange, ServiceEvent};
use crate::cluster::Here;
use crate::tree;
use crate::writer::{Condition, Request};

/// After this, the other nodes are left to find out when the lease ends.
const LEAVE_PATIENCE: Duration = Duration::from_secs(10);

/// A daemon's tie to the `zzz up` that has started it.
pub struct Up {
    pub session: Tag,
    /// A first byte, or its end, means: stop everything. A second byte means: at once. A byte back means: done.
    pub leash: UnixStream,
}

impl Up {
    pub(crate) fn is_over(&self) -> bool {
        rustix::net::recv(&self.leash, &mut [0], rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT)
            .is_ok()
    }
}

/// What it takes to stop the daemon.
pub struct Controls {
    pub writer: Address<Request>,
    pub condition: watch::Sender<Condition>,
    pub services: watch::Receiver<Arc<Services>>,
    pub live: watch::Receiver<Live>,
    pub stop_requests: Mailbox<Stop>,
    pub leash: Option<UnixStream>,
    pub here: Here,
}

impl Controls {
    pub async fn serve(mut self, tree: &Tree, on_ready: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut leash = Leash::new(self.leash.take())?;
        let mut stop_requests = self.stop_requests.clone();
        tree.ready("daemon").await?;
        std::env::set_current_dir("/")?;
        on_ready()?;

        let (how, ends_session) = tokio::select! {
            how = stop_requests.receive() => (how.unwrap_or_default(), false),
            _ = terminate.recv() => (Stop::default(), false),
            _ = interrupt.recv() => (Stop::default(), false),
            _ = leash.pulled() => (Stop { all: true }, true),
        };
        if how.all {
            // A job may have an endless grace, so being asked again means that the wait is over.
            tokio::select! {
                () = self.stop_all(ends_session) => if ends_session { leash.answer().await },
                () = async { leash.pulled_again().await; self.hurry().await } => {}
                _ = stop_requests.receive() => {}
                _ = terminate.recv() => {}
            }
        }
        let _ = tokio::time::timeout(LEAVE_PATIENCE, self.leave(how.all)).await;
        let event = Note::new("daemon-stopped", "the daemon was stopped");
        let _ = self.writer.try_send(Request::Trace { about: None, event, decisions: Vec::new() });
        self.condition.send_modify(|condition| condition.stopping = true);
        tree::stop(tree).await
    }

    /// Jobs go first, since they may be using the services.
    async fn stop_all(&self, ends_session: bool) {
        self.tell(ServiceEvent::Halt(Halt::BootNothing)).await;
        self.interrupt(|subject| matches!(subject, Subject::Job(..))).await;
        let mut services = self.services.clone();
        // Without the ledger there is no stopping them in order, and what is left is stopped all together.
        while self.tell(ServiceEvent::Halt(Halt::InOrder)).await && !services.borrow_and_update().is_down() {
            let _ = tokio::time::timeout(crate::writer::RETRY, services.wait_for(|services| services.is_down())).await;
        }
        self.interrupt(|_| true).await;
        if ends_session {
            self.tell(ServiceEvent::TakeOver { lost: Vec::new(), session: None }).await;
        }
    }

    /// Gives up the node's lease, unless something that is fenced runs on.
    async fn leave(&self, has_stopped_all: bool) {
        let Some(member) = &self.here.member else { return };
        let _ = self.writer.call(Request::Drain, Duration::MAX).await;
        if has_stopped_all && member.contact().trouble.is_none() {
            // Their processes are gone, but their ends may not have been committed yet.
            let _ = self.live.clone().wait_for(Live::is_empty).await;
        }
        member.contact().has_left = true;
        let request = |reply| Request::own(Change::Node(NodeChange::Leave), reply);
        let _ = self.writer.call(request, Duration::MAX).await;
    }

    async fn hurry(&self) {
        let is_recorded = self.tell(ServiceEvent::Halt(Halt::AtOnce)).await;
        let live = self.live.borrow().clone();
        live.iter()
            .filter(|(subject, _)| matches!(subject, Subject::Job(..)) || !is_recorded)
            .for_each(|(_, handle)| handle.kill());
        std::future::pending::<()>().await;
    }

    /// Says whether it was committed.
    async fn tell(&self, event: ServiceEvent) -> bool {
        matches!(self.writer.call(|reply| Request::Service { event, reply }, Duration::MAX).await, Ok(Ok(_)))
    }

    /// Returns when none of these has a process left, through any restarts of the writer.
    async fn interrupt(&self, is_meant: impl Fn(&Subject) -> bool) {
        loop {
            let Ok(mut live) = self.writer.call(Request::Drain, Duration::MAX).await else { continue };
            live.retain(|subject, _| is_meant(subject));
            let mut are_gone = true;
            for end in live.into_values().map(Handle::shut_down).collect::<Vec<_>>() {
                are_gone &= end.await;
            }
            if are_gone {
                return;
            }
        }
    }
}

struct Leash(Option<tokio::net::UnixStream>);

impl Leash {
    fn new(stream: Option<UnixStream>) -> io::Result<Self> {
        stream.map(|stream| stream.set_nonblocking(true).and_then(|()| stream.try_into())).transpose().map(Self)
    }

    /// False if it has been let go of instead.
    async fn pulled(&mut self) -> bool {
        match &mut self.0 {
            Some(stream) => stream.read_u8().await.is_ok(),
            None => std::future::pending().await,
        }
    }

    async fn answer(&mut self) {
        if let Some(stream) = &mut self.0 {
            let _ = stream.write_u8(0).await;
        }
    }

    async fn pulled_again(&mut self) {
        if !self.pulled().await {
            std::future::pending::<()>().await;
        }
    }
}
