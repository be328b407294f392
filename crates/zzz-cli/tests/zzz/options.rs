//! What scripts rely on in JSON: options that can be sent back, and words that are in the manual.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use zzz_core::language::options::OPTIONS;

use crate::sandbox::{Sandbox, assert_has};

/// Adds a job through the API, and gives it as it is shown.
fn post(s: &Sandbox, job: &Value) -> Value {
    s.write("body", json!({ "jobs": [job], "directory": s.root.path() }).to_string());
    let answer = s.shell("curl -sS --fail-with-body --unix-socket home/socket localhost/v1/jobs -d @body").ok();
    s.job(serde_json::from_str::<Value>(&answer).unwrap()["ids"][0].as_u64().unwrap())
}

#[test]
fn every_option_is_shown_as_it_is_added() {
    let s = Sandbox::new();
    s.shell("$Z queue q --slots 0 --resource A=0,1 --resource B=0,1 && touch file && chmod +x file").ok();
    let user = rustix::process::getuid().as_raw().to_string();
    let mut options = json!({
        "at": "2099-01-01T00:00:00Z", "after_any_end": true, "merge": "m", "needs": [1, "A=2"], "require": ["big"],
        "env_file": ["/a", "/b"], "user": user, "umask": "027", "nice": 3, "io_class": "idle", "max_output": "1M",
        "timeout": "1h", "keep_alive": "30s", "max_silence": ["5m", "note"], "max_memory": "60M", "max_cpu": "150%",
        "health": { "probe": { "sh": "true" }, "interval": "5s", "misses": 2, "action": "stop" },
        "stop_signal": "INT", "stop_first": "main", "grace": "infinity", "leftovers": "wait", "ok_exit": [3, 4],
        "retry": 3, "backoff": ["1s", 1.5, "5m"], "retry_on": [1, "timeout"], "retry_progress": true,
        "give_up_after": "2h", "on_interrupt": "stop", "rollback_on": "manual",
        "on_failure": { "par": [{ "argv": ["a", "1"] }, { "sh": "b", "retry": 1 }], "limit": 1 },
        "on_success": { "sh": "c", "on_failure": { "sh": "d" } }, "rollback": { "argv": ["e"] },
        "mail_to": "a@x.test", "mail_from": "b@x.test", "mail_when": "failure",
    });
    let with = |options: &Value, more: Value| {
        let fields = [options, &more, &json!({ "queue": "q" })].map(|it| it.as_object().unwrap().clone());
        post(&s, &Value::Object(fields.into_iter().flatten().collect()))
    };
    let job = with(&options, json!({ "sh": "x", "attach": ["file"], "labels": ["l"] }));
    options["attach"] = json!([{ "file": "file", "hash": job["options"]["attach"][0]["hash"], "executable": true }]);
    assert_eq!((&job["options"], &job["labels"]), (&options, &json!(["l"])));
    assert_eq!(with(&options, json!({ "sh": "y" }))["options"], options);
    let left_out = OPTIONS.iter().map(|it| it.name).filter(|name| options.get(name.replace('-', "_")).is_none());
    assert_eq!(Vec::from_iter(left_out), ["name", "queue", "priority", "label", "after", "key", "cwd", "env", "stdin"]);
    assert_has(s.zzz("show 1").ok(), "on-failure     par of 2 steps");

    for written in [
        r#":needs 2 :health (port 80 :timeout "1s") :on-failure mail-me :env (("K" "secret")) :stdin "secret""#,
        r#":on-failure (http "http://127.0.0.1:9/" :header "K: secret" :body "secret" :keep-alive #f)"#,
        r#":on-success (backup (from "/a" "/b") (to "/c") :keep 2) :rollback (run "sh" (file "file"))"#,
        r#":on-failure #1=(sh "a" :env (("K" "secret")) :on-failure #1#) :health (sh "b" :stdin "secret")"#,
    ] {
        let shown = s.job(s.submit(&format!(r#"(sh "x" :queue "q" {written})"#)))["options"].clone();
        assert!(!shown.to_string().contains("secret"), "{shown}");
        assert_eq!(with(&shown, json!({ "sh": "x" }))["options"], shown);
    }
}

#[test]
fn an_attempt_names_the_check_that_has_halted_it() {
    let s = Sandbox::new();
    s.run("--max-silence 50ms", "sleep 600").fails(143, "no output");
    s.run("", "false").fails(1, "");
    assert_eq!([1, 2].map(|id| s.job(id)["history"][0]["check"].clone()), [json!("max-silence"), Value::Null]);
}

fn note_kinds(path: &Path, kinds: &mut BTreeSet<String>) {
    if let Ok(entries) = path.read_dir() {
        return entries.for_each(|entry| note_kinds(&entry.unwrap().path(), kinds));
    }
    let own = [("zzz-core/src/trace.rs", "Self::new("), ("zzz-service/src/notes.rs", "=> (")];
    let leads = own.into_iter().filter(|(file, _)| path.ends_with(file)).map(|(_, lead)| lead).chain(["Note::new("]);
    let source = std::fs::read_to_string(path).unwrap();
    let kind = |rest: &str| Some(rest.trim_start().strip_prefix('"')?.split('"').next()?.to_owned());
    kinds.extend(leads.flat_map(|lead| source.split(lead).skip(1)).filter_map(kind));
}

#[test]
fn the_manual_lists_the_traces_events_and_decisions() {
    let (crates, mut kinds) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), BTreeSet::new());
    for name in ["core", "daemon", "service", "store"] {
        note_kinds(&crates.join(format!("zzz-{name}/src")), &mut kinds);
    }
    let listed = include_str!("../../../../docs/trace.md");
    assert!(kinds.len() > 100);
    kinds.retain(|kind| !listed.contains(&format!("`{kind}`")));
    assert_eq!(kinds, BTreeSet::new());
}
