//! A real PostgreSQL for nodes to share, and a wire to it that can be cut.

#[path = "../../../zzz-store/tests/postgres/server.rs"]
mod server;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};

pub use server::Server;

/// Whether every sandbox is to be a node on PostgreSQL, in place of having a ledger of its own.
pub fn is_asked_for() -> bool {
    std::env::var_os("ZZZ_TEST_LEDGER").is_some_and(|ledger| ledger == "postgres")
}

/// The URL of a ledger that nobody has used, on a server that lasts as long as some test holds it.
pub fn fresh_ledger() -> (Arc<Server>, String) {
    static SHARED: Mutex<Weak<Server>> = Mutex::new(Weak::new());
    static SCHEMAS: AtomicU32 = AtomicU32::new(0);
    let mut shared = SHARED.lock().unwrap();
    let server = shared.upgrade().unwrap_or_default();
    *shared = Arc::downgrade(&server);
    let url = format!("{}?schema=s{}", url(server.port), SCHEMAS.fetch_add(1, Ordering::Relaxed));
    (server, url)
}

pub fn url(port: u16) -> String {
    format!("postgres://zzz:{}@127.0.0.1:{port}/zzz", server::PASSWORD.replace(':', "%3A"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Whole,
    /// Nothing gets through and nobody is told, until it is whole again.
    Cut,
    /// Once, the server's word that it has committed is lost with the connection. It is then in the state that follows.
    LosingCommit {
        then_refuses: bool,
    },
    Refusing,
    Gone,
}

pub struct Wire {
    pub port: u16,
    state: Arc<(Mutex<State>, Condvar)>,
}

impl Wire {
    pub fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::new((State::Whole.into(), Condvar::new())),
        };
        let state = Arc::clone(&wire.state);
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| *state.0.lock().unwrap() != State::Gone) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, state) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&state));
                    std::thread::spawn(move || carry(from, to, &state));
                }
            }
        });
        wire
    }

    pub fn set(&self, state: State) {
        *self.state.0.lock().unwrap() = state;
        self.state.1.notify_all();
    }

    pub fn state(&self) -> State {
        *self.state.0.lock().unwrap()
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, (state, changed): &(Mutex<State>, Condvar)) {
    const COMMITTED: &[u8] = b"C\0\0\0\x0bCOMMIT\0";
    let (mut buffer, _) = (vec![0; 64 << 10], to.set_nodelay(true));
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        let mut state = changed.wait_while(state.lock().unwrap(), |state| *state == State::Cut).unwrap();
        match *state {
            State::Refusing | State::Gone => break,
            State::LosingCommit { then_refuses }
                if buffer[..length].windows(COMMITTED.len()).any(|it| it == COMMITTED) =>
            {
                *state = if then_refuses { State::Refusing } else { State::Whole };
                break;
            }
            _ => drop(state),
        }
        if length == 0 || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    [from, to].iter().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.set(State::Gone);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
