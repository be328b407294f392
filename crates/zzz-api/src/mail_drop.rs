//! The socket on which root's daemon takes other users' mail, and does nothing else.
//!
//! A client writes one [`Posting`] and closes its half. The daemon answers with an [`Answer`]. Both are in MessagePack.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use zzz_core::id::JobId;

use crate::request::Letter;
use crate::{Error, Fault, FaultKind};

/// Long enough for a daemon to be restarted. Only root could start one.
const PERSISTENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub struct Posting {
    /// As the idempotency key of a request.
    pub token: String,
    pub letter: Letter,
}

pub type Answer = Result<Vec<JobId>, Fault>;

pub fn post(socket: &Path, letter: Letter) -> Result<Vec<JobId>, Error> {
    let posting = Posting { token: crate::client::token(), letter };
    let request = rmp_serde::to_vec_named(&posting).map_err(Error::garbled)?;
    let began = Instant::now();
    loop {
        let cause = match exchange(socket, &request) {
            Ok(Err(fault)) if matches!(fault.kind, FaultKind::Stopping | FaultKind::Unanswered) => {
                io::Error::other(fault)
            }
            Ok(answer) => return Ok(answer?),
            Err(cause) => cause,
        };
        if began.elapsed() > PERSISTENCE || cause.kind() == io::ErrorKind::PermissionDenied {
            return Err(Error::Unreachable { socket: socket.into(), cause });
        }
        std::thread::sleep(PAUSE);
    }
}

fn exchange(socket: &Path, request: &[u8]) -> io::Result<Answer> {
    let (mut stream, mut answer) = (UnixStream::connect(socket)?, Vec::new());
    if crate::client::peer(&stream)?.uid() != 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is not root's"));
    }
    // A refusal may come before the end, and says more than the broken pipe.
    let _ = stream.write_all(request).and_then(|()| stream.shutdown(Shutdown::Write));
    let read = stream.read_to_end(&mut answer);
    rmp_serde::from_slice(&answer).map_err(|_| read.err().unwrap_or(io::ErrorKind::UnexpectedEof.into()))
}
