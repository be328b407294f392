//! The printer. `{}` gives the canonical form, on one line; `{:#}` puts each option of a long form, and each
//! item of a long list of lists, on its own.

use std::fmt::{self, Display, Formatter, Write};

use crate::value::{Sexp, Value};

const LINE_WIDTH: usize = 80;

impl Display for Sexp {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let indent = f.alternate().then_some(0);
        print(self, indent, f)
    }
}

fn print(sexp: &Sexp, indent: Option<usize>, f: &mut Formatter<'_>) -> fmt::Result {
    match &sexp.value {
        Value::Bool(true) => f.write_str("#t"),
        Value::Bool(false) => f.write_str("#f"),
        Value::Number(word) | Value::Symbol(word) => f.write_str(word),
        Value::Keyword(word) => write!(f, ":{}", &**word),
        Value::Label(label, inner) => write!(f, "#{label}=").and_then(|()| print(inner, indent, f)),
        Value::Reference(label) => write!(f, "#{label}#"),
        Value::String(bytes) => print_string(bytes, f),
        Value::List(items) => {
            let inner = indent.filter(|indent| indent + width(sexp) > LINE_WIDTH).map(|indent| indent + 2);
            let is_group = items.first().and_then(Sexp::as_symbol).is_some_and(|name| matches!(name, "seq" | "par"));
            let is_step = |position: usize| is_group && items[position - 1].as_keyword().is_none();
            f.write_char('(')?;
            for (position, item) in items.iter().enumerate() {
                match inner {
                    _ if position == 0 => {}
                    Some(inner) if item.as_keyword().is_some() || items[0].as_list().is_some() || is_step(position) => {
                        write!(f, "\n{:inner$}", "")?;
                    }
                    _ => f.write_char(' ')?,
                }
                print(item, inner, f)?;
            }
            f.write_char(')')
        }
    }
}

/// Roughly: escapes are not counted.
fn width(sexp: &Sexp) -> usize {
    match &sexp.value {
        Value::Bool(_) | Value::Reference(_) => 2,
        Value::Label(_, inner) => width(inner) + 3,
        Value::Number(word) | Value::Symbol(word) => word.len(),
        Value::Keyword(word) => word.len() + 1,
        Value::String(bytes) => bytes.len() + 2,
        Value::List(items) => items.iter().map(|item| width(item) + 1).sum::<usize>() + 1,
    }
}

fn print_string(bytes: &[u8], f: &mut Formatter<'_>) -> fmt::Result {
    let print_hex = |bytes: &[u8], f: &mut Formatter<'_>| bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"));
    f.write_char('"')?;
    for chunk in bytes.utf8_chunks() {
        let mut text = chunk.valid();
        while let Some((at, special)) = text.match_indices(|c: char| c.is_control() || c == '"' || c == '\\').next() {
            f.write_str(&text[..at])?;
            match special {
                "\n" => f.write_str("\\n")?,
                "\r" => f.write_str("\\r")?,
                "\t" => f.write_str("\\t")?,
                "\"" | "\\" => write!(f, "\\{special}")?,
                _ => print_hex(special.as_bytes(), f)?,
            }
            text = &text[at + special.len()..];
        }
        f.write_str(text)?;
        print_hex(chunk.invalid(), f)?;
    }
    f.write_char('"')
}
