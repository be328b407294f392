//! Handlers that lead back to each other.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zzz_core::definition::{Definition, Handler};
use zzz_core::language::parse;

/// For each definition, its command and its two handlers.
type Machine = Vec<(u8, [Option<usize>; 2])>;

fn any_machine() -> impl Strategy<Value = Machine> {
    let next = |size| prop::option::weighted(0.8, 0..size);
    (1..10_usize).prop_flat_map(move |size| prop::collection::vec((0..3_u8, [next(size), next(size)]), size))
}

fn job(source: &str) -> Definition {
    parse(source.as_bytes(), Path::new("/")).unwrap().remove(0)
}

fn defines(machine: &Machine, prefix: &str) -> Vec<String> {
    let define = |(place, (command, next)): (usize, &(u8, [Option<usize>; 2]))| {
        let [failure, success] = next.map(|to| to.map_or("#f".into(), |to| format!("{prefix}{to}")));
        format!("(define {prefix}{place} (run {command} :on-failure {failure} :on-success {success}))")
    };
    machine.iter().enumerate().map(define).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_hash_depends_on_neither_the_names_nor_the_order_of_definitions(machine in any_machine(), turn: usize) {
        let (first, mut second) = (defines(&machine, "a"), defines(&machine, "other"));
        second.reverse();
        second.rotate_left(turn % machine.len());
        let object = job(&(first.concat() + "(a0)")).to_object();
        prop_assert_eq!(job(&format!("(other0) {}", second.concat())).to_object().hash(), object.hash());
        prop_assert_eq!(job(str::from_utf8(object.bytes()).unwrap()).to_object(), object);
    }

    #[test]
    fn each_stored_handler_leads_where_the_file_says(machine in any_machine(), ends: Vec<bool>) {
        let (mut place, mut now) = (0, job(&(defines(&machine, "a").concat() + "(a0)")));
        for succeeded in ends {
            now = Definition::from_object(&now.to_object()).unwrap();
            prop_assert_eq!(now.command.to_string(), machine[place].0.to_string());
            let handler = now.handler(if succeeded { Handler::OnSuccess } else { Handler::OnFailure });
            let next = machine[place].1[usize::from(succeeded)];
            prop_assert_eq!(handler.is_some(), next.is_some());
            (place, now) = next.zip(handler).unwrap_or((place, now));
        }
    }
}

#[test]
fn sharing_is_never_unfolded() {
    let level = |n| format!("(define d{n} (run {n} :on-failure d{0} :on-success d{0}))", n + 1);
    let source = (0..18).map(level).collect::<String>() + "(define d18 (run 18)) (d0)";
    let object = job(&source).to_object();
    assert_eq!(Definition::from_object(&object).unwrap().with_handlers().len(), 19);
    assert!(object.bytes().len() < 1000);
}

#[test]
fn a_ring_within_the_limit_reads_back_from_each_of_its_jobs() {
    let ring = |size| (0..size).fold("#1#".to_string(), |next, n| format!("(run {n} :on-success {next})"));
    let mut now = job(&format!("#1={}", ring(32)));
    for _ in 0..40 {
        now = Definition::from_object(&now.handler(Handler::OnSuccess).unwrap().to_object()).unwrap();
    }
    let source = format!("#1={}", ring(33));
    let problems = parse(source.as_bytes(), Path::new("/")).unwrap_err();
    assert!(problems.located("f", source.as_bytes()).contains("limit of 32 levels"));
}
