//! A TCP server with a child for each connection, and a counter behind a mailbox. It prints each step of its tree.
//!
//! Send it the lines `next`, `status` and `crash`. At TERM it stops accepting, says goodbye, and then stops the counter.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use zzz_supervisor::{
    Address, Backoff, Child, Control, Drivers, Mailbox, Members, Reply, Restart, Stop, Supervisor, TASKS, Task, mailbox,
};

type Fallible = Result<(), Box<dyn Error + Send + Sync>>;

const SECOND: Duration = Duration::from_secs(1);

enum Counter {
    Next(Reply<u64>),
    Crash,
}

async fn count(mut inbox: Mailbox<Counter>) -> Fallible {
    let mut count = 0;
    while let Some(message) = inbox.receive().await {
        count += 1;
        match message {
            Counter::Next(reply) => reply.send(count),
            Counter::Crash => return Err("told to crash".into()),
        }
    }
    Ok(())
}

async fn accept(listener: Arc<TcpListener>, counter: Address<Counter>, tree: Control) -> Fallible {
    let sessions = tree.pool("server/sessions", TASKS);
    loop {
        let ((client, _), counter) = (listener.accept().await?, counter.clone());
        let session = Task::once(|tree: Control, stop: Stop| serve(client, counter, tree, stop));
        // At the ceiling it is refused and dropped, which closes the connection.
        let _ = sessions.start(session).await;
    }
}

async fn serve(mut client: TcpStream, counter: Address<Counter>, tree: Control, stop: Stop) -> Fallible {
    let (input, mut output) = client.split();
    let mut lines = BufReader::new(input).lines();
    while let Some(line) = stop.until(lines.next_line()).await {
        let answer = match line?.as_deref() {
            None => return Ok(()),
            Some("next") => format!("{}\n", counter.call(Counter::Next, SECOND).await?),
            Some("status") => tree.status().await?.to_string(),
            Some("crash") => counter.send(Counter::Crash).await.map(|()| "crashing\n".into())?,
            Some(_) => "say next, status or crash\n".into(),
        };
        output.write_all(answer.as_bytes()).await?;
    }
    Ok(output.write_all(b"goodbye\n").await?)
}

#[tokio::main]
async fn main() -> Fallible {
    // Outside the tree, so that connections wait while the acceptor restarts.
    let listener = Arc::new(TcpListener::bind("127.0.0.1:0").await?);
    println!("process {} listens on {}", std::process::id(), listener.local_addr()?);

    let (counter, inbox) = mailbox(16);
    let server = Supervisor::new("server")
        .intensity(5, 60 * SECOND)
        .backoff(Backoff::new(SECOND / 20, 2.0, SECOND))
        .child(Child::task("counter", || count(inbox)))
        .child(Supervisor::dynamic("sessions", Members::new(TASKS, 100).restart(Restart::Temporary)))
        .child(Child::task("acceptor", |tree: Control| accept(listener, counter, tree)))
        .prepare(Drivers::new())?;

    let mut steps = server.steps();
    let log = async {
        while let Some(step) = steps.next().await {
            println!("{}", step.map_or_else(|missed| missed.to_string(), |step| step.to_string()));
        }
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let (ended, ()) = tokio::join!(server.start().until(terminate.recv()), log);
    ended?;
    Ok(())
}
