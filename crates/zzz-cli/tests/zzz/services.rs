//! Declaring and operating services.

use crate::sandbox::{GATE, Sandbox, assert_has, kill, until};

const APP: &str = r#"
    (queue "gpu" :slots 2)
    (service "cache" (run "sleep" "600"))
    (service "worker" (sh "echo $ZZZ_SERVICE $ZZZ_INSTANCE >>workers; exec sleep 600") :instances 2)
    (supervisor "app" :strategy rest-for-one :intensity (3 "1h")
      (service "db" (run "sleep" "601"))
      (service "web" (run "sleep" "602") :label "front"))"#;

#[test]
fn apply_says_what_it_changes_and_changes_only_that() {
    let s = Sandbox::new();
    s.write("app.sexp", APP);
    assert_eq!(s.zzz("apply app.sexp --dry-run").ok().lines().count(), 7);
    assert!(s.json("tree").is_empty());
    s.zzz("queue gpu").fails(1, "no queue");
    s.zzz("apply app.sexp --wait").ok();
    let before = s.pids();
    assert_eq!((s.zzz("apply app.sexp").ok(), before.len()), (String::new(), 5));

    let changed = APP.replace("602", "603").replace(":instances 2", ":instances 3").replace(":slots 2", ":slots 3");
    let changed =
        changed.replace("rest-for-one", "one-for-all").replace(r#"(service "cache" (run "sleep" "600"))"#, "");
    s.write("app.sexp", changed.replace(r#"(service "db""#, r#"(service "first" (run "sleep" "600")) (service "db""#));
    let expected = "change queue gpu\nremove service cache\nadd service worker.2\nchange supervisor app\n\
                    add service first\nrestart service web\n";
    assert_eq!(s.zzz("apply app.sexp --dry-run").ok(), expected);
    assert_eq!(s.pids(), before);
    assert_eq!(s.zzz("apply app.sexp --wait").ok(), expected);
    let after = s.pids();
    for (name, stays) in [("cache", false), ("worker.0", true), ("worker.1", true), ("db", true), ("web", false)] {
        assert_eq!((after.get(name) == Some(&before[name]), before[name].is_alive()), (stays, stays), "{name}");
    }
    until("three workers", || s.read("workers").lines().count() == 3);
    assert_has(s.read("workers"), "worker.2 2\n");

    // The new strategy holds for the old processes.
    kill(after["web"]);
    until("its siblings to be restarted", || s.pids().get("db").is_some_and(|&db| db != after["db"]));

    let all = s.pids();
    s.shell("rm app.sexp; $Z apply app.sexp --remove").ok();
    assert!(all.values().all(|process| !process.is_alive()) && s.json("tree").is_empty());
    s.zzz("queue gpu").fails(1, "no queue");
    s.zzz("doctor").ok();
}

#[test]
fn a_bad_file_or_a_name_of_anothers_changes_nothing() {
    let s = Sandbox::new();
    s.apply(APP);
    let before = s.pids();
    s.write("app.sexp", "(queue \"new\")\n(service \"cache\" (run \"true\") :restrat transient)");
    s.zzz("apply app.sexp").fails(1, "app.sexp:2:");
    s.write("app.sexp", "(service \"x\" (run \"true\") :user \"no-such-user\")");
    s.zzz("check app.sexp").fails(0, "app.sexp:1: warning: x: there is no user");
    s.zzz("apply app.sexp").fails(1, "app.sexp:1: error: x: there is no user");
    for taken in [r#"(service "db" (run "true"))"#, r#"(service "worker" (run "true"))"#, r#"(queue "gpu")"#] {
        s.write("other.sexp", format!("(queue \"new\") {taken}"));
        s.zzz("apply other.sexp").fails(1, "app.sexp; choose another");
    }
    s.zzz("queue new").fails(1, "no queue");
    s.zzz("queue rm gpu").fails(1, "is declared in");
    s.zzz("submit other.sexp").fails(1, "zzz apply");
    assert_eq!(s.pids(), before);

    s.shell("echo '(service \"piped\" (run \"sleep\" \"600\"))' | $Z apply -").fails(2, "--as");
    s.shell("echo '(service \"piped\" (run \"sleep\" \"600\"))' | $Z apply - --as mine").ok();
    assert_eq!(s.service("piped")["source"], "mine");
    assert_eq!(s.zzz("apply --remove --as mine").ok(), "remove service piped\n");
}

#[test]
fn what_is_stopped_by_hand_stays_stopped_and_the_rest_never_blinks() {
    let s = Sandbox::new();
    s.apply(APP);
    let mut pids = s.pids();
    s.zzz("service stop cache db").ok();
    assert!(["cache", "db"].map(|name| pids.remove(name).unwrap().is_alive()) == [false; 2]);
    s.write("app.sexp", APP.replace("601", "611"));
    assert_eq!(s.zzz("apply app.sexp").ok(), "change service db\n");
    s.zzz("daemon restart").ok();
    s.kill_daemon();
    assert_eq!(s.pids(), pids);
    s.zzz("service status cache").fails(1, "stopped by hand");

    s.zzz("daemon stop --all").ok();
    assert!(pids.values().all(|process| !process.is_alive()));
    s.zzz("service status").fails(1, "not running");
    assert!(s.daemon().is_none());
    until("the others to come back", || s.pids().len() == 3);
    s.zzz("service start cache app/db").ok();
    s.zzz("service status").ok();
    assert_eq!(s.service("db")["argv"][1], "611");
}

#[test]
fn a_service_has_a_clean_login_and_its_files_folder() {
    let mut s = Sandbox::new();
    s.env.push(("SECRET", "of this shell".into()));
    s.write("sub/app.sexp", r#"(service "env" (sh "umask; env" :env (("OWN" "1"))) :umask 027 :ready exit)"#);
    s.zzz("apply sub/app.sexp --wait").ok();
    let log = s.zzz("log env").ok();
    assert!(
        log.starts_with("0027\n")
            && !log.contains("SECRET")
            && !log.contains(&format!("\nHOME={}\n", s.root.path().display())),
        "{log}"
    );
    [&format!("PWD={}\n", s.path("sub").display()), "OWN=1\n", "ZZZ_SERVICE=env\n", "LOGNAME="]
        .iter()
        .for_each(|part| assert_has(&log, part));
}

#[test]
fn services_are_restarted_signalled_and_explained_by_name_instance_or_label() {
    let s = Sandbox::new();
    let hears = "trap 'echo heard >>signals' USR1; $ZZZ ready --progress listening; while :; do sleep 600 & wait; done";
    s.apply(&format!(
        r#"{APP} (service "ear" (sh "{hears}") :ready notify) (service "spare" (run "sleep" "600") :autostart #f)"#
    ));
    let before = s.pids();
    s.zzz("service restart worker.1 front").ok();
    let changed: Vec<_> =
        s.pids().into_iter().filter(|(name, process)| before[name] != *process).map(|(name, _)| name).collect();
    assert_eq!(changed, ["web", "worker.1"]);

    s.zzz("service signal ear USR1").ok();
    until("the signal", || s.read("signals") == "heard\n");
    assert_has(s.zzz("service status").ok(), "it says: listening");
    s.zzz("service status spare").fails(1, "not started by itself");
    s.zzz("service signal spare HUP").fails(1, "no process");
    s.zzz("service stop db wbe").fails(1, "did you mean web?");

    kill(before["db"]);
    until("a restart", || s.service("db")["restarts"] == 1 && s.zzz("service status app").code == 0);
    assert_has(s.zzz("why db").ok(), "after 1 restart; before this, it was killed by signal KILL");
    assert_has(s.zzz("trace db").ok(), "db: was killed by signal KILL → restart db; restart web with it; stop web");
    assert_has(s.zzz("tree").ok(), &format!("app/db\trunning\t{}\t", s.pids()["db"].pid));
    assert!(s.zzz("ls").ok().is_empty() && s.zzz("wait").code == 0);
}

#[test]
fn a_service_that_keeps_failing_is_reported_once_and_comes_back_by_itself() {
    let s = Sandbox::new();
    let file = r#"(service "api" (sh "echo >>tries; test -e database && exec sleep 600") :backoff (5ms 2 20ms)
                    :on-failure (sh "echo \"$ZZZ_SERVICE $ZZZ_REASON\" >>alerts"))
                  (service "step" (run "false") :ready exit :restart temporary :on-failure (sh "echo >>step-alerts"))
                  (service "later" (run "sleep" "600") :start-after "step")
                  (service "fine" (run "sleep" "600"))"#;
    s.write("app.sexp", file);
    s.zzz("apply app.sexp --wait").fails(1, "exited with status 1");
    until("many failures", || s.read("tries").len() >= 12);
    s.kill_daemon();
    s.zzz("daemon start").ok();
    until("more failures", || s.read("tries").len() >= 24);
    s.write("database", "");
    until("it to recover", || s.service("api")["since"].is_string() && s.pids().contains_key("api"));
    s.zzz("wait").ok();
    assert_eq!((s.read("alerts"), s.read("step-alerts")), ("api exited with status 1\n".into(), "\n".into()));
    assert_eq!(s.service("fine")["restarts"], 0);
    s.zzz("service start later").fails(1, "waiting for step, which has failed");
}

#[test]
fn a_service_that_moves_never_runs_twice() {
    let s = Sandbox::new();
    let script =
        format!("echo start >>events; trap '{GATE}; echo end >>events; exit' TERM; $ZZZ ready; sleep 600 & wait");
    let service = format!(r#"(service "db" (sh "{script}") :ready notify :grace infinity)"#);
    s.apply(&format!(r#"(supervisor "old" {service})"#));
    s.write("app.sexp", format!(r#"(supervisor "new" {service})"#));
    let apply = s.spawn("apply app.sexp --wait", &[]);
    until("the move", || s.zzz("why db").stdout.contains("waiting for the earlier db to be gone"));
    s.kill_daemon();
    s.open_gate();
    crate::sandbox::Output::of(apply).ok();
    assert_eq!(s.read("events"), "start\nend\nstart\n");
}

#[test]
fn what_is_changed_together_starts_again_in_its_order() {
    let step = r#"(service "migrate" (sh "sleep 0.2; echo migrate-v1 >>events") :ready exit)"#;
    let web = r#"(service "web" (sh "echo web-v1 >>events; $ZZZ ready; exec sleep 600") :ready notify)"#;
    let other = r#"(service "other" (run "sleep" "600"))"#;
    for file in [
        format!(r#"(supervisor "app" {step} {other} {web})"#),
        format!(r#"{step} (supervisor "app" :start-after "migrate" {other} {web})"#),
    ] {
        let s = Sandbox::new();
        s.apply(&file);
        let other = s.pids()["other"];
        s.apply(&file.replace("v1", "v2"));
        assert_eq!((s.read("events"), s.pids()["other"]), ("migrate-v1\nweb-v1\nmigrate-v2\nweb-v2\n".into(), other));

        s.write(
            "app.sexp",
            file.replace("v1", "v3")
                .replace("sleep 0.2", "exit 4")
                .replace(r#""app" "#, r#""app" :intensity infinity :backoff 1h "#),
        );
        s.zzz("apply app.sexp --wait").fails(1, "web: waiting for migrate");
        assert!(!s.read("events").contains("v3"));
    }
}

#[test]
fn a_neighbour_that_is_stopped_holds_back_only_a_first_start() {
    let s = Sandbox::new();
    let file =
        r#"(service "db" (run "sleep" "600") :instances 2) (service "web" (run "sleep" "601") :start-after "db")"#;
    s.apply(file);
    s.zzz("service stop db").ok();
    let more = r#"(service "new" (run "sleep" "600") :start-after "db") (service "endless" (run "sleep" "600") :ready notify)"#;
    s.write("app.sexp", file.replace("601", "602").replace(":instances 2", ":instances 3") + more);
    s.zzz("apply app.sexp").ok();
    s.zzz("service start new").fails(1, "waiting for db, which is stopped");
    until("its restart", || s.pids().into_keys().eq(["endless", "web"]));
}

#[test]
fn a_stop_returns_only_once_it_is_gone_even_in_a_group_restart() {
    let s = Sandbox::new();
    let slow = format!("trap 'touch asked; {GATE}; exit' TERM; $ZZZ ready; sleep 600 & wait");
    s.apply(&format!(
        r#"(supervisor "app" :strategy one-for-all (service "a" (run "sleep" "600")) (service "b" (run "sleep" "600"))
             (service "slow" (sh "{slow}") :ready notify :grace infinity))"#
    ));
    let before = s.pids();
    kill(before["a"]);
    until("the group restart", || s.path("asked").exists());
    let stop =
        s.program("sh").args(["-c", &format!("$Z service stop b && ! kill -0 {}", before["b"].pid)]).spawn().unwrap();
    until("the request", || s.zzz("trace b").ok().contains("asked to stop"));
    s.open_gate();
    crate::sandbox::Output::of(stop).ok();
}
