//! Making a bundle: of jobs and names from this home, or of one job from another bundle.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zzz_api::Client;
use zzz_api::handover::Held;
use zzz_core::guid::Guid;
use zzz_core::handover::{Destination, Settlement};
use zzz_core::id::JobId;
use zzz_core::object::Hash;
use zzz_core::state::State;
use zzz_core::units::Size;
use zzz_core::words::joined;
use zzz_store::durable;

use super::file::{Drafts, FRAME_BYTES, TRIMMINGS_BYTES};
use super::{JobEntry, MAX_VOLUMES, Manifest, NameEntry, Volumes, write};
use crate::consign::{Consignment, Terms, settle};
use crate::depot::{Belief, Depot, ModelId};
use crate::key::Key;
use crate::protocol::Offer;
use crate::walk::{self, Item, Walk};
use crate::{frame, names};

#[derive(Clone, Copy)]
pub enum Division {
    Into(NonZeroU16),
    /// Volumes of at most this many bytes.
    BySize(u64),
}

pub struct Order<'a> {
    pub jobs: &'a [JobId],
    pub names: &'a [Guid],
    pub terms: &'a Terms,
    /// What it has stated is left out.
    pub model: Option<ModelId>,
    pub division: Division,
    pub file: &'a Path,
}

pub struct Created {
    pub files: Vec<PathBuf>,
    /// Each is a whole sentence.
    pub remarks: Vec<String>,
}

/// All of the jobs move, or none. After a crash they are held, and doing it again settles that.
pub fn create(client: &Client, depot: &mut Depot, order: &Order<'_>) -> Result<Created> {
    // So that no other process writes a waybill which this one then makes void.
    let turn = File::create(depot.home().depot().join("bundling"))?;
    turn.lock()?;
    if let Some((files, held)) = written_before(client, order)? {
        return settle(client, held, Settlement::Bundled).map(|()| Created { files, remarks: Vec::new() });
    }
    let mut consignments = Vec::new();
    let drafts = draft(client, depot, order, &mut consignments).inspect_err(|_| {
        let _ =
            settle(client, consignments.iter().filter(|it| it.is_new).filter_map(Consignment::held), Settlement::Void);
    })?;
    let files = drafts.publish()?;
    settle(client, consignments.iter().filter_map(Consignment::held), Settlement::Bundled)?;
    let _ = depot.tidy();
    let remarks = consignments.iter().flat_map(|it| it.remarks.iter().map(|remark| format!("job {} {remark}", it.job)));
    Ok(Created { files, remarks: remarks.collect() })
}

/// The whole bundle that has these jobs already, if a crash has come just after it was written; and all that are held for it.
fn written_before(client: &Client, order: &Order<'_>) -> Result<Option<(Vec<PathBuf>, Vec<Held>)>> {
    let (file, mut waybills) = (std::path::absolute(order.file)?, Vec::new());
    for &id in order.jobs.iter().filter(|_| !order.terms.is_copy) {
        let job = client.job(id)?;
        let Some(handover) = job.handover.filter(|_| job.state == State::Held) else { return Ok(None) };
        waybills.push(handover.waybill);
    }
    let numbered = (1..=MAX_VOLUMES).map(|volume| file.with_added_extension(volume.to_string()));
    let files: Vec<_> =
        if file.exists() { vec![file.clone()] } else { numbered.take_while(|file| file.exists()).collect() };
    let found = (!waybills.is_empty()).then(|| Volumes::read(&files).ok()).flatten().map(|volumes| volumes.domains());
    let Some([domain]) = found.as_deref() else { return Ok(None) };
    let held: Vec<_> = domain.jobs.iter().map(|job| Held { job: job.id, waybill: job.offer.waybill }).collect();
    let has_all = waybills.iter().all(|waybill| held.iter().any(|it| it.waybill == *waybill));
    if !has_all || files.len() != usize::from(domain.volumes) {
        return Ok(None);
    }
    durable::sync_folder(&files[0].with_file_name(""))?;
    Ok(Some((files, held)))
}

fn draft(client: &Client, depot: &mut Depot, order: &Order<'_>, consignments: &mut Vec<Consignment>) -> Result<Drafts> {
    let (key, to) = (Key::of(depot.home())?, Destination::Bundle { file: std::path::absolute(order.file)?.into() });
    let (mut manifest, mut roots) =
        (Manifest { leans_on_model: order.model.is_some(), ..Manifest::new(&key)? }, Vec::new());
    for &id in order.jobs {
        let consignment = consignments.push_mut(Consignment::begin(client, id, &to, order.terms)?);
        let parcel =
            consignment.pack(client, depot, order.terms).with_context(|| format!("job {id} cannot be bundled"))?;
        let offer = Offer { waybill: consignment.waybill, parcel, from: consignment.origin() };
        manifest.jobs.push(JobEntry::signed(id, offer, &key));
        roots.push(parcel);
    }
    for guid in order.names {
        let record = names::repack(depot, guid)?;
        manifest.names.push(NameEntry { record: record.to_string(), volumes: Vec::new() });
        roots.push(record.binding.definition);
    }
    let mut cargo = Cargo::default();
    for root in roots {
        let mut items = walk::closure(depot, root)?;
        if let Some(model) = order.model {
            items.retain(|item| !matches!(depot.belief(model, item.hash), Ok(Some(Belief::Stated))));
        }
        cargo.add(items);
    }
    write(depot, &key, &cargo.divide(manifest, order.division)?, order.file)
}

#[derive(Default)]
struct Cargo {
    /// Each once.
    items: Vec<Item>,
    places: HashMap<Hash, usize>,
    /// For each job and then each name, the places of its objects.
    needs: Vec<Vec<usize>>,
}

impl Cargo {
    fn add(&mut self, items: Vec<Item>) {
        let place = |item: Item| {
            *self.places.entry(item.hash).or_insert_with(|| {
                self.items.push(item);
                self.items.len() - 1
            })
        };
        self.needs.push(items.into_iter().map(place).collect());
    }

    fn divide(&self, mut manifest: Manifest, division: Division) -> Result<Vec<(Manifest, &[Item])>> {
        // The manifest says how the objects are divided, and that depends on the room which it leaves them.
        let (mut reserved, mut ends) = (0, Vec::new());
        while let needed = frame::encode(&manifest)?.len() as u64 + TRIMMINGS_BYTES
            && needed > reserved
        {
            (reserved, ends) = (needed, self.ends(division, needed)?);
            let volume_of = |&place: &usize| ends.partition_point(|&end| end <= place) as u16 + 1;
            let of_jobs = manifest.jobs.iter_mut().map(|it| &mut it.volumes);
            let of_names = manifest.names.iter_mut().map(|it| &mut it.volumes);
            for (volumes, needs) in of_jobs.chain(of_names).zip(&self.needs) {
                *volumes = needs.iter().map(volume_of).collect::<BTreeSet<_>>().into_iter().collect();
            }
            manifest.volumes = ends.len() as u16;
        }
        let stretches = [0].iter().chain(&ends).zip(&ends).map(|(&start, &end)| &self.items[start..end]);
        Ok((1..).zip(stretches).map(|(volume, items)| (Manifest { volume, ..manifest.clone() }, items)).collect())
    }

    /// The place that follows each volume's last object.
    fn ends(&self, division: Division, reserved: u64) -> Result<Vec<usize>> {
        let sizes = self.items.iter().map(|item| u64::from(item.bytes) + FRAME_BYTES);
        let mut ends = Vec::new();
        match division {
            Division::Into(count) => {
                let totals: Vec<_> = sizes
                    .scan(0, |total, size| {
                        *total += size;
                        Some(*total)
                    })
                    .collect();
                let share = |volume: u16| totals.last().unwrap_or(&0) * u64::from(volume) / u64::from(count.get());
                ends.extend((1..count.get()).map(|volume| totals.partition_point(|&total| total <= share(volume))));
            }
            Division::BySize(limit) => {
                let (least, mut filled) = (reserved + sizes.clone().max().unwrap_or(0), reserved);
                ensure!(least <= limit, "these volumes must hold at least {}", Size(least + (least / 10).max(1024)));
                for (place, size) in sizes.enumerate() {
                    if filled + size > limit {
                        ends.push(place);
                        filled = reserved;
                    }
                    filled += size;
                }
            }
        }
        ends.push(self.items.len());
        ensure!(ends.len() <= MAX_VOLUMES.into(), "that is over the limit of {MAX_VOLUMES} volumes");
        Ok(ends)
    }
}

/// It keeps its waybill and its sender's signature, so it is the same job, and is trusted no more or less.
pub fn extract(volumes: &mut Volumes, id: JobId, key: &Key, file: &Path) -> Result<()> {
    let domains = volumes.domains();
    let mut found =
        domains.iter().flat_map(|domain| domain.jobs.iter().filter(|job| job.id == id).map(move |job| (domain, job)));
    let (domain, job) = match (found.next(), found.next()) {
        (Some(only), None) => only,
        (None, _) => bail!("it has no job {id}; `zzz bundle show` lists those that it has"),
        _ => bail!("several of these bundles have a job {id}; give the volumes of one"),
    };
    let is_given = |number: &&u16| {
        volumes.all.iter().any(|it| it.manifest.name() == domain.name() && it.manifest.volume == **number)
    };
    let absent = joined(job.volumes.iter().filter(|number| !is_given(number)), ", ");
    ensure!(absent.is_empty(), "some of job {id} is in other volumes: {absent}; give those too");
    let mut items = Vec::new();
    let missing = Walk::from(job.offer.parcel).go_on(volumes, usize::MAX, |item| items.push(item))?;
    let jobs = vec![JobEntry { volumes: vec![1], ..job.clone() }];
    let manifest = Manifest { jobs, leans_on_model: !missing.is_empty(), ..Manifest::new(key)? };
    write(volumes, key, &[(manifest, &items)], file)?.publish().map(drop)
}
