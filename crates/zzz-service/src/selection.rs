//! Which services a request is about.

use std::collections::{HashMap, HashSet};

use zzz_core::words::probably_meant;

use crate::plan::Member;
use crate::services::Services;
use crate::unit::Unit;

#[derive(Clone, Copy)]
pub struct Selected<'a> {
    pub unit: &'a Unit,
    pub member: &'a Member,
    /// And not just under something that is.
    pub is_named: bool,
}

/// The members that a word may stand for, by their places among all.
#[derive(Default)]
struct Meaning {
    named: Vec<usize>,
    labelled: Vec<usize>,
}

impl Services {
    /// Those named, each with all that is under it, in the order in which they are declared. A name is that of a
    /// service, an instance or a supervisor, or else a label. No name at all means everything.
    pub fn select(&self, names: &[String]) -> Result<Vec<Selected<'_>>, String> {
        let units = self.in_order().into_iter().filter(|unit| !unit.record.is_leaving);
        let mut all: Vec<_> = units
            .flat_map(|unit| unit.plan.members.iter().map(move |member| Selected { unit, member, is_named: false }))
            .collect();
        if names.is_empty() {
            return Ok(all);
        }
        let mut meanings: HashMap<_, _> = names.iter().map(|name| (name.as_str(), Meaning::default())).collect();
        for (index, &Selected { member, .. }) in all.iter().enumerate() {
            for name in [&*member.name, &member.child.name, member.place()] {
                if let Some(meaning) = meanings.get_mut(name) {
                    meaning.named.push(index);
                }
            }
            for label in member.service().into_iter().flat_map(|service| &service.labels) {
                if let Some(meaning) = meanings.get_mut(&**label) {
                    meaning.labelled.push(index);
                }
            }
        }
        for name in names {
            let Meaning { named, labelled } = &meanings[name.as_str()];
            let Some(found) = [named, labelled].into_iter().find(|found| !found.is_empty()) else {
                let meant = probably_meant(name, all.iter().map(|it| &*it.member.child.name));
                let meant = meant.map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default();
                return Err(format!("there is no service named {name}{meant}; `zzz tree` lists them"));
            };
            found.iter().for_each(|&index| all[index].is_named = true);
        }
        let mut chosen = HashSet::new();
        all.retain(|it| {
            (it.is_named || it.member.parent.as_ref().is_some_and(|parent| chosen.contains(parent)))
                && chosen.insert(&it.member.name)
        });
        Ok(all)
    }
}
