//! A medium of your own, whose children run at the other end of a socket. `cargo test --example remote` holds it to the
//! conformance suite.
//!
//! Each incarnation is one connection, on which both ends write lines. The medium sends a program, and later perhaps
//! `stop` or `kill`. The agent sends `ready` and `alive`, and last of all `done` or `failed WHY`.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, tcp::WriteHalf};
use tokio::sync::Notify;
use tokio::time::sleep;
use zzz_supervisor::{Child, Drivers, Exit, Link, Medium, Port, Supervisor};

const REMOTE: Port<&str> = Port::new("remote");

/// The medium.
struct Remote(SocketAddr);

impl Medium for Remote {
    type Program = &'static str;

    async fn run(&self, program: &&str, link: Link) -> Exit {
        // The agent kills a child whose connection is lost. Over a real network, wait out a lease here to be sure of it.
        self.attend(program, link).await.unwrap_or_else(Exit::error)
    }
}

impl Remote {
    async fn attend(&self, program: &str, link: Link) -> io::Result<Exit> {
        let mut stream = TcpStream::connect(self.0).await?;
        let (reports, mut orders) = stream.split();
        let steer = async {
            say(&mut orders, program).await?;
            link.stop_requested().await;
            if !link.is_kill_ordered() {
                say(&mut orders, "stop").await?;
            }
            link.kill_ordered().await;
            say(&mut orders, "kill").await
        };
        let listen = async {
            let mut reports = BufReader::new(reports).lines();
            loop {
                match reports.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?.as_str() {
                    "ready" => link.ready(),
                    "alive" => link.alive(),
                    "done" => return Ok(Exit::Normal),
                    failure => return Ok(Exit::error(failure.trim_start_matches("failed "))),
                }
            }
        };
        tokio::select! {
            exit = listen => exit,
            never = then_pend(steer) => never,
        }
    }
}

/// The other end. It shares nothing with the tree, and could be on another machine.
#[derive(Default)]
struct Agent {
    running: AtomicUsize,
    cleanups: AtomicUsize,
}

impl Agent {
    async fn start() -> io::Result<(Arc<Self>, SocketAddr)> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (agent, address) = (Arc::<Self>::default(), listener.local_addr()?);
        let serving = Arc::clone(&agent);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&serving).host(stream));
            }
        });
        Ok((agent, address))
    }

    async fn host(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        let (orders, mut reports) = stream.split();
        let (mut orders, stop) = (BufReader::new(orders).lines(), Notify::new());
        let program = orders.next_line().await?.unwrap_or_default();
        let killed = async {
            while orders.next_line().await.is_ok_and(|order| order.as_deref() == Some("stop")) {
                stop.notify_one();
            }
        };
        self.running.fetch_add(1, SeqCst);
        let end = tokio::select! {
            end = self.interpret(&program, &stop, &mut reports) => end,
            () = killed => Err(io::Error::other("killed")),
        };
        self.running.fetch_sub(1, SeqCst);
        say(&mut reports, &end.map_or_else(|why| format!("failed {why}"), |()| "done".into())).await
    }

    async fn interpret(&self, program: &str, stop: &Notify, reports: &mut WriteHalf<'_>) -> io::Result<()> {
        for word in program.split(' ') {
            match word {
                "ready" => say(reports, "ready").await?,
                "nap" => sleep(Duration::from_millis(20)).await,
                "hang" => std::future::pending().await,
                "serve" => {
                    while tokio::time::timeout(Duration::from_millis(20), stop.notified()).await.is_err() {
                        say(reports, "alive").await?;
                    }
                }
                "tidy" => _ = self.cleanups.fetch_add(1, SeqCst),
                other => return Err(io::Error::other(format!("cannot {other}"))),
            }
        }
        Ok(())
    }
}

async fn say(to: &mut WriteHalf<'_>, line: &str) -> io::Result<()> {
    to.write_all(format!("{line}\n").as_bytes()).await
}

/// An order that cannot be sent ends nothing: the last report may be on its way.
async fn then_pend<T>(work: impl Future) -> T {
    work.await;
    std::future::pending().await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (_, address) = Agent::start().await?;
    let app = Supervisor::new("app")
        .child(Child::new("steady", REMOTE, "ready serve tidy"))
        .child(Child::new("flaky", REMOTE, "ready nap fly"))
        .prepare(Drivers::new().bind(REMOTE, Remote(address)))?;

    let mut steps = app.steps();
    let tree = app.start();
    while let Some(step) = steps.next().await {
        println!("{}", step?);
    }
    if let Err(failure) = tree.wait().await {
        println!("{failure:#}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use zzz_supervisor::conformance::{Fixture, Role, check};

    use super::*;

    struct Bench(Arc<Agent>, SocketAddr);

    impl Fixture for Bench {
        type Medium = Remote;

        fn medium(&self) -> Remote {
            Remote(self.1)
        }

        fn program(&self, role: Role) -> Option<&'static str> {
            Some(match role {
                Role::Serve | Role::KeepAlive => "ready serve nap tidy",
                Role::NeverReady => "serve nap tidy",
                Role::Finish => "ready nap",
                Role::Fail => "ready nap fly",
                Role::FailToStart => "fly",
                Role::Stubborn(_) => "ready hang",
                _ => return None,
            })
        }

        fn running(&self) -> usize {
            self.0.running.load(SeqCst)
        }

        fn cleanups(&self) -> usize {
            self.0.cleanups.load(SeqCst)
        }
    }

    #[tokio::test]
    async fn conforms() -> Result<(), Box<dyn Error>> {
        let (agent, address) = Agent::start().await?;
        Ok(check(&Bench(agent, address)).await?)
    }
}
