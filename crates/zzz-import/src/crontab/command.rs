//! A crontab's command: what `%` and `\` do to it, and a word to name it by.

/// Words that lead up to a program, and commands that only lead up to the one that matters.
const WRAPPERS: [&str; 16] = [
    "bash", "env", "exec", "flock", "ionice", "nice", "node", "nohup", "perl", "php", "python", "ruby", "sh", "sudo",
    "then", "timeout",
];
const PRELUDES: [&str; 15] = [
    ".", "[", "[[", "cd", "command", "echo", "exit", "export", "if", "printf", "set", "sleep", "source", "test",
    "umask",
];
const MAX_WORD: usize = 24;

/// The command, and its stdin if there is a `%`.
pub fn split(line: &[u8]) -> (Vec<u8>, Option<Vec<u8>>) {
    let (mut command, mut rest) = (Vec::new(), line);
    loop {
        rest = match rest {
            [] => return (command, None),
            [b'%', rest @ ..] => return (command, Some(stdin(rest))),
            [b'\\', byte @ (b'%' | b'\\'), rest @ ..] | [byte, rest @ ..] => {
                command.push(*byte);
                rest
            }
        };
    }
}

/// Here a backslash escapes a `%`, even after another backslash, and nothing else.
fn stdin(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    while let [first, after @ ..] = rest {
        let (byte, after) = match (first, after) {
            (b'\\', [b'%', after @ ..]) => (b'%', after),
            (b'%', _) => (b'\n', after),
            _ => (*first, after),
        };
        text.push(byte);
        rest = after;
    }
    text.extend(text.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
    text
}

/// A guess at the program that it is about.
pub fn word_for(command: &[u8]) -> String {
    let program = |part: &str| {
        let words = part.split_whitespace().map(|word| word.trim_matches(['(', ')', '{', '}', '!']));
        let mut words = words.filter(|word| {
            !word.is_empty() && !word.starts_with('-') && !word.contains('=') && !word.ends_with(".lock")
        });
        let is_wrapper = |name: &str| {
            WRAPPERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
                || name.parse::<u32>().is_ok()
        };
        let name = words.find_map(|word| word.rsplit('/').next().filter(|name| !is_wrapper(name)))?;
        let is_plain = !PRELUDES.contains(&name) && !name.starts_with(['\'', '"', '$', '>']);
        Some(plain(name.split('.').next()?, MAX_WORD)).filter(|word| is_plain && word.starts_with(char::is_alphabetic))
    };
    String::from_utf8_lossy(command).split(['&', '|', ';']).find_map(program).unwrap_or("job".into())
}

/// As a part of a name.
pub fn plain(text: &str, most: usize) -> String {
    text.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).take(most).collect()
}
