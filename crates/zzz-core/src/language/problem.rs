//! Mistakes in a file, each with its place.

use std::fmt;

use zzz_sexp::{MAX_ERRORS, Sexp, Span};

use crate::words::{joined, probably_meant};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn at(place: &Sexp, message: impl Into<String>) -> Self {
        Self { span: place.span, message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn of_option(self, name: &str) -> Self {
        Self { message: format!("{name}: {}", self.message), ..self }
    }

    /// A word that is not among those `known`, which are all written after `sigil`.
    pub(crate) fn unknown<'a>(
        what: &str,
        place: &Sexp,
        typed: &str,
        sigil: &str,
        known: impl IntoIterator<Item = &'a str> + Clone,
    ) -> Self {
        let help = match probably_meant(typed, known.clone()) {
            Some(meant) => format!("did you mean `{sigil}{meant}`?"),
            None => format!("known: {}", joined(known.into_iter().take(40).map(|word| format!("{sigil}{word}")), " ")),
        };
        Self::at(place, format!("unknown {what} `{sigil}{typed:.80}`")).help(help)
    }

    pub fn position(&self, source: &[u8]) -> Position {
        let before = &source[..self.span.range().start.min(source.len())];
        let line = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        Position {
            line: before.iter().filter(|&&byte| byte == b'\n').count() + 1,
            column: String::from_utf8_lossy(line).trim_start_matches('\u{feff}').chars().count() + 1,
        }
    }
}

impl From<zzz_sexp::Error> for Problem {
    fn from(error: zzz_sexp::Error) -> Self {
        Self { span: error.span, message: error.kind.to_string(), help: None }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

/// Both count from one, and the column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// In the order of the file, each once however often its `define` is used, and at most [`MAX_ERRORS`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn add(&mut self, problem: Problem) {
        if let (Err(place), false) = (self.0.binary_search(&problem), self.is_full()) {
            self.0.insert(place, problem);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_ERRORS
    }

    /// The value, or else remembers why there is none.
    pub fn note<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    /// One `FILE:LINE:COLUMN: message` a line.
    pub fn located(&self, file: &str, source: &[u8]) -> String {
        let locate = |problem: &Problem| {
            let Position { line, column } = problem.position(source);
            format!("{file}:{line}:{column}: {problem}")
        };
        joined(self.iter().map(locate), "\n")
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(self.iter(), "\n"))
    }
}
