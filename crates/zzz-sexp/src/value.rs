//! The values, built so that each one can be printed and read back.

use std::ops::{Deref, Range};

/// A range of bytes in the source. Values that were built rather than read have an empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// Sources are at most [`MAX_BYTES`](crate::MAX_BYTES) long, so their offsets fit.
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A value and where it was written. Equality ignores the place.
#[derive(Clone, Debug)]
pub struct Sexp {
    pub value: Value,
    pub span: Span,
}

impl PartialEq for Sexp {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    List(Vec<Sexp>),
    String(Vec<u8>),
    /// Kept as it was spelt, so that `007` reaches a program as `007`.
    Number(Word),
    Symbol(Word),
    /// Without its colon.
    Keyword(Word),
    Bool(bool),
    /// `#1=`, before a value that is no label or reference.
    Label(usize, Box<Sexp>),
    /// `#1#`: the value with that label, earlier in the same top-level form.
    Reference(usize),
}

/// Text that needs no quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word(Box<str>);

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub(crate) fn ends_word(c: char) -> bool {
    c.is_whitespace() || matches!(c, '(' | ')' | '"' | ';' | '\u{feff}')
}

pub(crate) fn is_wrong_quote(c: char) -> bool {
    matches!(c, '\'' | '`' | '‘' | '’' | '“' | '”' | '„')
}

impl Value {
    /// What `text` means when written bare, if anything.
    pub(crate) fn bare(text: &str) -> Option<Self> {
        if text.starts_with(is_wrong_quote) || text.contains(|c: char| ends_word(c) || c.is_control()) {
            return None;
        }
        Some(match text {
            "" | ":" => return None,
            "#t" | "#T" => Self::Bool(true),
            "#f" | "#F" => Self::Bool(false),
            _ if text.starts_with('#') => return None,
            _ if text.starts_with(':') => Self::Keyword(Word(text[1..].into())),
            _ if is_number(text) => Self::Number(Word(text.into())),
            _ => Self::Symbol(Word(text.into())),
        })
    }
}

fn is_number(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    unsigned.splitn(2, '.').all(|digits| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()))
}

impl From<Value> for Sexp {
    fn from(value: Value) -> Self {
        Self { value, span: Span::default() }
    }
}

impl Sexp {
    pub fn list(items: impl IntoIterator<Item = Sexp>) -> Self {
        Value::List(items.into_iter().collect()).into()
    }

    pub fn string(bytes: impl AsRef<[u8]>) -> Self {
        Value::String(bytes.as_ref().to_vec()).into()
    }

    /// The number, symbol, keyword or boolean that `text` spells; a string if it spells none.
    pub fn word(text: impl ToString) -> Self {
        let text = text.to_string();
        Value::bare(&text).unwrap_or_else(|| Value::String(text.into_bytes())).into()
    }

    /// As if it had been built rather than read.
    pub fn unplaced(mut self) -> Self {
        self.each_span(&|span| *span = Span::default());
        self
    }

    /// Has all in it that was built rather than read seem to be written at `place`.
    pub fn place_the_unplaced(&mut self, place: Span) {
        self.each_span(&|span| *span = if *span == Span::default() { place } else { *span });
    }

    fn each_span(&mut self, change: &impl Fn(&mut Span)) {
        change(&mut self.span);
        match &mut self.value {
            Value::List(items) => items.iter_mut().for_each(|item| item.each_span(change)),
            Value::Label(_, inner) => inner.each_span(change),
            _ => {}
        }
    }

    /// Labelled or not.
    pub fn as_list(&self) -> Option<&[Sexp]> {
        match &self.value {
            Value::Label(_, inner) => inner.as_list(),
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_symbol(&self) -> Option<&str> {
        match &self.value {
            Value::Symbol(word) => Some(word),
            _ => None,
        }
    }

    pub fn as_keyword(&self) -> Option<&str> {
        match &self.value {
            Value::Keyword(word) => Some(word),
            _ => None,
        }
    }
}
