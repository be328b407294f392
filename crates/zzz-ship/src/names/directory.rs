//! A folder or a static server. It has `zzz/KEY/PROJECT` for each record, and `zzz/objects/HASH` for each object.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use zzz_core::binding::Record;
use zzz_core::config::Directory;
use zzz_core::guid::{Guid, ROOT};
use zzz_core::object::Hash;
use zzz_core::units::Size;
use zzz_store::foreign::open_plain;

use crate::object::{MAX_OBJECT_BYTES, Object};

/// A record may have been given blank lines and comments on its way.
const MAX_RECORD_FILE_BYTES: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: u32 = 5;

pub fn object_path(hash: Hash) -> String {
    format!("/{ROOT}/objects/{hash}")
}

/// It did not answer, which says nothing against what it has.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

pub struct Shelves {
    pub directory: Directory,
    /// For a server.
    agent: Option<ureq::Agent>,
}

impl Shelves {
    pub fn new(directory: Directory, agent: Option<ureq::Agent>) -> Self {
        Self { directory, agent }
    }

    /// Its signature has yet to be checked.
    pub fn record(&self, guid: &Guid) -> Result<Option<Record>> {
        let Some(text) = self.read(&guid.path(), MAX_RECORD_FILE_BYTES)? else { return Ok(None) };
        let record = Record::parse(&text).map_err(|why| anyhow::anyhow!(crate::tamed(&why)))?;
        ensure!(record.binding.guid == *guid, "it has the record of {} in the place of {guid}", record.binding.guid);
        Ok(Some(record))
    }

    pub fn object(&self, hash: Hash) -> Result<Option<Object>> {
        self.read(&object_path(hash), MAX_OBJECT_BYTES)?.map(|bytes| Object::checked(hash, bytes)).transpose()
    }

    fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let unreachable = |why: &dyn std::fmt::Display| Unreachable(crate::tamed(&why.to_string()));
        let content: Box<dyn Read> = match &self.directory {
            Directory::Folder(folder) => match open_plain(&folder.join(&path[1..])) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && folder.is_dir() => return Ok(None),
                file => Box::new(file.map_err(|why| unreachable(&why))?),
            },
            Directory::Server(base) => {
                let mut url = base.clone();
                url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
                let request = self.agent.as_ref().context("a server needs an agent")?.get(url.as_str());
                let request = request.config().max_redirects(MOST_REDIRECTS).timeout_global(Some(PATIENCE)).build();
                let response = request.call().map_err(|why| unreachable(&why))?;
                match response.status().as_u16() {
                    200 => Box::new(response.into_body().into_reader()),
                    404 | 410 => return Ok(None),
                    _ => bail!(unreachable(&format_args!("it answers {}", response.status()))),
                }
            }
        };
        let mut bytes = Vec::new();
        content.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|why| unreachable(&why))?;
        ensure!(bytes.len() <= limit, "{path} is over the limit of {}", Size(limit as u64));
        Ok(Some(bytes))
    }
}
