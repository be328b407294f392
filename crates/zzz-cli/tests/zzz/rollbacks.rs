//! Undoing what has failed, been cancelled or been removed.

use crate::sandbox::{GATE, Sandbox, assert_has, has_private_mounts, until};
use crate::steps::example;

const DO: &str = r#"(define (do it undo) (say it :name it :rollback (say undo)))"#;

#[test]
fn the_manuals_release_undoes_its_migration_and_then_goes_on_from_it() {
    let s = Sandbox::new();
    let submit = example(&s, "release.sexp");
    for program in ["dump", "migrate", "deploy"] {
        s.write(program, format!("#!/bin/sh\necho {program} $@ >>said; echo 41; [ ! -e no-{program} ]"));
    }
    s.shell(&format!("chmod +x dump migrate deploy; touch no-deploy; {submit}")).fails(1, "it has been rolled back");
    assert_eq!(s.said().replace("auth", "app"), "dump app dump app migrate up deploy migrate down 41");
    assert_eq!(
        s.steps(1),
        "dump:succeeded dump/app:succeeded dump/auth:succeeded migrate:undone migrate/rollback:succeeded deploy:failed"
    );
    s.shell("rm no-deploy; $Z retry 1 && $Z wait 1").ok();
    assert_eq!(s.said(), "migrate up deploy");
}

#[test]
fn the_failed_step_is_undone_first_and_then_the_rest_in_reverse_order_of_finishing() {
    let s = Sandbox::new();
    let slow = r#"(sh "until grep -q after said; do sleep 0.01; done; echo slow >>said" :rollback (say "-slow"))"#;
    s.write("no-z", "");
    s.submit(&format!(
        r#"{DO} (seq (do "a" "-a") (par {slow} (seq (do "b" "-b") (say "after")) :rollback (say "-par")) (do "z" "-z") (do "never" "-never")
                 :rollback (say "-all") :on-failure (say "handler"))"#
    ));
    s.zzz("wait").ok();
    assert_eq!(s.said(), "a b after slow z -z -par -slow -b -a -all handler");
    assert_eq!((s.job(1)["state"].as_str(), s.job(1)["rollback"].as_str()), (Some("failed"), Some("succeeded")));
    s.zzz("rollback 1").fails(0, "has been rolled back already");
}

#[test]
fn a_rollback_reads_its_steps_checkpoint_and_output_and_a_retry_starts_clean() {
    let s = Sandbox::new();
    s.write("undo", "echo undo $($ZZZ checkpoint load) $($ZZZ output) $($ZZZ step once -- echo $ZZZ_ATTEMPT) >>said");
    let script = "$ZZZ checkpoint append c$ZZZ_ATTEMPT; $ZZZ step x -- echo o$ZZZ_ATTEMPT; false";
    s.shell(&format!("$Z add --rollback 'sh undo' --sh '{script}'")).ok();
    s.submit(&format!(r#"(seq (sh "{script}" :rollback (seq (run "sh" "undo"))))"#));
    s.shell("$Z wait; $Z retry 1; $Z wait; $Z retry 2; $Z wait").ok();
    assert_eq!(s.said(), "undo c1 o1 1 undo c1 o1 1 undo c2 o2 2 undo c2 o2 2");
}

#[test]
fn a_failed_rollback_is_loud_stops_the_rest_and_can_be_retried() {
    let s = Sandbox::new();
    s.shell("touch no-c no--b").ok();
    s.submit(&format!(r#"{DO} (seq (do "a" "-a") (do "b" "-b") (do "c" "-c"))"#));
    s.zzz("wait 1").fails(1, "ITS ROLLBACK FAILED: b/rollback exited with status 1; `zzz rollback 1` tries again");
    ["ls", "show 1", "why 1"].iter().for_each(|line| assert_has(s.zzz(line).ok(), "ROLLBACK FAILED"));
    s.zzz("rollback 1").fails(1, "ITS ROLLBACK FAILED");
    s.shell("$Z retry 1 && $Z wait 1").fails(1, "ITS ROLLBACK FAILED");
    assert_eq!(s.said(), "a b c -c -b -b -b");
    s.shell("rm no-*; $Z retry 1 && $Z wait 1").ok();
    assert_eq!((s.said(), s.job(1)["rollback"].is_null()), ("-b -a a b c".into(), true));
}

#[test]
fn a_rollback_has_retries_and_a_timeout_and_can_be_abandoned() {
    let s = Sandbox::new();
    s.submit(r#"(run "false" :rollback (sh "echo try >>said; sleep 600" :timeout "200ms" :retry 1 :backoff 0))"#);
    s.zzz("wait 1").fails(1, "rollback reached its timeout of 200ms");
    assert_eq!(s.zzz("trace 1").ok().matches("job 1/rollback: its turn has come").count(), 2);
    s.submit(r#"(run "false" :rollback (sh "echo $$ >undo; exec sleep 600"))"#);
    let undo = s.process_in("undo");
    assert_has(s.read("home/jobs/0/2/rollback/job.sexp"), ":timeout \"1h\"");
    assert_eq!(s.states(), "failed rolling-back");
    s.zzz("rollback 2 --abandon").ok();
    assert_eq!((undo.is_alive(), s.job(2)["rollback"].as_str()), (false, Some("failed")));
}

#[test]
fn a_manual_rollback_waits_to_be_asked_for() {
    let s = Sandbox::new();
    s.submit(&format!(
        r#"{DO} (seq :rollback-on manual (do "a" "-a") (do "b" "-b" :rollback-on failure) (run "false"))"#
    ));
    s.submit(&format!(r#"{DO} (do "c" "-c")"#));
    s.add("", "true");
    s.zzz("wait").ok();
    assert_eq!(s.said(), "a b -b c");
    s.shell("$Z rollback 1 && $Z rollback 2").ok();
    assert_eq!((s.said(), s.states()), ("-a -c".into(), "failed succeeded succeeded".into()));
    s.zzz("rollback 3").fails(1, "has no rollback to run");
}

#[test]
fn the_steps_of_a_script_are_undone_and_only_those_run_again() {
    let s = Sandbox::new();
    s.write("inner", "$ZZZ step in --rollback 'echo -in >>said' -- sh -c 'echo in >>said'");
    s.write(
        "script",
        r#"set -e
        $ZZZ step plain -- sh -c 'echo plain >>said'
        (mkdir -p sub; cd sub; $ZZZ step id --rollback 'echo -$($ZZZ output) >>../said' -- echo id$ZZZ_ATTEMPT)
        $ZZZ step outer -- sh inner
        $ZZZ step last --rollback 'echo -last $($ZZZ checkpoint load) >>said; [ ! -e stuck ]' -- sh -c '$ZZZ checkpoint append half; [ -e ok ]'"#,
    );
    s.shell("touch stuck; $Z run -- sh script").fails(1, "ITS ROLLBACK FAILED");
    s.shell("rm stuck; $Z rollback 1").ok();
    assert_eq!(s.said(), "plain in -last half -last half -in -id1");
    s.shell("touch ok; $Z retry 1 && $Z wait 1 && $Z rollback 1").ok();
    assert_eq!(s.said(), "in -last half -in -id2");
}

#[test]
fn cancelling_and_removing_roll_back_only_what_is_unfinished() {
    let s = Sandbox::new();
    let job = format!(
        r#"{DO} (seq (do "a" "-a") (sh "trap 'echo stopped >>said; exit 1' TERM; echo $$ >$ZZZ_JOB; {GATE}" :rollback (say "-b")))"#
    );
    for verb in ["cancel", "rm"] {
        let id = s.submit(&job);
        s.process_in(&id.to_string());
        s.zzz(&format!("{verb} {id}")).ok();
        assert_eq!(s.said(), "a stopped -b -a");
    }
    assert_eq!((s.states(), s.path("home/jobs/0/2").exists()), ("cancelled".into(), false));

    s.write("no--a", "");
    s.process_in(&s.submit(&job).to_string());
    s.zzz("rm 3").fails(1, "it is kept, and `zzz rm 3` now removes it");
    s.open_gate();
    s.submit(&job);
    s.shell("$Z wait 4 && $Z rm 3 4").ok();
    assert_eq!((s.said(), s.states()), ("a stopped -b -a a".into(), "cancelled".into()));
}

#[test]
fn deleting_follows_no_link_and_crosses_no_mount() {
    if !has_private_mounts() {
        return;
    }
    let s = Sandbox::new();
    s.write("precious/file", "kept");
    let deep = "mkdir -p $(printf 'd/%.0s' $(seq 500))";
    s.run(
        "",
        &format!("p=$PWD/precious; cd $ZZZ_JOB_DIR && ln -s $p link && mkdir bound && mount --bind $p bound && {deep}"),
    )
    .ok();
    s.zzz("rm 1").ok();
    until("the complaint", || s.read("home/daemon.log").contains("something is mounted on \"bound\""));
    assert_eq!((s.read("precious/file"), s.shell("cd home/purge; echo */*").ok()), ("kept".into(), "1/bound\n".into()));
    s.shell("umount home/purge/1/bound && $Z daemon restart").ok();
    until("the purge to go on", || s.shell("ls home/purge").ok().is_empty());
    assert_eq!(s.read("precious/file"), "kept");
}

#[test]
fn the_order_holds_on_a_second_failure() {
    let s = Sandbox::new();
    s.write("no-c", "");
    let step = |name| format!(r#"(say "{name}" :rollback (say "-{name}"))"#);
    let id = s.submit(&format!(r#"(seq {} (seq :rollback (say "-G") {} {}))"#, step("a"), step("b"), step("c")));
    for _ in 0..2 {
        s.zzz("wait").ok();
        assert_eq!(s.said(), "a b c -c -b -G -a");
        s.zzz(&format!("retry {id}")).ok();
    }
}

#[test]
fn an_interrupted_job_is_undone_when_it_is_removed_even_after_a_retry() {
    for before in ["true", "$Z pause --queue default; $Z retry 1"] {
        let s = Sandbox::new();
        s.submit(r#"(seq :on-interrupt stop (say "a" :rollback (say "-a")) (sh "echo $$ >pid; sleep 600"))"#);
        s.process_in("pid");
        s.zzz("rollback 1").fails(1, "is running, so it cannot be rolled back");
        s.kill_everything();
        s.shell(&format!("$Z wait; {before}; $Z rm 1")).ok();
        assert_eq!((s.said(), s.states()), ("a -a".into(), String::new()));
    }
}
