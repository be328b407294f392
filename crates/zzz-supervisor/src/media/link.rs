//! The line between a tree and one incarnation: orders go down it, and reports come up.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use tokio::sync::Notify;

use crate::exit::Exit;
use crate::identity::Incarnation;
use crate::policy::Shutdown;
use crate::shell::control::Control;
use crate::step::Event;

const STOP: u8 = 1;
const KILL: u8 = 2;
const READY_SENT: u8 = 4;
/// A keep-alive is on its way, so another would say nothing new.
const ALIVE_UNHEARD: u8 = 8;

/// What a [`Medium`](crate::Medium) has of the tree while it runs one incarnation.
///
/// It is cheap to clone. Once that incarnation has ended, it reads as killed, and its reports are stale.
#[derive(Clone)]
pub struct Link(Arc<Line>);

struct Line {
    control: Control,
    incarnation: Incarnation,
    path: Arc<str>,
    shutdown: Shutdown,
    flags: AtomicU8,
    ordered: Notify,
}

impl Link {
    pub(crate) fn new(control: Control, incarnation: Incarnation, path: Arc<str>, shutdown: Shutdown) -> Self {
        Self(Arc::new(Line { control, incarnation, path, shutdown, flags: AtomicU8::new(0), ordered: Notify::new() }))
    }

    /// The child's path, as in `app/db`.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The child's id, and which run of it this is.
    pub fn incarnation(&self) -> Incarnation {
        self.0.incarnation
    }

    /// How the child is stopped. The tree keeps that time itself; this is for a medium whose child may lose the tree.
    pub fn shutdown(&self) -> Shutdown {
        self.0.shutdown
    }

    /// The tree that the child is in.
    pub fn control(&self) -> &Control {
        &self.0.control
    }

    /// Reports that the child is ready. Only the first call counts.
    pub fn ready(&self) {
        self.report_once(READY_SENT, Event::Ready);
    }

    /// Reports a keep-alive. It never waits, and may be called as often as you like.
    pub fn alive(&self) {
        self.report_once(ALIVE_UNHEARD, Event::Alive);
    }

    /// Returns once the child is to end, whether it is asked or killed. Safe to cancel.
    pub fn stop_requested(&self) -> impl Future<Output = ()> + Send {
        self.order(false)
    }

    /// Returns once the child is to be ended by force, which need not follow a request. Safe to cancel.
    pub fn kill_ordered(&self) -> impl Future<Output = ()> + Send {
        self.order(true)
    }

    /// Whether [`stop_requested`](Self::stop_requested) would return at once.
    pub fn is_stop_requested(&self) -> bool {
        self.has(STOP)
    }

    /// Whether [`kill_ordered`](Self::kill_ordered) would return at once.
    pub fn is_kill_ordered(&self) -> bool {
        self.has(KILL)
    }

    pub(crate) async fn order(&self, only_kill: bool) {
        loop {
            // Made first, so that it hears an order that comes after the look at the flags.
            let ordered = self.0.ordered.notified();
            if self.has(if only_kill { KILL } else { STOP }) {
                return;
            }
            ordered.await;
        }
    }

    fn has(&self, flag: u8) -> bool {
        self.0.flags.load(SeqCst) & flag != 0
    }

    fn report_once(&self, flag: u8, event: fn(Incarnation) -> Event) {
        if !self.has(flag) && self.0.flags.fetch_or(flag, SeqCst) & flag == 0 {
            self.0.control.report(event(self.0.incarnation));
        }
    }

    pub(crate) fn exited(self, exit: Exit) {
        self.0.control.report(Event::Exited(self.0.incarnation, exit));
    }

    pub(crate) fn tether(&self) -> Tether {
        Tether(Arc::clone(&self.0))
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Link({}#{})", self.0.path, self.0.incarnation.generation)
    }
}

/// The tree's end. Dropping it is a kill, so that no child outlives a tree that was abandoned.
pub(crate) struct Tether(Arc<Line>);

impl Tether {
    pub fn ask_to_stop(&self) {
        self.order(STOP);
    }

    pub fn kill(&self) {
        self.order(STOP | KILL);
    }

    pub fn heard_alive(&self) {
        self.0.flags.fetch_and(!ALIVE_UNHEARD, SeqCst);
    }

    fn order(&self, flags: u8) {
        self.0.flags.fetch_or(flags, SeqCst);
        self.0.ordered.notify_waiters();
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        self.kill();
    }
}
