//! The dashboard in a real browser.

use rustix::process::Signal;
use serde_json::json;

use super::browser::Browser;
use super::{SECTIONS, Web};
use crate::sandbox::{GATE, Output, Sandbox, assert_has, free_port, kill, until};

#[test]
fn a_log_grows_in_colour_and_a_failed_job_is_retried() {
    let s = Sandbox::new();
    let id = s.add(
        "--name flaky",
        &format!(r"printf '\033[31mfirst\033[0m\n10%%'; {GATE}; printf '\r100%%\n'; test -e mended"),
    );
    let web = Web::start(&s, "");
    let mut browser = Browser::on(&web);
    assert_eq!(browser.evaluate("location.search + document.cookie"), "");
    browser.click(&format!("#job-{id} .open"));
    browser.sees("#log", "first\n10%");
    browser.sees("#pulse", "live");
    browser.evaluate("window.isSamePage = true");
    assert_eq!(browser.evaluate("getComputedStyle(document.querySelector('#log .f1')).color"), "rgb(244, 103, 111)");

    s.open_gate();
    browser.sees("#log", "first\n100%\n");
    browser.sees(".why", "exited with status 1");
    s.write("mended", "");
    browser.click("[formaction*=retry]");
    browser.sees("#toast", "Retried job 1.");
    browser.sees(".heading .state", "succeeded");
    browser.sees("#log", "first\n100%\nattempt 2first\n100%\n");
    assert_eq!((browser.evaluate("window.isSamePage"), s.job(id)["attempts"].take()), (json!(true), json!(2)));
}

#[test]
fn the_output_follows_a_seq_from_step_to_step_and_skips_ahead_of_a_flood() {
    let s = Sandbox::new();
    let flood = "echo two; until [ -e more ]; do sleep 0.01; done; seq 1000000";
    let id = s.submit(&format!(r#"(seq (sh "echo one; {GATE}" :name "a") (sh "{flood}" :name "b"))"#));
    let web = Web::start(&s, "");
    let mut browser = Browser::on(&web);
    browser.open(&format!("/jobs/{id}"));
    browser.sees("#log", "one");
    s.open_gate();
    browser.sees("#output h2", "Output of b");
    browser.sees("#log", "two");
    s.write("more", "");
    browser.sees("#log", "999999\n1000000\n");
    assert!(browser.text("#log").len() <= 1_000_000);
    assert_eq!(browser.evaluate("document.querySelectorAll('#steps rect').length"), 2);
    browser.click("#steps .open");
    browser.sees("#log", "one");
    assert_eq!(web.get("/output?job=1&step=b").ok(), s.zzz("log 1/b").ok());

    let id = s.submit(r#"(seq (sh "cat word; false" :name "a"))"#);
    browser.open(&format!("/jobs/{id}"));
    for word in ["first", "again"] {
        s.zzz(&format!("wait {id}")).fails(1, "");
        s.write("word", word);
        s.zzz(&format!("retry --fresh {id}")).ok();
        browser.sees("#log", word);
    }
}

#[test]
fn a_service_is_seen_to_restart_with_the_decision_behind_it() {
    let s = Sandbox::new();
    s.apply(r#"(supervisor "app" :strategy one-for-all (service "db" (run "sleep" "600")) (service "api" (sh "echo I am $$; exec sleep 600")))"#);
    let web = Web::start(&s, "");
    let mut browser = Browser::on(&web);
    browser.open("/services");
    let first = s.pids();
    browser.sees("#service-db", &first["db"].pid.to_string());
    kill(first["db"]);
    browser.sees("#restarts", "was killed by signal KILL restart db restart api with it");
    until("both to be back", || s.pids().get("api").is_some_and(|api| *api != first["api"]));
    browser.sees("#service-db", &s.pids()["db"].pid.to_string());

    browser.open("/service?name=api");
    let second = s.pids()["api"];
    browser.click("[formaction*=restart]");
    until("another", || s.pids().get("api").is_some_and(|api| *api != second));
    browser.sees("#log", &format!("I am {}", s.pids()["api"].pid));
    browser.sees("#restarts", "asked to restart");
}

#[test]
fn jobs_are_found_picked_and_changed_by_keyboard_and_all_at_once() {
    let s = Sandbox::new();
    s.shell("$Z pause --queue default; seq -f 'echo n%g.' 120 | $Z add --label sweep --lines -; $Z add -- true").ok();
    let web = Web::start(&s, "");
    let mut browser = Browser::on(&web);
    browser.press("gj");
    browser.sees("#job-121", "true");
    browser.sees("#pulse", "live");
    browser.press("/ECHO n11\n");
    browser.until("location.search.includes('q=ECHO+n11') && document.querySelectorAll('tbody tr').length === 11");
    browser.sees("#pulse", "live");
    browser.press("jxjjx");
    browser.sees(".bulk", "2 picked");
    browser.sees("#pulse", "held");
    browser.click(".bulk [formaction*=pause]");
    browser.sees("#job-117", "paused");
    assert_eq!(s.json("ls --state paused").iter().map(|job| job["id"].clone()).collect::<Vec<_>>(), [117, 119]);

    browser.open("/jobs?label=sweep&state=waiting");
    ["[data-every]", "[name=all]", "#job-120 input"].into_iter().for_each(|it| browser.click(it));
    assert_eq!(browser.evaluate("document.querySelector('[name=all]').checked"), false);
    ["[name=all]", ".bulk [formaction*=cancel]"].into_iter().for_each(|it| browser.click(it));
    browser.sees("#toast", "Cancelled 118 jobs.");
    browser.sees("main", "No job matches");
    assert_eq!(browser.dialogs, ["Cancel every job that matches, on all pages?"]);
    assert_eq!(s.job(121)["state"], "waiting");

    browser.open("/queues");
    browser.click("#queue-timed input");
    browser.press("\n");
    browser.until("location.search === '?queue=timed'");
    assert_eq!(s.json("queue default")[0]["paused"], true, "Enter has pressed the first row's button");
}

#[test]
fn a_page_says_when_it_has_lost_the_daemon_or_the_server_and_recovers() {
    let (s, flags) = (Sandbox::new(), format!("--port {} --token-file token", free_port()));
    let web = Web::start(&s, &flags);
    let mut browser = Browser::on(&web);
    browser.open("/jobs");
    s.zzz("daemon stop").ok();
    browser.sees("#lost", "Lost the daemon. The daemon is not running");
    web.get("/queues").is(503, "No word from the daemon");
    web.get("/v1/queues").is(503, r#""error":"unavailable""#);
    assert!(s.daemon().is_none());
    browser.click("#lost button");
    browser.sees("#pulse", "live");
    s.add("--name one", "true");
    browser.sees("#job-1", "succeeded");
    assert_eq!(browser.text("#lost"), "");

    web.server.stop(Signal::TERM).ok();
    browser.sees("#lost", "Lost zzz web");
    s.add("--name two", "true");
    let web = Web::start(&s, &flags);
    browser.sees("#job-2", "two");
    web.server.stop(Signal::INT).ok();
    std::fs::remove_file(s.path("token")).unwrap();
    let _web = Web::start(&s, &flags);
    browser.sees("h1", "This page needs a token");
    browser.until("document.activeElement.name === 'token'");
    browser.press(&s.read("token"));
    browser.sees("#job-2", "two");
}

/// It would run as script, or make an element, in any place where it was not escaped. A service's name has no slash.
const HOSTILE: &str = r#"'"><img src=x onerror=alert(1)><x-y z='`&amp;{{7*7}}javascript:alert(2)//"#;

#[test]
fn hostile_text_in_every_field_stays_text_and_no_page_is_wider_than_a_phone() {
    let mut s = Sandbox::new();
    s.env.extend([("H", HOSTILE.into()), ("SECRET", "hunter2".into())]);
    let name = HOSTILE.trim_end_matches('/');
    let declarations = r#"(queue NAME :slots 9 :resources (("UNIT" TEXT)))
        (every NAME "@daily" (run "sh" "-c" "exit 1" TEXT :queue NAME :env (("SECRET" "hunter2"))))
        (supervisor SUPERVISOR :intensity (9 "1s")
          (service SERVICE (sh "echo \"$H\"; $ZZZ alive --progress \"$H\"; exec sleep 600" :env (("H" TEXT) ("SECRET" "hunter2"))) :label TEXT))"#;
    let (service, supervisor) = (format!("a{name}"), format!("b{name}"));
    let spelt = [("NAME", name), ("TEXT", HOSTILE), ("SERVICE", &service), ("SUPERVISOR", &supervisor)];
    let fill =
        |text: &str| spelt.iter().fold(text.to_owned(), |text, (mark, it)| text.replace(mark, &format!("{it:?}")));
    s.write(&format!("{name}/{name}.sexp"), fill(declarations));
    s.write("seq.sexp", fill(r#"(seq :queue "timed" (run "echo" TEXT :name NAME) (run TEXT :name SERVICE) :on-failure (run "echo" TEXT :env (("SECRET" "hunter2"))))"#));
    let script = r#"set -e; N=${H%//}; cd "$N"; $Z apply --wait "$N.sexp"
        $Z add --name "$N" --queue "$N" --label "$H" --key "$H" --env SECRET=hunter2 -- sh -c '
          $ZZZ step "$0" -- printf "%s\n</pre></span>\033]8;;$0\007\033[31m%s\377\n" "$0" "$0"; $ZZZ alive --progress "$0"; sleep 600' "$H"
        $Z submit ../seq.sexp; $Z wait 2 || true
        $Z schedule run "$N"; printf 'Subject: %s\n\n.' "$H" | $Z sendmail -F "$H" 'x&lt@example.org'"#;
    s.shell(script).ok();
    kill(s.pids()[&service]);
    until("progress and a try at the mail", || {
        s.job(1)["progress"] == HOSTILE && s.zzz("mailq --json").stdout.contains("onerror")
    });

    let web = Web::start(&s, "");
    let mut browser = Browser::on(&web);
    let encoded = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let about = [
        ("/schedule?name", name),
        ("/service?name", &service),
        ("/service?name", &supervisor),
        ("/trace?service", &service),
    ];
    let filters = [
        "/jobs?q",
        "/jobs?name",
        "/jobs?label",
        "/jobs?queue",
        "/jobs?schedule",
        "/jobs?state",
        "/?queue",
        "/jobs/2?step",
    ];
    let reflected =
        filters.map(|path| (path, name)).into_iter().chain(about).map(|(path, it)| format!("{path}={}", encoded(it)));
    for path in SECTIONS.into_iter().chain(["/jobs/1", "/jobs/2"]).map(String::from).chain(reflected) {
        for width in [1280, 360] {
            browser.call(
                "Emulation.setDeviceMetricsOverride",
                json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false }),
            );
            browser.open(&path);
            let strays = "document.querySelectorAll('img, x-y, [onerror], [z], body script, a:not([href^=\"/\"], [href^=\"#\"])').length";
            assert_eq!(browser.evaluate(strays), 0, "{path}");
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{path} at {width}"
            );
        }
        let html = browser.evaluate("document.documentElement.outerHTML").to_string();
        assert!(!html.contains("hunter2") && (path == "/nodes" || html.contains("&lt;img src=x")), "{path}: {html}");
    }
    browser.open("/jobs/1");
    assert_has(browser.text("#log"), &format!("{HOSTILE}\n</pre></span>{HOSTILE}\u{fffd}\n"));
    browser.open("/schedules");
    ["[data-every]", ".bulk [formaction*=pause]"].into_iter().for_each(|it| browser.click(it));
    browser.sees("#toast", "Paused schedule '\"><img src=x");
    assert_has(Output::of(s.spawn("schedule show --json", &[name])).ok(), r#""paused":true"#);
    assert!(browser.dialogs.is_empty());
}
