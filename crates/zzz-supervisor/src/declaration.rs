//! A tree's shape and policies without its programs, and the contradictions for which it is refused.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::policy::{AutoShutdown, Policy, Restart, Rules, Strategy};

/// A child and everything under it, as plain data. It is made from a [`Supervisor`](crate::Supervisor) or a
/// [`Child`](crate::Child), and is all that the [fold](crate::Fold) knows of them.
// Flat, with parents before their children, so that nothing recurses however deep the tree is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration(pub(crate) Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub depth: usize,
    pub name: String,
    pub policy: Policy,
    /// None for a worker.
    pub rules: Option<Rules>,
}

/// A declaration that contradicts itself. Nothing of it has been started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{path}: {flaw}")]
#[non_exhaustive]
pub struct Invalid {
    /// Of the child or supervisor at fault.
    pub path: Arc<str>,
    /// What is wrong with it.
    pub flaw: Flaw,
}

/// What makes a declaration [`Invalid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Flaw {
    /// A name is empty, or has a slash in it.
    #[error("a name cannot be empty or hold a slash")]
    BadName,
    /// Two children of one supervisor have the same name.
    #[error("its supervisor has another child of that name")]
    DuplicateName,
    /// A child is both significant and permanent.
    #[error("a permanent child never finishes, so it cannot be significant; make it transient or temporary")]
    SignificantAndPermanent,
    /// A child is significant under [`AutoShutdown::Never`].
    #[error("it is significant, but its supervisor has no auto shutdown")]
    SignificantUnderNever,
    /// An intensity's period is zero.
    #[error("the period of its intensity is zero")]
    ZeroPeriod,
    /// A start timeout, a keep-alive or a cool-down is zero.
    #[error("a start timeout, keep-alive or cool-down cannot be zero")]
    ZeroTime,
    /// A dynamic supervisor's ceiling is zero.
    #[error("its ceiling is zero, so it could start nothing")]
    ZeroCeiling,
    /// A [`Backoff`](crate::Backoff) would shrink.
    #[error("its backoff needs a multiplier of at least 1, and a cap of at least its base")]
    ShrinkingBackoff,
    /// A supervisor has both a cool-down and unlimited intensity.
    #[error("its intensity is unlimited, so it would never cool down")]
    NeedlessCoolDown,
    /// A supervisor is required to send keep-alives.
    #[error("a supervisor sends no keep-alives; require them of its children")]
    KeepAliveOfSupervisor,
    /// A supervisor has start retries.
    #[error("a supervisor has no failed starts of its own; give start retries to its children")]
    StartRetriesOfSupervisor,
    /// A dynamic supervisor has a strategy other than one-for-one.
    #[error("a dynamic supervisor's children have no order, so its strategy is one-for-one")]
    DynamicStrategy,
    /// A dynamic supervisor has a declared child.
    #[error("a dynamic supervisor has no declared children")]
    DeclaredUnderDynamic,
    /// A deserialised declaration is not one tree, or a tree's root is not a supervisor.
    #[error("it is not one tree with a supervisor above each child")]
    Malformed,
}

impl Declaration {
    /// The path of each entry, if all of them may go under `parent`, which is a path and its rules.
    pub(crate) fn check(&self, parent: Option<(&Arc<str>, &Rules)>) -> Result<Vec<Arc<str>>, Invalid> {
        let mut ancestors = Vec::from_iter(parent.map(|(path, rules)| (Arc::clone(path), rules)));
        let above = ancestors.len();
        let (mut paths, mut taken) = (Vec::new(), HashSet::new());
        for entry in &self.0 {
            let is_placed = (entry.depth == 0) == paths.is_empty() && entry.depth <= ancestors.len() - above;
            ancestors.truncate(above.saturating_add(entry.depth));
            let path: Arc<str> = match ancestors.last() {
                Some((parent, _)) => format!("{parent}/{}", entry.name).into(),
                None => entry.name.as_str().into(),
            };
            let flaw = match ancestors.last() {
                _ if !is_placed => Some(Flaw::Malformed),
                None if entry.rules.is_none() => Some(Flaw::Malformed),
                _ if entry.name.is_empty() || entry.name.contains('/') => Some(Flaw::BadName),
                _ if !taken.insert(Arc::clone(&path)) => Some(Flaw::DuplicateName),
                Some((_, parent)) if parent.dynamic.is_some() => Some(Flaw::DeclaredUnderDynamic),
                parent => entry.flaw(parent.map(|&(_, rules)| rules)),
            };
            if let Some(flaw) = flaw {
                return Err(Invalid { path, flaw });
            }
            ancestors.extend(entry.rules.as_ref().map(|rules| (Arc::clone(&path), rules)));
            paths.push(path);
        }
        if paths.is_empty() { Err(Invalid { path: "".into(), flaw: Flaw::Malformed }) } else { Ok(paths) }
    }

    /// The path of one entry, if the first goes `under` that path.
    #[cfg(feature = "tokio")]
    pub(crate) fn path_of(&self, index: usize, under: Option<&str>) -> Arc<str> {
        let mut names = Vec::from_iter(under);
        for entry in &self.0[..=index] {
            names.truncate(usize::from(under.is_some()) + entry.depth);
            names.push(&entry.name);
        }
        names.join("/").into()
    }
}

impl Entry {
    fn flaw(&self, parent: Option<&Rules>) -> Option<Flaw> {
        match &self.rules {
            Some(_) if self.policy.keep_alive.is_some() => Some(Flaw::KeepAliveOfSupervisor),
            Some(_) if self.policy.start_retries.is_some() => Some(Flaw::StartRetriesOfSupervisor),
            rules => rules.as_ref().and_then(Rules::flaw).or_else(|| self.policy.flaw(parent?)),
        }
    }
}

impl Policy {
    fn flaw(&self, parent: &Rules) -> Option<Flaw> {
        first_of([
            (self.significant && self.restart == Restart::Permanent, Flaw::SignificantAndPermanent),
            (self.significant && parent.auto_shutdown == AutoShutdown::Never, Flaw::SignificantUnderNever),
            ([self.start_timeout, self.keep_alive].contains(&Some(Duration::ZERO)), Flaw::ZeroTime),
        ])
    }
}

impl Rules {
    fn flaw(&self) -> Option<Flaw> {
        first_of([
            (self.intensity.is_some_and(|intensity| intensity.period.is_zero()), Flaw::ZeroPeriod),
            (self.cool_down == Some(Duration::ZERO), Flaw::ZeroTime),
            (self.cool_down.is_some() && self.intensity.is_none(), Flaw::NeedlessCoolDown),
            (self.backoff.is_some_and(|backoff| !backoff.grows()), Flaw::ShrinkingBackoff),
            (self.dynamic.is_some() && self.strategy != Strategy::OneForOne, Flaw::DynamicStrategy),
            (self.dynamic.as_ref().is_some_and(|dynamic| dynamic.ceiling == 0), Flaw::ZeroCeiling),
        ])
        .or_else(|| self.dynamic.as_ref()?.policy.flaw(self))
    }
}

fn first_of<const N: usize>(checks: [(bool, Flaw); N]) -> Option<Flaw> {
    checks.into_iter().find_map(|(applies, flaw)| applies.then_some(flaw))
}
