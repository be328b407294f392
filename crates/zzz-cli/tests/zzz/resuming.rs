//! Going on from the last finished step: after a retry, with an edited definition, and from a directory.

use crate::sandbox::{GATE, SAY, Sandbox, assert_has, until};

const THREE: &str = r#"(seq :name "three" (say "a" :name "a") (par :name "p" (say "b" :name "b") (say "c" :name "c") :limit 1) (say "d" :name "d"))"#;

#[test]
fn when_everything_is_killed_in_a_groups_second_step_the_first_keeps_its_value() {
    let s = Sandbox::new();
    s.submit(&format!(r#"(seq (sh "echo $$ | tee -a ones") (sh "echo $$ >two; {GATE}; $ZZZ output 1"))"#));
    s.process_in("two");
    s.kill_everything();
    s.open_gate();
    s.zzz("wait 1").ok();
    assert_eq!((s.zzz("log 1/2").ok(), s.read("ones").lines().count()), (s.read("ones"), 1));
}

#[test]
fn a_run_keeps_its_definition_until_it_is_asked_to_take_an_edited_one() {
    let s = Sandbox::new();
    s.write("no-d", "");
    s.submit(THREE);
    s.write(
        "job.sexp",
        format!("{SAY} {}", THREE.replace(r#"(say "c""#, r#"(say "c2""#).replace(r#"(say "d""#, r#"(say "d2""#)),
    );
    s.shell("$Z wait 1; $Z retry 1; $Z wait 1").fails(1, "at step d");
    assert_eq!(s.said(), "a b c d d");

    s.zzz("retry 1 --fresh --dry-run").fails(2, "cannot be used with");
    let verdict = "keep     a\nkeep     p/b\ndiscard  p/c\n";
    assert_eq!((s.zzz("retry 1 --with job.sexp --dry-run").ok(), s.states()), (verdict.into(), "failed".into()));
    assert_eq!(s.shell("$Z retry three --with job.sexp && $Z wait 1").ok(), verdict);
    assert_eq!(s.said(), "c2 d2");
    assert_has(s.read("home/jobs/0/1/job.sexp"), "d2");

    s.shell("sed -i 's/(say \"a\"/(say \"a2\"/' job.sexp").ok();
    assert_eq!(s.shell("$Z retry 1 --with job.sexp && $Z wait 1").ok().matches("discard").count(), 4);
    s.zzz("retry 1").fails(0, "has finished all its steps");
    s.shell("$Z wait 1 && $Z retry 1 --fresh && $Z wait 1").ok();
    assert_eq!(s.said(), "a2 b c2 d2 a2 b c2 d2");
}

#[test]
fn a_fresh_retry_forgets_a_scripts_steps_and_checkpoints() {
    let s = Sandbox::new();
    s.add("", "$ZZZ checkpoint append $ZZZ_ATTEMPT; echo $($ZZZ checkpoint load) $($ZZZ step x -- sh -c 'echo x$ZZZ_ATTEMPT')");
    s.shell("for flag in '' --fresh ''; do $Z wait 1 && $Z retry 1 $flag; done; $Z wait 1").ok();
    assert_eq!(s.zzz("log 1").ok(), "1 x1\n1 2 x1\n3 x3\n3 4 x3\n");
}

#[test]
fn a_fresh_retry_forgets_on_a_slow_disk_too() {
    let s = Sandbox::new();
    // A node fetches the job's files from the ledger while they are being wiped.
    let slowly = "strace -D -f --seccomp-bpf -o /dev/null -e fsync -e inject=fsync:delay_enter=100ms";
    s.shell(&format!("{slowly} $Z daemon start &>/dev/null")).ok();
    s.add("", "$ZZZ checkpoint append $ZZZ_ATTEMPT; echo $($ZZZ checkpoint load)");
    s.shell("for _ in 2 3 4; do $Z wait 1 && $Z retry 1 --fresh; done; $Z wait 1").ok();
    assert_eq!(s.zzz("log 1").ok(), "1\n2\n3\n4\n");
}

#[test]
fn a_copy_of_its_directory_goes_on_in_an_empty_home() {
    let (mut s, other) = (Sandbox::new(), Sandbox::new());
    s.env.push(("SECRET", "hush".into()));
    s.write(
        "tool",
        format!("$ZZZ step x -- sh -c 'echo x >>said' && echo $$ >at-tool && {GATE} && echo $SECRET $($ZZZ output a)"),
    );
    s.shell("$Z queue special --slots 1 && $Z add -- true").ok();
    s.submit(
        r#"(seq :queue "special" :after 1 (sh "echo a | tee -a said" :name "a") (run "sh" (file "tool")) (say "z"))"#,
    );
    s.process_in("at-tool");
    s.shell(&format!("cp -r home/jobs/0/2 {} && rm tool", other.path("copy").display())).ok();
    for folder in ["home/jobs/0/2".into(), other.path("copy").display().to_string()] {
        s.zzz(&format!("submit {folder}")).fails(1, "the directory of job 2, which is running");
    }
    s.zzz("submit home/jobs/0/2/steps/a").fails(1, "is only a part of");
    assert!(!s.read("home/jobs/0/2/job.sexp").contains("hush"));
    assert_eq!(s.shell("stat -c %a home/jobs/0/2/environment").ok(), "600\n");
    s.zzz("cancel 2").ok();
    s.open_gate();

    let added = other.zzz("submit copy --follow");
    ["there is no queue named special", "keeps 1 finished step: a"].iter().for_each(|it| assert_has(&added.stderr, it));
    assert_eq!(
        (added.ok(), s.said(), other.job(1)["queue"].clone()),
        ("1\na\nhush a\n".into(), "a x z".into(), "default".into())
    );
}

#[test]
fn a_plain_jobs_directory_goes_on_from_its_checkpoint() {
    let s = Sandbox::new();
    s.run("", "$ZZZ step x -- sh -c 'echo x >>said'; $ZZZ checkpoint append $ZZZ_ATTEMPT; $ZZZ checkpoint load | xargs >>said").ok();
    s.shell("$Z submit home/jobs/0/1 --follow && $Z submit home/jobs/0/2 --follow").ok();
    assert_eq!(s.said(), "x 1 1 2 1 2 3");
}

#[test]
fn a_directory_finishes_its_rollback_before_it_goes_on() {
    let s = Sandbox::new();
    s.shell("touch no-c no--a").ok();
    s.submit(r#"(seq (say "kept") (say "a" :rollback (say "-a")) (sh "echo b$($ZZZ checkpoint load) >>said; $ZZZ checkpoint save x" :rollback (say "-b")) (say "c"))"#);
    s.zzz("wait 1").fails(1, "ROLLBACK FAILED");
    s.shell("rm no-*; $Z submit home/jobs/0/1 --follow").ok();
    assert_eq!(s.said(), "kept a b c -b -a -a a b c");
}

#[test]
fn reading_a_directory_reaches_nothing_outside_it() {
    let s = Sandbox::new();
    s.write("outside", "private");
    s.shell(
        "mkdir -p dir/files linked && ln -s ../outside dir/link && ln -s ../outside linked/job.sexp && mkfifo dir/pipe",
    )
    .ok();
    s.zzz("submit linked").fails(1, "it is not a plain file");
    for (file, why) in [
        ("../outside", "outside the job's directory"),
        ("/etc/passwd", "outside the job's directory"),
        ("link", "not a plain file"),
        ("pipe", "not a plain file"),
    ] {
        s.write("dir/job.sexp", format!("(run \"cat\" (file {file:?}))"));
        s.zzz("submit dir").fails(1, why);
    }
    s.write("dir/job.sexp", ";; zzz job directory, format 99\n(sh \"echo new\")");
    s.zzz("submit dir").fails(1, "format 99, from a newer zzz");
    s.write("dir/job.sexp", "(sh \"echo new\")");
    s.shell("ln -s $PWD/outside dir/output.log; $Z submit dir --follow").fails(0, "goes without 3 things");
    assert_eq!(
        (s.read("outside"), s.zzz("log 1").ok(), s.states()),
        ("private".into(), "new\n".into(), "succeeded".into())
    );
}

#[test]
fn salvage_takes_finished_steps_from_the_directory_when_the_ledger_is_behind() {
    let s = Sandbox::lone();
    s.write("no-d", "");
    s.zzz("pause --queue default").ok();
    s.submit(THREE);
    s.shell("$Z daemon stop && cp home/ledger.db old && $Z resume --queue default && $Z wait; $Z daemon stop").ok();
    until("the ledger to be put back", || s.shell("cp old home/ledger.db && rm -f home/ledger.db-*").code == 0);
    s.zzz("doctor --salvage");
    assert_eq!((s.states(), s.said()), ("interrupted".into(), "a b c d".into()));
    s.shell("rm no-d; $Z resume --queue default; $Z retry 1 && $Z wait 1").ok();
    assert_eq!(s.said(), "d");
}

#[test]
fn a_copy_made_while_a_step_runs_leaves_that_steps_keeper_alone() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let id = first.submit(&format!(r#"(seq (sh "mkdir once || exit 0; echo $$ >pid; {GATE}"))"#));
    let step = first.process_in("pid");
    first.shell(&format!("cp -r home/jobs/0/{id} copy")).ok();
    second.zzz(&format!("submit --follow {}", first.path("copy").display())).ok();
    assert!(step.is_alive());
    first.open_gate();
    first.zzz(&format!("wait {id}")).ok();
    assert_eq!(first.job(id)["steps"][0]["attempts"], 1);
    first.zzz("submit .").fails(1, "holds zzz's home");
    first.zzz("check copy").ok();
}

#[test]
fn a_step_that_is_told_to_stop_is_not_rerun_by_its_checkpoint_or_its_groups() {
    let s = Sandbox::new();
    let step = r#"(sh "echo a >>said; $ZZZ checkpoint save x; echo $$ >pid; sleep 600" :on-interrupt stop)"#;
    let id = s.submit(&format!("(seq :retry 3 (seq :retry 3 {step}))"));
    s.process_in("pid");
    s.kill_everything();
    s.zzz(&format!("wait {id}")).fails(1, "on-interrupt says to stop");
    assert_eq!(s.said(), "a");
}

#[test]
fn what_was_undone_is_not_replayed_once_its_rollback_has_been_edited_away() {
    let s = Sandbox::new();
    let script = "$ZZZ step one -- sh -c 'echo one >>said'; false";
    let plain = s.add("--rollback true", script);
    let group = s.submit(&format!(r#"(seq (sh "{script}" :rollback (sh "true")))"#));
    s.zzz("wait").ok();
    s.write("bare.sexp", format!(r#"(seq (sh "{script}"))"#));
    s.shell(&format!("$Z edit {plain} --unset rollback && $Z retry {plain} && $Z retry {group} --with bare.sexp")).ok();
    s.zzz("wait").ok();
    assert_eq!(s.said(), "one one one one");
    assert_has(s.zzz(&format!("show {plain}")).ok(), "steps          one\n");
}

#[test]
fn a_retry_ends_a_steps_backoff() {
    let s = Sandbox::new();
    let id = s.submit(r#"(seq (sh "[ $ZZZ_ATTEMPT = 2 ]" :retry 1 :backoff 1h))"#);
    until("its backoff", || s.why(id).contains("is retrying in"));
    s.shell(&format!("$Z retry {id} && $Z wait {id}")).ok();
}
