//! Declaring a tree. Nothing here fails: a contradiction is reported, with its path, when the tree is started.

use std::sync::Arc;
use std::time::Duration;

use crate::declaration::{Declaration, Entry};
use crate::policy::{AutoShutdown, Backoff, Dynamic, Intensity, Policy, Restart, Rules, Shutdown, Strategy};
use crate::port::{Binding, Port};

/// A supervisor and its children, not yet started. The defaults are OTP's.
///
/// ```
/// # #[cfg(feature = "tokio")] {
/// use std::future::pending;
/// use std::time::Duration;
/// use zzz_supervisor::{Child, Restart, Strategy, Supervisor};
///
/// let storage = Supervisor::new("storage")
///     .strategy(Strategy::OneForAll)
///     .child(Child::task("log", pending::<()>))
///     .child(Child::task("index", pending::<()>));
/// let app = Supervisor::new("app")
///     .intensity(5, Duration::from_secs(60))
///     .child(storage)
///     .child(Child::task("warm-up", async || ()).restart(Restart::Transient));
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Supervisor {
    name: String,
    rules: Rules,
    binding: Binding,
    descendants: Vec<(Entry, Binding)>,
}

impl Supervisor {
    /// One with no children yet. A child's *path* is the names down to it, as in `app/storage/log`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), rules: Rules::DEFAULT, binding: Binding::Nothing, descendants: Vec::new() }
    }

    /// One that starts children on request, through a [`Pool`](crate::Pool).
    ///
    /// They start and stop without waiting for each other. Each is named by its id, as in `app/workers/17`, and is
    /// forgotten once it has ended for good. If this supervisor is restarted, it starts empty.
    pub fn dynamic(name: impl Into<String>, members: Members) -> Self {
        let dynamic = Some(Dynamic { ceiling: members.ceiling, policy: Arc::new(members.policy) });
        let rules = Rules { dynamic, start_together: true, ..Rules::DEFAULT };
        Self { rules, binding: members.binding, ..Self::new(name) }
    }

    /// Adds a worker or a supervisor, which starts after those added before it, and stops before them.
    pub fn child(mut self, child: impl Into<Child>) -> Self {
        let deeper = |(entry, binding): (Entry, Binding)| (Entry { depth: entry.depth + 1, ..entry }, binding);
        self.descendants.extend(child.into().0.into_iter().map(deeper));
        self
    }

    /// Adds each of these in turn.
    pub fn children(self, children: impl IntoIterator<Item = impl Into<Child>>) -> Self {
        children.into_iter().fold(self, Self::child)
    }

    /// By default, one-for-one.
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.rules.strategy = strategy;
        self
    }

    /// Allows this many restarts in any `period`, of all its children together; a group restart counts once. At one
    /// more it stops them all, and gives up. By default, one in five seconds.
    pub fn intensity(mut self, restarts: u32, period: Duration) -> Self {
        self.rules.intensity = Some(Intensity { restarts, period });
        self
    }

    /// Never gives up. Without a [`backoff`](Self::backoff), a child that fails at once then keeps a core busy.
    pub fn unlimited_intensity(mut self) -> Self {
        self.rules.intensity = None;
        self
    }

    /// By default, never.
    pub fn auto_shutdown(mut self, when: AutoShutdown) -> Self {
        self.rules.auto_shutdown = when;
        self
    }

    /// Pauses before each restart, for longer with each that one child needs in a row. By default there is no pause.
    ///
    /// A restart still counts toward the intensity, as of the exit. Later siblings in its group wait for it,
    /// unless they [`start_together`](Self::start_together).
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.rules.backoff = Some(backoff);
        self
    }

    /// In place of giving up: stops every child, waits this long, and starts them again with no restarts counted.
    ///
    /// As in a group restart, temporary children do not come back.
    pub fn cool_down(mut self, wait: Duration) -> Self {
        self.rules.cool_down = Some(wait);
        self
    }

    /// Starts each child without waiting for the one before to be ready. They still stop in reverse, one at a time.
    pub fn start_together(mut self) -> Self {
        self.rules.start_together = true;
        self
    }
}

/// A worker or a nested supervisor, with the way in which its own supervisor treats it.
///
/// ```
/// use std::time::Duration;
/// use zzz_supervisor::{Child, Restart, Shutdown, Supervisor};
///
/// let reports = Child::from(Supervisor::new("reports"))
///     .restart(Restart::Temporary)
///     .shutdown(Shutdown::Graceful(Duration::from_secs(30)));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Child(Vec<(Entry, Binding)>);

impl Child {
    /// A worker that runs `program` on whichever medium is bound to `port`.
    pub fn new<P: Send + Sync + 'static>(name: impl Into<String>, port: Port<P>, program: P) -> Self {
        Self::worker(name.into(), Binding::Worker(port.key(), Arc::new(program)))
    }

    /// A worker with no program, for those who run the [fold](crate::Fold) themselves.
    pub fn bare(name: impl Into<String>) -> Self {
        Self::worker(name.into(), Binding::Missing)
    }

    /// Holds it down from the first, as if it had been stopped by hand. It runs once it is asked to start.
    pub fn held(mut self) -> Self {
        self.policy().held = true;
        self
    }

    fn worker(name: String, binding: Binding) -> Self {
        Self(vec![(Entry { depth: 0, name, policy: Policy::WORKER, rules: None }, binding)])
    }

    fn policy(&mut self) -> &mut Policy {
        &mut self.0[0].0.policy
    }

    pub(crate) fn into_parts(self) -> (Declaration, Vec<Binding>) {
        let (entries, bindings) = self.0.into_iter().unzip();
        (Declaration(entries), bindings)
    }
}

impl From<Supervisor> for Child {
    fn from(Supervisor { name, rules, binding, mut descendants }: Supervisor) -> Self {
        descendants.insert(0, (Entry { depth: 0, name, policy: Policy::SUPERVISOR, rules: Some(rules) }, binding));
        Self(descendants)
    }
}

impl From<Child> for Declaration {
    fn from(child: Child) -> Self {
        child.into_parts().0
    }
}

impl From<Supervisor> for Declaration {
    fn from(supervisor: Supervisor) -> Self {
        Child::from(supervisor).into()
    }
}

/// What all the children of a [dynamic supervisor](Supervisor::dynamic) have in common.
///
/// Like any child they are permanent by default, and so restarted when they return. Those that each do one piece of
/// work, such as serving a connection, are to be temporary:
///
/// ```
/// # #[cfg(feature = "tokio")] {
/// use zzz_supervisor::{Members, Restart, Supervisor, TASKS};
///
/// let sessions = Supervisor::dynamic("sessions", Members::new(TASKS, 1000).restart(Restart::Temporary));
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Members {
    ceiling: usize,
    policy: Policy,
    binding: Binding,
}

impl Members {
    /// Up to `ceiling` workers on `port`. One that is stopping, or waiting to be restarted, still holds its place.
    pub fn new<P: Send + Sync + 'static>(port: Port<P>, ceiling: usize) -> Self {
        Self { binding: Binding::Members(port.key()), ..Self::bare(ceiling) }
    }

    /// With no port, for those who run the [fold](crate::Fold) themselves.
    pub fn bare(ceiling: usize) -> Self {
        Self { ceiling, policy: Policy::WORKER, binding: Binding::Missing }
    }

    fn policy(&mut self) -> &mut Policy {
        &mut self.policy
    }
}

macro_rules! policy_setters {
    ($($builder:ty),*) => {$(
        impl $builder {
            /// By default, permanent.
            pub fn restart(mut self, restart: Restart) -> Self {
                self.policy().restart = restart;
                self
            }

            /// By default a worker gets five seconds, and a supervisor as long as it takes.
            pub fn shutdown(mut self, shutdown: Shutdown) -> Self {
                self.policy().shutdown = shutdown;
                self
            }

            /// Lets its finishing end its supervisor, as that supervisor's [`AutoShutdown`] says.
            pub fn significant(mut self) -> Self {
                self.policy().significant = true;
                self
            }

            /// How long it has to become ready, or `None` for ever. After that it is stopped, and has failed. By
            /// default a worker has five seconds, and a supervisor for ever.
            pub fn start_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
                self.policy().start_timeout = timeout.into();
                self
            }

            /// Once ready, it must send a keep-alive at least this often. Otherwise it is stopped, and has failed.
            pub fn keep_alive(mut self, within: Duration) -> Self {
                self.policy().keep_alive = Some(within);
                self
            }

            /// A worker that ends before it is ready is restarted this many times in a row, and then left down,
            /// whatever its [`Restart`]. Without this, a failed start is an abnormal exit like any other.
            pub fn start_retries(mut self, retries: u32) -> Self {
                self.policy().start_retries = Some(retries);
                self
            }
        }
    )*};
}

policy_setters!(Child, Members);
