//! Handlers may lead to each other in a cycle, so a job holds them in a table, and they print as a graph.

use std::collections::{BTreeSet, HashMap};

use zzz_sexp::{Graph, MAX_DEPTH, Sexp, Value};

use super::job::write;
use crate::definition::Definition;

/// Of handlers within each other. The rest of the reader's limit is for the last one's steps and options.
pub const MAX_NESTING: usize = MAX_DEPTH / 2;

/// The same for any two definitions that unfold alike.
pub fn canonical(root: &Definition) -> Sexp {
    match root.handlers.is_empty() {
        true => write(root),
        // `is_printable` has been asked of every definition that has been read.
        false => graph(root).to_sexp().unwrap_or_else(|| Sexp::list([])),
    }
}

/// Whether it, and each handler as a job of its own, prints within the reader's limit. Which way round a cycle is
/// entered decides how deep it prints, so all that can reach one are counted as if they stood in a row.
pub fn is_printable(root: &Definition) -> bool {
    if root.handlers.is_empty() {
        return true;
    }
    let nodes: Vec<_> = graph(root).0.iter().map(|node| (levels(node).unwrap_or(1), node.references())).collect();
    let handlers: BTreeSet<_> = nodes.iter().flat_map(|(_, edges)| edges).copied().collect();
    let mut heights: Vec<Option<usize>> = vec![None; nodes.len()];
    for _ in 0..MAX_NESTING.min(nodes.len()) {
        for &node in handlers.iter().rev() {
            let (own, edges) = &nodes[node];
            heights[node] = edges.iter().try_fold(*own, |most, &to| Some(most.max(heights[to]? + own)));
        }
    }
    let cyclic: usize = handlers.iter().filter(|&&node| heights[node].is_none()).map(|&node| nodes[node].0).sum();
    nodes[0].0 - 1 + cyclic + heights.into_iter().flatten().max().unwrap_or(0) <= MAX_NESTING
}

/// How deep among its steps the deepest handler stands, if it has any.
fn levels(sexp: &Sexp) -> Option<usize> {
    match &sexp.value {
        Value::Reference(_) => Some(0),
        Value::List(items) => items.iter().filter_map(levels).max().map(|inner| inner + 1),
        _ => None,
    }
}

fn graph(root: &Definition) -> Graph {
    let (mut nodes, mut places, mut order) = (Vec::new(), HashMap::new(), vec![root]);
    while let Some(next) = order.get(nodes.len()).copied() {
        nodes.push(write(next).renumbered(&mut |index| {
            *places.entry(index).or_insert_with(|| {
                order.push(&root.handlers[index]);
                order.len() - 1
            })
        }));
    }
    Graph(nodes).minimal()
}
