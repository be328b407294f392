//! The running attempts: one small task each, which follows its keeper and reports the end to the writer.
//!
//! They run on the writer's thread. From one job's end to the next one's start there is then no other thread to wake.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;
use zzz_core::id::JobId;
use zzz_core::life::{Event, Generation, Intent};
use zzz_process::watch::Intent as KeeperIntent;
use zzz_process::{Finished, Keepers, Reins, Status, trap};
use zzz_store::home::Home;
use zzz_supervisor::{Address, Mailbox, Ready, Reply};

use crate::launch::{Launch, event, keeper_intent};
use crate::writer::{RETRY, Request};

pub enum Message {
    Start(Box<Launch>),
    /// Take over a start that an earlier writer committed.
    Adopt {
        job: JobId,
        generation: Generation,
        intent: Intent,
        same_epoch: bool,
    },
    Steer(JobId, Intent),
    /// Answered with how things stand after every message before it.
    CatchUp(Reply<Live>),
}

/// Other threads look at this without asking, since the attempts' own may be waiting for a sync.
pub type Live = HashMap<JobId, Handle>;

#[derive(Clone)]
pub struct Handle {
    generation: Generation,
    intent: watch::Sender<KeeperIntent>,
    status: watch::Receiver<Option<Status>>,
    is_over: watch::Receiver<bool>,
}

impl Handle {
    pub fn pid(&self) -> Option<i32> {
        self.status.borrow().map(|status| status.pid)
    }

    /// Interrupts the attempt now, and gives a future for when its processes are gone. That is false if a panic has
    /// lost sight of them.
    pub fn shut_down(mut self) -> impl Future<Output = bool> {
        let _ = self.intent.send(KeeperIntent::ShutDown);
        async move { self.is_over.wait_for(|&is_over| is_over).await.is_ok() }
    }

    /// Returns once the keeper has done as it was last told, or the attempt is over.
    pub async fn obeyed(mut self) {
        let _ =
            self.status.wait_for(|status| status.is_some_and(|status| status.obeyed == *self.intent.borrow())).await;
    }
}

#[derive(Clone)]
pub struct Attempts {
    pub inbox: Mailbox<Message>,
    pub home: Home,
    /// This program, for jobs to call.
    pub program: PathBuf,
    /// The arguments that make it start a daemon.
    pub revive: Vec<OsString>,
    pub writer: Address<Request>,
    pub live: watch::Sender<Live>,
}

/// What the tasks of one incarnation share. Once it is dropped, the keepers carry on as they do without a daemon.
struct Crew {
    keepers: Keepers,
    home: Home,
    program: PathBuf,
    writer: Address<Request>,
}

impl Attempts {
    pub async fn run(self, ready: Ready) -> Result<()> {
        let Self { mut inbox, home, program, revive, writer, live } = self;
        // The writer starts after this, and tells it afresh of every attempt.
        inbox.drain().for_each(drop);
        live.send_replace(Live::new());
        let keepers = Keepers::new(&home.keepers(), [program.clone().into()].into_iter().chain(revive).collect())?;
        let (crew, mut tasks) = (Arc::new(Crew { keepers, home, program, writer }), JoinSet::new());
        ready.notify();
        loop {
            tokio::select! {
                message = inbox.receive() => match message {
                    None => return Ok(()),
                    Some(Message::Start(launch)) => {
                        let reins = register(&live, launch.job, launch.generation, Intent::Run);
                        tasks.spawn(Arc::clone(&crew).attend(launch.job, launch.generation, Origin::New(launch), reins));
                    }
                    Some(Message::Adopt { job, generation, intent, same_epoch }) => {
                        let reins = register(&live, job, generation, intent);
                        tasks.spawn(Arc::clone(&crew).attend(job, generation, Origin::Adopted { same_epoch }, reins));
                    }
                    Some(Message::Steer(job, intent)) => {
                        live.borrow().get(&job).into_iter().for_each(|handle| _ = handle.intent.send(keeper_intent(intent)));
                    }
                    Some(Message::CatchUp(reply)) => reply.send(live.borrow().clone()),
                },
                Some(finished) = tasks.join_next() => {
                    let (job, generation) = finished?;
                    // Its next attempt may have begun already.
                    if live.borrow().get(&job).is_some_and(|handle| handle.generation == generation) {
                        live.send_modify(|live| _ = live.remove(&job));
                    }
                }
            }
        }
    }
}

impl Crew {
    async fn attend(
        self: Arc<Self>,
        job: JobId,
        generation: Generation,
        origin: Origin,
        (mut reins, is_over): (Reins, watch::Sender<bool>),
    ) -> (JobId, Generation) {
        let is_new = matches!(origin, Origin::New(_));
        let finished: Finished = match origin {
            Origin::New(launch) => {
                trap::reach("before-order");
                self.keepers.start(launch.into_order(&self.home, &self.program), &mut reins).await
            }
            Origin::Adopted { same_epoch } => {
                self.keepers.adopt(&self.home.job(job), generation.0, same_epoch, &mut reins).await
            }
        };
        drop(reins);
        is_over.send_replace(true);
        trap::reach("before-report");
        let event = event(generation, finished.ending.clone());
        let obstacle = match &event {
            Event::AttemptVoid(_, reason) if is_new => Some(reason.clone()),
            _ => None,
        };
        let report = |reply| Request::Report { job, event: event.clone(), obstacle: obstacle.clone(), reply };
        while !matches!(self.writer.call(report, Duration::MAX).await, Ok(Ok(_))) {
            tokio::time::sleep(RETRY).await;
        }
        self.keepers.release(finished).await;
        (job, generation)
    }
}

enum Origin {
    New(Box<Launch>),
    Adopted { same_epoch: bool },
}

/// Gives the reins, and the means to say that the attempt is over.
fn register(
    live: &watch::Sender<Live>,
    job: JobId,
    generation: Generation,
    intent: Intent,
) -> (Reins, watch::Sender<bool>) {
    let (intent, status, is_over) =
        (watch::channel(keeper_intent(intent)), watch::channel(None), watch::channel(false));
    let handle = Handle { generation, intent: intent.0, status: status.1, is_over: is_over.1 };
    live.send_modify(|live| _ = live.insert(job, handle));
    (Reins { intent: intent.1, status: status.0 }, is_over.0)
}
