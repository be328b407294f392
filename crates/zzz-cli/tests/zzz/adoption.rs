//! Services outlive daemons, and come back after a reboot.

use std::time::Duration;

use crate::sandbox::{
    GATE, LEEWAY, Output, Sandbox, assert_has, eventually, kill, outlast_leeway, parent, seed, until,
};

#[test]
fn the_next_daemon_keeps_counts_and_backoff_and_acts_on_the_exits_that_it_missed() {
    let s = Sandbox::new();
    s.write(
        "app.sexp",
        r#"(service "loop" (sh "echo >>tries") :backoff 1h)
        (supervisor "app" :strategy rest-for-one :intensity (2 "1h") :restart temporary
          (service "a" (run "sleep" "600")) (service "b" (run "sleep" "600")) (service "c" (run "sleep" "600")))"#,
    );
    s.zzz("apply app.sexp").ok();
    until("the backoff", || s.service("loop")["state"] == "backing-off");
    for restarts in 0..=2 {
        until("the tree", || s.service("b")["restarts"] == restarts && s.zzz("service status app").code == 0);
        let before = s.pids();
        s.kill_daemon();
        kill(before["b"]);
        assert!(before["c"].is_alive());
        s.zzz("daemon start").ok();
        until("the later sibling to be stopped", || !before["c"].is_alive());
        assert!(restarts == 2 || before["a"].is_alive());
    }
    until("the give-up", || s.service("app")["state"] == "failed");
    assert_has(s.zzz("why app").ok(), "gave up after 2 restarts in 1h, when b was killed by signal KILL");
    assert_has(s.zzz("why loop").ok(), "restarting in ");
    assert_eq!(s.read("tries"), "\n\n");
}

#[test]
fn one_that_became_ready_while_the_daemon_was_away_is_not_late() {
    let s = Sandbox::new();
    s.write("app.sexp", format!(r#"(service "slow" (sh "echo $$ >pid; {GATE}; $ZZZ ready; touch told; sleep 600") :ready notify :start-timeout {LEEWAY:?})"#));
    s.zzz("apply app.sexp").ok();
    let process = s.process_in("pid");
    s.kill_daemon();
    s.open_gate();
    until("it to be ready", || s.path("told").exists());
    outlast_leeway();
    s.zzz("service start slow").ok();
    assert_eq!(s.pids()["slow"], process);
}

#[test]
fn a_start_that_the_daemon_did_not_live_to_order_costs_nothing() {
    let s = Sandbox::new();
    s.set_trap("before-order");
    s.write("app.sexp", r#"(service "once" (sh "echo $ZZZ_ATTEMPT >>starts; exec sleep 600") :restart temporary)"#);
    let apply = s.spawn("apply app.sexp --wait", &[]);
    kill(s.caught("before-order"));
    Output::of(apply).ok();
    until("its start", || s.read("starts") == "1\n");
}

#[test]
fn a_killed_keeper_takes_its_service_with_it_before_another_starts() {
    let s = Sandbox::new();
    s.apply(r#"(service "db" (sh "flock -n lock sh -c '$ZZZ ready; sleep 600' || touch overlap") :ready notify)"#);
    kill(parent(s.pids()["db"]));
    until("a restart", || {
        s.zzz("why db").ok().contains("after 1 restart; before this, it was interrupted: its keeper was killed")
    });
    assert!(!s.path("overlap").exists());
}

#[test]
fn after_a_reboot_everything_starts_afresh_and_in_order() {
    let s = Sandbox::new();
    let service =
        |name| format!(r#"(service "{name}" (sh "echo {name} >>starts; $ZZZ ready; exec sleep 600") :ready notify)"#);
    let [a, b, c] = ["a", "b", "c"].map(service);
    s.apply(&format!(r#"(queue "q" :slots 3) (supervisor "app" :intensity (0 "1h") :restart temporary {a} {b} {c})"#));
    s.shell("$Z service stop b; rm starts app.sexp").ok();
    s.kill_everything();
    until("the tree", || s.pids().len() == 2 && s.service("app")["state"] == "running");
    assert_eq!((s.read("starts"), &s.json("queue q")[0]["slots"]), ("a\nc\n".into(), &3.into()));
}

#[test]
fn no_second_copy_starts_even_when_the_ledger_is_lost() {
    let s = Sandbox::lone();
    let file = r#"(service "db" (sh "flock -n lock sh -c '$ZZZ ready; sleep 600' || touch overlap") :ready notify)"#;
    s.apply(file);
    let first = s.pids()["db"];
    s.shell("$Z daemon stop; cp home/ledger.db old; $Z service restart db; $Z daemon stop; cp old home/ledger.db").ok();
    s.zzz("doctor --salvage").ok();
    let second = eventually("its adoption", || s.pids().get("db").copied());
    assert!(first != second && s.service("db")["restarts"] == 0);

    s.shell("$Z daemon stop; rm home/ledger.db*").ok();
    s.zzz("tree").fails(1, "ledger.db is missing");
    s.zzz("doctor --salvage").fails(0, "applied again): db");
    s.apply(file);
    assert!(!second.is_alive() && !s.path("overlap").exists());

    let third = s.pids()["db"];
    s.shell("$Z daemon stop; rm home/ledger.db*").ok();
    [parent(parent(third)), parent(third)].into_iter().for_each(kill);
    s.zzz("doctor --salvage").ok();
    s.apply(file);
    assert!(!third.is_alive() && !s.path("overlap").exists());
}

#[test]
fn whenever_the_daemon_is_killed_no_service_runs_twice_or_stays_down() {
    let (s, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed()));
    s.write(
        "brief",
        "flock -n $ZZZ_SERVICE.lock sleep 0.0$1 || echo $ZZZ_SERVICE >>overlaps; echo $ZZZ_ATTEMPT >>$ZZZ_SERVICE.runs",
    );
    s.apply(r#"(service "steady" (run "sleep" "600"))"#);
    let steady = s.pids()["steady"];
    s.write(
        "churn.sexp",
        r#"(supervisor "churn" :intensity infinity (service "brief" (run "sh" "brief" "2") :instances 3))"#,
    );
    s.zzz("apply churn.sexp").ok();
    let all_runs = ["brief.0.runs", "brief.1.runs", "brief.2.runs"];
    let each_runs_again = || {
        for (runs, so_far) in all_runs.map(|runs| (runs, s.read(runs).len())) {
            until("another run", || s.read(runs).len() > so_far);
        }
    };
    for round in 0..100 {
        s.zzz("daemon start").ok();
        // On a slow machine, few daemons would live long enough to start a run.
        if round % 10 == 0 {
            each_runs_again();
        }
        // This is the seeded moment, and not a wait for anything.
        std::thread::sleep(Duration::from_micros(random.u64(0..40_000)));
        s.kill_daemon();
    }
    assert_eq!((s.pids()["steady"], s.read("overlaps")), (steady, String::new()));
    each_runs_again();
    for runs in all_runs {
        let numbers: Vec<u32> = s.read(runs).lines().map(|line| line.parse().unwrap()).collect();
        assert!(numbers.len() > 10 && numbers.iter().copied().eq(1..=numbers.len() as u32), "{numbers:?}");
    }
}
