//! The API, as other programs use it.

use serde_json::{Value, json};

use super::Web;
use crate::manual::example;
use crate::sandbox::{GATE, Sandbox, assert_has, until};

const MANUAL: &str = include_str!("../../../../../docs/api.md");

/// Each as its id, and its data.
fn events(stream: &str) -> Vec<(String, Value)> {
    let field = |event: &str, name: &str| event.lines().find_map(|line| line.strip_prefix(name)).map(String::from);
    let read = |event| Some((field(event, "id: ")?, serde_json::from_str(&field(event, "data: ")?).unwrap()));
    stream.split("\n\n").filter_map(read).collect()
}

#[test]
fn the_manuals_examples_run() {
    let s = Sandbox::new();
    let web = Web::start(&s, "");
    for _ in 0..2 {
        assert_eq!(s.shell(example(MANUAL, "sh", 0)).ok(), "1\nhello\n");
    }
    s.write("example.py", example(MANUAL, "python", 0));
    let said = s.shell(&format!("ZZZ_URL={} ZZZ_TOKEN={} python3 example.py", web.origin, web.token)).ok();
    assert_eq!(said, "trained\n1 ['/bin/sh', '-c', 'echo hello']\n2 ['echo', 'trained']\n");
}

#[test]
fn a_key_holds_through_zzz_web_and_every_error_has_one_shape() {
    let s = Sandbox::new();
    let web = Web::start(&s, "");
    let add = || {
        web.ask("/v1/jobs", &["-H", "Idempotency-Key: once", "-d", r#"{"jobs": [{"argv": ["true"], "retry": 2.0}]}"#])
    };
    assert_eq!([add().json()["ids"].take(), add().json()["ids"].take()], [json!([1]), json!([1])]);
    for (answer, status, kind) in [
        (web.post("/v1/jobs", "{"), 400, "invalid"),
        (web.post("/v1/jobs/cancel", "[]"), 400, "invalid"),
        (web.post("/v1/jobs/list", json!({ "after": u64::MAX })), 400, "invalid"),
        (web.get("/v1/jobs/1/source"), 403, "forbidden"),
        (web.get("/v1/jobs/9"), 404, "not-found"),
        (web.get("/v1/nothing"), 404, "not-found"),
        (web.get("/v1/jobs/cancel"), 405, "wrong-method"),
        (web.ask("/v1/queues/default", &["-X", "DELETE"]), 409, "refused"),
    ] {
        let fault: Value = serde_json::from_str(&answer.body).unwrap();
        assert!(answer.status == status && fault["error"] == kind && fault["message"].is_string(), "{answer:?}");
    }
    // It is refused for its path, while its body is still on its way.
    s.write("body", " ".repeat(900_000));
    let post = format!("curl -s --oauth2-bearer {} --data-binary @body {}/v1/nodes/0/drain", web.token, web.origin);
    let answers = s.shell(&format!("for _ in $(seq 20); do {post}; done")).stdout;
    assert!(answers.contains("invalid") && !answers.contains("unanswered"), "{answers}");
    let on_socket = s.shell("curl -sf --unix-socket $ZZZ_HOME/socket localhost/v1/openapi.json").ok();
    assert!(on_socket.contains("/v1/jobs/{job}/source") && !web.get("/v1/openapi.json").ok().contains("/source"));
}

#[test]
fn streams_go_on_from_where_they_were_cut() {
    let s = Sandbox::new();
    s.add("", &format!(r"echo one; {GATE}; printf 'two\377' >&2"));
    let web = Web::start(&s, "");
    let follow =
        |path: &str, file: &str| format!("curl -sN --oauth2-bearer {} {}{path} >{file}", web.token, web.origin);
    s.add("--queue timed", &follow("/v1/trace/events?after=0", "trace"));
    s.add("--queue timed", &follow("/v1/jobs/1/log/events", "log"));
    until("the first line", || s.read("log").contains(r#""text":"one\n""#));
    s.open_gate();
    s.zzz("wait 3").ok();
    let pieces = events(&s.read("log"));
    assert_eq!((&pieces[1].1["stream"], &pieces[1].1["text"]), (&json!("stderr"), &json!({ "base64": "dHdv/w==" })));
    assert_has(s.read("log"), "event: end\n");
    assert_eq!(
        events(&web.ask("/v1/jobs/1/log/events", &["-H", &format!("Last-Event-ID: {}", pieces[0].0)]).ok()),
        pieces[1..]
    );

    until("the whole trace", || {
        s.read("trace").ends_with("\n\n") && events(&s.read("trace")).into_iter().map(|it| it.1).eq(s.json("trace"))
    });
    let resumed = web.ask("/v1/trace/events?timeout_ms=1", &["-H", "Last-Event-ID: 2"]).ok();
    assert_eq!(events(&resumed), events(&s.read("trace"))[2..]);
    s.zzz("daemon stop").ok();
    until("its last word", || s.read("trace").contains("event: fault\ndata: {\"error\":\"stopping\""));
}

#[test]
fn pages_of_output_and_of_a_search_add_up_to_the_whole() {
    let s = Sandbox::new();
    let whole = s.run("", "seq 400000").ok();
    s.shell("$Z pause --queue default; seq -f 'echo x%g' 300 | $Z add --lines -").ok();
    let web = Web::start(&s, "");
    let (mut text, mut page) = (String::new(), json!({ "next": 0 }));
    while page["ended"] != true {
        page = web.get(&format!("/v1/jobs/1/log?after={}", page["next"])).json();
        text.extend(page["pieces"].as_array().unwrap().iter().map(|piece| piece["text"].as_str().unwrap()));
    }
    assert!(text == whole);

    for newest_first in [false, true] {
        let (mut found, mut after) = (Vec::new(), Some(Value::Null));
        while let Some(last) = after {
            let list = json!({ "search": "X2", "scan": 70, "limit": 30, "after": last, "newest_first": newest_first });
            let page = web.post("/v1/jobs/list", list).json();
            assert!(page["scanned"].as_u64().unwrap() <= 70);
            found.extend(page["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_u64().unwrap() - 1));
            after = Some(page["next"].clone()).filter(|next| !next.is_null());
        }
        let mut expected: Vec<_> = (1..=300).filter(|number: &u64| number.to_string().starts_with('2')).collect();
        expected.sort_by_key(|&number| if newest_first { !number } else { number });
        assert_eq!(found, expected);
    }
}

#[test]
fn long_text_in_any_script_comes_as_text() {
    let s = Sandbox::new();
    let whole = s.run("", "yes € | head -500000 | tr -d '\\n'").ok();
    let web = Web::start(&s, "");
    let text = |query: &str| {
        let pieces = events(&web.get(&format!("/v1/jobs/1/log/events{query}")).ok());
        pieces.iter().map(|(_, piece)| piece["text"].as_str().unwrap()).collect::<String>()
    };
    assert!(text("") == whole);
    assert_eq!(text("?last_bytes=10"), "€€€");
}

#[test]
fn a_slip_in_a_request_is_named_and_does_no_harm() {
    let s = Sandbox::new();
    s.zzz("pause --queue default").ok();
    let web = Web::start(&s, "");
    let keyed =
        |path: &str, body: Value| web.ask(path, &["-H", "Idempotency-Key: same", "-d", &body.to_string()]).json();
    let job = json!({ "http": { "url": "http://127.0.0.1:1/" }, "queue": "default", "retry": null, "sh": null, "limit": null });
    keyed("/v1/jobs", json!({ "jobs": [job] }));
    assert_ne!(s.job(1)["options"]["retry"], json!(false));
    web.post("/v1/jobs/cancel?dry_run=true", json!({ "jobs": [1] })).is(400, "takes no query");
    keyed("/v1/jobs/pause", json!({ "jobs": [1] }));
    web.post("/v1/jobs", json!({ "jobs": [{ "sh": "a" }, { "sh": "b", "timeout": "x" }] })).is(400, "jobs[1]: timeout");
    web.post("/v1/jobs", json!({ "jobs": [{ "sh": "a", "tymeout": null }] })).is(400, "tymeout");
    web.post("/v1/jobs", json!({ "source": "(run)", "dry_run": true })).is(400, "source:1");
    web.post("/v1/jobs", json!({ "source": "(run \"true\")", "dry_run": true })).ok();
    web.post("/v1/jobs/wait", json!({ "resume": { "jobs": { "queue": "default" }, "removals": 0 } }))
        .is(400, "as it came");
    assert_eq!(s.states(), "paused");
}
