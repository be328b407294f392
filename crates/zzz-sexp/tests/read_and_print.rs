use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zzz_sexp::{ErrorKind, MAX_BYTES, MAX_DEPTH, MAX_VALUES, Sexp, read};

fn any_sexp() -> impl Strategy<Value = Sexp> {
    let atom = prop_oneof![
        any::<Vec<u8>>().prop_map(Sexp::string),
        any::<String>().prop_map(Sexp::string),
        any::<String>().prop_map(Sexp::word),
        "[-+:#'tf0-9.a]{0,4}".prop_map(Sexp::word),
    ];
    atom.prop_recursive(6, 64, 8, |inner| prop::collection::vec(inner, 0..8).prop_map(Sexp::list))
}

fn assert_spans_read_back(source: &str, sexp: &Sexp) {
    assert_eq!(read(source[sexp.span.range()].as_bytes()), (vec![sexp.clone()], vec![]));
    sexp.as_list().unwrap_or_default().iter().for_each(|item| assert_spans_read_back(source, item));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_printed_reads_back_with_true_spans(sexp in any_sexp()) {
        for text in [format!("{sexp}"), format!("{sexp:#}"), format!("\u{feff}{sexp:#} ; x\n").replace('\n', "\r\n")] {
            let (forms, errors) = read(text.as_bytes());
            prop_assert_eq!((&forms, errors), (&vec![sexp.clone()], vec![]));
            assert_spans_read_back(&text, &forms[0]);
        }
    }

    #[test]
    fn any_text_gives_values_that_print_or_errors_that_point_into_it(text in "[()\"\\\\;#:'“”é \r\nxt0-9a]{0,40}") {
        let (forms, errors) = read(text.as_bytes());
        for error in errors {
            prop_assert!(text.get(error.span.range()).is_some());
        }
        for form in forms {
            prop_assert_eq!(read(form.to_string().as_bytes()), (vec![form], vec![]));
        }
    }
}

fn mistakes(source: impl AsRef<[u8]>) -> Vec<(ErrorKind, usize)> {
    read(source.as_ref()).1.into_iter().map(|error| (error.kind, error.span.range().start)).collect()
}

#[test]
fn every_mistake_is_reported_where_it_is() {
    use ErrorKind::*;
    assert_eq!(
        mistakes(r#"(a "\q") ) (b 'x y' #z) (c"#),
        [(UnknownEscape, 4), (StrayClose, 9), (WrongQuote, 14), (UnknownHash, 20), (UnclosedList, 24)]
    );
    assert_eq!(mistakes("(a \"b)"), [(UnclosedString, 3)]);
    assert_eq!(mistakes(b"(a \xff)"), [(NotUtf8, 3)]);
    assert_eq!(mistakes("# it's a (comment\n(a)"), [(UnknownHash, 0)]);
}

#[test]
fn a_line_break_in_a_string_is_the_same_in_every_editor() {
    assert_eq!(read(b"\"a\r\nb\rc\\r\"").0, [Sexp::string("a\nb\nc\r")]);
}

#[test]
fn limits_hold_from_both_sides() {
    let nested = |depth| "(".repeat(depth) + &")".repeat(depth);
    assert_eq!(mistakes(nested(MAX_DEPTH)), []);
    assert_eq!(mistakes(nested(MAX_DEPTH + 1)), [(ErrorKind::TooDeep, MAX_DEPTH)]);
    assert_eq!(mistakes("a ".repeat(MAX_VALUES)), []);
    assert_eq!(mistakes("a ".repeat(MAX_VALUES + 1))[0].0, ErrorKind::TooManyValues);
    assert_eq!(mistakes(format!("\"{}\"", "a".repeat(MAX_BYTES - 2))), []);
    assert_eq!(mistakes(" ".repeat(MAX_BYTES + 1)), [(ErrorKind::TooLarge, 0)]);
}
