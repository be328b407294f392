//! `zzz step`, `zzz checkpoint`, and jobs that respawn themselves.

use std::collections::BTreeSet;

use crate::sandbox::{GATE, Output, Sandbox, assert_has, until};

/// Runs a script as an attempt would be, with no daemon.
pub fn attempt(s: &Sandbox, folder: &str, number: u32, script: &str) -> Output {
    s.shell(&format!("export ZZZ_JOB_DIR=$PWD/{folder} ZZZ_ATTEMPT={number}; mkdir -p $ZZZ_JOB_DIR; {script}"))
}

/// Saves the manual's block that is to be called `file`, and gives the command that follows it.
pub fn example(s: &Sandbox, file: &str) -> String {
    const PAGES: &str =
        concat!(include_str!("../../../../docs/steps.md"), include_str!("../../../../docs/workflows.md"));
    let manual = PAGES.split_once(&format!("Save this as `{file}`:")).unwrap().1;
    let mut blocks = manual.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
    s.write(file, blocks.next().unwrap());
    blocks.next().unwrap().replacen("zzz", "$Z", 1)
}

#[test]
fn the_manuals_script_packs_once_however_often_its_upload_fails() {
    let s = Sandbox::new();
    let add = example(&s, "publish.sh");
    s.shell(&format!("mkdir blog shop && {add}")).ok();
    until("a failed upload", || s.zzz("log 1").stdout.contains("outbox"));
    s.shell("rmdir blog shop && mkdir outbox && $Z wait 1").ok();
    let log = s.zzz("log 1").ok();
    let stamp = log.rsplit_once("published ").unwrap().1.trim();
    assert_eq!(s.shell("echo *.tgz; cd outbox; echo *").ok(), format!("blog-{stamp}.tgz shop-{stamp}.tgz\n").repeat(2));
}

#[test]
fn the_manuals_loop_goes_on_for_as_long_as_it_gets_somewhere() {
    let s = Sandbox::new();
    let add = example(&s, "train.py");
    s.write("one-epoch", "#!/bin/sh\necho $1 >>epochs; [ ! -e bad$1 ]");
    s.shell(&format!("chmod +x one-epoch && touch bad4 && {add}")).ok();
    assert_eq!((s.zzz("wait 1").code, s.states(), s.read("epochs")), (1, "failed".into(), "0\n1\n2\n3\n4\n4\n".into()));
    s.shell("rm bad4 epochs && $Z retry 1 && $Z wait 1").ok();
    assert_eq!(s.read("epochs"), "4\n5\n6\n7\n8\n9\n");
    assert_has(s.zzz("log 1").ok(), "final loss 1.0");
}

#[test]
fn when_everything_is_killed_in_the_second_step_the_first_keeps_its_value() {
    let s = Sandbox::new();
    let second = format!("$ZZZ step two -- sh -c 'echo $$ >two; {GATE}'");
    s.add("", &format!("value=$($ZZZ step one -- sh -c 'echo $$ | tee -a ones') && {second} && echo $value"));
    s.process_in("two");
    s.kill_everything();
    s.open_gate();
    s.zzz("wait 1").ok();
    assert_eq!((s.zzz("log 1").ok(), s.read("ones").lines().count()), (s.read("ones"), 1));
    assert_has(s.zzz("trace 1").ok(), "was interrupted");
}

#[test]
fn a_checkpoint_is_enough_to_run_again_unless_the_job_says_to_stop() {
    let s = Sandbox::new();
    let script = "[ $($ZZZ checkpoint load) ] || { $ZZZ checkpoint save x; echo $$ >job$ZZZ_JOB; exec sleep 600; }";
    for flags in ["--queue timed", "--queue timed --on-interrupt stop"] {
        s.process_in(&format!("job{}", s.add(flags, script)));
    }
    s.kill_everything();
    s.zzz("wait").ok();
    assert_eq!(s.states(), "succeeded interrupted");
}

#[test]
fn a_checkpoint_within_a_step_is_that_steps_and_counts_as_progress() {
    let s = Sandbox::new();
    s.write("count", "$ZZZ checkpoint append x; [ $($ZZZ checkpoint load | wc -l) = 3 ]");
    let script = "$ZZZ step count -- sh count && $ZZZ checkpoint load && echo $ZZZ_ATTEMPT";
    assert_eq!(s.run("--retry-progress --backoff 0", script).ok(), "3\n");
}

#[test]
fn steps_work_in_parallel_and_nested_under_any_name() {
    let s = Sandbox::new();
    s.write("inner", "$Z step a -- sh -c 'echo inner >>ran; printf \"\\0\\377\"'; [ $ZZZ_ATTEMPT != 1 ] || exit 7");
    let script = r#"long=$(seq -s. 200)
        for name in a/b a%2Fb . .. ${long}1 ${long}2; do $Z step $name -- sh -c 'echo $0 >>ran' $name & done; wait
        $Z step many -- seq 100000 | head -1
        set -o pipefail; $Z step a -- sh inner | od -An -tx1"#;
    let outputs = [1, 2, 3].map(|number| attempt(&s, "job", number, script)).map(|it| (it.code, it.stdout, it.stderr));
    assert_eq!(outputs, [7, 0, 0].map(|code| (code, "1\n 00 ff\n".into(), String::new())));
    assert_eq!((s.read("ran").lines().count(), s.read("ran").lines().collect::<BTreeSet<_>>().len()), (7, 7));
    assert_eq!(attempt(&s, "job", 4, "$Z step many -- seq 100000 | wc -l").ok(), "100000\n");
}

#[test]
fn a_step_never_gives_a_stale_or_a_damaged_result() {
    let s = Sandbox::new();
    let step = |number, command: &str| attempt(&s, "job", number, &format!("$Z step x -- {command}"));
    step(1, "missing").fails(127, "cannot run missing");
    assert_eq!(step(2, "sh -c 'kill $$'").code, 143);
    assert_eq!(step(3, "echo a b").ok(), "a b\n");
    step(3, "echo a b").fails(125, "has come to it already");
    step(4, "echo 'a b'").fails(125, r#"has succeeded with another command, (run "echo" "a" "b")"#);
    s.write("job/steps/x/stdout", "a c\n");
    step(5, "echo a b").fails(125, "its result is damaged");
    let race = "for i in $(seq 20); do $Z step race -- echo won 2>/dev/null & done; wait";
    assert_eq!(attempt(&s, "job", 6, race).ok(), "won\n");
    attempt(&s, "job", 7, "$Z step most -- head -c 64M /dev/zero >/dev/null").ok();
    attempt(&s, "job", 7, "$Z step more -- head -c 67108865 /dev/zero >/dev/null").fails(125, "limit of 64 MiB");
}

#[test]
fn outside_a_job_a_step_only_runs_and_a_checkpoint_is_refused() {
    let s = Sandbox::new();
    assert_eq!(s.shell("$Z step x -- echo 1; $Z step x -- sh -c 'exit 3'; echo $?").ok(), "1\n3\n");
    s.zzz("checkpoint save 1").fails(1, "ZZZ_JOB_DIR is not set");
    assert!(!s.home.exists());
}

#[test]
fn appends_from_many_processes_are_all_kept_whole() {
    let s = Sandbox::new();
    let script = "printf 'from ' | $Z checkpoint save; $Z checkpoint append -1
        for i in $(seq 30); do $Z checkpoint append $i & done; wait; $Z checkpoint load | sort -n";
    assert_eq!(attempt(&s, "job", 1, script).ok(), s.shell("echo from -1; seq 30").ok());
}

#[test]
fn a_job_respawns_itself_ten_thousand_times_and_does_not_grow() {
    let s = Sandbox::new();
    s.write("again.sexp", r#"(define again (sh "[ $ZZZ_JOB -le 10000 ]" :on-success again)) (again)"#);
    s.zzz("submit again.sexp").ok();
    (1..10).for_each(|thousands| until("a thousand more", || s.path(&format!("home/jobs/{thousands}")).exists()));
    s.zzz("wait").ok();
    assert_eq!((s.job(10_000)["state"].as_str(), s.job(10_001)["state"].as_str()), (Some("succeeded"), Some("failed")));
    assert_has(s.read("home/jobs/0/2/job.sexp"), "#1#");
    s.shell("cmp <(tail -n +2 home/jobs/10/10001/job.sexp) <(tail -n +2 home/jobs/0/2/job.sexp)").ok();
}
