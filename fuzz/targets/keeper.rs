//! What a keeper reads and writes: run records, frames, sd_notify messages, the output log, steps and checkpoints.
#![no_main]

use std::path::Path;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;
use zzz_fuzz::{Part, parts};
use zzz_process::notify::{self, Word};
use zzz_process::output::{self, Piece, Reader};
use zzz_process::protocol::{FromKeeper, ToKeeper, frame, unframe};
use zzz_process::record;
use zzz_store::checkpoint;
use zzz_store::step::{self, Step};
use zzz_store::workspace::Workspace;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parts = parts(input);
    let Some(first) = parts.first() else { return };
    match first.kind {
        "to-keeper" => check_frame::<ToKeeper>(first.body),
        "from-keeper" => check_frame::<FromKeeper>(first.body),
        "notify" => check_notification(first.body),
        "run" => in_job_folder(|folder| check_record(first, folder)),
        "output" => in_job_folder(|folder| check_output(first, &parts[1..], folder)),
        "step" => in_job_folder(|folder| check_step(first, folder)),
        "checkpoints" => in_job_folder(|folder| check_checkpoints(first, &parts[1..], folder)),
        "state.log" => in_job_folder(|folder| check_state_log(first.body, folder)),
        _ => {}
    }
});

fn in_job_folder(check: impl FnOnce(&Path)) {
    let home = tempfile::tempdir().unwrap();
    // A checkpoint syncs the two folders above it.
    let folder = home.path().join("jobs/1");
    fs::create_dir_all(&folder).unwrap();
    check(&folder);
}

fn check_frame<T: Serialize + DeserializeOwned>(body: &[u8]) {
    let _ = unframe::<T>(&mut body.to_vec());
    let mut received = [&(body.len() as u32).to_le_bytes()[..], body, b"next"].concat();
    let Ok(message) = unframe::<T>(&mut received) else { return };
    assert_eq!(received, b"next");
    let canonical = frame(&message.expect("all of it is there")).unwrap();
    assert!(unframe::<T>(&mut canonical[..canonical.len() - 1].to_vec()).unwrap().is_none());
    assert_eq!(frame(&unframe::<T>(&mut canonical.clone()).unwrap().unwrap()).unwrap(), canonical);
}

fn check_notification(datagram: &[u8]) {
    for line in String::from_utf8_lossy(datagram).lines() {
        if let Some(Word::Says(text)) = notify::word(line, &mut None) {
            assert!(!text.contains(char::is_control) && text.chars().count() <= 200);
        }
    }
}

/// Once as it is, and once with a checksum before each line. Damage may hide an ending, but never makes one.
fn check_record(part: &Part<'_>, folder: &Path) {
    let read = |text: &[u8]| {
        fs::write(folder.join("run"), text).unwrap();
        (record::last_start(folder), [1, 2].map(|generation| record::ending(folder, generation)))
    };
    read(part.body);
    let seal = |line: &[u8]| [format!("{:016x} ", xxh3_64(line)).as_bytes(), line, b"\n"].concat();
    let lines: Vec<_> = part.body.split(|&byte| byte == b'\n').take(8).map(seal).collect();
    let written: Vec<_> = lines.iter().map(|line| read(line)).collect();
    let (start, endings) = read(&part.damage(&lines.concat()));
    // The number of an attempt whose claim is lost is inferred, but never its generation.
    let generation = |start: Option<(u64, u32)>| start.map(|(generation, _)| generation);
    assert!(start.is_none() || written.iter().any(|(it, _)| generation(*it) == generation(start)));
    for (place, ending) in endings.iter().enumerate().filter(|(_, ending)| ending.is_some()) {
        assert!(written.iter().any(|(_, it)| it[place] == *ending));
    }
}

/// Whatever the indexes say, each byte is given once, at its place.
fn check_output(start: &Part<'_>, files: &[Part<'_>], folder: &Path) {
    let files = Vec::from_iter(files.iter().filter(|file| ["log", "index", "log.gz"].contains(&file.kind)).take(8));
    for file in &files {
        let offset = if file.number(0) == 0 { String::new() } else { format!("{}.", file.number(0)) };
        fs::write(folder.join(format!("output.{offset}{}", file.kind)), file.body).unwrap();
    }
    let (length, is_plain) = (output::length(folder), files.iter().all(|file| file.kind != "log.gz"));
    let follow = |mut reader: Reader, mut position: u64| {
        let read = reader.read(&mut |piece| {
            position += match piece {
                Piece::Cut(bytes) => bytes,
                Piece::Output(_, bytes) => {
                    let rest = |file: &&Part<'_>| {
                        let offset = position.checked_sub(file.number(0));
                        offset.and_then(|it| file.body.get(it as usize..)).is_some_and(|it| it.starts_with(bytes))
                    };
                    assert!(!is_plain || files.iter().filter(|file| file.kind == "log").any(rest));
                    bytes.len() as u64
                }
            };
            Ok(())
        });
        assert!(!is_plain || read.is_ok() && !reader.read(&mut |_| Ok(())).unwrap());
        position
    };
    let end = follow(Reader::new(folder), 0);
    assert!(!is_plain || files.iter().any(|file| file.body.is_empty()) || end >= length);
    follow(Reader::at(start.number(0), folder).unwrap(), start.number(0));
    let _ = Reader::at_last(start.number(1), folder).and_then(|mut reader| reader.read(&mut |_| Ok(())));
}

/// With either of its files damaged, a step has its own result or an error.
fn check_step(part: &Part<'_>, folder: &Path) {
    let workspace = step::workspace(&Workspace::at(folder), b"name");
    let Ok(Step::ToRun(mut recording)) = step::enter(&workspace, 1, "command") else { panic!("it has not run yet") };
    recording.add(part.body).and_then(|()| recording.commit()).unwrap();
    let file = workspace.folder().join(["done", "stdout"][part.number(2) as usize % 2]);
    fs::write(&file, part.damage(&fs::read(&file).unwrap())).unwrap();
    if let Ok(result) = step::result(&workspace) {
        let ((command, mut stdout), mut printed) = (result.expect("it has run"), Vec::new());
        io::copy(&mut stdout, &mut printed).unwrap();
        assert_eq!((command.as_str(), &printed[..]), ("command", part.body));
    }
}

fn load(workspace: &Workspace) -> Option<Vec<u8>> {
    let mut state = Vec::new();
    let is_whole = checkpoint::load(workspace, &mut state).is_ok();
    assert!(is_whole || state.is_empty());
    is_whole.then_some(state)
}

/// Damage is reported, unless it looks like a last append that was torn.
fn check_checkpoints(saved: &Part<'_>, appended: &[Part<'_>], folder: &Path) {
    let (workspace, log) = (Workspace::at(folder), folder.join("state.log"));
    let (mut state, mut before_last) = (saved.body.to_vec(), None);
    checkpoint::save(&workspace, saved.body).unwrap();
    for more in appended.iter().take(4) {
        checkpoint::append(&workspace, more.body).unwrap();
        before_last = Some(state.clone());
        state.extend(more.body);
    }
    assert_eq!(load(&workspace), Some(state));
    fs::write(&log, saved.damage(&fs::read(&log).unwrap())).unwrap();
    let damaged = load(&workspace);
    assert!(damaged.is_none() || damaged == before_last, "{damaged:?}");
}

fn check_state_log(text: &[u8], folder: &Path) {
    let workspace = Workspace::at(folder);
    fs::write(folder.join("state.log"), text).unwrap();
    if let Some(state) = load(&workspace) {
        checkpoint::append(&workspace, b"more").unwrap();
        assert_eq!(load(&workspace), Some([&state[..], b"more"].concat()));
    }
}
