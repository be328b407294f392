//! Making, setting and removing queues, by hand and by declaration.

use std::collections::BTreeMap;

use zzz_api::FaultKind;
use zzz_api::request::QueueChange;
use zzz_core::declaration::Source;
use zzz_core::load::Bounds;
use zzz_core::name::Name;
use zzz_core::queue::{MAX_QUEUES, Queue, Settings, Share};
use zzz_core::resource::Units;
use zzz_core::state::Stage;
use zzz_core::trace::Note;
use zzz_core::words::counted;
use zzz_service::{Difference, Kind, Verb};
use zzz_store::ledger;

use super::Batch;
use crate::error::Result;
use crate::view;

impl Batch<'_> {
    pub(super) fn set_queue(&mut self, name: &Name, change: QueueChange) -> Result<()> {
        Queue::check_name(name).map_err(|why| FaultKind::Invalid.with(why))?;
        if let Some(node) = change.node.clone() {
            return self.set_share(name, &node, change);
        }
        let queues = self.ledger.queues()?;
        let old = queues.iter().find(|queue| queue.name == *name).map(|queue| queue.settings.clone());
        let resources = amended(old.as_ref().map(|old| old.resources.clone()).unwrap_or_default(), &change)?;
        let old = match (old, change.slots.or(resources.usual_slots())) {
            (Some(old), _) => old,
            (None, None) => return Err(view::no_such_queue(name, &queues).into()),
            (None, _) if queues.len() >= MAX_QUEUES => {
                let message = format!("a home has at most {MAX_QUEUES} queues; `zzz queue rm NAME` removes one");
                return Err(FaultKind::Refused.with(message).into());
            }
            (None, Some(slots)) => Settings::with_slots(slots),
        };
        let bounds = Bounds {
            max_load: change.max_load.or(old.bounds.max_load),
            max_pressure: change.max_pressure.unwrap_or(old.bounds.max_pressure),
            min_free_memory: change.min_free_memory.or(old.bounds.min_free_memory),
            when_busy: change.when_busy.unwrap_or(old.bounds.when_busy),
        };
        let (slots, paused) = (change.slots.unwrap_or(old.slots), change.paused.unwrap_or(old.paused));
        let limit = change.limit.or(old.limit).filter(|&limit| limit > 0);
        let new = Settings { slots, limit, paused, bounds: bounds.without_zeros(), resources };
        let outcome = new.to_string();
        self.ledger.set_queue(name, new)?;
        Ok(self.trace(
            None,
            Note::new("queue", format!("asked to set queue {name}")),
            vec![Note::new("set", outcome)],
        )?)
    }

    fn set_share(&mut self, name: &Name, node: &Name, change: QueueChange) -> Result<()> {
        // A ledger that has been moved back into a home still has its nodes' shares.
        let known = self.ledger.nodes()?.into_iter().find(|(known, _)| known.name == *node);
        let (node, _) = known.map_or_else(|| view::nodes::find(&*self.ledger, self.here(), node), Ok)?;
        let queue = view::queue(&*self.ledger, name)?;
        let rest = QueueChange { node: None, slots: None, resources: Units::default(), ..change.clone() };
        if rest != QueueChange::default() {
            return Err(FaultKind::Invalid.with("only slots and resources can be set for one node").into());
        }
        let resources = amended(queue.resources_on(node.id).clone(), &change)?;
        let usual = resources.usual_slots().filter(|_| !queue.shares.contains_key(&node.id));
        let slots = change.slots.or(usual).unwrap_or(queue.slots_on(node.id));
        let share = (change.slots.is_some() || !change.resources.0.is_empty()).then_some(Share { slots, resources });
        let outcome = match &share {
            Some(share) if share.resources.0.is_empty() => format!("it has {} there", counted(slots, "slot")),
            Some(share) => format!("it has {} and {} there", counted(slots, "slot"), share.resources),
            None => "it is there as it is elsewhere".into(),
        };
        self.ledger.set_share(name, node.id, share)?;
        let event = Note::new("queue", format!("asked to set queue {name} for node {}", node.name));
        Ok(self.trace(None, event, vec![Note::new("set", outcome)])?)
    }

    pub(super) fn remove_queue(&mut self, name: &Name) -> Result<()> {
        let queue = view::queue(&*self.ledger, name)?;
        let held = queue.tally.of(&Stage::ALL);
        if let Some(source) = queue.source {
            return Err(FaultKind::Refused
                .with(format!("the queue {name} is declared in {}; take it out there", source.name))
                .into());
        } else if Queue::built_in().iter().any(|queue| queue.name == *name) {
            return Err(FaultKind::Refused.with(format!("the queue {name} is built in, and stays")).into());
        } else if held > 0 {
            let message =
                format!("the queue {name} holds {}; `zzz rm --queue {name}` empties it", counted(held, "job"));
            return Err(FaultKind::Refused.with(message).into());
        }
        self.ledger.remove_queue(name)?;
        let event = Note::new("queue", format!("asked to remove queue {name}"));
        Ok(self.trace(None, event, vec![Note::new("remove", "remove it")])?)
    }

    /// What it takes for the sources that are `replaced` to have just the `declared` queues, or why they cannot.
    pub(super) fn plan_queues(
        &self,
        declared: &[(Source, Name, Settings)],
        is_replaced: impl Fn(&Source) -> bool,
    ) -> ledger::Result<Result<Vec<Step>, String>> {
        let mut queues: BTreeMap<_, _> =
            self.ledger.queues()?.into_iter().map(|queue| (queue.name.clone(), queue)).collect();
        let (mut steps, mut owners) = (Vec::new(), BTreeMap::new());
        for (source, name, settings) in declared {
            let was = queues.remove(name);
            let other = was.as_ref().and_then(|was| was.source.as_ref()).filter(|owner| !is_replaced(owner));
            if let Some(owner) = owners.insert(name, source).or(other) {
                return Ok(Err(owner.objection(name)));
            }
            let settings = Settings { paused: was.as_ref().is_some_and(|was| was.settings.paused), ..settings.clone() };
            let verb = was.map_or(Some(Verb::Add), |was| (was.settings != settings).then_some(Verb::Change));
            steps.push(Step { name: name.clone(), verb, becomes: Some((settings, Some(source.clone()))) });
        }
        if declared.len() + queues.len() > MAX_QUEUES {
            return Ok(Err(format!("a home has at most {MAX_QUEUES} queues")));
        }
        for Queue { name, settings, tally, .. } in
            queues.into_values().filter(|it| it.source.as_ref().is_some_and(&is_replaced))
        {
            let (verb, kept) = match Queue::built_in().into_iter().find(|queue| queue.name == name) {
                Some(built_in) => (Verb::Change, Some(Settings { paused: settings.paused, ..built_in.settings })),
                None if tally.of(&Stage::ALL) > 0 => (Verb::Release, Some(settings)),
                None => (Verb::Remove, None),
            };
            steps.push(Step { name, verb: Some(verb), becomes: kept.map(|settings| (settings, None)) });
        }
        Ok(Ok(steps))
    }

    pub(super) fn change_queues(&mut self, steps: Vec<Step>) -> ledger::Result<()> {
        for Step { name, verb, becomes } in steps {
            match becomes {
                None => self.ledger.remove_queue(&name)?,
                Some((settings, source)) => {
                    self.ledger.set_queue(&name, settings)?;
                    self.ledger.set_queue_source(&name, source)?;
                }
            }
            if let Some(verb) = verb {
                let event = Note::new("queue", format!("the declaration of queue {name} has changed"));
                self.trace(None, event, vec![Note::new(verb.word(), format!("{verb} it"))])?;
            }
        }
        Ok(())
    }
}

fn amended(mut resources: Units, change: &QueueChange) -> Result<Units> {
    resources.0.extend(change.resources.0.clone());
    resources.0.retain(|_, values| !values.is_empty());
    resources.check().map_err(|why| FaultKind::Invalid.with(why))?;
    Ok(resources)
}

/// What applying declarations does to one queue.
pub struct Step {
    name: Name,
    verb: Option<Verb>,
    becomes: Option<(Settings, Option<Source>)>,
}

impl Step {
    /// If it is about this queue: its settings afterwards, if it is still there.
    pub fn leaves(&self, queue: &Name) -> Option<Option<&Settings>> {
        (self.name == *queue).then(|| self.becomes.as_ref().map(|(settings, _)| settings))
    }

    pub fn difference(&self) -> Option<Difference> {
        Some(Difference { action: self.verb?, kind: Kind::Queue, name: self.name.clone() })
    }
}
