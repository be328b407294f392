//! Merges and divisions of any bytes, in any order.

use std::num::NonZeroUsize;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::id::JobId;
use zzz_core::language::parse;
use zzz_core::merging::{Division, Merger, parts, piece, share_of};

fn text() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop_oneof![3 => Just(b'\n'), 1 => Just(b'\r'), 6 => any::<u8>()], 0..30)
}

fn division() -> impl Strategy<Value = Division> {
    let count = (1..8_usize).prop_filter_map("not zero", NonZeroUsize::new);
    (count, any::<bool>())
        .prop_map(|(count, is_total)| if is_total { Division::Into(count) } else { Division::Lines(count) })
}

fn alone(definition: Definition) -> Merger {
    Merger { definition, members: Vec::new() }
}

fn work(jobs: &[Merger]) -> Vec<u8> {
    jobs.iter().flat_map(|job| share_of(&job.definition)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_lines_stay_the_same_and_in_order(
        stdins in prop::collection::vec(text(), 1..8),
        moves in prop::collection::vec((0..3, any::<Index>(), 2..5_usize, division()), 0..30),
    ) {
        let job = |stdin| alone(Definition { stdin: Some(Bytes(stdin)), ..Definition::default() });
        let mut jobs: Vec<_> = stdins.into_iter().map(job).collect();
        let before = work(&jobs);
        for (kind, at, count, division) in moves {
            let at = at.index(jobs.len());
            let (job, end) = (&jobs[at], (at + count).min(jobs.len()));
            let (end, heirs) = match kind {
                0 => {
                    let mut merger = Merger::like(&job.definition);
                    jobs[at..end].iter().for_each(|job| merger.take(JobId(1), &job.definition));
                    (end, vec![merger])
                }
                1 if !job.members.is_empty() => {
                    let shares = job.shares().ok_or_else(|| TestCaseError::fail("the merge cannot be undone"))?;
                    prop_assert_eq!(shares.len(), job.members.len());
                    (at + 1, shares.into_iter().map(|(_, share)| alone(share)).collect())
                }
                _ => {
                    let pieces = division.pieces(job.definition.stdin.as_deref().unwrap_or_default());
                    (at + 1, pieces.into_iter().map(|stdin| alone(piece(&job.definition, 1, stdin))).collect())
                }
            };
            if !heirs.is_empty() {
                jobs.splice(at..end, heirs);
            }
            prop_assert_eq!(&work(&jobs), &before);
        }
    }

    #[test]
    fn a_division_is_exact_and_even(text in text(), division in division()) {
        let pieces = division.pieces(&text);
        prop_assert_eq!(&pieces.concat(), &text);
        let sizes: Vec<_> = pieces.iter().map(|piece| piece.split_inclusive(|&byte| byte == b'\n').count()).collect();
        match division {
            Division::Lines(each) => prop_assert!(sizes.iter().rev().skip(1).all(|&size| size == each.get())),
            Division::Into(jobs) => {
                prop_assert_eq!(sizes.len(), jobs.get().min(sizes.iter().sum()));
                prop_assert!(sizes.iter().all(|size| size.abs_diff(sizes[0]) <= 1));
            }
        }
    }
}

#[test]
fn each_part_of_a_par_asks_of_a_node_what_the_whole_did() {
    let whole = parse(br#"(par (run "a") (run "b") :require "gpu" :needs 2)"#, "/".as_ref()).unwrap().remove(0);
    let asked: Vec<_> = parts(&whole).unwrap().into_iter().map(|part| (part.requires, part.demands)).collect();
    assert_eq!(asked, vec![(whole.requires, whole.demands); 2]);
}
