//! The reader. It goes on after a mistake wherever the rest still has a meaning, so that one run shows them all.

use std::collections::HashSet;
use std::ops::Range;

use crate::value::{Sexp, Span, Value, ends_word, is_wrong_quote};

pub const MAX_BYTES: usize = 32 << 20;
pub const MAX_VALUES: usize = 1_000_000;
pub const MAX_DEPTH: usize = 64;
/// Past this many mistakes the input is probably not a job file at all.
pub const MAX_ERRORS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    #[error("this `(` is never closed")]
    UnclosedList,
    #[error("this `)` closes nothing")]
    StrayClose,
    #[error("this string is never closed")]
    UnclosedString,
    #[error(r#"unknown escape; a string knows \\ \" \n \r \t and \xNN, so write \\ for a backslash"#)]
    UnknownEscape,
    #[error("strings are written in plain double quotes: \"like this\"")]
    WrongQuote,
    #[error("`#` begins only #t, #f and labels such as #1=; comments begin with `;`")]
    UnknownHash,
    #[error("a label is used once in a form, and goes before a value that is no other label or reference")]
    BadLabel,
    #[error("no earlier value in this form has this label")]
    UnknownLabel,
    #[error("this is not a name, a number or an option")]
    BadWord,
    #[error(r"this is not UTF-8; save the file as UTF-8, and spell other bytes \xNN in a string")]
    NotUtf8,
    #[error("the file is over the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the file is over the limit of {MAX_VALUES} values")]
    TooManyValues,
    #[error("lists are nested past the limit of {MAX_DEPTH} levels")]
    TooDeep,
}

/// Reads every top-level value that is whole, and lists the mistakes.
pub fn read(source: &[u8]) -> (Vec<Sexp>, Vec<Error>) {
    let refuse = |kind, at| (Vec::new(), vec![Error { kind, span: Span::new(at..at) }]);
    if source.len() > MAX_BYTES {
        return refuse(ErrorKind::TooLarge, 0);
    }
    match str::from_utf8(source) {
        Ok(text) => Reader { text, at: 0, errors: Vec::new() }.read_all(),
        Err(error) => refuse(ErrorKind::NotUtf8, error.valid_up_to()),
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    errors: Vec<Error>,
}

impl<'a> Reader<'a> {
    fn read_all(mut self) -> (Vec<Sexp>, Vec<Error>) {
        let mut forms = Vec::new();
        let mut open: Vec<(usize, Option<usize>, Vec<Sexp>)> = Vec::new();
        // The label that the next value is to have, and all those of this top-level form.
        let (mut values, mut label, mut labels) = (0, None, HashSet::new());
        while let Some(next) = self.skip_blanks() {
            let mut start = self.at;
            let value = match next {
                '(' if open.len() == MAX_DEPTH => return self.give_up(forms, ErrorKind::TooDeep),
                '(' => {
                    self.at += 1;
                    open.push((start, label.take(), Vec::new()));
                    continue;
                }
                ')' => {
                    self.at += 1;
                    let Some((opened, own, items)) = open.pop() else {
                        self.complain(ErrorKind::StrayClose, start..self.at);
                        continue;
                    };
                    if std::mem::replace(&mut label, own).is_some() {
                        self.complain(ErrorKind::BadLabel, start..self.at);
                    }
                    start = opened;
                    Value::List(items)
                }
                '#' if let Some((number, mark)) = self.label() => match (mark, label.take()) {
                    (b'=', None) if labels.insert(number) => {
                        label = Some(number);
                        continue;
                    }
                    (b'#', None) if labels.contains(&number) => Value::Reference(number),
                    (mark, earlier) => {
                        let is_unknown = mark == b'#' && earlier.is_none();
                        self.complain(
                            if is_unknown { ErrorKind::UnknownLabel } else { ErrorKind::BadLabel },
                            start..self.at,
                        );
                        Value::Bool(false)
                    }
                },
                '"' => match self.string() {
                    Some(bytes) => Value::String(bytes),
                    None => return (forms, self.errors),
                },
                _ => match self.word() {
                    Some(value) => value,
                    None => continue,
                },
            };
            values += 1;
            if values > MAX_VALUES {
                return self.give_up(Vec::new(), ErrorKind::TooManyValues);
            }
            let (span, is_top) = (Span::new(start..self.at), open.is_empty());
            let value = match label.take() {
                Some(label) => Value::Label(label, Box::new(Sexp { value, span })),
                None => value,
            };
            open.last_mut().map_or(&mut forms, |(.., items)| items).push(Sexp { value, span });
            if is_top && !labels.is_empty() {
                labels = HashSet::new();
            }
        }
        if label.is_some() {
            self.complain(ErrorKind::BadLabel, self.at..self.at);
        }
        if let Some(&(opened, ..)) = open.last() {
            self.complain(ErrorKind::UnclosedList, opened..opened + 1);
        }
        (forms, self.errors)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn complain(&mut self, kind: ErrorKind, at: Range<usize>) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(Error { kind, span: Span::new(at) });
        }
    }

    fn give_up(mut self, forms: Vec<Sexp>, kind: ErrorKind) -> (Vec<Sexp>, Vec<Error>) {
        self.complain(kind, self.at..self.at);
        (forms, self.errors)
    }

    fn skip_line(&mut self) {
        self.at += self.rest().find(['\n', '\r']).unwrap_or(self.rest().len());
    }

    fn skip_blanks(&mut self) -> Option<char> {
        loop {
            match self.rest().chars().next()? {
                ';' => self.skip_line(),
                blank if blank.is_whitespace() || blank == '\u{feff}' => self.at += blank.len_utf8(),
                other => return Some(other),
            }
        }
    }

    /// Takes `#1=` or `#1#`, and gives the number and that last mark.
    fn label(&mut self) -> Option<(usize, u8)> {
        let rest = &self.rest()[1..];
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let found = (rest[..digits].parse().ok()?, *rest.as_bytes().get(digits).filter(|mark| b"=#".contains(mark))?);
        self.at += digits + 2;
        Some(found)
    }

    fn word(&mut self) -> Option<Value> {
        let (start, rest) = (self.at, self.rest());
        let text = &rest[..rest.find(ends_word).unwrap_or(rest.len())];
        self.at += text.len();
        if let Some(value) = Value::bare(text) {
            return Some(value);
        }
        if let Some(quote) = text.chars().next().filter(|&c| is_wrong_quote(c)) {
            // Take it for the string that was meant, so that one mistake gives one message.
            let inside = &rest[quote.len_utf8()..];
            let stop = inside.char_indices().find(|&(_, c)| c == '\n' || is_wrong_quote(c));
            if let Some((length, closing)) = stop.filter(|&(_, c)| c != '\n') {
                self.at = start + quote.len_utf8() + length + closing.len_utf8();
            }
            self.complain(ErrorKind::WrongQuote, start..self.at);
            return Some(Value::String(text.into()));
        }
        let kind = if text.starts_with('#') { ErrorKind::UnknownHash } else { ErrorKind::BadWord };
        self.complain(kind, start..self.at);
        if text == "#" || text.starts_with("#!") {
            self.skip_line();
        }
        None
    }

    fn string(&mut self) -> Option<Vec<u8>> {
        let opened = self.at;
        self.at += 1;
        let mut bytes = Vec::new();
        while let Some(plain) = self.rest().find(['"', '\\', '\r']) {
            bytes.extend_from_slice(&self.rest().as_bytes()[..plain]);
            self.at += plain;
            let (byte, length) = match self.rest().as_bytes() {
                [b'"', ..] => {
                    self.at += 1;
                    return Some(bytes);
                }
                // A script in a string must not change with the editor that saved it.
                [b'\r', b'\n', ..] => (b'\n', 2),
                [b'\r', ..] => (b'\n', 1),
                [_, b'n', ..] => (b'\n', 2),
                [_, b'r', ..] => (b'\r', 2),
                [_, b't', ..] => (b'\t', 2),
                [_, quoted @ (b'"' | b'\\'), ..] => (*quoted, 2),
                [_, b'x', high, low, ..] if let Some(byte) = hex_byte(*high, *low) => (byte, 4),
                _ => {
                    self.complain(ErrorKind::UnknownEscape, self.at..self.at + 1);
                    (b'\\', 1)
                }
            };
            bytes.push(byte);
            self.at += length;
        }
        self.complain(ErrorKind::UnclosedString, opened..opened + 1);
        None
    }
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    let digit = |byte| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? << 4 | digit(low)?).ok()
}
