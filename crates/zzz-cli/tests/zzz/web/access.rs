//! Who is let in, and to do what.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use zzz_api::{Effect, Reach, Route};

use super::{Answer, SECTIONS, Web};
use crate::manual::example;
use crate::sandbox::{Sandbox, assert_has, free_port, until};

fn call(web: &Web<'_>, route: Route, arguments: &[&str]) -> Answer {
    let method = route.method().word().to_uppercase();
    web.curl(
        &(route.path_to("1") + if route.path().ends_with("/events") { "?timeout_ms=1" } else { "" }),
        &[&["-X", &method], arguments].concat(),
    )
}

fn cookie(web: &Web<'_>) -> String {
    let welcome = web.curl(&format!("/?token={}", web.token), &[]);
    welcome.head.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap().into()
}

#[test]
fn without_the_token_everything_is_401() {
    let s = Sandbox::new();
    let web = Web::start(&s, "");
    assert!(web.origin.starts_with("http://127.0.0.1:") && web.token.len() == 32);
    let (cookie, near) = (cookie(&web), web.token[1..].to_owned());
    let (cookie_name, cookie_value) = cookie.split_once('=').unwrap();
    let token_as_cookie = format!("{cookie_name}={}", web.token);
    for guess in [&[][..], &["--oauth2-bearer", &near], &["--oauth2-bearer", cookie_value], &["-b", &token_as_cookie]] {
        for path in SECTIONS.iter().chain(&["/assets/live.js", "/live?page=/", "/output?job=1", "/nowhere", "/?token="])
        {
            web.curl(path, guess).is(401, "This page needs a token");
        }
        web.curl("/act/queue/pause?it=default", &[guess, &["-d", ""]].concat()).is(401, "token");
    }
    for &route in Route::ALL {
        call(&web, route, &["-b", &cookie]).is(401, r#"{"error":"unauthorized""#);
    }
    web.curl(&format!("/v1/queues?token={}", web.token), &[]).is(401, "www-authenticate: bearer");
    assert_eq!(s.json("queue default")[0]["paused"], false);

    let (first, _) = (web.token.clone(), web.server.stop(Signal::TERM).ok());
    assert_ne!(Web::start(&s, "").token, first);
}

#[test]
fn the_token_becomes_a_cookie_which_serves_only_its_own_site() {
    let s = Sandbox::new();
    let web = Web::start(&s, "");
    let welcome = |path: &str| web.curl(&format!("{path}token={}", web.token), &[]);
    welcome("/jobs?q=a+b&").is(303, "location: /jobs?q=a+b\r");
    welcome("//elsewhere.example/?").is(303, "location: /elsewhere.example/\r");
    welcome("/?").is(303, "; httponly; samesite=lax\r");

    let cookie = cookie(&web);
    let with = |path: &str, arguments: &[&str]| web.curl(path, &[&["-b", &cookie], arguments].concat());
    with("/", &[]).is(200, "content-security-policy: default-src 'none'; script-src 'self'; style-src 'self';");
    web.ask("/", &["-H", "Host: localhost:9"]).ok();
    web.ask("/", &["-H", "Host: [::1]"]).ok();
    web.ask("/", &["-H", "Host: rebound.example"]).is(403, "--url");
    web.ask("/metrics", &["-H", "Host: 127.0.0.1.rebound.example"]).is(403, "--url");

    let pause = "/act/queue/pause?it=default";
    with(pause, &[]).is(405, "allow: post");
    with(pause, &["-d", ""]).is(403, "Origin");
    for origin in ["null", "http://elsewhere.example", "http://127.0.0.1:1"] {
        with(pause, &["-d", "", "-H", &format!("Origin: {origin}")]).is(403, "another site");
    }
    assert_eq!(s.json("queue default")[0]["paused"], false);
    with(pause, &["-d", "", "-H", &format!("Origin: {}", web.origin)]).is(200, "Paused queue default.");
    assert_eq!(s.json("queue default")[0]["paused"], true);
}

#[test]
fn read_only_changes_nothing_and_no_environment_leaves_the_socket() {
    let s = Sandbox::new();
    s.add("--env SECRET=hunter2", "false");
    s.apply(r#"(service "web" (run "sleep" "600")) (every "nightly" "@daily" (run "true"))"#);
    s.zzz("wait").ok();
    let (web, trace) = (Web::start(&s, "--read-only"), s.zzz("trace").ok());
    for &route in Route::ALL {
        let answer = call(&web, route, &["--oauth2-bearer", &web.token]);
        assert!(route.method() != zzz_api::Method::Get || route.effect() == Effect::Reads);
        assert_eq!(answer.status == 403, route.effect() != Effect::Reads || route.reach() != Reach::Web, "{route:?}");
        assert!(!answer.body.contains("hunter2"), "{route:?}");
    }
    for path in SECTIONS.iter().chain(&["/jobs/1", "/service?name=web", "/schedule?name=nightly"]) {
        let page = web.get(path).ok();
        assert!(page.contains("read-only") && !page.contains("/act/") && !page.contains("checkbox"), "{page}");
    }
    web.post("/act/job/retry", "it=1").is(403, "--read-only");
    assert_eq!(s.zzz("trace").ok(), trace);
}

#[test]
fn a_token_file_is_private_and_is_read_as_people_save_it() {
    let s = Sandbox::new();
    let web = Web::start(&s, "--token-file token");
    assert_eq!(s.path("token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    web.get("/").ok();
    let (token, port) = (web.token.clone(), web.origin.rsplit(':').next().unwrap().to_owned());
    s.zzz(&format!("web --port {port}")).fails(1, "cannot listen on 127.0.0.1");
    assert!(!web.server.stop(Signal::TERM).ok().contains(&token));

    s.write("token", format!("\u{feff} {token}\r\n\r\n"));
    Web { token, ..Web::start(&s, "--token-file token") }.get("/").ok();
    s.write("short", "secret\n");
    s.zzz("web --token-file short").fails(1, "16 to 255 ASCII characters");
    s.zzz("web --url https://example.org/zzz").fails(2, "with no path");
}

#[test]
fn it_works_behind_the_manuals_nginx_and_as_the_manuals_service() {
    const MANUAL: &str = include_str!("../../../../../docs/dashboard.md");
    let (s, ours, outer) = (Sandbox::new(), free_port().to_string(), free_port());
    let url = format!("https://zzz.example.org:{outer}");
    s.apply(
        &example(MANUAL, "lisp", 0)
            .replace("8642", &ours)
            .replace("--token-file", &format!("--url {url} --token-file")),
    );
    let server = example(MANUAL, "nginx", 0).replace("8642", &ours).replace("443", &format!("127.0.0.1:{outer}"));
    let server = server.replace("/etc/ssl/private/", "").replace("/etc/ssl/", "");
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path .;")).concat();
    s.write(
        "nginx.conf",
        format!("daemon off; master_process off; pid pid; events {{}} http {{ {folders} {server} }}"),
    );
    s.shell("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=zzz.example.org -keyout zzz.key -out zzz.pem").ok();
    s.add("--queue timed", "exec nginx -p . -c \"$PWD/nginx.conf\" -e stderr");
    until("nginx", || std::net::TcpStream::connect(("127.0.0.1", outer)).is_ok());

    let curl = format!("curl -sS --cacert zzz.pem --resolve zzz.example.org:{outer}:127.0.0.1 -b jar -c jar");
    let fetch = |rest: &str| s.shell(&format!("{curl} {rest}")).stdout;
    assert_has(fetch(&format!("-iL \"{url}/?token=$(cat token)\"")), "SameSite=Lax; Secure");
    assert_has(fetch(&format!("-H 'Origin: {url}' -d it=default {url}/act/queue/pause")), "Paused queue default");
    assert_has(
        fetch(&format!(
            "-N '{url}/live?page=/queues' >events & until grep -m1 event: events; do sleep 0.01; done; kill $!"
        )),
        "event: page",
    );
    assert_has(fetch(&format!("--oauth2-bearer $(cat token) {url}/v1/queues/default")), r#""paused":true"#);
    assert_eq!(s.zzz("log dashboard").ok(), format!("{url}/\n"));
}
