//! What runs when: slots, priorities, dependencies, and the commands that change them.

use serde_json::json;

use crate::sandbox::{GATE, Sandbox, assert_has, stat, until};

#[test]
fn higher_priority_goes_first_and_then_the_oldest() {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    for priority in [0, -1, 5, 0, 5, 0] {
        s.add(&format!("--priority {priority}"), "printf $ZZZ_JOB >>order");
    }
    s.zzz("edit 6 --priority 9").ok();
    s.zzz("edit 1 --timeout 1h").ok();
    assert_has(s.why(1), "which is paused; `zzz resume --queue default`");
    assert_has(s.zzz("wait").stderr, "holds back 6 jobs");
    s.shell("$Z resume --queue default && $Z wait").ok();
    assert_eq!(s.read("order"), "635142");
}

#[test]
fn each_queue_has_its_own_slots() {
    let s = Sandbox::new();
    s.zzz("queue two --slots 2").ok();
    for queue in ["two", "two", "two", "two", "default", "default", "timed", "timed"] {
        s.add(&format!("--queue {queue}"), GATE);
    }
    assert_eq!(s.states(), "running running waiting waiting running waiting running running");
    assert_eq!(s.why(4), "waiting for a slot in queue two, whose 2 slots are taken by jobs 1-2; 1 job is ahead of it");
    let queue = s.json("queue two --slots 3").remove(0);
    assert_eq!((&queue["counts"]["running"], &queue["counts"]["waiting"]), (&json!(3), &json!(1)));

    s.zzz("queue rm two").fails(1, "holds 4 jobs");
    s.zzz("queue rm system").fails(1, "built in");
    s.shell("$Z rm --queue two && $Z queue rm two && $Z daemon restart").ok();
    assert_eq!(s.json("queue").iter().map(|queue| &queue["name"]).collect::<Vec<_>>(), ["default", "system", "timed"]);
}

#[test]
fn a_failure_cancels_what_needs_it_and_a_retry_revives_that() {
    let s = Sandbox::new();
    s.add("--retry 1 --backoff 1h", "test -e a");
    s.add("--queue timed", &format!("{GATE}; test -e b"));
    s.add("--after 1", "true");
    s.add("--after 2,3", "true");
    s.add("--after 1", "true");
    until("the backoff", || s.why(3).starts_with("waiting for job 1, which is retrying in "));
    s.shell("$Z cancel 5; $Z retry 1; touch go; $Z wait").ok();
    assert_eq!(s.states(), "failed failed cancelled cancelled cancelled");
    assert_eq!(s.why(3), "cancelled: it needed job 1, which failed");
    s.zzz("retry 3").fails(1, "needs job 1");

    s.shell("touch a; $Z retry 1; $Z wait").ok();
    assert_eq!(s.states(), "succeeded failed succeeded cancelled cancelled");
    assert_eq!(s.why(4), "cancelled: it needed job 2, which failed");
    s.shell("touch b; $Z retry --failed; $Z wait 1-4").ok();
    assert_eq!(s.states(), "succeeded succeeded succeeded succeeded cancelled");

    assert_has(s.zzz("add --after 5 -- true").stderr, "is cancelled, since job 5");
    s.shell("$Z retry 1-6; $Z wait 1-6").ok();
    assert_eq!((&s.job(1)["attempts"], &s.job(3)["attempts"]), (&json!(3), &json!(1)), "a range reruns no success");
}

#[test]
fn an_edit_keeps_the_id_and_the_dependants() {
    let s = Sandbox::new();
    s.add("", GATE);
    s.add("--label x --timeout 1ms --env A=1", "false");
    s.add("--after 2 --label x", "echo third >>out");
    s.zzz("edit 1 --priority 1").fails(1, "job 1 is running");
    s.zzz("edit 2 --after 3").fails(1, "in a cycle");
    s.zzz("edit 2 --after 2").fails(1, "in a cycle");
    s.zzz("edit 2 --queue absent").fails(1, "no queue named absent");
    s.shell(r#"$Z edit 2 --unset timeout --env B=2 -- sh -c 'sleep 0.01; echo $A$B >>out'"#).ok();
    assert_eq!(s.json("edit --label x --set-queue timed"), [json!({"id": 2}), json!({"id": 3})]);
    s.zzz("wait 2 3").ok();
    assert_eq!(s.read("out"), "12\nthird\n");

    s.zzz("edit 2 --sh changed").ok();
    assert_has(s.read("home/jobs/0/2/job.sexp"), "(sh \"changed\"");
    s.add("--after 1 --queue timed", "true");
    s.shell("$Z edit 4 --unset after && $Z wait 4").ok();
}

#[test]
fn a_pause_freezes_the_whole_tree_through_a_daemon_restart() {
    let s = Sandbox::new();
    s.add("", &format!("setsid sh -c 'echo $$ >inner; {GATE}' & echo $$ >outer; wait"));
    s.add("", "true");
    let tree = ["inner", "outer"].map(|file| s.process_in(file));
    s.zzz("pause 1 2").ok();
    s.open_gate();
    s.kill_daemon();
    assert_eq!(s.states(), "paused paused");
    assert!(tree.iter().all(|&process| ["T", "D"].contains(&&*stat(process, 3))));
    s.zzz("resume 2").ok();
    assert_has(s.why(2), "taken by the paused job 1");
    assert_has(s.zzz("wait").stderr, "a pause, a hand-over or a queue with no slots holds back 2 jobs");
    s.shell("$Z resume 1 && $Z wait 1 2").ok();
    s.zzz("pause 1").fails(1, "job 1 succeeded");
}

#[test]
fn selections_combine() {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    for flags in ["--label a --name n", "--label a --label b", "--label b --name n", "--label a --queue timed", ""] {
        s.add(flags, "true");
    }
    s.zzz("wait 4").ok();
    let ids = |line: &str| s.json(line).iter().map(|job| job["id"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(ids("ls --label a"), [1, 2, 4]);
    assert_eq!(ids("ls --label a --queue default 2-9"), [2]);
    assert_eq!(ids("why n 5"), [3, 5]);
    s.zzz("cancel 1 99").fails(1, "there is no job 99");
    assert_eq!(ids("cancel --label a"), [1, 2]);
    assert_eq!(ids("rm --state Cancelled,succeeded"), [1, 2, 4]);
    assert_eq!(s.states(), "waiting waiting");
}
