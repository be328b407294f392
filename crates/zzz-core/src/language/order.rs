//! Checks the jobs of one file against each other: every `:after` name is there, no job waits for itself, and no
//! two share a key.

use std::collections::{HashMap, HashSet};

use zzz_sexp::{MAX_VALUES, Sexp};

use super::options::MAX_DEPENDENCIES;
use super::{Problem, Problems};
use crate::definition::{Definition, Dependency};
use crate::name::Name;
use crate::words::{joined, probably_meant};

pub fn check(jobs: &[(&Sexp, Definition)], problems: &mut Problems) {
    let mut named: HashMap<&Name, Vec<usize>> = HashMap::new();
    let mut keys = HashSet::new();
    for (index, (form, job)) in jobs.iter().enumerate() {
        if let Some(key) = job.key.as_ref().filter(|&key| !keys.insert(key)) {
            problems.add(Problem::at(value_of("key", form), format!("an earlier job has the key {key} too")));
        }
        if let Some(name) = &job.name {
            named.entry(name).or_default().push(index);
        }
    }
    let mut needs = vec![Vec::new(); jobs.len()];
    let mut total = 0;
    for ((form, job), needs) in jobs.iter().zip(&mut needs) {
        for dependency in &job.after {
            let Dependency::Named(name) = dependency else { continue };
            match named.get(name) {
                Some(_) if needs.len() > MAX_DEPENDENCIES => {}
                Some(indexes) => needs.extend(indexes),
                None if problems.is_full() => return,
                None => problems.add(unknown(form, name, named.keys().map(|name| &***name))),
            }
        }
        let count = needs.len() + job.dependency_ids().count();
        total += count;
        if count > MAX_DEPENDENCIES || total > MAX_VALUES {
            let limits = format!("{MAX_DEPENDENCIES} for a job and {MAX_VALUES} for a file");
            return problems
                .add(Problem::at(value_of("after", form), format!("too many dependencies: the limits are {limits}")));
        }
    }
    if let Some(cycle) = find_cycle(&needs) {
        let names = cycle.iter().chain(&cycle[..1]).filter_map(|&index| jobs[index].1.name.as_ref());
        let message = format!("these jobs wait for each other in a cycle: {:.300}", joined(names, " → "));
        problems.add(Problem::at(value_of("after", jobs[cycle[0]].0), message).help("take out one `:after`"));
    }
}

fn unknown<'a>(form: &Sexp, name: &Name, names: impl Iterator<Item = &'a str>) -> Problem {
    let help = match probably_meant(name, names) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => "`after` takes ids, or the names of jobs in the same file".into(),
    };
    Problem::at(value_of("after", form), format!("unknown dependency {:?}", &**name)).help(help)
}

pub fn value_of<'a>(option: &str, form: &'a Sexp) -> &'a Sexp {
    let is_it = |pair: &&[Sexp]| pair[0].as_keyword().is_some_and(|name| name.eq_ignore_ascii_case(option));
    form.as_list().unwrap_or_default().windows(2).find(is_it).map_or(form, |pair| &pair[1])
}

/// Depth first, on a stack of its own, since a chain can be as long as the file.
pub fn find_cycle(needs: &[Vec<usize>]) -> Option<Vec<usize>> {
    #[derive(Clone, Copy)]
    enum Visit {
        Not,
        OnPath(usize),
        Done,
    }
    let mut visits = vec![Visit::Not; needs.len()];
    let roots: Vec<_> = (0..needs.len()).collect();
    let mut path = Vec::new();
    let mut choices = vec![roots.iter()];
    while let Some(remaining) = choices.last_mut() {
        match remaining.next().map(|&next| (next, visits[next])) {
            Some((_, Visit::OnPath(depth))) => return Some(path.split_off(depth)),
            Some((_, Visit::Done)) => {}
            Some((next, Visit::Not)) => {
                visits[next] = Visit::OnPath(path.len());
                path.push(next);
                choices.push(needs[next].iter());
            }
            None => {
                choices.pop();
                if let Some(left) = path.pop() {
                    visits[left] = Visit::Done;
                }
            }
        }
    }
    None
}
