//! Leases: who may run what, and what happens when one ends.

use jiff::Timestamp;
use rustix::process::Signal;

use super::{Cluster, LONG, SHORT};
use crate::database::State;
use crate::sandbox::{CONFIG, GATE, assert_has, signal, until};

#[test]
fn a_machine_that_dies_holding_a_job_is_taken_over_and_on_interrupt_decides() {
    let cluster = Cluster::new(SHORT);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    desk.zzz("queue default --slots 2").ok();
    let script = format!("echo $ZZZ_ATTEMPT >>began-$ZZZ_JOB; {GATE}");
    let [plain, again] = ["", "--on-interrupt rerun"].map(|flags| desk.add(flags, &script));
    until("both", || desk.read("began-1") + &desk.read("began-2") == "1\n1\n");
    let _b = cluster.node("b", "");
    a.kill_everything();

    assert_eq!(cluster.runner(again, 2), "b");
    assert_eq!(desk.job(plain)["state"], "interrupted");
    assert_has(desk.why(plain), "was interrupted: its node was lost");
    assert_has(desk.zzz("trace").ok(), "node a has not renewed its lease → interrupt its 2 attempts");
    desk.open_gate();
    desk.zzz("wait 2").ok();
    assert_eq!((desk.read("began-1"), desk.read("began-2")), ("1\n".into(), "1\n2\n".into()));
}

#[test]
fn keepers_end_jobs_before_the_lease_whether_the_daemon_is_dead_or_frozen_but_services_run_on() {
    for how in [Signal::KILL, Signal::STOP] {
        let cluster = Cluster::new(SHORT);
        let (desk, a) = (&cluster.desk, cluster.node("a", ""));
        a.apply(r#"(service "own" (run "sleep" "1000"))"#);
        let script =
            "[ -e pid ] && exec test ! -e /proc/$(cat pid); trap '' TERM; setsid sleep 1000 & echo $! >pid; wait";
        let id = desk.add("--on-interrupt rerun --grace infinity", script);
        let (stray, service, daemon) = (desk.process_in("pid"), a.pids()["own"], a.daemon().unwrap());
        let _b = cluster.node("b", "");
        signal(daemon, how);

        desk.zzz(&format!("wait {id}")).ok();
        assert!(!stray.is_alive() && service.is_alive());
        signal(daemon, Signal::CONT);
        a.zzz("daemon start").ok();
        until("the node to be back", || cluster.standing("a")["state"] == "up");
        assert_eq!(a.pids()["own"], service);
        let job = a.job(id);
        assert!(job["state"] == "succeeded" && job["attempts"] == 2 && job["node"] == "b", "{job}");
    }
}

#[test]
fn a_daemon_that_is_back_within_its_lease_adopts() {
    let cluster = Cluster::new(LONG);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    let id = desk.add("", &format!("echo $$ >pid; {GATE}; echo whole"));
    let (process, _b) = (desk.process_in("pid"), cluster.node("b", ""));
    a.kill_daemon();
    a.zzz("daemon start").ok();
    a.zzz("daemon restart").ok();
    assert_eq!(a.job(id)["pid"], process.pid);
    desk.open_gate();
    assert_eq!(desk.zzz("log -f 1").ok(), "whole\n");
    assert_eq!(desk.job(id)["attempts"], 1);
}

#[test]
fn a_leap_of_the_databases_clock_takes_no_job_from_its_keeper() {
    let cluster = Cluster::new("2s");
    cluster.server.sql(
        "CREATE TABLE leap AS SELECT interval '0s' AS length; ALTER FUNCTION clock_timestamp RENAME TO true_time;
         CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz SECURITY DEFINER LANGUAGE sql
         AS 'SELECT true_time() + length FROM public.leap'",
    );
    let a = cluster.node("a", "");
    // By then the desk has been in touch for a lease, and may take over.
    cluster.desk.add("--on-interrupt rerun", "sleep 2.2; echo $$ >pid; exec sleep 1000");
    let process = cluster.desk.process_in("pid");
    a.wire.set(State::Cut);
    cluster.server.sql("UPDATE leap SET length = '60s'");
    cluster.until_taken_over(&a);
    assert!(!process.is_alive());
}

#[test]
fn a_late_node_changes_nothing() {
    let cluster = Cluster::new(SHORT);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    let id = desk.add(
        "--on-interrupt rerun",
        &format!("echo $$ >pid; {GATE}; echo attempt $ZZZ_ATTEMPT; exit $((2 - ZZZ_ATTEMPT))"),
    );
    desk.process_in("pid");
    let _b = cluster.node("b", "");
    a.wire.set(State::Cut);
    desk.open_gate();
    desk.zzz("wait 1").ok();
    let before = desk.job(id);
    a.wire.set(State::Whole);
    until("its report", || desk.zzz("trace 1").ok().contains("stale, so ignored"));
    assert_eq!(desk.job(id), before);
    assert_eq!(a.zzz("log 1").ok(), "attempt 2\n");
}

#[test]
fn a_seq_goes_on_elsewhere_as_the_lease_ends_and_repeats_only_the_interrupted_step() {
    let cluster = Cluster::new(SHORT);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    let step = r#"(sh "echo two >>said; echo $$ >pid; [ $ZZZ_ATTEMPT = 2 ] || sleep 1000")"#;
    let id = desk.submit(&format!(r#"(seq (sh "echo one | tee -a said") {step} (say "three"))"#));
    desk.process_in("pid");
    let _b = cluster.node("b", "");
    a.kill_everything();
    let lease_end = cluster.server.sql("SELECT ends FROM zzz.leases JOIN zzz.nodes ON id = node WHERE name = 'a'");
    desk.zzz("wait 1").ok();

    assert_eq!((desk.said(), &desk.job(id)["node"]), ("one two two three".into(), &"b".into()));
    assert_eq!(desk.zzz("log 1/1").ok(), "one\n");
    let trace = desk.json("trace");
    let lost = trace.iter().find(|entry| entry["event"] == "node-lost").unwrap();
    assert!(
        lost["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_microsecond() >= lease_end.parse().unwrap()
    );
}

#[test]
fn a_name_is_one_homes_and_passes_to_another_only_with_its_lease() {
    let cluster = Cluster::new(SHORT);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    let id = desk.add(
        "",
        "$ZZZ checkpoint load >>loaded; $ZZZ checkpoint save first; echo $$ >pid; [ $ZZZ_ATTEMPT = 2 ] || sleep 1000",
    );
    desk.process_in("pid");
    let twin = cluster.home("a", "");
    twin.zzz("daemon start").fails(1, "node a is up, as ");
    let copy = cluster.home("z", "");
    copy.shell(&format!("mkdir -m 700 home && cp {0}/node {0}/zzz-format-1 home", a.home.display())).ok();
    copy.zzz("daemon start").fails(1, "each node needs a name and a home of its own");

    a.kill_everything();
    twin.zzz("daemon start").ok();
    desk.zzz(&format!("wait {id}")).ok();
    assert_eq!(desk.read("loaded"), "first\n");

    twin.zzz("daemon stop").ok();
    assert_eq!(cluster.standing("a")["state"], "down", "with nothing running, it gives its lease up");
    twin.write(CONFIG, "");
    twin.zzz("ls").fails(1, "this home is a node of a cluster, but the settings name no ledger");
}
