//! The reader, the printer and graphs. The input is the text itself.
#![no_main]

use std::collections::HashSet;

use zzz_fuzz::one_form;
use zzz_sexp::{Graph, MAX_ERRORS, Sexp, Value, read};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let string = Sexp::string(input);
    assert_eq!(one_form(&string.to_string()), string);
    let (forms, errors) = read(input);
    assert!(errors.len() <= MAX_ERRORS);
    let Ok(text) = str::from_utf8(input) else { return assert!(forms.is_empty() && !errors.is_empty()) };
    let word = Sexp::word(text);
    assert_eq!(one_form(&word.to_string()), word);
    errors.iter().for_each(|error| assert!(text.get(error.span.range()).is_some(), "{error:?}"));
    for form in &forms {
        form.walk(&mut |sexp| assert!(text.get(sexp.span.range()).is_some(), "{sexp:?}"));
        if errors.is_empty() {
            assert!(form.has_labels() || one_form(&text[form.span.range()]) == *form);
            assert_eq!(one_form(&format!("{form}")), *form);
            assert_eq!(one_form(&format!("{form:#}")), *form);
            check_graph(Graph::of(form));
        }
    }
});

fn check_graph(graph: Graph) {
    let spelt = graph.to_sexp().expect("what was read is not too deep");
    assert!(unfold_alike(&graph, &Graph::of(&one_form(&spelt.to_string()))));
    let minimal = graph.clone().minimal();
    assert!(unfold_alike(&graph, &minimal));
    assert_eq!(minimal.clone().minimal(), minimal);
}

/// By walking the two side by side, which shares no code with `Graph::minimal`.
fn unfold_alike(left: &Graph, right: &Graph) -> bool {
    let (mut seen, mut unseen) = (HashSet::new(), vec![(&left.0[0], &right.0[0])]);
    while let Some((a, b)) = unseen.pop() {
        match (&a.value, &b.value) {
            _ if !seen.insert((&raw const *a, &raw const *b)) => {}
            (&Value::Reference(node), _) => unseen.push((&left.0[node], b)),
            (_, &Value::Reference(node)) => unseen.push((a, &right.0[node])),
            (Value::List(a), Value::List(b)) if a.len() == b.len() => unseen.extend(a.iter().zip(b)),
            (a, b) if a != b => return false,
            _ => {}
        }
    }
    true
}
