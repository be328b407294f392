//! Messages over a pair of pipes.

use std::io::{BufReader, BufWriter, Read, Write};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::frame;

const WHAT: &str = "ship";
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the link was cut")]
pub struct Cut;

pub struct Link {
    input: BufReader<Box<dyn Read>>,
    output: BufWriter<Box<dyn Write>>,
    has_heard: bool,
    /// In bytes.
    pub sent: u64,
    pub received: u64,
}

fn cut_or(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    if frame::is_cut(&error) { Cut.into() } else { error }
}

impl Link {
    pub fn new(input: impl Read + 'static, output: impl Write + 'static) -> Result<Self> {
        let input = BufReader::with_capacity(BUFFER_BYTES, Box::new(input) as _);
        let output = BufWriter::with_capacity(BUFFER_BYTES, Box::new(output) as _);
        let mut link = Self { input, output, has_heard: false, sent: 0, received: 0 };
        link.write(frame::greeting(WHAT).as_bytes()).map(|()| link)
    }

    /// Says it, and sends off all that has been said.
    pub(crate) fn say_now(&mut self, message: &impl Serialize) -> Result<()> {
        self.say(message).and_then(|()| self.flush())
    }

    /// It may not leave until the next [`flush`](Self::flush).
    pub fn say(&mut self, message: &impl Serialize) -> Result<()> {
        self.write(&frame::encode(message)?)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.output.flush().map_err(cut_or)
    }

    /// None if the other end has hung up between two messages.
    pub fn hear<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if !std::mem::replace(&mut self.has_heard, true) {
            let greeted = frame::expect_greeting(&mut self.input, WHAT);
            if !greeted.map_err(|why| cut_or(why.context("the other end does not speak as zzz does")))? {
                return Ok(None);
            }
        }
        let Some(frame) = frame::read(&mut self.input).map_err(cut_or)? else { return Ok(None) };
        self.received += frame.len() as u64;
        frame::decode(&frame).map(Some)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.sent += bytes.len() as u64;
        self.output.write_all(bytes).map_err(cut_or)
    }
}
