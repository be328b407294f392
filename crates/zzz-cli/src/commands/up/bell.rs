//! Waking a thread that is in `poll`.

use std::io;
use std::os::unix::net::UnixStream;

pub struct Bell(UnixStream);

impl Bell {
    /// With the end to poll.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (rope, bell) = UnixStream::pair()?;
        rope.set_nonblocking(true).and(bell.set_nonblocking(true)).map(|()| (Self(rope), bell))
    }

    pub fn ring(&self) {
        let _ = rustix::net::send(&self.0, &[0], rustix::net::SendFlags::NOSIGNAL);
    }
}
