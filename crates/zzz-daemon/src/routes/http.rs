//! The edges of HTTP: who may connect, how a request is read, and how every error is written.

use std::io;
use std::str::FromStr;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::serve::{IncomingStream, Listener};
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;
use zzz_api::{Fault, FaultKind, MAX_TOKEN_BYTES, TOKEN_HEADER};
use zzz_process::trap;

use crate::admission::Caller;
use crate::error::{Error, Result, unanswered};

/// A longer body is read [at leisure](at_leisure).
const MAX_QUICK_BYTES: usize = 256 << 10;
/// The longest list of lines, with room for JSON's escapes.
pub const MAX_BODY_BYTES: usize = 512 << 20;

/// Lets in the daemon's own user and root, going by what the kernel says of the peer.
pub struct OwnerOnly(pub UnixListener);

impl Listener for OwnerOnly {
    type Io = UnixStream;
    type Addr = Caller;

    async fn accept(&mut self) -> (UnixStream, Caller) {
        let owner = rustix::process::geteuid().as_raw();
        loop {
            let (stream, _) = Listener::accept(&mut self.0).await;
            trap::reach("after-accept");
            if let Some(peer) = stream.peer_cred().ok().filter(|peer| peer.uid() == owner || peer.uid() == 0) {
                return (stream, Caller { uid: peer.uid(), pid: peer.pid() });
            }
            tokio::spawn(timeout(Duration::from_secs(1), refuse(stream)));
        }
    }

    fn local_addr(&self) -> io::Result<Caller> {
        Ok(Caller::daemon())
    }
}

impl Connected<IncomingStream<'_, OwnerOnly>> for Caller {
    fn connect_info(stream: IncomingStream<'_, OwnerOnly>) -> Self {
        *stream.remote_addr()
    }
}

/// Who asks for a change that brings in a job, and under which token.
pub struct Asker(pub Caller, pub Token);

impl<S: Send + Sync> FromRequestParts<S> for Asker {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let ConnectInfo(caller) = ConnectInfo::from_request_parts(parts, state).await.map_err(invalid)?;
        Ok(Self(caller, Token::from_request_parts(parts, state).await?))
    }
}

async fn refuse(mut stream: UnixStream) -> io::Result<u64> {
    let body = serde_json::to_string(
        &FaultKind::Forbidden.with("this daemon belongs to another user; set ZZZ_HOME to your own"),
    )?;
    stream
        .write_all(format!("HTTP/1.1 403 Forbidden\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
        .await?;
    // A client that is hung up on before it has spoken never reads why.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let fault = Fault::from(self);
        (StatusCode::from_u16(fault.kind.status()).unwrap_or_default(), Json(fault)).into_response()
    }
}

fn invalid(message: impl ToString) -> Error {
    FaultKind::Invalid.with(message).into()
}

/// JSON, whatever the content type says. An empty body is `{}`.
pub struct Body(Bytes);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        Bytes::from_request(request, state).await.map(Self).map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                invalid(format_args!("the request is over the limit of {} MiB", MAX_BODY_BYTES >> 20))
            }
            _ => invalid(rejection.body_text()),
        })
    }
}

impl Body {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        let json = if self.0.is_empty() { b"{}" } else { &*self.0 };
        zzz_api::from_json(json).map_err(|error| invalid(format_args!("the request does not read: {error}")))
    }

    pub fn is_short(&self) -> bool {
        self.len() < MAX_QUICK_BYTES
    }
}

/// On another thread, so that it holds up no other request.
pub async fn at_leisure<R: Send + 'static>(work: impl FnOnce() -> Result<R> + Send + 'static) -> Result<R> {
    tokio::task::spawn_blocking(work).await.map_err(|_| unanswered())?
}

pub struct Token(pub Option<String>);

impl<S: Send + Sync> FromRequestParts<S> for Token {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match parts.headers.get(TOKEN_HEADER).map(|value| value.to_str()) {
            None => Ok(Self(None)),
            Some(Ok(token)) if (1..=MAX_TOKEN_BYTES).contains(&token.len()) => {
                // What one route has come to would be nonsense as another's answer.
                Ok(Self(Some(format!("{token} {} {}", parts.method, parts.uri.path()))))
            }
            Some(_) => Err(invalid(format_args!("{TOKEN_HEADER} is 1 to {MAX_TOKEN_BYTES} characters of ASCII"))),
        }
    }
}

/// The one variable part of a path.
pub struct Named<T>(pub T);

impl<S: Send + Sync, T: FromStr<Err = String>> FromRequestParts<S> for Named<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Path(text) =
            Path::<String>::from_request_parts(parts, state).await.map_err(|why| invalid(why.body_text()))?;
        text.parse().map(Self).map_err(invalid)
    }
}

pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        serde_urlencoded::from_str(parts.uri.query().unwrap_or_default()).map(Self).map_err(invalid)
    }
}
