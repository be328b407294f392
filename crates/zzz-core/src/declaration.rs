//! Standing declarations: what is to be kept so, as against a job, which is to be done once.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zzz_sexp::Sexp;

use crate::bytes::Bytes;
use crate::definition::{Definition, Limit};
use crate::hook::Hook;
use crate::monitor::Probe;
use crate::name::{Name, Tag};
use crate::policy::Backoff;
use crate::queue::Settings;
use crate::schedule::Schedule;
use crate::words::spelt;

pub(crate) const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(90);
/// Counting each instance, under one top-level declaration and in a whole home.
pub const MAX_SERVICES_IN_UNIT: usize = 1000;
pub const MAX_SERVICES: usize = 5000;

/// Whom a declaration belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    /// A file's canonical path, or the name that was given in its place.
    pub name: Bytes,
    /// The run of `zzz up` that held the home when it was declared, and that it lasts no longer than.
    pub session: Option<Tag>,
    /// It is one of the files that `zzz up` itself was given.
    pub is_from_up: bool,
}

impl Source {
    /// As if it had been applied outside any run of `zzz up`.
    pub fn lasting(&self) -> Self {
        Self { name: self.name.clone(), session: None, is_from_up: false }
    }

    pub fn is_of_session_but(&self, except: Option<&str>) -> bool {
        self.session.as_deref().is_some_and(|session| Some(session) != except)
    }

    /// Why another source cannot have a name that this one has.
    pub fn objection(&self, name: &Name) -> String {
        let owner = &self.name;
        match self.is_from_up {
            true => {
                format!("the name {name} belongs to {owner}, which `zzz up` is running; a HUP makes that read it again")
            }
            false => {
                format!("the name {name} belongs to {owner}; choose another, or `zzz apply --remove --as {owner}`")
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Declaration {
    /// With every `define` expanded.
    pub form: Sexp,
    pub of: Declared,
}

#[derive(Clone, Debug)]
pub enum Declared {
    Queue { name: Name, settings: Settings },
    Schedule(Box<Schedule>),
    Hook(Box<Hook>),
    Unit(Top),
}

/// A service or a supervisor at the top level, where it stands alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Top {
    pub child: Arc<Child>,
    pub essential: bool,
    /// Of the nodes that have it, one runs it at a time.
    pub is_singleton: bool,
    pub start_after: Vec<Name>,
    /// Higher starts first.
    pub priority: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub name: Name,
    pub restart: Restart,
    pub significant: bool,
    pub autostart: bool,
    pub start_timeout: Option<Duration>,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Service(Box<Service>),
    Supervisor(Supervisor),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub run: Run,
    pub instances: Option<u32>,
    pub start_retries: Option<u32>,
    pub backoff: Option<Backoff>,
    pub labels: Vec<Tag>,
    pub on_failure: Option<Definition>,
}

/// All that a keeper is told of a service. To change any of it takes a restart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub job: Definition,
    /// With none, it is ready once it has been started.
    pub ready: Option<Ready>,
    pub pid_file: Option<Bytes>,
    pub log_to: Vec<LogTo>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ready {
    Notify,
    Probe(Probe),
    Line(String),
    UpFor(Duration),
    /// A set-up step: once it has succeeded.
    Exit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogTo {
    pub streams: Streams,
    pub path: Bytes,
    pub max_size: Option<Limit<u64>>,
    pub keep: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Supervisor {
    pub strategy: Option<Strategy>,
    pub intensity: Option<Limit<(u32, Duration)>>,
    pub auto_shutdown: Option<AutoShutdown>,
    pub backoff: Option<Backoff>,
    pub cool_down: Option<Duration>,
    pub grace: Option<Limit<Duration>>,
    pub children: Vec<Arc<Child>>,
}

macro_rules! choices {
    ($($type:ident { $($variant:ident => $word:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($variant),*
        }

        spelt!($type { $($variant => $word),* });
    )*};
}

choices! {
    Restart { Permanent => "permanent", Transient => "transient", Temporary => "temporary" }
    Strategy { OneForOne => "one-for-one", OneForAll => "one-for-all", RestForOne => "rest-for-one" }
    AutoShutdown { Never => "never", AnySignificant => "any-significant", AllSignificant => "all-significant" }
    Streams { Both => "output", Stdout => "stdout", Stderr => "stderr" }
}

impl Child {
    pub fn service(&self) -> Option<&Service> {
        match &self.role {
            Role::Service(service) => Some(service),
            Role::Supervisor(_) => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        if self.service().is_some() { "service" } else { "supervisor" }
    }

    pub fn children(&self) -> &[Arc<Self>] {
        match &self.role {
            Role::Service(_) => &[],
            Role::Supervisor(supervisor) => &supervisor.children,
        }
    }

    /// This one and all under it, each before its children.
    pub fn with_descendants(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.children().iter().flat_map(|child| child.with_descendants())).collect()
    }

    /// The name of each instance; without instances, just its own.
    pub fn names(&self) -> Vec<Name> {
        match self.service().and_then(|service| service.instances) {
            Some(count) => (0..count).filter_map(|instance| format!("{}.{instance}", self.name).parse().ok()).collect(),
            None => vec![self.name.clone()],
        }
    }

    pub fn is_set_up_step(&self) -> bool {
        self.service().is_some_and(|service| service.run.ready == Some(Ready::Exit))
    }
}

impl Service {
    /// Its own, its probes, and its handlers.
    pub fn jobs(&self) -> Vec<&Definition> {
        let ready =
            self.run.ready.iter().filter_map(|ready| if let Ready::Probe(probe) = ready { Some(probe) } else { None });
        let probes = ready.chain(self.run.job.checks.health.iter().map(|health| &health.probe));
        let probes = probes.filter_map(|probe| if let Probe::Job(job) = probe { Some(&**job) } else { None });
        [&self.run.job]
            .into_iter()
            .chain(probes)
            .chain(self.on_failure.iter().flat_map(Definition::with_handlers))
            .collect()
    }
}

impl Declaration {
    pub fn top(&self) -> Option<&Top> {
        match &self.of {
            Declared::Unit(top) => Some(top),
            Declared::Queue { .. } | Declared::Schedule(_) | Declared::Hook(_) => None,
        }
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        if let Declared::Schedule(schedule) = &self.of { Some(schedule) } else { None }
    }
}
