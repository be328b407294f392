//! Merging and splitting.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use crate::sandbox::{Output, Sandbox, assert_has, seed, until};

fn paused() -> Sandbox {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    s
}

fn drain(s: &Sandbox) {
    s.shell("$Z resume --queue default && $Z wait").ok();
}

fn ids(output: Output) -> Vec<u64> {
    output.ok().lines().map(|id| id.parse().unwrap()).collect()
}

#[test]
fn the_manuals_thousand_jobs_become_one_run() {
    let s = Sandbox::new();
    s.write("reindex", "#!/bin/sh\necho run >>runs; cat >>read");
    let example =
        include_str!("../../../../docs/merging.md").split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    s.shell(&format!("set -e; zzz() {{ $Z \"$@\"; }}; chmod +x reindex\n{example}")).ok();
    assert_eq!(s.read("runs"), "run\n");
    assert_eq!(s.read("read"), (1..=1000).map(|n| format!("/srv/page-{n}\n")).collect::<String>());
    assert_eq!(
        (s.why(1001).as_str(), s.job(3)["members"].as_array().unwrap().len()),
        ("merged into job 3, which succeeded", 1000)
    );
}

#[test]
fn only_like_jobs_that_have_not_started_gather() {
    let s = paused();
    let add = |flags: &str| s.add(&format!("--merge {flags}"), "cat >>$ZZZ_JOB");
    let [a, other_key, other_option, b] =
        ["k --stdin a", "j --stdin x", "k --stdin y --retry 1", "k --stdin b"].map(add);
    s.kill_daemon();
    let c = add("k --stdin c");
    assert_eq!([a, b, c].map(|id| s.job(id)["heirs"].clone()), [json!([5]), json!([5]), json!([5])]);
    s.zzz(&format!("edit {other_key} --merge k")).ok();
    drain(&s);
    s.zzz(&format!("wait {}", add("k --stdin late"))).ok();
    assert_eq!([5, other_option, 7].map(|id| s.read(&id.to_string())), ["a\nb\nc\nx\n", "y", "late"]);
    s.shell("echo true | $Z add --merge k --lines -").fails(1, "takes no merge");
}

#[test]
fn a_full_job_is_joined_no_more() {
    let s = paused();
    s.write("many.sexp", format!("(sh \"wc -l >>counts\" :merge k :stdin \"{}\")\n", "x".repeat(300_000)).repeat(7));
    s.zzz("submit many.sexp").ok();
    drain(&s);
    assert_eq!(s.read("counts"), "0\n3\n3\n");
}

#[test]
fn a_difference_is_named_and_nothing_changes() {
    let s = paused();
    s.shell("$Z add --stdin a -- cat").ok();
    for (other, difference) in [
        ("$Z add -- cat -n", "jobs 1 and 2 differ in their commands"),
        ("$Z add --timeout 1h -- cat", "differ in `:timeout`"),
        ("$Z add --on-failure true -- cat", "differ in `:on-failure`"),
        ("cd traps && $Z add -- cat", "differ in `:cwd`"),
        ("SECRET=hunter2 $Z add -- cat", "differ in the variable SECRET that they were added with\n"),
        ("umask 077 && $Z add -- cat", "differ in the umask"),
    ] {
        s.zzz(&format!("merge 1 {}", s.shell(other).ok())).fails(1, difference);
    }
    s.zzz("merge 1").fails(1, "two or more");
    s.zzz("cancel 2").ok();
    s.zzz("merge 1 2").fails(1, "job 2 was cancelled, and only jobs that wait are merged");
    s.zzz("split 1").fails(1, "too few lines");
    assert_eq!(s.states(), "waiting cancelled waiting waiting waiting waiting waiting");
    assert_eq!(
        s.shell("(cd traps && cd .. && $Z add --name n --key k --priority 0 --queue default -- cat) && $Z merge 1 8")
            .ok(),
        "8\n9\n"
    );
}

#[test]
fn the_old_ids_lead_to_the_new() {
    let s = paused();
    let script = "! grep bad";
    let (good, bad) = (s.add("--stdin good", script), s.add("--stdin bad", script));
    let (after_good, after_bad) = (s.add(&format!("--after {good}"), "true"), s.add(&format!("--after {bad}"), "true"));
    let (wait, log) = (s.spawn("wait 1", &[]), s.spawn("log -f 2", &[]));
    assert_eq!(ids(s.zzz("merge 1 2")), [5]);
    assert_eq!(s.why(after_good), "waiting for job 5, which is waiting in queue default");
    for verb in ["cancel 1", "retry 1", "edit 1 --priority 1", "split 1"] {
        s.zzz(verb).fails(1, "job 1 was merged into job 5");
    }
    drain(&s);
    Output::of(wait).fails(1, "job 5: failed");
    assert_eq!((Output::of(log).ok().as_str(), s.zzz("log 1 2").ok().as_str()), ("bad\n", "bad\n"));
    assert_eq!(s.states(), "merged merged cancelled cancelled failed");

    // Apart, only the bad one fails, and strands only its own dependant.
    assert_eq!(ids(s.zzz("split 5")), [good, bad]);
    s.zzz(&format!("wait {after_good}")).ok();
    s.zzz(&format!("wait {after_bad}")).fails(1, "it needed job 2");
    s.zzz("wait 5").fails(1, "job 2: failed");
    assert_eq!(s.why(5), "split into jobs 1-2: 1 succeeded, 1 failed");
    s.shell("$Z rm 2 && $Z wait 5").fails(1, "went off the record");
}

#[test]
fn run_stands_in_for_the_heirs_of_its_job() {
    let s = paused();
    let run = s.spawn("run --name scan --stdin", &["a\r\nb\n\nc\nd", "--sh", "cat; [ $ZZZ_JOB != 3 ] || exit 7"]);
    until("the job", || s.states() == "waiting");
    assert_eq!(ids(s.zzz("split scan --into 3")), [2, 3, 4]);
    assert_eq!(s.job(4)["name"], "scan.3");
    let late = s.add("--after scan", "true");
    drain(&s);
    let run = Output::of(run);
    assert_eq!((run.code, run.stdout.as_str()), (7, "a\r\nb\n\nc\nd"));
    assert_eq!(s.why(late), "cancelled: it needed job 3, which failed");
}

#[test]
fn an_undone_merge_keeps_edits_and_the_work_of_removed_members() {
    let s = paused();
    ["a", "b", "c"].into_iter().for_each(|line| _ = s.add(&format!("--stdin {line} --key {line}"), "false"));
    let dependant = s.add("--after 2", "cp read seen");
    s.shell("$Z merge 1-3 && $Z edit 5 --sh 'cat >>read' && $Z pause 5").ok();
    assert_has(s.zzz("rm 2").stderr, "job 2 was merged into job 5, which this does not stop");
    assert_eq!(ids(s.zzz("split 5")), [1, 6, 3]);
    assert_eq!(s.states(), "paused paused waiting split paused");
    assert_eq!(s.add("--key c", "true"), 3);
    s.zzz("resume --state paused").ok();
    drain(&s);
    s.zzz(&format!("wait {dependant}")).ok();
    assert_eq!(s.read("seen"), "acb\n");

    s.shell(
        "$Z pause --queue default; for n in 1 2; do $Z add --stdin $n -- cat; done; $Z merge 7 8; $Z edit 9 --stdin x",
    )
    .ok();
    s.zzz("split 9").fails(1, "has had its stdin edited");
    s.zzz("doctor").ok();
}

#[test]
fn a_par_splits_into_its_parts() {
    let s = paused();
    s.write("data", "attached\n");
    let par = s.submit(
        r#"(par :label "l" :env (("X" "x")) :timeout "1h" :attach "data" :on-success (say "all")
             (sh "echo $X; cat $ZZZ_FILES/data" :name "first" :on-success (say "own")) (seq (say "a") (say "b")))"#,
    );
    s.zzz(&format!("split {par}")).fails(1, "has a `:on-success` that is for all its parts together");
    s.shell("$Z edit 1 --unset on-success && rm data").ok();
    assert_eq!(ids(s.zzz("split 1")), [2, 3]);
    s.zzz("split 3").fails(1, "is a `seq`");
    assert_eq!((&s.job(2)["labels"], &s.job(2)["options"]["timeout"]), (&json!(["l"]), &json!("1h")));
    drain(&s);
    s.zzz("wait 1").ok();
    assert_eq!(s.zzz("log first").ok(), "x\nattached\n");
    assert_eq!(s.said().split(' ').collect::<BTreeSet<_>>(), ["a", "b", "own"].into());
}

#[test]
fn an_adding_hook_sees_what_merging_and_splitting_make() {
    let s = paused();
    ["a", "b"].into_iter().for_each(|line| _ = s.add(&format!("--stdin {line}"), "cat"));
    s.apply(r#"(hook "h" (sh "[ -e yes ] && jq '{labels: [.via]}'") :on adding)"#);
    s.zzz("merge 1 2").fails(1, "nothing was changed: hook h exited with status 1");
    s.shell("touch yes && $Z merge 1 2 && $Z split 3 --lines 1").ok();
    assert_eq!([3, 4, 5].map(|id| s.job(id)["labels"][0].clone()), ["merge", "split", "split"]);
}

#[test]
fn jobs_that_still_wait_for_different_things_stay_apart() {
    let s = Sandbox::new();
    s.run("", "[ ! -e again ] || sleep 600").ok();
    s.zzz("queue still --slots 0").ok();
    let add = || s.add("--queue still --after 1 --merge k", "cat");
    let free = add();
    s.shell("touch again && $Z retry 1").ok();
    s.zzz(&format!("merge {free} {}", add())).fails(1, "differ in the jobs that they still wait for");
    assert_eq!(s.states(), "running waiting waiting");
}

#[test]
fn what_would_be_too_large_is_refused() {
    let s = paused();
    s.shell("head -c 2M /dev/zero | tr '\\0' '\\n' >half; for n in 1 2; do $Z add --stdin-file half -- cat; done").ok();
    s.zzz("merge 1 2").fails(1, "over the limit of 4 MiB");
    s.zzz("split 1").fails(1, "over the limit of 100,000 jobs");
    s.shell("$Z edit 2 --after 1 && $Z split 1 2 --into 1500").fails(1, "over 2,000,000 dependencies");
    assert_eq!(s.states(), "waiting waiting");
}

#[test]
fn run_gets_its_own_job_back_when_a_merge_is_undone() {
    let s = paused();
    s.add("--stdin other", "cat");
    let run = s.spawn("run --stdin own --sh cat", &[]);
    until("the job", || s.states() == "waiting waiting");
    s.shell("$Z merge 1 2 && $Z split 3").ok();
    drain(&s);
    assert_eq!(Output::of(run).ok(), "own");
}

#[test]
fn a_merge_that_is_undone_behind_a_reader_leads_it_to_no_other_jobs_work() {
    let s = paused();
    s.run("--queue timed", "seq 100000").ok();
    ["other", "own"].into_iter().for_each(|line| _ = s.add(&format!("--stdin {line}"), "cat"));
    s.zzz("merge 2 3").ok();
    // It has seen job 3 as merged, and the full pipe holds it in job 1's log.
    let undo = "$Z split 4 && $Z resume --queue default && $Z wait";
    let log = s.shell(&format!("$Z log 1 3 | {{ read && {undo} && cat; }}")).ok();
    assert_eq!((log.contains("own"), log.contains("other")), (true, false));
}

#[derive(Clone, Debug)]
enum Move {
    Add {
        lines: usize,
        merges: bool,
        ends_line: bool,
    },
    Merge(Vec<Index>),
    Split(Index, &'static str),
    /// Adds a job that needs this one.
    Depend(Index),
    /// The record of a job that has been merged or split.
    Forget(Index),
    KillDaemon,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let add = (0..5_usize, any::<[bool; 2]>()).prop_map(|(lines, [merges, ends_line])| Move::Add {
        lines,
        merges,
        ends_line,
    });
    let how = prop::sample::select(&["", "", "--lines 2", "--into 2", "--into 3"][..]);
    let one = prop_oneof![
        5 => add,
        5 => prop::collection::vec(any::<Index>(), 2..5).prop_map(Move::Merge),
        5 => (any::<Index>(), how).prop_map(|(job, how)| Move::Split(job, how)),
        2 => any::<Index>().prop_map(Move::Depend),
        1 => any::<Index>().prop_map(Move::Forget),
        1 => Just(Move::KillDaemon),
    ];
    prop::collection::vec(one, 10..40)
}

/// Says how many merges and splits there were.
fn play(moves: Vec<Move>) -> Result<usize, TestCaseError> {
    let s = paused();
    let (mut lines, mut lines_of, mut dependants, mut changes) = (Vec::new(), BTreeMap::new(), Vec::new(), 0);
    let among = |states: &str| -> Vec<u64> {
        s.json(&format!("ls --label work --state {states}")).iter().map(|job| job["id"].as_u64().unwrap()).collect()
    };
    for next in moves {
        let pick = |index: &Index, ids: &[u64]| ids.get(index.index(ids.len().max(1))).copied().unwrap_or(0);
        match next {
            Move::Add { lines: count, merges, ends_line } => {
                let new: Vec<_> = (lines.len()..).take(count).map(|number| format!("line-{number}")).collect();
                let stdin = new.join("\n") + if ends_line && count > 0 { "\n" } else { "" };
                let flags = format!("add --label work {} --stdin", if merges { "--merge k" } else { "" });
                lines_of.insert(ids(Output::of(s.spawn(&flags, &[&stdin, "--sh", "awk 1 >>done"])))[0], new.clone());
                lines.extend(new);
            }
            Move::Merge(picks) => {
                let waiting = among("waiting");
                let chosen: Vec<_> = picks.iter().map(|index| pick(index, &waiting).to_string()).collect();
                changes += usize::from(s.zzz(&format!("merge {}", chosen.join(" "))).code == 0);
            }
            Move::Split(job, how) => {
                changes += usize::from(s.zzz(&format!("split {} {how}", pick(&job, &among("waiting")))).code == 0);
            }
            Move::Depend(job) => {
                let needed = pick(&job, &lines_of.keys().copied().collect::<Vec<_>>());
                // It goes first as soon as it is let go, and notes what has been done by then.
                let added = Output::of(
                    s.spawn(&format!("add --priority 9 --after {needed} --sh"), &["touch done; cp done seen-$ZZZ_JOB"]),
                );
                dependants.extend((added.code == 0).then(|| (ids(added)[0], needed)));
            }
            Move::Forget(job) => _ = s.zzz(&format!("rm {}", pick(&job, &among("merged,split")))),
            Move::KillDaemon => s.daemon().into_iter().for_each(crate::sandbox::kill),
        }
    }
    drain(&s);
    let mut done: Vec<_> = s.read("done").lines().map(String::from).collect();
    [&mut done, &mut lines].into_iter().for_each(|lines| lines.sort());
    prop_assert_eq!(done, lines);
    prop_assert!(s.states().split_whitespace().all(|state| ["succeeded", "merged", "split"].contains(&state)));
    for (dependant, needed) in dependants {
        let seen = s.read(&format!("seen-{dependant}"));
        prop_assert!(
            lines_of[&needed].iter().all(|line| seen.lines().any(|it| it == line)),
            "job {dependant} ran early"
        );
    }
    s.zzz("doctor").ok();
    Ok(changes)
}

#[test]
fn merging_and_splitting_in_any_order_neither_lose_nor_repeat_a_line() {
    let cases = if std::env::var_os("ZZZ_TEST_ALL").is_some() { 500 } else { 24 };
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    };
    let changes = std::cell::Cell::new(0);
    TestRunner::new(config).run(&moves(), |moves| play(moves).map(|count| changes.update(|sum| sum + count))).unwrap();
    assert!(changes.get() > 2 * cases as usize, "only {} took effect", changes.get());
}
