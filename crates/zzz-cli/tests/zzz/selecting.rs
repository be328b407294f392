//! Which jobs a command is about, and what it says when that is not what was meant.

use crate::sandbox::{Output, Sandbox, assert_has};
use crate::terminal::on_terminal;

fn ids(s: &Sandbox, selection: &str) -> Vec<u64> {
    s.json(&format!("ls {selection}")).iter().map(|job| job["id"].as_u64().unwrap()).collect()
}

#[test]
fn labels_narrow_each_other_and_one_that_finds_nothing_is_remarked_on() {
    let s = Sandbox::new();
    s.add("--label a", "true");
    s.add("--label a --label b", "true");
    s.add("--label b --label a --label c", "false");
    s.zzz("wait").ok();
    assert_eq!([ids(&s, "--label a --label b"), ids(&s, "--label a --failed")], [vec![2, 3], vec![3]]);
    s.zzz("wait --label b --label c").fails(1, "job 3: failed");
    for command in ["ls", "why", "log", "trace", "show"] {
        let output = s.zzz(&format!("{command} --label a --label typo"));
        assert_eq!((output.code, &*output.stdout, &*output.stderr), (0, "", "zzz: no job has the label typo\n"));
    }
    assert_has(s.zzz("ls --label c --state waiting").stderr, "no job matches");
    s.zzz(&format!("ls {}", "--label a ".repeat(17))).fails(1, "at most 16 labels");
    assert_eq!(
        s.zzz("pause 1-3").stderr,
        "zzz: left 3 jobs as they were; for one, job 1 succeeded, so it cannot be paused\n"
    );
}

#[test]
fn edit_changes_the_label_of_one_job_and_will_not_guess_for_several() {
    let s = Sandbox::new();
    s.zzz("pause --queue timed").ok();
    (0..2).for_each(|_| _ = s.add("--queue timed --label old", "true"));
    s.zzz("edit 1-2 --label old --priority 9").fails(2, "--set-label changes it, and --label with no ids selects");
    s.zzz("edit 1 2 --queue default").fails(2, "--set-queue");
    s.shell("$Z edit 1 --label new && $Z edit --label old --priority 9").ok();
    s.shell("$Z every nightly @yearly -- true && $Z schedule run nightly && $Z edit --schedule nightly --priority 3")
        .ok();
    assert_eq!([1, 2, 3].map(|id| s.job(id)["priority"].clone()), [0, 9, 3]);
    assert_eq!(ids(&s, "--label new"), [1]);
}

#[test]
fn resuming_a_queue_says_what_is_still_paused_and_a_wait_can_time_out() {
    let s = Sandbox::new();
    s.shell("$Z add --at tomorrow -- true && $Z pause 1").ok();
    let said = s.zzz("resume --queue timed").stderr;
    assert_has(&said, "queue timed was not paused");
    assert_has(&said, "1 paused job, which `zzz resume --queue timed --state paused` resumes");
    s.zzz("wait 1 --timeout 50ms").fails(124, "gave up after 50ms, with 1 job still to end");
    s.shell("$Z resume --queue timed --state paused && $Z retry 1 && $Z wait 1 --timeout 1h").ok();
}

#[test]
fn log_takes_the_last_attempt_and_has_headings_only_on_a_terminal() {
    let s = Sandbox::new();
    s.add("--retry 2 --backoff 1ms", "echo a$ZZZ_ATTEMPT; false");
    s.submit(r#"(seq (sh "echo b$ZZZ_ATTEMPT") (sh "echo c$ZZZ_ATTEMPT; false" :retry 1 :backoff "1ms"))"#);
    s.zzz("wait 1 2").fails(1, "");
    assert_eq!(s.zzz("log 1 2 --attempt last").ok(), "a3\nb1\nc2\n");
    assert_has(Output::of(on_terminal(&s, 80, "$Z log 1 2")).ok(), "==> job 1 <==");
    s.zzz("log 1 --attempt 0").fails(2, "or `last`");
    assert_has(Output::of(on_terminal(&s, 80, "$Z why 1")).ok(), "`zzz log 1` has its output");
    assert_eq!(s.zzz("why 1").stderr, "");
}

#[test]
fn trace_counts_from_the_end_of_what_is_selected() {
    let s = Sandbox::new();
    s.apply(r#"(service "web" (run "sleep" "600"))"#);
    s.shell("$Z run --label l -- true && $Z run -- true && $Z run -- true").ok();
    for subject in ["1", "web", "--label l", "1-2"] {
        let all = s.json(&format!("trace {subject}"));
        assert_eq!(s.json(&format!("trace {subject} -n 2")), all[all.len() - 2..]);
        assert_eq!(s.json(&format!("trace {subject} --tail 99")), all);
    }
    assert_eq!(s.zzz("trace -n 0").ok(), "");
    s.zzz("trace --since 1h").fails(2, "an entry's number");
}

#[test]
fn a_shell_that_names_an_attachment_where_it_was_is_warned_of() {
    let s = Sandbox::new();
    s.write("a.py", "");
    s.write("lines", "cat $ZZZ_FILES/a.py\ncat ./a.py");
    s.write("job.sexp", r#"(seq (sh "cat a.py") :attach "a.py")"#);
    for (arguments, warns) in [
        ("add --attach a.py --lines lines", true),
        ("submit job.sexp", true),
        ("add --attach a.py --sh 'cat $ZZZ_FILES/a.py a.py'", true),
        (r#"add --attach a.py --sh 'cat "${ZZZ_FILES}"/a.py data.py'"#, false),
        ("add --attach a.py --sh 'cd $ZZZ_FILES; cat a.py'", false),
    ] {
        assert_eq!(s.shell(&format!("$Z {arguments}")).stderr.contains("$ZZZ_FILES/a.py"), warns, "{arguments}");
    }
}
