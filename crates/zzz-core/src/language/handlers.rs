//! Handlers may lead to each other in a cycle, so a job holds them in a table, and they print as a graph.

use std::collections::{BTreeSet, HashMap};

use zzz_sexp::{Graph, MAX_DEPTH, Sexp};

use super::job::write;
use crate::definition::Definition;

/// Of handlers within each other. The rest of the reader's limit is for options, and for a declaration around it all.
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
    if root.handlers.len() <= MAX_NESTING {
        return true;
    }
    let edges: Vec<_> = graph(root).0.iter().map(Sexp::references).collect();
    let handlers: BTreeSet<_> = edges.iter().flatten().copied().collect();
    let mut heights: Vec<Option<usize>> = vec![None; edges.len()];
    for _ in 0..MAX_NESTING {
        for &node in handlers.iter().rev() {
            heights[node] = edges[node].iter().try_fold(1, |most, &to| Some(most.max(heights[to]? + 1)));
        }
    }
    let cyclic = handlers.iter().filter(|&&node| heights[node].is_none()).count();
    cyclic + heights.into_iter().flatten().max().unwrap_or(0) <= MAX_NESTING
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
