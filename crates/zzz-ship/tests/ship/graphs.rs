//! Random definitions, with shared and circular structure, and random files, against models that are wrong both ways.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::object::Hash;
use zzz_sexp::{Graph, Sexp, Value};
use zzz_ship::object::{InMemory, Sink};
use zzz_ship::parcel::Parcel;
use zzz_ship::protocol::recipient::{self, Event, Recipient};
use zzz_ship::protocol::sender::{Action, Sender};
use zzz_ship::protocol::{Offer, Request, Verdict};
use zzz_ship::{code, folder, walk};

use crate::{noise, pack, unpack};

fn graph() -> impl Strategy<Value = Sexp> {
    let nodes = (1..7_usize).prop_flat_map(|count| {
        let atom = prop_oneof![
            3 => (0..count).prop_map(|node| Value::Reference(node).into()),
            2 => "(@|@@|:)?[a-c0-2][.*0-1]{0,2}".prop_map(Sexp::word),
            1 => prop::collection::vec(any::<u8>(), 0..8).prop_map(Sexp::string),
            2 => (0..3_u64, 150..260_usize).prop_map(|(seed, length)| Sexp::string(noise(seed, length))),
        ];
        let value = atom.prop_recursive(3, 20, 6, |inner| prop::collection::vec(inner, 0..6).prop_map(Sexp::list));
        prop::collection::vec(prop::collection::vec(value, 0..8).prop_map(Sexp::list), count)
    });
    // As a job is stored: no two of its labelled values unfold alike.
    nodes.prop_filter_map("too deep", |nodes| Graph(nodes).minimal().to_sexp())
}

/// Gives what was written: first unasked, and then on request.
fn ship(root: Hash, here: &mut InMemory, model: &HashSet<Hash>, there: &mut InMemory) -> [Vec<Hash>; 2] {
    let offer = Offer { waybill: Waybill(1), parcel: root, from: String::new() };
    let (mut sender, mut actions) = Sender::offer(offer, walk::closure(here, root).unwrap(), |it| model.contains(&it));
    let (mut recipient, mut written, mut round) = (Recipient::default(), [Vec::new(), Vec::new()], 0);
    loop {
        let mut requests = Vec::new();
        for action in std::mem::take(&mut actions) {
            match action {
                Action::Say(request) => requests.push(request),
                Action::Write(items) => {
                    written[round].extend(items.iter().map(|item| item.hash));
                    requests.extend(items.iter().map(|it| Request::Object(it.hash, here[&it.hash].bytes().into())));
                }
                Action::Assume(_) => {}
                Action::Conclude(verdict) => {
                    assert!(matches!(verdict, Verdict::Landed { .. }));
                    return written;
                }
            }
        }
        round = 1;
        for request in requests {
            let mut next = Some(Event::Heard(request));
            while let Some(action) = next.take().and_then(|event| recipient.step(event, there).unwrap()) {
                match action {
                    recipient::Action::Keep(object) => _ = there.keep(&object),
                    recipient::Action::Look(_) => next = Some(Event::Stands(None, Vec::new())),
                    recipient::Action::Land(_) => {
                        next = Some(Event::Stands(Some(Settlement::Landed(JobId(1))), Vec::new()));
                    }
                    recipient::Action::Say(reply) => actions = sender.hear(reply).unwrap(),
                    other => panic!("{other:?}"),
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_arrives_is_what_was_sent(
        form in graph(),
        files in prop::collection::vec((0..3_u64, prop_oneof![4 => 0..100_usize, 1 => 0..600_000_usize]), 0..4),
        (believed, had, seed) in (0.0..1.2, 0.0..1.2, any::<u64>()),
    ) {
        let (here, mut dice) = (&mut InMemory::new(), fastrand::Rng::with_seed(seed));
        let entry = |(name, &(seed, length)): (u8, _)| {
            folder::Entry { name: name.to_string().into(), mode: 0o644, hash: pack(&noise(seed, length), here) }
        };
        let entries: Vec<_> = (0..).zip(&files).map(entry).collect();
        let progress = here.keep(&folder::to_object(&entries).unwrap()).ok();
        let parcel = Parcel { definition: code::pack(&form, here).unwrap(), attachments: None, progress, environment: None };
        let root = here.keep(&parcel.to_object().unwrap()).unwrap();
        let all: Vec<_> = walk::closure(here, root).unwrap().into_iter().map(|item| item.hash).collect();
        let mut some = |share: f64| all.iter().copied().filter(|_| dice.f64() < share).collect::<HashSet<_>>();
        let (model, had) = (some(believed), some(had));
        let there = &mut had.iter().map(|hash| (*hash, here[hash].clone())).collect::<InMemory>();

        let [unasked, asked] = ship(root, here, &model, there);

        let arrived = Parcel::read(there, root).unwrap();
        prop_assert_eq!(code::unpack(there, arrived.definition).unwrap().to_string(), form.to_string());
        let entries = folder::entries(there, arrived.progress.unwrap()).unwrap();
        let contents: Vec<_> = entries.iter().map(|entry| unpack(entry.hash, there).unwrap()).collect();
        prop_assert!(contents == files.iter().map(|&(seed, length)| noise(seed, length)).collect::<Vec<_>>());
        prop_assert!(unasked.iter().all(|hash| !model.contains(hash)));
        prop_assert!(asked.iter().all(|hash| !had.contains(hash) && !unasked.contains(hash)));
        prop_assert_eq!(asked.len(), asked.iter().collect::<HashSet<_>>().len());
    }
}
