//! Shared and circular structure. A value with labels is only a spelling of a graph, so no walk over one can loop.

use std::collections::HashMap;

use crate::read::MAX_DEPTH;
use crate::value::{Sexp, Value};

/// A graph that takes more rounds than this to tell its nodes apart has a path too long to print.
const MOST_ROUNDS: usize = 2 * MAX_DEPTH;

/// Values with no labels, in which `#n#` stands for the nth of them. The first is the root.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph(pub Vec<Sexp>);

impl Sexp {
    /// This value and all that are written in it, each before its own.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match &self.value {
            Value::List(items) => items.iter().for_each(|item| item.walk(visit)),
            Value::Label(_, inner) => inner.walk(visit),
            _ => {}
        }
    }

    /// The number of each `#n#` in it, in the order written.
    pub fn references(&self) -> Vec<usize> {
        let mut found = Vec::new();
        self.walk(&mut |sexp| {
            found.extend(if let Value::Reference(number) = sexp.value { Some(number) } else { None });
        });
        found
    }

    pub fn has_labels(&self) -> bool {
        let mut has = false;
        self.walk(&mut |sexp| has |= matches!(sexp.value, Value::Label(..)));
        has
    }

    /// With `number` applied to each `#n#`. For a node of a [`Graph`]: it does not look under a label.
    pub fn renumbered(&self, number: &mut impl FnMut(usize) -> usize) -> Self {
        let value = match &self.value {
            Value::List(items) => Value::List(items.iter().map(|item| item.renumbered(number)).collect()),
            Value::Reference(old) => Value::Reference(number(*old)),
            other => other.clone(),
        };
        Self { value, span: self.span }
    }
}

impl Graph {
    /// For a value that the reader has given, in which every reference comes after its label.
    pub fn of(sexp: &Sexp) -> Self {
        let (mut graph, mut places) = (Self(vec![Sexp::list([])]), HashMap::new());
        let root = match &sexp.value {
            Value::Label(label, inner) => places.insert(*label, 0).map_or(&**inner, |_| sexp),
            _ => sexp,
        };
        graph.0[0] = graph.flatten(root, &mut places);
        graph
    }

    fn flatten(&mut self, sexp: &Sexp, places: &mut HashMap<usize, usize>) -> Sexp {
        let value = match &sexp.value {
            Value::List(items) => Value::List(items.iter().map(|item| self.flatten(item, places)).collect()),
            Value::Reference(label) => Value::Reference(places.get(label).copied().unwrap_or(0)),
            Value::Label(label, inner) => {
                let place = self.0.len();
                places.insert(*label, place);
                self.0.push(Sexp::list([]));
                self.0[place] = self.flatten(inner, places);
                Value::Reference(place)
            }
            other => other.clone(),
        };
        Sexp { value, span: sexp.span }
    }

    /// Merges the nodes that unfold alike. Two graphs that unfold alike then print alike.
    pub fn minimal(self) -> Self {
        let edges: Vec<_> = self.0.iter().map(Sexp::references).collect();
        let mut classes = classify(self.0.iter().map(|node| node.renumbered(&mut |_| 0).to_string()));
        for _ in 0..MOST_ROUNDS {
            let mark =
                |(own, edges): (&usize, &Vec<usize>)| (*own, edges.iter().map(|&to| classes[to]).collect::<Vec<_>>());
            let finer = classify(classes.iter().zip(&edges).map(mark));
            if finer == classes {
                let mut nodes = Vec::new();
                for (node, &class) in self.0.iter().zip(&classes) {
                    nodes.extend((class == nodes.len()).then(|| node.renumbered(&mut |to| classes[to])));
                }
                return Self(nodes);
            }
            classes = finer;
        }
        self
    }

    /// With a label for each node that is reached twice, numbered as they come. None if it would nest too deep to read.
    pub fn to_sexp(&self) -> Option<Sexp> {
        let (mut arrivals, mut unseen) = (vec![0_usize; self.0.len()], vec![0]);
        while let Some(node) = unseen.pop() {
            arrivals[node] += 1;
            unseen.extend(if arrivals[node] == 1 { self.0[node].references() } else { Vec::new() });
        }
        self.spell(&Value::Reference(0).into(), &arrivals, &mut HashMap::new(), 0)
    }

    fn spell(&self, sexp: &Sexp, arrivals: &[usize], labels: &mut HashMap<usize, usize>, depth: usize) -> Option<Sexp> {
        let value = match &sexp.value {
            Value::List(_) if depth == MAX_DEPTH => return None,
            Value::List(items) => Value::List(
                items.iter().map(|item| self.spell(item, arrivals, labels, depth + 1)).collect::<Option<_>>()?,
            ),
            // A node that is only a reference has nothing for a label to stand before.
            &Value::Reference(node) if matches!(self.0[node].value, Value::Reference(_)) => return None,
            &Value::Reference(node) if arrivals[node] == 1 => {
                return self.spell(&self.0[node], arrivals, labels, depth);
            }
            Value::Reference(node) if let Some(&label) = labels.get(node) => Value::Reference(label),
            &Value::Reference(node) => {
                let label = labels.len() + 1;
                labels.insert(node, label);
                let inner = self.spell(&self.0[node], arrivals, labels, depth)?;
                return Some(Sexp { span: inner.span, value: Value::Label(label, Box::new(inner)) });
            }
            other => other.clone(),
        };
        Some(Sexp { value, span: sexp.span })
    }
}

/// A number for each, the same for equal ones, in the order in which they first come.
fn classify<T: std::hash::Hash + Eq>(marks: impl Iterator<Item = T>) -> Vec<usize> {
    let mut known = HashMap::new();
    let number = |mark| {
        let next = known.len();
        *known.entry(mark).or_insert(next)
    };
    marks.map(number).collect()
}
