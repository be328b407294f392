//! Output: all of it, in order, and within bounds.

use std::fs;

use serde_json::json;

use crate::sandbox::{GATE, Output, Sandbox, assert_has, parent, until};

#[test]
fn a_log_can_be_read_by_stream_by_attempt_and_with_times() {
    let s = Sandbox::new();
    // Each line waits until the last has arrived, since two pipes have no order of their own.
    let arrived =
        |text| format!("until grep -q {text}$ZZZ_ATTEMPT $ZZZ_JOB_DIR/output.log 2>/dev/null; do sleep 0.01; done");
    let script = format!("echo err$ZZZ_ATTEMPT >&2; {}; printf 'out%s\\0\\377' $ZZZ_ATTEMPT; false", arrived("err"));
    s.add("--retry 1 --backoff 0", &script);
    assert_eq!(s.zzz("log -f 1").bytes, b"err1\nout1\0\xfferr2\nout2\0\xff");
    assert_eq!(fs::read(s.home.join("jobs/0/1/output.log")).unwrap(), s.zzz("log 1").bytes);
    assert_eq!(s.zzz("log 1 --stderr").ok(), "err1\nerr2\n");
    assert_eq!(s.zzz("log 1 --stdout --attempt 2").bytes, b"out2\0\xff");
    s.zzz("log 1 --attempt 3").fails(1, "no attempt 3");

    let stamped = s.zzz("log 1 --stderr --timestamps").ok();
    let times: Vec<jiff::Timestamp> =
        stamped.lines().map(|line| line.split_once(" err").unwrap().0.parse().unwrap()).collect();
    assert!(times.len() == 2 && times.is_sorted());
    let piece = s.json("log 1").remove(0);
    assert_eq!([&piece["stream"], &piece["attempt"], &piece["text"]], [&json!("stderr"), &json!(1), &json!("err1\n")]);
}

#[test]
fn a_flood_is_cut_in_the_middle_in_bounded_memory_and_disk() {
    let s = Sandbox::new();
    s.add(
        "--max-output 1M --stop-signal KILL",
        "echo $$ >main; echo start; head -c 100000000 /dev/zero; touch flooding; yes line",
    );
    let keeper = parent(s.process_in("main"));
    until("the endless lines", || s.path("flooding").exists() && s.zzz("log 1").stdout.ends_with("line\n"));
    assert_eq!(s.run("--queue timed", "echo unharmed").ok(), "unharmed\n");
    for process in [keeper, s.daemon().unwrap()] {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap();
        let peak_kib: u64 = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        assert!(peak_kib < 50 << 10, "{peak_kib} KiB");
    }
    s.zzz("cancel 1").ok();
    let on_disk: u64 =
        fs::read_dir(s.home.join("jobs/0/1")).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(on_disk < 1100 << 10, "{on_disk} bytes");
    let log = s.zzz("log 1").ok();
    assert!(
        log.starts_with("start\n")
            && log.contains("line\nline\n")
            && log.matches("of output was cut here]").count() == 1
    );

    s.add("--max-output 1K", "seq 100000");
    s.zzz("wait 3").ok();
    let log = s.zzz("log 3").ok();
    assert!(log.starts_with("1\n2\n") && log.ends_with("99999\n100000\n") && log.len() < 1100, "{log}");
}

#[test]
fn an_attempt_ends_with_its_processes_and_not_with_its_pipes() {
    let s = Sandbox::new();
    s.add("", &format!("echo $$ >main; {GATE}; echo last"));
    let stdout = format!("/proc/{}/fd/1", s.process_in("main").pid);
    let _held_by_a_stranger = fs::File::options().write(true).open(stdout).unwrap();
    s.open_gate();
    assert_eq!(s.zzz("log -f 1").ok(), "last\n");

    s.add("", "exec >&- 2>&-; echo $$ >mute; exec sleep 600");
    s.process_in("mute");
    assert_eq!(s.states(), "succeeded running");
}

#[test]
fn followers_ride_out_a_killed_and_a_stopped_daemon() {
    let s = Sandbox::new();
    let run = s.spawn("run --sh", &[&format!("echo before; echo $$ >main; {GATE}; echo after; exit 5")]);
    s.process_in("main");
    let [log, wait] = ["log -f 1", "wait 1"].map(|line| s.spawn(line, &[]));
    s.kill_daemon();
    until("a follower to start another daemon", || s.daemon().is_some());
    s.zzz("daemon stop").ok();
    s.open_gate();
    s.zzz("daemon start").ok();

    let run = Output::of(run);
    assert_eq!((run.code, &*run.stdout), (5, "before\nafter\n"));
    assert_eq!(Output::of(log).ok(), "before\nafter\n");
    Output::of(wait).fails(1, "exited with status 5");
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let s = Sandbox::new();
    s.zzz("run -- seq 200000").ok();
    for line in ["log 1", "ls", "trace --json", "show 1"] {
        let mut command = s.program(crate::sandbox::ZZZ);
        let closed = std::io::pipe().unwrap().1;
        let output = Output::of(command.args(line.split(' ')).stdout(closed).spawn().unwrap());
        assert_eq!((output.code, &*output.stderr), (0, ""));
    }
    assert_has(s.shell("$Z log 1 >/dev/full").stderr, "No space left");
}
