//! Objects of every kind, the link's frames, both halves of a hand-over, and the records of names.
#![no_main]

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::{self, Cursor};
use std::path::Component;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zzz_core::binding::Record;
use zzz_core::handover::{Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::object::Hash;
use zzz_fuzz::objects::Objects;
use zzz_fuzz::{Part, one_form, parts};
use zzz_sexp::{Graph, Sexp};
use zzz_ship::key::Purpose;
use zzz_ship::link::Link;
use zzz_ship::object::{InMemory, Kind, Object};
use zzz_ship::parcel::Parcel;
use zzz_ship::protocol::recipient::{self, Event, Recipient};
use zzz_ship::protocol::sender::{self, Sender};
use zzz_ship::protocol::{Offer, Reply, Request};
use zzz_ship::{blob, code, folder, model, walk};

const SIGNED_RECORD: &[u8] = include_bytes!("../seeds/protocol/record");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parts = parts(input);
    let objects = Objects::of(&parts);
    objects.0.iter().for_each(|object| check_object(object, &mut objects.in_memory()));
    for part in &parts {
        match part.kind {
            "object" => _ = Object::checked(Hash(blake3::hash(part.body).into()), part.body.into()),
            "form"
                if let (forms, errors) = zzz_sexp::read(part.body)
                    && errors.is_empty() =>
            {
                forms.iter().for_each(check_packing);
            }
            "link" => _ = (hear::<Request>(part.body.into()), hear::<Reply>(part.body.into())),
            "record" => check_record(part.body),
            _ => {}
        }
    }
    let link = |kind| {
        let frames = parts.iter().filter(|part| part.kind == kind).flat_map(|part| objects.frame(part.body));
        b"zzz ship 1\n".iter().copied().chain(frames).collect()
    };
    check_recipient(hear(link("request")), parts.first().map_or(0, |part| part.number(0)));
    check_sender(hear(link("reply")), &objects);
});

fn check_object(object: &Object, source: &mut InMemory) {
    let hash = object.hash();
    assert_eq!(Object::checked(hash, object.bytes().into()).unwrap(), *object);
    match object.kind() {
        Kind::Chunk | Kind::Span => {
            let mut file = Cursor::new([0; 64 << 10]);
            let is_whole = blob::unpack(source, hash, &mut file).is_ok();
            let length = blob::length(source, hash).unwrap_or(0);
            assert!(file.position() == length || !is_whole && file.position() < length);
        }
        Kind::Folder => {
            let Ok(entries) = folder::entries(source, hash) else { return };
            assert_eq!(folder::to_object(&entries).unwrap(), *object);
            let _ = folder::each_place(source, hash, |_, place| {
                assert!(place.path.components().all(|part| matches!(part, Component::Normal(_))));
                assert_eq!(place.mode & !0o777, 0);
                Ok(())
            });
        }
        Kind::Text | Kind::Definition => code::unpack(source, hash).iter().for_each(check_packing),
        Kind::Parcel => _ = Parcel::read(source, hash).and_then(|parcel| parcel.files(source)),
        Kind::Model => {
            let (Ok(hashes), mut again) = (model::unpack(source, hash), InMemory::new()) else { return };
            let root = model::pack(&hashes, &mut again).unwrap();
            assert_eq!(model::unpack(&mut again, root).unwrap(), hashes);
        }
    }
}

fn check_packing(form: &Sexp) {
    assert_eq!(one_form(&form.to_string()), *form);
    let mut objects = InMemory::new();
    let root = code::pack(form, &mut objects).unwrap();
    let unpacked = code::unpack(&mut objects, root).unwrap();
    // Labelled values that are alike come back as one.
    let tree = |form| Graph::of(form).to_sexp().filter(|it| !it.has_labels());
    assert!(tree(form).is_none() || form.has_labels() || tree(form) == tree(&unpacked), "{unpacked}");
    let again = code::pack(&unpacked, &mut objects).unwrap();
    assert!(form.has_labels() || again == root);
}

fn hear<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: Vec<u8>) -> Vec<T> {
    let mut link = Link::new(Cursor::new(bytes), io::sink()).unwrap();
    let messages: Vec<T> = std::iter::from_fn(|| link.hear().ok()?).collect();
    for message in &messages {
        assert_eq!(rmp_serde::from_slice::<T>(&rmp_serde::to_vec(message).unwrap()).unwrap(), *message);
    }
    messages
}

/// It lands only what is whole and unsettled, and says only what its ledger does. Each bit of `faults` fails one action.
fn check_recipient(requests: Vec<Request>, mut faults: u64) {
    use recipient::Action::{Follow, Keep, Land, Look, Say, Void};
    let (mut recipient, mut depot, mut ledger) = (Recipient::default(), InMemory::new(), HashMap::new());
    for request in requests {
        let mut event = Some(Event::Heard(request));
        while let Some(next) = event.take() {
            let Ok(action) = recipient.step(next, &mut depot) else { return };
            let stands = |settlement: Option<&Settlement>| Some(Event::Stands(settlement.copied(), Vec::new()));
            faults >>= 1;
            match action {
                Some(Keep(_) | Land(_)) if faults & 1 == 1 => event = Some(Event::Balked("the disk is full".into())),
                Some(Keep(object)) => _ = depot.insert(object.hash(), object),
                Some(Look(offer)) => event = stands(ledger.get(&offer.waybill)),
                Some(Land(offer)) => {
                    walk::closure(&mut depot, offer.parcel).unwrap();
                    assert_eq!(ledger.insert(offer.waybill, Settlement::Landed(JobId(1))), None);
                    event = stands(ledger.get(&offer.waybill));
                }
                Some(Void(waybill)) => event = stands(Some(ledger.entry(waybill).or_insert(Settlement::Void))),
                Some(Say(Reply::Settled(waybill, verdict))) => assert_eq!(ledger[&waybill], verdict.settlement()),
                Some(Say(Reply::Want(hashes))) => assert!(hashes.iter().all(|hash| !depot.contains_key(hash))),
                Some(Say(_) | Follow(_)) | None => {}
            }
        }
    }
}

/// It gives away nothing but the job's own objects, and concludes only on its own waybill.
fn check_sender(replies: Vec<Reply>, objects: &Objects) {
    let (waybill, parcel) = (Waybill(1), objects.last());
    let Ok(cargo) = walk::closure(&mut objects.in_memory(), parcel) else { return };
    let (mut sender, _) = Sender::offer(Offer { waybill, parcel, from: String::new() }, cargo.clone(), |_| false);
    for reply in replies {
        let Ok(actions) = sender.hear(reply.clone()) else { return };
        for action in actions {
            match action {
                sender::Action::Write(items) => assert!(items.iter().all(|item| cargo.contains(item))),
                sender::Action::Conclude(verdict) => assert_eq!(reply, Reply::Settled(waybill, verdict)),
                sender::Action::Say(_) | sender::Action::Assume(_) => {}
            }
        }
    }
}

/// No change to a signed record makes another whose signature holds.
fn check_record(text: &[u8]) {
    let Ok(record) = Record::parse(text) else { return };
    assert_eq!(Record::parse(record.to_string().as_bytes()).as_ref(), Ok(&record));
    let Record { binding, signature } = &record;
    let is_signed = Purpose::Binding.is_signed(binding.statement().as_bytes(), binding.guid.owner, signature);
    assert_eq!(is_signed, Record::parse(Part::read(SIGNED_RECORD).unwrap().body) == Ok(record));
}
