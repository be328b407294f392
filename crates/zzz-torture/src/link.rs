//! The way from one machine to the other's `zzz receive`, in place of ssh.

use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use crate::machine::Machine;

pub struct Door {
    listener: UnixListener,
    pub socket: PathBuf,
    is_closed: AtomicBool,
}

impl Door {
    pub fn new(machine: &Machine) -> Result<Self> {
        let socket = machine.folder.join("receive");
        let listener = UnixListener::bind(&socket)?;
        fs::set_permissions(&socket, fs::Permissions::from_mode(0o666))?;
        Ok(Self { listener, socket, is_closed: false.into() })
    }

    /// Until it is closed.
    pub fn serve(&self, machine: &Machine) {
        let receive = |sender: UnixStream| -> Result<()> {
            let mut command = machine.command(["receive"]);
            command.stdin(OwnedFd::from(sender.try_clone()?)).stdout(OwnedFd::from(sender)).stderr(Stdio::null());
            let mut recipient = machine.admit(&mut command)?;
            drop(command);
            Ok(recipient.wait().map(drop)?)
        };
        std::thread::scope(|scope| {
            for sender in self.listener.incoming().flatten().take_while(|_| !self.is_closed.load(Ordering::SeqCst)) {
                scope.spawn(move || receive(sender));
            }
        });
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let _ = UnixStream::connect(&self.socket);
    }
}

/// What `zzz send --via` runs.
pub fn carry(socket: &Path) -> Result<()> {
    let mut from_recipient = UnixStream::connect(socket)?;
    let mut to_recipient = from_recipient.try_clone()?;
    std::thread::spawn(move || {
        let _ = pass(&mut io::stdin(), &mut to_recipient);
        to_recipient.shutdown(Shutdown::Write)
    });
    Ok(pass(&mut from_recipient, &mut io::stdout())?)
}

/// Unlike `io::copy`, it holds nothing back.
fn pass(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 1 << 16];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
        to.flush()?;
    }
    Ok(())
}
