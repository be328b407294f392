//! Shared and circular structure.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zzz_sexp::{ErrorKind, Graph, Sexp, Value, read};

/// For each node, a colour and where it leads.
type Nodes = Vec<(u8, Vec<usize>)>;

fn any_nodes() -> impl Strategy<Value = Nodes> {
    (1..12_usize).prop_flat_map(|size| prop::collection::vec((0..2_u8, prop::collection::vec(0..size, 0..3)), size))
}

fn graph(nodes: &Nodes) -> Graph {
    let node = |(colour, edges): &(u8, Vec<usize>)| {
        Sexp::list([Sexp::word(colour)].into_iter().chain(edges.iter().map(|&to| Value::Reference(to).into())))
    };
    Graph(nodes.iter().map(node).collect())
}

fn canonical(nodes: &Nodes) -> String {
    graph(nodes).minimal().to_sexp().unwrap().to_string()
}

/// By walking the two side by side, which shares no code with `Graph::minimal`.
fn unfold_alike(left: &Nodes, right: &Nodes) -> bool {
    let (mut seen, mut unseen) = (std::collections::HashSet::new(), vec![(0, 0)]);
    while let Some((a, b)) = unseen.pop() {
        if (left[a].0, left[a].1.len()) != (right[b].0, right[b].1.len()) {
            return false;
        } else if seen.insert((a, b)) {
            unseen.extend(left[a].1.iter().copied().zip(right[b].1.iter().copied()));
        }
    }
    true
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_printed_graph_reads_back(nodes in any_nodes()) {
        let sexp = graph(&nodes).to_sexp().unwrap();
        for text in [format!("{sexp}"), format!("{sexp:#}")] {
            let (forms, errors) = read(text.as_bytes());
            prop_assert_eq!((&forms, errors), (&vec![sexp.clone()], vec![]));
            prop_assert_eq!(Graph::of(&forms[0]).to_sexp(), Some(sexp.clone()));
        }
    }

    /// The twin has each node twice, in another order, and each edge goes to either copy. Then a colour may change.
    #[test]
    fn graphs_print_alike_just_when_they_unfold_alike(nodes in any_nodes(), mut choices: u64, changed in 0..30_usize) {
        let size = 2 * nodes.len();
        let mut twin = vec![(0, Vec::new()); size];
        for (place, (colour, edges)) in nodes.iter().chain(&nodes).enumerate() {
            let mut either = |to: &usize| {
                choices = choices.rotate_right(1);
                (size - to - nodes.len() * (choices & 1) as usize) % size
            };
            twin[(size - place) % size] = (*colour, edges.iter().map(&mut either).collect());
        }
        prop_assert_eq!(canonical(&twin), canonical(&nodes));
        twin[changed % size].0 ^= 1;
        prop_assert_eq!(canonical(&twin) == canonical(&nodes), unfold_alike(&twin, &nodes));
    }
}

#[test]
fn a_label_comes_once_before_a_value_and_holds_in_its_own_form() {
    let mistake = |source: &str| read(source.as_bytes()).1.first().map(|error| error.kind);
    assert_eq!(mistake("#1=(a #1#) #1=(b #2=c #2#)"), None);
    for source in ["(#1# #1=a)", "#1=(a) (#1#)"] {
        assert_eq!(mistake(source), Some(ErrorKind::UnknownLabel), "{source}");
    }
    for source in ["(#1=a #1=b)", "(a #1=)", "#1=", "#1=#1#", "#1=#2=a"] {
        assert_eq!(mistake(source), Some(ErrorKind::BadLabel), "{source}");
    }
}
