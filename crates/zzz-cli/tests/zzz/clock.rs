//! Timed work, on a clock that the test sets. It runs on from wherever it is set.

use jiff::Timestamp;
use rustix::process::Signal;

use crate::sandbox::{GATE, Sandbox, Up, assert_has, until};

/// With its clock set, and these schedules declared.
fn at(now: &str, declarations: &str) -> Sandbox {
    let s = Sandbox::new();
    s.set_clock(now);
    s.apply(declarations);
    s
}

#[test]
fn a_time_in_a_gap_runs_once_as_it_ends() {
    let s = at("2017-03-11T12:00:00Z", r#"(every "s" "0 2 * * *" (run "true") :tz "America/New_York")"#);
    s.pass_to("2017-03-12T06:59:59Z", "s", "2017-03-13T06:00:00Z");
    assert_eq!(s.run_times("s"), ["2017-03-12T07:00:00Z"]);
}

#[test]
fn a_time_in_a_fold_runs_once_though_the_daemon_restarts_in_it() {
    let s = at("2021-11-06T12:00:00Z", r#"(every "s" "30 1 * * *" (run "true") :tz "America/New_York")"#);
    s.pass_to("2021-11-07T05:30:00Z", "s", "2021-11-08T06:30:00Z");
    s.kill_daemon();
    s.set_clock("2021-11-07T06:10:00Z");
    // This starts a daemon. A run that had not ended would have the next day's skipped, for overlap.
    s.zzz("wait").ok();
    s.pass_to("2021-11-08T06:30:00Z", "s", "2021-11-09T06:30:00Z");
    assert_eq!(s.run_times("s"), ["2021-11-07T05:30:00Z", "2021-11-08T06:30:00Z"]);
    assert_eq!(s.schedule("s")["skipped"], serde_json::json!([]));
}

#[test]
fn cron_tz_holds_whatever_the_hosts_zone() {
    let mut s = Sandbox::new();
    s.env.push(("TZ", "Europe/London".into()));
    s.set_clock("2022-10-29T12:00:00Z");
    s.write("crontab", "30 1 * * * local\nCRON_TZ=UTC\n30 1 * * * true\n");
    let up = Up::start(&s, "exec $Z up crontab");
    let [local, utc] = s.declared_by_up();
    assert_eq!(s.schedule(&local)["next"], "2022-10-30T00:30:00Z");
    s.pass_to("2022-10-30T01:30:00Z", &utc, "2022-10-31T01:30:00Z");
    assert_eq!(s.run_times(&utc), ["2022-10-30T01:30:00Z"]);
    up.stop(Signal::TERM).ok();
}

#[test]
fn steps_of_years_move_no_timeout_or_backoff_and_catch_up_is_bounded() {
    let s = at(
        "2030-06-01T12:00:30Z",
        r#"(queue "shut" :slots 0) (every "s" "* * * * *" (run "true") :catch-up all :overlap allow :queue "shut")"#,
    );
    let limited = s.add("--timeout 1h --queue timed", GATE);
    let backing_off = s.add("--retry 1 --backoff 1h", "false");
    until("its backoff", || s.job(backing_off)["waiting_for"] == "backoff");

    s.set_clock("2029-06-01T12:00:30Z");
    until("it to follow", || s.schedule("s")["next"] == "2029-06-01T12:01:00Z");
    assert_has(s.zzz("trace s").ok(), "the clock has been set back");
    s.pass_to("2054-06-01T12:00:00Z", "s", "2054-06-01T12:01:00Z");
    assert_eq!((s.run_times("s").len(), &s.schedule("s")["backlog"]), (100, &900.into()));
    assert_has(s.zzz("why s").ok(), "it skipped over 1,000 runs from 2030-06-01");
    assert_eq!(s.job(limited)["state"], "running");
    let why = s.why(backing_off);
    assert!(why.starts_with("retrying in 59m") || why.starts_with("retrying in 1h"), "{why}");
    assert_has(s.zzz("doctor").ok(), "every checksum holds");
}

#[test]
fn what_fell_due_during_a_sleep_runs_once_on_waking() {
    let s = at(
        "2030-06-01T22:00:00Z",
        r#"(every "s" "@daily" (sh "echo $ZZZ_SCHEDULE $ZZZ_SCHEDULED_AT >>ran") :tz "UTC")"#,
    );
    s.shell("TZ=UTC $Z add --at midnight --sh 'echo once >at'").ok();
    s.set_clock("2030-06-02T07:00:00Z");
    // Nothing asks the daemon anything meanwhile.
    until("both", || s.read("ran") == "s 2030-06-02T00:00:00Z\n" && s.read("at") == "once\n");
    assert_eq!(s.run_times("s").len(), 1);
}

#[test]
fn jitter_stays_put_through_hourly_restarts() {
    let s = at("2030-06-01T23:59:00Z", r#"(every "s" "@daily" (run "true") :tz "UTC" :jitter 22h)"#);
    let next = || s.schedule("s")["next"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let (first, midnight) = (next(), "2030-06-02T00:00:00Z".parse::<Timestamp>().unwrap());
    assert!((0..22 * 3600).contains(&first.duration_since(midnight).as_secs()));
    for hour in 0..72 {
        s.zzz("wait").ok();
        s.kill_daemon();
        s.set_clock(&(midnight + jiff::SignedDuration::from_hours(hour)).to_string());
        assert_eq!(next().duration_since(first).as_millis() % 86_400_000, 0);
    }
    assert_eq!(s.run_times("s"), ["02", "03", "04"].map(|day| format!("2030-06-{day}T00:00:00Z")));
}

#[test]
fn a_crash_on_either_side_of_the_commit_gives_one_run() {
    for trap in ["before-commit", "after-commit"] {
        let s = at("2030-06-01T12:10:00Z", r#"(every "s" "@hourly" (sh "echo >>ran") :tz "UTC" :overlap allow)"#);
        s.zzz("wait").ok();
        s.set_trap(trap);
        s.set_clock("2030-06-01T13:00:00Z");
        crate::sandbox::kill(s.caught(trap));
        until("its run", || s.schedule("s")["last"]["state"] == "succeeded");
        assert_eq!((s.run_times("s").len(), s.read("ran").as_str()), (1, "\n"));
    }
}

#[test]
fn each_overlap_policy_holds_on_real_processes() {
    let every = |policy| format!(r#"(every "{policy}" "@hourly" (sh "{GATE}") :tz "UTC" :overlap {policy})"#);
    let s = at("2030-06-01T12:10:00Z", &["allow", "queue", "replace", "skip"].map(every).concat());
    let states = |name| {
        s.json(&format!("ls --schedule {name}"))
            .iter()
            .map(|job| job["state"].to_string())
            .collect::<String>()
            .replace('"', " ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    s.pass_to("2030-06-01T13:00:00Z", "skip", "2030-06-01T14:00:00Z");
    s.pass_to("2030-06-01T14:00:00Z", "skip", "2030-06-01T15:00:00Z");
    until("the replacement", || states("replace") == "cancelled running");
    assert_eq!(["allow", "queue", "skip"].map(states), ["running running", "running", "running"]);
    assert_has(s.zzz("schedule show skip").ok(), "the run of 2030-06-01 14:00:00 UTC, because job 4 had not ended");
    assert_has(s.zzz("why queue").ok(), "job 2 has not ended, with 1 run behind it");
    s.zzz("schedule run skip").fails(1, "its job 4 has not ended");

    // They end while there is no daemon, and the next time has come before there is one.
    let running: Vec<_> =
        s.json("ls --state running").iter().map(|job| job["dir"].as_str().unwrap().to_owned()).collect();
    s.kill_daemon();
    s.open_gate();
    until("their ends", || {
        running.iter().all(|dir| {
            zzz_process::record::last_start(dir.as_ref()).is_none()
                || zzz_process::record::unfinished(dir.as_ref()).is_none()
        })
    });
    s.set_clock("2030-06-01T15:30:00Z");
    s.zzz("wait").ok();
    assert_eq!(["queue", "skip"].map(states), ["succeeded succeeded succeeded", "succeeded succeeded"]);
}

#[test]
fn overdue_is_told_once_and_ends_with_a_success() {
    let alert = r#"(sh "echo $ZZZ_SCHEDULE: $ZZZ_REASON >>told")"#;
    let s = at(
        "2030-06-01T12:10:00Z",
        &format!(r#"(every "s" "@daily" (sh "test -e go") :tz "UTC" :expect-success "2 days" :on-overdue {alert})"#),
    );
    for day in 2..=6 {
        s.pass_to(&format!("2030-06-0{day}T00:00:00Z"), "s", &format!("2030-06-0{}T00:00:00Z", day + 1));
        s.zzz("wait").ok();
    }
    assert_eq!(s.read("told"), "s: no run has succeeded for 2d\n");
    assert!(s.zzz("schedule ls").ok().starts_with("s\toverdue\t@daily\tfailed\t"));
    s.open_gate();
    s.shell("$Z wait $($Z schedule run s)").ok();
    assert_eq!(s.schedule("s")["overdue"], false);
}

#[test]
fn a_timed_job_waits_outside_the_queue_and_can_be_moved_or_hurried() {
    let mut s = Sandbox::new();
    s.env.push(("TZ", "Asia/Tokyo".into()));
    s.set_clock("2030-06-01T12:00:00+09:00");
    let (first, tea) = (s.add("", GATE), s.add("--at teatime", "true"));
    let later = s.add(&format!("--at tomorrow --after {first}"), "true");
    assert!(s.why(tea).starts_with("waiting for its time, in ") && s.why(tea).ends_with("at 2030-06-01 16:00:00 JST"));
    assert_eq!((&s.job(tea)["queue"], &s.job(tea)["times"]["due"]), (&"timed".into(), &"2030-06-01T07:00:00Z".into()));
    s.shell("$Z add --at '9am today' -- true").fails(1, "is 2030-06-01 09:00:00 JST, which has passed");
    s.zzz("add --at soon -- true").fails(2, r#""soon" means nothing here"#);

    s.open_gate();
    s.zzz("wait").ok();
    assert_eq!((s.states().as_str(), &s.job(later)["waiting_for"]), ("succeeded waiting waiting", &"time".into()));
    s.zzz(&format!("edit {tea} --at 1pm")).ok();
    s.kill_daemon();
    s.set_clock("2030-06-01T13:00:00+09:00");
    s.zzz(&format!("wait {tea}")).ok();
    s.shell(&format!("$Z retry {later} && $Z wait {later}")).ok();
}

#[test]
fn zzz_up_catches_up_on_what_fell_between_its_runs() {
    let s = Sandbox::lone();
    s.set_clock("2030-06-01T12:00:00Z");
    s.write("app.sexp", r#"(every "boot" "@reboot" (sh "echo hello")) (every "daily" "@daily" (sh "printf $ZZZ_SCHEDULED_AT") :tz "UTC")"#);
    for (runs, caught_up) in [(1, 0), (3, 1)] {
        let up = Up::start(&s, "exec $Z up app.sexp");
        let _: [_; 2] = s.declared_by_up();
        until("its output", || s.read("up.out").lines().count() == 1 + caught_up);
        s.zzz("wait").ok();
        s.kill_daemon();
        assert_eq!(s.json("ls --all").len(), runs);
        let output = up.stop(Signal::TERM).ok();
        assert!(
            output.contains("boot  | hello\n") && output.matches("daily | 2030-06-03T00:00:00Z\n").count() == caught_up,
            "{output}"
        );
        assert!(s.json("schedule ls").is_empty());
        s.zzz("daemon stop").ok();
        s.set_clock("2030-06-03T12:00:00Z");
    }
}

#[test]
fn nothing_fires_while_everything_is_being_stopped() {
    let s = at("2030-06-01T12:10:00Z", r#"(every "s" "@hourly" (run "sleep" "600") :tz "UTC" :overlap queue)"#);
    s.pass_to("2030-06-01T13:00:00Z", "s", "2030-06-01T14:00:00Z");
    s.pass_to("2030-06-01T14:00:00Z", "s", "2030-06-01T15:00:00Z");
    s.zzz("daemon stop --all").ok();
    assert_has(s.zzz("doctor").ok(), "1 job, and every checksum holds");
    assert_eq!(s.run_times("s").len(), 2);
}

#[test]
fn another_zone_starts_from_now() {
    let s = Sandbox::new();
    s.set_clock("2030-05-31T12:00:00Z");
    s.shell("TZ=Asia/Tokyo $Z every s '0 9 * * *' -- true").ok();
    s.pass_to("2030-06-01T12:00:00Z", "s", "2030-06-02T00:00:00Z");
    s.shell("TZ=UTC $Z every s '0 9 * * *' -- true").ok();
    assert_eq!((s.run_times("s").len(), &s.schedule("s")["next"]), (1, &"2030-06-02T09:00:00Z".into()));
}
