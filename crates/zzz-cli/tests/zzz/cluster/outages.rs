//! When the database is away, read-only, behind, or has lost an answer.

use super::{Cluster, LONG, SHORT};
use crate::database::State;
use crate::sandbox::{GATE, Output, assert_has, until};

/// What a database does for the time that `meanwhile` takes.
fn go_without(cluster: &mut Cluster, is_read_only: bool, meanwhile: impl FnOnce(&Cluster)) {
    cluster.server.crash();
    if is_read_only {
        cluster.server.start(&["default_transaction_read_only=on"]);
    }
    meanwhile(cluster);
    cluster.server.crash();
    cluster.server.start(&[]);
}

fn survives_twenty_seconds(is_read_only: bool) {
    let mut cluster = Cluster::new("60s");
    let a = cluster.node("a", "");
    cluster.desk.zzz("queue default --slots 2").ok();
    let lasting = cluster.desk.add("", "echo $$ >pid; for second in $(seq 20); do echo $second >>seconds; sleep 1; done; until [ -e over ]; do sleep 0.01; done");
    let ending = cluster.desk.add("", &format!("echo $$ >other; {GATE}; echo result; exit 7"));
    let (process, other) = (cluster.desk.process_in("pid"), cluster.desk.process_in("other"));
    let waiter = cluster.desk.spawn(&format!("wait {lasting}"), &[]);
    go_without(&mut cluster, is_read_only, |Cluster { desk, .. }| {
        desk.zzz("add -- true").fails(1, "cannot use the ledger");
        desk.open_gate();
        until("twenty seconds", || desk.read("seconds").lines().count() == 20 && !other.is_alive());
        assert_has(a.zzz("daemon status").stdout, "no job can start: cannot use the ledger");
    });
    let desk = &cluster.desk;
    assert!(process.is_alive());
    until("the result", || desk.zzz(&format!("show {ending} --json")).stdout.contains("\"exit_code\":7"));
    assert_eq!(desk.zzz(&format!("log {ending}")).ok(), "result\n");
    desk.write("over", "");
    Output::of(waiter).ok();
    // Only a notification tells the node of this, and the desk of its end.
    until("the desk to add", || desk.zzz("run -- true").code == 0);
    assert_eq!(desk.states(), "succeeded failed succeeded");
    let log = a.read("home/daemon.log");
    assert!(log.contains("the ledger is back") && log.lines().count() <= 12, "{log}");
}

#[test]
fn a_database_that_is_away_for_twenty_seconds_costs_nothing() {
    survives_twenty_seconds(false);
}

#[test]
fn nor_does_one_that_is_read_only() {
    survives_twenty_seconds(true);
}

#[test]
fn after_an_outage_longer_than_the_lease_results_still_count() {
    let mut cluster = Cluster::new(SHORT);
    let _a = cluster.node("a", "");
    cluster.desk.zzz("queue default --slots 2").ok();
    cluster.desk.add("", &format!("echo $$ >first; {GATE}"));
    cluster.desk.add("", "echo $$ >second; sleep 1000");
    let processes = ["first", "second"].map(|file| cluster.desk.process_in(file));
    go_without(&mut cluster, false, |Cluster { desk, .. }| {
        desk.open_gate();
        until("the lease to end", || processes.iter().all(|process| !process.is_alive()));
    });
    cluster.desk.zzz("wait").ok();
    assert_eq!(cluster.desk.states(), "succeeded interrupted");
    assert_has(cluster.desk.why(2), "its node could not renew its lease");
}

#[test]
fn a_commit_whose_answer_is_lost_is_settled_and_not_repeated() {
    let cluster = Cluster::new(LONG);
    let a = cluster.node("a", "");
    let add_losing = |then_refuses| {
        a.zzz("wait").ok();
        a.set_trap("before-commit");
        let add = a.spawn("add --sh", &["echo $ZZZ_JOB >>ran"]);
        a.caught("before-commit");
        a.wire.set(State::LosingCommit { then_refuses });
        a.release("before-commit");
        Output::of(add)
    };
    assert_eq!(add_losing(false).ok(), "1\n");
    assert!(a.wire.state() == State::Whole);

    add_losing(true).fails(1, "may or may not have been made");
    assert_eq!(cluster.desk.job(2)["state"], "running");
    a.wire.set(State::Whole);
    cluster.desk.zzz("wait 1 2").ok();
    assert_eq!((a.read("ran"), &a.job(2)["attempts"]), ("1\n2\n".into(), &1.into()));
}

#[test]
fn a_ledger_that_has_gone_back_in_time_is_damage() {
    let mut cluster = Cluster::new(SHORT);
    let a = cluster.node("a", "");
    a.run("", "echo kept").ok();
    go_without(&mut cluster, false, |cluster| _ = cluster.server.shell("cp -a data older"));
    until("the ledger", || a.run("", "echo lost").code == 0);
    a.wire.set(State::Refusing);
    go_without(&mut cluster, false, |cluster| _ = cluster.server.shell("rm -r data && mv older data"));
    cluster.desk.shell("for turn in $(seq 50); do $Z queue default --slots $turn; done").ok();
    a.wire.set(State::Whole);

    until("the damage to be found", || a.zzz("add -- true").stderr.contains("which this node made"));
    until("its lease to end", || cluster.standing("a")["state"] == "down");
    a.zzz("doctor").fails(1, "the ledger is damaged");
    assert_has(a.zzz("doctor --salvage").stdout, "this node goes on with the ledger as it is");
    assert_eq!(a.add("", "true"), 3);
    assert_eq!(a.zzz("log 1").ok(), "kept\n");
    assert_eq!(a.shell("cat home/damaged/*/jobs/0/2/output.log").ok(), "lost\n");
}

#[test]
fn the_fencing_number_goes_on_rising_after_a_restore() {
    let mut cluster = Cluster::new(LONG);
    let a = cluster.node("a", "");
    let fence = || a.run("", "echo $ZZZ_FENCE").ok().trim().parse::<u64>().unwrap();
    a.zzz("daemon stop --all").ok();
    go_without(&mut cluster, false, |cluster| _ = cluster.server.shell("cp -a data older"));
    a.shell("for turn in $(seq 20); do $Z queue default --slots $turn; done").ok();
    let before = fence();
    a.zzz("daemon stop --all").ok();
    go_without(&mut cluster, false, |cluster| _ = cluster.server.shell("rm -r data && mv older data"));
    assert_has(a.zzz("doctor --salvage").stdout, "this node goes on with the ledger as it is");
    assert!(fence() > before);
}
