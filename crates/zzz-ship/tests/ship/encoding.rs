//! The encoding is pinned by `vectors.txt`. Homes and bundles depend on these bytes, so that file never changes.

use std::fmt::Write;

use zzz_core::binding::{Binding, Record, Version};
use zzz_core::guid::Guid;
use zzz_core::object::Hash;
use zzz_ship::key::{Key, Purpose};
use zzz_ship::object::{InMemory, Kind, Object, Sink};
use zzz_ship::parcel::Parcel;
use zzz_ship::{blob, code, folder, model, walk};

use crate::{noise, pack, read};

#[test]
fn every_kind_of_object_is_as_its_vector() {
    let objects = &mut InMemory::new();
    let (empty, hello) = (pack(b"", objects), pack(b"hello\n", objects));
    let entries = [("a", 0o644, hello), ("b", 0o755, empty)].map(|(name, mode, hash)| folder::Entry {
        name: name.into(),
        mode,
        hash,
    });
    let progress = objects.keep(&folder::to_object(&entries).unwrap()).unwrap();
    let plain = code::pack(&read(r#"(run "echo" @x :retry 2)"#), objects).unwrap();
    let steps = r#"(sh "make a-target-with-a-long-name") "#.repeat(6);
    let long = code::pack(&read(&format!(r#"(seq {steps} :stdin "{}")"#, "x".repeat(201))), objects).unwrap();
    let cycle = code::pack(&read(r#"(sh "a" :on-failure #1=(sh "b" :on-failure #1# :on-success #2=(sh "c" :on-failure #1# :on-success #2#)))"#), objects).unwrap();
    let parcel = Parcel { definition: plain, attachments: None, progress: Some(progress), environment: None };
    let parcel = objects.keep(&parcel.to_object().unwrap()).unwrap();
    let (model, file) =
        (model::pack(&[Hash([1; 32]), Hash([2; 32])], objects).unwrap(), pack(&noise(1, 100_000), objects));

    let mut text = String::new();
    for root in [parcel, long, cycle, model, file] {
        for item in walk::closure(objects, root).unwrap().into_iter().filter(|it| it.bytes < 1000) {
            let hex: String = objects[&item.hash].bytes().iter().map(|byte| format!("{byte:02x}")).collect();
            writeln!(text, "{} {} {hex}", item.kind, item.hash).unwrap();
        }
    }
    let mut ends = Vec::new();
    blob::each_chunk(objects, file, &mut |_, _, range| {
        ends.push(range.end);
        Ok(())
    })
    .unwrap();
    writeln!(text, "ends-of-chunks {ends:?}\nroot-of-40-MB {}", pack(&noise(1, 40_000_000), objects)).unwrap();
    let key = Key::from_secret([7; 32]);
    let guid = Guid { owner: key.public(), project: "tools".parse().unwrap() };
    let binding =
        Binding { guid, version: Version::Number(3), definition: parcel, url: Some("https://example.org".into()) };
    writeln!(
        text,
        "record {}",
        Record { signature: key.sign(Purpose::Binding, binding.statement().as_bytes()), binding }
    )
    .unwrap();

    let pinned: String =
        include_str!("vectors.txt").lines().filter(|it| !it.starts_with('#')).map(|it| format!("{it}\n")).collect();
    assert!(text == pinned, "the encoding has become:\n{text}");
}

#[test]
fn an_object_is_as_the_manual_spells_it() {
    let bytes = [b"zzz\x01\x02\0\0\0\x01", &[9; 32][..], b"body"].concat();
    let object = Object::new(Kind::Span, &[Hash([9; 32])], b"body").unwrap();
    assert_eq!((object.bytes(), object.hash().0), (&bytes[..], *blake3::hash(&bytes).as_bytes()));
}

fn added_bytes(objects: &mut InMemory, add: impl FnOnce(&mut InMemory) -> Hash) -> usize {
    let total = |objects: &InMemory| objects.values().map(|object| object.bytes().len()).sum::<usize>();
    let before = total(objects);
    add(objects);
    total(objects) - before
}

#[test]
fn an_edit_that_shifts_a_file_changes_little_of_it() {
    let (objects, content) = (&mut InMemory::new(), noise(2, 20_000_000));
    pack(&content, objects);
    for at in [0, 7_654_321, content.len()] {
        let edited = [&content[..at], b"more", &content[at..]].concat();
        assert!((4..150_000).contains(&added_bytes(objects, |it| pack(&edited, it))), "at {at}");
    }
    assert!(added_bytes(objects, |it| pack(&vec![0; 20_000_000], it)) < 150_000);
}

#[test]
fn a_call_of_what_is_known_is_only_the_call() {
    let (objects, script) = (&mut InMemory::new(), "echo step; ".repeat(100));
    let steps: String = (0..300).map(|n| format!(r#"(sh "{script} {n}" :retry 2)"#)).collect();
    let mut add = |text: String| added_bytes(objects, |it| code::pack(&read(&text), it).unwrap());
    assert!(add(format!("(seq {steps})")) > 300_000);
    assert!(add(format!(r#"(seq {steps} :name "other" :retry 1)"#)) < 100);
    assert!(
        add(format!(r#"(par (sh "new") (seq {steps} :timeout 5) :on-failure #1=(seq {steps} :on-failure #1#))"#)) < 300
    );
    assert!(add(format!(r#"(sh "{script} 7" :env (("ARGUMENT" "x")))"#)) < 100);
}
