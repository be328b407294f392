//! A message as its bytes. Whatever is not asked to change stays as it was written.

use zzz_core::address;

/// Its lines end in LF, until it goes on the wire.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// Each is a whole field, with its name, its folds and its last LF.
    pub(super) fields: Vec<Vec<u8>>,
    pub(super) body: Vec<u8>,
}

impl Message {
    /// Its lines may end in LF or CRLF, or some in each. The first that is no header begins the body.
    pub fn parse(bytes: &[u8]) -> Self {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut lines = lines(bytes).peekable();
        // As at the head of a mailbox's entry.
        lines.next_if(|line| {
            line.starts_with(b"From ") && name_of(line).is_none() && name_of(after_first(bytes)).is_some()
        });
        Self::of_lines(lines)
    }

    /// Why these bytes would not read as the message that was meant.
    pub fn check(bytes: &[u8]) -> Result<(), &'static str> {
        let text = bytes.trim_ascii_end();
        if is_utf16(bytes) {
            Err("the message is in UTF-16; save it as UTF-8")
        } else if !text.contains(&b'\n') && text.contains(&b'\r') && name_of(text).is_some() {
            Err("the lines of the message end in a bare CR; end them in LF or CRLF")
        } else {
            Ok(())
        }
    }

    pub(super) fn of_lines<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Self {
        let (mut message, mut lines) = (Self::default(), lines.peekable());
        while let Some(line) = lines.next_if(|line| name_of(line).is_some()) {
            let mut field = [line, b"\n"].concat();
            while let Some(fold) = lines.next_if(|line| line.starts_with(b" ") || line.starts_with(b"\t")) {
                field.extend(fold.iter().chain(b"\n"));
            }
            message.fields.push(field);
        }
        lines.next_if(|line| line.is_empty());
        lines.for_each(|line| message.body.extend(line.iter().chain(b"\n")));
        message
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.fields.concat(), &b"\n"[..], &self.body].concat()
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().filter_map(move |field| value_if(field, name))
    }

    /// Of the first such field, on one line.
    pub fn text(&self, name: &str) -> Option<String> {
        self.values(name).next().map(|value| String::from_utf8_lossy(value.trim_ascii()).replace('\n', ""))
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.fields.retain(|field| value_if(field, name).is_none());
    }

    pub(super) fn add_if_missing(&mut self, name: &str, value: impl FnOnce() -> String) {
        if self.values(name).next().is_none() {
            self.fields.push(format!("{name}: {}\n", value().replace(char::is_control, " ")).into_bytes());
        }
    }

    /// The value of each such field that is UTF-8 and not ASCII gives way to what `encode` makes of it.
    pub(super) fn recode(&mut self, name: &str, encode: impl Fn(&str) -> String) {
        for field in self.fields.iter_mut().filter(|field| !field.is_ascii()) {
            let Some(value) = value_if(field, name).and_then(|value| str::from_utf8(value).ok()) else { continue };
            *field = format!("{name}: {}\n", encode(&value.trim().replace('\n', ""))).into_bytes();
        }
    }

    /// Those that its headers name; for one that is being sent on, its `Resent-` headers.
    pub fn recipients(&self) -> Result<Vec<String>, String> {
        let lists = |names: [&'static str; 3]| names.into_iter().flat_map(|name| self.values(name)).collect::<Vec<_>>();
        let resent = Some(lists(["Resent-To", "Resent-Cc", "Resent-Bcc"])).filter(|lists| !lists.is_empty());
        let lists = resent.unwrap_or_else(|| lists(["To", "Cc", "Bcc"]));
        Ok(lists.into_iter().map(address::parse_list).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Each address in such fields gives way to those that `replace` has for it.
    pub(super) fn readdress(&mut self, name: &str, replace: impl Fn(&str) -> Vec<String>) {
        for field in self.fields.iter_mut() {
            let Some(value) = value_if(field, name).map(<[u8]>::trim_ascii_end) else { continue };
            let start = field.iter().position(|&byte| byte == b':').unwrap_or_default() + 1;
            let (mut new, mut copied, mut others) = (field[..start].to_vec(), 0, Vec::new());
            for place in address::places(value) {
                let Some(mut addresses) = str::from_utf8(&value[place.clone()]).ok().map(|it| replace(it).into_iter())
                else {
                    continue;
                };
                let Some(first) = addresses.next() else { continue };
                new.extend(value[copied..place.start].iter().chain(first.as_bytes()));
                others.extend(addresses.map(|other| format!(",\n {other}")));
                copied = place.end;
            }
            *field = [&new, &value[copied..], others.concat().as_bytes(), &field[start + value.len()..]].concat();
        }
    }
}

/// Without their ends. No CR is left before one.
pub(super) fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split_inclusive(|&byte| byte == b'\n')
        .map(|line| &line[..line.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1)])
}

/// By its byte order mark, or by the NULs beside its first two letters.
pub(super) fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..])
}

/// Each with the one of these `marks` that ends it. Those in quotes, comments and brackets do not count.
pub(super) fn pieces<'a>(text: &'a str, marks: &'a str) -> impl Iterator<Item = &'a str> {
    let (mut closer, mut is_escaped) = (None, false);
    text.split_inclusive(move |c| {
        match (closer, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = true,
            (Some(end), _) => closer = closer.filter(|_| c != end),
            (None, '"') => closer = Some('"'),
            (None, '(') => closer = Some(')'),
            (None, '<') => closer = Some('>'),
            (None, _) => return marks.contains(c),
        }
        false
    })
}

fn after_first(bytes: &[u8]) -> &[u8] {
    lines(bytes).nth(1).unwrap_or_default()
}

fn name_of(line: &[u8]) -> Option<&[u8]> {
    let name = line[..line.iter().position(|&byte| byte == b':')?].trim_ascii_end();
    (!name.is_empty() && name.iter().all(u8::is_ascii_graphic)).then_some(name)
}

fn value_if<'a>(field: &'a [u8], name: &str) -> Option<&'a [u8]> {
    name_of(field).filter(|own| own.eq_ignore_ascii_case(name.as_bytes()))?;
    field.splitn(2, |&byte| byte == b':').nth(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_reads_alike_however_its_lines_end() {
        let cases = [
            ("To: a,\r\n b\r\n\r\nbody\nmore\r\r\nlast", "To: a,\n b\n\nbody\nmore\nlast\n"),
            ("From me Thu Jan 1\nTo: a\nno blank line\n", "To: a\n\nno blank line\n"),
            ("From here on, only a body\n", "\nFrom here on, only a body\n"),
            ("\u{feff}To: a\n\n\n", "To: a\n\n\n"),
        ];
        for (given, kept) in cases {
            assert_eq!(String::from_utf8(Message::parse(given.as_bytes()).to_bytes()).unwrap(), kept);
        }
    }

    #[test]
    fn only_the_addresses_of_a_field_are_replaced() {
        let mut message = Message::parse(b"to: Root <root> (boss),\n\tx@y \nSubject: root\n\nroot\n");
        message.readdress("To", |it| if it == "root" { vec!["a@z".into(), "b@z".into()] } else { vec![it.into()] });
        assert_eq!(message.to_bytes(), b"to: Root <a@z> (boss),\n\tx@y,\n b@z \nSubject: root\n\nroot\n");
    }
}
