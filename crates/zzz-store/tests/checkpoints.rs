//! `state.log`, torn and damaged at every byte.

#![allow(clippy::unwrap_used, reason = "clippy exempts test functions, but not the code that they share")]

use std::fs;

use zzz_store::checkpoint::{self, Error, MAX_RECORD_BYTES};
use zzz_store::workspace::Workspace;

const RECORDS: [&[u8]; 5] = [b"first\n", b"\0\xff\"\\\r\n", b"", b"(append \"00\" \"x\")\n(append ", "é".as_bytes()];

struct Log {
    folder: tempfile::TempDir,
    workspace: Workspace,
}

impl Log {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = Self { workspace: Workspace::at(folder.path()), folder };
        checkpoint::append(&log.workspace, b"replaced").unwrap();
        checkpoint::save(&log.workspace, RECORDS[0]).unwrap();
        RECORDS[1..].iter().for_each(|record| checkpoint::append(&log.workspace, record).unwrap());
        log
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.folder.path().join("state.log")).unwrap()
    }

    fn set(&self, bytes: &[u8]) {
        fs::write(self.folder.path().join("state.log"), bytes).unwrap();
    }

    fn load(&self) -> Option<Vec<u8>> {
        let mut state = Vec::new();
        let loaded = checkpoint::load(&self.workspace, &mut state);
        assert!(loaded.is_ok() || matches!(loaded, Err(Error::Damaged)) && state.is_empty());
        loaded.ok().map(|()| state)
    }
}

fn lines(bytes: &[u8]) -> usize {
    bytes.split(|&byte| byte == b'\n').count() - 1
}

#[test]
fn cut_at_any_byte_it_loads_as_the_whole_records_before_the_cut_and_takes_more() {
    let log = Log::new();
    let whole = log.bytes();
    assert_eq!(lines(&whole), RECORDS.len());
    for cut in 0..=whole.len() {
        let committed = RECORDS[..lines(&whole[..cut])].concat();
        // A file's length can reach the disk before its data does.
        for zeros in [0, 30] {
            log.set(&[&whole[..cut], &vec![0; zeros]].concat());
            assert_eq!(log.load().as_ref(), Some(&committed), "cut at {cut}");
        }
        checkpoint::append(&log.workspace, b"next").unwrap();
        assert_eq!(log.load(), Some([&committed[..], b"next"].concat()), "cut at {cut}");
    }
}

#[test]
fn damage_at_any_byte_before_the_last_record_is_reported_until_the_next_save() {
    let log = Log::new();
    let whole = log.bytes();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        log.set(&damaged);
        let is_in_last = lines(&whole[..at]) == RECORDS.len() - 1;
        assert_eq!(log.load(), is_in_last.then(|| RECORDS[..RECORDS.len() - 1].concat()), "damage at {at}");
    }
    checkpoint::save(&log.workspace, b"fresh").unwrap();
    assert_eq!((log.load(), lines(&log.bytes())), (Some(b"fresh".into()), 1));
    log.set(String::from_utf8(log.bytes()).unwrap().replace("fresh", "flesh").as_bytes());
    assert_eq!(log.load(), None);
}

#[test]
fn a_save_with_nothing_after_it_is_never_taken_for_no_state() {
    let log = Log::new();
    checkpoint::save(&log.workspace, b"only").unwrap();
    let whole = log.bytes();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        log.set(&damaged);
        assert_eq!(log.load(), None, "damage at {at}");
    }
}

#[test]
fn the_limit_holds_from_both_sides() {
    let (log, most) = (Log::new(), vec![0; MAX_RECORD_BYTES]);
    checkpoint::save(&log.workspace, &most).unwrap();
    assert!(matches!(checkpoint::append(&log.workspace, &[&most[..], b"x"].concat()), Err(Error::TooLarge)));
    assert!(log.load() == Some(most));
}
