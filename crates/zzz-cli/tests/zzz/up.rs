//! `zzz up`, in the foreground and as process 1.

use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::sandbox::{GATE, Output, Sandbox, Up, assert_has, eventually, is_root, kill, parent, signal, until};

/// It says when it starts and stops, on its stdout.
fn polite(name: &str, options: &str) -> String {
    let script = format!("trap 'echo {name} stops; exit' TERM; echo {name} starts; $ZZZ ready; sleep 600 & wait");
    format!("(service \"{name}\" (sh \"{script}\") :ready notify {options})\n")
}

fn said(output: &str) -> Vec<&str> {
    output.lines().map(|line| line.split_once(" | ").unwrap().1).collect()
}

#[test]
fn it_prints_with_names_and_times_stops_in_reverse_and_leaves_nothing() {
    for stop in [Signal::TERM, Signal::INT, Signal::QUIT] {
        let s = Sandbox::new();
        let inner = polite("b", "") + &polite("c", "");
        s.write(
            "app.sexp",
            polite("last", r#":start-after "mid""#)
                + &polite("a", "")
                + &format!(r#"(supervisor "mid" :start-after "a" {inner})"#),
        );
        let up = s.up_and_ready("app.sexp");
        assert_eq!(s.run("", "echo $ZZZ_JOB").ok(), "1\n");
        let output = up.stop(stop).ok();
        assert_eq!(
            said(&output).join(","),
            "a starts,b starts,c starts,last starts,last stops,c stops,b stops,a stops"
        );
        let (time, rest) = output.split_once(' ').unwrap();
        assert!(time.parse::<jiff::civil::Time>().is_ok() && rest.starts_with("a    | a starts\n"), "{output}");
        assert!(s.processes().is_empty());
        assert_eq!((s.json("tree").len(), s.states()), (0, "succeeded".into()));
    }
}

#[test]
fn a_second_signal_hurries() {
    let s = Sandbox::new();
    let deaf = "trap 'touch asked' TERM; $ZZZ ready; while :; do sleep 600 & wait; done";
    s.write(
        "app.sexp",
        polite("first", "") + &format!(r#"(service "deaf" (sh "{deaf}") :ready notify :grace infinity)"#),
    );
    let up = s.up_and_ready("app.sexp");
    signal(up.process, Signal::TERM);
    until("it to be asked", || s.path("asked").exists());
    s.zzz("service status first").ok();
    until("it to hurry", || {
        signal(up.process, Signal::INT);
        !up.process.is_alive()
    });
    assert!(!up.end().ok().contains("first stops") && s.processes().is_empty());
}

#[test]
fn the_end_of_what_is_essential_is_its_own() {
    let cases = [
        (r#"(service "main" (sh "printf 'last words'; exit 7") :essential #t :on-failure (sh "echo told >told")"#, 7),
        (r#"(service "main" (sh "kill -9 $$") :essential #t"#, 137),
        (r#"(service "main" (run "true") :essential #t"#, 0),
        (r#"(service "main" (run "no-such-program") :essential #t"#, 127),
        (r#"(service "main" (sh "exit 3") :ready exit :restart temporary"#, 3),
        (
            r#"(service "db" (run "false") :ready notify :start-retries 1 :start-after "side") (service "main" (run "true") :essential #t :start-after "db") (service "other" (run "true")"#,
            1,
        ),
        (r#"(supervisor "main" :essential #t (service "child" (run "false"))"#, 1),
        (
            r#"(supervisor "main" :essential #t :auto-shutdown any-significant (service "child" (run "true") :restart transient :significant #t)"#,
            0,
        ),
    ];
    for (main, status) in cases {
        let s = Sandbox::new();
        s.write("app.sexp", polite("side", "") + &format!(r#"{main} :start-after "side")"#));
        let output = s.zzz("up app.sexp");
        assert!(
            output.code == status && output.stdout.contains("side stops") && s.processes().is_empty(),
            "{output:?}"
        );
        assert!(status != 7 || output.stdout.contains("main | last words\n") && s.read("told") == "told\n");
    }
}

#[test]
fn a_signal_while_a_handler_runs_does_not_change_the_status() {
    let s = Sandbox::new();
    s.write("app.sexp", r#"(service "app" (sh "exit 7") :essential #t :on-failure (sh "echo telling; sleep 600"))"#);
    let up = Up::start(&s, "exec $Z up app.sexp");
    until("the handler", || up.remarks().contains("gets up to 10s") && s.read("up.out").contains("app | telling\n"));
    up.stop(Signal::TERM).fails(7, "stopping");
}

#[test]
fn the_end_waits_for_a_handler_and_its_mail_and_for_no_other_job() {
    let s = Sandbox::new();
    s.write("crontab", "MAILTO=ops@example.org\n@yearly echo unsendable\n");
    let handler = r#"(sh "echo news | $ZZZ send-mail -d --to ops@example.org --subject down --stdin -")"#;
    s.write("app.sexp", format!(r#"(service "app" (sh "{GATE}; exit 7") :essential #t :on-failure {handler})"#));
    let up = Up::start(&s, "exec $Z up app.sexp crontab");
    let [name] = s.declared_by_up();
    s.zzz(&format!("schedule run {name}")).ok();
    until("the mail to be stuck", || s.zzz("mailq").stdout.contains("there is no relay"));
    s.add("--queue system", "sleep 600");
    let began = Instant::now();
    s.open_gate();
    up.end().fails(7, "its mail would only wait in `mailq`");
    assert!(began.elapsed() < Duration::from_secs(9));
    assert_eq!(s.zzz("mailq").ok().matches("there is no relay").count(), 2);
}

#[test]
fn the_trace_says_which_service_a_handler_is_for() {
    let s = Sandbox::new();
    s.write("app.sexp", r#"(service "app" (sh "exit 7") :essential #t :on-failure (sh "echo told"))"#);
    let output = s.zzz("up app.sexp");
    assert!(output.stdout.contains("app | told\n") && !output.stderr.contains("added to queue"), "{output:?}");
    let added: Vec<_> = s.json("trace").into_iter().filter(|entry| entry["event"] == "added").collect();
    assert!(matches!(&added[..], [entry] if entry["job"] == 1 && entry["service"] == "app"), "{added:?}");
}

#[test]
fn each_run_starts_just_the_reboot_schedules_of_its_own_files_and_prints_them() {
    let s = Sandbox::new();
    s.write("app.sexp", r#"(every "boot" "@reboot" (sh "echo own | tee -a ran"))"#);
    for word in ["first", "first", "second"] {
        s.write("crontab", format!("@reboot echo {word} | tee -a {}\n", s.path("ran").display()));
        s.write("ran", "");
        let up = Up::start(&s, "exec $Z up --raw app.sexp crontab");
        until("their output", || s.read("up.out").lines().count() >= 2);
        s.zzz("wait").ok();
        for text in [up.stop(Signal::TERM).ok(), s.read("ran")] {
            assert!(text == format!("own\n{word}\n") || text == format!("{word}\nown\n"), "{text}");
        }
    }
}

#[test]
fn a_pool_is_stopped_together() {
    let pool =
        "[program:w]\ncommand=sh worker\nnumprocs=3\nprocess_name=w%(process_num)d\nstartsecs=0\nstopwaitsecs=600";
    let instances = r#"(service "w" (run "sh" "worker") :instances 3 :grace infinity)"#;
    for (file, text) in [("pool.conf", pool), ("pool.sexp", instances)] {
        let s = Sandbox::new();
        s.write(file, text);
        s.write("worker", format!("trap 'echo >>asked; {GATE}; exit' TERM; echo >>up; sleep 600 & wait"));
        let up = Up::start(&s, &format!("exec $Z up {file}"));
        until("all to be up", || s.read("up").len() == 3);
        signal(up.process, Signal::TERM);
        until("all to be asked", || s.read("asked").len() == 3);
        s.open_gate();
        up.end().ok();
    }
}

#[test]
fn hup_reloads_and_a_bad_file_changes_nothing() {
    let s = Sandbox::new();
    s.write("app.sexp", polite("kept", "") + &polite("dropped", ""));
    let up = s.up_and_ready("app.sexp");
    let before = s.pids();
    s.zzz("apply app.sexp").fails(1, "a HUP makes that read it again");
    s.write("app.sexp", "(service");
    signal(up.process, Signal::HUP);
    until("the refusal", || up.remarks().contains("not reloaded"));
    assert_eq!(s.pids(), before);
    s.write("elsewhere.sexp", polite("kept", "") + &polite("new", ""));
    s.shell("ln -sf elsewhere.sexp app.sexp").ok();
    signal(up.process, Signal::HUP);
    until("the reload", || up.remarks().contains("reloaded: remove service dropped, add service new"));
    assert!(s.pids()["kept"] == before["kept"] && !before["dropped"].is_alive());
    assert_has(up.stop(Signal::TERM).ok(), "dropped stops");
}

#[test]
fn a_killed_daemon_is_replaced_and_no_service_or_line_is_lost() {
    let mut s = Sandbox::new();
    s.env.push(("FROM_UP", "inherited".into()));
    let counts = "echo $FROM_UP >&2; $ZZZ ready; n=0; until [ -e go ]; do n=$((n+1)); echo $n; echo $n >count; sleep 0.002; done; touch done; sleep 600";
    s.write("app.sexp", format!(r#"(service "counter" (sh "{counts}") :ready notify)"#));
    let up = s.up_and_ready("--raw app.sexp");
    let before = s.pids();
    for round in 0..6 {
        let daemon = eventually("a daemon", || s.daemon());
        assert_eq!(parent(daemon), up.process);
        if round % 2 == 0 {
            kill(daemon);
        } else {
            drop(s.zzz("daemon restart").ok());
        }
        assert_eq!(s.pids(), before);
    }
    s.open_gate();
    until("the count to end", || s.path("done").exists());
    let output = up.stop(Signal::TERM);
    assert!(output.stderr.lines().any(|line| line == "inherited"), "{}", output.stderr);
    assert!(
        output.ok().lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=s.read("count").trim().parse().unwrap())
    );
}

#[test]
fn its_services_end_with_it_even_when_it_is_killed() {
    let s = Sandbox::lone();
    s.write("app.sexp", polite("a", "") + r#"(queue "q")"#);
    kill(s.up_and_ready("app.sexp").process);
    until("everything to be gone", || s.processes().is_empty());

    let up = s.up_and_ready("app.sexp");
    let (service, daemon) = (s.pids()["a"], s.daemon().unwrap());
    signal(up.process, Signal::STOP);
    [daemon, up.process].into_iter().for_each(kill);
    assert!(service.is_alive());
    assert_eq!(s.zzz("tree --json").ok(), "");
    until("the next daemon to stop what was left", || !service.is_alive());
    s.zzz("queue q").fails(1, "no queue");
}

#[test]
fn a_home_that_is_in_use_is_left_alone() {
    let mut s = Sandbox::lone();
    s.env.push(("TMPDIR", s.root.path().into()));
    s.apply(&polite("a", ""));
    s.write("once.sexp", r#"(service "a" (sh "echo $ZZZ_HOME") :essential #t)"#);
    let before = s.pids();
    for (prelude, why) in
        [("true", "is held by another daemon"), ("$Z daemon stop", "has declarations or running jobs of its own")]
    {
        let output = s.shell(&format!("{prelude}; $Z up --raw once.sexp"));
        let private = output.stdout.trim_end();
        assert!(output.stderr.contains(why) && output.stderr.contains(&format!("ZZZ_HOME={private}\n")), "{output:?}");
        assert!(!std::path::Path::new(private).exists() && s.pids() == before);
    }
}

#[test]
fn a_reader_that_stalls_or_leaves_holds_nothing_up() {
    let s = Sandbox::new();
    let flood = format!("yes | head -c 50000000; $ZZZ ready; {GATE}; echo end; sleep 600");
    s.write("app.sexp", format!(r#"(service "flood" (sh "{flood}") :ready notify :max-output 1M)"#));
    let mut child =
        s.program(crate::sandbox::ZZZ).args(["up", "--raw", "app.sexp"]).stderr(Stdio::null()).spawn().unwrap();
    until("the flood to be over", || s.zzz("service status").code == 0);
    s.open_gate();
    let (mut stdout, mut seen) = (child.stdout.take().unwrap(), Vec::new());
    while !seen.ends_with(b"end\n") {
        assert!(stdout.by_ref().take(1).read_to_end(&mut seen).unwrap() == 1 && seen.len() < 10 << 20);
    }
    drop(stdout);
    s.zzz("service restart flood").ok();
    signal(zzz_process::Process::of(child.id() as i32).unwrap(), Signal::TERM);
    Output::of(child).ok();
}

#[test]
fn as_process_1_it_reaps_every_orphan_and_every_job_has_its_status() {
    if !is_root() {
        return;
    }
    let s = Sandbox::new();
    s.write("app.sexp", r#"(queue "default" :slots 8)"#.to_owned() + &polite("a", ""));
    let up = Up::start(&s, "exec unshare --pid --fork --mount-proc $Z up app.sexp");
    until("it to be ready", || s.zzz("service status").code == 0);
    let init =
        s.processes().into_iter().find(|&process| process != up.process && parent(process) == up.process).unwrap();
    let inside = |script: &str| s.shell(&format!("nsenter -t {} -p -m sh -c '{script}'", init.pid)).ok();
    assert_has(inside("cat /proc/1/cmdline"), "zzz\0up\0");

    s.shell("yes '(sleep 0.05 &); exit 7' | head -200 | $Z add --lines - && $Z wait").ok();
    assert!(s.json("ls --all").iter().map(|job| job["exit_code"].as_u64()).eq([Some(7); 200]));
    // As from `docker exec`: these are nobody's but process 1's.
    inside("for n in $(seq 50); do (sleep 0.05 &); done");
    until("no zombie or orphan to be left", || {
        inside(r#"cat /proc/[0-9]*/stat 2>/dev/null | grep -c "(sleep)\|) Z " "#) == "1\n"
    });
    signal(init, Signal::TERM);
    assert_has(up.end().ok(), "a stops");
}

#[test]
fn it_runs_as_a_stranger_on_a_read_only_root_with_nowhere_to_execute_from() {
    if !is_root() {
        return;
    }
    let s = Sandbox::new();
    s.write("app.sexp", r#"(service "main" (sh "$ZZZ ready; until $ZZZ service status; do sleep 0.01; done; $ZZZ run -- id -u; unset ZZZ_HOME; $ZZZ tree; exit 5") :ready notify :essential #t)"#);
    s.write("container", r#"
        set -e; chmod 755 .; cp $Z zzz; mkdir scratch; mount -t tmpfs -o noexec,mode=1777 none scratch
        for place in / $(findmnt -no TARGET -T .); do mount -o remount,bind,ro $place; done; cd $PWD
        unset ZZZ_HOME ZZZ_TRAPS; HOME=/ TMPDIR=$PWD/scratch setpriv --reuid 54321 --regid 54321 --clear-groups ./zzz up app.sexp"#);
    let output = s.shell("unshare --mount --propagation private --pid --fork --mount-proc sh container");
    assert!(output.stdout.contains("main | 54321\n") && output.stdout.contains("main | main\trunning"), "{output:?}");
    output.fails(5, "temporary home");
}
