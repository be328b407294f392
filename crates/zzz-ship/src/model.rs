//! A model as an object, and as a file. The body of one is hashes in order; it also holds all that the models which it
//! refers to do.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use zzz_core::guid::Label;
use zzz_core::object::Hash;

use crate::bundle::{self, Manifest, ModelEntry, Volumes};
use crate::depot::{Depot, Model};
use crate::key::Key;
use crate::object::{InMemory, Kind, Object, Sink, Source};
use crate::walk;

const PAGE: usize = 4096;

/// `hashes` are in order.
pub fn pack(hashes: &[Hash], sink: &mut dyn Sink) -> Result<Hash> {
    let mut page = |page: &[Hash]| {
        sink.keep(&Object::new(Kind::Model, &[], &page.iter().flat_map(|it| it.0).collect::<Vec<_>>())?)
    };
    let pages = hashes.chunks(PAGE).map(&mut page).collect::<Result<Vec<_>>>()?;
    sink.keep(&Object::new(Kind::Model, &pages, &[])?)
}

pub fn unpack(source: &mut dyn Source, root: Hash) -> Result<Vec<Hash>> {
    let mut hashes = Vec::new();
    for item in walk::closure(source, root)? {
        let page = source.need(item.hash, &[Kind::Model])?;
        let (whole, []) = page.body().as_chunks() else { return Err(page.malformed()) };
        hashes.extend(whole.iter().copied().map(Hash));
    }
    Ok(hashes)
}

/// With no model, what this home itself has. Gives how many objects that is.
pub fn export(depot: &mut Depot, of: Option<&Model>, file: &Path) -> Result<usize> {
    let key = Key::of(depot.home())?;
    let (hashes, name, about) = match of {
        None => (depot.inventory()?, crate::host_name(), Some(key.public())),
        Some(model) => (depot.beliefs(model.id, false)?, model.name.clone(), model.key),
    };
    let mut objects = InMemory::new();
    let root = pack(&hashes, &mut objects)?;
    let manifest =
        Manifest { model: Some(ModelEntry { root, name, about, is_stated: of.is_none() }), ..Manifest::new(&key)? };
    let items = walk::closure(&mut objects, root)?;
    bundle::write(&mut objects, &key, &[(manifest, &items)], file)?.publish().map(|_| hashes.len())
}

/// What a home has said of itself replaces what was believed of it. Hearsay only adds to that.
pub fn import(depot: &mut Depot, file: &Path, name: Option<&Label>) -> Result<Model> {
    let mut volumes = Volumes::read(&[file.into()])?;
    let Manifest { signer, model, .. } = volumes.all[0].manifest.clone();
    let entry =
        model.with_context(|| format!("{} is a bundle with no model; `zzz bundle open` takes it", file.display()))?;
    let (hashes, id) = (unpack(&mut volumes, entry.root)?, depot.model_for(entry.about, &entry.name)?);
    match entry.is_stated && entry.about == Some(signer) {
        true => depot.state(id, &hashes)?,
        false => depot.assume(id, &hashes)?,
    }
    name.map(|name| depot.rename_model(id, name)).transpose()?;
    depot.models()?.into_iter().find(|model| model.id == id).context("it has been forgotten meanwhile")
}

/// What any of them knows or, with `is_common`, what all do. Only what all have stated is stated in the new one.
pub fn combine(depot: &mut Depot, name: &Label, models: &[Model], is_common: bool) -> Result<()> {
    ensure!(depot.models()?.iter().all(|it| it.name != name.as_str()), "there is a model named {name} already");
    let merged = |only_stated, is_common| -> Result<Vec<Hash>> {
        let sets = models.iter().map(|model| Ok(BTreeSet::from_iter(depot.beliefs(model.id, only_stated)?)));
        let merge = |all: BTreeSet<_>, one| if is_common { &all & &one } else { &all | &one };
        Ok(sets.collect::<Result<Vec<_>>>()?.into_iter().reduce(merge).unwrap_or_default().into_iter().collect())
    };
    let (stated, believed) = (merged(true, true)?, merged(false, is_common)?);
    let id = depot.model_for(None, name.as_str())?;
    depot.state(id, &stated).and_then(|()| depot.assume(id, &believed))
}
