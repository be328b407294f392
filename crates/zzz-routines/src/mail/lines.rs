//! Making a message fit for SMTP, which has no line over 998 bytes, no NUL and no CR by itself; and without
//! 8BITMIME, only ASCII.
//!
//! A part that has one is encoded, so that its reader still sees what was written.

use super::message::{Message, lines};

const MAX_LINE: usize = 998;
const MAX_DEPTH: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Bits {
    Seven,
    Eight,
}

pub fn on_the_wire(mut message: Message, bits: Bits) -> Vec<u8> {
    if !is_fit(&message.body, bits) {
        message.add_if_missing("MIME-Version", || "1.0".into());
        message = encoded(message, bits, 0);
    }
    let mut wire = Vec::with_capacity(message.body.len() * 21 / 20);
    lines(&message.to_bytes()).for_each(|line| fold(line, &mut wire));
    wire
}

fn is_fit(body: &[u8], bits: Bits) -> bool {
    (bits == Bits::Eight || body.is_ascii())
        && lines(body).all(|line| line.len() <= MAX_LINE && !line.contains(&0) && !line.contains(&b'\r'))
}

fn encoded(mut part: Message, bits: Bits, depth: usize) -> Message {
    let kind = part.text("Content-Type").unwrap_or_default();
    let encoding = part.text("Content-Transfer-Encoding").unwrap_or_default().to_ascii_lowercase();
    let is = |prefix: &str| kind.to_ascii_lowercase().starts_with(prefix);
    let inner = |body: &[u8]| match is_fit(body, bits) || depth == MAX_DEPTH {
        true => body.to_vec(),
        false => encoded(Message::of_lines(lines(body)), bits, depth + 1).to_bytes(),
    };
    part.body = match (boundary(&kind).filter(|_| is("multipart/")), encoding.as_str()) {
        (Some(boundary), _) => {
            let (mut body, mut piece, mut is_part) = (Vec::new(), Vec::new(), false);
            for line in lines(&part.body) {
                match line.trim_ascii_end().strip_prefix(format!("--{boundary}").as_bytes()) {
                    Some(rest @ (b"" | b"--")) => {
                        body.extend(inner(&std::mem::take(&mut piece)).iter().chain(line).chain(b"\n"));
                        is_part = rest.is_empty();
                    }
                    _ if is_part => piece.extend(line.iter().chain(b"\n")),
                    _ => body.extend(line.iter().chain(b"\n")),
                }
            }
            [body, inner(&piece)].concat()
        }
        (None, "base64") => {
            lines(&part.body).flat_map(|line| line.chunks(76)).flat_map(|it| [it, b"\n"].concat()).collect()
        }
        (None, _) if is("message/rfc822") => inner(&part.body),
        (None, "quoted-printable") => match quoted_printable::decode(&part.body, quoted_printable::ParseMode::Robust) {
            Ok(text) => quoted(&text),
            Err(_) => part.body,
        },
        (None, _) => {
            part.remove("Content-Transfer-Encoding");
            part.add_if_missing("Content-Type", || "text/plain; charset=UTF-8".into());
            part.add_if_missing("Content-Transfer-Encoding", || "quoted-printable".into());
            quoted(&part.body)
        }
    };
    part
}

fn quoted(text: &[u8]) -> Vec<u8> {
    lines(text).flat_map(|line| [quoted_printable::encode(line), b"\n".into()].concat()).collect()
}

fn boundary(kind: &str) -> Option<&str> {
    let value = &kind[kind.to_ascii_lowercase().find("boundary=")? + "boundary=".len()..];
    value.strip_prefix('"').map_or_else(|| value.split([';', ' ', '\t']).next(), |quoted| quoted.split('"').next())
}

/// For headers, and whatever else cannot be encoded: at a space if there is one.
fn fold(mut line: &[u8], wire: &mut Vec<u8>) {
    let mut room = MAX_LINE;
    loop {
        let space = || line[1..room].iter().rposition(|byte| b" \t".contains(byte)).map(|at| at + 1);
        let character = || (room - 3..=room).rfind(|&at| line[at] & 0xc0 != 0x80).unwrap_or(room);
        let (now, later) =
            line.split_at(if line.len() <= room { line.len() } else { space().unwrap_or_else(character) });
        wire.extend(now.iter().map(|&byte| if b"\r\0".contains(&byte) { b' ' } else { byte }).chain(*b"\r\n"));
        let Some(next) = later.first() else { return };
        let indent = (!b" \t".contains(next)).then_some(b' ');
        (line, room) = (later, MAX_LINE - indent.iter().len());
        wire.extend(indent);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_part_with_a_long_line_is_encoded() {
        let long = "é".repeat(600);
        let given = format!(
            "Content-Type: multipart/mixed;\n boundary=\"b b\"\n\n--b b\n\na=b\n--b b\nX: y\n\n{long}\n--b b--\n"
        );
        let wire = String::from_utf8(on_the_wire(Message::parse(given.as_bytes()), Bits::Eight)).unwrap();
        let parts: Vec<_> = wire.split("--b b").collect();
        assert_eq!((parts[1], parts[3]), ("\r\n\r\na=b\r\n", "--\r\n"));
        let (head, body) = parts[2].split_once("\r\n\r\n").unwrap();
        assert!(head.contains("X: y") && head.ends_with("quoted-printable"), "{head}");
        assert_eq!(
            quoted_printable::decode(body.trim_end(), quoted_printable::ParseMode::Strict).unwrap(),
            long.as_bytes()
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_written_fits_the_wire(pieces in prop::collection::vec(
            (prop::sample::select(vec!["x", "é", " ", "\r", "\n", "\r\n", "\0", "To: ", "--b\n", "=",
                "Content-Type: multipart/mixed; boundary=b\n", "Content-Transfer-Encoding: base64\n"]), prop::sample::select(vec![1, 1, 2, 997])), 0..20
        )) {
            let given: String = pieces.into_iter().map(|(piece, times)| piece.repeat(times)).collect();
            for line in on_the_wire(Message::parse(given.as_bytes()), Bits::Eight).split_inclusive(|&byte| byte == b'\n') {
                let text = line.strip_suffix(b"\r\n").unwrap();
                prop_assert!(text.len() <= MAX_LINE && !text.contains(&b'\r') && !text.contains(&0));
            }
        }
    }
}
