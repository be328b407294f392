//! The trace, and how long things are kept.

use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::sandbox::{GATE, Output, Sandbox, until};

fn ids(s: &Sandbox) -> Vec<u64> {
    s.json("ls --all").iter().map(|job| job["id"].as_u64().unwrap()).collect()
}

fn with_retention(options: &str) -> Sandbox {
    let s = Sandbox::new();
    s.write(".config/zzz/config.sexp", format!("(retention {options})"));
    s
}

#[test]
fn the_trace_can_be_followed_across_a_crash_without_a_gap() {
    let s = Sandbox::new();
    let mut follower = s.spawn("trace -f --json", &[]);
    s.zzz("run -- true").ok();
    s.kill_daemon();
    s.zzz("run --retry 1 --backoff 0 -- false").fails(1, "");
    let stored = s.json("trace");
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines().take(stored.len());
    let followed: Vec<Value> = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert_eq!(followed, stored);

    let decisions: Vec<_> = s.json("trace 2").iter().map(|entry| entry["decisions"][0]["decision"].clone()).collect();
    assert_eq!(decisions, ["wait", "start", "retry", "start", "failed"]);
    assert_eq!(s.json("trace --since 3"), stored[3..]);
    assert_eq!(s.json("trace -n 2"), stored[stored.len() - 2..]);
}

#[test]
fn the_oldest_jobs_and_entries_go_past_the_count() {
    let s = with_retention(":jobs 5 :trace 20");
    s.shell("yes 'echo output' | head -30 | $Z add --lines -; $Z wait").ok();
    assert_eq!(ids(&s), [26, 27, 28, 29, 30]);
    until("their directories to go", || {
        s.shell("find home/jobs/0 home/purge -mindepth 1 -maxdepth 1 | wc -l").ok() == "5\n"
    });
    assert!((20..25).contains(&s.json("trace").len()));
    assert_eq!(s.add("", "true"), 31);
}

#[test]
fn old_jobs_go_with_nobody_asking() {
    let s = with_retention(":age 200ms");
    s.add("", "touch ran");
    until("it to run and go", || s.path("ran").exists() && !s.home.join("jobs/0/1").exists());
    assert_eq!(s.states(), "");
}

#[test]
fn jobs_stay_while_another_with_their_label_is_still_to_run() {
    let s = with_retention(":jobs 2");
    s.add("--label sweep --queue timed", GATE);
    for flags in ["--label sweep", "", "--label sweep", "--label other", "", ""] {
        s.run(flags, "true").ok();
    }
    assert_eq!(ids(&s), [1, 2, 4, 6, 7]);
    s.open_gate();
    s.zzz("wait").ok();
    assert_eq!(ids(&s), [1, 7]);
}

#[test]
fn rm_stops_a_running_job_and_follows_no_link() {
    let s = Sandbox::new();
    s.write("precious/file", "x");
    s.add("", "ln -s $PWD/precious $ZZZ_JOB_DIR/link; echo $$ >main; exec sleep 600");
    s.add("--after 1", "true");
    let main = s.process_in("main");
    s.zzz("rm 1").ok();
    assert!(!main.is_alive() && !s.home.join("jobs/0/1").exists());
    assert_eq!(s.why(2), "cancelled: it needed job 1, which is no longer on record");
    until("the purge", || s.shell("ls home/purge").ok().is_empty());
    assert_eq!(s.read("precious/file"), "x");
}

#[test]
fn a_wait_knows_how_the_jobs_went_that_retention_took_meanwhile() {
    for (first, status) in [("true", 0), ("false", 1)] {
        let s = with_retention(":jobs 2");
        s.shell(&format!("$Z pause --queue default; printf '%s\\n' {first} true true true true | $Z add --lines -"))
            .ok();
        let wait = s.program("script").args(["-qefc", "TERM=xterm $Z wait 1-5", "screen"]).spawn().unwrap();
        until("the wait to begin", || s.read("screen").contains("0/5"));
        s.zzz("resume --queue default").ok();
        assert_eq!((Output::of(wait).code, ids(&s)), (status, vec![4, 5]));
    }
}
