//! Getting a job ready to leave, by a link or in a bundle: holding it, and making its parcel.

use anyhow::{Context, Result, bail};
use zzz_api::Client;
use zzz_api::handover::{Hold, Settle};
use zzz_api::reply::Job;
use zzz_core::bytes::Bytes;
use zzz_core::definition::Definition;
use zzz_core::handover::{Destination, Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::state::State;
use zzz_core::words::counted;

use crate::depot::Depot;
use crate::object::{Kind, Object, Sink};
use crate::parcel::Parcel;
use crate::{folder, key};

#[derive(Clone, Default)]
pub struct Terms {
    /// The job stays as it is here, and a new one leaves.
    pub is_copy: bool,
    pub stops: bool,
    pub with_environment: bool,
    /// There, in place of its own.
    pub queue: Option<Name>,
    pub cwd: Option<Bytes>,
}

pub struct Consignment {
    pub job: JobId,
    pub waybill: Waybill,
    pub is_held: bool,
    /// No other process has known this waybill.
    pub is_new: bool,
    /// Whether its directory goes with it.
    has_progress: bool,
    /// Each completes "job 42 …".
    pub remarks: Vec<String>,
}

impl Consignment {
    pub fn begin(client: &Client, id: JobId, to: &Destination, terms: &Terms) -> Result<Self> {
        let waybill = Waybill(u128::from_be_bytes(key::random()?));
        let mut new = Self { job: id, waybill, is_held: false, is_new: true, has_progress: true, remarks: Vec::new() };
        if terms.is_copy {
            let job = client.job(id)?;
            let is_frozen = job.state == State::Paused && job.waiting_for.is_none();
            if is_frozen || matches!(job.state, State::Running | State::RollingBack | State::Succeeded) {
                new.has_progress = false;
                new.remarks
                    .push(format!("has a copy that starts from the beginning, since its state here is {}", job.state));
            }
            new.remarks.extend(
                (!job.after.is_empty() && job.attempts == 0).then(|| "has a copy that waits for no other job".into()),
            );
            return Ok(new);
        }
        client.hold(&Hold { job: id, waybill, to: to.clone(), stop: terms.stops })?;
        match client.job(id)? {
            Job { state: State::Held, handover: Some(it), .. } if it.to.is_same_as(to) => {
                Ok(Self { waybill: it.waybill, is_held: true, is_new: it.waybill == waybill, ..new })
            }
            Job { state, .. } => bail!("job {id} was not moved, since its state has become {state} meanwhile"),
        }
    }

    /// Gives its parcel.
    pub fn pack(&mut self, client: &Client, depot: &mut Depot, terms: &Terms) -> Result<Hash> {
        let (source, home) = (client.job_source(self.job)?, depot.home().clone());
        let definition = Definition::from_object(&zzz_core::object::Object::new(source.source.into()));
        let definition =
            definition.context("its definition does not read; if zzz was upgraded, run `zzz daemon restart`")?;
        let own = Definition { is_cwd_implied: source.is_cwd_implied, after: Vec::new(), ..definition }.unmoored();
        let definition =
            Definition { cwd: terms.cwd.clone().or(own.cwd), queue: terms.queue.clone().or(own.queue), ..own };

        let mut parcel = Parcel::of(&definition.to_sexp(), depot, |content| home.attachment(content))?;
        if self.has_progress && home.job(self.job).exists() {
            let (progress, left_out) = folder::pack(&home.job(self.job), depot)?;
            let remark =
                || format!("goes without {} in its directory: a link, a device or a mount", counted(left_out, "thing"));
            self.remarks.extend((left_out > 0).then(remark));
            parcel.progress = Some(progress);
        }
        if let Some(environment) = source.surroundings.to_object().filter(|_| terms.with_environment) {
            parcel.environment = Some(depot.keep(&Object::new(Kind::Text, &[], environment.bytes())?)?);
        }
        depot.keep(&parcel.to_object()?)
    }

    /// For the recipient's trace.
    pub fn origin(&self) -> String {
        format!("{}job {} on {}", if self.is_held { "" } else { "a copy of " }, self.job, crate::host_name())
    }

    pub fn settle(&self, client: &Client, settlement: Settlement) -> Result<()> {
        if self.is_held {
            zzz_process::trap::reach("before-settling");
            client.settle(&Settle { job: self.job, waybill: self.waybill, settlement })?;
        }
        Ok(())
    }
}
