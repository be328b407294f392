//! The help of every command, and the OpenAPI document. Any change to either shows in a diff.

use std::fs;

use super::{is_pinning, pins};
use crate::sandbox::Sandbox;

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
fn the_openapi_document_is_as_pinned() {
    let fetch =
        "$Z daemon start; curl -sf --unix-socket home/socket http://zzz/v1/openapi.json | jq -S 'del(.info.version)'";
    assert_pinned("openapi.json", &Sandbox::lone().shell(fetch).ok());
}
