//! The manual, held to the program: its examples, its commands and flags, and its links.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::sandbox::{Sandbox, free_port};

/// The blocks of lisp that are not for `zzz check`, by how they start.
const UNCHECKED: [&str; 1] = [
    "(binding ", // A name's record, which only zzz writes.
];
/// The files that examples attach.
const ATTACHED: [&str; 4] = ["train.py", "model.py", "small.toml", "dump.sh"];
/// How a block of settings starts.
const SETTINGS: [&str; 4] = ["(ledger ", "(mail ", "(names ", "(retention "];

/// The code block with this number, from zero, among those of its language.
pub fn example(page: &'static str, language: &str, number: usize) -> &'static str {
    blocks(page).filter(|block| block.0 == language).nth(number).unwrap().1
}

/// Each with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// By their paths in the checkout.
fn pages() -> BTreeMap<String, String> {
    let docs = fs::read_dir(checkout().join("docs")).unwrap();
    let names = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let read = |name: String| {
        let page = fs::read_to_string(checkout().join(&name)).unwrap();
        (name, page)
    };
    names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]).map(read).collect()
}

#[track_caller]
fn assert_none(mistakes: &[String]) {
    assert!(mistakes.is_empty(), "\n{}", mistakes.join("\n"));
}

#[test]
fn every_block_of_lisp_passes_check() {
    let s = Sandbox::lone();
    ATTACHED.iter().for_each(|file| s.write(file, ""));
    let (mut checked, mut unchecked, mut mistakes) = (0, 0, Vec::new());
    for (name, page) in pages() {
        for (_, block) in blocks(&page).filter(|block| block.0 == "lisp") {
            let first = block.lines().find(|line| !line.starts_with(';')).unwrap();
            if UNCHECKED.iter().any(|start| first.starts_with(start)) {
                unchecked += 1;
                continue;
            }
            let file = if SETTINGS.iter().any(|start| first.starts_with(start)) { "config.sexp" } else { "block.sexp" };
            s.write(file, block);
            let output = s.zzz(&format!("check {file}"));
            mistakes.extend((output.code != 0).then(|| format!("{name}: {}", output.stderr)));
            checked += 1;
        }
    }
    assert_none(&mistakes);
    assert!(checked > 20 && unchecked == UNCHECKED.len(), "{checked} were checked, and {unchecked} not");
}

/// What `--help` says of each command, such as `zzz bundle open`. Another test holds that file to the program.
fn helps() -> BTreeMap<&'static str, &'static str> {
    let sections = include_str!("../releases/help.txt").strip_prefix("$ ").unwrap().split("\n$ ");
    sections.map(|section| section.split_once(" --help\n").unwrap()).collect()
}

/// Each with whether the next word is its value.
fn flags(help: &str) -> BTreeMap<&str, bool> {
    let mut all = BTreeMap::new();
    for line in help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --")) {
        let usage = line.trim_start().split("  ").next().unwrap();
        let names = usage.split([' ', ',', '[']).filter(|word| word.starts_with('-'));
        all.extend(names.map(|name| (name, usage.contains(" <") || usage.contains(" [<"))));
    }
    all
}

/// The words of each simple command, up to the end or to an unmatched `)`. Those within `$(…)` count too.
fn simple_commands(script: &mut std::str::Chars, found: &mut Vec<Vec<String>>) {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    while let Some(next) = script.next() {
        match (quote, next) {
            (Some(open), _) if next == open => quote = None,
            (None | Some('"'), '\\') => word.extend(script.next().filter(|&escaped| escaped != '\n')),
            (None | Some('"'), '(') if quote.is_none() || word.ends_with('$') => simple_commands(script, found),
            (None, '"' | '\'') => quote = Some(next),
            (None, ')') => break,
            (None, '#') if word.is_empty() => {
                script.find(|&skipped| skipped == '\n');
                found.push(std::mem::take(&mut words));
            }
            (None, ' ' | '\n' | ';' | '|' | '&') => {
                words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()));
                found.extend((next != ' ').then(|| std::mem::take(&mut words)));
            }
            _ => word.push(next),
        }
    }
    words.extend(Some(word).filter(|word| !word.is_empty()));
    found.push(words);
}

/// The arguments of each call of zzz.
fn calls(script: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    simple_commands(&mut script.chars(), &mut commands);
    let arguments = |words: Vec<String>| {
        let at = words.iter().position(|word| word == "zzz" || word == "$ZZZ")?;
        let is_run = at == 0 || ["do", "else", "exec", "if", "ssh", "then"].contains(&words[0].as_str());
        is_run.then(|| words[at + 1..].to_vec())
    };
    commands.into_iter().filter_map(arguments).collect()
}

fn mistake_in(arguments: &[String], helps: &BTreeMap<&str, &str>) -> Option<String> {
    let mut command = "zzz".to_owned();
    let mut words = arguments.iter().take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        let (help, inner) = (helps[command.as_str()], format!("{command} {word}"));
        if word.starts_with('-') && word != "-" {
            match flags(help).get(word.split('=').next().unwrap()) {
                None => return Some(format!("`{command}` has no flag `{word}`")),
                Some(true) if !word.contains('=') => _ = words.next(),
                Some(_) => {}
            }
        } else if helps.contains_key(inner.as_str()) {
            command = inner;
        } else if !help.contains("\nArguments:") && !word.starts_with(['<', '>']) {
            return Some(format!("there is no `{inner}`"));
        }
    }
    None
}

#[test]
fn every_command_line_has_only_commands_and_flags_that_exist() {
    let (helps, mut count, mut mistakes) = (helps(), 0, Vec::new());
    for (name, page) in pages() {
        for (language, block) in blocks(&page) {
            let script = match language {
                "sh" => block.to_owned(),
                "console" => block.split_inclusive('\n').filter_map(|line| line.strip_prefix("$ ")).collect(),
                _ => continue,
            };
            for call in calls(&script) {
                mistakes.extend(mistake_in(&call, &helps).map(|mistake| format!("{name}: {mistake}")));
                count += 1;
            }
        }
    }
    assert_none(&mistakes);
    assert!(count > 100, "only {count} were found");
}

#[test]
fn a_wrong_command_line_is_noticed() {
    let helps = helps();
    let is_wrong = |script| calls(script).iter().any(|call| mistake_in(call, &helps).is_some());
    for script in [
        "zzz lst",
        "zzz schedule lst",
        "zzz ls --retry 3",
        "zzz add --sh 'a | b' --retries 3",
        "true # it's here\nid=\"$(zzz show 1 --jsn | jq .id)\"",
        "for n in 1 2; do \"$ZZZ\" checkpoint store; done",
        "ssh server zzz sumbit job",
    ] {
        assert!(is_wrong(script), "{script}");
    }
    assert!(!is_wrong("zzz add --nice -5 --sh 'ls --colour' -- --any # --thing\ncreatedb --owner zzz zzz"));
}

#[test]
fn every_command_and_long_flag_is_in_the_manual() {
    let manual: String = pages().into_values().collect();
    let is_in_word = |next: char| next.is_alphanumeric() || next == '-';
    let has = |part: &str| manual.match_indices(part).any(|(at, _)| !manual[at + part.len()..].starts_with(is_in_word));
    let mut missing = Vec::new();
    for (command, help) in helps() {
        let short = command.trim_start_matches("zzz ");
        missing.extend((!has(command) && !has(&format!("`{short}"))).then(|| command.to_owned()));
        // An option of the job language stands for its flag.
        let names = flags(help).into_keys().filter_map(|flag| flag.strip_prefix("--"));
        let absent = names.filter(|name| !has(&format!("--{name}")) && !has(&format!(":{name}")));
        missing.extend(absent.map(|name| format!("{command} --{name}")));
    }
    assert_none(&missing);
}

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_has_every_page() {
    let (pages, mut mistakes) = (pages(), Vec::new());
    for (name, page) in &pages {
        let (own, prose) = (checkout().join(name), prose(page));
        let links = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { own.clone() } else { own.with_file_name("").join(file) };
            let has_anchor = || anchors(&fs::read_to_string(&path).unwrap()).iter().any(|it| it == anchor);
            let is_there = path.exists() && (anchor.is_empty() || has_anchor());
            mistakes.extend((!is_there).then(|| format!("{name}: {link} leads nowhere")));
        }
        let is_listed = name == "README.md" || pages["README.md"].contains(&format!("]({name}) |"));
        mistakes.extend((!is_listed).then(|| format!("README.md does not list {name}")));
    }
    assert_none(&mistakes);
}

#[test]
fn the_tour_runs_from_top_to_bottom() {
    let s = Sandbox::new();
    for program in "bin/cargo bin/logger bin/make bin/pg_dump bin/zstd migrate remind sync".split(' ') {
        // Only zstd reads, so that what writes to it meets no closed pipe.
        s.write(program, "#!/bin/sh\necho ${0##*/} \"$@\" >>said\n[ ${0##*/} != zstd ] || cat\n");
    }
    ["a.log", "b c.log"].iter().for_each(|log| s.write(log, "text"));
    // `zzz web` serves until it is stopped.
    let mut script = r#"set -euxo pipefail; chmod +x bin/* migrate remind sync; PATH=$PWD/bin:$PATH
        zzz() { if [ "$1" = web ]; then read -r _ < <(exec "$Z" "$@"); kill $!; else "$Z" "$@"; fi; }
        "#
    .to_owned();
    for (language, block) in blocks(&pages()["docs/getting-started.md"]) {
        match language {
            "sh" => script += &block.replace("8000", &free_port().to_string()),
            "lisp" => s.write(block.lines().next().unwrap().strip_prefix(";; ").unwrap(), block),
            _ => panic!("a block of {language} would not be run"),
        }
    }
    s.shell(&script).ok();

    let said = s.read("said");
    let ran: Vec<_> = said.lines().filter(|line| !line.starts_with("cargo ") && *line != "zstd").collect();
    let expected = "make -j8, make -j8, pg_dump app, sync, make, make install, pg_dump app, pg_dump auth, migrate up";
    assert_eq!(ran.join(", "), expected);
    assert!(s.path("a.log.gz").exists() && s.path("b c.log.gz").exists());
    assert!(s.json("ls --failed").is_empty() && s.json("schedule ls").is_empty() && s.pids().is_empty());
}
