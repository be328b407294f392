//! Opening volumes: their objects go to the depot, and each job or name that is then whole is taken in.

use anyhow::{Result, anyhow};
use zzz_api::Client;
use zzz_api::handover::Standing;
use zzz_core::binding::Record;
use zzz_core::guid::PublicKey;
use zzz_core::handover::Settlement;
use zzz_core::id::JobId;
use zzz_core::object::Hash;
use zzz_core::surroundings::Surroundings;

use super::{JobEntry, Manifest, Volumes};
use crate::depot::Depot;
use crate::landing::{Landing, recognise_attachments};
use crate::object::{Lacking, Sink, Source};
use crate::{names, tamed, walk};

pub struct Opener<'a> {
    pub client: &'a Client,
    pub surroundings: Surroundings,
    pub is_trusted: &'a dyn Fn(PublicKey) -> bool,
}

pub struct Report {
    pub thing: Thing,
    pub fate: Fate,
}

pub enum Thing {
    /// By its id where it has come from, and that in words.
    Job(JobId, String),
    Name(String),
}

pub enum Fate {
    Queued {
        id: JobId,
        remarks: Vec<String>,
    },
    QueuedBefore(JobId),
    Bound,
    /// What lies behind these objects is not known yet. With no volume left to open, this home lacks them.
    Incomplete {
        objects: Vec<Hash>,
        unopened: Vec<u16>,
    },
    Untrusted(PublicKey),
    Refused(anyhow::Error),
}

/// What is to be done about one thing, once the objects are in the depot.
enum Task<'a> {
    Land(&'a JobEntry),
    Bind(Record, &'a [u16]),
    None(Fate),
}

impl Opener<'_> {
    pub fn open(&self, depot: &mut Depot, volumes: &mut Volumes) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        for domain in volumes.domains() {
            let tasks = self.tasks(depot, &domain)?;
            // Nothing is kept of a bundle that has nothing to be taken in.
            if tasks.iter().any(|(_, task)| !matches!(task, Task::None(_))) {
                store(depot, volumes, &domain).inspect_err(|_| _ = depot.discard_pack())?;
            }
            for (thing, task) in tasks {
                let fate = match task {
                    Task::Land(job) => self.land(depot, &domain, job),
                    Task::Bind(record, volumes) => bind(depot, &domain, &record, volumes),
                    Task::None(fate) => Ok(fate),
                };
                reports.push(Report { thing, fate: fate.unwrap_or_else(Fate::Refused) });
            }
        }
        // It is still to do the next time.
        let _ = depot.tidy();
        Ok(reports)
    }

    fn tasks<'m>(&self, depot: &Depot, domain: &'m Manifest) -> Result<Vec<(Thing, Task<'m>)>> {
        let mut tasks = Vec::new();
        for entry in &domain.names {
            let record = Record::parse(entry.record.as_bytes())
                .map_err(|why| anyhow!("a name in it is refused: {}", tamed(&why)))?;
            let thing = Thing::Name(record.binding.guid.to_string());
            tasks.push(match names::check(depot.home(), &record) {
                Ok(()) => (thing, Task::Bind(record, &entry.volumes)),
                Err(why) => (thing, Task::None(Fate::Refused(why))),
            });
        }
        for job in &domain.jobs {
            let task = if !(self.is_trusted)(job.signer) {
                Task::None(Fate::Untrusted(job.signer))
            } else if let Some(Settlement::Landed(id)) = self.client.standing(job.offer.waybill)?.settlement {
                Task::None(Fate::QueuedBefore(id))
            } else {
                Task::Land(job)
            };
            tasks.push((Thing::Job(job.id, tamed(&job.offer.from)), task));
        }
        Ok(tasks)
    }

    fn land(&self, depot: &mut Depot, domain: &Manifest, job: &JobEntry) -> Result<Fate> {
        let landing = Landing { client: self.client, surroundings: &self.surroundings, is_bundled: true };
        if !walk::missing(depot, job.offer.parcel)?.is_empty() {
            // What it cannot tell yet is reported below.
            let _ = recognise_attachments(depot, job.offer.parcel);
        }
        // An object may turn out to be missing only when it is read.
        for _ in 0..2 {
            if let Some(incomplete) = lack(depot, domain, job.offer.parcel, &job.volumes)? {
                return Ok(incomplete);
            } else if let Some(Standing { settlement, remarks }) = landing.land(depot, &job.offer)? {
                let Some(Settlement::Landed(id)) = settlement else { anyhow::bail!("its waybill is void here") };
                return Ok(Fate::Queued { id, remarks });
            }
        }
        Err(Lacking(job.offer.parcel).into())
    }
}

fn store(depot: &mut Depot, volumes: &mut Volumes, domain: &Manifest) -> Result<()> {
    for at in 0..volumes.all.len() {
        if volumes.all[at].manifest.name() != domain.name() {
            continue;
        }
        for hash in std::mem::take(&mut volumes.all[at].objects) {
            depot.keep(&volumes.need_any(hash)?)?;
        }
        depot.note_volume(&domain.name(), volumes.all[at].manifest.volume)?;
    }
    Ok(())
}

fn bind(depot: &mut Depot, domain: &Manifest, record: &Record, volumes: &[u16]) -> Result<Fate> {
    if let Some(incomplete) = lack(depot, domain, record.binding.definition, volumes)? {
        return Ok(incomplete);
    }
    names::check_out(depot, record.binding.definition)?;
    names::accept(depot.home(), record).map(|()| Fate::Bound)
}

fn lack(depot: &mut Depot, domain: &Manifest, root: Hash, volumes: &[u16]) -> Result<Option<Fate>> {
    let (objects, opened) = (walk::missing(depot, root)?, depot.opened_volumes(&domain.name())?);
    let unopened = volumes.iter().copied().filter(|number| !opened.contains(number)).collect();
    Ok((!objects.is_empty()).then_some(Fate::Incomplete { objects, unopened }))
}
