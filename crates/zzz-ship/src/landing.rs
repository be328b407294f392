//! From a parcel in the depot to a job in the ledger, by way of a directory that the daemon takes in as any other.

use std::fs::{self, File};

use anyhow::Result;
use zzz_api::Client;
use zzz_api::handover::{Land, Standing};
use zzz_core::handover::Settlement;
use zzz_core::id::JobId;
use zzz_core::object::Hash;
use zzz_core::surroundings::Surroundings;
use zzz_store::job_folder::{ENVIRONMENT, MAIN_FILE};

use crate::depot::Depot;
use crate::folder::{self, Place};
use crate::object::{Kind, Lacking, Source};
use crate::parcel::Parcel;
use crate::protocol::Offer;
use crate::{blob, code, walk};

pub struct Landing<'a> {
    pub client: &'a Client,
    /// For a job that brings no environment.
    pub surroundings: &'a Surroundings,
    pub is_bundled: bool,
}

impl Landing<'_> {
    /// None if an object turns out to be missing. The depot then knows of all that are.
    pub fn land(&self, depot: &mut Depot, offer: &Offer) -> Result<Option<Standing>> {
        match self.try_to_land(depot, offer) {
            Err(error) if error.is::<Lacking>() => {
                let mut items = Vec::new();
                walk::Walk::from(offer.parcel).go_on(depot, usize::MAX, |item| items.push(item))?;
                items.iter().try_for_each(|item| depot.get(item.hash).map(drop)).map(|()| None)
            }
            standing => Ok(Some(after_landing(depot, offer, standing?))),
        }
    }

    fn try_to_land(&self, depot: &mut Depot, offer: &Offer) -> Result<Standing> {
        let (parcel, draft, home) = (Parcel::read(depot, offer.parcel)?, depot.draft()?, depot.home().clone());
        let (directory, attachments) = (draft.path.join("job"), draft.path.join("attachments"));
        fs::create_dir(&directory).and_then(|()| fs::create_dir(&attachments))?;
        fs::write(directory.join(MAIN_FILE), code::unpack(depot, parcel.definition)?.to_string())?;
        if let Some(environment) = parcel.environment {
            fs::write(directory.join(ENVIRONMENT), depot.need(environment, &[Kind::Text])?.body())?;
        }
        if let Some(progress) = parcel.progress {
            folder::unpack(depot, progress, &home, &directory)?;
        }
        for (content, root) in parcel.files(depot)? {
            let place = attachments.join(content.to_string());
            if !home.has_attachment(content) || fs::hard_link(home.attachment(content), &place).is_err() {
                home.has_room(blob::length(depot, root)?)?;
                folder::write_file(depot, root, &File::create_new(place)?)?;
            }
        }
        zzz_process::trap::reach("before-landing");
        let standing = self.client.land(&Land {
            waybill: offer.waybill,
            directory: directory.into(),
            attachments: attachments.into(),
            surroundings: self.surroundings.clone(),
            from: offer.from.clone(),
            is_bundled: self.is_bundled,
        });
        zzz_process::trap::reach("after-landing");
        // The draft's path means nothing to anyone.
        standing.map_err(|why| anyhow::anyhow!(why.to_string().replace(&format!("{}/", draft.path.display()), "")))
    }
}

/// So that it is not sent an attachment which it has, only because it has never sent or received that.
pub fn recognise_attachments(depot: &mut Depot, parcel: Hash) -> Result<()> {
    for (content, _) in Parcel::read(depot, parcel)?.files(depot)? {
        let path = depot.home().attachment(content);
        if path.exists() {
            depot.pack_unchanging(&path)?;
        }
    }
    Ok(())
}

/// If it has landed, its chunks can be read from its own files, and their pack can go.
pub fn after_landing(depot: &mut Depot, offer: &Offer, standing: Standing) -> Standing {
    if let Some(Settlement::Landed(id)) = standing.settlement {
        // The job is safe, and the worst that can come of this is being sent something twice.
        let _ = note_places(depot, offer.parcel, id);
    }
    standing
}

fn note_places(depot: &mut Depot, hash: Hash, id: JobId) -> Result<()> {
    let (parcel, home) = (Parcel::read(depot, hash)?, depot.home().clone());
    for (content, root) in parcel.files(depot)? {
        depot.note_file(&home.attachment(content), root)?;
    }
    if let Some(progress) = parcel.progress {
        folder::each_place(depot, progress, |depot, Place { path, content, .. }| {
            content.map_or(Ok(()), |root| depot.note_file(&home.job(id).join(path), root))
        })?;
    }
    walk::closure(depot, hash).and_then(|items| depot.touch(&items))
}
