//! What holds once for a whole cluster, and what belongs to each node.

use rustix::process::Signal;

use super::{Cluster, LONG, Node, SHORT};
use crate::sandbox::{GATE, assert_has, eventually, until};

#[test]
fn a_singleton_runs_on_one_node_at_a_time_and_fails_over() {
    let cluster = Cluster::new(SHORT);
    let (desk, nodes) = (&cluster.desk, ["a", "b", "c"].map(|name| cluster.node(name, "")));
    let alone = "exec 9>lock; flock -n 9 || touch twice; echo $ZZZ_FENCE >>fences; exec sleep 1000";
    desk.write(
        "app.sexp",
        format!(r#"(service "one" (sh "{alone}") :singleton #t) (service "each" (run "sleep" "1000"))"#),
    );
    desk.zzz("apply app.sexp --wait").ok();
    nodes.iter().for_each(|node| _ = node.zzz(&format!("apply --wait {}", desk.path("app.sexp").display())).ok());
    let holder = |starts: usize| -> &Node {
        until("a start", || desk.read("fences").lines().count() == starts);
        eventually("a holder", || nodes.iter().find(|node| cluster.standing(node.name)["singletons"][0] == "one"))
    };
    assert_eq!(holder(1).name, "a");
    assert_has(nodes[1].zzz("why one").ok(), "standing by");
    assert!(nodes.iter().all(|node| node.pids().contains_key("each") && node.zzz("service status").code == 0));

    nodes[0].kill_daemon();
    let second = holder(2);
    nodes[0].zzz("daemon start").ok();
    desk.zzz(&format!("node drain {} --wait", second.name)).ok();
    let third = holder(3);
    assert!(second.name != "a" && third.name != second.name && second.pids().contains_key("each"));
    third.zzz("daemon stop --all").ok();
    assert!(holder(4).name != third.name && !desk.path("twice").exists());
    desk.shell("sort -ncu fences").ok();
}

#[test]
fn a_schedule_can_run_on_every_node_and_each_has_its_own_boot() {
    let cluster = Cluster::new(LONG);
    let (desk, [a, _b]) = (&cluster.desk, ["a", "b"].map(|name| cluster.node(name, "")));
    desk.shell(&format!("$Z every all @yearly --every-node --sh '{GATE}' && $Z every boot @reboot -- true")).ok();
    let nodes_of = |schedule: &str, count| {
        let runs = || {
            desk.json(&format!("ls --schedule {schedule}"))
                .iter()
                .map(|job| job["node"].as_str().map(String::from))
                .collect()
        };
        eventually("its runs", || Option::filter(runs(), |nodes: &Vec<_>| nodes.len() == count)).join(" ")
    };
    desk.zzz("schedule run all").ok();
    assert_eq!([nodes_of("all", 2), nodes_of("boot", 2)], ["a b", "a b"]);
    a.zzz("daemon restart").ok();
    let _c = cluster.node("c", "");
    assert_eq!(nodes_of("boot", 3), "a b c");

    desk.write("app.sexp", r#"(service "web" (run "sleep" "1000"))"#);
    let d = cluster.home("d", "");
    let up = d.up_and_ready(desk.path("app.sexp").to_str().unwrap());
    assert_eq!(nodes_of("boot", 4), "a b c d");
    until("its run", || desk.json("ls --schedule boot --state succeeded").len() == 4);
    up.stop(Signal::TERM).ok();
    d.zzz("run -- true").ok();
    assert_eq!(nodes_of("boot", 4), "a b c d");
}

#[test]
fn containers_that_run_one_file_share_its_schedules() {
    let cluster = Cluster::new(LONG);
    let (desk, nodes) = (&cluster.desk, ["a", "b"].map(|name| cluster.home(name, "")));
    desk.write("app.sexp", r#"(service "web" (run "sleep" "1000")) (queue "q" :slots 2) (every "tick" "1s" (run "true") :queue "q" :overlap allow)"#);
    let [first, second] = nodes.each_ref().map(|node| node.up_and_ready(desk.path("app.sexp").to_str().unwrap()));
    first.stop(Signal::TERM).ok();
    let so_far = desk.run_times("tick").len();
    until("more runs", || desk.run_times("tick").len() >= so_far + 2);
    second.stop(Signal::TERM).ok();
    assert!(desk.run_times("tick").is_sorted_by(|earlier, later| earlier < later));
    desk.zzz("apply --remove app.sexp").ok();
    assert!(desk.json("schedule ls").is_empty());
}

#[test]
fn keys_dependencies_hooks_merges_and_retention_hold_across_nodes() {
    let cluster = Cluster::new(LONG);
    let (desk, [a, b]) = (&cluster.desk, ["a", "b"].map(|name| cluster.node(name, "")));
    a.run("", "true").ok();
    desk.apply(r#"(hook "tell" (sh "jq .id >>ended") :on ended) (hook "vet" (sh "! grep -q forbidden") :on adding)"#);
    a.zzz("add -- forbidden").fails(1, "hook vet");

    let first = a.add("--key k --require b", &format!("cd {}; {GATE}", desk.path("").display()));
    assert_eq!(b.add("--key k", "false"), first);
    let flags = format!("--after {first} --merge m --cwd {} --require a", desk.path("").display());
    let add = |node: &Node, text: &str| {
        node.shell(&format!("env -i ZZZ_HOME=$ZZZ_HOME $Z add {flags} --stdin {text} --sh 'cat >>merged'")).ok()
    };
    let members = [add(&a, "x"), add(&b, "y")];
    desk.open_gate();
    desk.zzz(&format!("wait {}", members.join(" "))).ok();
    assert_eq!(desk.read("merged").replace('\n', ""), "xy");
    desk.zzz("wait").ok();
    assert_eq!(desk.read("ended").lines().filter(|id| *id == first.to_string()).count(), 1);
    let deciders: Vec<_> =
        b.json(&format!("trace {first}")).iter().map(|entry| entry["node"].as_str().unwrap().to_owned()).collect();
    assert_eq!(deciders, ["a", "b", "b"]);

    a.configure("(retention :jobs 1)");
    a.zzz("daemon restart").ok();
    until("history to go everywhere", || desk.zzz("show 1").code == 1 && !a.path("home/jobs/0/1").exists());
    until("its directory to go", || !b.path(&format!("home/jobs/0/{first}")).exists());
}

#[test]
fn up_leaves_a_node_with_services_of_its_own_alone() {
    let cluster = Cluster::new(LONG);
    let a = cluster.node("a", "");
    a.apply(r#"(service "own" (run "sleep" "1000"))"#);
    let own = a.pids()["own"];
    a.zzz("up app.sexp").fails(1, "is a node of a cluster, and is held by another daemon");
    a.shell("$Z daemon stop && $Z up app.sexp").fails(1, "is a node of a cluster, and has declarations");
    assert!(own.is_alive());
}
