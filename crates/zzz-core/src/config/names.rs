//! Where the records of names are looked for and published. With no setting, that is nowhere.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use url::Url;
use zzz_sexp::Sexp;

use crate::bytes::Bytes;
use crate::language::Problem;
use crate::language::form::{flag, parsed, several, word};

pub(super) const OPTIONS: [&str; 2] = ["directories", "dht"];
const MAX_LIST: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    pub directories: Vec<Directory>,
    pub dht: Option<Dht>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directory {
    Folder(PathBuf),
    Server(Url),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dht {
    Public,
    /// The nodes that lead into it, each as `HOST:PORT`.
    Private(Vec<String>),
}

impl FromStr for Directory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains("://") && !text.is_empty() {
            return Ok(Self::Folder(text.into()));
        }
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self::Server).ok_or_else(|| format!("{text:?} is not a folder, or an http or https URL"))
    }
}

impl fmt::Display for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => Bytes::from(path.clone()).fmt(f),
            Self::Server(url) => {
                write!(f, "{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
            }
        }
    }
}

impl Names {
    pub(super) fn set(&mut self, option: &str, value: &Sexp) -> Option<Result<(), Problem>> {
        let items = several(value, MAX_LIST).map(<[_]>::iter);
        Some(match (option, flag(value)) {
            ("directories", _) => items.and_then(|it| it.map(directory).collect()).map(|all| self.directories = all),
            ("dht", Ok(is_on)) => {
                self.dht = is_on.then_some(Dht::Public);
                Ok(())
            }
            ("dht", _) => (items.and_then(|it| it.map(node).collect::<Result<Vec<_>, _>>()))
                .map(|nodes| self.dht = (!nodes.is_empty()).then_some(Dht::Private(nodes))),
            _ => return None,
        })
    }
}

fn directory(sexp: &Sexp) -> Result<Directory, Problem> {
    match parsed(sexp)? {
        Directory::Folder(_) => super::absolute(sexp).map(Directory::Folder),
        server => Ok(server),
    }
}

fn node(sexp: &Sexp) -> Result<String, Problem> {
    let has_port = |text: &&str| text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let node = word(sexp).ok().filter(has_port).map(String::from);
    node.ok_or_else(|| Problem::at(sexp, r#"expected #t for the public DHT, or nodes such as ("10.0.0.1:6881")"#))
}
