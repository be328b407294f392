//! Volumes: as raw bytes, as frames under a true seal, and as a signed manifest that is written, damaged and opened.
#![no_main]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use zzz_api::Client;
use zzz_core::binding::Record;
use zzz_core::surroundings::Surroundings;
use zzz_fuzz::objects::Objects;
use zzz_fuzz::{Part, parts};
use zzz_ship::bundle::{self, Fate, JobEntry, MAX_VOLUMES, Manifest, Opener, Volumes};
use zzz_ship::depot::Depot;
use zzz_ship::key::{Key, Purpose};
use zzz_ship::object::Source;
use zzz_ship::{model, walk};
use zzz_store::home::Home;

static KEY: LazyLock<Key> = LazyLock::new(|| Key::from_secret([7; 32]));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parts = parts(input);
    let (Some(first), objects) = (parts.first(), Objects::of(&parts)) else { return };
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("bundle");
    match first.kind {
        "volume" => _ = read(first.body, &file),
        "frame" => _ = read(&sealed(&parts, &objects), &file),
        "manifest" if let Ok(manifest) = rmp_serde::from_slice(&objects.frame(first.body)[4..]) => {
            check_written(signed(manifest, &objects), &objects, first, &file);
        }
        _ => {}
    }
});

/// Every object that a volume lists can be had from it.
fn read(bytes: &[u8], file: &Path) -> Option<Volumes> {
    fs::write(file, bytes).unwrap();
    let mut volumes = Volumes::read(&[file.into()]).ok()?;
    for hash in volumes.all[0].objects.clone() {
        assert_eq!(volumes.get(hash).unwrap().unwrap().hash(), hash);
    }
    Some(volumes)
}

fn sealed(parts: &[Part<'_>], objects: &Objects) -> Vec<u8> {
    let frames = parts.iter().filter(|part| part.kind == "frame").flat_map(|part| objects.frame(part.body));
    let frames: Vec<_> = frames.collect();
    let seal = [&b"\x81\xa4Seal\xc4\x40"[..], &KEY.sign(Purpose::Bundle, blake3::hash(&frames).as_bytes())].concat();
    [&b"zzz bundle 1\n"[..], &frames, &(seal.len() as u32).to_be_bytes(), &seal].concat()
}

/// Its names are bound to the last object.
fn signed(mut manifest: Manifest, objects: &Objects) -> Manifest {
    for job in &mut manifest.jobs {
        *job = JobEntry { volumes: job.volumes.clone(), ..JobEntry::signed(job.id, job.offer.clone(), &KEY) };
    }
    for name in &mut manifest.names {
        if let Ok(Record { mut binding, .. }) = Record::parse(name.record.as_bytes()) {
            (binding.guid.owner, binding.definition) = (KEY.public(), objects.last());
            let signature = KEY.sign(Purpose::Binding, binding.statement().as_bytes());
            name.record = Record { binding, signature }.to_string();
        }
    }
    Manifest { signer: KEY.public(), ..manifest }
}

fn check_written(manifest: Manifest, objects: &Objects, part: &Part<'_>, file: &Path) {
    let mut source = objects.in_memory();
    let items = walk::closure(&mut source, objects.last()).unwrap_or_default();
    bundle::write(&mut source, &KEY, &[(manifest.clone(), &items)], file).unwrap().publish().unwrap();
    let bytes = fs::read(file).unwrap();
    let is_as_written = |volumes: &Volumes| {
        format!("{:?}", volumes.all[0].manifest) == format!("{manifest:?}")
            && volumes.all[0].objects.iter().eq(items.iter().map(|item| &item.hash))
    };
    assert!(read(&part.damage(&bytes), file).as_ref().is_none_or(is_as_written));
    let Some(volumes) = read(&bytes, file) else {
        return assert!(!(1..=manifest.volumes).contains(&manifest.volume) || manifest.volumes > MAX_VOLUMES);
    };
    assert!(is_as_written(&volumes));
    // A home is slow to make, and only these reach it.
    if manifest.model.is_some() || !manifest.names.is_empty() {
        open(volumes, file);
    }
}

/// No signer is trusted with a job, so no daemon is asked for.
fn open(mut volumes: Volumes, file: &Path) {
    let home = Home::at(&file.with_file_name("home")).unwrap();
    let (mut depot, client) = (Depot::open(&home).unwrap(), Client::new(home.socket(), NoDaemon));
    let surroundings = Surroundings { env: Vec::new(), umask: 0o022, open_files: 1024 };
    let opener = Opener { client: &client, surroundings, is_trusted: &|_| false };
    let reports = opener.open(&mut depot, &mut volumes).unwrap_or_default();
    for (report, name) in reports.iter().zip(&volumes.all[0].manifest.names) {
        if let Fate::Bound = report.fate {
            let binding = Record::parse(name.record.as_bytes()).unwrap().binding;
            assert!(home.names().record(&binding.guid).unwrap().is_some());
            assert!(home.names().definition(binding.definition).unwrap().is_some());
        }
    }
    let _ = model::import(&mut depot, file, None);
}

struct NoDaemon;

impl zzz_api::Starter for NoDaemon {
    fn start(&self) -> Result<(), String> {
        panic!("a daemon is asked for")
    }

    fn on_stopped(&self) {}
}
