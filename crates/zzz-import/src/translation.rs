//! What comes of a file: forms, each with where it came from, and all that has to be said about it.

use std::fmt::{self, Write};
use std::path::Path;
use std::sync::Arc;

use zzz_core::bytes::Bytes;
use zzz_core::language;
use zzz_sexp::{MAX_BYTES, Sexp, Value};

const MOST_FINDINGS: usize = 1000;

/// Why a file is not read at all.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    TooLarge,
    NotUtf8,
    Nul,
    BareReturn,
}

impl From<Flaw> for String {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::TooLarge => format!("the file is over the limit of {} MiB", MAX_BYTES >> 20),
            Flaw::NotUtf8 => "this is not UTF-8; save the file as that".into(),
            Flaw::Nul => "this holds a NUL byte; if it is UTF-16, save it as UTF-8".into(),
            Flaw::BareReturn => "this holds a bare carriage return; end lines with LF or CRLF".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    /// Something that this machine lacks: a warning, until the file is to be run here.
    Lacking,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub place: Place,
    pub severity: Severity,
    pub message: String,
}

#[derive(Debug)]
pub struct Item {
    pub form: Sexp,
    pub place: Place,
    pub comments: Vec<String>,
}

impl Item {
    /// For a schedule, its expression.
    pub fn times(&self) -> Option<&str> {
        let Value::String(text) = &self.form.as_list()?.get(2)?.value else { return None };
        str::from_utf8(text).ok()
    }
}

#[derive(Debug, Default)]
pub struct Translation {
    pub items: Vec<Item>,
    /// By place, and each once.
    pub findings: Vec<Finding>,
}

impl Translation {
    pub fn find(&mut self, severity: Severity, place: &Place, message: impl Into<String>) {
        let message = Bytes(format!("{:.400}", message.into()).into_bytes()).to_string();
        let finding = Finding { place: place.clone(), severity, message };
        let has_room = self.findings.len() < MOST_FINDINGS || self.worst() < Some(severity);
        if let (Err(at), true) = (self.findings.binary_search(&finding), has_room) {
            self.findings.insert(at, finding);
        }
    }

    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().map(|finding| finding.severity).max()
    }

    pub(crate) fn error(&mut self, place: &Place, message: impl Into<String>) {
        self.find(Severity::Error, place, message);
    }

    pub(crate) fn warn(&mut self, place: &Place, message: impl Into<String>) {
        self.find(Severity::Warning, place, message);
    }

    /// What the job language refuses in it is an error at its place.
    pub(crate) fn add(&mut self, item: Item) {
        match language::declare(&item.form, Path::new("/")) {
            Ok(_) => self.items.push(item),
            Err(problems) => problems.iter().for_each(|problem| self.error(&item.place, problem.to_string())),
        }
    }

    /// The lines of a file, each with its place, or none if it is not text.
    pub(crate) fn lines<'t>(&mut self, file: &str, bytes: &'t [u8]) -> Vec<(Place, &'t str)> {
        let file: Arc<str> = file.into();
        let place = |line| Place { file: Arc::clone(&file), line };
        let (at, flaw) = match str::from_utf8(bytes) {
            _ if bytes.len() > MAX_BYTES => (0, Flaw::TooLarge),
            Err(error) => (error.valid_up_to(), Flaw::NotUtf8),
            Ok(text) if let Some(at) = text.find('\0') => (at, Flaw::Nul),
            Ok(text) => {
                let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end);
                let lines: Vec<_> = (1..).map(place).zip(lines).collect();
                let Some((place, _)) = lines.iter().find(|(_, line)| line.contains('\r')) else { return lines };
                self.error(place, Flaw::BareReturn);
                return Vec::new();
            }
        };
        self.error(&place(bytes[..at].iter().filter(|&&byte| byte == b'\n').count() + 1), flaw);
        Vec::new()
    }

    /// A file in the job language. What did not carry over is in a comment at its top.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for finding in &self.findings {
            let _ = writeln!(text, ";; {}: {}", Bytes::from(&*finding.place.to_string()), finding.message);
        }
        for Item { form, comments, .. } in &self.items {
            text.push_str(if text.is_empty() { "" } else { "\n" });
            for comment in comments {
                let _ = writeln!(text, "{}", format!(";; {}", Bytes::from(comment.as_str())).trim_end());
            }
            let _ = writeln!(text, "{form:#}");
        }
        text
    }
}

/// A form that is being put together.
#[derive(Clone, PartialEq)]
pub(crate) struct Draft(Vec<Sexp>);

impl Draft {
    pub fn new(head: &str, arguments: impl IntoIterator<Item = Sexp>) -> Self {
        Self([Sexp::word(head)].into_iter().chain(arguments).collect())
    }

    pub fn set(&mut self, option: &str, value: impl Into<Option<Sexp>>) {
        if let Some(value) = value.into() {
            self.0.extend([Sexp::word(format_args!(":{option}")), value]);
        }
    }

    /// A lone value needs no parentheses, and none needs no option.
    pub fn set_several(&mut self, option: &str, mut values: Vec<Sexp>) {
        self.set(option, if values.len() > 1 { Some(Sexp::list(values)) } else { values.pop() });
    }

    pub fn set_env<'a>(&mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let pairs: Vec<_> =
            variables.into_iter().map(|(name, value)| Sexp::list([name, value].map(Sexp::string))).collect();
        self.set("env", (!pairs.is_empty()).then(|| Sexp::list(pairs)));
    }

    pub fn rename(&mut self, name: &str) {
        self.0[1] = Sexp::string(name);
    }

    pub fn finish(self) -> Sexp {
        Sexp::list(self.0)
    }
}
