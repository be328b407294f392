//! `seq` and `par`.

use crate::sandbox::{GATE, Output, Sandbox, Up, assert_has, until};

#[test]
fn parts_that_wait_for_each_other_finish_on_one_slot() {
    let s = Sandbox::new();
    let meet = r#"(sh "touch here.$ZZZ_ATTEMPT$$; until [ $(ls here.* | wc -l) = 4 ]; do sleep 0.01; done")"#;
    s.submit(&format!(r#"(seq (say "first") (par {meet} (seq {meet}) (par {meet} {meet})) (say "last"))"#));
    s.add("", "echo next >>said");
    s.zzz("wait 1 2").ok();
    assert_eq!(s.said(), "first last next");
}

#[test]
fn a_par_runs_no_more_than_its_limit_and_a_group_has_no_process() {
    let s = Sandbox::new();
    s.submit(&format!("(par :limit 2 {})", format!("(sh {GATE:?})").repeat(3)));
    until("two steps", || s.job(1)["steps"].as_array().unwrap().iter().filter(|it| it["pid"].is_u64()).count() == 2);
    assert_eq!((s.steps(1), s.job(1)["pid"].is_null()), ("1:running 2:running 3:-".into(), true));
    assert_has(s.why(1), "step 1 is running, beside 1 more");
    s.zzz("pause 1").ok();
    s.open_gate();
    assert_eq!(s.steps(1), "1:paused 2:paused 3:-");
    s.shell("$Z resume 1 && $Z wait 1").ok();
}

#[test]
fn a_failure_cancels_the_rest_unless_the_group_keeps_going() {
    let s = Sandbox::new();
    s.submit(r#"(seq (par :name "both" (run "sleep" "600") (sh "exit 7" :name "bad")) (say "never"))"#);
    s.submit(r#"(seq :keep-going #t (sh "exit 3") (say "anyway" :on-success (say "handler")))"#);
    s.zzz("wait 1").fails(1, "failed: attempt 1 ended at step both/bad, which exited with status 7");
    s.zzz("wait").ok();
    assert_eq!(s.steps(1), "both:failed both/1:cancelled both/bad:failed 2:-");
    assert_eq!((s.steps(2), s.said()), ("1:failed 2:succeeded".into(), "anyway handler".into()));
    assert_eq!((s.job(2)["exit_code"].as_u64(), s.job(3)["cause"].as_u64()), (Some(3), Some(2)));
}

#[test]
fn steps_inherit_their_surroundings_and_nothing_else() {
    let s = Sandbox::new();
    s.write("sub/vars", "C=file\n");
    s.submit(
        r#"(seq :cwd "sub" :env (("A" "outer") ("B" "outer")) :env-file "sub/vars" :nice 5 :retry 1 :backoff 0
             (par :env (("B" "inner")) (sh "echo $A $B $C $(nice) ${PWD##*/} $ZZZ_STEP" :name "x"))
             (sh "echo $ZZZ_ATTEMPT; [ $ZZZ_ATTEMPT = 4 ]" :retry 1 :backoff "1ms"))"#,
    );
    s.zzz("wait 1").ok();
    assert_eq!(s.zzz("log 1").ok(), "outer inner file 5 sub 1/x\n1\n2\n3\n4\n");
    assert_eq!(s.job(1)["attempts"], 2);
}

#[test]
fn a_later_step_reads_an_earlier_ones_output_whole_or_not_at_all() {
    let s = Sandbox::new();
    s.submit(
        r#"(seq (par :name "make" (sh "echo try $ZZZ_ATTEMPT; echo noise >&2; [ $ZZZ_ATTEMPT = 2 ]" :name "a b" :retry 1 :backoff 0)
                     (run "seq" "9999" :name "long" :max-output "1K"))
                (seq :name "use" (sh "$ZZZ output 'make/a b'" :name "copy") (sh "$ZZZ output copy"))
                (sh "for step in make/long make missing 3; do ! $ZZZ output $step || exit; done"))"#,
    );
    s.zzz("wait 1").ok();
    assert_eq!(s.zzz("log 1/use").ok(), "try 2\ntry 2\n");
    let refusals = s.zzz("log 1/3").ok();
    ["was cut to fit", "it is a group", "no step \"missing\"", "has not ended"]
        .iter()
        .for_each(|it| assert_has(&refusals, it));
    assert_eq!(s.json("log 1/use")[1]["step"], "use/2");
    s.zzz("log 1/nowhere").fails(1, "has no step nowhere");
    let drawn = s.zzz("show 1").ok();
    ["├─ make ", "│  ├─ a b ", "│  └─ 2 ", "└─ 3 ", "par of 2 steps"].iter().for_each(|line| assert_has(&drawn, line));
    assert_has(s.zzz("trace 1").ok(), "job 1/make/a b: exited with status 1 → retry at once");
}

#[test]
fn following_a_group_prints_each_step_as_it_comes() {
    const SECOND_GATE: &str = "until [ -e on ]; do sleep 0.01; done";
    let s = Sandbox::new();
    s.submit(&format!(r#"(seq (sh "echo one; {GATE}") (seq (sh "echo two")) (sh "echo three; {SECOND_GATE}"))"#));
    let follower = s
        .program("bash")
        .args(["-c", "$Z log -f 1 >all & $Z log -f 1/2 >part; touch step-over; wait"])
        .spawn()
        .unwrap();
    until("the first line", || s.read("all") == "one\n");
    s.open_gate();
    until("the rest", || s.read("all") == "one\ntwo\nthree\n" && s.path("step-over").exists());
    s.write("on", "");
    Output::of(follower).ok();
    assert_eq!((s.read("all").as_str(), s.read("part").as_str()), ("one\ntwo\nthree\n", "two\n"));
}

#[test]
fn a_groups_timeout_holds_while_the_daemon_is_away() {
    let s = Sandbox::new();
    s.submit(r#"(seq :timeout 4 (par (sh "echo $$ >step; exec sleep 600" :retry 9)) (say "never"))"#);
    s.submit(r#"(seq :queue "timed" :timeout "50ms" (run "false" :retry 1 :backoff "1h"))"#);
    let step = s.process_in("step");
    s.zzz("daemon stop").ok();
    until("the step to be stopped", || !step.is_alive());
    s.zzz("wait 1").fails(1, "reached its timeout of 4s");
    s.zzz("wait 2").fails(1, "reached its timeout of 50ms");
    assert_eq!(s.said(), "");
}

#[test]
fn an_empty_group_succeeds_and_lets_others_go() {
    let s = Sandbox::new();
    s.write("jobs.sexp", r#"(seq :name "a") (par (seq) :after "a" :name "b") (sh "echo c >said" :after "b")"#);
    s.shell("$Z submit jobs.sexp && $Z wait 3").ok();
    assert_eq!((s.states(), s.said()), ("succeeded succeeded succeeded".into(), "c".into()));
}

#[test]
fn a_tree_past_a_limit_is_refused_before_any_of_it_runs() {
    let s = Sandbox::new();
    let nested = |depth| format!("{}(sh \"echo ran >>said\"){}", "(seq ".repeat(depth), ")".repeat(depth));
    s.write("deep.sexp", nested(17));
    s.zzz("submit deep.sexp").fails(1, "limit of 16 levels");
    s.write("wide.sexp", format!("(par {})", "(run \"true\")".repeat(50_001)));
    s.zzz("submit wide.sexp").fails(1, "limit of 50000 steps");
    s.submit(&nested(16));
    s.zzz("wait 1").ok();
    assert_eq!(s.said(), "ran");
}

#[test]
fn a_schedule_runs_a_group_and_up_prints_its_steps() {
    let s = Sandbox::new();
    s.write("app.sexp", r#"(every "boot" "@reboot" (seq (sh "echo one") (par (sh "echo two"))))"#);
    let up = Up::start(&s, "exec $Z up --raw app.sexp");
    until("both steps' output", || s.read("up.out").lines().count() == 2);
    assert_eq!(up.stop(rustix::process::Signal::TERM).ok(), "one\ntwo\n");
}
