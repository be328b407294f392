//! Finding what a name stands for now, and fetching that. It asks only where it has been told to.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail, ensure};
use zzz_core::binding::{Binding, Record, Version};
use zzz_core::config::{Directory, Names};
use zzz_core::guid::{Guid, Reference};
use zzz_core::object::Hash;
use zzz_core::units::Size;
use zzz_core::words::joined;
use zzz_store::home::Home;

use super::directory::{Shelves, Unreachable};
use super::{MAX_ATTACHED_BYTES, accept, check, check_out, dht};
use crate::depot::Depot;
use crate::object::Sink;
use crate::protocol::MAX_WANTED;
use crate::walk::Walk;

/// The most that a name may attach, with room for its definition and for what holds it all together.
const MAX_FETCHED_BYTES: u64 = 2 * MAX_ATTACHED_BYTES;

/// No directory has given an object, and none has given a false one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct OutOfReach(String);

pub struct Resolver<'a> {
    pub home: &'a Home,
    pub places: Names,
    pub heeds_overrides: bool,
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
    /// Why this home lacks the definition, if it does.
    pub lack: Option<anyhow::Error>,
}

/// The best record that there is, which has been checked and not yet accepted.
struct Latest {
    record: Record,
    from: String,
    remarks: Vec<String>,
    /// Where it says that its objects are.
    server: Option<Directory>,
}

impl Resolver<'_> {
    /// A record whose objects are refused is not accepted either.
    pub fn resolve(&self, reference: &Reference) -> Result<Resolution> {
        let names = self.home.names();
        let guid = names.guid(reference)?;
        let named = reference.base.iter().map(|base| base.parse().map_err(anyhow::Error::msg));
        let mut directories =
            named.chain(self.places.directories.iter().cloned().map(Ok)).collect::<Result<Vec<_>>>()?;
        let (definition, from) = match (reference.pin, names.override_of(&guid)?.filter(|_| self.heeds_overrides)) {
            (Some(pin), _) => (pin, "its hash"),
            (None, Some(stand_in)) => (stand_in, "an override in this home"),
            (None, None) => {
                let Latest { record, from, remarks, server } = self.latest(&guid, &directories)?;
                directories.extend(server);
                let Binding { definition, version, .. } = record.binding;
                let lack = match self.fetch(&guid, definition, &directories) {
                    Err(why) if !why.is::<OutOfReach>() => return Err(why),
                    fetched => fetched.err(),
                };
                accept(self.home, &record)?;
                return Ok(Resolution { guid, definition, version: Some(version), from, remarks, lack });
            }
        };
        if self.places.dht.is_some() && names.definition(definition)?.is_none() {
            directories.extend(self.latest(&guid, &[]).ok().and_then(|latest| latest.server));
        }
        self.fetch(&guid, definition, &directories)?;
        Ok(Resolution { guid, definition, version: None, from: from.into(), remarks: Vec::new(), lack: None })
    }

    fn latest(&self, guid: &Guid, directories: &[Directory]) -> Result<Latest> {
        let agent = OnceCell::new();
        let ask = |directory: &Directory| (directory.to_string(), self.shelves(directory, &agent).record(guid), false);
        let from_dht = self.places.dht.iter().map(|network| ("the DHT".into(), dht::record(network, guid), true));
        let (mut sound, mut silences, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for (place, answer, is_dht) in directories.iter().map(ask).chain(from_dht) {
            match answer.and_then(|found| found.map(|record| check(self.home, &record).map(|()| record)).transpose()) {
                Ok(Some(record)) => sound.push((place, record, is_dht)),
                Ok(None) => silences.push((format!("{place} has no record of {guid}"), false)),
                Err(why) if why.is::<Unreachable>() => silences.push((format!("cannot ask {place}: {why:#}"), true)),
                Err(why) => refusals.push(format!("what {place} has is refused: {why:#}")),
            }
        }
        let number = |record: &Record| if let Version::Number(number) = record.binding.version { number } else { 0 };
        sound.sort_by_key(|(_, record, _)| std::cmp::Reverse(number(record)));
        let Some((from, record, _)) = sound.first().cloned() else {
            let remarks: Vec<_> = silences.into_iter().map(|(words, _)| words).collect();
            return match self.home.names().record(guid)?.filter(|_| refusals.is_empty()) {
                Some(record) => Ok(Latest { record, from: "what this home has seen".into(), remarks, server: None }),
                None if refusals.is_empty() && remarks.is_empty() => {
                    bail!("{guid} is not known here, and no directory is set to ask; see `zzz name resolve --help`")
                }
                None => bail!(joined(refusals.iter().chain(&remarks), "; ")),
            };
        };
        for (place, other, _) in &sound {
            let verdict = other.binding.may_follow(&record.binding);
            refusals.extend(verdict.err().map(|why| format!("what {place} has is refused: {why}")));
        }
        // The DHT holds no objects, so to turn it on is to go where its records say.
        let url = sound.into_iter().find(|&(.., is_dht)| is_dht).and_then(|(_, record, _)| record.binding.url);
        let server = url.and_then(|url| url.parse().ok()).filter(|it| matches!(it, Directory::Server(_)));
        let troubles = silences.into_iter().filter_map(|(words, is_trouble)| is_trouble.then_some(words));
        Ok(Latest { record, from, remarks: troubles.chain(refusals).collect(), server })
    }

    /// Unless this home has it already. It fetches only the objects that the depot lacks.
    fn fetch(&self, guid: &Guid, definition: Hash, directories: &[Directory]) -> Result<()> {
        if self.home.names().definition(definition)?.is_some() {
            return Ok(());
        }
        let (mut depot, agent) = (Depot::open(self.home)?, OnceCell::new());
        let shelves = directories.iter().map(|directory| self.shelves(directory, &agent)).collect();
        let fetched = pull(&mut depot, definition, shelves).and_then(|()| check_out(&mut depot, definition));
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
            let object = found.ok_or_else(|| complain(hash, &complaints))?;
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
