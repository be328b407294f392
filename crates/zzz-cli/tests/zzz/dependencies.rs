//! Jobs that come after others however those end, and naming what a job comes after.

use crate::manual::example;
use crate::sandbox::{GATE, Sandbox, assert_has, until};

#[test]
fn a_job_that_takes_any_end_outlasts_failure_cancel_and_removal() {
    let s = Sandbox::new();
    s.zzz("queue default --slots 2").ok();
    s.add("--label sweep", "false");
    s.add("--label sweep", GATE);
    (0..2).for_each(|_| _ = s.add("--label sweep --at tomorrow", "true"));
    s.zzz("wait 1").fails(1, "");
    let report = s.add("--after-label sweep --after-any-end", "true");
    assert_eq!(s.job(report)["after"].to_string(), "[1,2,3,4]");
    assert_has(s.why(report), "waiting for the end of job 2, which is running");
    s.shell("$Z cancel 2 && $Z rm 3 && $Z daemon restart").ok();
    assert_has(s.why(report), "the end of job 4");
    s.shell("$Z rm 4 && $Z wait 5 && $Z retry 5 && $Z wait 5").ok();

    // One that is stranded has ended too, also if it comes later in the same file.
    s.write("f.sexp", r#"(sh "true" :after "b" :after-any-end #t) (sh "true" :name "b" :after 1)"#);
    s.shell("$Z submit f.sexp && $Z wait 6").ok();
    s.shell("$Z edit 7 --after-any-end && $Z retry 7 && $Z wait 7").ok();
}

#[test]
fn a_job_that_takes_any_end_waits_again_for_one_that_is_retried() {
    let s = Sandbox::new();
    s.zzz("queue reports --slots 0").ok();
    s.add("", &format!("[ -e again ] || exit 1; {GATE}"));
    s.add("--after 1", "true");
    let report = s.add("--queue reports --after 1,2 --after-any-end", "true");
    until("its turn", || s.job(report)["waiting_for"] == "slot");
    s.write("again", "");
    assert_has(s.zzz("retry --failed").stderr, "that includes 1 cancelled dependant");
    assert_eq!(s.job(report)["waiting_for"], "dependency");
    s.open_gate();
    s.shell("$Z queue reports --slots 1 && $Z wait 1-3").ok();
}

#[test]
fn a_job_that_takes_any_end_follows_merges_and_splits_and_is_salvaged() {
    let s = Sandbox::lone();
    s.run("", "false harmed").fails(1, "");
    s.zzz("pause --queue default").ok();
    s.shell(r"printf 'a\nb\n' | $Z add --stdin - -- grep a").ok();
    s.shell(r"printf 'c\nd\n' | $Z add --after 1,2 --after-any-end --stdin - -- cat").ok();
    assert_eq!(s.shell("$Z split 2 && $Z split 3 && $Z merge 6 7").ok(), "4\n5\n6\n7\n8\n");
    assert_has(s.why(8), "the end of job 4");
    s.shell("$Z daemon stop && sed -i s/harmed/charms/g home/ledger.db && $Z doctor --salvage").ok();
    assert_has(s.why(8), "the end of job 4");
    s.shell("$Z resume --queue default && $Z wait 8").ok();
    assert_eq!(s.job(5)["state"], "failed");
}

#[test]
fn after_says_what_a_name_has_come_to() {
    let s = Sandbox::new();
    (0..2).for_each(|_| _ = s.add("--name train --label sweep", "true"));
    assert_has(s.zzz("add --after train -- true").stderr, "only the newest, job 2");
    s.zzz("add --after sweep -- true").fails(1, "it is a label; use --after-label sweep");
    s.zzz("run --after-label nope -- true").fails(125, "no job has the label nope");
    assert_has(s.zzz("add --after-any-end -- true").stderr, "does nothing without --after");
    s.write("file", "");
    let elsewhere = s.shell("ZZZ_HOME=$PWD/file/home $Z add --after train -- true");
    assert!(elsewhere.code == 1 && !elsewhere.stderr.contains("unknown dependency"), "{elsewhere:?}");
}

#[test]
fn the_manuals_sweep_gets_its_report_and_its_results() {
    let s = Sandbox::new();
    s.write("train", "#!/bin/sh\necho \"loss $*\"; [ \"$2\" != 0.1 ]");
    s.write("report", "#!/bin/sh\ntouch reported");
    let sweep = example(include_str!("../../../../docs/resources.md"), "sh", 0).replace("seq 50", "seq 1");
    s.shell(&format!("chmod +x train report; zzz() {{ $Z \"$@\"; }}; {sweep}")).ok();
    assert!(s.path("reported").exists());
    assert_eq!(s.read("results.txt").lines().count(), 4);
}
