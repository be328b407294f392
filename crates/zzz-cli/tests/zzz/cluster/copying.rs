//! `zzz ledger copy`.

use rustix::process::Signal;
use serde_json::Value;

use super::{Cluster, LONG, SHORT};
use crate::database;
use crate::sandbox::{CONFIG, GATE, Output, Sandbox, assert_has, signal, until};

/// All that can be asked of it, but for what depends on where it is.
fn contents(s: &Sandbox) -> (Vec<Value>, String) {
    let mut all = [
        s.json("show 1-4"),
        s.json("queue"),
        s.json("schedule ls"),
        s.json("hooks"),
        s.json("stats"),
        s.json("trace 1-4"),
    ]
    .concat();
    for object in &mut all {
        object.as_object_mut().unwrap().retain(|field, _| !["dir", "node", "why", "steps"].contains(&&**field));
    }
    (all, s.zzz("log 1-2").ok() + &s.steps(2))
}

#[test]
fn a_home_moves_to_postgresql_and_back_whole() {
    let (cluster, s) = (Cluster::new(LONG), Sandbox::lone());
    let (url, settings) = (database::url(cluster.server.port), s.read(CONFIG));
    s.write("note", "attached\n");
    s.run("--label l --key k", "echo one").ok();
    s.write("no-second", "");
    s.submit(r#"(seq (sh "echo first | tee -a said") (say "second") (run "cat" (file "note")))"#);
    s.zzz("wait").ok();
    s.add("--at 2099-01-01", "true");
    s.add("--after 3", "true");
    s.apply(r#"(queue "q" :slots 3) (every "y" "@yearly" (run "true")) (hook "h" (run "true") :on added :queue "q") (service "web" (run "sleep" "1000"))"#);
    let running = s.add("", GATE);
    s.zzz(&format!("ledger copy {url}")).fails(1, &format!("while job {running} is running"));
    s.open_gate();
    s.zzz("wait").ok();
    let (before, service, identity) =
        (contents(&s), s.pids()["web"], || s.shell("curl -s --unix-socket home/socket http://zzz/v1/handovers").ok());
    let ledger = identity();

    assert_has(s.zzz(&format!("ledger copy {url}")).stderr, "moved and checked 5 jobs and 1 schedule");
    s.zzz("ls").fails(1, "the settings name no ledger");
    s.configure(&format!("(ledger {url:?} :node a)"));
    assert_eq!((contents(&s), s.pids()["web"], identity()), (before.clone(), service, ledger));
    assert_eq!(contents(&cluster.desk), before);
    let b = cluster.node("b", "");
    s.shell("rm no-second said note && $Z edit 2 --require b && $Z retry 2 && $Z wait").ok();
    assert!(s.said() == "second" && s.zzz("log 2").ok().ends_with("attached\n"));
    s.zzz("retry --fresh 2").ok();
    s.zzz("wait").ok();

    let (before, back) = (contents(&b), format!("ledger copy {}", s.home.display()));
    s.zzz(&back).fails(1, "is up; run `zzz daemon stop --all` there first");
    [&*b, &cluster.desk].into_iter().for_each(|node| _ = node.zzz("daemon stop").ok());
    s.zzz(&back).ok();
    s.zzz("ls").fails(1, "this home has its own");
    s.write(CONFIG, settings);
    assert_eq!((contents(&s), s.pids()["web"]), (before, service));
    s.zzz("doctor").ok();
    b.zzz("ls").fails(1, "has moved it out of the schema zzz");
}

#[test]
fn a_ledger_in_use_is_not_overwritten() {
    let (cluster, s) = (Cluster::new(LONG), Sandbox::lone());
    cluster.desk.add("", "true");
    s.run("", "true").ok();
    s.zzz(&format!("ledger copy {}", database::url(cluster.server.port))).fails(1, "has a ledger in use already");
    s.zzz("ledger copy traps/..").fails(1, "is not empty");
    assert_eq!((s.states(), cluster.desk.states()), ("succeeded".into(), "waiting".into()));
}

#[test]
fn a_backup_of_a_busy_ledger_is_consistent_and_is_a_home() {
    let (s, restored) = (Sandbox::new(), Sandbox::lone());
    s.write("note", "attached");
    s.run("--attach note", "echo said; $ZZZ checkpoint append more; $ZZZ checkpoint load; cat $ZZZ_FILES/note").ok();
    s.write("lines", "true\n".repeat(5000));
    s.shell("$Z queue busy --slots 4 && $Z add --queue busy --on-interrupt rerun --lines lines").ok();
    until("some to run", || s.json("queue busy")[0]["counts"]["succeeded"] != 0);
    s.zzz(&format!("ledger copy {}", restored.home.display())).ok();
    s.zzz("cancel --queue busy").ok();

    assert_has(restored.zzz("doctor").ok(), "5,001 jobs, and every checksum holds");
    assert!(restored.json("queue busy")[0]["counts"]["waiting"] != 0);
    restored.shell("$Z cancel --queue busy && $Z retry 1 && $Z wait 1").ok();
    assert_eq!(restored.zzz("log 1").ok(), "said\nmore\nattachedsaid\nmore\nmore\nattached");
}

#[test]
fn a_node_that_was_frozen_during_a_move_can_do_nothing_in_the_old_ledger() {
    let cluster = Cluster::new(SHORT);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    let daemon = a.daemon().unwrap();
    signal(daemon, Signal::STOP);
    desk.add("", "touch ran");
    cluster.until_taken_over(&a);
    desk.zzz("ledger copy home").ok();
    let late = a.spawn("add -- true", &[]);
    signal(daemon, Signal::CONT);
    assert_eq!(Output::of(late).code, 1);
    a.zzz("daemon stop");
    a.zzz("daemon start").fails(1, "has moved it out");
    assert!(!desk.path("ran").exists());
}

#[test]
fn a_singleton_that_has_no_fence_is_not_moved_to_a_cluster() {
    let (cluster, lone) = (Cluster::new(LONG), Sandbox::lone());
    lone.apply(r#"(service "one" (run "sleep" "1000") :singleton #t)"#);
    let copy = format!("ledger copy {}?schema=new", database::url(cluster.server.port));
    lone.zzz(&copy).fails(1, "while the singleton one is running");
    lone.shell("$Z daemon start && $Z daemon stop --all").ok();
    lone.zzz(&copy).ok();
}
