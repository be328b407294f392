//! Getting a job ready to leave, by a link or in a bundle: holding it, and making its parcel.

use std::collections::HashSet;
use std::fs;

use anyhow::{Context, Result, bail};
use zzz_api::Client;
use zzz_api::handover::{Held, Hold, Settle};
use zzz_api::reply::{Job, Rollback};
use zzz_core::bytes::Bytes;
use zzz_core::definition::{Command, Definition};
use zzz_core::flow::layout::{FILES, places_of};
use zzz_core::handover::{Destination, Settlement, Waybill};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::object::Hash;
use zzz_core::state::State;
use zzz_core::words::joined;

use crate::depot::Depot;
use crate::object::{Kind, Object, Sink};
use crate::parcel::Parcel;
use crate::{folder, key};

const MOST_NAMED: usize = 5;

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
            let bar = match job.state {
                State::Paused if job.waiting_for.is_none() => Some("is frozen"),
                State::Running | State::RollingBack => Some("is running"),
                State::Succeeded => Some("has succeeded"),
                _ => (job.rollback == Some(Rollback::Failed)).then_some("is half undone"),
            };
            new.has_progress = bar.is_none();
            new.remarks.extend(bar.map(|bar| format!("{bar}, so its copy starts from the beginning")));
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
        let is_leaving_files =
            source.is_cwd_implied && !definition.cwd.as_ref().is_some_and(|it| home.is_work_folder(it.as_path()));
        let own = Definition { is_cwd_implied: source.is_cwd_implied, after: Vec::new(), ..definition }.unmoored();
        let definition =
            Definition { cwd: terms.cwd.clone().or(own.cwd), queue: terms.queue.clone().or(own.queue), ..own };
        if definition.cwd.is_none() {
            definition.may_run_in_a_home().map_err(anyhow::Error::msg)?;
            let remark =
                |program| format!("runs {program} in a new folder, which lacks that; it needs --attach or --cwd");
            self.remarks.extend(local_program(&definition).filter(|_| is_leaving_files).map(remark));
        }

        let mut parcel = Parcel::of(&definition.to_sexp(), depot, |content| home.attachment(content))?;
        if self.has_progress && home.job(self.job).exists() {
            parcel.progress = Some(self.pack_directory(depot, &definition)?);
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

    /// None for a copy.
    pub fn held(&self) -> Option<Held> {
        self.is_held.then_some(Held { job: self.job, waybill: self.waybill })
    }

    fn pack_directory(&mut self, depot: &mut Depot, definition: &Definition) -> Result<Hash> {
        let directory = depot.home().job(self.job);
        let (root, mut left_out) = folder::pack(&directory, depot)?;
        // A bundle's recipient could not say in time that it is past a limit.
        folder::each_place(depot, root, |_, _| Ok(()))?;
        let attached = definition.with_handlers().into_iter().flat_map(Definition::attachments).flat_map(places_of);
        let attached: HashSet<_> = attached.filter_map(|place| Some(place.iter().nth(1)?.to_owned())).collect();
        let beside = fs::read_dir(directory.join(FILES)).into_iter().flatten().flatten();
        left_out.extend(beside.filter(|entry| !attached.contains(&entry.file_name())).map(|entry| entry.path()));
        if !left_out.is_empty() {
            let named = left_out
                .iter()
                .take(MOST_NAMED)
                .map(|path| Bytes::from(path.strip_prefix(&directory).unwrap_or(path).to_owned()));
            let (named, more) = (joined(named, ", "), left_out.get(MOST_NAMED).map_or("", |_| ", …"));
            self.remarks.push(format!(
                "goes without {named}{more}: no link or device travels, and from {FILES}/ only attachments"
            ));
        }
        Ok(root)
    }
}

pub fn settle(client: &Client, jobs: impl IntoIterator<Item = Held>, settlement: Settlement) -> Result<()> {
    let jobs: Vec<_> = jobs.into_iter().collect();
    if !jobs.is_empty() {
        zzz_process::trap::reach("before-settling");
        client.settle(&Settle { jobs, settlement })?;
    }
    Ok(())
}

/// The first that is named by a path from the job's directory.
fn local_program(job: &Definition) -> Option<Bytes> {
    job.with_handlers().into_iter().filter(|it| it.cwd.is_none() && it.steps.is_none()).find_map(|it| {
        let program = match &it.command {
            Command::Run(argv) => &argv.first()?[..],
            Command::Sh(script) => script.trim_ascii_start().split(u8::is_ascii_whitespace).next()?,
            Command::Routine(_) => return None,
        };
        program.starts_with(b"./").then(|| program.into())
    })
}
