//! Output in the form that was asked for.

use std::io::{self, Write};
use std::str::FromStr;

use jiff::Timestamp;
use serde_json::{Value, json};
use zzz_core::bytes::Bytes;
use zzz_core::units::Size;
use zzz_process::output::{Origin, Piece, Reader, Stream};

use super::bar::Bar;
use crate::terminal::{self, Out, local};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Each stream to its own.
    PassedThrough,
    Plain,
    Timestamped,
    Json,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    Number(u32),
    /// With any that start while it is followed.
    Last,
}

impl FromStr for Attempt {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(number @ 1..) => Ok(Self::Number(number)),
            _ if text == "last" => Ok(Self::Last),
            _ => Err("expected a number from 1, or `last`"),
        }
    }
}

pub struct Printer {
    pub out: Out,
    form: Form,
    pub stream: Option<Stream>,
    attempt: Option<Attempt>,
    /// The number of the last attempt in the log that is being printed.
    pub last_attempt: u32,
    /// The last that was printed. None unless a person is reading.
    heading: Option<String>,
    is_mid_line: bool,
    /// It makes way for any output.
    pub bar: Option<Bar>,
}

impl Printer {
    pub fn new(form: Form, stream: Option<Stream>, attempt: Option<Attempt>) -> Self {
        let heading = (terminal::is_stdout() && form != Form::Json).then(String::new);
        Self { out: Out::new(), form, stream, attempt, last_attempt: 0, heading, is_mid_line: false, bar: None }
    }

    /// Says whether the log had grown. `whose` has the fields of JSON that say which it is.
    pub fn catch_up(&mut self, whose: &Value, heading: Option<&str>, log: &mut Reader) -> io::Result<bool> {
        let grew = log.read(&mut |piece| match piece {
            Piece::Cut(bytes) if self.form == Form::Json => self.out.json(&merged(whose, json!({ "cut": bytes }))),
            Piece::Cut(bytes) => self.interject(&format!("[zzz: {} of output was cut here]", Size(bytes))),
            Piece::Output(origin, _) if !self.wants(origin) => Ok(()),
            Piece::Output(origin, bytes) => {
                if let Some(new) = heading.filter(|&new| self.heading.as_ref().is_some_and(|last| last != new)) {
                    self.heading = Some(new.into());
                    self.interject(&format!("==> {new} <=="))?;
                }
                self.output(whose, origin, bytes)
            }
        })?;
        self.out.flush().map(|()| grew)
    }

    /// Not over the start of a line.
    pub fn show_progress(&mut self) {
        self.bar.iter_mut().filter(|_| !self.is_mid_line).for_each(Bar::update);
    }

    fn wants(&self, origin: Origin) -> bool {
        self.stream.is_none_or(|stream| stream == origin.stream)
            && self.attempt.is_none_or(|attempt| match attempt {
                Attempt::Number(number) => origin.attempt == number,
                Attempt::Last => origin.attempt >= self.last_attempt,
            })
    }

    pub fn has_headings(&self) -> bool {
        self.heading.is_some()
    }

    /// A line of zzz's own.
    pub fn interject(&mut self, text: &str) -> io::Result<()> {
        let lead = if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" };
        self.out.line(format_args!("{lead}{text}"))
    }

    fn output(&mut self, whose: &Value, origin: Origin, bytes: &[u8]) -> io::Result<()> {
        self.bar.iter_mut().for_each(Bar::clear);
        let time = Timestamp::from(zzz_core::time::Time(origin.at));
        match (self.form, origin.stream) {
            (Form::PassedThrough, Stream::Stderr) => {
                return self.out.flush().and_then(|()| io::stderr().write_all(bytes));
            }
            (Form::PassedThrough | Form::Plain, _) => self.out.bytes(bytes)?,
            (Form::Timestamped, _) => {
                let stamp = local(time, "%FT%T%.3f%:z ");
                for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                    if !std::mem::take(&mut self.is_mid_line) {
                        self.out.bytes(stamp.as_bytes())?;
                    }
                    self.out.bytes(line)?;
                }
            }
            (Form::Json, stream) => {
                let (stream, text) = (if stream == Stream::Stdout { "stdout" } else { "stderr" }, Bytes::from(bytes));
                self.out.json(&merged(
                    whose,
                    json!({ "attempt": origin.attempt, "stream": stream, "time": time, "text": text }),
                ))?;
            }
        }
        self.is_mid_line = !bytes.ends_with(b"\n");
        Ok(())
    }
}

fn merged(first: &Value, second: Value) -> Value {
    let fields =
        [first.clone(), second].into_iter().filter_map(|it| if let Value::Object(it) = it { Some(it) } else { None });
    Value::Object(fields.flatten().collect())
}
