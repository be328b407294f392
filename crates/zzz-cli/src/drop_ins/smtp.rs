//! `sendmail -bs`: the server's half of SMTP, on stdin and stdout.

use std::io::{self, BufRead, Read, Write};

use zzz_api::request::Letter;
use zzz_core::address;
use zzz_core::bytes::Bytes;
use zzz_core::words::joined;

use super::sendmail::{BAD_DATA, Refusal, Slot, TRY_LATER};

const MAX_LINE_BYTES: u64 = 4096;
const MAX_RECIPIENTS: usize = 1000;

pub fn serve(slot: &Slot, mut input: impl BufRead, mut output: impl Write) -> io::Result<()> {
    let mut reply = |text: &str| write!(output, "{text}\r\n").and_then(|()| output.flush());
    let (mut from, mut to, mut line) = (None, Vec::new(), Vec::new());
    reply("220 localhost ESMTP zzz")?;
    while (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if line.len() as u64 == MAX_LINE_BYTES {
            return reply("421 that line is too long");
        }
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned();
        let verb = text.split_whitespace().next().unwrap_or_default().to_ascii_uppercase();
        let answer = match (verb.as_str(), &from, path(&text)) {
            ("QUIT", ..) => return reply("221 bye"),
            ("NOOP", ..) => "250 ok".into(),
            ("HELO" | "EHLO" | "RSET", ..) => {
                (from, to) = (None, Vec::new());
                let features = format!("250-localhost\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250 SIZE {}", slot.max_size());
                if verb == "EHLO" { features } else { "250 ok".into() }
            }
            ("MAIL" | "RCPT", _, Err(why)) => format!("501 {why}"),
            ("MAIL", None, Ok(sender)) => {
                from = Some(sender.unwrap_or("<>".into()));
                "250 ok".into()
            }
            ("RCPT", Some(_), _) if to.len() == MAX_RECIPIENTS => "452 too many recipients".into(),
            ("RCPT", Some(_), Ok(Some(recipient))) => {
                to.push(recipient);
                "250 ok".into()
            }
            ("DATA", Some(_), _) if !to.is_empty() => {
                reply("354 end with a dot on a line of its own")?;
                let (from, to) = (from.take().unwrap_or_default(), std::mem::take(&mut to));
                let message = slot.checked(read_message(&mut input, slot.max_size(), true, true)?);
                match message.and_then(|message| slot.post(Letter { from, to, message: Bytes(message), key: None })) {
                    Ok(ids) => format!("250 ok: queued as {}", joined(ids, " ")),
                    Err(Refusal(status, why)) => {
                        let code = [(TRY_LATER, 451), (BAD_DATA, 552)]
                            .into_iter()
                            .find(|it| it.0 == status)
                            .map_or(550, |it| it.1);
                        format!("{code} {}", Bytes::from(why.as_str()))
                    }
                }
            }
            ("MAIL" | "RCPT" | "DATA", ..) => "503 the order is MAIL, RCPT, DATA".into(),
            _ => "502 no such command here".into(),
        };
        reply(&answer)?;
    }
    Ok(())
}

/// None if it is over the `limit`. In SMTP it is read to its end even so, and a dot is taken off each line that starts with one.
pub fn read_message(
    input: &mut impl BufRead,
    limit: usize,
    ends_at_dot: bool,
    is_smtp: bool,
) -> io::Result<Option<Vec<u8>>> {
    let (mut message, mut is_over, mut is_mid_line) = (Vec::new(), false, false);
    loop {
        let start = message.len();
        input.take(limit as u64 + 4).read_until(b'\n', &mut message)?;
        match &message[start..] {
            b"" if is_smtp => return Err(io::ErrorKind::UnexpectedEof.into()),
            b"" => break,
            // A line that is over the limit comes in parts, and a dot in one of those ends nothing.
            _ if is_mid_line => {}
            b".\n" | b".\r\n" if ends_at_dot => {
                message.truncate(start);
                break;
            }
            [b'.', ..] if is_smtp => _ = message.remove(start),
            _ => {}
        }
        is_mid_line = !message.ends_with(b"\n");
        if message.len() > limit {
            if !is_smtp {
                return Ok(None);
            }
            (message, is_over) = (Vec::new(), true);
        }
    }
    Ok(Some(message).filter(|_| !is_over))
}

/// Of a MAIL or a RCPT, without its parameters.
fn path(line: &str) -> Result<Option<String>, String> {
    let rest = line.split_once(':').ok_or("expected a colon and an address")?.1.trim();
    let path = if rest.starts_with('<') { rest.split_inclusive('>').next() } else { rest.split(' ').next() };
    Ok(address::parse_list(path.unwrap_or_default().as_bytes())?.pop())
}
