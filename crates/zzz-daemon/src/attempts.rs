//! The running attempts: one small task each, which follows its keeper and reports the end to the writer.
//!
//! They run on the writer's thread. From one job's end to the next one's start there is then no other thread to wake.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustix::io::Errno;
use tokio::sync::watch;
use tokio::task::JoinSet;
use zzz_core::attempt::{Outcome, Report, Saved};
use zzz_core::flow::Number;
use zzz_core::id::JobId;
use zzz_core::life::{Event, Generation};
use zzz_core::name::Name;
use zzz_process::watch::Intent;
use zzz_process::{Ending, Exit, Keepers, Reins, Status, trap};
use zzz_service::News;
use zzz_store::workspace::Workspace;
use zzz_store::{checkpoint, ledger, step};
use zzz_supervisor::{Address, Mailbox, Ready, Reply};

use crate::batch::ServiceEvent;
use crate::clock::wall;
use crate::cluster::{Courier, Escort};
use crate::errand::{self, Errand, ONLY};
use crate::keeper_words::{breach, report};
use crate::launch::{Launch, ServiceLaunch};
use crate::site::Site;
use crate::writer::{Answer, RETRY, Request};

/// As a shell has it.
const CANNOT_RUN: u8 = 126;

/// Whose attempt it is. Each has at most one at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// With the number of its step, or 0 for a job that is one command.
    Job(JobId, Number),
    Service(Name),
    /// With its folder.
    Errand(PathBuf),
}

pub enum Message {
    /// Stop what runs in the folders of services that the ledger has forgotten.
    Evict(Vec<PathBuf>),
    Start(Box<Launch>),
    StartService(Box<ServiceLaunch>),
    Errand(Box<Errand>, Reply<errand::Answer>),
    /// Take over a start that was committed earlier. If that has been done, it is only steered.
    Adopt {
        subject: Subject,
        folder: PathBuf,
        generation: Generation,
        intent: Intent,
        same_epoch: bool,
    },
    Steer(Subject, Intent),
    /// Thaw all that has given way to the load, since no commit ever will.
    EndYielding,
    /// Answered with how things stand after every message before it.
    CatchUp(Reply<Live>),
}

/// Other threads look at this without asking, since the attempts' own may be waiting for a sync.
pub type Live = HashMap<Subject, Handle>;

#[derive(Clone)]
pub struct Handle {
    generation: Generation,
    intent: watch::Sender<Intent>,
    status: watch::Receiver<Option<Status>>,
    is_over: watch::Receiver<bool>,
}

impl Handle {
    pub fn status(&self) -> Option<Status> {
        self.status.borrow().clone().filter(|_| !*self.is_over.borrow())
    }

    /// Returns once its keeper has been heard from, or the attempt is over.
    pub async fn known(mut self) {
        let _ = self.status.wait_for(Option::is_some).await;
    }

    /// As the ledger has it, which knows nothing of a shutdown.
    fn steer(&self, wanted: Intent) {
        self.intent.send_if_modified(|intent| {
            !matches!(intent, Intent::ShutDown | Intent::Kill) && std::mem::replace(intent, wanted) != wanted
        });
    }

    /// Ends the grace of one that has been [shut down](Self::shut_down), or stops it with none.
    pub fn kill(&self) {
        let _ = self.intent.send(Intent::Kill);
    }

    /// Interrupts the attempt now, and gives a future for when its processes are gone. That is false if a panic has
    /// lost sight of them.
    pub fn shut_down(mut self) -> impl Future<Output = bool> {
        self.intent
            .send_modify(|intent| *intent = if *intent == Intent::Kill { Intent::Kill } else { Intent::ShutDown });
        async move { self.is_over.wait_for(|&is_over| is_over).await.is_ok() }
    }

    /// Returns once the keeper has done as it was last told, or the attempt is over.
    pub async fn obeyed(mut self) {
        let _ = self
            .status
            .wait_for(|status| status.as_ref().is_some_and(|status| status.obeyed == *self.intent.borrow()))
            .await;
    }
}

#[derive(Clone)]
pub struct Attempts {
    pub inbox: Mailbox<Message>,
    pub site: Site,
    /// The arguments that make this program start a daemon.
    pub revive: Vec<OsString>,
    pub writer: Address<Request>,
    pub live: watch::Sender<Live>,
    pub courier: Option<Courier>,
}

/// What the tasks of one incarnation share. Once it is dropped, the keepers carry on as they do without a daemon.
struct Crew {
    keepers: Keepers,
    site: Site,
    writer: Address<Request>,
    courier: Option<Courier>,
    /// Held while forgotten services are being stopped, since one of them may be declared again meanwhile.
    eviction: Arc<tokio::sync::Mutex<()>>,
}

impl Attempts {
    pub async fn run(self, ready: Ready) -> Result<()> {
        let Self { mut inbox, site, revive, writer, live, courier } = self;
        // The writer starts after this, and tells it afresh of every attempt.
        inbox.drain().for_each(drop);
        live.send_replace(Live::new());
        let keepers =
            Keepers::new(&site.home.keepers(), [site.program.clone().into()].into_iter().chain(revive).collect())?;
        let crew = Arc::new(Crew { keepers, site, writer, courier, eviction: Arc::default() });
        let (mut tasks, mut evictions) = (JoinSet::new(), JoinSet::new());
        ready.notify();
        loop {
            let (subject, generation, intent, origin) = tokio::select! {
                message = inbox.receive() => match message {
                    None => return Ok(()),
                    Some(Message::Start(it)) => (it.subject.clone(), it.generation, Intent::Run, Origin::Job(it)),
                    Some(Message::StartService(it)) => {
                        let subject = Subject::Service(it.start.member.name.clone());
                        (subject, it.start.generation, Intent::Run, Origin::Service(it))
                    }
                    Some(Message::Errand(it, reply)) => {
                        let (reins, is_over) = take_up(&live, &Subject::Errand(it.folder.clone()), ONLY, Intent::Run);
                        tasks.spawn(Arc::clone(&crew).run_errand(it, reins, is_over, reply));
                        continue;
                    }
                    Some(Message::Adopt { subject, folder, generation, intent, same_epoch }) => {
                        if let Some(handle) = live.borrow().get(&subject).filter(|it| it.generation == generation) {
                            handle.steer(intent);
                            continue;
                        }
                        (subject, generation, intent, Origin::Adopted { folder, same_epoch })
                    }
                    Some(Message::Steer(subject, intent)) => {
                        if let Some(handle) = live.borrow().get(&subject) { let _ = handle.intent.send(intent); }
                        continue;
                    }
                    Some(Message::Evict(folders)) => {
                        let (crew, turn) = (Arc::clone(&crew), Arc::clone(&crew.eviction).lock_owned().await);
                        evictions.spawn(async move {
                            for folder in folders {
                                crew.keepers.evict(&folder).await;
                            }
                            drop(turn);
                        });
                        continue;
                    }
                    Some(Message::EndYielding) => {
                        let has_yielded = |handle: &&Handle| *handle.intent.borrow() == Intent::Yield;
                        live.borrow().values().filter(has_yielded).for_each(|it| _ = it.intent.send(Intent::Run));
                        continue;
                    }
                    Some(Message::CatchUp(reply)) => {
                        reply.send(live.borrow().clone());
                        continue;
                    }
                },
                Some(finished) = tasks.join_next() => {
                    let (subject, generation) = finished?;
                    // Its next attempt may have begun already.
                    if live.borrow().get(&subject).is_some_and(|handle| handle.generation == generation) {
                        live.send_modify(|live| _ = live.remove(&subject));
                    }
                    continue;
                }
            };
            let (reins, is_over) = take_up(&live, &subject, generation, intent);
            tasks.spawn(Arc::clone(&crew).attend(subject, generation, origin, reins, is_over));
        }
    }
}

/// Lists an attempt among the live, and gives the other ends of its handle.
fn take_up(live: &watch::Sender<Live>, subject: &Subject, generation: Generation, intent: Intent) -> (Reins, IsOver) {
    let (intent, status, is_over) = (watch::channel(intent), watch::channel(None), watch::channel(false));
    let handle = Handle { generation, intent: intent.0, status: status.1, is_over: is_over.1 };
    live.send_modify(|live| _ = live.insert(subject.clone(), handle));
    (Reins::new(intent.1, status.0), is_over.0)
}

type IsOver = watch::Sender<bool>;

enum Origin {
    Job(Box<Launch>),
    Service(Box<ServiceLaunch>),
    Adopted { folder: PathBuf, same_epoch: bool },
}

impl Crew {
    async fn attend(
        self: Arc<Self>,
        subject: Subject,
        generation: Generation,
        origin: Origin,
        mut reins: Reins,
        is_over: IsOver,
    ) -> (Subject, Generation) {
        let (is_new, status) = (!matches!(origin, Origin::Adopted { .. }), reins.status.subscribe());
        let folder = match &origin {
            Origin::Job(launch) => launch.folder(&self.site.home),
            Origin::Service(launch) => self.site.home.service(&launch.start.member.name),
            Origin::Adopted { folder, .. } => folder.clone(),
        };
        let escort = match (&self.courier, &subject) {
            (Some(courier), &Subject::Job(job, _)) => Some(Escort::new(courier, &self.site.home, job, &folder)),
            _ => None,
        };
        let stored = escort.as_ref().map(|_| watch::Sender::new(0)).inspect(|stored| reins.stored = stored.subscribe());
        let statuses = status.clone();
        let accompany = async {
            match escort.as_ref().zip(stored) {
                // Boxed, so that an attempt in a lone home does not carry all this about.
                Some((escort, stored)) => Box::pin(escort.accompany(statuses, stored)).await,
                None => std::future::pending().await,
            }
        };
        let follow = async {
            let order = match origin {
                Origin::Adopted { same_epoch, .. } => {
                    return self.keepers.adopt(&folder, generation.0, same_epoch, &mut reins).await;
                }
                Origin::Job(launch) => {
                    if (launch.part.is_some() || self.courier.is_some())
                        && let Err(error) = Box::pin(self.prepare(&launch, &folder)).await
                    {
                        return unprepared(&error).into();
                    }
                    launch.into_order(&self.site)
                }
                Origin::Service(launch) => {
                    drop(self.eviction.lock().await);
                    self.keepers.vacate(&folder).await;
                    launch.into_order(&self.site)
                }
            };
            trap::reach("before-order");
            self.keepers.start(order, &mut reins).await
        };
        let finished = tokio::select! {
            biased;
            finished = follow => finished,
            never = self.relay_progress(&subject, generation, is_new, status) => match never {},
            never = accompany => match never {},
        };
        drop(reins);
        is_over.send_replace(true);
        trap::reach("before-report");
        if let Some(escort) = escort {
            Box::pin(escort.conclude(generation)).await;
        }
        let saved = match (&subject, &finished.ending.outcome) {
            (Subject::Service(_) | Subject::Errand(_), _) | (_, zzz_process::Outcome::Exited(Exit::Code(0))) => {
                Saved::default()
            }
            (Subject::Job(..), _) => saved_in(&folder).await,
        };
        self.tell(|reply| ending_report(&subject, generation, finished.ending.clone(), is_new, saved, reply)).await;
        self.keepers.release(finished).await;
        (subject, generation)
    }

    async fn prepare(&self, launch: &Launch, folder: &Path) -> io::Result<()> {
        if launch.part.is_some() {
            self.keepers.evict(folder).await;
        }
        if let (Some(courier), &Subject::Job(job, _)) = (&self.courier, &launch.subject) {
            courier.bring(job, launch.seat).await.map_err(io::Error::other)?;
            if let Some(cause) = launch.quotes {
                courier.show(cause).await.map_err(io::Error::other)?;
            }
        }
        match &launch.part {
            Some((underway, begin)) => underway.prepare(&self.site.home, self.courier.as_ref(), *begin).await,
            None => Ok(()),
        }
    }

    async fn run_errand(
        self: Arc<Self>,
        errand: Box<Errand>,
        mut reins: Reins,
        is_over: IsOver,
        reply: Reply<errand::Answer>,
    ) -> (Subject, Generation) {
        let folder = errand.folder.clone();
        let finished = self.keepers.start(errand.into_order(&self.site), &mut reins).await;
        is_over.send_replace(true);
        reply.send(errand::Answer::collect(finished.ending.clone(), &folder));
        self.keepers.release(finished).await;
        (Subject::Errand(folder), ONLY)
    }

    /// Tells the writer when a service has been spawned and when it is ready, and of each check that is breached.
    async fn relay_progress(
        &self,
        subject: &Subject,
        generation: Generation,
        is_new: bool,
        mut statuses: watch::Receiver<Option<Status>>,
    ) -> Infallible {
        let (mut was_ready, mut was_held, mut traced) = (None, false, is_new.then_some(0));
        while statuses.changed().await.is_ok() {
            let Some(status) = statuses.borrow_and_update().clone() else { continue };
            let (is_held, Status { is_ready, breaches, .. }) = (status.held_for().is_some(), status);
            // Those from before an adoption may have been traced already, and its ending lists them in any case.
            let known = traced.replace(breaches.len()).unwrap_or(breaches.len().saturating_sub(is_held.into()));
            for (event, decision) in breaches.into_iter().skip(known).map(|it| breach(it).notes()) {
                let about = Some(subject.clone());
                let _ = self.writer.send(Request::Trace { about, event, decisions: vec![decision] }).await;
            }
            match subject {
                Subject::Service(name) if was_ready.replace(is_ready) != Some(is_ready) => {
                    let news = if is_ready { News::Ready } else { News::Spawned };
                    let event = || ServiceEvent::News(name.clone(), generation, news.clone());
                    self.tell(|reply| Request::Service { event: event(), reply }).await;
                }
                // The whole job, so that resuming that lets the step go on.
                &Subject::Job(job, _) if is_held && !was_held => {
                    self.tell(|reply| Request::of_job(job, Event::Pause, reply)).await;
                }
                _ => {}
            }
            was_held = is_held;
        }
        std::future::pending().await
    }

    /// Returns once it is committed.
    async fn tell(&self, request: impl Fn(Answer) -> Request) {
        while !matches!(self.writer.call(&request, Duration::MAX).await, Ok(Ok(_))) {
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// Most jobs save nothing, and are spared the thread that a walk through many steps needs.
async fn saved_in(folder: &Path) -> Saved {
    let folder = Workspace::of_command(folder).folder().to_owned();
    match step::any_in(&folder) {
        true => tokio::task::spawn_blocking(move || step::saved_in(&folder)).await.unwrap_or_default(),
        false => Saved { checkpoint: checkpoint::stamp(&folder), ..Saved::default() },
    }
}

/// A failing disk, or want of room or of the ledger, holds every job back until it passes. Any other fault is this job's own.
fn unprepared(error: &io::Error) -> zzz_process::Outcome {
    let reason = format!("cannot prepare its directory: {error}");
    let of_ledger = error.get_ref().and_then(|error| error.downcast_ref::<ledger::Error>());
    match Errno::from_io_error(error) {
        _ if of_ledger.is_some_and(|error| !matches!(error, ledger::Error::Damaged(_))) => {
            zzz_process::Outcome::Void(reason)
        }
        Some(Errno::IO | Errno::ROFS | Errno::NOSPC | Errno::DQUOT | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => {
            zzz_process::Outcome::Void(reason)
        }
        _ => zzz_process::Outcome::NotRun { code: CANNOT_RUN, reason },
    }
}

/// A new attempt that is void has met an obstacle. That holds back every job, and is a failed start for a service.
fn ending_report(
    subject: &Subject,
    generation: Generation,
    ending: Ending,
    is_new: bool,
    saved: Saved,
    reply: Answer,
) -> Request {
    let was_ready = ending.was_ready;
    let (name, news) = match (subject, report(ending)) {
        (&Subject::Job(job, part), Ok(report)) => {
            let event = Event::AttemptEnded(generation, Report { saved, ..report });
            return Request::Report { job, part, event, obstacle: None, reply };
        }
        (&Subject::Job(job, part), Err(reason)) => {
            let obstacle = is_new.then(|| reason.clone());
            return Request::Report { job, part, event: Event::AttemptVoid(generation, reason), obstacle, reply };
        }
        (Subject::Errand(_), _) => unreachable!("an errand answers whoever has sent it"),
        (Subject::Service(name), Ok(report)) => (name, News::Ended { report, was_ready }),
        (Subject::Service(name), Err(reason)) if is_new => {
            let outcome = Outcome::NotRun { code: CANNOT_RUN, reason };
            (name, News::Ended { report: Report::of(wall(), outcome), was_ready })
        }
        (Subject::Service(name), Err(_)) => (name, News::Void),
    };
    Request::Service { event: ServiceEvent::News(name.clone(), generation, news), reply }
}
