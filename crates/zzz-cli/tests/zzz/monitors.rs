//! Each check of the monitor: acting on a job that deserves it, and leaving a healthy one alone.

use crate::sandbox::{GATE, LEEWAY, Sandbox, assert_has, is_frozen, is_root, outlast_leeway, stat, until};

/// `hog.py MIB FORKS` touches that much memory, shares it with that many children, and waits for the gate.
const HOG: &str = "import os, sys, time
held = b'x' * (int(sys.argv[1]) << 20)
is_parent = all(os.fork() for _ in range(int(sys.argv[2])))
if is_parent: print(os.getpid(), file=open('hog', 'w'))
while not os.path.exists('go'): time.sleep(0.02)";
const SPIN: &str = "echo $$ >pid; until [ -e go ]; do :; done";

fn with_hog() -> Sandbox {
    let s = Sandbox::new();
    s.write("hog.py", HOG);
    s.zzz("queue default --slots 9").ok();
    s
}

fn mebibytes(s: &Sandbox, id: u64) -> u64 {
    s.job(id)["peak_memory"].as_u64().unwrap_or(0) >> 20
}

#[test]
fn a_memory_hog_that_has_left_its_session_is_stopped_with_no_daemon() {
    let s = with_hog();
    let script = "echo $$ >pid; until [ -e now ]; do sleep 0.01; done; (setsid python3 hog.py 200 0 &); sleep 600";
    let job = s.add("--max-memory 60M", script);
    let main = s.process_in("pid");
    s.kill_daemon();
    s.write("now", "");
    until("its keeper to stop it", || !main.is_alive());
    s.zzz(&format!("wait {job}")).fails(1, "was stopped: memory reached ");
    assert_has(s.why(job), " MiB, over its limit of 60 MiB");
    assert!((60..230).contains(&mebibytes(&s, job)));
    assert_has(s.zzz(&format!("show {job}")).ok(), "peak memory");
}

#[test]
fn memory_is_summed_over_the_tree_and_shared_pages_count_once() {
    let s = with_hog();
    let shared = s.add("--max-memory 100M", "python3 hog.py 60 8");
    let apart = s.add("--max-memory 100M", "python3 hog.py 60 0 & python3 hog.py 60 0; wait");
    s.zzz(&format!("wait {apart}")).fails(1, "over its limit of 100 MiB");
    until("the other to have been measured", || mebibytes(&s, shared) >= 60);
    s.open_gate();
    s.zzz(&format!("wait {shared}")).ok();
    assert!(mebibytes(&s, shared) < 100);
}

#[test]
fn a_child_on_its_way_to_an_exec_does_not_double_its_parents_memory() {
    let s = Sandbox::new();
    let spawner = "import os, time
held, until = b'x' * (60 << 20), time.time() + 4
while time.time() < until: os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)";
    s.write("spawner.py", spawner);
    s.run("--max-memory 100M", "python3 spawner.py").ok();
}

#[test]
fn cpu_time_counts_children_that_have_ended_and_a_share_is_a_rate() {
    let s = with_hog();
    let by_time = s.add(
        "--max-cpu 500ms --retry 1 --retry-on limit --backoff 0",
        "while :; do sh -c 'seq 99999 >/dev/null'; done",
    );
    let by_share = s.add("--max-cpu 1%", "while :; do :; done");
    let idle = s.submit(r#"(par (sh "sleep 4" :max-cpu 500ms) (sh "sleep 4" :max-cpu 1%))"#);
    s.zzz(&format!("wait {by_time}")).fails(1, "attempt 2 was stopped: CPU time reached ");
    assert!(s.job(by_time)["cpu_seconds"].as_f64().unwrap() >= 0.5);
    s.zzz(&format!("wait {by_share}")).fails(1, "%, over its limit of 1%");
    s.zzz(&format!("wait {idle}")).ok();
}

#[test]
fn silence_stops_only_a_job_that_writes_nothing() {
    let s = Sandbox::new();
    let job =
        s.add("--max-silence 2s", "for beat in 1 2 3 4 5 6; do echo $beat >&2; sleep 0.5; done; echo done; sleep 600");
    s.zzz(&format!("wait {job}")).fails(1, "was stopped: no output for 2s");
    assert!(s.zzz("log 1").ok().ends_with("done\n"));
}

#[test]
fn a_jobs_own_probe_stops_it_once_it_fails_and_its_handlers_still_run() {
    let s = Sandbox::new();
    s.write("well", "");
    let probe = r#"(probe (sh "echo $ZZZ_JOB >>probes; cat well") :interval 20ms :misses 2)"#;
    let job = s.submit(&format!(r#"(run "sleep" "600" :on-failure (say "told") :health {probe})"#));
    until("some probes", || s.read("probes").starts_with("1\n1\n1\n"));
    assert_eq!(s.states(), "running");
    s.shell("rm well").ok();
    s.zzz(&format!("wait {job}")).fails(1, "was stopped: unhealthy (its probe exited with status 1 (cat: well");
    s.zzz("wait").ok();
    assert_eq!(s.said(), "told");
    s.shell("$Z run --health 'test -e nowhere' -- true && $Z run --health '(port 1 :action note)' -- true").ok();
}

#[test]
fn a_check_can_note_or_renice_and_the_job_goes_on() {
    let s = with_hog();
    let job = s.add("--max-cpu 100ms,renice --max-silence 100ms,note", SPIN);
    let main = s.process_in("pid");
    until("both breaches", || {
        s.why(job).contains("(reniced: CPU time reached ") && s.why(job).contains("(noted: no output for 100ms)")
    });
    assert_eq!(stat(main, 19), "19");
    until("the trace", || s.zzz("trace 1").ok().contains("renice it"));
    s.open_gate();
    s.zzz(&format!("wait {job}")).ok();
    assert_has(s.why(job), "succeeded: attempt 1 exited with status 0 (");
    assert_has(s.why(job), "(noted: no output for 100ms)");
}

#[test]
fn a_step_that_a_check_pauses_while_the_daemon_is_away_waits_for_a_person() {
    let s = with_hog();
    let step = r#"(sh "echo $$ >pid; until [ -e now ]; do sleep 0.01; done; python3 hog.py 80 0")"#;
    let job = s.submit(&format!(r#"(seq :max-memory (40M pause) {step} (say "next"))"#));
    let main = s.process_in("pid");
    s.kill_daemon();
    s.write("now", "");
    until("it to be frozen", || is_frozen(main));
    until("a new daemon to know", || s.why(job).starts_with("paused: memory reached "));
    assert!(is_frozen(main));
    s.open_gate();
    s.zzz(&format!("resume {job}")).ok();
    s.zzz(&format!("wait {job}")).ok();
    assert!(mebibytes(&s, job) >= 80, "a group has the peak of its steps");
    assert_eq!(s.said(), "next");
}

#[test]
fn a_checks_pause_stops_the_timeout_of_a_group_while_the_daemon_is_away() {
    let s = with_hog();
    let step =
        format!(r#"(sh "echo $$ >pid; until [ -e now ]; do echo; sleep 0.01; done; {GATE}" :max-silence (1s pause))"#);
    let job = s.submit(&format!("(seq :timeout {LEEWAY:?} {step})"));
    let main = s.process_in("pid");
    s.kill_daemon();
    s.write("now", "");
    until("it to be frozen", || is_frozen(main));
    outlast_leeway();
    assert!(is_frozen(main));
    assert_has(s.why(job), "paused: no output for 1s");
    s.open_gate();
    s.shell(&format!("$Z resume {job} && $Z wait {job}")).ok();
}

#[test]
fn a_priority_that_is_not_allowed_changes_nothing() {
    let s = Sandbox::new();
    let without_right = if is_root() { "setpriv --bounding-set -sys_nice" } else { "" };
    s.shell(&format!("prlimit --nice=0 {without_right} $Z daemon start")).ok();
    let job = s.submit(&format!(r#"(seq (sh "{GATE}") (run "true"))"#));
    s.zzz(&format!("edit {job} --nice -20")).fails(1, "nothing was changed: Permission denied");
    s.open_gate();
    s.zzz(&format!("wait {job}")).ok();
}

#[test]
fn a_job_paused_for_longer_than_its_limits_is_not_stopped_and_is_probed_again() {
    let s = with_hog();
    let limits = format!(":timeout {LEEWAY:?} :keep-alive {LEEWAY:?} :max-silence {LEEWAY:?}");
    let probe = r#"(probe (sh "echo >>probes") :interval 20ms)"#;
    let job = s.submit(&format!(r#"(sh "echo $$ >pid; {GATE}" {limits} :health {probe})"#));
    s.process_in("pid");
    s.zzz(&format!("pause {job}")).ok();
    outlast_leeway();
    s.write("probes", "");
    s.zzz(&format!("resume {job}")).ok();
    until("more probes", || s.read("probes").len() > 1);
    s.open_gate();
    s.zzz(&format!("wait {job}")).ok();
}

#[test]
fn a_service_is_held_to_its_limits_and_can_be_reniced() {
    let s = with_hog();
    s.write(
        "app.sexp",
        r#"(service "hog" (run "python3" "hog.py" "90" "0") :max-memory 40M :restart temporary)
           (service "calm" (run "sleep" "600") :max-memory 40M)"#,
    );
    s.zzz("apply app.sexp").ok();
    until("the hog to fail", || s.service("hog")["state"] == "failed");
    assert_has(s.zzz("why hog").ok(), "over its limit of 40 MiB");
    s.zzz("service renice calm --nice 7").ok();
    assert_eq!(stat(s.pids()["calm"], 19), "7");
    s.write("bad.sexp", r#"(service "x" (run "true") :max-cpu (1h pause))"#);
    s.zzz("check bad.sexp").fails(1, "a service cannot be paused");
}

#[test]
fn priority_changes_for_every_thread_and_for_the_steps_to_come() {
    let s = Sandbox::new();
    let threads = "import os, threading, time
def wait():
    while not os.path.exists('go'): time.sleep(0.02)
    print(os.nice(0))
threading.Thread(target=wait).start()
print(os.getpid(), file=open('pid', 'w'))";
    s.write("threads.py", threads);
    let job = s.submit(r#"(seq :nice 3 (sh "python3 threads.py; ionice") (sh "nice; ionice"))"#);
    assert_eq!(stat(s.process_in("pid"), 19), "3");
    s.zzz(&format!("edit {job} --nice 12 --io-class idle")).ok();
    s.zzz(&format!("edit {job} --nice 13 --retry 1")).fails(1, "is running, so it cannot be changed");
    s.open_gate();
    s.zzz(&format!("wait {job}")).ok();
    assert_eq!([s.zzz("log 1/1").ok(), s.zzz("log 1/2").ok()], ["12\nidle\n"; 2]);
}

#[test]
fn progress_is_shown_for_any_job_and_is_not_the_next_ones() {
    let s = Sandbox::new();
    let job = s.add(
        "",
        &format!("echo ${{NOTIFY_SOCKET-unset}}; $ZZZ alive --progress '3 of 10'; {GATE}; $ZZZ alive --progress all"),
    );
    until("its progress", || s.zzz("show 1").ok().contains("progress       3 of 10"));
    s.open_gate();
    s.run("", "true").ok();
    assert_eq!((&s.job(job)["progress"], s.job(2)["progress"].is_null()), (&"all".into(), true));
    assert_eq!(s.zzz("log 1").ok(), "unset\n");
}

#[test]
fn the_first_answer_after_a_crash_knows_what_a_check_did_meanwhile() {
    let s = Sandbox::new();
    s.add("--keep-alive 1s", "echo $$ >pid; until [ -e go ]; do $ZZZ alive; done; exec sleep 600");
    let job = s.process_in("pid");
    let keeper = crate::sandbox::parent(job);
    s.kill_daemon();
    s.open_gate();
    until("the keeper to leave", || !keeper.is_alive());
    assert_eq!(s.why(1), "failed: attempt 1 was stopped: no keep-alive for 1s");
}
