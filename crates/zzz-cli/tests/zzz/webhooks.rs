//! `http`, and what all routines share.

use std::time::{Duration, Instant};

use crate::sandbox::{Sandbox, assert_has};
use crate::site::{Site, reply};

#[test]
fn what_is_worth_retrying_is_retried_under_one_key() {
    let s = Sandbox::new();
    let site = Site::serve(|request| match (&*request.path, request.earlier) {
        ("/hook", 0) => Vec::new(),
        ("/hook", 1) => reply(503, "", "busy"),
        ("/hook", 2) => reply(429, "Retry-After: 2", ""),
        ("/hook", _) => reply(307, "Location: /moved", ""),
        ("/moved", _) => reply(201, "", "made"),
        ("/away", _) => reply(302, "Location: http://127.0.0.1:9/", ""),
        _ => reply(404, "", ""),
    });
    s.write("headers", "\u{feff}# the token\rAuthorization: Bearer sesame\r\n\r\n");
    let began = Instant::now();
    let id = s.submit(&format!(
        r#"(http (url "{}/hook") :body "{{\"a\": 1}}" :header-file "headers" :header "X-A: café" :backoff 0)"#,
        site.url
    ));
    s.zzz("wait 1").ok();
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_has(s.why(id), &format!("attempt 4 exited with status 0 ({} answered 201 Created)", site.host));
    assert_has(s.zzz("log 1").ok(), "made\n");
    let requests = site.requests("/");
    let alike =
        |request: &crate::site::Request| (request.method.clone(), request.body.clone(), request.headers.clone());
    assert!(requests.len() == 5 && requests.iter().all(|request| alike(request) == alike(&requests[0])));
    let sent = ["content-type", "authorization", "x-a"].map(|name| &*requests[0].headers[name]);
    assert_eq!(
        (&*requests[0].method, &*requests[0].body, sent),
        ("POST", r#"{"a": 1}"#, ["application/json", "Bearer sesame", "café"])
    );
    s.shell("grep -rqa sesame home").fails(1, "");

    s.zzz(&format!("http {}/ping", site.url)).fails(1, "answered 404 Not Found");
    let [ping] = &site.requests("/ping")[..] else { panic!("a 404 was retried") };
    assert!(ping.method == "GET" && ping.headers["idempotency-key"] != requests[0].headers["idempotency-key"]);
    s.zzz(&format!("http {}/away", site.url)).fails(1, "leads elsewhere");
    // From a job that holds the usual queue's only slot, and as a hook.
    s.apply(&format!(r#"(hook "tell" (http "{}/moved") :on ended :label "told")"#, site.url));
    s.run("--label told", &format!("$ZZZ http --method put {}/moved", site.url)).ok();
    s.zzz("wait").ok();
    let told = site.requests("/moved");
    assert!(told[1].method == "PUT" && told[2].body.contains(r#""labels":["told"]"#), "{told:?}");
}

#[test]
fn a_routines_defaults_give_way_to_the_usual_options() {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    s.submit(
        r#"(define (site url) (mirror-site (url url) :retry 1 :keep-alive #f)) (site "http://127.0.0.1:9/" :depth 2)"#,
    );
    s.shell(r#"curl -sf --unix-socket home/socket localhost/v1/jobs -d '{"jobs": [{"backup": {"from": "/a", "to": "h:b", "keep_daily": 7}}]}'"#).ok();
    s.shell("$Z daemon restart; $Z edit 1 --timeout 5").ok();
    let (job, options) = (s.job(1), s.job(1)["options"].clone());
    assert_eq!(job["argv"].to_string(), r#"["zzz","mirror-site","http://127.0.0.1:9/","--depth","2"]"#);
    assert_eq!(
        [&options["retry"], &options["retry_progress"], &options["keep_alive"]].map(ToString::to_string),
        ["1", "true", "false"]
    );
    assert_has(s.zzz("ls").ok(), "zzz backup --from /a --to h:./b --keep-daily 7");
}

#[test]
fn a_routines_options_are_not_among_its_arguments() {
    let s = Sandbox::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    s.zzz(&format!("http -d http://{}/sesame --header A:sesame", silent.local_addr().unwrap())).ok();
    let pid = crate::sandbox::eventually("its process", || s.job(1)["pid"].as_u64());
    assert!(std::fs::read(format!("/proc/{pid}/cmdline")).unwrap().ends_with(b"zzz\0routine\0http\0"));
}

#[test]
fn a_detached_routine_gives_its_id_as_json() {
    let s = Sandbox::new();
    assert_eq!(s.json("mail-me -d"), [serde_json::json!({ "id": 1 })]);
    s.zzz("mail-me --json").fails(2, "--detach");
    assert_has(s.zzz("mail-me --help").ok(), "--recovered");
}
