//! Steps, checkpoints, attachments and logs follow a job from node to node.

use super::{Cluster, LONG, SHORT};
use crate::database::State;
use crate::sandbox::{GATE, Output, Sandbox, assert_has, is_root, until};

const WORK: &str = r#"set -e
value=$($ZZZ step first --rollback 'echo undone >>said' -- sh -c 'echo first >>said; echo value $ZZZ_ATTEMPT')
$ZZZ checkpoint append "attempt $ZZZ_ATTEMPT"
echo $$ >pid
[ $ZZZ_ATTEMPT = 2 ] || sleep 1000
echo $value; $ZZZ checkpoint load; cat $ZZZ_FILES/data | cksum
"#;

fn goes_on_elsewhere(flags: &str) {
    let cluster = Cluster::new(SHORT);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    desk.write("work", WORK);
    let sum = desk.shell("chmod 777 . && head -c 5000000 /dev/urandom >data && cksum <data").ok();
    desk.zzz(&format!("add {flags} --attach work --attach data -- sh work")).ok();
    desk.shell("rm work data").ok();
    desk.process_in("pid");
    a.kill_everything();
    std::fs::remove_dir_all(&a.home).unwrap();
    let b = cluster.node("b", "");
    assert_eq!(desk.zzz("log -f 1").ok(), format!("value 1\nattempt 1\nattempt 2\n{sum}"));
    assert_eq!(desk.said(), "first");

    b.zzz("daemon stop").ok();
    let _c = cluster.node("c", "");
    desk.zzz("rollback 1").ok();
    assert_eq!(desk.said(), "undone");
    desk.zzz("rm 1").ok();
    assert_eq!(cluster.server.sql("SELECT count(*) FROM zzz.blocks"), "0");
}

#[test]
fn a_script_goes_on_elsewhere_with_its_steps_checkpoints_and_attachments() {
    goes_on_elsewhere("");
}

#[test]
fn so_does_another_users() {
    if is_root() {
        goes_on_elsewhere("--user nobody");
    }
}

#[test]
fn a_checkpoint_is_acknowledged_only_once_the_ledger_has_it() {
    let cluster = Cluster::new(LONG);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    desk.add("", &format!("echo $$ >pid; {GATE}; $ZZZ checkpoint save it && touch acknowledged; sleep 1000"));
    desk.process_in("pid");
    a.wire.set(State::Refusing);
    desk.open_gate();
    until("the local copy", || a.path("home/jobs/0/1/state.log").exists());
    a.kill_daemon();
    a.zzz("daemon start").fails(1, "cannot use the ledger");
    assert!(!desk.path("acknowledged").exists());

    a.wire.set(State::Whole);
    a.zzz("daemon start").ok();
    until("the acknowledgement", || desk.path("acknowledged").exists());
    assert_eq!(cluster.server.sql("SELECT count(*) FROM zzz.blocks WHERE path = 'state.log'"), "1");
}

#[test]
fn a_log_is_followed_from_any_node_and_outlives_its_own() {
    let cluster = Cluster::new(LONG);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    desk.submit(&format!(r#"(seq (sh "echo early; {GATE}; seq 300000 >&2" :max-output "1M") (sh "echo late"))"#));
    let follower = desk.program("sh").args(["-c", "$Z log -f 1 >followed"]).spawn().unwrap();
    until("the first line", || desk.read("followed").contains("early"));
    desk.open_gate();
    Output::of(follower).ok();
    let whole = a.zzz("log 1 --json").ok();
    assert!(desk.read("followed").contains("\n300000\n") && desk.read("followed").ends_with("late\n"));

    a.kill_everything();
    assert!(cluster.home("b", "").zzz("log 1 --json").ok() == whole);
}

#[test]
fn a_fresh_retry_forgets_on_every_node_and_a_job_is_sent_on_from_any() {
    let cluster = Cluster::new(LONG);
    let (desk, _nodes) = (&cluster.desk, ["a", "b"].map(|name| cluster.node(name, "")));
    let run_on = |node: &str, retry: &str| {
        desk.shell(&format!("$Z edit 1 --require {node} && $Z retry {retry} 1")).ok();
        desk.zzz("wait 1").fails(1, "failed");
        desk.said()
    };
    desk.write("note", "attached");
    desk.add(
        "--attach note",
        "$ZZZ step once -- sh -c 'echo ran >>said'; [ -e said ] || cat $ZZZ_FILES/note; [ ! -e said ]",
    );
    desk.zzz("wait 1").fails(1, "failed");
    assert_eq!(
        [desk.said(), run_on("a", ""), run_on("b", ""), run_on("a", "--fresh"), run_on("b", "")],
        ["ran", "", "", "ran", ""]
    );

    let (third, other) = (cluster.node("c", ":client #t"), Sandbox::lone());
    let via = format!("HOME={} ZZZ_HOME={} $Z receive", other.path("").display(), other.home.display());
    Output::of(third.spawn("send 1 --via", &[&via])).ok();
    other.zzz("wait 1").ok();
    assert_has(other.zzz("log 1").ok(), "attached");
}

#[test]
fn mailq_reads_alike_everywhere_and_a_jobs_own_files_stay_where_they_are() {
    let cluster = Cluster::new(LONG);
    let (desk, a) = (&cluster.desk, cluster.node("a", ""));
    desk.run("", "echo 1,2 | tee $ZZZ_JOB_DIR/output.csv").ok();
    assert_eq!(cluster.server.sql("SELECT path FROM zzz.blocks ORDER BY 1"), "output.index\noutput.log\nrun");
    desk.shell("echo hello | $Z sendmail x@example.org").ok();
    until("its size", || desk.json("mailq")[0]["size"] != 0);
    assert_eq!(desk.json("mailq")[0]["size"], a.json("mailq")[0]["size"]);
}
