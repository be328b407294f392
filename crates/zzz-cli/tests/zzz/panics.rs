//! A panic in each part of the daemon: its tree starts the part again, in the same process, and no job is lost.

use std::fs;

use zzz_process::Process;

use crate::sandbox::{GATE, Output, Sandbox, assert_has, until};

const NOTE: &str = "echo $ZZZ_JOB >>starts";

/// A daemon whose job 1 runs all through the panic, in a queue of its own.
struct Scene {
    s: Sandbox,
    daemon: Process,
}

impl Scene {
    fn new() -> Self {
        let s = Sandbox::new();
        s.add("--queue timed --ok-exit 7", &format!("{NOTE}; echo before; {GATE}; echo after; exit 7"));
        until("job 1 to start", || s.read("starts") == "1\n");
        Self { daemon: s.daemon().unwrap(), s }
    }

    #[track_caller]
    fn ends_well(self, failed_part: &str, starts: &str) {
        let Self { s, daemon } = self;
        s.open_gate();
        s.zzz("wait").ok();
        assert_eq!(s.read("starts"), starts);
        assert!(s.states().split(' ').all(|state| state == "succeeded"), "{}", s.states());
        assert_eq!((s.zzz("log 1").ok(), s.job(1)["exit_code"].clone()), ("before\nafter\n".into(), 7.into()));
        assert_eq!(s.daemon(), Some(daemon));
        let trace = s.zzz("trace").ok();
        assert_has(&trace, &format!("{failed_part}#1 failed"));
        assert_has(&trace, &format!("restart {failed_part}"));
    }
}

fn an_add_survives_a_panic_at(trap: &str, part: &str) {
    let scene = Scene::new();
    scene.s.set_trap(trap);
    let add = scene.s.spawn("add --sh", &[NOTE]);
    scene.s.panic_at(trap);
    assert_eq!(Output::of(add).ok(), "2\n");
    scene.s.zzz("wait 2").ok();
    scene.ends_well(part, "1\n2\n");
}

#[test]
fn in_the_writer_before_its_commit() {
    an_add_survives_a_panic_at("before-commit", "daemon/ledger/writer");
}

#[test]
fn in_the_writer_after_its_commit() {
    an_add_survives_a_panic_at("after-commit", "daemon/ledger/writer");
}

#[test]
fn in_an_attempt_before_its_order() {
    an_add_survives_a_panic_at("before-order", "daemon/ledger/attempts");
}

#[test]
fn in_an_attempt_before_its_report() {
    an_add_survives_a_panic_at("before-report", "daemon/ledger/attempts");
}

#[test]
fn in_the_gatehouse() {
    let scene = Scene::new();
    scene.s.apply(&format!(r#"(hook "h" (run "true") :on adding) (every "tick" "1h" (sh "{NOTE}"))"#));
    scene.s.set_trap("before-vetting");
    let run = scene.s.spawn("schedule run tick", &[]);
    scene.s.panic_at("before-vetting");
    Output::of(run).ok();
    scene.s.zzz("wait 2").ok();
    scene.ends_well("daemon/gatehouse", "1\n2\n");
}

#[test]
fn in_the_http_server() {
    an_add_survives_a_panic_at("after-accept", "daemon/http");
}

#[test]
fn in_the_writer_between_committing_a_cancel_and_passing_it_on() {
    let Scene { s, daemon } = Scene::new();
    s.set_trap("after-commit");
    let cancel = s.spawn("cancel 1", &[]);
    s.panic_at("after-commit");
    Output::of(cancel).ok();
    assert_eq!((s.states(), s.daemon()), ("cancelled".into(), Some(daemon)));
}

#[test]
fn in_the_writer_between_committing_an_end_and_telling_those_who_wait() {
    let scene = Scene::new();
    scene.s.set_trap("before-answer");
    let wait = scene.s.spawn("wait 1", &[]);
    scene.s.caught("before-answer");
    scene.s.release("before-answer");
    scene.s.set_trap("after-commit");
    scene.s.open_gate();
    scene.s.panic_at("after-commit");
    Output::of(wait).ok();
    scene.ends_well("daemon/ledger/writer", "1\n");
}

#[test]
fn in_the_reader() {
    let scene = Scene::new();
    scene.s.set_trap("before-answer");
    let listing = scene.s.spawn("ls", &[]);
    scene.s.panic_at("before-answer");
    assert_has(Output::of(listing).ok(), "running");
    scene.ends_well("daemon/reader", "1\n");
}

#[test]
fn in_the_alarm() {
    let scene = Scene::new();
    scene.s.set_trap("before-ring");
    let add = scene.s.spawn("add --retry 1 --backoff 50ms --sh", &[&format!("{NOTE}; [ $ZZZ_ATTEMPT = 2 ]")]);
    scene.s.panic_at("before-ring");
    Output::of(add).ok();
    scene.s.zzz("wait 2").ok();
    scene.ends_well("daemon/alarm", "1\n2\n2\n");
}

#[test]
fn in_the_caretaker() {
    let scene = Scene::new();
    scene.s.run("", "echo output").ok();
    scene.s.set_trap("mid-purge");
    let removal = scene.s.spawn("rm 2", &[]);
    scene.s.panic_at("mid-purge");
    Output::of(removal).ok();
    until("the purge to be finished", || fs::read_dir(scene.s.home.join("purge")).unwrap().count() == 0);
    scene.ends_well("daemon/caretaker", "1\n");
}

#[test]
fn in_incoming() {
    let scene = Scene::new();
    scene.s.write("job.sexp", format!("(sh {NOTE:?} :cwd {:?})", scene.s.root.path()));
    scene.s.set_trap("incoming-committed");
    fs::rename(scene.s.path("job.sexp"), scene.s.home.join("incoming/job.sexp")).unwrap();
    scene.s.panic_at("incoming-committed");
    until("the file to be settled", || fs::read_dir(scene.s.home.join("taken")).unwrap().count() == 0);
    scene.s.zzz("wait 2").ok();
    scene.ends_well("daemon/incoming", "1\n2\n");
}

#[test]
fn a_part_that_keeps_failing_ends_the_daemon_and_the_next_one_takes_over() {
    let Scene { s, daemon } = Scene::new();
    for _ in 0..6 {
        assert_eq!(s.daemon(), Some(daemon));
        s.set_trap("before-answer");
        let listing = s.spawn("ls", &[]);
        s.panic_at("before-answer");
        assert_has(Output::of(listing).ok(), "running");
    }
    until("the daemon to exit", || !daemon.is_alive());
    assert_has(
        s.read("home/daemon.log"),
        "daemon gave up on daemon/reader after 5 restarts in 60s: panicked: caught at before-answer",
    );
    s.open_gate();
    s.zzz("wait 1").ok();
    assert_eq!((s.read("starts"), s.zzz("log 1").ok()), ("1\n".into(), "before\nafter\n".into()));
}

#[test]
fn a_stop_is_not_taken_for_a_failure() {
    let s = Sandbox::new();
    for _ in 0..30 {
        s.zzz("daemon start").ok();
        s.zzz("daemon stop").ok();
        assert_eq!(s.read("home/daemon.log"), "");
    }
}

#[test]
fn in_an_attempt_while_every_job_is_being_stopped() {
    let Scene { s, .. } = Scene::new();
    s.add("--queue timed --grace 1s", "trap '' TERM; echo $$ >stubborn; exec sleep 600");
    let stubborn = s.process_in("stubborn");
    s.set_trap("before-report");
    let stop = s.spawn("daemon stop --all", &[]);
    s.panic_at("before-report");
    Output::of(stop).ok();
    assert!(!stubborn.is_alive());
    s.zzz("wait").ok();
    assert_eq!(s.states(), "interrupted interrupted");
}
