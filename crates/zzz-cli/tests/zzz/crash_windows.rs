//! Each row of the crash table in `docs/architecture.md`, with the real program held inside that window.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use zzz_process::Process;

use crate::sandbox::{GATE, Output, Sandbox, assert_has, kill, parent, signal, until};

const NOTE: &str = "echo $ZZZ_ATTEMPT >>starts";

#[track_caller]
fn assert_ran_once(s: &Sandbox) {
    s.zzz("wait 1").ok();
    assert_eq!((s.read("starts"), &s.job(1)["attempts"], s.states()), ("1\n".into(), &json!(1), "succeeded".into()));
}

#[test]
fn a_client_whose_reply_was_lost_asks_again_and_adds_one_job() {
    for window in ["before-commit", "after-commit"] {
        let s = Sandbox::new();
        s.zzz("pause --queue default").ok();
        s.set_trap(window);
        let add = s.spawn("add --sh", &[NOTE]);
        kill(s.caught(window));
        assert_eq!(Output::of(add).ok(), "1\n");
        s.zzz("resume --queue default").ok();
        assert_ran_once(&s);
    }
}

#[test]
fn a_start_that_was_committed_but_never_ordered_costs_nothing() {
    let s = Sandbox::new();
    s.set_trap("before-order");
    let add = s.spawn("add --sh", &[NOTE]);
    kill(s.caught("before-order"));
    Output::of(add).ok();
    assert_ran_once(&s);
    assert_has(s.zzz("trace 1").ok(), "the attempt never began");
}

#[test]
fn a_keeper_that_loses_the_race_to_recovery_starts_nothing() {
    for is_removed_meanwhile in [false, true] {
        let s = Sandbox::new();
        s.set_trap("before-claim");
        s.add("", NOTE);
        let late_keeper = s.caught("before-claim");
        s.kill_daemon();
        assert_ran_once(&s);
        if is_removed_meanwhile {
            s.zzz("rm 1").ok();
        }
        s.release("before-claim");
        until("the late keeper to give up", || !late_keeper.is_alive());
        assert_eq!(s.read("starts"), "1\n");
    }
}

#[test]
fn a_keeper_that_wins_the_race_to_recovery_is_adopted() {
    let s = Sandbox::new();
    s.set_trap("before-spawn");
    s.add("", NOTE);
    s.caught("before-spawn");
    s.kill_daemon();
    assert_eq!(s.states(), "running");
    s.release("before-spawn");
    assert_ran_once(&s);
    assert!(!s.zzz("trace 1").ok().contains("never began"));
}

#[test]
fn a_job_that_ends_while_the_daemon_is_away_keeps_its_status_and_output() {
    let s = Sandbox::new();
    s.set_trap("before-end-record");
    s.add("--on-failure true", "seq 50000; exit 42");
    let keeper = s.caught("before-end-record");
    let nursery = parent(keeper);
    s.kill_daemon();
    s.release("before-end-record");
    until("the keeper and the nursery to leave", || !keeper.is_alive() && !nursery.is_alive());
    s.zzz("wait").ok();
    assert_eq!((&s.job(1)["exit_code"], s.states()), (&json!(42), "failed succeeded".into()));
    assert_eq!(s.zzz("log 1").ok().lines().count(), 50_000);
}

/// A job with a child and a grandchild that has left the session; then one that succeeds only if they are gone.
fn tree(s: &Sandbox, flags: &str, escape: &str) -> [Process; 3] {
    let grandchild = format!("{escape} sh -c 'echo $$ >c; exec sleep 600'");
    s.add(
        flags,
        &format!("{NOTE}; [ $ZZZ_ATTEMPT = 1 ] || exit 0; sleep 600 & echo $! >b; {grandchild} & echo $$ >a; wait"),
    );
    s.add("", "for f in a b c; do ! grep -qs ') [^Z]' /proc/$(cat $f)/stat || exit 1; done");
    ["a", "b", "c"].map(|file| s.process_in(file))
}

#[test]
fn the_nursery_ends_a_killed_keepers_tree_before_the_slot_is_reused() {
    let s = Sandbox::new();
    let tree = tree(&s, "", "setsid -f");
    s.set_trap("before-sweep");
    kill(parent(tree[0]));
    s.caught("before-sweep");
    s.zzz("daemon restart").ok();
    s.zzz("queue default --slots 1").ok();
    assert!(tree.iter().all(|process| process.is_alive()));
    assert_eq!(s.states(), "running waiting");

    s.release("before-sweep");
    s.zzz("wait 2").ok();
    assert_eq!((s.states(), s.read("starts")), ("interrupted succeeded".into(), "1\n".into()));
    assert_has(s.why(1), "its keeper was killed");
    assert!(s.job(1)["exit_code"].is_null() && s.job(1)["signal"].is_null());
}

#[test]
fn recovery_ends_the_session_when_the_nursery_was_killed_too() {
    for flags in ["--retry 1", "--on-interrupt rerun"] {
        let s = Sandbox::new();
        s.set_trap("after-spawn");
        let tree = tree(&s, flags, "setsid -w");
        let keeper = s.caught("after-spawn");
        [s.daemon().unwrap(), parent(keeper), keeper].into_iter().for_each(kill);
        assert!(tree.iter().all(|process| process.is_alive()));
        s.zzz("wait 1 2").ok();
        assert_eq!(s.read("starts"), "1\n2\n");
    }
}

#[test]
fn a_killed_nursery_harms_no_job() {
    let s = Sandbox::new();
    s.add("", &format!("{NOTE}; echo $$ >main; {GATE}"));
    kill(parent(parent(s.process_in("main"))));
    s.zzz("run --queue timed -- true").ok();
    s.zzz("rm 2").ok();
    s.open_gate();
    assert_ran_once(&s);
}

#[test]
fn an_orderly_shutdown_interrupts_and_does_not_fail() {
    let s = Sandbox::new();
    s.add("", "echo $$ >main; exec sleep 600");
    let main = s.process_in("main");
    [s.daemon().unwrap(), parent(parent(main)), parent(main), main]
        .into_iter()
        .for_each(|each| signal(each, Signal::TERM));
    until("everything to end", || s.processes().is_empty());
    s.zzz("wait 1").fails(1, "was interrupted: zzz was shut down");
}

#[test]
fn a_damaged_run_record_is_never_taken_for_a_start_that_did_not_happen() {
    let s = Sandbox::new();
    s.add("", &format!("{NOTE}; echo $$ >main; {GATE}"));
    s.process_in("main");
    s.kill_everything();
    let record = s.home.join("jobs/0/1/run");
    fs::write(&record, s.read("home/jobs/0/1/run").replace("generation", "generatiom")).unwrap();
    s.zzz("wait 1").fails(1, "its run record is damaged");
    assert_eq!(s.read("starts"), "1\n");
}

#[test]
fn an_incoming_file_is_submitted_once_across_a_crash() {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    s.set_trap("incoming-committed");
    s.write("job", format!("(sh \"{NOTE}\")"));
    fs::rename(s.path("job"), s.home.join("incoming/job")).unwrap();
    kill(s.caught("incoming-committed"));
    s.zzz("resume --queue default").ok();
    until("the file to be settled", || fs::read_dir(s.home.join("taken")).unwrap().next().is_none());
    assert_ran_once(&s);
}

#[test]
fn a_purge_resumes_after_a_crash() {
    for window in ["after-commit", "mid-purge"] {
        let s = Sandbox::new();
        s.zzz("run -- echo output").ok();
        s.set_trap(window);
        let rm = s.spawn("rm 1", &[]);
        kill(s.caught(window));
        Output::of(rm).ok();
        until("the purge", || s.shell("find home/jobs/0 home/purge -mindepth 1").ok().is_empty());
    }
}

#[test]
fn a_running_job_whose_directory_is_deleted_is_not_started_again() {
    for (harm, ends_alone) in
        [("rm -r home/jobs/0", false), (": >home/jobs/0/1/run", false), ("rm -r home/jobs/0", true)]
    {
        let s = Sandbox::new();
        s.add("", &format!("{NOTE}; echo $$ >main; {GATE}"));
        let main = s.process_in("main");
        let keeper = parent(main);
        until("the start to be on record", || s.job(1)["pid"] == main.pid);
        s.kill_daemon();
        s.shell(harm).ok();
        if !ends_alone {
            until("the adoption", || s.job(1)["pid"] == main.pid);
        }
        s.open_gate();
        until("the keeper to leave", || !keeper.is_alive());
        assert_ran_once(&s);
    }
}

#[test]
fn a_job_that_ends_while_its_keeper_is_held_up_is_not_late() {
    let s = Sandbox::new();
    s.set_trap("after-spawn");
    s.add("--timeout 1h", &format!("{NOTE}; echo $$ >main"));
    let main = s.process_in("main");
    s.caught("after-spawn");
    until("it to exit", || !main.is_alive());
    let cancel = s.spawn("cancel 1", &[]);
    until("the request to stop", || s.why(1).starts_with("cancelled"));
    s.release("after-spawn");
    Output::of(cancel).ok();
    assert_ran_once(&s);
}
