//! Checks the declarations of one file against each other: no name is there twice, and nothing waits in vain.

use std::collections::{HashMap, HashSet};

use zzz_sexp::Sexp;

use super::order::{find_cycle, value_of};
use super::{Problem, Problems, head};
use crate::declaration::{Child, Declaration, Declared, MAX_SERVICES, Top};
use crate::name::Name;
use crate::schedule::MAX_SCHEDULES;
use crate::words::{joined, probably_meant};

pub fn check(declarations: &[Declaration], problems: &mut Problems) {
    let (mut queues, mut names, mut services) = (HashSet::new(), HashSet::new(), 0);
    let (mut tops, mut schedules, mut hooks) = (Vec::new(), HashSet::new(), HashSet::new());
    for Declaration { form, of } in declarations {
        let (known, name) = match of {
            Declared::Queue { name, .. } => (&mut queues, name),
            Declared::Hook(hook) => (&mut hooks, &hook.name),
            Declared::Schedule(_) if schedules.len() == MAX_SCHEDULES => {
                return problems.add(Problem::at(form, format!("this is over the limit of {MAX_SCHEDULES} schedules")));
            }
            Declared::Schedule(schedule) => (&mut schedules, &schedule.name),
            Declared::Unit(top) => {
                tops.push((form, top));
                services += claim_names(form, top, &mut names, problems);
                if services > MAX_SERVICES {
                    return problems
                        .add(Problem::at(form, format!("this is over the limit of {MAX_SERVICES} services")));
                }
                continue;
            }
        };
        if !known.insert(name) {
            problems.add(twice(name, form));
        }
    }
    check_start_order(&tops, &names, problems);
}

fn twice(name: &Name, place: &Sexp) -> Problem {
    Problem::at(place, format!("the name {name} is declared twice"))
}

/// Adds all that are in a unit to `names`, and says how many services it counts as.
fn claim_names(form: &Sexp, top: &Top, names: &mut HashSet<Name>, problems: &mut Problems) -> usize {
    let mut services = 0;
    for child in top.child.with_descendants() {
        let instances = child.names();
        services += instances.len();
        let mut all = instances.into_iter().filter(|name| *name != child.name).chain([child.name.clone()]);
        if let Some(name) = all.find(|name| !names.insert(name.clone())) {
            let help = "commands go by a service's name alone, so no other service or supervisor may have it";
            problems.add(twice(&name, place_of(child, form).unwrap_or(form)).help(help));
        }
    }
    services
}

/// The last form that declares it.
fn place_of<'a>(child: &Child, form: &'a Sexp) -> Option<&'a Sexp> {
    let items = form.as_list().filter(|_| matches!(head(form).as_str(), "service" | "supervisor"))?;
    let own = items.get(1).filter(|name| super::form::word(name) == Ok(&child.name));
    items.iter().rev().find_map(|item| place_of(child, item)).or(own)
}

fn check_start_order(tops: &[(&Sexp, &Top)], names: &HashSet<Name>, problems: &mut Problems) {
    let places: HashMap<_, _> = tops.iter().enumerate().map(|(place, (_, top))| (&top.child.name, place)).collect();
    let mut needs = vec![Vec::new(); tops.len()];
    for (&(form, top), needs) in tops.iter().zip(&mut needs) {
        for name in &top.start_after {
            if let Some(&place) = places.get(name) {
                needs.push(place);
            } else if !problems.is_full() {
                let help = match probably_meant(name, places.keys().map(|name| &***name)) {
                    _ if names.contains(name) => "name the declaration at the top level that it is part of".into(),
                    Some(meant) => format!("did you mean {meant:?}?"),
                    None => "`start-after` takes names from the top level of the same file".into(),
                };
                problems.add(
                    Problem::at(value_of("start-after", form), format!("unknown neighbour {:?}", &**name)).help(help),
                );
            }
        }
    }
    if let Some(cycle) = find_cycle(&needs) {
        let names = joined(cycle.iter().chain(&cycle[..1]).map(|&place| &tops[place].1.child.name), " → ");
        let problem = Problem::at(
            value_of("start-after", tops[cycle[0]].0),
            format!("these wait for each other in a cycle: {names:.300}"),
        );
        problems.add(problem.help("take out one `:start-after`"));
    }
}
