//! What every request shares: the settings, and two ways to the daemon. Neither starts one.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWrite;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use zzz_api::{Client, Error, Fault, FaultKind, Starter};

use crate::Settings;

pub const NO_DAEMON: &str = "the daemon is not running; `zzz daemon start` starts it";

pub type Shared = State<Arc<Site>>;

pub struct Site {
    pub settings: Settings,
    pub client: Client,
}

/// One that was stopped on purpose stays so, however many pages are open.
struct Never;

impl Starter for Never {
    fn start(&self) -> Result<(), String> {
        Err(NO_DAEMON.into())
    }

    fn on_stopped(&self) {}
}

impl Site {
    pub fn new(settings: Settings) -> Self {
        Self { client: Client::new(settings.socket.clone(), Never), settings }
    }

    /// On a thread, where it can use the blocking client.
    pub async fn ask<R: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Fault> {
        let site = Arc::clone(self);
        match tokio::task::spawn_blocking(move || work(&site)).await.map_err(unanswered)? {
            Ok(answer) => Ok(answer),
            Err(Error::Fault(fault)) => Err(fault),
            Err(error) => Err(FaultKind::Unavailable.with(error)),
        }
    }

    /// Both bodies are streamed, and dropping this hangs up.
    pub async fn send(&self, request: Request) -> Result<Response, Fault> {
        let stream = self.client.connect().map_err(|error| FaultKind::Unavailable.with(error))?;
        let stream = stream.ok_or_else(|| FaultKind::Unavailable.with(NO_DAEMON))?;
        let stream = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)).map_err(unanswered)?;
        let (reader, writer) = stream.into_split();
        let stream = TokioIo::new(tokio::io::join(reader, Heedless(writer)));
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.map_err(unanswered)?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await.map_err(unanswered)?.map(Body::new))
    }

    /// For a GET that waits, and must not outlive the page that it is for.
    pub async fn poll<R: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<R, Fault> {
        let uri = format!("{path}?{}", serde_urlencoded::to_string(query).map_err(unanswered)?);
        let response = self.send(Request::get(uri).body(Body::empty()).map_err(unanswered)?).await?;
        let is_done = response.status().is_success();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(unanswered)?;
        match is_done {
            true => serde_json::from_slice(&body).map_err(unanswered),
            false => Err(serde_json::from_slice(&body).map_err(unanswered)?),
        }
    }
}

/// The daemon may refuse a request before it has read it all, and its answer says more than the broken pipe.
struct Heedless(OwnedWriteHalf);

impl AsyncWrite for Heedless {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes).map(|written| written.or(Ok(bytes.len())))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

pub fn unanswered(cause: impl std::fmt::Display) -> Fault {
    FaultKind::Unanswered.with(format_args!("the daemon has not answered: {cause}"))
}
