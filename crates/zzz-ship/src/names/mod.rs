//! Published definitions and their names.
//!
//! Wherever a record has come from, it goes through [`accept`], and wherever a definition has, through `check_out`.
//! No directory is trusted, so any will do.

mod dht;
mod directory;
mod publish;
mod resolve;

use std::io;

use anyhow::{Context, Result, anyhow, ensure};
use zzz_core::attachment::Content;
use zzz_core::binding::{MAX_RECORD_BYTES, Record};
use zzz_core::guid::Guid;
use zzz_core::object::Hash;
use zzz_core::units::Size;
use zzz_store::attachments::{hash_of, holds};
use zzz_store::home::Home;
use zzz_store::names::Shelf;

use crate::depot::Depot;
use crate::key::Purpose;
use crate::object::Sink;
use crate::parcel::Parcel;
use crate::{blob, code, folder};
pub use publish::{Publication, announce, bind, prepare, store_file, write_to};
pub use resolve::{Resolution, Resolver};

/// Of a definition's attachments together. A few objects can claim any size, and names are taken from anyone.
const MAX_ATTACHED_BYTES: u64 = 1 << 30;

/// Whether this home could take the record. It writes nothing.
pub fn check(home: &Home, record: &Record) -> Result<()> {
    let Record { binding, signature } = record;
    let (guid, version) = (&binding.guid, binding.version);
    ensure!(
        record.to_string().len() <= MAX_RECORD_BYTES,
        "the record of {guid} is over the limit of {MAX_RECORD_BYTES} bytes"
    );
    let is_signed = Purpose::Binding.is_signed(binding.statement().as_bytes(), guid.owner, signature);
    ensure!(is_signed, "the signature on the record of {guid} ({version}) does not hold");
    home.names().record(guid)?.map_or(Ok(()), |seen| binding.may_follow(&seen.binding).map_err(anyhow::Error::msg))
}

pub fn accept(home: &Home, record: &Record) -> Result<()> {
    home.prepare()?;
    let (names, guid) = (home.names(), &record.binding.guid);
    let _lock = names.lock()?;
    check(home, record)?;
    if names.record(guid)?.as_ref() != Some(record) {
        names.set(Shelf::Bindings, guid, Some(record.to_string()))?;
    }
    Ok(())
}

/// Takes a definition that is whole in the depot, and puts it where a `use` finds it for good.
pub(crate) fn check_out(depot: &mut Depot, hash: Hash) -> Result<()> {
    let (parcel, home) = (Parcel::read(depot, hash)?, depot.home().clone());
    let (form, names) = (code::unpack(depot, parcel.definition)?, home.names());
    let is_published = matches!(form.as_list(), Some([head, _, _]) if head.as_symbol() == Some("define"));
    ensure!(is_published, "{hash} is not a published definition");
    let (files, wanted) = (parcel.files(depot)?, zzz_core::language::contents(&form));
    // Or it could name by its hash a file that is in this home and none of its business.
    ensure!(
        files.iter().map(|(content, _)| content).eq(&wanted),
        "{hash} does not come with just the files that it attaches"
    );
    check_size(depot, &files)?;
    for (content, root) in files {
        if !holds(&names.file(content), content) {
            home.has_room(blob::length(depot, root)?)?;
            names.write_with(&names.file(content), |file| {
                folder::write_file(depot, root, file).map_err(io::Error::other)?;
                let is_true = hash_of(file)? == content.hash;
                is_true
                    .then_some(())
                    .ok_or_else(|| io::Error::other(format!("the attachment {content} does not match its hash")))
            })?;
        }
        depot.note_file(&names.file(content), root)?;
    }
    Ok(names.set_definition(hash, &form)?)
}

fn check_size(depot: &mut Depot, files: &[(Content, Hash)]) -> Result<()> {
    let total =
        files.iter().try_fold(0, |total, &(_, root)| blob::length(depot, root).map(|it| it.saturating_add(total)))?;
    ensure!(
        total <= MAX_ATTACHED_BYTES,
        "its attachments are over the limit of {} for a name",
        Size(MAX_ATTACHED_BYTES)
    );
    Ok(())
}

/// Makes sure that the depot has the objects of a name that is known here, and gives its record.
pub(crate) fn repack(depot: &mut Depot, guid: &Guid) -> Result<Record> {
    let names = depot.home().names();
    let unknown = || anyhow!("{guid} has not been fetched; `zzz name resolve` does that");
    let record = names.record(guid)?.ok_or_else(unknown)?;
    let form = names.definition(record.binding.definition)?.ok_or_else(unknown)?;
    let parcel =
        Parcel::of(&form, depot, |content| names.file(content)).with_context(|| format!("{guid} is damaged here"))?;
    let hash = depot.keep(&parcel.to_object()?)?;
    ensure!(
        hash == record.binding.definition,
        "{guid} is damaged here, or was not published in the canonical encoding"
    );
    Ok(record)
}
