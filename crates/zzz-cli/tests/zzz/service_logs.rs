//! A service's output: bounded, and never held up by a reader.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use crate::sandbox::{GATE, Sandbox, assert_has, until};

#[test]
fn a_log_goes_on_through_restarts_and_keeps_its_end_within_the_bound() {
    let s = Sandbox::new();
    let logs = r#"("all.log" (stdout "out.log" :max-size 10K :keep 2) (stderr "err.log" :max-size infinity))"#;
    s.apply(&format!(
        r#"(service "chatty" (sh "seq 100000; echo run $ZZZ_ATTEMPT >&2") :ready exit :max-output 64K :log-to {logs})"#
    ));
    s.zzz("service restart chatty").ok();
    let log = s.zzz("log chatty").ok();
    assert!(
        log.starts_with("[zzz: ") && log.contains("\n100000\n") && (32 << 10..65 << 10).contains(&log.len()),
        "{}",
        log.len()
    );
    assert_eq!((s.zzz("log chatty -n 2").ok().lines().count(), s.read("err.log")), (2, "run 1\nrun 2\n".into()));

    let kept = ["out.log.2", "out.log.1", "out.log"].map(|file| s.read(file));
    assert!(kept.iter().all(|text| text.len() <= 10 << 10) && !s.path("out.log.3").exists());
    // A read may end inside a line, so only the whole is in order.
    let numbers: Vec<u32> = kept.concat().lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert!(numbers.len() > 3000 && numbers.iter().rev().copied().eq((1..=100_000).rev().take(numbers.len())));
    assert!(s.read("all.log").len() + s.read("all.log.1").len() <= 64 << 10);

    s.zzz("apply app.sexp --remove").ok();
    assert_eq!(s.zzz("log chatty").ok(), log);
}

#[test]
fn a_pipe_is_written_to_without_seeking_or_waiting_and_a_missing_folder_fails_only_its_own() {
    let s = Sandbox::new();
    s.shell("mkfifo read stalled").ok();
    let pipe = File::options().read(true).write(true).open(s.path("read")).unwrap();
    s.write("app.sexp", format!(
        r#"(service "heard" (sh "seq 50000; sleep 600") :log-to "read")
           (service "unheard" (sh "head -c 100000000 /dev/zero; $ZZZ ready; {GATE}; echo; echo last; sleep 600") :ready notify :log-to "stalled")
           (service "lost" (run "sleep" "600") :log-to "nowhere/lost.log")
           (service "astray" (run "sleep" "600") :cwd "nowhere")"#
    ));
    s.zzz("apply app.sexp").fails(0, "app.sexp:3: warning: lost: the directory");
    assert!(BufReader::new(pipe).lines().take(50_000).map(|line| line.unwrap().parse::<u32>().unwrap()).eq(1..=50_000));
    s.zzz("service start unheard").ok();
    let keeper = crate::sandbox::parent(s.pids()["unheard"]);
    let status = fs::read_to_string(format!("/proc/{}/status", keeper.pid)).unwrap();
    let kilobytes: u32 = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(kilobytes < 8000, "{kilobytes}");

    let mut late = BufReader::new(File::open(s.path("stalled")).unwrap()).lines().map(Result::unwrap);
    assert!(late.any(|line| line.ends_with("bytes of output were dropped here]")));
    s.open_gate();
    assert!(late.any(|line| line == "last"));
    until("both to fail", || ["lost", "astray"].iter().all(|name| s.service(name)["last"]["outcome"] == "not-run"));
    assert_has(s.zzz("why lost").ok(), "cannot log to");
    assert_has(s.zzz("why astray").ok(), "does not exist");
    assert_eq!(s.service("heard")["restarts"], 0);
}

#[test]
fn following_goes_on_through_restarts_and_names_each_instance() {
    let s = Sandbox::new();
    s.apply(r#"(service "w" (sh "echo run $ZZZ_ATTEMPT; $ZZZ ready; exec sleep 600") :instances 2 :ready notify)"#);
    let followers =
        ["$Z log -f w >both", "$Z log -f w.1 >one"].map(|line| s.program("sh").args(["-c", line]).spawn().unwrap());
    s.zzz("service restart w").ok();
    until("both runs", || s.read("one") == "run 1\nrun 2\n" && s.read("both").lines().count() == 4);
    assert_has(s.read("both"), " w.0 | run 2\n");
    s.kill_everything();
    followers.into_iter().for_each(|mut follower| _ = follower.wait());
}

#[test]
fn instances_share_a_file_by_whole_lines_and_follow_its_name() {
    let s = Sandbox::new();
    let counts = format!("seq -f $ZZZ_INSTANCE-%g 30000; $ZZZ ready; {GATE}; while sleep 0.1; do echo later; done");
    s.apply(&format!(r#"(service "w" (sh "{counts}") :instances 3 :ready notify :log-to "w.log")"#));
    until("every line", || s.read("w.log").lines().count() == 90_000);
    for instance in ["0-", "1-", "2-"] {
        assert!(
            s.read("w.log")
                .lines()
                .filter_map(|line| line.strip_prefix(instance))
                .map(str::parse)
                .eq((1..=30_000).map(Ok))
        );
    }
    s.shell("mv w.log moved; touch go").ok();
    until("a new file", || s.read("w.log").starts_with("later\n"));
}
