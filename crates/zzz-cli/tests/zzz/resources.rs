//! Named resources: units that are handed out through a variable, and never held twice.

use crate::sandbox::{GATE, Sandbox, assert_has, until};

const SHOW: &str = r#"echo "$ZZZ_JOB:$GPU" >>said"#;

fn with_gpus(values: &str) -> Sandbox {
    let s = Sandbox::new();
    s.zzz(&format!("queue gpu --resource GPU={values}")).ok();
    s
}

#[test]
fn the_manuals_sweep_never_shares_a_gpu_while_the_daemon_is_killed() {
    let s = Sandbox::new();
    // Making a directory is atomic, so a second holder of a GPU would fail at it.
    let train = r#"#!/bin/sh
        gpus=$(echo "${CUDA_VISIBLE_DEVICES:?}" | tr , ' ')
        mkdir $gpus || exit 1
        echo "$CUDA_VISIBLE_DEVICES $*" >>trained
        sleep 0.05
        rmdir $gpus"#;
    s.write("train", train);
    let manual = include_str!("../../../../docs/resources.md");
    let sweep = manual.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let (queueing, _) = sweep.split_once("zzz wait").unwrap();
    s.shell(&format!("set -e; zzz() {{ $Z \"$@\"; }}; chmod +x train\n{queueing}")).ok();
    let mut kills = 0;
    while s.read("trained").lines().count() < 201 {
        let done = s.read("trained").lines().count();
        until("more to be trained", || s.read("trained").lines().count() > (done + kills % 4).min(200));
        s.kill_daemon();
        s.zzz("daemon start").ok();
        kills += 1;
    }
    s.zzz("wait --label sweep").ok();
    let mut trained: Vec<_> =
        s.read("trained").lines().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect();
    trained.sort();
    trained.dedup();
    assert_eq!((trained.len(), s.read("trained").lines().count()), (201, 201));
    assert_has(s.read("trained"), "0,1,2,3 --final");
    assert!(kills > 3 && ["0 ", "1 ", "2 ", "3 "].iter().all(|gpu| s.read("trained").contains(&format!("\n{gpu}"))));
}

#[test]
fn several_jobs_share_a_device_and_are_spread_first() {
    let s = with_gpus("0,0,1,1");
    (0..5).for_each(|_| _ = s.add("--queue gpu", GATE));
    assert_eq!(s.states(), "running running running running waiting");
    assert_eq!([1, 2, 3, 4].map(|id| s.job(id)["units"]["GPU"][0].clone()), ["0", "1", "0", "1"]);
    s.zzz("add --queue gpu --needs 3 -- true").fails(1, "it needs 3 of GPU, and that has 2 different units");
}

#[test]
fn small_jobs_do_not_pass_a_large_one() {
    let s = with_gpus("a,b,c");
    s.add("--queue gpu", &format!("{GATE}; {SHOW}"));
    let (large, small) = (s.add("--queue gpu --needs GPU=3", SHOW), s.add("--queue gpu", SHOW));
    assert_eq!(s.why(large), "waiting in queue gpu for 3 of GPU: it can have 2, beside job 1");
    assert_has(s.why(small), "behind job 2, which waits for 3 of GPU");
    s.open_gate();
    s.zzz("wait").ok();
    s.shell(&format!("GPU=inherited $Z run --queue gpu --needs 0 --sh '{SHOW}'")).ok();
    assert_eq!(s.said(), "1:a 2:a,b,c 3:a 4:");
}

#[test]
fn a_job_that_can_never_fit_is_refused_or_else_set_aside() {
    let s = with_gpus("0,1");
    s.zzz("add --queue gpu --needs 3 -- true")
        .fails(1, "can never fit in queue gpu: it needs 3 of GPU, and that has 2 units");
    s.zzz("add --queue gpu --needs TPU -- true").fails(1, "that has no TPU, only GPU");
    s.zzz("add --needs 1 -- true").fails(1, "can never fit in queue default: that has no resources");
    s.zzz("every x 1h --queue gpu --needs 3 -- true").fails(1, "can never fit");
    s.zzz("queue gpu --resource 1X=0").fails(1, "cannot name a resource");

    s.zzz("pause --queue gpu").ok();
    let (large, small) = (s.add("--queue gpu --needs 2", SHOW), s.add("--queue gpu", SHOW));
    s.zzz(&format!("edit {small} --needs 9")).fails(1, "can never fit");
    s.shell("$Z queue gpu --resource GPU=1 && $Z resume --queue gpu && $Z wait").ok();
    assert_has(s.why(large), "paused, and can never fit in queue gpu");
    s.shell(&format!("$Z edit {large} --unset needs && $Z resume {large} && $Z wait")).ok();
    assert_eq!(s.said(), "2:1 1:1");
}

#[test]
fn steps_and_their_rollbacks_have_the_jobs_units_until_it_has_ended() {
    let s = Sandbox::new();
    s.apply(r#"(queue "gpu" :resources (("GPU" "7") ("SEAT" "x" "y")))"#);
    let show = r#"(sh "echo $GPU-$SEAT >>said")"#;
    let undone = format!(r#"(sh "echo $GPU-$SEAT >>said" :rollback {show})"#);
    s.submit(&format!(r#"(seq :queue gpu :needs (("SEAT" 2)) {undone} (run "false"))"#));
    s.zzz("wait").ok();
    let whole = s.submit(&format!("(seq :queue gpu {undone})"));
    s.shell(&format!("$Z wait && $Z rollback {whole}")).ok();
    assert_eq!(s.said(), "-x,y -x,y 7-x -");
}

#[test]
fn a_job_that_is_added_by_another_does_not_inherit_its_units() {
    let s = with_gpus("7");
    s.write("inner", "echo ${GPU-none} ${ZZZ_RESOURCES-none} $GPUS >>said");
    s.run("--queue gpu", "echo $GPU $ZZZ_RESOURCES >>said; GPUS=kept $ZZZ run -- sh inner").ok();
    assert_eq!(s.said(), "7 GPU none none kept");
}

#[test]
fn nobody_waits_for_a_job_whose_units_are_with_a_paused_one() {
    let s = with_gpus("0,1");
    s.add("--queue gpu --needs 2", GATE);
    s.add("--queue gpu", "true");
    s.shell("$Z pause 1 && $Z wait").ok();
    assert_eq!(s.states(), "paused waiting");
}

#[test]
fn the_directory_of_a_job_that_no_longer_fits_is_refused() {
    let s = with_gpus("0,1");
    s.run("--queue gpu --needs 2", "false").fails(1, "");
    s.zzz("queue gpu --resource GPU=0").ok();
    let folder = std::path::PathBuf::from(s.job(1)["dir"].as_str().unwrap());
    s.zzz(&format!("submit {}", folder.display())).fails(1, "nothing was added: the job can never fit in queue gpu");
    assert_eq!((s.states(), folder.with_file_name("2").exists()), ("failed".into(), false));
}
