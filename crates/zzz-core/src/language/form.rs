//! The shape that every form has, `(name argument… :option value…)`, and the plain values that options take.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use zzz_sexp::{Sexp, Value};

use super::{Problem, Problems};
use crate::definition::Limit;
use crate::units::parse_duration;

pub struct Form<'a> {
    pub head: &'a Sexp,
    pub name: &'a str,
    pub arguments: Vec<&'a Sexp>,
    pub options: Vec<Given<'a>>,
}

/// One option, as it is written.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub keyword: &'a Sexp,
    /// Without its colon.
    pub name: &'a str,
    pub value: &'a Sexp,
}

impl Given<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

impl<'a> Form<'a> {
    pub fn of(sexp: &'a Sexp, expected: &str, problems: &mut Problems) -> Option<Self> {
        Self::read(sexp, expected, problems, |_| false)
    }

    /// Lists among its arguments may also come after an option, as a supervisor's children do.
    pub fn with_children(sexp: &'a Sexp, expected: &str, problems: &mut Problems) -> Option<Self> {
        Self::read(sexp, expected, problems, |item| item.as_list().is_some())
    }

    fn read(sexp: &'a Sexp, expected: &str, problems: &mut Problems, is_child: fn(&Sexp) -> bool) -> Option<Self> {
        let named = sexp.as_list().and_then(<[_]>::split_first);
        let Some((head, name, rest)) = named.and_then(|(head, rest)| Some((head, head.as_symbol()?, rest))) else {
            let problem = Problem::at(sexp, format!("expected {expected}"));
            problems.add(match sexp.as_keyword() {
                Some(_) => problem.help("this option is outside its form; is there a `)` too early?"),
                None => problem,
            });
            return None;
        };
        let (arguments, mut rest) = split_at_options(rest);
        let (mut arguments, mut options) = (Vec::from_iter(arguments), Vec::new());
        while let Some((keyword, after)) = rest.split_first() {
            let (values, later) = split_at_options(after);
            let name = keyword.as_keyword().unwrap_or_default();
            match values {
                [] => problems.add(Problem::at(keyword, format!("`:{name}` needs a value"))),
                [value, more @ ..] => {
                    match more.iter().find(|item| !is_child(item)) {
                        None => {
                            options.push(Given { keyword, name, value });
                            arguments.extend(more);
                        }
                        Some(extra) => problems.add(Problem::at(extra, format!("`:{name}` takes one value")).help(
                            "put several in a list, text with spaces in quotes, and arguments before the options",
                        )),
                    }
                }
            }
            rest = later;
        }
        Some(Self { head, name, arguments, options })
    }
}

/// What comes before the first keyword, and the rest.
pub fn split_at_options(items: &[Sexp]) -> (&[Sexp], &[Sexp]) {
    items.split_at(items.iter().position(|item| item.as_keyword().is_some()).unwrap_or(items.len()))
}

/// A string, or a number as it was spelt. A bare word here is more likely a misspelt name than a forgotten quote.
pub fn string(sexp: &Sexp) -> Result<&[u8], Problem> {
    match &sexp.value {
        Value::String(bytes) => Ok(bytes),
        Value::Number(word) => Ok(word.as_bytes()),
        Value::Symbol(word) => Err(Problem::at(sexp, format!("`{:.80}` is not defined", &**word))
            .help(format!("text goes in double quotes: \"{:.80}\"", &**word))),
        _ => Err(Problem::at(sexp, "expected a string")),
    }
}

/// A string that the kernel can take.
pub fn c_string(sexp: &Sexp) -> Result<&[u8], Problem> {
    let bytes = string(sexp)?;
    if bytes.contains(&0) {
        return Err(Problem::at(sexp, "an argument, a path or a variable cannot hold a NUL byte"));
    }
    Ok(bytes)
}

/// A word, in quotes or not.
pub fn word(sexp: &Sexp) -> Result<&str, Problem> {
    match &sexp.value {
        Value::Symbol(word) | Value::Number(word) => Ok(word),
        Value::String(bytes) => str::from_utf8(bytes).map_err(|_| Problem::at(sexp, "expected UTF-8 text")),
        _ => Err(Problem::at(sexp, "expected a single word, number or string")),
    }
}

pub fn parsed_by<T>(sexp: &Sexp, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Problem> {
    parse(word(sexp)?).map_err(|message| Problem::at(sexp, format!("{message:.300}")))
}

pub fn parsed<T: FromStr<Err = String>>(sexp: &Sexp) -> Result<T, Problem> {
    parsed_by(sexp, str::parse)
}

pub fn integer<T: FromStr + PartialOrd + Display>(sexp: &Sexp, range: RangeInclusive<T>) -> Result<T, Problem> {
    let number = word(sexp).ok().and_then(|text| text.parse().ok()).filter(|number| range.contains(number));
    number
        .ok_or_else(|| Problem::at(sexp, format!("expected a whole number from {} to {}", range.start(), range.end())))
}

pub fn flag(sexp: &Sexp) -> Result<bool, Problem> {
    match sexp.value {
        Value::Bool(flag) => Ok(flag),
        _ => Err(Problem::at(sexp, "expected #t or #f")),
    }
}

pub fn duration(sexp: &Sexp) -> Result<Duration, Problem> {
    parsed_by(sexp, parse_duration)
}

pub fn positive_duration(sexp: &Sexp) -> Result<Duration, Problem> {
    match duration(sexp)? {
        Duration::ZERO => Err(Problem::at(sexp, "it must be at least 1ms").help("leave it out for the default")),
        duration => Ok(duration),
    }
}

pub fn limit<T>(sexp: &Sexp, finite: impl Fn(&Sexp) -> Result<T, Problem>) -> Result<Limit<T>, Problem> {
    match word(sexp) {
        Ok(word) if word.eq_ignore_ascii_case("infinity") => Ok(Limit::Infinity),
        _ => finite(sexp).map(Limit::Of).map_err(|problem| problem.help("or write `infinity`")),
    }
}

/// A list of at most `most` values, where a lone one needs no parentheses.
pub fn several(sexp: &Sexp, most: usize) -> Result<&[Sexp], Problem> {
    match sexp.as_list().unwrap_or(std::slice::from_ref(sexp)) {
        items if items.len() > most => Err(Problem::at(sexp, format!("this list is over the limit of {most} items"))),
        items => Ok(items),
    }
}
