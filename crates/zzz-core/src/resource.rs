//! Named resources: what a queue has, what a job needs, and the choice of the units that it gets.
//!
//! No list of free units is stored. They are what is left once the jobs that hold slots have been counted, so a crash
//! has nothing to leave out of step.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::name::Tag;
use crate::words::{counted, joined};

pub const MAX_RESOURCES: usize = 16;
/// Of one resource.
pub(crate) const MAX_UNITS: usize = 1000;

/// Values by the variable that they are handed out in. In a queue's, one that stands twice can go to two jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Units(pub BTreeMap<Tag, Vec<Tag>>);

impl Units {
    /// Whether a queue can have them.
    pub fn check(&self) -> Result<(), String> {
        if self.0.len() > MAX_RESOURCES {
            return Err(format!("a queue has at most {MAX_RESOURCES} resources"));
        }
        for (name, values) in &self.0 {
            let is_variable = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            if !is_variable || name.starts_with(|c: char| c.is_ascii_digit()) || name.starts_with("ZZZ") {
                return Err(format!(
                    "{name} cannot name a resource: it is a variable, such as CUDA_VISIBLE_DEVICES, and none of zzz's own"
                ));
            } else if !(1..=MAX_UNITS).contains(&values.len()) {
                return Err(format!("the resource {name} must have from 1 to {MAX_UNITS} units"));
            } else if let Some(value) = values.iter().find(|value| value.contains(',')) {
                return Err(format!(
                    "the unit {:?} holds a comma, which is what a job's units are joined with",
                    &**value
                ));
            }
        }
        Ok(())
    }

    /// Enough slots to use them all, one of each to a job.
    pub fn usual_slots(&self) -> Option<u32> {
        self.0.values().map(|values| values.len() as u32).max()
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(name, values)| (&**name, joined(values, ",")))
    }

    /// Its variables are still set, but to nothing.
    pub fn give_up(&mut self) {
        self.0.values_mut().for_each(Vec::clear);
    }

    /// Why a job with these demands could not start even in an empty queue, if it could not.
    pub fn misfit(&self, demands: &[Demand]) -> Option<String> {
        for Demand { resource, .. } in demands.iter().filter(|demand| demand.count > 0) {
            match resource {
                _ if self.0.is_empty() => return Some("that has no resources".into()),
                Some(name) if !self.0.contains_key(name) => {
                    return Some(format!("that has no {name}, only {}", joined(self.0.keys(), " and ")));
                }
                _ => {}
            }
        }
        self.0.iter().find_map(|(name, values)| {
            let (wanted, different) = (wanted(demands, name), values.iter().collect::<HashSet<_>>().len());
            let has = counted(different as u64, if different < values.len() { "different unit" } else { "unit" });
            (wanted > different).then(|| format!("it needs {wanted} of {name}, and that has {has}"))
        })
    }
}

impl fmt::Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(self.variables().map(|(name, values)| format!("{name}={values}")), " "))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    /// None is each that no other demand names.
    pub resource: Option<Tag>,
    pub count: u32,
}

/// `NAME=N`, `NAME` or `N`.
impl FromStr for Demand {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, count) = match text.split_once('=') {
            Some((name, count)) => (Some(name), count),
            None if text.starts_with(|c: char| c.is_alphabetic() || c == '_') => (Some(text), "1"),
            None => (None, text),
        };
        let count = count.trim().parse().ok().filter(|&count| count as usize <= MAX_UNITS);
        let count = count.ok_or_else(|| format!("{text:?} is not NAME, NAME=N or N, with N from 0 to {MAX_UNITS}"))?;
        Ok(Self { resource: name.map(|name| name.trim().parse()).transpose()?, count })
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource.iter().try_for_each(|name| write!(f, "{name}="))?;
        self.count.fmt(f)
    }
}

/// A job that says nothing needs one of each.
fn wanted(demands: &[Demand], name: &Tag) -> usize {
    let of = |resource| demands.iter().rfind(|demand| demand.resource.as_ref() == resource);
    of(Some(name)).or(of(None)).map_or(demands.is_empty().into(), |demand| demand.count as usize)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub resource: Tag,
    pub wanted: usize,
    pub free: usize,
}

/// A queue's units, with how many more jobs each value can go to.
pub struct Pool(BTreeMap<Tag, Vec<(Tag, u32)>>);

impl Pool {
    pub fn new(all: &Units) -> Self {
        let count = |values: &[Tag]| {
            let mut room = BTreeMap::new();
            values.iter().for_each(|value| *room.entry(value).or_insert(0) += 1);
            values.iter().filter_map(|value| Some((value.clone(), room.remove(value)?))).collect()
        };
        Self(all.0.iter().map(|(name, values)| (name.clone(), count(values))).collect())
    }

    /// The queue may have lost some of them since they were handed out.
    pub fn subtract(&mut self, held: &Units) {
        for (name, values) in &held.0 {
            for (_, room) in self.0.get_mut(name).into_iter().flatten().filter(|(value, _)| values.contains(value)) {
                *room = room.saturating_sub(1);
            }
        }
    }

    /// All or none. A job's values of one resource differ, and are those with the most room.
    pub fn take(&mut self, demands: &[Demand]) -> Result<Units, Shortage> {
        let mut units = Units::default();
        for (name, values) in &self.0 {
            let (wanted, mut free) =
                (wanted(demands, name), Vec::from_iter(values.iter().filter(|(_, room)| *room > 0)));
            if free.len() < wanted {
                return Err(Shortage { resource: name.clone(), wanted, free: free.len() });
            }
            free.sort_by_key(|(_, room)| std::cmp::Reverse(*room));
            units.0.insert(name.clone(), free[..wanted].iter().map(|(value, _)| value.clone()).collect());
        }
        self.subtract(&units);
        Ok(units)
    }
}
