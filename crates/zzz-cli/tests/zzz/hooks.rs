//! Hooks before the commit and after it.

use serde_json::{Value, json};

use crate::sandbox::{GATE, Output, Sandbox, assert_has, kill, until};

fn manual(language: &str, number: usize) -> &'static str {
    crate::manual::example(include_str!("../../../../docs/hooks.md"), language, number)
}

fn objects(s: &Sandbox, file: &str) -> Vec<Value> {
    s.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Not the runs of hooks.
fn own_jobs(s: &Sandbox) -> Vec<Value> {
    s.json("ls --all").into_iter().filter(|job| job["hook"].is_null()).collect()
}

#[test]
fn the_manuals_hooks_guard_audit_and_analyse() {
    let s = Sandbox::new();
    ["guard", "audit", "analyse"].into_iter().enumerate().for_each(|(at, name)| s.write(name, manual("sh", at)));
    s.shell("chmod +x guard audit analyse").ok();
    s.apply(manual("lisp", 0));

    s.zzz("queue prod --slots 0").ok();
    s.zzz("add --queue prod --sh /opt/jobs/x")
        .fails(1, "nothing was added: hook guard refused: prod runs only what is");
    s.write("deep.sexp", r#"(run "true") (seq :queue prod (run "/opt/jobs/x" :rollback (run "rm" "x")))"#);
    s.zzz("submit deep.sexp").fails(1, "prod runs only");
    assert_eq!(s.states(), "");
    assert_has(s.zzz("trace").ok(), "hook guard refused: prod runs only what is in /opt/jobs → nothing is added");

    let id = s.add("--label mine", r#"echo "try $BATCH" >>tries; echo Out of memory; exit 1"#);
    s.zzz("wait").ok();
    let (job, uid) = (s.job(id), rustix::process::geteuid().as_raw());
    assert_eq!((&job["labels"], &job["options"]["timeout"]), (&json!(["mine", format!("uid-{uid}")]), &json!("12h")));
    assert_eq!(s.read("tries"), "try \ntry small\n");
    let audited: Vec<_> =
        objects(&s, "audit.log").iter().map(|it| format!("{} {}", it["event"], it["state"])).collect();
    let round = [r#""started" "running""#, r#""ended" "failed""#];
    assert_eq!(audited, [&[r#""added" "waiting""#][..], &round, &round].concat());
    assert!(objects(&s, "audit.log").iter().all(|it| it["id"] == id && it["via"] == "add" && it["uid"] == uid));
    s.shell("sed -i 's,rm,/opt/jobs/undo,' deep.sexp && $Z submit deep.sexp").ok();
}

#[test]
fn the_manuals_follower_misses_nothing_and_a_gap_is_an_error() {
    let s = Sandbox::new();
    s.run("", "exit 3").fails(3, "");
    let script = format!(
        "zzz() {{ $Z \"$@\"; }}\n{}",
        crate::manual::example(include_str!("../../../../docs/trace.md"), "sh", 0)
    );
    let mut follower = s.program("bash").args(["-c", &script]).spawn().unwrap();
    until("the first failure", || s.read("failures") == "job 1 exited with status 3\n");
    s.kill_daemon();
    s.run("", "exit 4").fails(4, "");
    let last = s.json("trace -n 1")[0]["number"].to_string();
    until("the cursor", || s.read("cursor").trim() == last);
    assert_eq!(s.read("failures"), "job 1 exited with status 3\njob 2 exited with status 4\n");
    s.kill_everything();
    follower.wait().unwrap();

    s.configure("(retention :trace 5)");
    (0..5).for_each(|_| _ = s.run("", "true").ok());
    s.zzz(&format!("trace --json --since {last}")).fails(1, "the trace no longer holds");
    s.zzz(&format!("trace 3 --since {last}")).fails(1, "the trace no longer holds");
    s.zzz("trace --since 99999").fails(1, "a cursor from another home");
}

#[test]
fn an_adding_hook_sees_every_way_in() {
    let s = Sandbox::new();
    s.apply(r#"(hook "see" (sh "jq -c '[env.ZZZ_VIA, .via, (env.ZZZ_UID | tonumber), .id]' >>seen") :on adding)"#);
    s.run("--on-failure true", "false").fails(1, "");
    s.zzz("wait").ok();
    let submitted = s.submit(r#"(run "true")"#);
    s.zzz("wait").ok();
    s.shell(&format!("$Z submit {}", s.job(submitted)["dir"])).ok();
    s.zzz("edit 1 --priority 3").ok();
    s.zzz("retry 1 --with job.sexp").ok();
    s.shell(r#"curl -sf --unix-socket home/socket localhost/v1/jobs -d '{"jobs": [{"sh": "true"}]}'"#).ok();
    s.shell("echo true | $Z at now + 1 hour").ok();
    s.shell("cp job.sexp home/incoming/.new && mv home/incoming/.new home/incoming/new").ok();
    until("the file", || s.json("ls --all").len() == 7);
    s.shell("$Z every tick 1h -- true && $Z schedule run tick && $Z wait").ok();
    let ways = [("add", None), ("handler", Some(2)), ("submit", None), ("submit", None), ("edit", Some(1))];
    let more = [("edit", Some(1)), ("api", None), ("add", None), ("incoming", None), ("schedule", Some(8))];
    let uid = rustix::process::geteuid().as_raw();
    let expected: Vec<_> = ways.into_iter().chain(more).map(|(via, id)| json!([via, via, uid, id])).collect();
    assert_eq!(objects(&s, "seen"), expected);
    assert_eq!(s.job(8)["state"], "succeeded");
    assert_eq!(std::fs::read_dir(s.home.join("tmp")).unwrap().count(), 0);
}

#[test]
fn a_refusal_holds_on_every_way_in() {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    let (keyed, guarded) = (s.add("--key k --label no", "true"), s.add("--label no", "true"));
    s.apply(r#"(hook "no" (sh "[ -e yes ] || { echo not today >&2; exit 1; }") :on adding :label "no")"#);
    assert_eq!(s.add("--key k --label no", "true"), keyed);
    s.shell("ZZZ_HOOK=no $Z add --label no -- true").fails(1, "hook no refused: not today");
    s.shell("echo true | $Z add --label no --lines -").fails(1, "not today");
    s.zzz(&format!("edit {guarded} --label other")).fails(1, "nothing was changed: hook no refused");
    s.zzz(&format!("edit {} --label no", s.add("", "true"))).fails(1, "not today");
    s.write("home/incoming/job", r#"(run "true" :label "no")"#);
    until("the rejection", || s.read("home/rejected/job.error").contains("not today"));

    s.shell("$Z every tick 1h --label no --sh 'echo ran >>ran' && $Z schedule run tick && $Z wait").ok();
    assert_eq!(s.why(4), "cancelled: hook no refused: not today");
    s.shell("$Z retry 4 && $Z wait 4").fails(1, "not today");
    assert_eq!(s.read("ran"), "");
    s.shell("touch yes && $Z retry 4 && $Z wait 4").ok();
    assert_eq!(s.read("ran"), "ran\n");
}

#[test]
fn a_hook_that_hangs_or_crashes_refuses_and_holds_nobody_up() {
    let s = Sandbox::new();
    s.apply(&format!(
        r#"(hook "slow" (sh "echo $$ >pid; {GATE}") :on adding :label "slow" :timeout "1h")
           (hook "hang" (sh "setsid sleep 600 & echo $! >child; sleep 600") :on adding :label "hang" :timeout "3s")
           (hook "crash" (sh "kill -SEGV $$") :on adding :label "crash")
           (hook "gone" (run "./missing") :on adding :label "gone")"#
    ));
    let slow = s.spawn("add --label slow -- true", &[]);
    let first = s.process_in("pid");
    assert_eq!(s.run("", "echo beside").ok(), "beside\n");
    s.zzz("add --label hang -- true").fails(1, "hook hang reached its timeout of 3s");
    assert!(zzz_process::Process::of(s.read("child").trim().parse().unwrap()).is_err());
    s.zzz("add --label crash -- true").fails(1, "hook crash was killed by signal SEGV");
    s.zzz("add --label gone -- true").fails(1, "hook gone could not start");

    // The client asks the next daemon, which asks the hook again.
    s.kill_daemon();
    until("a second run", || s.process_in("pid") != first);
    s.open_gate();
    assert_eq!(Output::of(slow).ok(), "2\n");
    assert_eq!(s.json("ls --all").len(), 2);
}

#[test]
fn a_run_of_a_schedule_waits_for_its_hook_across_a_crash() {
    let s = Sandbox::new();
    s.apply(&format!(
        r#"(hook "slow" (sh "echo $$ >pid; {GATE}; echo '{{\"priority\": 4}}'") :on adding :timeout "1h")"#
    ));
    s.shell("$Z every tick 1h --sh 'echo ran >>ran' && $Z schedule run tick").ok();
    let hook = s.process_in("pid");
    assert_eq!(s.job(1)["waiting_for"], "hooks");
    s.zzz("daemon stop --all").ok();
    assert!(!hook.is_alive());
    s.zzz("daemon start").ok();
    s.kill_everything();
    s.open_gate();
    s.zzz("wait 1").ok();
    assert_eq!((s.read("ran").as_str(), &s.job(1)["priority"]), ("ran\n", &json!(4)));
}

#[test]
fn an_amendment_is_the_whole_job_or_a_part_and_a_bad_one_is_named() {
    let s = Sandbox::new();
    s.apply(r#"(queue "other" :slots 1) (hook "stamp" (sh "jq -f filter") :on adding :batch 2)"#);
    s.write("filter", r#".queue = "other" | .argv[2] += "; echo $WHO" | .env = {WHO: "hook"} | .options.retry = 2"#);
    assert_eq!(s.run("--timeout 1h --backoff 1s,2,5m", "echo job").ok(), "job\nhook\n");
    assert_eq!(s.job(1)["queue"], "other");
    assert_eq!(s.job(1)["options"], json!({"timeout": "1h", "retry": 2, "backoff": ["1s", 2, "5m"]}));

    s.write("filter", r#"if .argv[2] == "b" then {} else {name: ("n-" + .argv[2])} end"#);
    assert_eq!(s.shell("printf 'a\\nb\\nc\\n' | $Z add --lines -").ok(), "2\n3\n4\n");
    assert_eq!(
        s.json("ls 2-4").iter().map(|it| it["name"].clone()).collect::<Vec<_>>(),
        [json!("n-a"), json!(null), json!("n-c")]
    );
    s.write("pair.sexp", r#"(sh "x" :name "first") (sh "y" :after "first")"#);
    s.zzz("submit pair.sexp").ok();
    assert_eq!((&s.job(5)["name"], &s.job(6)["after"]), (&json!("n-x"), &json!([5])));

    s.write("filter", "del(.options.retry, .labels)");
    let stripped = s.job(s.add("--retry 2 --timeout 1h --label l", "true"));
    assert_eq!((&stripped["options"], &stripped["labels"]), (&json!({"timeout": "1h"}), &json!([])));

    for (filter, complaint) in [
        ("{state: \"succeeded\"}", "a hook cannot change `state`"),
        ("{key: \"k\"}", "a hook cannot change `key`"),
        ("{timeuot: 1}", "timeout"),
        ("{queue: \"nowhere\"}", "as a hook has amended it, there is no queue named nowhere"),
        ("{rollback: \"(run (file \\\"filter\\\"))\"}", "a hook cannot attach a file"),
        ("\"yes\"", "expected a JSON object, and found `\"yes\"`"),
        ("{}, {}", "it has 2 objects, and was given 1"),
    ] {
        s.write("filter", filter);
        s.zzz("add -- true").fails(1, complaint);
    }
    assert_eq!(s.json("ls --all").len(), 7);
}

#[test]
fn every_event_is_told_in_order_while_everything_is_killed() {
    let s = Sandbox::new();
    s.apply(r#"(hook "log" (sh "jq -c '[env.ZZZ_EVENT, .id]' >>told") :on (added started ended))"#);
    let ids: Vec<u64> = s
        .shell("yes true | head -20 | $Z add --on-interrupt rerun --lines -")
        .ok()
        .lines()
        .map(|it| it.parse().unwrap())
        .collect();
    let mut kills = 0;
    while !objects(&s, "told").contains(&json!(["ended", ids[19]])) {
        let told = s.read("told").len();
        until("more to be told", || s.read("told").len() > told || s.read("told").contains("\"ended\",20]"));
        if kills % 3 == 0 {
            s.kill_everything();
        } else {
            s.daemon().into_iter().for_each(kill);
        }
        s.zzz("daemon start").ok();
        kills += 1;
    }
    s.zzz("wait").ok();
    let mut happened: Vec<_> = ids.iter().map(|id| json!(["added", id])).collect();
    for entry in s.json("trace 1-20") {
        let has = |kind: &str| entry["decisions"].as_array().unwrap().iter().any(|it| it["decision"] == kind);
        happened.extend(
            [("start", "started"), ("succeeded", "ended")]
                .iter()
                .filter(|it| has(it.0))
                .map(|it| json!([it.1, entry["job"]])),
        );
    }
    let mut told = objects(&s, "told");
    [&mut told, &mut happened].into_iter().for_each(Vec::dedup);
    assert_eq!(told, happened);
    assert!(kills > 3);
    s.zzz("doctor").ok();
}

#[test]
fn a_bulk_add_is_told_in_batches_as_ls_has_it() {
    let s = Sandbox::new();
    s.apply(
        r#"(queue "still" :slots 0)
           (hook "before" (sh "wc -l >>asked") :on adding :batch 400)
           (hook "after" (sh "tee -a told | wc -l >>runs") :on added :batch 300)"#,
    );
    s.shell("seq 1000 | $Z add --queue still --lines - && $Z wait").ok();
    assert_eq!((s.read("asked").as_str(), s.read("runs").as_str()), ("400\n400\n200\n", "300\n300\n300\n100\n"));
    assert_eq!(objects(&s, "told"), own_jobs(&s));
    s.shell("seq 100001 | $Z add --lines -").fails(1, "take up to 100,000 such jobs at once");
}

#[test]
fn filters_choose_and_a_failed_run_is_kept() {
    let s = Sandbox::new();
    s.apply(
        r#"(queue "q" :slots 1)
           (hook "picky" (sh "jq .id >>told; [ ! -e broken ]") :on ended :queue "q" :label ("a" "b") :state failed :retry 0)"#,
    );
    for (flags, script) in [("--queue q --label a", "true"), ("--label a", "false"), ("--queue q", "false")] {
        s.run(flags, script);
    }
    s.write("broken", "");
    s.run("--queue q --label b", "false").fails(1, "");
    s.zzz("wait").ok();
    assert_eq!((s.read("told").as_str(), &s.json("hooks")[0]["last_failure"]), ("4\n", &json!(5)));
    s.shell("rm broken && $Z rm 4 && $Z retry 5 && $Z wait 5").ok();
    assert_eq!(s.read("told"), "4\n4\n");
    assert_has(s.zzz("apply app.sexp --remove").ok(), "remove hook picky");
    assert!(s.json("hooks").is_empty());
}

#[test]
fn hooks_never_trigger_themselves() {
    let s = Sandbox::new();
    // Each adds a job that adds another, with nothing in its environment to say where it has come from.
    s.write("beget", r#"env -i ZZZ_HOME="$ZZZ_HOME" "$ZZZ" add --name "$ZZZ_HOOK" --sh '"$ZZZ" add --name later -- true' >/dev/null"#);
    for (moments, jobs) in
        [(&["adding"][..], 3), (&["added"], 3), (&["started"], 3), (&["ended", "ended"], 1 + 2 * (2 + 2 * 2))]
    {
        let before = own_jobs(&s).len();
        let hook = |(number, moment)| format!(r#"(hook "h{number}" (run "sh" "beget") :on {moment})"#);
        s.apply(&moments.iter().enumerate().map(hook).collect::<String>());
        s.add("", "true");
        s.zzz("wait").ok();
        assert_eq!(own_jobs(&s).len() - before, jobs, "{moments:?}");
    }
}

#[test]
fn the_hooks_of_up_go_with_it_once_they_have_been_told() {
    let s = Sandbox::lone();
    s.write(
        "app.sexp",
        format!(r#"(service "s" (run "sleep" "600")) (hook "h" (sh "{GATE}; jq .id >>told") :on added)"#),
    );
    let up = s.up_and_ready("app.sexp");
    let (first, second) = (s.add("", "true"), s.add("", "true"));
    up.stop(rustix::process::Signal::TERM).ok();
    s.open_gate();
    s.add("", "true");
    s.zzz("wait").ok();
    assert_eq!(s.read("told"), format!("{first}\n{second}\n"));
    assert!(s.json("hooks").is_empty());
}

#[test]
fn a_mistake_in_a_hook_is_named() {
    let s = Sandbox::new();
    for (form, complaint) in [
        (r#"(hook "h" (run "x"))"#, "a hook needs `:on`"),
        (r#"(hook "h" (run "x" :on added))"#, "it belongs to the hook around the job"),
        (r#"(hook "h" (run "x") :on finished)"#, "not one of: adding, added, started, ended"),
        (r#"(hook "h" (run "x") :on added :state failed)"#, "it is for `:on ended`"),
        (r#"(hook "h" (run "x") :on ended :state running)"#, "states that a job ends in"),
        (r#"(hook "h" (seq (run "x")) :on added)"#, "a hook is one command"),
        (r#"(hook "h" (run "x") :on adding :retry 2)"#, "runs once and is no job"),
        (r#"(hook "h" (run "x") :on added :stdin "y")"#, "a hook's job takes no `:stdin`"),
        (r#"(hook "h" (run "x") :on added) (hook "h" (run "y") :on added)"#, "declared twice"),
        (r#"(hook "h" (run "x") :on adding :queue "defualt")"#, "did you mean default?"),
        (r#"(hook "h" (run "x" :queue "nowhere") :on added)"#, "there is no queue named nowhere"),
    ] {
        s.write("app.sexp", form);
        s.zzz("apply app.sexp").fails(1, complaint);
    }
    assert_eq!(s.json("check app.sexp"), [json!({"kind": "hook", "name": "h"})]);
    s.apply(r#"(hook "h" (run "true") :on added)"#);
    s.zzz("apply app.sexp --as other").fails(1, "the name h belongs to");
}

#[test]
fn a_job_that_is_amended_into_a_guarded_queue_meets_its_guard() {
    let s = Sandbox::new();
    s.write("route", r#"printf '\357\273\277{"queue": "timed"}\r\n'"#);
    s.apply(
        r#"(hook "guard" (sh "printf 'no\\r\\nway\\r\\n'; exit 1") :on adding :queue "timed")
           (hook "route" (run "sh" "route") :on adding)"#,
    );
    s.zzz("add -- true").fails(1, "hook guard refused: no\nway\n");
    assert_has(s.zzz("trace").ok(), "hook guard refused: no | way →");
}

#[test]
fn a_hook_is_not_told_of_anything_else_that_it_does() {
    for (set_up, state, deed) in [
        ("$Z add --rollback false -- false", "failed", "$ZZZ rollback $ZZZ_CAUSE"),
        ("$Z every s 1h -- true; $Z schedule run s", "succeeded", "$ZZZ schedule run s"),
        (
            "$Z pause --queue default; $Z add -- cat; $Z add -- cat; $Z merge 1 2",
            "merged",
            "$ZZZ split --state waiting; $ZZZ merge 1 2",
        ),
    ] {
        let s = Sandbox::new();
        s.apply(&format!(r#"(hook "h" (sh "echo >>runs; {deed}; true") :on ended :state {state})"#));
        s.shell(&format!("{set_up}; $Z wait")).ok();
        assert_eq!(s.read("runs").len(), if state == "merged" { 2 } else { 1 }, "{deed}");
    }
}

#[test]
fn a_range_leaves_the_runs_of_hooks_alone() {
    let s = Sandbox::new();
    s.apply(&format!(r#"(queue "still" :slots 0) (hook "h" (sh "{GATE}; jq .id >>told") :on added)"#));
    assert_eq!([(); 2].map(|()| s.add("--queue still", "true")), [1, 3]);
    assert_has(s.zzz("rm 1-3").stderr, "job 2 is a run of hook h");
    s.open_gate();
    s.zzz("wait").ok();
    assert_eq!(s.read("told"), "1\n3\n");
}
