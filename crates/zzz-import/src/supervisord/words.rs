//! The small languages inside supervisord's values: `%(name)s`, a command's quoting, and lists of variables.

use zzz_core::language::MAX_JOB_BYTES;

/// Stands on both sides of the name of a variable that is not set here. No file can hold one.
pub const UNSET: char = '\0';

pub enum Value {
    Text(String),
    Number(i64),
}

/// Python's `%` formatting, as far as it makes sense for names and numbers.
pub fn expand(template: &str, mut look_up: impl FnMut(&str) -> Result<Value, String>) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        if let Some(after) = after.strip_prefix('%') {
            text.push('%');
            rest = after;
            continue;
        }
        let stray = "a `%` starts an expression such as %(here)s; write `%%` for the sign itself";
        let (name, after) = after.strip_prefix('(').and_then(|after| after.split_once(')')).ok_or(stray)?;
        let (spec, after) =
            after.split_at(after.find(|c: char| !c.is_ascii_digit() && c != '-').unwrap_or(after.len()));
        let width = spec.trim_start_matches('-').parse().unwrap_or(0).min(1000);
        let piece = match (look_up(name)?, after.chars().next()) {
            (Value::Number(number), Some('d' | 'i')) if spec.starts_with('0') => format!("{number:0width$}"),
            (Value::Number(number), Some('d' | 'i' | 's')) => number.to_string(),
            (Value::Text(piece), Some('s')) => piece,
            _ => {
                return Err(format!(
                    "%({name}) must be followed by `s` or, if it is a number, by a form such as `02d`"
                ));
            }
        };
        text.push_str(&if spec.starts_with('-') { format!("{piece:width$}") } else { format!("{piece:>width$}") });
        if text.len() > MAX_JOB_BYTES {
            return Err(format!("it expands past the limit of {} MiB", MAX_JOB_BYTES >> 20));
        }
        rest = &after[1..];
    }
    Ok(text + rest)
}

/// One word of a command: as it is, and as a shell would have to be given it if it holds a variable that is unset.
#[derive(Default)]
pub struct Word {
    pub text: String,
    splits: bool,
}

/// As Python's `shlex.split`: no shell is involved, and within double quotes only `"` and `\` can be escaped.
pub fn split(command: &str) -> Result<Vec<Word>, String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Word>, None);
    let mut chars = command.chars().peekable();
    while let Some(c) = chars.next() {
        if quote.is_none() && " \t\r\n".contains(c) {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (None, '\\') => word.text.push(chars.next().ok_or("it ends in a backslash")?),
            (Some('"'), '\\') => word.text.push(chars.next_if(|next| "\"\\".contains(*next)).unwrap_or(c)),
            _ => {
                word.splits |= quote.is_none() && c == UNSET;
                word.text.push(c);
            }
        }
    }
    match quote {
        Some(open) => {
            Err(format!("its {open} is never closed; a `;` or `#` after a space starts a comment, even within quotes"))
        }
        None => Ok(words.into_iter().chain(word).collect()),
    }
}

impl Word {
    pub fn whole(text: &str) -> Self {
        Self { text: text.into(), splits: false }
    }

    pub fn for_shell(&self) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@%+,".contains(c);
        let piece = |(number, piece): (usize, &str)| match number % 2 {
            1 if self.splits => format!("${{{piece}}}"),
            1 => format!("\"${piece}\""),
            _ if piece.chars().all(is_plain) && !self.text.is_empty() => piece.into(),
            _ => format!("'{}'", piece.replace('\'', r"'\''")),
        };
        self.text.split(UNSET).enumerate().map(piece).collect()
    }
}

/// `A="1",B=two`. A value's quotes are only taken off: nothing is escaped within them. A `;` does for a comma.
pub fn variables(list: &str) -> Result<Vec<(String, String)>, String> {
    let (mut pairs, mut rest) = (Vec::new(), list.trim());
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=').ok_or(r#"expected NAME="value", with commas between"#)?;
        let (name, after) = (name.trim().trim_matches(['"', '\'']), after.trim_start());
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == ',' || c == UNSET) {
            return Err("a value with a comma in it needs quotes, and a name can hold no space".into());
        }
        let (value, after) = match after.chars().next().filter(|c| "\"'".contains(*c)) {
            Some(quote) => {
                after[1..].split_once(quote).ok_or_else(|| format!("the quote after {name}= is never closed"))?
            }
            None => after.split_at(after.find(|c: char| ",;".contains(c) || c.is_whitespace()).unwrap_or(after.len())),
        };
        pairs.push((name.into(), value.trim_matches(['"', '\'']).into()));
        rest = match after.trim_start() {
            "" => "",
            after => after
                .strip_prefix([',', ';'])
                .ok_or_else(|| format!("expected a comma after the value of {name}"))?
                .trim_start(),
        };
    }
    Ok(pairs)
}
