//! Timeouts, retries, handlers, and stopping whole trees.

use serde_json::json;

use crate::sandbox::{GATE, Output, Sandbox, assert_has, until};

/// Leaves its session and its parent, ignores TERM, and writes its id to `stray`.
const STRAY: &str =
    r#"(setsid sh -c 'trap "" TERM; echo $$ >stray; exec sleep 600' &); until [ -s stray ]; do sleep 0.01; done"#;

#[test]
fn a_cancel_ends_a_grandchild_that_escapes_before_the_slot_is_reused() {
    let s = Sandbox::new();
    s.add("--grace 300ms", &format!("{STRAY}; sleep 600"));
    s.add("", "! kill -0 $(cat stray)");
    let stray = s.process_in("stray");
    s.zzz("cancel 1").ok();
    assert!(!stray.is_alive());
    assert_eq!(s.job(1)["state"], "cancelled");
    s.zzz("wait 2").ok();
}

#[test]
fn a_tree_that_forks_and_exits_as_fast_as_it_can_is_caught() {
    let s = Sandbox::new();
    s.write("hop", "trap '' TERM; echo >>hops; [ -e hop ] && setsid sh hop &");
    s.add("--grace 50ms --leftovers wait", "sh hop; sh hop");
    until("it to hop", || s.read("hops").len() > 20);
    s.zzz("cancel 1").ok();
    let hops = s.read("hops");
    s.zzz("run -- sleep 0.1").ok();
    assert_eq!(s.read("hops"), hops);
}

#[test]
fn leftovers_are_stopped_and_the_trace_says_so() {
    let s = Sandbox::new();
    assert_eq!(s.run("--grace infinity", "sleep 600 & echo done").ok(), "done\n");
    assert_has(s.zzz("trace 1").ok(), "exited with status 0 (1 leftover process was stopped) → succeeded");
    assert_eq!(s.run("--grace 0", &format!("{STRAY}; exit 3")).code, 3);
    s.shell("kill -0 $(cat stray)").fails(1, "No such process");
}

#[test]
fn leftovers_can_be_waited_for() {
    let s = Sandbox::new();
    s.add("--leftovers wait", &format!("({GATE}; echo late) & echo $$ >main; exit 4"));
    until("the main process to exit", || !s.read("main").is_empty() && s.shell("kill -0 $(cat main)").code == 1);
    assert_eq!(s.states(), "running");
    s.open_gate();
    assert_eq!(s.zzz("log -f 1").ok(), "late\n");
    assert_eq!(s.job(1)["exit_code"], 4);
}

#[test]
fn the_stop_signal_is_heard_and_an_endless_grace_is_waited_out() {
    let s = Sandbox::new();
    s.add(
        "--stop-signal hup --grace infinity",
        &format!("trap 'touch heard; {GATE}; exit 0' HUP; echo $$ >main; sleep 600 & wait"),
    );
    s.process_in("main");
    s.zzz("pause 1").ok();
    let cancel = s.spawn("cancel 1", &[]);
    until("the signal", || s.path("heard").exists());
    assert_eq!(s.why(1), "cancelled, and waiting for its processes to be gone");
    s.kill_daemon();
    s.open_gate();
    Output::of(cancel).ok();
    assert_eq!((&s.job(1)["state"], &s.job(1)["exit_code"]), (&json!("cancelled"), &json!(0)));
}

#[test]
fn a_timeout_holds_while_the_daemon_is_away() {
    let s = Sandbox::new();
    s.set_trap("before-spawn");
    s.add("--timeout 200ms", "sleep 600");
    let keeper = s.caught("before-spawn");
    s.kill_daemon();
    s.release("before-spawn");
    until("the keeper to finish alone", || !keeper.is_alive());
    s.zzz("wait 1").fails(1, "failed: attempt 1 reached its timeout of 200ms and was killed by signal TERM");
}

#[test]
fn retries_follow_the_policy() {
    let s = Sandbox::new();
    assert_eq!(s.run("--retry 5 --backoff 10ms,2,1s", "echo $ZZZ_ATTEMPT; [ $ZZZ_ATTEMPT = 3 ]").ok(), "1\n2\n3\n");
    let trace = s.zzz("trace 1").ok();
    assert!(trace.contains("→ retry in 10ms") && trace.contains("→ retry in 20ms"), "{trace}");

    s.run("--retry 1 --backoff 0", "exit 9").fails(9, "attempt 2 exited with status 9, and its retries are spent");
    s.run("--retry 9 --backoff 0 --retry-on 1,2", "exit $ZZZ_ATTEMPT").fails(3, "retry-on does not list that");
    s.run("--retry 1 --backoff 0 --retry-on timeout --timeout 50ms", "sleep 600")
        .fails(143, "attempt 2 reached its timeout");
    assert_eq!(s.run("--retry 9 --backoff 1h --give-up-after 30m", "false").code, 1);
    assert_has(s.why(5), "later than give-up-after allows");
    s.run("--ok-exit 24", "exit 24").ok();
    assert_eq!(s.job(6)["exit_code"], 24);
}

#[test]
fn a_backoff_frees_the_slot_and_outlasts_the_daemon() {
    let s = Sandbox::new();
    s.add("--retry 1 --backoff 1h", "false");
    s.zzz("run -- true").ok();
    s.kill_daemon();
    let why = s.why(1);
    assert!(
        why.starts_with("retrying in ") && why.ends_with("(retry 1 of 1): attempt 1 exited with status 1"),
        "{why}"
    );
    s.add("--retry 1 --backoff 300ms", "[ $ZZZ_ATTEMPT = 2 ]");
    until("its first attempt", || s.job(3)["history"][0].is_object());
    s.kill_daemon();
    s.zzz("wait 3").ok();
}

#[test]
fn handlers_run_once_in_the_system_queue_and_afresh_after_a_retry() {
    let s = Sandbox::new();
    s.write(
        "job.sexp",
        r#"
        (define (note what) (sh "echo $WHAT $ZZZ_CAUSE $ZZZ_CAUSE_STATE $ADDER >>out" :env (("WHAT" what))))
        (sh "test -e fixed" :retry 2 :backoff 0 :on-failure (note "bad") :on-success (note "good"))"#,
    );
    s.shell("ADDER=x $Z submit job.sexp; $Z wait; touch fixed; $Z retry 1; $Z wait").ok();
    assert_eq!(s.read("out"), "bad 1 failed x\ngood 1 succeeded x\n");
    assert_eq!((&s.job(2)["queue"], &s.job(2)["cause"]), (&json!("system"), &json!(1)));

    s.shell("$Z cancel $($Z add --on-failure 'echo cancelled >>out' -- sleep 600); $Z wait").ok();
    assert_eq!(s.states(), "succeeded succeeded succeeded cancelled");
}
