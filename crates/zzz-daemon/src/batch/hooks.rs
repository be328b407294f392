//! Which hooks there are, and declaring them.

use std::collections::BTreeMap;
use std::sync::Arc;

use zzz_core::declaration::Source;
use zzz_core::hook::{Arrival, MAX_HOOKS, Moment, Record};
use zzz_core::trace::Note;
use zzz_core::words::counted;
use zzz_service::{Difference, Kind, Verb};
use zzz_store::ledger::Result;

use super::Batch;
use crate::admission::DeclaredHook;

/// A hook as it is stored, and as it is to be.
pub type Step = (Option<Record>, Option<Record>);

impl Batch<'_> {
    /// By name.
    pub(super) fn hooks(&mut self) -> Result<Arc<[Arc<DeclaredHook>]>> {
        let changes = self.ledger.hook_changes()?;
        if let Some((_, hooks)) = self.objects.hooks.as_ref().filter(|(known, _)| *known == changes) {
            return Ok(Arc::clone(hooks));
        }
        let mut hooks = Vec::new();
        for record in self.ledger.hooks()? {
            // Under a later `zzz up` it stands until that has declared its own, so that no job slips in between.
            let has_lapsed = record.source.session.is_some() && self.almanac.session.is_none();
            let (hook, inheritance) = (self.ledger.hook(&record)?, self.inheritance(record.surroundings)?);
            hooks.push(Arc::new(DeclaredHook { record, hook, inheritance, has_lapsed }));
        }
        Ok(Arc::clone(&self.objects.hooks.insert((changes, hooks.into())).1))
    }

    pub(super) fn listeners(&mut self, moment: Moment, arrival: &Arrival) -> Result<Vec<Arc<DeclaredHook>>> {
        Ok(self.hooks()?.iter().filter(|it| !it.has_lapsed && it.hook.hears(moment, arrival)).cloned().collect())
    }

    /// What it takes for the sources that are replaced to have just the `wanted` hooks, or why they cannot.
    pub(super) fn plan_hooks(
        &self,
        wanted: Vec<Record>,
        is_replaced: impl Fn(&Source) -> bool,
    ) -> Result<Result<Vec<Step>, String>> {
        let session = self.almanac.session.as_deref();
        let mut left: BTreeMap<_, _> = self.ledger.hooks()?.into_iter().map(|it| (it.name.clone(), it)).collect();
        let (mut steps, mut owners) = (Vec::new(), BTreeMap::new());
        for wanted in wanted {
            let was = left.remove(&wanted.name);
            let other =
                was.iter().map(|was| was.source.clone()).find(|it| !is_replaced(it) && !it.is_of_session_but(session));
            if let Some(owner) = owners.insert(wanted.name.clone(), wanted.source.clone()).or(other) {
                return Ok(Err(owner.objection(&wanted.name)));
            } else if was.as_ref() != Some(&wanted) {
                steps.push((was, Some(wanted)));
            }
        }
        let is_unwanted =
            |it: &Record| is_replaced(&it.source) || session.is_some() && it.source.is_of_session_but(session);
        let (removed, kept): (Vec<_>, Vec<_>) = left.into_values().partition(is_unwanted);
        if owners.len() + kept.len() > MAX_HOOKS {
            return Ok(Err(format!("a home has at most {MAX_HOOKS} hooks")));
        }
        Ok(Ok(removed.into_iter().map(|record| (Some(record), None)).chain(steps).collect()))
    }

    pub(super) fn change_hook(&mut self, step: &Step) -> Result<()> {
        if let Some(Difference { action, name, .. }) = difference(step) {
            let untold = if action == Verb::Remove { self.ledger.backlog(&name)? } else { 0 };
            let untold = (untold > 0).then(|| format!(", with the {} that it is still owed", counted(untold, "event")));
            let event = Note::new("hook", format!("the declaration of hook {name} has changed"));
            self.trace(
                None,
                event,
                vec![Note::new(action.word(), format!("{action} it{}", untold.unwrap_or_default()))],
            )?;
        }
        self.ledger.set_hook(step.0.as_ref(), step.1.as_ref())
    }
}

pub fn difference(step: &Step) -> Option<Difference> {
    let (action, record) = match step {
        (None, Some(record)) => (Verb::Add, record),
        (Some(was), Some(record)) if was.declaration != record.declaration => (Verb::Change, record),
        (Some(record), None) => (Verb::Remove, record),
        _ => return None,
    };
    Some(Difference { action, kind: Kind::Hook, name: record.name.clone() })
}
