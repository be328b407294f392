//! The mail relay. It turns some mail away for now, and writes the rest in the journal before it answers.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use crate::journal::{Event, Journal};
use crate::machine::Host;

pub struct Relay {
    listener: TcpListener,
    pub port: u16,
    is_closed: AtomicBool,
}

impl Relay {
    pub fn new() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        Ok(Self { port: listener.local_addr()?.port(), listener, is_closed: false.into() })
    }

    /// Until it is closed.
    pub fn serve(&self, host: Host, journal: &Journal, mut random: fastrand::Rng) {
        std::thread::scope(|scope| {
            for client in self.listener.incoming().flatten().take_while(|_| !self.is_closed.load(Ordering::SeqCst)) {
                let is_busy = random.u8(0..5) == 0;
                scope.spawn(move || talk(&client, is_busy, |work| journal.note(host, Event::MailDelivered { work })));
            }
        });
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn talk(mut client: &TcpStream, is_busy: bool, deliver: impl Fn(String) -> Result<()>) -> Result<()> {
    let mut lines = BufReader::new(client).lines();
    client.write_all(b"220 relay\r\n")?;
    while let Some(line) = lines.next().transpose()? {
        let reply = match line.get(..4) {
            Some("RCPT") if is_busy => "451 try again later\r\n",
            Some("QUIT") => "221 bye\r\n",
            Some("DATA") => {
                client.write_all(b"354 go on\r\n")?;
                let mut subject = String::new();
                loop {
                    match lines.next().transpose()?.as_deref() {
                        None => return Ok(()),
                        Some(".") => break,
                        Some(line) => subject.extend(line.strip_prefix("Subject: ")),
                    }
                }
                deliver(subject)?;
                "250 taken\r\n"
            }
            _ => "250 ok\r\n",
        };
        client.write_all(reply.as_bytes())?;
    }
    Ok(())
}
