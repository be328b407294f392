//! A home, a node with its PostgreSQL dump, a bundle, a backup and a mirror, as each release has left them.
//! Today's zzz must give the JSON that the release gave of them, perhaps with more fields, and go on with their work.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{is_pinning, pins};
use crate::database::{self, Server};
use crate::sandbox::{Sandbox, assert_has, until};
use crate::site::{Site, reply};

/// Each is stored and opened at these times, so that nothing in it expires or falls due.
const STORED_AT: &str = "2027-01-01T10:00:00Z";
const OPENED_AT: &str = "2027-01-01T12:00:00Z";

pub const QUESTIONS: [&str; 12] = [
    "show 1-9999",
    "why 1-9999",
    "log 1-9999",
    "trace 1-9999",
    "stats --by name",
    "queue",
    "schedule ls",
    "tree",
    "hooks",
    "mailq",
    "name ls",
    "model ls",
];
/// These are for people, or follow the time, the zone or the daemon. Only their presence is held to.
const FLEETING: [&str; 12] = [
    "oldest_wait_seconds",
    "daily_jobs",
    "meaning",
    "why",
    "detail",
    "dir",
    "pid",
    "since",
    "starts",
    "restarts",
    "last",
    "left_seconds",
];

fn releases() -> Vec<PathBuf> {
    let releases: Vec<_> =
        fs::read_dir(pins()).unwrap().map(|it| it.unwrap().path()).filter(|it| it.is_dir()).collect();
    assert!(!releases.is_empty());
    releases
}

/// With a relay that is never there.
pub fn sandbox(time: &str, server: Option<&Server>) -> Sandbox {
    let s = Sandbox::lone();
    let mail =
        r#"(mail :relay "smtp://127.0.0.1:1" :domain "example.org" :from "zzz@example.org" :me "me@example.org")"#;
    s.write(crate::sandbox::CONFIG, format!("{mail} (retention :compress-after \"1h\")"));
    server.iter().for_each(|it| s.configure(&format!("(ledger {:?} :node \"only\")", database::url(it.port))));
    s.set_clock(time);
    s
}

fn answers(s: &Sandbox) -> Value {
    s.zzz("daemon start").ok();
    until("its services", || s.zzz("service status steady pair").code == 0);
    QUESTIONS.into_iter().map(|question| (question, s.json(question))).collect()
}

/// Says where `today` lacks or contradicts something that is `pinned`.
fn difference(pinned: &Value, today: &Value) -> Option<String> {
    match (pinned, today) {
        (Value::Object(pinned), Value::Object(today)) => {
            pinned.iter().find_map(|(name, pinned)| match today.get(name) {
                None => Some(format!("/{name} has gone")),
                Some(_) if FLEETING.contains(&name.as_str()) => None,
                Some(today) => Some(format!("/{name}{}", difference(pinned, today)?)),
            })
        }
        (Value::Array(pinned), Value::Array(today)) if pinned.len() == today.len() => {
            (0..pinned.len()).find_map(|at| Some(format!("/{at}{}", difference(&pinned[at], &today[at])?)))
        }
        _ => (pinned != today).then(|| format!(" was {pinned:.300}, and is {today:.300}")),
    }
}

/// For this version, unless it has been stored already.
fn store(name: &str, server: Option<&Server>) {
    let release = pins().join(env!("CARGO_PKG_VERSION"));
    let [archive, json, dump] = ["tar.gz", "json", "sql.gz"].map(|kind| release.join(format!("{name}.{kind}")));
    if !is_pinning() || archive.exists() {
        return;
    }
    fs::create_dir_all(&release).unwrap();
    let s = sandbox(STORED_AT, server);
    s.write("fill.sh", include_str!("fill.sh"));
    // By a copy, so that no job's environment tells where this checkout is.
    s.shell("cp $Z zzz && Z=$PWD/zzz bash fill.sh").ok();
    s.set_clock(OPENED_AT);
    s.zzz("daemon restart").ok();
    until("a log to be compressed", || s.path("home/jobs/0/1/output.log.gz").exists());
    fs::write(json, format!("{:#}\n", answers(&s))).unwrap();
    s.zzz("daemon stop --all").ok();
    s.shell(&format!("tar -czf {archive:?} --owner 0 --group 0 --numeric-owner home backups jobs.bundle")).ok();
    if let Some(server) = server {
        server.shell("pg_dump zzz | gzip -n >dump");
        fs::copy(server.folder.path().join("dump"), dump).unwrap();
    }
}

fn unpack(release: &Path, name: &str, server: Option<&Server>) -> Sandbox {
    let s = sandbox(OPENED_AT, server);
    s.shell(&format!("tar -xzf {:?} --no-same-owner", release.join(format!("{name}.tar.gz")))).ok();
    s
}

fn assert_opens_whole(release: &Path, name: &str, server: Option<&Server>) {
    let s = unpack(release, name, server);
    let pinned = serde_json::from_slice(&fs::read(release.join(format!("{name}.json"))).unwrap()).unwrap();
    assert_eq!(difference(&pinned, &answers(&s)), None, "in {}", release.display());
    s.zzz("doctor").ok();

    s.shell("$Z retry half script && $Z resume --queue parked && $Z wait half script dependant merged").ok();
    let logs = ["half", "script", "merged"].map(|job| s.zzz(&format!("log {job} --stdout")).ok());
    assert_eq!(logs, ["first\ncargo\n", "attempt 1\nsaved 1\nattempt 1\nsaved 1\nsaved 2\n", "one\ntwo\n"]);
    s.zzz("rollback undoable").ok();
    assert_eq!(s.zzz("log undoable/rollback").ok(), "undone\n");
    assert_eq!(s.zzz("add --key once -- false").ok(), "1\n");
    assert_eq!(
        s.shell("echo '(use \"zzz://self/greet\" \"you\")' | $Z submit - --follow | tail -1").ok(),
        "hello you\n"
    );
    s.zzz("schedule run yearly").ok();
    until("its hook to hear of that", || s.zzz("log audit").stdout.contains("yearly"));
}

fn assert_bundle_and_backup_open_whole(release: &Path) {
    let s = unpack(release, "home", None);
    s.shell("rm -rf home; $Z bundle open jobs.bundle --accept-untrusted && $Z wait 1").ok();
    assert_eq!(s.zzz("log 1 --stdout").ok(), "first\ncargo\n");
    assert_has(s.zzz("name ls").ok(), "greet");

    s.shell("$Z backup verify backups && $Z backup restore backups --into restored").ok();
    assert_eq!(s.read("restored/cargo"), "cargo\n");
    s.zzz("backup --from restored --to backups --series pinned --keep 2").ok();
    assert_eq!(s.json("backup ls backups").len(), 2);
}

#[test]
fn a_home_a_bundle_and_a_backup_open_whole() {
    store("home", None);
    for release in releases() {
        assert_opens_whole(&release, "home", None);
        assert_bundle_and_backup_open_whole(&release);
    }
}

#[test]
fn a_dump_and_its_node_open_whole() {
    is_pinning().then(|| store("node", Some(&Server::default())));
    for release in releases() {
        let server = Server::default();
        fs::copy(release.join("node.sql.gz"), server.folder.path().join("dump")).unwrap();
        server.shell("zcat dump | psql -Xq -v ON_ERROR_STOP=1 zzz");
        assert_opens_whole(&release, "node", Some(&server));
    }
}

#[test]
fn a_mirror_is_brought_up_to_date_without_fetching_it_again() {
    let site = Site::serve(|request| match &*request.path {
        _ if request.headers.contains_key("if-none-match") => reply(304, "", ""),
        "/" => reply(200, "ETag: \"1\"\nContent-Type: text/html", "<a href=/moved></a><a href=/gone></a>"),
        "/moved" => reply(301, "Location: /cargo", ""),
        "/cargo" => reply(200, "ETag: \"2\"", "cargo"),
        _ => reply(404, "", ""),
    });
    // By a proxy, so that the site has the same address in every run.
    let mirror = format!("ALL_PROXY={} NO_PROXY= $Z mirror-site http://127.0.0.1:1/ --to mirror", site.url);
    let archive = pins().join(env!("CARGO_PKG_VERSION")).join("mirror.tar.gz");
    if is_pinning() && !archive.exists() {
        fs::create_dir_all(archive.parent().unwrap()).unwrap();
        Sandbox::lone()
            .shell(&format!("{mirror} && tar -czf {archive:?} --owner 0 --group 0 --numeric-owner mirror"))
            .ok();
    }
    for release in releases() {
        let s = unpack(&release, "mirror", None);
        s.shell(&format!("cp -r mirror before && {mirror} && diff -r -x .zzz before mirror")).ok();
        for (path, tag) in [("/", "\"1\""), ("/cargo", "\"2\"")] {
            let last = site.requests(path).into_iter().rfind(|it| it.path == path).unwrap();
            assert_eq!(last.headers["if-none-match"], tag);
        }
    }
}

#[test]
fn a_field_may_be_added_but_not_changed_or_taken_away() {
    let pinned = serde_json::json!([{"id": 1, "why": "words"}]);
    let differs = |today| difference(&pinned, &serde_json::from_str(today).unwrap()).is_some();
    assert!(!differs(r#"[{"id": 1, "why": "other words", "new": 2}]"#));
    assert!([r#"[{"id": "1", "why": ""}]"#, r#"[{"id": 1}]"#, "[]"].into_iter().all(differs));
}
