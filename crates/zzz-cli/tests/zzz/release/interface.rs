//! The help and the JSON of every command, and the OpenAPI document. Any change to them shows in a diff.

use std::fs;

use super::stored::{self, QUESTIONS};
use super::{is_pinning, pins};
use crate::database::Server;
use crate::sandbox::Sandbox;

/// As `ask.sh` expects.
const ASKED_AT: &str = "2030-06-15T10:00:00Z";

#[track_caller]
fn assert_pinned(name: &str, today: &str) {
    if is_pinning() {
        fs::write(pins().join(name), today).unwrap();
    }
    let pinned = fs::read_to_string(pins().join(name)).unwrap();
    let same = pinned.lines().zip(today.lines()).take_while(|(pinned, today)| pinned == today).count();
    let [was, is] = [pinned.as_str(), today].map(|text| text.lines().nth(same));
    assert!(
        was == is,
        "line {} of {name} was {was:?}, and is {is:?}. If that breaks no program, run with ZZZ_TEST_PIN=1.",
        same + 1
    );
}

/// With that of its subcommands.
fn help(s: &Sandbox, command: &str) -> String {
    let own = s.zzz(&format!("{command} --help")).ok();
    let listed = own.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let inner = names.filter(|name| !["", "help"].contains(name)).map(|name| help(s, &format!("{command} {name}")));
    format!("$ zzz{command} --help\n{own}\n{}", inner.collect::<String>())
}

#[test]
fn the_help_is_as_pinned() {
    let help = help(&Sandbox::lone(), "");
    assert!(help.contains("$ zzz checkpoint save --help"));
    assert_pinned("help.txt", &help);
}

#[test]
fn the_json_is_as_pinned() {
    let (s, server) = (stored::sandbox(ASKED_AT, None), Server::default());
    s.write("ask.sh", include_str!("ask.sh"));
    let nodes = "echo '$ zzz node ls --json'; $Z node ls --json | jq -cS 'map_values(type)'";
    let transcript = s.shell("bash ask.sh").ok() + &stored::sandbox(ASKED_AT, Some(&server)).shell(nodes).ok();
    assert_pinned("json.txt", &transcript);

    let help = help(&s, "");
    let has_json = |page: &&str| page.lines().any(|line| line.trim_start().starts_with("--json"));
    let commands: Vec<_> =
        help.split("$ zzz ").filter(has_json).filter_map(|page| page.split_once(" --help")).collect();
    assert!(commands.len() > QUESTIONS.len());
    for (command, _) in commands {
        let is_asked_of_releases = QUESTIONS.iter().any(|question| question.starts_with(command));
        assert!(
            is_asked_of_releases || transcript.contains(&format!("$ zzz {command} --json")),
            "{command} has no pin"
        );
    }
}

#[test]
fn the_openapi_document_is_as_pinned() {
    let fetch =
        "$Z daemon start; curl -sf --unix-socket home/socket http://zzz/v1/openapi.json | jq -S 'del(.info.version)'";
    assert_pinned("openapi.json", &Sandbox::lone().shell(fetch).ok());
}
