//! Files that are stored with a job when it is added.

use crate::sandbox::{Sandbox, assert_has, until};

fn stored(s: &Sandbox) -> usize {
    s.path("home/objects").read_dir().unwrap().count()
}

#[test]
fn editing_a_script_changes_nothing_that_is_queued() {
    let s = Sandbox::new();
    s.write("tool", "#!/bin/sh\necho old $1; echo spoilt >>$0");
    s.write("other/tool", "other\n");
    s.shell("chmod +x tool; $Z pause --queue default; $Z add --attach tool -- ./tool flag").ok();
    s.shell("$Z add --attach tool --sh '$ZZZ_FILES/tool variable'").ok();
    s.submit(r#"(seq (run "cat" (file "other/tool")) (run "head" "-2" (file "tool")) :on-success (run (file "tool") "handler"))"#);
    s.shell("$Z every daily @daily --queue default --attach tool -- ./tool schedule").ok();
    assert_eq!(stored(&s), 2);
    s.shell("echo 'echo new' >tool; rm -r other; $Z schedule run daily; $Z resume --queue default; $Z wait").ok();
    let first_lines = [1, 2, 3, 4, 5].map(|id| s.zzz(&format!("log {id}")).ok().lines().next().unwrap().to_owned());
    assert_eq!(first_lines, ["old flag", "old variable", "other", "old schedule", "old handler"]);
    assert_has(s.zzz("log 3").ok(), "echo old");
}

#[test]
fn a_file_is_collected_with_the_last_job_that_has_it() {
    let s = Sandbox::new();
    s.shell("head -c 3M /dev/urandom >big; for i in 1 2; do $Z run --attach big -- cmp big $PWD/big || exit; done")
        .ok();
    assert_eq!(s.shell("stat -c %h home/objects/*").ok(), "3\n");
    s.shell("echo x >small; $Z add --attach small --queue missing -- true").fails(1, "no queue named missing");
    s.shell("$Z rm 1 && touch home/objects/$(printf '0%.0s' $(seq 64)) && $Z daemon restart").ok();
    until("what nothing has to go", || stored(&s) == 1);
    s.shell("$Z retry 2 && $Z wait 2 && $Z doctor && $Z rm 2").ok();
    until("the last to go", || stored(&s) == 0);
}

#[test]
fn a_large_file_is_streamed() {
    let s = Sandbox::new();
    s.shell("truncate -s 200M big && $Z run --attach big -- wc -c big").fails(0, "209715200");
    let status = std::fs::read_to_string(format!("/proc/{}/status", s.daemon().unwrap().pid)).unwrap();
    let peak: u64 = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak < 100 << 10, "{peak} kB");
}

#[test]
fn a_missing_or_damaged_file_is_reported_and_never_run() {
    let s = Sandbox::lone();
    s.write("job.sexp", "\n(run \"sh\" (file \"tool\"))");
    ["check job.sexp", "submit job.sexp"].iter().for_each(|line| s.zzz(line).fails(1, "job.sexp:2:11"));
    s.zzz("add --attach . -- true").fails(2, "it is not a plain file");
    s.shell("echo 'echo good' >tool; $Z pause --queue default; $Z submit job.sexp; chmod u+w home/objects/*").ok();
    s.shell("echo 'echo evil' >$(echo home/objects/*); $Z resume --queue default; $Z wait 1")
        .fails(1, "the stored tool is damaged");
    s.zzz("doctor").fails(1, "a stored file of job 1 is damaged");
    assert_eq!(s.shell("$Z submit job.sexp >/dev/null && $Z retry 1 && $Z wait 1 && $Z log 1").ok(), "good\n");
}

#[test]
fn attaching_a_file_anew_changes_the_argument_that_stood_for_it() {
    let s = Sandbox::new();
    s.shell("echo echo old >u.sh; $Z run --attach u.sh -- sh u.sh; echo echo new >u.sh").ok();
    assert_eq!(s.shell("$Z edit 1 --attach u.sh && $Z retry 1 && $Z wait 1 && $Z log 1").ok(), "old\nnew\n");
    assert_has(s.shell("mkdir a; touch a/u.sh; $Z add --attach u.sh --attach a/u.sh -- true").stderr, "only the first");
}
