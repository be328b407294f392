//! The logs of old jobs.

use std::fs;
use std::path::PathBuf;

use crate::sandbox::{Sandbox, until};

fn logs(s: &Sandbox, folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(s.home.join("jobs/0").join(folder)).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.to_str().unwrap().contains(".log")).collect()
}

fn until_compressed(s: &Sandbox, folder: &str) {
    until(folder, || logs(s, folder).iter().all(|file| file.extension().unwrap() == "gz"));
}

#[test]
fn an_old_log_is_compressed_and_reads_as_before() {
    let s = Sandbox::new();
    s.set_clock("2030-01-01T00:00:00Z");
    s.run("--max-output 80K", "seq 30000; seq 9000 >&2").ok();
    s.submit(r#"(seq (run "seq" "5000" :name "count") (run "false") :rollback (run "seq" "6000"))"#);
    s.zzz("wait").ok();
    let views = ["1", "1 --timestamps", "1 --stderr", "1 -n 3", "1 -n 7000", "1 --json", "2", "2/count -f"];
    let read = || views.map(|view| s.zzz(&format!("log {view}")).ok());
    let (before, plain) = (read(), s.read("home/jobs/0/1/output.log"));
    assert!(before[0].starts_with("1\n2\n") && before[3] == "8998\n8999\n9000\n" && logs(&s, "1").len() > 2);
    s.set_clock("2030-01-01T20:00:00Z");
    s.run("", "seq 5000").ok();
    assert_eq!(s.read("home/jobs/0/1/output.log"), plain);

    s.set_clock("2030-01-02T02:00:00Z");
    ["2/steps/count", "2/rollback"].into_iter().for_each(|folder| until_compressed(&s, folder));
    assert_eq!(read(), before);
    assert_eq!(s.shell("zcat home/jobs/0/1/output.log.gz").ok(), plain);
    assert_eq!(logs(&s, "3"), [s.home.join("jobs/0/3/output.log")]);

    // The next daemon sees to what has grown old while there was none.
    s.zzz("daemon stop").ok();
    s.set_clock("2030-01-03T00:00:00Z");
    s.zzz("daemon start").ok();
    until_compressed(&s, "3");
    s.shell("truncate -s 900 home/jobs/0/3/output.log.gz && $Z log 3").fails(1, "output.log.gz is damaged");
}

#[test]
fn a_retry_while_a_log_has_both_forms_loses_neither() {
    let s = Sandbox::new();
    s.configure("(retention :compress-after 0)");
    s.set_trap("mid-pack");
    s.add("", "seq 20000");
    s.caught("mid-pack");
    s.zzz("retry 1").ok();
    // The attempt cannot write until the packer is done. On a node, this is when its files are fetched.
    assert!(s.shell("$Z wait 1 --timeout 1s || echo held").ok().contains("held"));
    s.release("mid-pack");
    s.zzz("wait 1").ok();
    assert!(s.zzz("log 1").ok() == s.shell("seq 20000; seq 20000").ok());
}

#[test]
fn retries_that_race_with_compression_lose_no_output() {
    let s = Sandbox::new();
    s.configure("(retention :compress-after 0)");
    let (id, attempt) = (s.add("", "seq 20000"), s.shell("seq 20000").ok());
    for round in 1..20 {
        s.zzz("wait 1").ok();
        if round % 3 == 0 {
            until_compressed(&s, "1");
        } else if round % 5 == 0 {
            s.kill_daemon();
        }
        s.zzz(&format!("retry {id}")).ok();
    }
    s.zzz("wait 1").ok();
    assert!(s.zzz("log 1").ok() == attempt.repeat(20) && s.zzz("log 1 --attempt 7").ok() == attempt);
    until_compressed(&s, "1");
    assert_eq!(
        s.shell("cp -r home/jobs/0/1 copy && $Z submit copy >/dev/null && $Z wait && $Z log 2 | wc -l").ok(),
        "420000\n"
    );
}
