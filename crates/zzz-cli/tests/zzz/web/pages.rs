//! What the pages say and their buttons do, without a script.

use super::{SECTIONS, Web};
use crate::cluster::{Cluster, LONG};
use crate::sandbox::{GATE, Sandbox, assert_has, until};

/// Of the rows of a list of jobs.
fn ids(page: &str) -> Vec<u64> {
    page.split("<tr id=\"job-").skip(1).map(|row| row.split('"').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn the_first_page_says_whether_all_is_well() {
    let s = Sandbox::new();
    let web = Web::start(&s, "");
    SECTIONS.iter().for_each(|path| _ = web.get(path).ok());
    web.get("/jobs").is(200, "No jobs yet");
    web.get("/jobs/7").is(404, "There is no job 7");
    web.get("/jobs?state=sleepy").is(400, "sleepy");
    web.get("/nowhere").is(404, "There is no such page");
    s.run("--name backup", "true").ok();
    web.get("/").is(200, "All is well");

    s.shell("$Z add --queue timed --retry 1 --backoff 1h -- false").ok();
    until("a retry", || web.get("/").ok().contains("Job 2 is being retried"));
    web.get("/").is(200, "Worth a look");
    web.post("/act/job/remove", "it=2").is(200, "Removed job 2.");
    s.run("--name backup", "exit 3");
    s.write(
        "app.sexp",
        r#"(every "nightly" "@yearly" (run "false")) (service "broken" (run "false") :restart temporary)"#,
    );
    s.shell("$Z apply app.sexp; $Z wait $($Z schedule run nightly); echo | $Z sendmail a@example.org");
    let troubles = [
        "2 jobs failed in the last day",
        "Schedule nightly failed",
        "Service broken: failed",
        "Mail is not getting out",
    ];
    until("each trouble", || matches!(web.get("/").ok(), page if troubles.iter().all(|it| page.contains(it))));
    let page = web.get("/?span=hour&queue=default").ok();
    ["2 jobs ended", "1 failed, 1 succeeded", "Job 1: succeeded", "Job 3: failed"]
        .iter()
        .for_each(|it| assert_has(&page, it));

    s.shell("$Z apply app.sexp --remove; $Z cancel --queue system").ok();
    s.set_clock(&(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48)).to_string());
    s.shell("$Z rm --state failed; $Z run -- false").fails(1, "");
    let page = web.get("/").ok();
    assert!(page.contains("All is well") && page.contains("2d ago"), "{page}");
}

#[test]
fn filters_and_searches_page_through_the_jobs_within_a_bound() {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    s.add("--name old --label rare", "echo Needle");
    s.shell("seq -f 'echo %g' 1200 | $Z add --label sweep --lines -; $Z cancel 5-7; $Z add --at tomorrow -- true").ok();
    let web = Web::start(&s, "");
    let found = |query: &str| ids(&web.get(&format!("/jobs?{query}")).ok());
    assert_eq!(found("q=&queue="), (1153..=1202).rev().collect::<Vec<_>>());
    web.get("/jobs").is(200, r#"href="/jobs?before=1153" rel="next""#);
    assert_eq!(found("before=4"), [3, 2, 1]);
    assert_eq!([found("state=cancelled&label=sweep"), found("ids=5-7")], [[7, 6, 5]; 2]);
    assert_eq!(found("q=+1100+"), [1100, 1101]);
    assert_eq!(
        [found("queue=timed"), found("name=old"), found("label=rare"), found("q=needle+RARE&reach=10000")],
        [[1202], [1], [1], [1]]
    );
    assert_eq!([found("q=needle"), found("q=9-3"), found("queue=none")], [[0; 0]; 3]);
    web.get("/jobs?q=needle").is(200, "This has looked at 1,000 jobs");
    web.get("/jobs?q=old").is(200, "All that are named old");
}

#[test]
fn each_button_does_what_it_says() {
    let s = Sandbox::new();
    s.apply(r#"(service "a" (run "sleep" "600")) (service "b" (run "sleep" "600")) (every "nightly" "@yearly" (run "true"))"#);
    let (timed, script) = (
        s.add("--at tomorrow", "true"),
        s.add("", &format!("$ZZZ step fetch -- true; $ZZZ step 'load <it>' -- sh -c '{GATE}'")),
    );
    let web = Web::start(&s, "");
    let press = |action: &str, form: &str, said: &str| web.post(&format!("/act/{action}"), form).is(200, said);
    until("both steps", || web.get(&format!("/jobs/{script}")).ok().matches("<svg class=\"bar\"").count() == 2);
    web.get("/jobs/2").is(200, "load &lt;it&gt;");
    press("job/run?it=1", "it=2", "Brought forward job 1.");
    s.zzz(&format!("wait {timed}")).ok();
    press("job/pause", "it=1&it=2", "Paused job 2; job 1 ");
    assert_eq!(s.states(), "succeeded paused");
    press("job/resume", "it=2", "Resumed job 2.");
    press("job/cancel", "it=2", "Cancelled job 2.");
    web.post("/act/job/resume", "it=2").is(409, "Job 2 ");
    web.post("/act/job/cancel", "").is(400, "Nothing was picked");
    web.post("/act/job/retry", "all=q%3Dfetch").is(400, "one by one");

    press("schedule/run", "it=nightly", "Added job 3.");
    s.zzz("wait 3").ok();
    web.get("/schedules").is(200, "Job 3: succeeded");
    for (verb, is_paused) in [("pause", true), ("resume", false)] {
        press(&format!("schedule/{verb}"), "it=nightly", "d schedule nightly.");
        press(&format!("queue/{verb}"), "it=default&it=timed", "d queues default, timed.");
        assert_eq!([&s.schedule("nightly")["paused"], &s.json("queue timed")[0]["paused"]], [is_paused; 2]);
    }
    press("service/stop", "it=a&it=b", "Stopped services a, b.");
    assert!(s.pids().is_empty());
    press("service/start", "it=b", "Starting service b.");
    until("b alone", || s.pids().keys().eq(["b"]));
}

#[test]
fn a_cluster_is_seen_and_drained_from_any_node() {
    let cluster = Cluster::new(LONG);
    let _node = cluster.node("far", r#":tags ("<b>gpu")"#);
    let id = cluster.desk.add("", &format!("$ZZZ step greet -- echo hello from afar; {GATE}"));
    let web = Web::start(&cluster.desk, "");
    let shows =
        |page: String| page.contains("hello from afar\n") && page.contains("<dd>far</dd>") && page.contains(">greet<");
    until("its output", || shows(web.get(&format!("/jobs/{id}")).ok()));
    web.get("/nodes").is(200, "&lt;b&gt;gpu");
    web.get("/metrics").is(200, "zzz_node_up{node=\"far\"} 1\n");
    for (verb, state) in [("drain", "draining"), ("resume", "up")] {
        web.post(&format!("/act/node/{verb}"), "it=far").ok();
        assert_eq!(cluster.standing("far")["state"], state);
    }
}
