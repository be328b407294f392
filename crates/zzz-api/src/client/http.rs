//! As much of HTTP as one request and its reply need. It knows nothing of starting daemons, or of asking again.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Fault, Route, TOKEN_HEADER};

pub struct Request {
    pub route: Route,
    /// The path, with any query.
    target: String,
    body: Vec<u8>,
}

impl Request {
    pub fn to(route: Route) -> Self {
        Self { route, target: route.path().into(), body: Vec::new() }
    }

    /// To a route whose path has a variable part.
    pub fn about(route: Route, subject: &str) -> Self {
        Self { route, target: route.path_to(subject), body: Vec::new() }
    }

    pub fn query(self, query: &impl Serialize) -> Result<Self, Error> {
        let query = serde_urlencoded::to_string(query).map_err(Error::garbled)?;
        Ok(Self { target: format!("{}?{query}", self.target), ..self })
    }

    pub fn body(self, body: &impl Serialize) -> Result<Self, Error> {
        Ok(Self { body: serde_json::to_vec(body).map_err(Error::garbled)?, ..self })
    }

    pub fn encode(self, token: Option<String>) -> Vec<u8> {
        let Self { route, target, body } = self;
        let method = route.method().word().to_ascii_uppercase();
        let token = token.map(|token| format!("{TOKEN_HEADER}: {token}\r\n")).unwrap_or_default();
        let head = format!(
            "{method} {target} HTTP/1.1\r\nhost: zzz\r\n{token}content-type: application/json\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        [head.into_bytes(), body].concat()
    }
}

pub struct Reply {
    status: u16,
    body: Vec<u8>,
}

impl Reply {
    pub fn decode<R: DeserializeOwned>(&self) -> Result<R, Error> {
        let garbled = |error: serde_json::Error| Error::Garbled(format!("status {}: {error}", self.status));
        match self.status {
            200..300 => serde_json::from_slice(&self.body).map_err(garbled),
            _ => Err(serde_json::from_slice::<Fault>(&self.body).map_err(garbled)?.into()),
        }
    }
}

pub fn exchange(mut stream: UnixStream, request: &[u8]) -> io::Result<Reply> {
    // The daemon may refuse a request before it has read it all, and its answer says more than the broken pipe.
    let _ = stream.write_all(request);
    let mut received = Vec::new();
    let mut chunk = [0; 4096];
    loop {
        let length = stream.read(&mut chunk)?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        received.extend_from_slice(&chunk[..length]);
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&received).map_err(io::Error::other)? else { continue };
        let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok()).unwrap_or(0);
        let (status, mut body) = (head.code.unwrap_or_default(), received[start..].to_vec());
        let arrived = body.len().min(length);
        body.resize(length, 0);
        stream.read_exact(&mut body[arrived..])?;
        return Ok(Reply { status, body });
    }
}
