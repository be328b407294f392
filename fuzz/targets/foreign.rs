//! What other programs write: a site's pages and robots.txt, a job's output for the dashboard, and rsync's reports.
#![no_main]
#![allow(dead_code, reason = "the modules of other crates are taken in whole")]

#[path = "../../crates/zzz-routines/src/mirror/links.rs"]
mod links;
#[path = "../../crates/zzz-routines/src/mirror/offline.rs"]
mod offline;
#[path = "../../crates/zzz-routines/src/mirror/robots.rs"]
mod robots;
#[path = "../../crates/zzz-routines/src/backup/rsync.rs"]
mod rsync;
#[path = "../../crates/zzz-routines/src/backup/sums.rs"]
mod sums;
#[path = "../../crates/zzz-web/src/terminal.rs"]
mod terminal;

use links::Syntax;
use robots::Robots;
use url::Url;
use zzz_fuzz::{Part, numbered_lines as lines};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(part) = Part::read(input) else { return };
    match part.kind {
        "html" => check_links(part.body, Syntax::Html),
        "css" => check_links(part.body, Syntax::Css),
        "robots" => check_robots(&String::from_utf8_lossy(part.body)),
        "rsync" => String::from_utf8_lossy(part.body).lines().for_each(check_rsync),
        "sums" => check_sums(&String::from_utf8_lossy(part.body), part.number(0)),
        "terminal" => check_terminal(part.body, part.number(0).max(1) as usize),
        _ => {}
    }
});

fn page() -> Url {
    Url::parse("https://example.org/docs/page").unwrap()
}

fn check_links(source: &[u8], syntax: Syntax) {
    let links = links::scan(source, syntax, &page());
    for found in &links.found {
        assert!(source.get(found.place.clone()).is_some_and(|written| !written.is_empty()));
        assert!(matches!(found.url.scheme(), "http" | "https"));
    }
    // No address adds markup to the page.
    let brackets = |text: &[u8]| text.iter().filter(|byte| b"<>".contains(byte)).count();
    for local in [None, Some("example.org/a b/<c>.html")] {
        let page = offline::rewrite(source, &links, "example.org/docs/page.html", |_| local);
        assert!(brackets(&page) <= brackets(source));
        assert!(page == source || !links.found.is_empty() || links.base_attribute.is_some());
    }
}

/// The first line is a path. The rest is a file, and its first line also a pattern by itself.
fn check_robots(text: &str) {
    let Some((path, file)) = text.split_once('\n') else { return };
    let Ok(url) = page().join(path) else { return };
    let robots = Robots::read(file);
    assert!(robots.delay.as_secs() <= 60);
    robots.allow(&url);
    let pattern = file.lines().next().unwrap_or_default();
    let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
    let is_plain =
        |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic() && !b"#%".contains(&it));
    if is_plain(pattern) && is_plain(path) && pattern.len() < 100 {
        let robots = Robots::read(&format!("User-agent: *\nDisallow: {pattern}"));
        assert_eq!(robots.allow(&url), !matches(pattern, path.as_bytes()));
    }
}

/// By keeping every place that the pattern so far can have reached.
fn matches(pattern: &str, path: &[u8]) -> bool {
    let mut places = vec![0];
    for byte in pattern.strip_suffix('$').unwrap_or(pattern).bytes() {
        places = match (byte, places.first()) {
            (b'*', Some(&first)) => (first..=path.len()).collect(),
            _ => places.into_iter().filter(|&at| path.get(at) == Some(&byte)).map(|at| at + 1).collect(),
        };
    }
    places.last().is_some_and(|&last| last == path.len() || !pattern.ends_with('$'))
}

/// However it is cut, it looks the same, and its only markup is spans with classes.
fn check_terminal(output: &[u8], chunk_bytes: usize) {
    let [whole, cut] = [usize::MAX, chunk_bytes].map(|size| {
        let mut terminal = terminal::Terminal::default();
        output.chunks(size).for_each(|chunk| terminal.write(chunk));
        terminal.take_lines() + &terminal.open_line()
    });
    assert_eq!(whole, cut);
    for (place, tag) in whole.split('<').skip(1).enumerate() {
        let tag = tag.split_once('>').unwrap().0;
        let classes = tag.strip_prefix("span class=\"").and_then(|rest| rest.strip_suffix('"'));
        let are_plain = |classes: &str| classes.chars().all(|it| it.is_ascii_alphanumeric() || it == ' ');
        assert!(if place % 2 == 0 { classes.is_some_and(are_plain) } else { tag == "/span" }, "{tag}");
    }
}

/// A file that rsync has told of is vouched for by the line that is kept of it.
fn check_rsync(line: &str) {
    if let Some(rsync::Heard::File(Some(sum), version)) = rsync::read(line, &mut rsync::Totals::default()) {
        assert!(rsync::real_path(version).len() <= version.len());
        assert!(sum.contains(' ') || sums::Sums::read(&format!("1 {sum} {version}")).vouch_for(sum, version));
    }
}

fn check_sums(text: &str, oldest: u64) {
    let thinned = sums::thinned(text, oldest, &Default::default());
    assert!(thinned.split_terminator('\n').all(|kept| text.lines().any(|line| line == kept)));
    sums::Sums::read(text).vouch_for("", text);
}

// What `rsync` needs only to run the program, which is never done here.
mod attempt {
    pub fn lasting(_: impl std::fmt::Display) -> anyhow::Error {
        unreachable!()
    }
}

mod shell {
    pub fn ssh(_: Option<&str>, _: &zzz_core::routine::Remote) -> String {
        unreachable!()
    }
}
