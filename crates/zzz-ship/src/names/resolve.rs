//! Finding what a name stands for now, and fetching that. It asks only where it has been told to.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail, ensure};
use zzz_core::binding::{Record, Version};
use zzz_core::config::{Directory, Names};
use zzz_core::guid::{Guid, Reference};
use zzz_core::object::Hash;
use zzz_core::units::Size;
use zzz_core::words::joined;
use zzz_store::home::Home;

use super::directory::{Shelves, Unreachable};
use super::{accept, check, check_out, dht};
use crate::depot::Depot;
use crate::object::Sink;
use crate::protocol::MAX_WANTED;
use crate::walk::Walk;

const MAX_FETCHED_BYTES: u64 = 4 << 30;

/// No directory has given an object, and none has given a false one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OutOfReach(String);

pub struct Resolver<'a> {
    pub home: &'a Home,
    pub places: Names,
    /// Called only if a server is to be asked.
    pub agent: &'a dyn Fn() -> ureq::Agent,
}

pub struct Resolution {
    pub guid: Guid,
    pub definition: Hash,
    /// None for a hash that was asked for, or an override.
    pub version: Option<Version>,
    /// In words.
    pub from: String,
    /// About the places that did not answer, or were not believed.
    pub remarks: Vec<String>,
    /// Where its objects may be.
    directories: Vec<Directory>,
}

impl Resolver<'_> {
    pub fn resolve(&self, reference: &Reference) -> Result<Resolution> {
        let names = self.home.names();
        let guid = names.guid(reference)?;
        let named = reference.base.iter().map(|base| base.parse().map_err(anyhow::Error::msg));
        let mut directories =
            named.chain(self.places.directories.iter().cloned().map(Ok)).collect::<Result<Vec<_>>>()?;
        let (definition, from) = match (reference.pin, names.override_of(&guid)?) {
            (Some(pin), _) => (pin, "its hash"),
            (None, Some(stand_in)) => (stand_in, "an override in this home"),
            (None, None) => return self.latest(&guid, directories),
        };
        if self.places.dht.is_some() && names.definition(definition)?.is_none() {
            // Its record there may say where the objects are.
            directories.extend(self.latest(&guid, Vec::new()).into_iter().flat_map(|it| it.directories));
        }
        Ok(Resolution { guid, definition, version: None, from: from.into(), remarks: Vec::new(), directories })
    }

    fn latest(&self, guid: &Guid, mut directories: Vec<Directory>) -> Result<Resolution> {
        let agent = OnceCell::new();
        let ask = |directory: &Directory| (directory.to_string(), self.shelves(directory, &agent).record(guid), false);
        let from_dht = self.places.dht.iter().map(|network| ("the DHT".into(), dht::record(network, guid), true));
        let (mut sound, mut remarks, mut refusals) = (Vec::<(String, Record, bool)>::new(), Vec::new(), Vec::new());
        for (place, answer, is_dht) in directories.iter().map(ask).chain(from_dht) {
            match answer.and_then(|found| found.map(|record| check(self.home, &record).map(|()| record)).transpose()) {
                Ok(found) => sound.extend(found.map(|record| (place, record, is_dht))),
                Err(why) if why.is::<Unreachable>() => remarks.push(format!("cannot ask {place}: {why:#}")),
                Err(why) => refusals.push(format!("what {place} has is refused: {why:#}")),
            }
        }
        // The highest first, so that each of the others is held against it.
        sound.sort_by_key(|(_, it, _)| {
            std::cmp::Reverse(if let Version::Number(number) = it.binding.version { number } else { 0 })
        });
        let mut from = None;
        for (place, record, is_dht) in sound {
            match accept(self.home, &record) {
                Ok(()) => _ = from.get_or_insert(place),
                Err(why) => refusals.push(format!("what {place} has is refused: {why:#}")),
            }
            // The DHT holds no objects, so to turn it on is to go where its records say.
            let server = record
                .binding
                .url
                .and_then(|url| url.parse().ok())
                .filter(|it| is_dht && matches!(it, Directory::Server(_)));
            directories.extend(server);
        }
        ensure!(from.is_some() || refusals.is_empty(), joined(refusals.iter().chain(&remarks), "; "));
        let Some(Record { binding, .. }) = self.home.names().record(guid)? else {
            match directories.is_empty() && self.places.dht.is_none() {
                true => {
                    bail!("{guid} is not known here, and no directory is set to ask; see `zzz name resolve --help`")
                }
                false => bail!(joined([format!("no record of {guid} was found")].iter().chain(&remarks), "; ")),
            }
        };
        let (version, from) = (Some(binding.version), from.unwrap_or("what this home has seen".into()));
        remarks.extend(refusals);
        Ok(Resolution { guid: binding.guid, definition: binding.definition, version, from, remarks, directories })
    }

    /// Unless this home has it already. It fetches only the objects that the depot lacks.
    pub fn fetch(&self, Resolution { guid, definition, directories, .. }: &Resolution) -> Result<()> {
        if self.home.names().definition(*definition)?.is_some() {
            return Ok(());
        }
        let (mut depot, agent) = (Depot::open(self.home)?, OnceCell::new());
        let shelves = directories.iter().map(|directory| self.shelves(directory, &agent)).collect();
        let fetched = pull(&mut depot, *definition, shelves).and_then(|()| check_out(&mut depot, *definition));
        let _ = if fetched.is_ok() { depot.tidy() } else { depot.discard_pack() };
        fetched.with_context(|| format!("cannot fetch {guid}"))
    }

    fn shelves(&self, directory: &Directory, agent: &OnceCell<ureq::Agent>) -> Shelves {
        let agent = matches!(directory, Directory::Server(_)).then(|| agent.get_or_init(self.agent).clone());
        Shelves::new(directory.clone(), agent)
    }
}

fn pull(depot: &mut Depot, root: Hash, mut shelves: Vec<Shelves>) -> Result<()> {
    let (mut walk, mut fetched, mut complaints) = (Walk::from(root), 0, Vec::new());
    loop {
        let wanted = walk.go_on(depot, MAX_WANTED, drop)?;
        if wanted.is_empty() {
            return Ok(());
        }
        for hash in wanted {
            let mut found = None;
            // One that has failed is not asked again.
            shelves.retain(|it| {
                let asked = found.is_none().then(|| it.object(hash).map(|object| found = object));
                asked.transpose().map_err(|why| complaints.push(why.context(it.directory.to_string()))).is_ok()
            });
            let object = match found {
                Some(object) => object,
                None => return Err(complain(hash, &complaints)),
            };
            fetched += object.bytes().len() as u64;
            ensure!(fetched <= MAX_FETCHED_BYTES, "it is over the limit of {}", Size(MAX_FETCHED_BYTES));
            depot.keep(&object)?;
        }
    }
}

fn complain(hash: Hash, complaints: &[anyhow::Error]) -> anyhow::Error {
    let words = joined(complaints.iter().map(|why| format!("{why:#}")), "; ");
    match complaints.iter().all(anyhow::Error::is::<Unreachable>) {
        _ if complaints.is_empty() => OutOfReach(format!("no directory that was asked has the object {hash}")).into(),
        true => OutOfReach(words).into(),
        false => anyhow::Error::msg(words),
    }
}
