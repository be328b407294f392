//! The kinds of value that routines are told, each read from a form and written back.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use url::{Position, Url};
use zzz_sexp::Sexp;

use crate::address;
use crate::bytes::Bytes;
use crate::language::form::{c_string, flag, integer, parsed, parsed_by, string, word};
use crate::language::options::Shape;
use crate::language::{JobReader, Problem};
use crate::units::{ExactSize, parse_size};

pub trait Value: Sized {
    fn read(sexp: &Sexp, reader: &JobReader<'_>) -> Result<Self, Problem>;
    fn write(&self) -> Sexp;
}

/// A field of a routine.
pub trait Slot {
    const SHAPE: Shape = Shape::One;
    fn read(&mut self, sexp: &Sexp, reader: &JobReader<'_>) -> Result<(), Problem>;
    fn write(&self) -> Vec<Sexp>;
}

impl<T: Value> Slot for Option<T> {
    fn read(&mut self, sexp: &Sexp, reader: &JobReader<'_>) -> Result<(), Problem> {
        T::read(sexp, reader).map(|value| *self = Some(value))
    }

    fn write(&self) -> Vec<Sexp> {
        self.iter().map(T::write).collect()
    }
}

impl<T: Value> Slot for Vec<T> {
    const SHAPE: Shape = Shape::Texts;

    fn read(&mut self, sexp: &Sexp, reader: &JobReader<'_>) -> Result<(), Problem> {
        T::read(sexp, reader).map(|value| self.push(value))
    }

    fn write(&self) -> Vec<Sexp> {
        self.iter().map(T::write).collect()
    }
}

impl Slot for bool {
    const SHAPE: Shape = Shape::Flag;

    fn read(&mut self, sexp: &Sexp, _: &JobReader<'_>) -> Result<(), Problem> {
        flag(sexp).map(|flag| *self = flag)
    }

    fn write(&self) -> Vec<Sexp> {
        self.then(|| Sexp::word("#t")).into_iter().collect()
    }
}

macro_rules! required {
    ($($type:ty),*) => {$(
        impl Slot for $type {
            fn read(&mut self, sexp: &Sexp, reader: &JobReader<'_>) -> Result<(), Problem> {
                Value::read(sexp, reader).map(|value| *self = value)
            }

            fn write(&self) -> Vec<Sexp> {
                vec![Value::write(self)]
            }
        }
    )*};
}

required!(Link, Location);

macro_rules! values {
    ($($type:ty: |$sexp:ident, $reader:pat_param| $read:expr, |$value:ident| $write:expr;)*) => {$(
        impl Value for $type {
            fn read($sexp: &Sexp, $reader: &JobReader<'_>) -> Result<Self, Problem> {
                $read
            }

            fn write(&self) -> Sexp {
                let $value = self;
                $write
            }
        }
    )*};
}

values! {
    u32: |sexp, _| integer(sexp, 0..=1_000_000), |number| Sexp::word(number);
    String: |sexp, _| word(sexp).map(String::from), |text| Sexp::string(text);
    Bytes: |sexp, _| string(sexp).map(Bytes::from), |bytes| Sexp::string(bytes);
    PathBuf: |sexp, reader| Ok(reader.path(sexp)?.as_path().into()), |path| Sexp::string(Bytes::from(path.clone()));
    Size: |sexp, _| parsed_by(sexp, parse_size).map(Size), |size| Sexp::string(ExactSize(size.0).to_string());
    Addresses: |sexp, _| parsed(sexp), |addresses| Sexp::string(&addresses.written);
    Sender: |sexp, _| parsed(sexp), |sender| Sexp::string(&sender.written);
    Link: |sexp, _| parsed(sexp), |link| Sexp::string(link.0.as_str());
    Host: |sexp, _| parsed(sexp), |host| Sexp::string(&host.0);
    Header: |sexp, _| parsed(sexp), |header| Sexp::string(format!("{}: {}", header.name, header.value));
    Location: |sexp, reader| Location::of(sexp, reader), |location| Sexp::string(location.spelt());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

/// One or more, perhaps with their owners' names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub written: String,
    pub bare: Vec<String>,
}

impl FromStr for Addresses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match address::parse_list(text.as_bytes())? {
            _ if text.contains(char::is_control) => Err("an address is one line".into()),
            bare if bare.is_empty() => Err(format!("there is no mail address in {text:?}")),
            bare => Ok(Self { written: text.trim().into(), bare }),
        }
    }
}

/// One address, or `<>` for mail that must never be answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sender {
    pub written: String,
    pub bare: Option<String>,
}

impl FromStr for Sender {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "<>" {
            return Ok(Self { written: "<>".into(), bare: None });
        }
        match text.parse()? {
            Addresses { written, mut bare } if bare.len() == 1 => Ok(Self { written, bare: bare.pop() }),
            _ => Err("a mail has one sender".into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link(pub Url);

impl Default for Link {
    #[expect(clippy::unwrap_used, reason = "it is a constant")]
    fn default() -> Self {
        Self("http://invalid/".parse().unwrap())
    }
}

impl FromStr for Link {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
            None => Err(format!("{text:?} is not a URL that starts with http:// or https://")),
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("a login in a URL would be stored and shown; `http` takes one in a `:header-file`".into())
            }
            Some(url) => Ok(Self(url)),
        }
    }
}

/// With its port, unless that is HTTP's or HTTPS's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host(String);

impl Host {
    pub fn of(url: &Url) -> Self {
        let end = if matches!(url.port(), Some(80 | 443)) { Position::AfterHost } else { Position::AfterPort };
        Self(url[Position::BeforeHost..end].into())
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = if text.contains("://") { text.parse() } else { format!("http://{text}").parse() };
        let host = url.ok().filter(|Link(url)| url.path() == "/").map(|Link(url)| Self::of(&url));
        host.filter(|host| !host.0.contains(['*', ','])).ok_or_else(|| format!("{text:?} is not the name of one host"))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: String,
    pub value: String,
}

impl FromStr for Header {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        match text.split_once(':').map(|(name, value)| (name.trim(), value.trim())) {
            Some((name, value)) if !name.is_empty() && is_name(name) && !value.contains(char::is_control) => {
                Ok(Self { name: name.into(), value: value.into() })
            }
            _ => Err("a header is one line, with a name, a colon and a value".into()),
        }
    }
}

/// A folder, here or on a host that ssh reaches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub remote: Option<Remote>,
    /// Absolute if it is local. Otherwise it may start from the login's home.
    pub path: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    /// Perhaps with a user and an `@` before it.
    pub host: String,
    pub port: Option<u16>,
}

impl Location {
    fn of(sexp: &Sexp, reader: &JobReader<'_>) -> Result<Self, Problem> {
        let remote = Self::remote(c_string(sexp)?).map_err(|why| Problem::at(sexp, why))?;
        remote.map_or_else(|| Ok(Self { remote: None, path: reader.path(sexp)? }), Ok)
    }

    /// None if `text` is a local path. As for rsync, a colon before any slash makes it another host's.
    pub fn remote(text: &[u8]) -> Result<Option<Self>, String> {
        let (authority, path) = match text.strip_prefix(b"ssh://") {
            Some(rest) => rest.split_at(rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len())),
            None => {
                let first = text.split(|&byte| byte == b'/').next().unwrap_or_default();
                // The colons of an IPv6 address are in brackets. Brackets after a colon are the path's.
                let is_bracketed = first.iter().find(|byte| b"[:".contains(byte)) == Some(&b'[');
                let bracket = first.iter().position(|&byte| byte == b']').filter(|_| is_bracketed).unwrap_or(0);
                let Some(colon) = first[bracket..].iter().position(|&byte| byte == b':') else { return Ok(None) };
                (&text[..bracket + colon], &text[bracket + colon + 1..])
            }
        };
        let authority = String::from_utf8_lossy(authority);
        let port = authority.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = port.unwrap_or((&authority, None));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@:[]".contains(c);
        if host.is_empty()
            || host.starts_with('-')
            || !host.chars().all(is_plain)
            || path.starts_with(b"//")
            || path.starts_with(b":")
        {
            return Err(
                "expected a folder, HOST:FOLDER or ssh://HOST:PORT/FOLDER; write ./ before a name with a colon".into(),
            );
        }
        let path = match path.strip_prefix(b"~/").unwrap_or(path) {
            b"" | b"~" => PathBuf::from("."),
            path => std::path::Path::new(".").join(Bytes::from(path).as_path()).components().collect(),
        };
        Ok(Some(Self { remote: Some(Remote { host: host.into(), port }), path: path.into() }))
    }

    pub fn spelt(&self) -> Bytes {
        let prefix = match &self.remote {
            None => String::new(),
            Some(Remote { host, port: None }) => format!("{host}:"),
            Some(Remote { host, port: Some(port) }) => format!("ssh://{host}:{port}"),
        };
        Bytes([prefix.as_bytes(), &self.path].concat())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelt().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_reads_back_as_it_is_stored() {
        let stored = |text: &str| text.parse::<Host>().ok().map(|host| host.0);
        for text in ["CDN.test", "cdn.test:443", "https://cdn.test:80/"] {
            assert_eq!(stored(text).as_deref(), Some("cdn.test"));
        }
        assert_eq!(stored("cdn.test:8080").as_deref(), Some("cdn.test:8080"));
        assert_eq!(["*.test", "%2A.test", "a%2Cb"].map(stored), [None, None, None]);
    }
}
