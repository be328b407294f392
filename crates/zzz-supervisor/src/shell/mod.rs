//! The tokio shell: one task that stamps each event, runs the fold, publishes the step, and only then acts on it.
//!
//! It decides nothing, and never waits for a child, a caller or a reader.

pub mod control;
pub mod pool;
pub mod steps;
pub mod tree;
mod waiters;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::time::Sleep;

use crate::declaration::Declaration;
use crate::fold::Fold;
use crate::id_map::IdMap;
use crate::identity::{Id, Incarnation};
use crate::media::link::{Link, Tether};
use crate::media::{Driver, Drivers};
use crate::port::{AnyProgram, Binding, PortKey};
use crate::status::Status;
use crate::step::{Action, Decision, Event, Refusal, Step};
use control::Control;
use waiters::{Until, Waiters};

/// How many messages are handled between two looks at the clock.
const BATCH: usize = 256;

/// The channel for these is unbounded, so that no child waits to report. It holds at most three reports of each
/// incarnation, and one request of each caller.
pub(crate) enum Message {
    Report(Event),
    Request(Request, Answer),
    Status(oneshot::Sender<Status>),
}

pub(crate) enum Request {
    /// Answered at once.
    Change(Event),
    /// Answered when the child that it names has gone.
    Stop(Event),
    Add(Arc<str>, Declaration, Vec<Binding>),
    StartDynamic(Arc<str>, PortKey, AnyProgram),
    /// With the path that the child has if it is in the caller's pool.
    StopDynamic(String, Incarnation),
    Ready(Arc<str>),
}

/// Of the child that the request was about.
pub(crate) type Answer = oneshot::Sender<Result<Incarnation, Refusal>>;

/// What the shell has for a node of the fold.
enum Slot {
    Supervisor,
    Dynamic { port: PortKey, driver: Arc<dyn Driver> },
    Worker { driver: Arc<dyn Driver>, program: Kept, tether: Option<Tether> },
}

/// A user's program, whose drop may panic. That must not take the tree with it.
struct Kept(Option<AnyProgram>);

impl Drop for Kept {
    fn drop(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self.0.take())));
    }
}

/// One for each entry. `under` is the path of the supervisor that they are to join.
fn slots(
    drivers: &Drivers,
    under: Option<&str>,
    declaration: &Declaration,
    bindings: Vec<Binding>,
) -> Result<Vec<Slot>, Refusal> {
    let slot = |(index, binding)| {
        let path = || declaration.path_of(index, under);
        let driver = |port: PortKey| {
            drivers.get(port).ok_or_else(|| Refusal::NoDriver { path: path(), port: port.name.to_owned() })
        };
        Ok(match binding {
            Binding::Nothing => Slot::Supervisor,
            Binding::Missing => return Err(Refusal::NoProgram(path())),
            Binding::Members(port) => Slot::Dynamic { port, driver: driver(port)? },
            Binding::Worker(port, program) => {
                Slot::Worker { driver: driver(port)?, program: Kept(Some(program)), tether: None }
            }
        })
    };
    bindings.into_iter().enumerate().map(slot).collect()
}

struct Shell {
    fold: Fold,
    drivers: Drivers,
    slots: IdMap<Slot>,
    waiters: Waiters,
    steps: broadcast::Sender<Arc<Step>>,
    control: Control,
    now: Duration,
}

impl Shell {
    /// Gives the fold back once the tree has ended, and every program and medium has been dropped.
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>, mut timer: Pin<Box<Sleep>>) -> Fold {
        let began = self.control.0.began;
        self.now = began.elapsed();
        let (mut batch, mut armed) = (Vec::new(), None);
        let _ = self.step(Event::Boot, []);
        while self.fold.end().is_none() {
            // Most deadlines are met. To wake once for nothing is cheaper than to move the timer for each.
            if let Some(deadline) = self.fold.deadline().filter(|&deadline| armed.is_none_or(|armed| deadline < armed))
                && let Some(instant) = began.checked_add(deadline)
            {
                timer.as_mut().reset(instant);
                armed = Some(deadline);
            }
            tokio::select! {
                biased;
                _ = inbox.recv_many(&mut batch, BATCH) => {}
                () = &mut timer, if armed.is_some() => armed = None,
            }
            self.now = began.elapsed();
            batch.drain(..).for_each(|message| self.handle(message));
            // After the reports, so that a child is not blamed for the time that its own lay waiting.
            if self.fold.deadline().is_some_and(|deadline| deadline <= self.now) {
                let _ = self.step(Event::Tick, []);
            }
        }
        self.fold
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Report(event) => {
                if let Event::Exited(child, _) | Event::Alive(child) = &event
                    && let Some(Slot::Worker { tether, .. }) = self.slots.get_mut(&child.id)
                {
                    match event {
                        Event::Alive(_) => tether.iter().for_each(Tether::heard_alive),
                        _ => *tether = None,
                    }
                }
                let _ = self.step(event, []);
            }
            Message::Request(request, answer) => match self.serve(request) {
                Ok((child, None)) => _ = answer.send(Ok(child)),
                Ok((child, Some(until))) => self.waiters.add(child, until, answer, &self.fold),
                Err(refusal) => _ = answer.send(Err(refusal)),
            },
            Message::Status(answer) => _ = answer.send(self.fold.status()),
        }
    }

    /// Gives the child that the request is about, and what its answer has to wait for.
    fn serve(&mut self, request: Request) -> Result<(Incarnation, Option<Until>), Refusal> {
        let root = Incarnation { id: Id::ROOT, generation: 1 };
        match request {
            Request::Change(event) => self.step(event, []).map(|_| (root, None)),
            Request::Stop(event) => {
                let child = match &event {
                    Event::Stop(path) | Event::Remove(path) => self.find(path),
                    _ => Ok(root),
                };
                self.step(event, [])?;
                Ok((child?, Some(Until::Down)))
            }
            Request::Add(parent, declaration, bindings) => {
                let slots = slots(&self.drivers, Some(&parent), &declaration, bindings)?;
                self.step(Event::Add(parent, declaration), slots).map(|_| (root, None))
            }
            Request::StartDynamic(parent, wanted, program) => {
                // If it is no dynamic supervisor at all, the fold says so.
                let slot = match self.fold.find(&parent).and_then(|id| self.slots.get(&id)) {
                    Some(Slot::Dynamic { port, .. }) if *port != wanted => return Err(Refusal::WrongPort(parent)),
                    Some(Slot::Dynamic { driver, .. }) => {
                        Some(Slot::Worker { driver: Arc::clone(driver), program: Kept(Some(program)), tether: None })
                    }
                    _ => None,
                };
                self.step(Event::StartDynamic(parent), slot).map(|started| (started.unwrap_or(root), None))
            }
            Request::StopDynamic(path, child) => match self.fold.child(child.id) {
                Some(stranger) if *stranger.path != *path => Err(Refusal::Stale),
                _ => self.step(Event::StopDynamic(child), []).map(|_| (child, Some(Until::Down))),
            },
            Request::Ready(path) => Ok((self.find(&path)?, Some(Until::Ready(path)))),
        }
    }

    fn find(&self, path: &Arc<str>) -> Result<Incarnation, Refusal> {
        let child = self.fold.find(path).and_then(|id| self.fold.child(id));
        child.map(|child| child.incarnation).ok_or_else(|| Refusal::NoSuchChild(Arc::clone(path)))
    }

    /// `added` are the slots of the children that the event adds. Gives the first worker that was started.
    fn step(&mut self, event: Event, added: impl IntoIterator<Item = Slot>) -> Result<Option<Incarnation>, Refusal> {
        let step = self.fold.step(event, self.now);
        steps::publish(&step, &self.steps);
        let (mut added, mut started) = (added.into_iter(), None);
        for Decision { child, path, action } in &step.decisions {
            match (action, self.slots.get_mut(&child.id)) {
                (Action::Start, Some(Slot::Worker { driver, program: Kept(Some(program)), tether })) => {
                    let link =
                        Link::new(self.control.clone(), *child, Arc::clone(path), self.fold.shutdown_of(child.id));
                    *tether = Some(link.tether());
                    Arc::clone(driver).spawn(Arc::clone(program), link);
                    started = started.or(Some(*child));
                }
                (Action::Stop, Some(Slot::Worker { tether: Some(tether), .. })) => tether.ask_to_stop(),
                (Action::Kill, Some(Slot::Worker { tether: Some(tether), .. })) => tether.kill(),
                (Action::Added, _) => self.slots.extend(added.next().map(|slot| (child.id, slot))),
                (Action::Removed, _) => _ = self.slots.remove(&child.id),
                _ => {}
            }
        }
        self.waiters.answer(&step.decisions, &self.fold);
        step.refusal.map_or(Ok(started), Err)
    }
}
