//! Which node runs a job, and acting on it from another.

use super::{Cluster, LONG};
use crate::sandbox::{GATE, Sandbox, assert_has, is_frozen, until};

fn running(desk: &Sandbox) -> String {
    let mut nodes: Vec<_> =
        desk.json("ls --state running").iter().map(|job| job["node"].as_str().unwrap().to_owned()).collect();
    nodes.sort();
    nodes.join(" ")
}

#[test]
fn slots_and_resources_are_each_nodes_own_within_a_limit_over_all() {
    let cluster = Cluster::new(LONG);
    let (desk, _nodes) = (&cluster.desk, ["a", "b"].map(|name| cluster.node(name, "")));
    desk.shell("$Z queue q --slots 1 --resource GPU=0 && $Z queue q --node b --resource GPU=5,6,7").ok();
    desk.zzz("queue q --node c --slots 1").fails(1, "there is no node named c");
    desk.zzz("queue q --limit 3").ok();
    (0..5).for_each(|_| _ = desk.add("--queue q", &format!("echo $GPU >>units; {GATE}")));
    until("three to start", || desk.read("units").lines().count() == 3);
    assert_has(desk.why(5), "at its limit of 3 jobs over all nodes");
    assert_has(desk.zzz("queue q --limit 0").ok(), "3 slots and GPU=5,6,7 on b");
    until("a fourth", || desk.read("units").lines().count() == 4);
    assert_eq!((running(desk), desk.shell("sort units | xargs").ok()), ("a b b b".into(), "0 5 6 7\n".into()));
    assert_has(
        desk.why(5),
        "node a has its slots taken, node b has its slots taken, node desk is a client; it is next",
    );

    let large = desk.add("--queue q --needs 2", "true");
    desk.open_gate();
    desk.zzz("wait 1-6").ok();
    assert_eq!(desk.job(large)["node"], "b");
    desk.zzz("queue rm q --node b").ok();
    desk.zzz("add --queue q --needs 2 -- true").fails(1, "can never fit");
}

#[test]
fn a_job_waits_for_a_node_with_its_tags_and_its_directory_and_holds_up_no_other() {
    let cluster = Cluster::new(LONG);
    let (desk, _a) = (&cluster.desk, cluster.node("a", ":tags (ssd)"));
    let [tagged, placed] = ["--require gpu --require ssd", "--cwd later"].map(|flags| {
        desk.write("later/file", "");
        desk.zzz("pause --queue default").ok();
        desk.add(flags, "true")
    });
    std::fs::remove_dir_all(desk.path("later")).unwrap();
    desk.zzz("resume --queue default").ok();
    desk.run("--require a", "true").ok();
    assert_has(
        desk.why(tagged),
        "waiting, because no node can run it: node a lacks the tag gpu, node desk is a client",
    );
    assert_has(
        desk.why(placed),
        &format!("no node can run it: node a has no directory {}", desk.path("later").display()),
    );

    desk.write("later/file", "");
    desk.zzz(&format!("wait {placed}")).ok();
    let _b = cluster.node("b", ":tags (gpu ssd)");
    assert_eq!(cluster.runner(tagged, 1), "b");
}

#[test]
fn any_node_can_pause_resume_cancel_and_remove_a_job() {
    let cluster = Cluster::new(LONG);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    for source in [
        r#"(sh "echo $$ >pid; echo hello; exec sleep 1000")"#,
        r#"(seq (sh "echo $$ >pid; echo hello; exec sleep 1000") :rollback (say "undone"))"#,
    ] {
        desk.write("pid", "");
        let (id, process) = (desk.submit(source), desk.process_in("pid"));
        assert_has(desk.why(id), "running on node a for");
        desk.zzz(&format!("pause {id}")).ok();
        until("a freeze", || is_frozen(process));
        desk.zzz(&format!("resume {id}")).ok();
        until("a thaw", || !is_frozen(process));
        desk.zzz(&format!("cancel {id}")).ok();
        assert!(!process.is_alive());
        assert_has(desk.zzz(&format!("log {id}")).ok(), "hello");
    }
    assert_eq!(desk.said(), "undone");
    desk.zzz("rm 1 2").ok();
    assert!(!desk.path("home/jobs/0/1").exists());
    until("the directories to go", || !a.path("home/jobs/0/1").exists() && !a.path("home/jobs/0/2").exists());
    assert_eq!(cluster.server.sql("SELECT count(*) FROM zzz.blocks"), "0");
}

#[test]
fn a_node_is_drained_and_removed() {
    let cluster = Cluster::new(LONG);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    let [first, second] = [(); 2].map(|()| desk.add("", GATE));
    cluster.runner(first, 1);
    assert_has(desk.zzz("node drain a").stderr, "draining, with 1 job still running");
    desk.open_gate();
    assert_has(desk.zzz("node drain a --wait").stderr, "node a is drained");
    a.zzz("daemon restart").ok();
    assert_has(desk.why(second), "no node can run it: node a is draining");
    desk.zzz("node drain a --undo").ok();
    desk.zzz("wait 1 2").ok();

    desk.zzz("node rm a").fails(1, "node a is up");
    a.apply(r#"(service "own" (run "sleep" "1000"))"#);
    let own = a.pids()["own"];
    a.zzz("daemon stop").ok();
    desk.zzz("doctor").fails(0, "down: a");
    desk.zzz("node rm a").ok();
    assert!(desk.zzz("node ls").ok().starts_with("desk\tup\t0\t") && desk.json("node ls").len() == 1);
    a.run("", "true").ok();
    until("its forgotten service to be stopped", || !own.is_alive());
    Sandbox::lone().zzz("node ls").fails(1, "this home has a ledger of its own");
}
