//! The daemon's own life, its limits, and its socket.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

use crate::sandbox::{GATE, Output, Sandbox, assert_has, is_root, kill, parent, stat, until};

#[test]
fn twenty_racing_clients_start_one_daemon() {
    let s = Sandbox::new();
    let racers: Vec<_> = (0..20).map(|_| s.spawn("add -- true", &[])).collect();
    let mut ids: Vec<u64> =
        racers.into_iter().map(|racer| Output::of(racer).ok().trim_end().parse().unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, (1..=20).collect::<Vec<_>>());
    s.zzz("wait 1-20").ok();
    assert_eq!(s.zzz("trace").ok().matches("the daemon started").count(), 1);
    assert_eq!(fs::metadata(&s.home).unwrap().permissions().mode() & 0o777, 0o700);
    s.zzz("daemon run").fails(1, "already");
}

#[test]
fn it_holds_nothing_of_its_starters() {
    let s = Sandbox::new();
    // Under a terminal, with a relative home, and with a stray pipe that would keep `cat` waiting.
    s.shell("mkdir cwd; cd cwd; ZZZ_HOME=../home script -qec '$Z run -- true 7>&1 8>held | cat' /dev/null").ok();
    assert_eq!(s.processes().len(), 3);
    for process in s.processes() {
        let held = s.shell(&format!("readlink /proc/{0}/cwd /proc/{0}/fd/*", process.pid)).ok();
        assert!(!["cwd", "pipe:", "/dev/pts"].iter().any(|part| held.contains(part)), "{held}");
        assert_eq!(
            (stat(process, 6), stat(process, 7)),
            (process.pid.to_string(), "0".into()),
            "its own session, and no terminal"
        );
    }
}

#[test]
fn stop_leaves_work_running_unless_all_is_asked_for() {
    let s = Sandbox::new();
    s.zzz("daemon status").fails(1, "not running");
    s.zzz("daemon stop").ok();
    assert!(!s.home.exists());

    s.add("", "echo $$ >main; exec sleep 600");
    s.add("", "touch next");
    let (main, daemon) = (s.process_in("main"), s.daemon().unwrap());
    s.zzz("daemon stop").ok();
    assert!(main.is_alive() && !daemon.is_alive());
    until("the adoption", || s.job(1)["pid"] == main.pid);

    s.zzz("daemon stop --all").ok();
    assert!(!main.is_alive() && !s.path("next").exists());
    until("the keepers to leave", || s.processes().is_empty());
    s.zzz("wait").ok();
    assert_eq!(s.states(), "interrupted succeeded");
}

#[test]
fn a_daemon_that_a_job_starts_outlives_that_job() {
    let s = Sandbox::new();
    s.add("--queue timed", "echo $$ >bystander; exec sleep 600");
    s.add("", &format!("echo $$ >main; {GATE}; $ZZZ add --queue timed --sh 'echo $$ >added; exec sleep 600'"));
    let (bystander, main) = (s.process_in("bystander"), s.process_in("main"));
    s.kill_daemon();
    s.open_gate();
    let added = s.process_in("added");
    let daemon = s.daemon().unwrap();
    s.zzz("wait 2").ok();
    // The old nursery is now the daemon's parent, and must not take it for a stray.
    kill(parent(bystander));
    s.zzz("wait 1").fails(1, "keeper was killed");
    assert!(!main.is_alive() && daemon.is_alive() && added.is_alive());
}

#[test]
fn reads_are_answered_while_a_commit_stalls() {
    let s = Sandbox::new();
    s.zzz("run -- echo first").ok();
    s.set_trap("before-commit");
    let mut add = s.spawn("add -- true", &[]);
    s.caught("before-commit");
    assert_eq!(s.states(), "succeeded");
    s.shell("set -e; $Z why 1; $Z log 1; $Z queue; $Z trace; $Z wait 1; $Z daemon status").ok();
    assert!(add.try_wait().unwrap().is_none(), "it was acknowledged before its commit");
    s.release("before-commit");
    assert_eq!(Output::of(add).ok(), "2\n");
}

#[test]
fn three_hundred_jobs_run_at_once_under_a_limit_of_1024_files() {
    let s = Sandbox::new();
    let job = "ulimit -Sn >>limits; exec flock -s gate true";
    let gate = fs::File::create(s.path("gate")).unwrap();
    gate.lock().unwrap();
    s.shell(&format!(
        "ulimit -n 1024; $Z queue default --slots 300; ulimit -Sn 777; yes '{job}' | head -300 | $Z add --lines -"
    ))
    .ok();
    until("all to be running", || s.read("limits").lines().count() == 300);
    s.shell("ulimit -n 1024; $Z daemon restart").ok();
    drop(gate);
    s.zzz("wait 1-300").ok();
    assert_eq!(s.read("limits"), "777\n".repeat(300));
}

#[test]
fn jobs_beyond_the_file_limit_wait_and_say_so() {
    let s = Sandbox::new();
    s.shell("ulimit -n 100; $Z queue default --slots 200; yes 'sleep 600' | head -60 | $Z add --lines - >/dev/null")
        .ok();
    assert_has(s.why(60), "limit on open files allows 50 jobs at once");
    s.zzz("cancel 1-10").ok();
    assert_eq!(s.job(60)["state"], "running");
}

#[test]
fn the_highest_file_limit_is_passed_on_and_never_walked_through() {
    let s = Sandbox::new();
    let raise = "ulimit -n $(cat /proc/sys/fs/nr_open) 2>/dev/null; ulimit -Sn hard";
    let output = s.shell(&format!("{raise}; ulimit -n; strace -fo calls -e close,close_range $Z daemon run 2>err & until [ -s err ]; do sleep 0.01; done; $Z run --sh 'ulimit -n'; $Z daemon stop; wait")).ok();
    let limits: Vec<_> = output.lines().collect();
    assert_eq!(limits[0], limits[1]);
    assert!(
        (10..500).contains(&s.read("calls").lines().count()),
        "descriptors are closed by the list, not by the limit"
    );
}

#[test]
fn a_home_that_cannot_be_used_is_refused_by_name() {
    let mut s = Sandbox::new();
    s.home = s.path(&"long".repeat(30));
    s.zzz("add -- true").fails(1, "too long for a Unix socket, which holds 107 bytes; set ZZZ_HOME to a shorter path");
    s.home = s.path("mine");
    s.write("mine/tmp/precious", "x");
    s.zzz("add -- true").fails(1, "in use for other things");
    assert_eq!(s.read("mine/tmp/precious"), "x");
    s.home = s.path("newer");
    s.write("newer/zzz-format-2", "");
    s.zzz("ls").fails(1, "format 2, from a newer zzz");
}

#[test]
fn it_leaves_when_its_home_is_deleted() {
    let s = Sandbox::new();
    s.zzz("run -- true").ok();
    s.shell("mv home old; rm -r old").ok();
    until("everything to end", || s.processes().is_empty());
}

#[test]
fn bad_settings_are_shown_with_their_place() {
    let s = Sandbox::new();
    s.zzz("daemon start").ok();
    s.write(".config/zzz/config.sexp", "; mine\n(retention :agee 5)");
    s.zzz("daemon restart").fails(1, "config.sexp:2:12: unknown option `:agee`; did you mean `:age`?");
    s.kill_daemon();
    s.zzz("ls").fails(1, "config.sexp:2:12");
    s.zzz("doctor").fails(1, "config.sexp:2:12");
    s.shell("ZZZ_CONFIG=absent $Z ls").fails(1, "cannot read the settings");
}

fn curl(s: &Sandbox, arguments: &[&str], path: &str) -> (Value, u16) {
    let mut curl = s.program("curl");
    curl.args(["-s", "-w", "\n%{http_code}", "--unix-socket", "home/socket"])
        .args(arguments)
        .arg(format!("http://localhost{path}"));
    let output = Output::of(curl.spawn().unwrap()).ok();
    let (body, status) = output.rsplit_once('\n').unwrap();
    (serde_json::from_str(body).unwrap(), status.parse().unwrap())
}

#[test]
fn any_http_client_can_drive_it() {
    let s = Sandbox::new();
    s.zzz("daemon start").ok();
    let job = r#"{"jobs": [{"sh": "echo $A", "env": {"A": "hi"}, "retry": 1, "on_success": {"argv": ["true"]}}]}"#;
    for _ in 0..2 {
        assert_eq!(curl(&s, &["-H", "Idempotency-Key: once", "-d", job], "/v1/jobs").0["ids"], json!([1]));
    }
    assert_eq!(curl(&s, &["-d", r#"{"select": {"jobs": [1]}}"#], "/v1/jobs/wait").0["counts"]["succeeded"], 1);
    assert_eq!(curl(&s, &[], "/v1/jobs/1"), (s.job(1), 200));
    assert_eq!(s.zzz("log 1").ok(), "hi\n");

    for (body, path, status) in [
        ("{", "/v1/jobs", 400),
        (r#"{"job": []}"#, "/v1/jobs", 400),
        (r#"{"jobs": [{"argv": []}]}"#, "/v1/jobs", 400),
        (r#"{"jobs": [{"sh": "x", "a b": 1}]}"#, "/v1/jobs", 400),
        (r#"{"source": "(run", "directory": "/"}"#, "/v1/jobs", 400),
        (r#"{"jobs": [{"Key": "k"}], "lines": "a\nb"}"#, "/v1/jobs", 400),
        ("{}", "/v1/jobs/remove", 400),
        (r#"{"jobs": [18446744073709551615]}"#, "/v1/jobs/cancel", 400),
        (r#"{"jobs": [99]}"#, "/v1/jobs/cancel", 404),
        ("{}", "/v2/jobs", 404),
    ] {
        let (fault, answered) = curl(&s, &["-d", body], path);
        assert!(answered == status && fault["error"].is_string() && fault["message"].is_string(), "{body}: {fault}");
    }
}

#[test]
fn another_user_is_refused_even_if_the_socket_is_open_to_all() {
    if !is_root() {
        return;
    }
    let s = Sandbox::new();
    s.zzz("daemon start").ok();
    for path in [s.root.path(), &s.home, &s.home.join("socket")] {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
    let mut curl = s.program("curl");
    curl.args([
        "-s",
        "--unix-socket",
        "home/socket",
        "-d",
        r#"{"jobs": [{"sh": "true"}]}"#,
        "http://localhost/v1/jobs",
    ]);
    assert_has(Output::of(curl.uid(65534).gid(65534).spawn().unwrap()).stdout, "belongs to another user");
    assert_eq!(s.states(), "");
}
