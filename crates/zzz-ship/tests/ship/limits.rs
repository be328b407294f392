//! Objects whose hashes are true, and whose content is not to be believed.

use zzz_core::object::Hash;
use zzz_ship::code;
use zzz_ship::folder::{self, Entry};
use zzz_ship::object::{InMemory, Kind, MAX_CHUNK_BYTES, MAX_OBJECT_BYTES, Object, Sink};
use zzz_ship::parcel::Parcel;

use crate::{pack, unpack};

#[track_caller]
fn refused<T>(result: anyhow::Result<T>, words: &str) {
    let why = result.map(drop).unwrap_err().to_string();
    assert!(why.contains(words), "{why}");
}

fn keep(objects: &mut InMemory, kind: Kind, references: &[Hash], body: impl AsRef<[u8]>) -> Hash {
    objects.keep(&Object::new(kind, references, body.as_ref()).unwrap()).unwrap()
}

#[test]
fn an_object_is_well_formed_and_within_its_limit() {
    let check = |bytes: &[u8]| Object::checked(Hash(blake3::hash(bytes).into()), bytes.into());
    for (kind, limit) in [(Kind::Chunk, MAX_CHUNK_BYTES), (Kind::Text, MAX_OBJECT_BYTES - 9)] {
        assert!(Object::new(kind, &[], &vec![0; limit]).is_ok());
        refused(Object::new(kind, &[], &vec![0; limit + 1]), "over the limit");
    }
    refused(Object::checked(Hash([0; 32]), b"zzz\x01\x01\0\0\0\0".into()), "does not match its hash");
    refused(check(b"zzz\x02\x01\0\0\0\0"), "upgrade zzz");
    refused(check(b"zzz\x01\x02\xff\xff\xff\xff"), "malformed");
    refused(check(b"zzz"), "not an object");
    let objects = &mut InMemory::new();
    let parcel = keep(objects, Kind::Parcel, &[Hash([1; 32]), Hash([2; 32])], "dd");
    refused(Parcel::read(objects, parcel), "malformed");
}

#[test]
fn a_file_is_no_longer_than_it_says_and_takes_no_more_work() {
    let objects = &mut InMemory::new();
    let (small, large) = (pack(b"x", objects), pack(&[0; 4096], objects));
    let span = |objects: &mut _, inner: &[Hash], length: u64| keep(objects, Kind::Span, inner, length.to_be_bytes());
    assert_eq!(unpack(span(objects, &[large, small], 4097), objects).unwrap().len(), 4097);
    refused(unpack(span(objects, &[large, large], 4097), objects), "malformed");
    refused(unpack(span(objects, &[large], 4097), objects), "shorter");
    refused(unpack(span(objects, &[small, small], 2), objects), "malformed");
    let hollow = span(objects, &[], 0);
    for inner in [hollow, large] {
        let bomb = (0..60).fold(inner, |inner, _| span(objects, &[inner; 2], u64::MAX));
        refused(unpack(bomb, objects), "malformed");
    }
}

#[test]
fn a_folder_stays_within_itself_and_its_limits() {
    let objects = &mut InMemory::new();
    let file = pack(b"", objects);
    let folder = |objects: &mut InMemory, names: &[&str], hash| {
        let entries: Vec<_> = names.iter().map(|name| Entry { name: name.into(), mode: 0o6777, hash }).collect();
        objects.keep(&folder::to_object(&entries).unwrap()).unwrap()
    };
    let modes = |objects: &mut InMemory, root| {
        let mut modes = std::collections::BTreeSet::new();
        folder::each_place(objects, root, |_, place| {
            modes.insert(place.mode);
            Ok(())
        })
        .map(|()| modes)
    };
    for name in ["..", ".", "", "../x", "/etc/x", "a/b", &"x".repeat(256)] {
        let root = folder(objects, &[name], file);
        refused(modes(objects, root), "would escape");
    }
    for (names, words) in [(&["a", "a"][..], "malformed"), (&["b", "a"], "malformed"), (&["environment"], "of its own")]
    {
        let root = folder(objects, names, file);
        refused(modes(objects, root), words);
    }
    let deepest = (0..65).fold(file, |inner, _| folder(objects, &["a"], inner));
    assert_eq!(modes(objects, deepest).unwrap(), [0o755].into());
    let too_deep = folder(objects, &["a"], deepest);
    refused(modes(objects, too_deep), "nested past");
    let names: Vec<_> = (1000..2000).map(|n| n.to_string()).collect();
    let bomb =
        (0..4).fold(file, |inner, _| folder(objects, &names.iter().map(String::as_str).collect::<Vec<_>>(), inner));
    refused(modes(objects, bomb), "1,000,000 files");
}

#[test]
fn a_definition_unfolds_no_further_than_a_file_could() {
    let objects = &mut InMemory::new();
    let (text, list) =
        (keep(objects, Kind::Text, &[], "x".repeat(100_000)), keep(objects, Kind::Definition, &[], "(x)"));
    for (first, body, times) in [
        (text, "(@0 @0)", 40),
        (list, "(@0 @0)", 40),
        (list, "(@0* @0*)", 40),
        (list, "@0", 10_000),
        (list, "(@0)", 64),
        (list, "(@0.0)", 10_000),
    ] {
        let bomb = (0..times).fold(first, |inner, _| keep(objects, Kind::Definition, &[inner], body));
        refused(code::unpack(objects, bomb), "past the limit");
    }
    for body in ["(@1)", "(@0*)", "(@0.x)", "(", "#1=(#1#)", "@"] {
        let root = keep(objects, Kind::Definition, &[text], body);
        refused(code::unpack(objects, root), "malformed");
    }
    for body in ["", "(@.1)", "@.0"] {
        let root = keep(objects, Kind::Definition, &[], body);
        refused(code::unpack(objects, root), "the definition");
    }
}
