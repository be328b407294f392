//! Schedules on the real clock: making them, keeping them, and surviving the daemon.

use jiff::Timestamp;

use crate::sandbox::{Output, Sandbox, assert_has, is_root, seed, until};

#[test]
fn each_second_has_one_job_while_the_daemon_is_killed_again_and_again() {
    let (s, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed()));
    s.shell("$Z every tick '* * * * * *' --catch-up all --overlap allow --sh 'echo $ZZZ_SCHEDULED_AT >>ran'").ok();
    let mut kills = 0;
    while s.run_times("tick").len() < 15 {
        // The pauses only spread the kills: most fall just after a second's start, and some daemons stay away.
        let to_next_second = 1000 - Timestamp::now().subsec_millisecond() as u64;
        let pause = if to_next_second < 150 { to_next_second + random.u64(..8) } else { random.u64(..100) };
        std::thread::sleep(std::time::Duration::from_millis(pause));
        s.kill_daemon();
        kills += 1;
        std::thread::sleep(std::time::Duration::from_millis(if kills % 30 == 5 { 2200 } else { 0 }));
    }
    s.shell("$Z schedule rm tick && $Z wait && $Z wait --schedule tick").ok();
    let times = s.run_times("tick");
    let seconds: Vec<_> = times.iter().map(|time| time.parse::<Timestamp>().unwrap().as_second()).collect();
    assert!(seconds.iter().copied().eq(seconds[0]..seconds[0] + seconds.len() as i64), "{times:?}");
    let mut ran: Vec<_> = s.read("ran").lines().map(String::from).collect();
    ran.sort();
    assert_eq!(ran, times);
    println!("{} seconds, {kills} kills", times.len());
}

#[test]
fn every_makes_changes_runs_pauses_and_removes() {
    let mut s = Sandbox::new();
    s.env.extend([("TZ", "Asia/Tokyo".into()), ("SECRET", "hunter2".into())]);
    let every = |rest: &str| s.shell(&format!("$Z every {rest}"));
    assert_has(
        every("nightly '30 2 1 1 *' --retry 2 --sh 'echo $SECRET'").stderr,
        "added schedule nightly, at 02:30, on day 1 of the month, in January (Asia/Tokyo)",
    );
    assert!(s.schedule("nightly")["next"].as_str().unwrap().ends_with("-12-31T17:30:00Z"));
    s.zzz("log nightly").fails(1, "has no run on record");
    assert_has(s.zzz("why nightly").ok(), "it has not run");

    s.zzz("schedule pause nightly").ok();
    assert_eq!(s.shell("$Z log -f $($Z schedule run nightly)").ok(), "hunter2\n");
    assert_has(every("nightly 90d --tz utc -- true").stderr, "changed schedule nightly, every 90d: paused");
    assert_eq!((&s.schedule("nightly")["last"]["job"], &s.job(1)["schedule"]), (&1.into(), &"nightly".into()));
    assert!(!s.shell("$Z schedule show nightly; $Z schedule ls --json; $Z trace").ok().contains("hunter2"));
    s.zzz("schedule resume nightly").ok();
    s.zzz("schedule rm nightly nigthly").fails(1, "did you mean nightly?");
    s.zzz("schedule rm nightly").ok();
    assert_eq!((s.json("schedule ls").len(), s.json("ls --schedule nightly").len()), (0, 1));

    assert_has(every("never '0 0 30 2 *' -- true").stderr, "never fires");
    every("a '61 * * * *' -- true").fails(2, "bad minute");
    every("5m -- true").fails(2, "a name comes first");
    assert_has(every("a 90d echo --tz utc").stderr, "--tz comes after the command");
    assert!(!every("--help").ok().contains("--after"));
    every("a 1h --tz Mars/Olympus -- true").fails(2, "not a time zone");
    every("a 1h --on-overdue true -- true").fails(2, "expect-success");
    every("a 1h --at noon -- true").fails(2, "takes no `:at`");
    every("a 1h --queue gpu -- true").fails(1, "no queue named gpu");
}

#[test]
fn a_declared_schedule_belongs_to_its_file() {
    let s = Sandbox::new();
    let apply = |text: &str| {
        s.write("app.sexp", text);
        s.zzz("apply app.sexp")
    };
    let both = r#"(queue "q") (every "a" "90d" (run "true") :queue "q") (every "b" "@yearly" (run "true"))"#;
    assert_eq!(apply(both).ok(), "add queue q\nadd schedule a\nadd schedule b\n");
    let next = s.schedule("a")["next"].clone();
    s.zzz("schedule pause b").ok();
    assert_eq!(apply(both).ok(), "");
    assert_eq!(apply(&both.replace("true", "false")).ok(), "change schedule a\nchange schedule b\n");
    assert_eq!((&s.schedule("a")["next"], &s.schedule("b")["paused"]), (&next, &true.into()));

    apply(&both.replace(r#"(queue "q")"#, "")).fails(1, "no queue named q");
    s.zzz("schedule rm a").fails(1, "take it out there");
    s.zzz("every a 1h -- true").fails(1, "the name a belongs to");
    s.zzz("every c 1h -- true").ok();
    apply(r#"(every "c" "1h" (run "true"))"#).fails(1, "`zzz every` has made");
    assert_eq!(s.zzz("apply --remove app.sexp").ok(), "remove queue q\nremove schedule a\nremove schedule b\n");
    assert_has(s.zzz("doctor").ok(), "every checksum holds");
}

#[test]
fn a_frequent_schedule_pushes_out_only_its_own_like() {
    let s = Sandbox::new();
    s.configure("(retention :jobs 2 :runs 3)");
    s.shell("$Z run -- true; $Z run -- true; $Z every rare 90d -- true; $Z schedule run rare").ok();
    s.shell("$Z every often 90d --overlap allow --on-success true -- test -e go; $Z wait $($Z schedule run often); touch go").ok();
    for _ in 0..10 {
        s.shell("$Z schedule run often && $Z wait").ok();
    }
    let ids: Vec<_> = s.json("ls --all").iter().map(|job| job["id"].as_u64().unwrap()).collect();
    assert_eq!(ids, [1, 2, 3, 4, 19, 20, 21, 22, 23, 24]);
    assert_eq!(s.json("ls").len(), 5);
    until("their directories to go", || std::fs::read_dir(s.home.join("jobs/0")).unwrap().count() == 10);

    s.set_clock("2200-01-01T00:00:00Z");
    s.zzz("schedule rm often rare").ok();
    until("age to take the rest", || s.states().is_empty());
    assert_has(s.zzz("doctor").ok(), "every checksum holds");
}

#[test]
fn reboot_is_once_a_container_start_and_never_once_a_daemon_start() {
    if !is_root() {
        return;
    }
    let s = Sandbox::new();
    let container = |first: &str| {
        let script = format!("{first}; $Z wait; $Z daemon restart; $Z wait; $Z daemon stop --all; cat ran");
        Output::of(s.program("unshare").args(["--pid", "--fork", "--mount-proc", "sh", "-c", &script]).spawn().unwrap())
            .ok()
    };
    let install = format!(
        "echo '@reboot echo cron >>{}' | $Z crontab -; $Z every own @reboot --sh 'echo own >>ran'",
        s.path("ran").display()
    );
    assert_eq!(container(&install), "own\n");
    let second = container("true");
    assert_eq!((second.matches("own").count(), second.matches("cron").count()), (2, 1));
}

#[test]
fn next_previews_without_a_daemon() {
    let s = Sandbox::new();
    let next = |rest: &str| s.shell(&format!("$Z next --tz Europe/Berlin --from 2025-03-29T12:00:00+01:00 {rest}"));
    assert_eq!(next("'30 2 * * *' -n 2").ok(), "2025-03-30T03:00:00+02:00\n2025-03-31T02:30:00+02:00\n");
    assert_eq!(next("--at 'noon + 3 days' --json").ok(), "{\"time\":\"2025-04-01T12:00:00+02:00\"}\n");
    assert_eq!(next("20h").ok().lines().nth(4), Some("2025-04-02T17:00:00+02:00"));
    assert_has(next("'0 0 30 2 *'").stderr, "never fires");
    next("'0 0 * * 1#2'").fails(1, "misleading day-of-week");
    assert_has(s.shell("TZ=Europe/Berln $Z next @daily").stderr, "is no time zone");
    assert_has(s.shell("script -qec \"$Z next @daily --tz utc\" /dev/null").ok(), "at 00:00, every day (UTC)");
    // As in a container that has no zone data.
    assert_has(s.shell("mkdir none; TZDIR=none $Z next @daily --tz Asia/Kathmandu").ok(), "+05:45");
    assert!(!s.home.exists());
}
