//! A message on its way to the wire, lists of addresses, aliases, and the dialogue of `sendmail -bs`.
#![no_main]
#![allow(dead_code, reason = "the modules of other crates are taken in whole")]

#[path = "../../crates/zzz-routines/src/mail/lines.rs"]
mod lines;
#[path = "../../crates/zzz-routines/src/mail/message.rs"]
mod message;
#[path = "../../crates/zzz-routines/src/mail/names.rs"]
mod names;
#[path = "../../crates/zzz-cli/src/drop_ins/smtp.rs"]
mod smtp;

use std::io::Write;

use message::Message;
use zzz_core::address;
use zzz_core::config::{Aliases, Config};
use zzz_fuzz::{Part, numbered_lines as lines, parts};

const SETTINGS: &[u8] = br#"(mail :relay "smtp://relay.example" :domain "example.org" :me "me@example.org")"#;
const MAX_LINE_BYTES: usize = 998;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match &parts(input)[..] {
        [Part { kind: "addresses", body, .. }] => check_addresses(body),
        [Part { kind: "smtp", body, .. }] => _ = converse(body),
        [message @ Part { kind: "message", .. }, aliases @ ..] => {
            // So that a short input can have a long line.
            let filler = b"x".repeat(message.number(0) as usize % 2000);
            let text = message.body.split(|&byte| byte == b'~').collect::<Vec<_>>();
            let text = text.join(if text.len() < 10 { &filler[..] } else { b"" });
            check_message(&text, aliases.first().map(|part| part.body));
            check_dots(&text);
        }
        _ => {}
    }
});

fn host_name() -> String {
    "box".into()
}

fn check_addresses(list: &[u8]) {
    let places = address::places(list);
    assert!(places.is_sorted_by(|a, b| a.end <= b.start) && places.iter().all(|place| place.end <= list.len()));
    let Ok(addresses) = address::parse_list(list) else { return };
    for address in &addresses {
        assert!(!address.contains(['\r', '\n', '\0', '<', '>']) && !address.starts_with('-'), "{address}");
    }
    // A mail's job has its recipients as a list again.
    assert_eq!(address::parse_list(addresses.join(", ").as_bytes()), Ok(addresses));
}

fn check_message(text: &[u8], aliases: Option<&[u8]>) {
    let _ = Message::check(text);
    let mut message = Message::parse(text);
    assert_eq!(Message::parse(&message.to_bytes()), message);
    let mut settings = Config::parse(SETTINGS).unwrap().mail;
    let file = aliases.map(|aliases| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(aliases).unwrap();
        settings.aliases = Aliases::File(file.path().into());
        file
    });
    if let Ok(names) = names::Names::new(&settings) {
        let to = message.recipients().unwrap_or_default();
        assert_eq!(names.recipients(&to).is_empty(), to.is_empty());
        let before = message.clone();
        names.rewrite(&mut message);
        // No address makes a header of its own, or ends the headers.
        let after = Message::parse(&message.to_bytes());
        assert_eq!((after.fields.len(), after.body), (before.fields.len(), before.body));
    }
    drop(file);
    let wires = [lines::Bits::Seven, lines::Bits::Eight].map(|bits| lines::on_the_wire(message.clone(), bits));
    for line in wires.iter().flat_map(|wire| wire.split_inclusive(|&byte| byte == b'\n')) {
        let line = line.strip_suffix(b"\r\n").expect("each line ends in CRLF");
        assert!(line.len() <= MAX_LINE_BYTES && !line.contains(&b'\r') && !line.contains(&0));
    }
}

/// What a client has stuffed with dots arrives as it was written, or is refused for its size.
fn check_dots(text: &[u8]) {
    let (text, mut dialogue) = ([text, b"\r\n"].concat(), b"MAIL FROM:<a>\r\nRCPT TO:<b>\r\nDATA\r\n".to_vec());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        dialogue.extend(line.first().filter(|&&first| first == b'.').into_iter().chain(line));
    }
    let (replies, messages) = converse(&[&dialogue[..], b".\r\n"].concat());
    assert_eq!(replies.lines().count(), 5, "{replies}");
    assert_eq!(messages, Vec::from_iter((text.len() <= sendmail::MAX_BYTES).then_some(text)));
}

fn converse(input: &[u8]) -> (String, Vec<Vec<u8>>) {
    let (slot, mut output) = (sendmail::Slot::default(), Vec::new());
    let _ = smtp::serve(&slot, input, &mut output);
    let (replies, letters) = (String::from_utf8(output).unwrap(), slot.posted.into_inner());
    for reply in replies.split_terminator("\r\n") {
        let has_code = matches!(reply.as_bytes(), [b'2'..=b'5', b'0'..=b'9', b'0'..=b'9', b' ' | b'-', ..]);
        assert!(has_code && !reply.contains(['\r', '\n']), "{reply:?}");
    }
    assert_eq!(replies.matches("\n250 ok: queued").count(), letters.len());
    assert!(letters.iter().all(|letter| !letter.to.is_empty() && letter.message.len() <= sendmail::MAX_BYTES));
    (replies, letters.into_iter().map(|letter| letter.message.0).collect())
}

/// What `smtp` has in place of the daemon.
mod sendmail {
    use zzz_api::request::Letter;
    use zzz_core::id::JobId;

    pub const BAD_DATA: u8 = 65;
    pub const TRY_LATER: u8 = 75;
    pub const MAX_BYTES: usize = 500;

    pub struct Refusal(pub u8, pub String);

    #[derive(Default)]
    pub struct Slot {
        pub posted: std::cell::RefCell<Vec<Letter>>,
    }

    impl Slot {
        pub fn max_size(&self) -> usize {
            MAX_BYTES
        }

        pub fn checked(&self, message: Option<Vec<u8>>) -> Result<Vec<u8>, Refusal> {
            message.ok_or_else(|| Refusal(BAD_DATA, "it is too large".into()))
        }

        pub fn post(&self, letter: Letter) -> Result<Vec<JobId>, Refusal> {
            self.posted.borrow_mut().push(letter);
            Ok(vec![JobId(1)])
        }
    }
}
