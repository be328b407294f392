//! Env files: `NAME=value` lines, with `export`, quotes and comments as people write them. Nothing is expanded.

pub const MAX_BYTES: u64 = 1 << 20;

/// Each variable as `NAME=value` and a NUL. An error names the line, and never quotes it: it may be a secret.
pub fn parse(text: &[u8]) -> Result<Vec<u8>, String> {
    if text.len() as u64 > MAX_BYTES {
        return Err(format!("it is over the limit of {} MiB", MAX_BYTES >> 20));
    }
    if text.contains(&0) {
        return Err("it holds a NUL byte; if it is UTF-16, save it as UTF-8".into());
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines = (1..).zip(text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line)));
    let mut variables = Vec::new();
    while let Some((number, line)) = lines.next() {
        let mistake = |what: &str| format!("line {number} {what}");
        let line = line.trim_ascii_start();
        if line.contains(&b'\r') {
            return Err(mistake("holds a bare carriage return; end lines with LF or CRLF"));
        }
        if line.is_empty() || line[0] == b'#' {
            continue;
        }
        let equals = line.iter().position(|&byte| byte == b'=').ok_or_else(|| mistake("has no `=`"))?;
        let words: Vec<_> = line[..equals].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        let ([name] | [b"export", name]) = words[..] else { return Err(mistake("does not start with one name")) };
        let value = match line[equals + 1..].trim_ascii_start() {
            [quote @ (b'"' | b'\''), rest @ ..] => {
                quoted(*quote, rest, &mut lines.by_ref().map(|(_, line)| line)).map_err(mistake)?
            }
            _ => without_comment(&line[equals + 1..]).trim_ascii().to_vec(),
        };
        variables.extend([name, b"=", &value, b"\0"].concat());
    }
    Ok(variables)
}

fn without_comment(text: &[u8]) -> &[u8] {
    let comment = text.windows(2).position(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'#');
    &text[..comment.unwrap_or(text.len())]
}

fn quoted<'a>(
    quote: u8,
    mut rest: &'a [u8],
    more: &mut impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<u8>, &'static str> {
    let mut value = Vec::new();
    loop {
        let (byte, after) = match rest {
            [] => (b'\n', more.next().ok_or("opens a quote that is never closed")?),
            [b'\\', b'n', after @ ..] if quote == b'"' => (b'\n', after),
            [b'\\', escaped @ (b'"' | b'\\' | b'$'), after @ ..] if quote == b'"' => (*escaped, after),
            [byte, after @ ..] if *byte != quote => (*byte, after),
            [_, after @ ..] if without_comment(after).trim_ascii().is_empty() => return Ok(value),
            _ => return Err("has text after its closing quote"),
        };
        value.push(byte);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn files_read_as_people_write_them() {
        let clean = "# keys\nA=1\n\n export\tB = two words # why\nC=\"x\\n\\\"#\" # z\nD='$A\\n\nmore'\nE=\nF=a#b=c";
        let expected = Vec::from("A=1\0B=two words\0C=x\n\"#\0D=$A\\n\nmore\0E=\0F=a#b=c\0");
        assert_eq!(parse(clean.as_bytes()), Ok(expected.clone()));
        assert_eq!(parse(format!("\u{feff}{}", clean.replace('\n', "\r\n")).as_bytes()), Ok(expected));
    }

    #[test]
    fn a_mistake_names_its_line_and_not_its_secret() {
        for text in ["A=1\nhunter2", "A=1\nB=\"hunter2", "A=1\nB='hunter2'x", "A=1\nmy key=hunter2", "\n=hunter2"] {
            let message = parse(text.as_bytes()).unwrap_err();
            assert!(message.starts_with("line 2 ") && !message.contains("hunter2"), "{message}");
        }
    }
}
