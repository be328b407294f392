//! `mirror-site`, on a real site behind nginx and on sites that misbehave.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::relay::Relay;
use crate::sandbox::{Sandbox, Up, assert_has, free_port, seed, until};
use crate::site::{Site, html, reply};

const DOCS: &str = "/usr/share/doc/sqlite3";

fn files(s: &Sandbox, folder: &str) -> String {
    let found =
        s.shell(&format!("cd {folder} && find . -path ./.zzz -prune -o -type f -printf '%P\\n' | LC_ALL=C sort")).ok();
    found.trim_end().replace('\n', " ")
}

/// It is a sandbox's of its own, so that it outlives the kills in another.
fn nginx(root: &str, more: &str) -> (Sandbox, Up, String) {
    let (s, port) = (Sandbox::new(), free_port());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path spool;")).concat();
    s.write(
        "nginx.conf",
        format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ {temporary} include /etc/nginx/mime.types;
         log_format plain '$status $body_bytes_sent $request_uri'; access_log access.log plain;
         server {{ listen 127.0.0.1:{port}; root {root}; {more} }} }}"
    ),
    );
    let process = Up::start(&s, "exec nginx -p . -e stderr -c nginx.conf");
    until("nginx", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    (s, process, format!("127.0.0.1:{port}"))
}

#[test]
fn a_real_site_is_mirrored_through_kills_and_then_costs_no_bodies() {
    let (s, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed()));
    let (server, _nginx, host) = nginx(DOCS, "");
    s.shell(&format!("wget -q --mirror -p -nH -P by-wget http://{host}/; [ $? = 8 ]")).ok();
    server.write("access.log", "");

    s.submit(&format!(r#"(mirror-site (url "http://{host}/") :backoff 0)"#));
    let (mut kills, journal) = (0, s.path(&format!("{host}/.zzz/journal")));
    let length = || std::fs::metadata(&journal).map_or(0, |file| file.len());
    while s.job(1)["state"] != "succeeded" {
        let goal = length() + random.u64(1..100_000);
        until("some headway", || length() >= goal || s.job(1)["state"] == "succeeded");
        s.kill_everything();
        kills += 1;
    }
    println!("{kills} kills");
    assert!(kills > 5);
    let names = |folder| files(&s, folder).split(' ').map(String::from).collect::<BTreeSet<_>>();
    let (ours, theirs) = (names(&host), names("by-wget"));
    let is_ours = |name: &&String| ["", ".html", ".css"].iter().any(|ending| ours.contains(&format!("{name}{ending}")));
    assert_eq!((theirs.len() > 500, theirs.iter().find(|name| !is_ours(name))), (true, None));
    for name in ours.iter().filter(|name| !name.ends_with(".html") && !name.ends_with(".css") && !name.contains('?')) {
        assert!(
            std::fs::read(s.path(&host).join(name)).unwrap() == std::fs::read(format!("{DOCS}/{name}")).unwrap(),
            "{name}"
        );
    }
    let bodies = server.read("access.log").lines().filter(|line| line.starts_with("200")).count();
    assert!(bodies <= ours.len() + 1 + 16 * kills, "{bodies}");

    server.write("access.log", "");
    let before = s.shell(&format!("find {host} -path '*/.zzz' -prune -o -type f -printf '%i\\n'")).ok();
    s.zzz("rm 1").ok();
    assert_has(s.zzz(&format!("mirror-site http://{host}/")).ok(), "broken link: ");
    let log = server.read("access.log");
    assert!(log.lines().count() > 500 && log.lines().all(|line| line.split(' ').nth(1) == Some("0")), "{log}");
    assert_eq!(s.shell(&format!("find {host} -path '*/.zzz' -prune -o -type f -printf '%i\\n'")).ok(), before);
}

#[test]
fn the_line_finishes_a_slow_site_five_seconds_at_a_time_and_mails_once_for_a_dead_one() {
    let s = Sandbox::new();
    let relay = Relay::plain(&s);
    let site = Site::serve(|request| {
        std::thread::sleep(Duration::from_millis(500));
        let next = request.path[1..].trim_end_matches(".html").parse().map_or(1, |number: u32| number + 1);
        html(if next < 24 { format!("<a href=/{next}.html>") } else { "the end".into() })
    });
    let dead = format!("127.0.0.1:{}", free_port());
    s.zzz("queue default --slots 2").ok();
    for url in [&site.url, &format!("http://{dead}")] {
        s.submit(&format!(r#"(mirror-site (url "{url}/") :timeout 5 :on-failure mail-me)"#));
    }
    s.zzz("wait 1").ok();
    assert!(s.job(1)["attempts"].as_u64() >= Some(3) && s.job(1)["history"][0]["outcome"] == "timed-out");
    assert_eq!(
        (s.read(&format!("{}/22.html", site.host)), s.read(&format!("{}/23.html", site.host))),
        ("<a href=23.html>".into(), "the end".into())
    );
    let [mail] = relay.exactly();
    assert_has(mail.decoded(&s), &format!("cannot reach {dead}"));
    assert_eq!(s.states(), "succeeded failed succeeded");
}

#[test]
fn a_large_download_resumes_by_range_and_has_no_name_until_it_is_whole() {
    let s = Sandbox::new();
    s.shell("mkdir www; head -c 6M /dev/urandom >www/big; echo '<a href=big>' >www/index.html; chmod 755 .").ok();
    let (server, _nginx, host) = nginx(s.path("www").to_str().unwrap(), "limit_rate 1m;");
    s.zzz(&format!("mirror-site -d http://{host}/ --to copy --timeout 5 --retry 2 --backoff 0")).ok();
    until("a second attempt", || s.job(1)["attempts"].as_u64() >= Some(2));
    assert!(!files(&s, "copy").contains("big"));
    s.shell("$Z wait 1 && cmp www/big copy/big").ok();
    assert_eq!(
        server.read("access.log").lines().filter(|line| line.starts_with("200") && line.ends_with("/big")).count(),
        1
    );

    // Half of one version is never joined to half of another.
    s.shell("head -c 3M /dev/urandom >www/big; touch -d yesterday www/big").ok();
    s.zzz(&format!("mirror-site http://{host}/ --to copy --timeout 1 --retry 0 --give-up-after 1ms"))
        .fails(1, "timeout");
    s.shell(&format!(
        "head -c 3M /dev/urandom >www/big; $Z mirror-site http://{host}/ --to copy && cmp www/big copy/big"
    ))
    .ok();
}

#[test]
fn no_address_leads_out_of_the_folder_or_to_another_host() {
    let s = Sandbox::new();
    let other = Site::serve(|_| html("<a href=/deeper>"));
    let elsewhere = other.url.clone();
    let long = "n".repeat(300);
    let site = Site::serve(move |request| {
        match &*request.path {
        "/robots.txt" => reply(302, &format!("Location: {elsewhere}/robots.txt"), ""),
        "/docs" => reply(301, "Location: /docs/", ""),
        "/docs/" => html(format!(
            "<a href='%2e%2e/%2e%2e/up'><a href='..%2f..%2f..%2fup'><img src='/.zzz/journal'><img src=/link/x><a href=/outside>
             <a href=away><a href={elsewhere}/page><img src={elsewhere}/image><a href=file><a href=file/in><a href='a%00b%0A'>
             <a href=local><a href={long}><a href=loop><img src='//user@{}/docs/u'>", request.headers["host"]
        )),
        "/docs/away" => reply(302, &format!("Location: {elsewhere}/"), ""),
        "/docs/local" => reply(302, "Location: file:///etc/passwd", ""),
        "/docs/loop" => reply(302, "Location: loop", ""),
        _ => reply(200, "", "content"),
    }
    });
    s.shell("mkdir -p a/mirror a/private; ln -s ../private a/mirror/link").ok();
    s.zzz(&format!("mirror-site {}/docs --to a/mirror --concurrency 1", site.url)).ok();
    let names = files(&s, "a/mirror");
    let names = names.split(' ').map(|name| &name[..name.len().min(24)]).collect::<Vec<_>>().join(" ");
    assert_eq!(
        names,
        "%2Ezzz/journal docs/..%2F..%2F..%2Fup docs/a%00b%0A docs/file docs/file.d/in docs/index.html docs/nnnnnnnnnnnnnnnnnnn link.d/x"
    );
    assert_eq!(
        (files(&s, "a/private"), other.requests("/").len(), site.requests("/outside").len()),
        (String::new(), 0, 0)
    );
    assert_has(s.read("a/mirror/docs/index.html"), &format!("<a href={}/outside>", site.url));

    s.zzz(&format!("mirror-site {}/docs/ --to a/mirror --hosts {}", site.url, other.host)).ok();
    assert_eq!(
        other.requests("/").iter().map(|it| &*it.path).collect::<BTreeSet<_>>(),
        ["/image", "/robots.txt"].into()
    );
    assert_has(
        s.read("a/mirror/docs/index.html"),
        &format!("<img src=../_hosts/{}/image.html>", other.host.replace(':', "%3A")),
    );
    s.zzz(&format!("mirror-site {}/docs/away", site.url)).fails(1, "name its host in `:hosts`");
}

#[test]
fn it_is_polite_and_keeps_to_its_limits() {
    let s = Sandbox::new();
    let [at_once, most] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let (counter, peak, asked) = (Arc::clone(&at_once), Arc::clone(&most), std::sync::OnceLock::new());
    let site = Site::serve(move |request| {
        peak.fetch_max(counter.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(10));
        counter.fetch_sub(1, SeqCst);
        match &*request.path {
            "/robots.txt" => reply(200, "", "User-agent: *\nDisallow: /private"),
            "/" => html(
                "<a href=private><a href=gone><a href=sick><a href=slow><link rel=stylesheet href=s?v=1><a href=t/0><a href=t/1>",
            ),
            "/s?v=1" => reply(200, "Content-Type: text/css", "a { b: url(/big) }"),
            "/big" => reply(200, "", [0; 100_000]),
            "/slow" if asked.get_or_init(Instant::now).elapsed() < Duration::from_secs(2) => {
                reply(429, "Retry-After: 2", "")
            }
            "/sick" => reply(500, "", ""),
            "/gone" => reply(404, "", ""),
            path => html(if path.len() < 8 { format!("<a href={path}0><a href={path}1>") } else { String::new() }),
        }
    });
    let said = s.zzz(&format!("mirror-site {} --to all --concurrency 3", site.url)).ok();
    assert_has(&said, &format!("broken link: {0}/gone (404 Not Found), on {0}/\n", site.url));
    assert_has(&said, "; 2 broken links; 1 left out for robots.txt");
    let times_asked = |path| site.requests(path).iter().filter(|request| request.path == path).count();
    assert_eq!((times_asked("/private"), times_asked("/slow"), most.load(SeqCst) <= 3), (0, 2, true));
    assert_eq!(s.read("all/s?v=1.css"), "a { b: url(big) }");
    assert_has(s.read("all/index.html"), "href=s%3Fv%3D1.css><a href=t/0.html>");

    for (folder, options, names) in [
        ("deep", "--depth 0", "big index.html robots.txt s?v=1.css"),
        ("small", "--depth 0 --max-bytes 10K", "index.html robots.txt s?v=1.css"),
        ("few", "--max-pages 7 --ignore-robots", "big index.html private.html s?v=1.css slow.html t/0.html t/1.html"),
    ] {
        s.zzz(&format!("mirror-site {} --to {folder} {options}", site.url)).ok();
        assert_eq!(files(&s, folder), names);
    }
    s.zzz(&format!("mirror-site {}/private", site.url)).fails(1, "robots.txt forbids it");
    s.zzz(&format!("mirror-site {}/gone", site.url)).fails(1, "404 Not Found");
}

#[test]
fn a_site_that_goes_down_half_way_fails_the_attempt_and_breaks_no_links() {
    let (s, is_down) = (Sandbox::new(), Arc::new(AtomicBool::new(false)));
    let switch = Arc::clone(&is_down);
    let site = Site::serve(move |request| match &*request.path {
        _ if switch.load(SeqCst) => reply(503, "", ""),
        "/" => html("<a href=a.html>"),
        "/a.html" if !switch.swap(true, SeqCst) => html("<a href=b.html>"),
        _ => html("b"),
    });
    s.zzz(&format!("mirror-site {} --to copy --retry 0 --backoff 0", site.url)).fails(1, "cannot reach");
    assert_eq!(s.read("copy/a.html"), format!("<a href={}/b.html>", site.url));
    is_down.store(false, SeqCst);
    s.shell("$Z retry 1 && $Z wait 1").ok();
    assert_eq!((s.read("copy/a.html"), site.requests("/a.html").len()), ("<a href=b.html>".into(), 1));
}

#[test]
fn followed_on_a_terminal_it_shows_a_bar() {
    let s = Sandbox::new();
    let seen = s.path("screen");
    let site = Site::serve(move |request| {
        until("the bar", || {
            request.path != "/b" || std::fs::read_to_string(&seen).is_ok_and(|screen| screen.contains("░ 2 of 3 files"))
        });
        html("<a href=/a><a href=/b>")
    });
    s.shell(&format!("TERM=xterm script -qefc 'stty cols 80; $Z mirror-site {}' screen", site.url)).ok();
    assert_has(s.read("screen"), "mirrored into");
}

#[test]
fn a_site_in_trouble_runs_out_of_retries_and_what_it_gave_can_be_read() {
    let s = Sandbox::new();
    let failing = Site::serve(|request| match &*request.path {
        "/" => html("<a href=index.html><a href=1><a href=2><a href=3><a href=4>"),
        "/index.html" => html("another length"),
        "/robots.txt" => reply(404, "", ""),
        _ => reply(503, "", ""),
    });
    s.zzz(&format!("mirror-site {} --retry 1 --backoff 0", failing.url)).fails(1, "most of the site is failing");
    assert_eq!((s.job(1)["attempts"].as_u64(), failing.requests("/4").len()), (Some(3), 12));

    let hanging = Site::serve(|request| {
        std::thread::sleep(Duration::from_secs(if request.path == "/hang" { 60 } else { 0 }));
        html("<a href=/hang>")
    });
    s.zzz(&format!("mirror-site {} --to copy --timeout 2 --retry 0 --backoff 0", hanging.url)).fails(1, "timeout");
    assert_has(s.read("copy/index.html"), "/hang>");
}

#[test]
fn short_ranges_are_asked_on_and_a_folder_that_becomes_a_link_is_left() {
    let s = Sandbox::new();
    let site = Site::serve(|request| match (&*request.path, request.headers.get("range")) {
        ("/", _) => html("<a href=sub/><a href=file><a href=round>"),
        ("/sub/", _) if request.headers.contains_key("if-none-match") => reply(304, "", ""),
        ("/sub/", _) => reply(200, "Content-Type: text/html\nETag: \"1\"", "page"),
        ("/file", None) => reply(200, "ETag: \"1\"", "0123456789").split_last_chunk::<8>().unwrap().0.into(),
        ("/file", Some(range)) => {
            let at: usize = range.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
            reply(206, &format!("ETag: \"1\"\nContent-Range: bytes {at}-{}/10", at + 1), &"0123456789"[at..at + 2])
        }
        ("/round", _) => reply(302, "Location: round", ""),
        _ => reply(404, "", ""),
    });
    let mirror = || s.zzz(&format!("mirror-site {} --to copy", site.url)).ok();
    assert_has(mirror(), "/round (its redirects go round)");
    assert_eq!(s.read("copy/file"), "0123456789");
    s.shell("rm -r copy/sub; mkdir outside; ln -s ../outside copy/sub").ok();
    mirror();
    assert_eq!((files(&s, "outside"), s.read("copy/sub.d/index.html")), (String::new(), "page".into()));
}

#[test]
fn a_download_goes_on_only_with_the_same_version_and_is_then_still_a_page() {
    const THEN: &str = "Last-Modified: Tue, 01 Jan 2030 00:00:00 GMT\nDate: Wed, 02 Jan 2030 00:00:00 GMT";
    let s = Sandbox::new();
    let cut = |headers: &str, body| reply(200, headers, body).split_last_chunk::<4>().unwrap().0.to_vec();
    // It disregards If-Range.
    let site = Site::serve(move |request| {
        let rest = |headers: &str| reply(206, &format!("{headers}\nContent-Range: bytes 4-7/8"), "new!");
        match (&*request.path, request.earlier, request.headers.contains_key("range")) {
            ("/", 0, _) => cut("Content-Type: text/html\nETag: \"1\"", "<a href=tag><a href=weak><a href=date>"),
            ("/", _, true) => reply(206, "ETag: \"1\"\nContent-Range: bytes 34-37/38", "ate>"),
            ("/tag", 0, _) => cut("ETag: \"1\"", "old old!"),
            ("/tag", _, true) => rest("ETag: \"2\""),
            ("/weak", 0, _) => cut(&format!("ETag: W/\"1\"\n{THEN}"), "old old!"),
            ("/weak", _, true) => rest(&format!("ETag: W/\"1\"\n{THEN}")),
            ("/date", 0, _) => cut(THEN, "old old!"),
            ("/date", _, true) => rest(&THEN.replace(":00 ", ":01 ")),
            _ => reply(200, "", "new new!"),
        }
    });
    s.zzz(&format!("mirror-site {} --to copy", site.url)).ok();
    assert_eq!(["tag", "weak", "date"].map(|name| s.read(&format!("copy/{name}"))), ["new new!"; 3]);
    assert!(site.requests("/date")[1].headers.contains_key("if-range"));
}

#[test]
fn gzip_that_was_not_asked_for_is_unpacked_within_the_limit() {
    let s = Sandbox::new();
    s.shell("echo '<a href=a.gz><a href=br><a href=huge>' | gzip >page; head -c 1M /dev/zero | gzip >huge").ok();
    let [page, huge] = ["page", "huge"].map(|name| std::fs::read(s.path(name)).unwrap());
    let site = Site::serve(move |request| match &*request.path {
        "/" | "/a.gz" => reply(200, "Content-Type: text/html\nContent-Encoding: gzip", &page),
        "/huge" => reply(200, "Content-Encoding: gzip", &huge),
        "/br" => reply(200, "Content-Encoding: br", "?"),
        _ => reply(404, "", ""),
    });
    let said = s.zzz(&format!("mirror-site {} --to copy --max-bytes 100K", site.url)).ok();
    assert_has(said, "/br (it is encoded as br)");
    assert_eq!(files(&s, "copy"), "a.gz index.html");
    s.shell("cmp page copy/a.gz && grep '<a href=a.gz>' copy/index.html").ok();
}

#[test]
fn robots_txt_holds_however_little_room_there_is() {
    let s = Sandbox::new();
    let site = Site::serve(|request| match (&*request.path, request.earlier) {
        ("/robots.txt", 0) => reply(200, "", "User-agent: *\nDisallow: /private\n".repeat(100)),
        ("/robots.txt", _) => reply(200, "", "#\n".repeat(300_000)),
        _ => html("<a href=private>"),
    });
    assert_has(s.zzz(&format!("mirror-site {} --to a --max-bytes 1K", site.url)).ok(), "1 left out for robots.txt");
    s.zzz(&format!("mirror-site {} --to b --max-bytes 1K", site.url)).fails(1, "its robots.txt is over `:max-bytes`");
}
