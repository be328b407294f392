//! A closed loop of requests on many connections, from one thread.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};

const CONNECTIONS: usize = 32;

pub struct Protocol {
    pub request: fn(number: usize, job: &str) -> String,
    /// How an answer starts when all is well, and how any answer ends.
    pub success: &'static [u8],
    pub end: &'static [u8],
}

/// As the `zzz` client does it, with a token, but on a connection that stays open.
pub const HTTP: Protocol = Protocol {
    request: |number, job| {
        let headers = format!("host: zzz\r\nidempotency-key: {number:032x}\r\ncontent-length: {}", job.len());
        format!("POST /v1/jobs HTTP/1.1\r\n{headers}\r\n\r\n{job}")
    },
    success: b"HTTP/1.1 200",
    end: b"}",
};

pub const BEANSTALK: Protocol =
    Protocol { request: |_, job| format!("put 0 0 60 {}\r\n{job}\r\n", job.len()), success: b"INSERTED", end: b"\r\n" };

/// Sends `count` jobs, and returns when each has been acknowledged.
pub fn drive(socket: &Path, protocol: &Protocol, count: usize, job: impl Fn(usize) -> String) -> Result<()> {
    let streams = (0..CONNECTIONS).map(|_| UnixStream::connect(socket)).collect::<Result<Vec<_>, _>>()?;
    let mut numbers = 0..count;
    let mut send = |mut stream: &UnixStream| {
        numbers.next().map_or(Ok(()), |number| stream.write_all((protocol.request)(number, &job(number)).as_bytes()))
    };
    streams.iter().try_for_each(&mut send)?;
    let mut polled: Vec<_> = streams.iter().map(|stream| PollFd::new(stream, PollFlags::IN)).collect();
    let mut answers = vec![Vec::new(); CONNECTIONS];
    let mut buffer = [0; 1024];
    let mut acknowledged = 0;
    while acknowledged < count {
        poll(&mut polled, None)?;
        for ((mut stream, answer), _) in
            streams.iter().zip(&mut answers).zip(&polled).filter(|(_, fd)| !fd.revents().is_empty())
        {
            let length = stream.read(&mut buffer)?;
            ensure!(length > 0, "the server hung up");
            answer.extend_from_slice(&buffer[..length]);
            if answer.ends_with(protocol.end) {
                ensure!(answer.starts_with(protocol.success), "refused: {}", answer.escape_ascii());
                answer.clear();
                acknowledged += 1;
                send(stream)?;
            }
        }
    }
    Ok(())
}
