//! Lists of mail addresses, as people and programs write them.
//!
//! A bare `root` counts as an address, and each is found by its place, so that it can be replaced and the rest left as it is.

use std::ops::Range;

const MAX_ADDRESS_BYTES: usize = 254;

/// Where each address is: without its brackets, its comments, or the name of its owner or its group.
pub fn places(list: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut bare, mut bracketed, mut at) = (Vec::new(), None::<Range<usize>>, None, 0);
    while let Some(&byte) = list.get(at) {
        let end = end_of_token(list, at);
        match byte {
            b',' | b';' => found.extend(bracketed.take().or(bare.take())),
            b'<' => {
                let inside = list[at + 1..end].strip_suffix(b">").unwrap_or(&list[at + 1..end]);
                let start = at + 1 + inside.len() - inside.trim_ascii_start().len();
                bracketed = Some(start..start + inside.trim_ascii().len());
            }
            b'(' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => bare = Some(bare.map_or(at, |bare| bare.start)..end),
        }
        bare = bare.filter(|_| !b",;:".contains(&byte));
        at = end;
    }
    found.into_iter().chain(bracketed.or(bare)).filter(|place| !place.is_empty()).collect()
}

fn end_of_token(list: &[u8], start: usize) -> usize {
    let close = match list[start] {
        b'"' => b'"',
        b'(' => b')',
        b'<' => b'>',
        b'[' => b']',
        _ => return start + 1,
    };
    let (mut at, mut depth) = (start + 1, 1);
    while let Some(&byte) = list.get(at).filter(|_| depth > 0) {
        depth += i32::from(byte == b'(' && close == b')') - i32::from(byte == close);
        at += if byte == b'\\' { 2 } else { 1 };
    }
    at.min(list.len())
}

/// Each is fit for an envelope and for a command line.
pub fn parse_list(list: &[u8]) -> Result<Vec<String>, String> {
    let one = |place: Range<usize>| match String::from_utf8_lossy(&list[place]) {
        address if address.len() > MAX_ADDRESS_BYTES => Err(format!(
            "{:?} is over the limit of {MAX_ADDRESS_BYTES} bytes for a mail address",
            format!("{address:.80}")
        )),
        address if is_fit(&address) => Ok(address.into()),
        address => Err(format!("{:?} is not a mail address", format!("{address:.80}"))),
    };
    places(list).into_iter().map(one).collect()
}

fn is_fit(address: &str) -> bool {
    let is_odd = |c: char| c.is_control() || "<>\u{fffd}".contains(c);
    let unquoted: String = address.split('"').step_by(2).collect();
    !address.contains(is_odd)
        && !address.starts_with(['-', '@'])
        && !address.ends_with('@')
        && unquoted.matches('@').count() <= 1
        && !unquoted.contains(char::is_whitespace)
        // It is put in lists again without its brackets, where `<a,b>` would be two, and `"a` would swallow the next.
        && places(format!("{address},").as_bytes()).pop() == Some(0..address.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_found_among_names_comments_and_groups() {
        let cases = [
            ("root (Cron (the) Daemon)", "root"),
            ("\"Doe, J. <x>\" < j@x.org >,\r\n\tb@y.org,, c", "j@x.org b@y.org c"),
            ("team: a@x.org, B <b@x.org>; c@[IPv6:::1]", "a@x.org b@x.org c@[IPv6:::1]"),
            ("undisclosed-recipients:;", ""),
            ("<>", ""),
        ];
        for (list, addresses) in cases {
            assert_eq!(parse_list(list.as_bytes()).unwrap().join(" "), addresses);
        }
        for list in ["a b@x.org", "-oQ/tmp", "a@", "a@b@c", "<a\r\nRCPT TO:b>", "\"a\nb\"@x.org"] {
            assert!(parse_list(list.as_bytes()).is_err(), "{list}");
        }
    }

    #[test]
    fn an_address_that_would_read_as_another_without_its_brackets_is_refused() {
        for list in ["<root,b@x.org>", "<a;b>", "<a:b@x.org>", "<(a)b@x.org>", "\"a@x.org", "a@[1"] {
            assert!(parse_list(list.as_bytes()).is_err(), "{list}");
        }
        assert_eq!(parse_list(b"<\"a,b\"@x.org>"), Ok(vec!["\"a,b\"@x.org".into()]));
    }
}
