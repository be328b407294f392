//! When a service is ready, and whether it stays well. Keepers find out, daemon or no daemon.

use std::net::TcpListener;

use crate::sandbox::{GATE, Sandbox, assert_has, free_port, until};

#[test]
fn each_way_of_being_ready_holds_back_what_comes_after() {
    let port = free_port();
    let ways = [
        ("notify", "$ZZZ ready; sleep 600"),
        ("notify", "systemd-notify --ready; sleep 600"),
        (
            r#"(line "^listening on \\d+$")"#,
            "printf 'listen' >&2; echo noise; printf 'ing on 80\\\\r\\\\n' >&2; sleep 600",
        ),
        (r#"(probe (sh "test -e \"$FLAG\""))"#, "touch flag; sleep 600"),
        (&format!("(port {port})"), "sleep 600"),
        ("exit", "true"),
    ];
    for (ready, script) in ways {
        let s = Sandbox::new();
        let first =
            format!(r#"(sh "echo listening on 80 soon; {GATE}; {script}" :env (("FLAG" "flag"))) :ready {ready}"#);
        let next = r#"(run "sleep" "600")"#;
        s.write("app.sexp", format!(r#"(supervisor "app" (service "first" {first}) (service "second" {next})) (service "third" {next} :start-after "app")"#));
        s.zzz("apply app.sexp").ok();
        until("its first line", || !s.zzz("log first").ok().is_empty());
        s.zzz("service status first").fails(1, "starting for");
        assert_eq!(
            s.zzz("why second third").ok(),
            "second: waiting for first, which is starting\nthird: waiting for app, which is starting\n"
        );
        s.open_gate();
        let _listener = ready.contains("port").then(|| TcpListener::bind(("127.0.0.1", port)).unwrap());
        until(ready, || s.zzz("service status").code == 0);
        assert!(s.json("tree").iter().all(|service| service["restarts"] == 0), "{ready}");
    }
}

#[test]
fn a_start_that_is_late_or_short_has_failed() {
    let s = Sandbox::new();
    let file = r#"(service "late" (run "sleep" "600") :ready (probe (sh "echo no database; exit 2")) :start-timeout 3s :restart temporary)
                  (service "short" (sh "echo >>tries") :ready (up-for 1h) :start-retries 2)
                  (service "long" (run "sleep" "600") :ready (up-for 50ms))"#;
    s.write("app.sexp", file);
    s.zzz("apply app.sexp").ok();
    until("all to settle", || {
        s.json("tree").iter().map(|it| it["state"].as_str().unwrap()).eq(["failed", "failed", "running"])
    });
    assert_has(s.zzz("why late").ok(), "was not ready within 3s (its probe exited with status 2 (no database))");
    assert_eq!(s.read("tries"), "\n\n\n");
}

#[test]
fn a_set_up_step_is_tried_until_it_succeeds_and_runs_again_when_it_changes() {
    let s = Sandbox::new();
    let file = r#"(service "migrate" (sh "echo v1 >>events; test $ZZZ_ATTEMPT != 1") :ready exit)
                  (service "web" (sh "echo web-v1 >>events; $ZZZ ready; exec sleep 600") :ready notify :start-after "migrate")"#;
    s.write("app.sexp", file);
    s.zzz("apply app.sexp").ok();
    until("both", || s.zzz("service status migrate web").code == 0);
    s.zzz("daemon restart").ok();
    s.apply(&file.replace("v1", "v2"));
    assert_eq!(s.read("events"), "v1\nv1\nweb-v1\nv2\nweb-v2\n");
}

#[test]
fn missed_probes_make_it_unhealthy_and_enough_of_them_stop_it_without_a_daemon() {
    let s = Sandbox::new();
    s.write("well", "");
    let probe = r#"(probe (sh "echo >>probes; test -e well || sleep 600") :interval 20ms :timeout 1s :misses"#;
    s.apply(&format!(r#"(service "tolerant" (run "sleep" "600") :health {probe} 1000)) (service "strict" (run "sleep" "600") :health {probe} 2))"#));
    let before = s.pids();
    until("some probes", || s.read("probes").len() > 6);
    s.shell("$Z daemon stop; rm well").ok();
    until("the strict one to be stopped", || !before["strict"].is_alive());
    s.zzz("daemon start").ok();
    until("the other to be unhealthy", || {
        s.zzz("service status tolerant").stdout.contains("but unhealthy (its probe took too long)")
    });
    s.zzz("service status tolerant").fails(1, "");
    s.write("well", "");
    until("both to be well", || s.zzz("service status").code == 0);
    assert_has(s.zzz("trace strict").ok(), "was stopped: unhealthy (its probe took too long, 2 times in a row)");
    assert_eq!(s.pids()["tolerant"], before["tolerant"]);
}

#[test]
fn the_watchdog_stops_a_service_or_a_job_that_falls_silent() {
    let s = Sandbox::new();
    let beats =
        "echo $WATCHDOG_USEC >interval; for beat in $(seq 10); do $ZZZ alive; sleep 0.5; done; echo done; sleep 600";
    let job = s.add("--keep-alive 4s", beats);
    s.write(
        "app.sexp",
        format!(
            r#"(service "quiet" (sh "$ZZZ ready; {beats}") :ready notify :keep-alive 4s :restart temporary)
           (service "frank" (sh "systemd-notify WATCHDOG=trigger; sleep 600") :keep-alive 1h :restart temporary)"#
        ),
    );
    s.zzz("apply app.sexp").ok();
    s.zzz(&format!("wait {job}")).fails(1, "was stopped: no keep-alive for 4s");
    until("both to fail", || s.json("tree").iter().all(|service| service["state"] == "failed"));
    assert_has(s.zzz("why quiet").ok(), "was stopped: no keep-alive for 4s");
    assert_has(s.zzz("why frank").ok(), "triggered its own watchdog");
    assert_eq!([s.zzz("log quiet").ok(), s.zzz("log 1").ok(), s.read("interval")], ["done\n", "done\n", "4000000\n"]);
    s.shell("$Z alive && $Z ready").ok();
}

#[test]
fn a_program_that_forks_is_followed_by_its_pid_file_and_a_stale_one_is_ignored() {
    let s = Sandbox::new();
    s.write("main.pid", std::process::id().to_string());
    s.write(
        "daemonise",
        format!("setsid sh -c '{GATE}; echo $$ >main.pid; until [ -e quit ]; do sleep 0.01; done; exit 9' &"),
    );
    s.write(
        "app.sexp",
        r#"(service "old" (run "sh" "daemonise") :pid-file "main.pid" :restart temporary)
                           (service "liar" (run "true") :pid-file "main.pid" :restart temporary)"#,
    );
    s.zzz("apply app.sexp").ok();
    until("the liar to be found out", || {
        s.zzz("why liar").ok().contains("its pid file never named a process of its own")
    });
    s.zzz("service status old").fails(1, "waiting for its pid file");
    s.open_gate();
    until("it to be ready", || s.zzz("service status old").code == 0);
    assert_eq!(s.pids()["old"], s.process_in("main.pid"));
    s.write("quit", "");
    until("its own status", || s.service("old")["last"]["exit_code"] == 9);
}

#[test]
fn stop_first_main_lets_a_program_stop_its_own_children() {
    for (which, expected) in [("main", "main\nchild\n"), ("all", "child\nmain\n")] {
        let s = Sandbox::new();
        s.write("child", "trap 'echo child >>events; exit' TERM; $ZZZ ready; sleep 600 & wait");
        s.write("main", "trap 'sleep 1; echo main >>events; exit' TERM; sh child & wait");
        s.apply(&format!(r#"(service "two" (run "sh" "main") :ready notify :stop-first {which} :grace 1m)"#));
        s.zzz("service stop two").ok();
        assert_eq!(s.read("events"), expected);
    }
}
