//! A top-level declaration, laid out for running: one member for each supervisor, service and instance.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use zzz_core::declaration::{self, AutoShutdown, Child, Restart, Role, Service, Strategy, Top};
use zzz_core::definition::Limit;
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::policy;
use zzz_supervisor as otp;

/// The supervisor above each top-level declaration. It never gives up, and users never see it.
const ROOT: &str = "zzz";
const TOP_BACKOFF: policy::Backoff =
    policy::Backoff { base: Duration::from_millis(100), multiplier: 2.0, cap: Duration::from_secs(10) };
/// After being ready for this long, a top-level declaration is restarted at once again.
const HEALTHY_RUN: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Plan {
    pub top: Top,
    /// Of the declaration as it is stored.
    pub hash: Hash,
    /// In the order of starting, each supervisor before its children.
    pub members: Vec<Member>,
    places: HashMap<Name, usize>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: Name,
    /// In the unit's fold.
    pub(crate) path: Arc<str>,
    pub parent: Option<Name>,
    pub instance: u32,
    pub child: Arc<Child>,
}

impl Member {
    pub fn service(&self) -> Option<&Service> {
        self.child.service()
    }

    /// As users know it: `app/db`.
    pub fn place(&self) -> &str {
        &self.path[ROOT.len() + 1..]
    }

    pub(crate) fn is_under(&self, other: &Self) -> bool {
        self.path.strip_prefix(&*other.path).is_some_and(|rest| rest.starts_with('/'))
    }
}

/// Names are unique in a home, so the last part of a path is enough.
pub(crate) fn name_in(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn is_root(path: &str) -> bool {
    path == ROOT
}

impl Plan {
    pub fn new(top: Top, hash: Hash) -> Self {
        let mut members = Vec::new();
        lay_out(&top.child, ROOT, None, &mut members);
        let places = members.iter().enumerate().map(|(place, member)| (member.name.clone(), place)).collect();
        Self { top, hash, members, places }
    }

    pub fn name(&self) -> &Name {
        &self.top.child.name
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.places.get(name).map(|&place| &self.members[place])
    }

    /// Every name that it takes up.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        let shared = |member: &&Member| member.instance == 0 && member.name != member.child.name;
        self.members
            .iter()
            .map(|member| &member.name)
            .chain(self.members.iter().filter(shared).map(|it| &it.child.name))
    }

    /// For the fold. It knows nothing of a service's start timeout or grace, which its keeper holds.
    pub(crate) fn tree(&self, is_held: &impl Fn(&Name, &Child) -> bool) -> otp::Supervisor {
        let pauses = self.top.child.service().and_then(|service| service.backoff).unwrap_or(TOP_BACKOFF);
        let root = otp::Supervisor::new(ROOT).unlimited_intensity().start_together();
        root.backoff(backoff(pauses).first_at_once().reset_after(HEALTHY_RUN))
            .children(branches(&self.top.child, is_held))
    }
}

fn lay_out(child: &Arc<Child>, above: &str, parent: Option<&Name>, members: &mut Vec<Member>) {
    for (instance, name) in (0..).zip(child.names()) {
        let path: Arc<str> = format!("{above}/{name}").into();
        members.push(Member {
            name,
            path: Arc::clone(&path),
            parent: parent.cloned(),
            instance,
            child: Arc::clone(child),
        });
        child.children().iter().for_each(|under| lay_out(under, &path, Some(&child.name), members));
    }
}

fn branches(child: &Child, is_held: &impl Fn(&Name, &Child) -> bool) -> Vec<otp::Child> {
    let branch = |name: Name| {
        let mut branch = match &child.role {
            Role::Service(service) => {
                let worker = otp::Child::bare(&*name).start_timeout(None).shutdown(otp::Shutdown::Infinity);
                service.start_retries.into_iter().fold(worker, otp::Child::start_retries)
            }
            Role::Supervisor(declared) => {
                let children = declared.children.iter().flat_map(|child| branches(child, is_held));
                let shutdown = match declared.grace.and_then(Limit::finite) {
                    None => otp::Shutdown::Infinity,
                    Some(Duration::ZERO) => otp::Shutdown::Brutal,
                    Some(grace) => otp::Shutdown::Graceful(grace),
                };
                otp::Child::from(supervisor(&name, declared).children(children))
                    .start_timeout(child.start_timeout)
                    .shutdown(shutdown)
            }
        };
        if child.significant {
            branch = branch.significant();
        }
        if is_held(&name, child) {
            branch = branch.held();
        }
        branch.restart(match child.restart {
            Restart::Permanent => otp::Restart::Permanent,
            Restart::Transient => otp::Restart::Transient,
            Restart::Temporary => otp::Restart::Temporary,
        })
    };
    child.names().into_iter().map(branch).collect()
}

fn supervisor(name: &str, declared: &declaration::Supervisor) -> otp::Supervisor {
    let supervisor = otp::Supervisor::new(name)
        .strategy(match declared.strategy {
            None | Some(Strategy::OneForOne) => otp::Strategy::OneForOne,
            Some(Strategy::OneForAll) => otp::Strategy::OneForAll,
            Some(Strategy::RestForOne) => otp::Strategy::RestForOne,
        })
        .auto_shutdown(match declared.auto_shutdown {
            None | Some(AutoShutdown::Never) => otp::AutoShutdown::Never,
            Some(AutoShutdown::AnySignificant) => otp::AutoShutdown::AnySignificant,
            Some(AutoShutdown::AllSignificant) => otp::AutoShutdown::AllSignificant,
        });
    let supervisor = declared.backoff.map(backoff).into_iter().fold(supervisor, otp::Supervisor::backoff);
    let supervisor = declared.cool_down.into_iter().fold(supervisor, otp::Supervisor::cool_down);
    match declared.intensity {
        None => supervisor,
        Some(Limit::Infinity) => supervisor.unlimited_intensity(),
        Some(Limit::Of((restarts, period))) => supervisor.intensity(restarts, period),
    }
}

fn backoff(policy::Backoff { base, multiplier, cap }: policy::Backoff) -> otp::Backoff {
    otp::Backoff::new(base, multiplier, cap)
}
