//! A database and an HTTP server. If the database fails both restart; if the server fails only it does.

use axum::{Router, routing::get};
use std::{error::Error, io, time::Duration};
use tokio::{net::TcpListener, signal::ctrl_c, time::sleep};
use zzz_supervisor::{Child, Ready, Stop, Strategy, Supervisor};

async fn database(ready: Ready) -> io::Result<()> {
    ready.notify();
    sleep(Duration::from_secs(10)).await;
    Err(io::ErrorKind::ConnectionReset.into())
}

async fn http(ready: Ready, stop: Stop) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    ready.notify();
    let routes = Router::new().route("/", get(async || "hello\n"));
    axum::serve(listener, routes).with_graceful_shutdown(async move { stop.requested().await }).await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).init();
    let app = Supervisor::new("app").strategy(Strategy::RestForOne);
    app.child(Child::task("db", database)).child(Child::task("http", http)).start()?.until(ctrl_c()).await?;
    Ok(())
}
