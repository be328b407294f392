//! Binding one of this home's own names, and making that known.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use zzz_core::attachment::{Attachment, Content};
use zzz_core::binding::{Binding, Record, Version};
use zzz_core::config::{Dht, Directory};
use zzz_core::guid::{Guid, Label, ROOT};
use zzz_core::object::Hash;
use zzz_core::units::Size;
use zzz_sexp::Sexp;
use zzz_store::attachments::{hash_of, holds};
use zzz_store::durable;
use zzz_store::foreign::open_plain;
use zzz_store::home::Home;
use zzz_store::names::Shelf;

use super::directory::{Shelves, object_path};
use super::{MAX_ATTACHED_BYTES, accept, check_size, dht, repack};
use crate::depot::Depot;
use crate::key::{Key, Purpose};
use crate::object::{Sink, Source};
use crate::parcel::Parcel;
use crate::walk;

/// For a file that a definition attaches, as that is read to be published.
pub fn store_file(home: &Home, attachment: &Attachment) -> Result<Content> {
    let names = home.names();
    if let Some(content) = attachment.content {
        ensure!(holds(&names.file(content), content), "no published definition here has a file with that hash");
        return Ok(content);
    }
    let mut file = open_plain(attachment.name.as_path())?;
    ensure!(
        file.metadata()?.len() <= MAX_ATTACHED_BYTES,
        "it is over the limit of {} for a name",
        Size(MAX_ATTACHED_BYTES)
    );
    let content = Content { hash: hash_of(&file)?, is_executable: file.metadata()?.permissions().mode() & 0o111 != 0 };
    if !holds(&names.file(content), content) {
        names.write_with(&names.file(content), |mut draft| {
            file.rewind().and_then(|()| io::copy(&mut file, &mut draft))?;
            (hash_of(draft)? == content.hash).then_some(()).ok_or_else(|| io::Error::other("it is being changed"))
        })?;
    }
    Ok(content)
}

/// Gives the hash of a [publishable](zzz_core::language::publishable) form, under which this home now has it.
pub fn prepare(depot: &mut Depot, form: &Sexp) -> Result<Hash> {
    let names = depot.home().names();
    let parcel = Parcel::of(form, depot, |content| names.file(content))?;
    parcel.files(depot).and_then(|files| check_size(depot, &files))?;
    let hash = depot.keep(&parcel.to_object()?)?;
    Ok(names.set_definition(hash, form).map(|()| hash)?)
}

pub struct Publication<'a> {
    pub project: &'a Label,
    pub definition: Hash,
    /// By default the next, or the same if nothing has changed.
    pub version: Option<Version>,
    /// By default the same as before.
    pub url: Option<String>,
    /// Those that it is to be written to, which may know a later version than this home does.
    pub folders: &'a [&'a Path],
}

pub fn bind(home: &Home, key: &Key, publication: Publication<'_>) -> Result<Record> {
    let Publication { project, definition, version, url, folders } = publication;
    let guid = Guid { owner: key.public(), project: project.clone() };
    for folder in folders {
        // One that is refused is about to be replaced.
        if let Ok(Some(record)) = Shelves::new(Directory::Folder(folder.into()), None).record(&guid) {
            let _ = accept(home, &record);
        }
    }
    let seen = home.names().record(&guid)?.map(|record| record.binding);
    let version = version.unwrap_or(match seen {
        None => Version::Number(1),
        Some(Binding { version: Version::Number(last), definition: was, .. }) if was != definition => {
            Version::Number(last + 1)
        }
        Some(Binding { version, .. }) => version,
    });
    let binding = Binding { guid, version, definition, url: url.or(seen.and_then(|seen| seen.url)) };
    let record = Record { signature: key.sign(Purpose::Binding, binding.statement().as_bytes()), binding };
    accept(home, &record).map(|()| record)
}

/// The record comes last, so that whoever finds it finds all its objects. Any name that is known here will do.
pub fn write_to(depot: &mut Depot, guid: &Guid, folder: &Path) -> Result<()> {
    let record = repack(depot, guid)?;
    let within = |path: String| folder.join(path.trim_start_matches('/'));
    let (place, scratch) = (within(guid.path()), folder.join(ROOT));
    let mut write = || -> Result<()> {
        fs::create_dir_all(within(object_path(record.binding.definition)).with_file_name(""))?;
        fs::create_dir_all(place.with_file_name(""))?;
        for item in walk::closure(depot, record.binding.definition)? {
            let (object, path) = (depot.need_any(item.hash)?, within(object_path(item.hash)));
            if !fs::read(&path).is_ok_and(|found| found == object.bytes()) {
                fs::write(path, object.bytes())?;
            }
        }
        rustix::fs::syncfs(File::open(folder)?)?;
        Ok(durable::replace(&place, format!("{record}\n").as_bytes(), &scratch)?)
    };
    write().with_context(|| format!("cannot publish in {}", folder.display()))
}

/// With all the others that have been announced, since they share the key's packets, and those soon expire.
pub fn announce(home: &Home, key: &Key, new: Option<&Guid>, network: &Dht) -> Result<Vec<Record>> {
    let (names, mut records) = (home.names(), Vec::new());
    let _lock = names.lock()?;
    let mut guids = names.all(Shelf::Announced)?;
    guids.extend(new.filter(|new| !guids.contains(new)).cloned());
    for guid in guids.iter().filter(|guid| guid.owner == key.public()) {
        records.extend(names.record(guid)?);
    }
    dht::publish(network, key, &records).context("cannot publish in the DHT")?;
    new.map(|guid| names.set(Shelf::Announced, guid, Some(String::new()))).transpose()?;
    Ok(records)
}
