//! A damaged ledger is reported and kept, and never taken for a fresh install.

use std::fs;

use crate::sandbox::{Sandbox, assert_has, is_frozen, until};

/// Two jobs have run, and ten wait in a paused queue.
fn with_jobs() -> Sandbox {
    let s = Sandbox::lone();
    s.shell("$Z run -- true; $Z run -- true; $Z pause --queue default").ok();
    (3..=12).for_each(|id| assert_eq!(s.add("", &format!("echo job-{id}. >>ran")), id));
    s
}

fn change(s: &Sandbox, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(s.home.join(file)).unwrap();
    change(&mut bytes);
    fs::write(s.home.join(file), bytes).unwrap();
}

fn halve(bytes: &mut Vec<u8>) {
    bytes.truncate(bytes.len() / 2);
}

fn flip(text: &str) -> impl FnOnce(&mut Vec<u8>) {
    move |bytes| {
        let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(text.as_bytes())).collect();
        assert!(!places.is_empty(), "{text} is not in the file");
        places.into_iter().for_each(|at| bytes[at + 1] ^= 1);
    }
}

/// Returns what the salvage said.
fn assert_reported_kept_and_salvaged(s: &Sandbox, cause: &str) -> String {
    let files = || ["ledger.db", "ledger.db-wal"].map(|file| fs::read(s.home.join(file)).unwrap_or_default());
    let before = files();
    s.zzz("add -- true").fails(1, cause);
    s.zzz("ls").fails(1, "zzz doctor --salvage");
    s.zzz("doctor").fails(1, cause);
    assert!(files() == before, "the damaged files were changed");

    let report = s.zzz("doctor --salvage").ok();
    let aside = fs::read_dir(s.home.join("damaged")).unwrap().next().unwrap().unwrap().path();
    assert!(["ledger.db", "ledger.db-wal"].map(|file| fs::read(aside.join(file)).unwrap_or_default()) == before);
    assert!(s.add("--queue timed", "true") > 12, "an id was given again");
    s.zzz("doctor").ok();
    report
}

#[test]
fn what_has_given_way_to_the_load_runs_on_once_damage_is_found() {
    let s = Sandbox::lone();
    s.write("traps/look-millis", "50");
    s.write("traps/load", "900");
    s.add("", "echo $$ >pid; exec sleep 600");
    let (main, waiting) = (s.process_in("pid"), s.add("", "echo harmed."));
    s.shell("$Z queue default --max-load 4 --when-busy pause && $Z daemon stop").ok();
    until("it to run on", || !is_frozen(main));
    change(&s, "ledger.db", flip("harmed."));
    s.zzz("daemon start").ok();
    until("it to be frozen", || is_frozen(main));
    s.zzz(&format!("cancel {waiting}")).fails(1, "damaged");
    until("it to be thawed", || !is_frozen(main));
}

#[test]
fn a_ledger_that_is_emptied_cut_overwritten_or_missing() {
    type Harm = fn(&Sandbox);
    let harms: [(Harm, &str); 5] = [
        (|s| change(s, "ledger.db", Vec::clear), "empty or cut short"),
        (|s| change(s, "ledger.db", halve), "malformed"),
        (|s| change(s, "ledger.db", |bytes| bytes.fill(b'x')), "not a database"),
        (|s| _ = s.shell("rm home/ledger.db*").ok(), "ledger.db is missing"),
        (|s| change(s, "ledger.mark", Vec::clear), "ledger.mark does not read"),
    ];
    for (harm, cause) in harms {
        let s = with_jobs();
        s.zzz("daemon stop").ok();
        harm(&s);
        assert_reported_kept_and_salvaged(&s, cause);
    }
}

#[test]
fn a_log_cut_in_half_is_caught_by_the_mark() {
    let s = with_jobs();
    s.kill_daemon();
    change(&s, "ledger.db-wal", halve);
    assert_has(assert_reported_kept_and_salvaged(&s, "commits, but had reached"), "may be lost");
    assert!(s.states().starts_with("succeeded succeeded"));
}

#[test]
fn a_ledger_from_an_old_backup_starts_nothing_again() {
    let s = with_jobs();
    s.shell("$Z daemon stop; cp home/ledger.db old; $Z resume --queue default; $Z wait; $Z daemon stop; cp old home/ledger.db").ok();
    let ran = s.read("ran");
    assert_reported_kept_and_salvaged(&s, "commits, but had reached");
    s.shell("$Z resume --queue default && $Z wait 1-12").ok();
    assert_eq!((ran.lines().count(), s.read("ran")), (10, ran.clone()));
}

#[test]
fn a_command_with_a_flipped_bit_is_never_run() {
    let s = with_jobs();
    s.add("--after 7", "echo dependant >>ran");
    s.zzz("daemon stop").ok();
    change(&s, "ledger.db", flip("job-7."));
    s.zzz("doctor").fails(1, "job 7 does not match its checksum");
    s.zzz("show 7").fails(1, "damaged");
    s.shell("$Z resume --queue default; $Z wait").fails(1, "zzz doctor --salvage");
    s.zzz("add -- true").fails(1, "damaged");
    assert_has(s.zzz("daemon status").ok(), "no job can start");

    assert_has(s.zzz("doctor --salvage").ok(), "is still in jobs/): 7\n");
    s.zzz("wait").ok();
    assert_eq!(s.read("ran"), [3, 4, 5, 6, 8, 9, 10, 11, 12].map(|id| format!("job-{id}.\n")).concat());
    assert_has(s.why(13), "job 7, which is no longer on record");
}

#[test]
fn a_sound_ledger_is_not_salvaged_and_a_newer_one_is_not_touched() {
    let s = with_jobs();
    assert_has(s.zzz("doctor --salvage").ok(), "nothing to salvage");
    s.zzz("daemon stop").ok();
    rusqlite::Connection::open(s.home.join("ledger.db")).unwrap().pragma_update(None, "user_version", 2).unwrap();
    let before = fs::read(s.home.join("ledger.db")).unwrap();
    for line in ["ls", "doctor --salvage"] {
        s.zzz(line).fails(1, "format 2, from a newer zzz, and this one reads format 1; upgrade zzz");
    }
    assert!(fs::read(s.home.join("ledger.db")).unwrap() == before && !s.home.join("damaged").exists());
}

#[test]
fn running_jobs_can_be_stopped_while_the_ledger_is_damaged() {
    let s = with_jobs();
    s.add("--queue timed", "echo $$ >main; exec sleep 600");
    let main = s.process_in("main");
    s.zzz("daemon stop").ok();
    change(&s, "ledger.db", flip("job-3."));
    s.zzz("resume --queue default").fails(1, "damaged");
    s.zzz("daemon stop --all").ok();
    assert!(!main.is_alive());
    s.zzz("doctor --salvage").ok();
    s.zzz("wait 13").fails(1, "zzz was shut down");
}
