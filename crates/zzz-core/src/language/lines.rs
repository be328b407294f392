//! A list of shell commands, one a line.

use super::MAX_ARGUMENT_BYTES;
use crate::bytes::Bytes;
use crate::words::grouped;

pub const MAX_LINES: u64 = 1_000_000;
pub const MAX_LINES_BYTES: usize = 256 << 20;

/// Checked as a whole, and kept as one block of text however many lines it has.
#[derive(Debug)]
pub struct Lines {
    text: Bytes,
    count: u64,
}

impl Lines {
    pub fn new(text: Bytes) -> Result<Self, String> {
        if text.len() > MAX_LINES_BYTES {
            return Err(format!("the list is over the limit of {} MiB; add it in parts", MAX_LINES_BYTES >> 20));
        }
        let mut count = 0;
        for (number, line) in commands(&text) {
            count += 1;
            if line.contains(&0) {
                return Err(format!("line {number} holds a NUL byte; if the list is UTF-16, save it as UTF-8"));
            } else if line.contains(&b'\r') {
                return Err(format!("line {number} holds a bare carriage return; end lines with LF or CRLF"));
            } else if line.len() > MAX_ARGUMENT_BYTES {
                return Err(format!("line {number} is over Linux's limit of 128 KiB for one command"));
            } else if count > MAX_LINES {
                return Err(format!("the list is over the limit of {} jobs; add it in parts", grouped(MAX_LINES)));
            }
        }
        Ok(Self { text, count })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn into_text(self) -> Bytes {
        self.text
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        commands(&self.text).map(|(_, line)| line)
    }
}

/// With their line numbers, and without blank lines and comments.
fn commands(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines =
        text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && (line[0] != b'#' || line.contains(&b'\r')))
}
