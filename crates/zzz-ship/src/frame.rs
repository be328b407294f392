//! What a link and a bundle are made of: a line that says what it is, and then MessagePack values, each after its length.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zzz_core::bytes::Bytes;
use zzz_core::units::Size;

use crate::object::MAX_OBJECT_BYTES;

const FORMAT: u32 = 1;
/// The largest object, and what is said with it.
const MAX_FRAME_BYTES: u64 = MAX_OBJECT_BYTES as u64 + 1024;

pub fn greeting(what: &str) -> String {
    format!("zzz {what} {FORMAT}\n")
}

/// Says whether there was anything to read.
pub fn expect_greeting(from: &mut impl BufRead, what: &str) -> Result<bool> {
    let mut line = Vec::new();
    from.take(200).read_until(b'\n', &mut line)?;
    let text = String::from_utf8_lossy(&line);
    match text.strip_prefix(&format!("zzz {what} ")).and_then(|rest| rest.strip_suffix('\n')?.parse::<u32>().ok()) {
        _ if line.is_empty() => Ok(false),
        Some(FORMAT) => Ok(true),
        Some(other) => bail!("it is in format {other}, and this zzz knows format {FORMAT}; upgrade the older zzz"),
        None => bail!("it starts with \"{:.80}\", and not with \"zzz {what}\"", Bytes(line).to_string()),
    }
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    rmp_serde::encode::write(&mut frame, value)?;
    let length = u32::try_from(frame.len() - 4)?;
    check(length)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// With its length. None at the end, unless that comes within a frame.
pub fn read(from: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    if from.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut head = [0; 4];
    from.read_exact(&mut head)?;
    let length = u32::from_be_bytes(head);
    check(length)?;
    let mut frame = head.to_vec();
    frame.resize(4 + length as usize, 0);
    from.read_exact(&mut frame[4..])?;
    Ok(Some(frame))
}

pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T> {
    rmp_serde::from_slice(&frame[4..])
        .map_err(|why| anyhow::anyhow!(crate::tamed(&why.to_string())))
        .context("a message does not read")
}

pub fn is_cut(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|it| matches!(it.kind(), BrokenPipe | ConnectionReset | UnexpectedEof))
}

fn check(length: u32) -> Result<()> {
    let (size, limit) = (Size(length.into()), Size(MAX_OBJECT_BYTES as u64));
    ensure!(u64::from(length) <= MAX_FRAME_BYTES, "a message of {size} is over the limit of {limit}");
    Ok(())
}
