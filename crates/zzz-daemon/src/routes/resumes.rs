//! Routes that go on with a job's progress: from its directory, or under an edited definition.

use std::fs;

use axum::Json;
use axum::extract::State;
use zzz_api::FaultKind;
use zzz_api::reply::{Changed, Reworked};
use zzz_api::request::{FromDirectory, RetryWith};
use zzz_core::explain::briefly;
use zzz_core::hook::Via;
use zzz_core::id::JobId;
use zzz_core::state::Stage;
use zzz_store::durable;
use zzz_store::foreign::Copy;
use zzz_store::job_folder::Identity;
use zzz_store::ledger::Receipt;

use super::changes::changed;
use super::http::{Asker, Body, Token, at_leisure};
use super::{Context, Shared};
use crate::admission::Proposal;
use crate::attaching::Pins;
use crate::batch::{Change, Rework};
use crate::caretaker::Chore;
use crate::error::{Error, Result, unanswered};
use crate::resumption::{Fallback, Found};
use crate::submission::{self, invalid};

pub async fn retry_with(State(context): Shared, asker: Asker, body: Body) -> Result<Json<Reworked>> {
    let RetryWith { job, source, directory, dry_run } = body.parse()?;
    let folder = submission::absolute(directory)?;
    let (jobs, pins) = context.digest(move |pins| Ok(submission::read(&source, "source", &folder, pins)?)).await?;
    let [definition] = jobs.try_into().map_err(|_| invalid("the file must hold just one job"))?;
    let rework = Box::new(Rework { job, definition, is_dry_run: dry_run });
    let mut receipt = context.admit(Proposal::Rework(rework), Via::Edit, asker, pins).await?;
    context.rewrite(&receipt.jobs).await;
    let (kept, dropped) = (std::mem::take(&mut receipt.kept), std::mem::take(&mut receipt.dropped));
    Ok(Json(Reworked { changed: changed(receipt).0, kept, dropped }))
}

pub async fn from_directory(State(context): Shared, asker: Asker, body: Body) -> Result<Json<Changed>> {
    let FromDirectory { directory, surroundings } = body.parse()?;
    let folder = submission::absolute(Some(directory))?;
    let fallback = submission::environment_or_login(surroundings.as_ref())?;
    let found = at_leisure(move || Ok(Found::at(&folder)?)).await?;
    context.refuse_if_unfinished(found.identity).await?;
    let home = context.home.clone();
    let ((resumption, copy), pins) =
        context.digest(move |pins| Ok(found.take_in(&home, Fallback::Makeshift(fallback), pins)?)).await?;
    let entry = |id| Proposal::Resume(id, Box::new(resumption));
    context.install(copy, entry, Via::Submit, asker, pins).await.map(changed)
}

impl Context {
    /// The id is committed first, so that the directory can be in its place before the job is.
    pub(super) async fn install(
        &self,
        copy: Copy,
        entry: impl FnOnce(JobId) -> Proposal,
        via: Via,
        asker: Asker,
        pins: Option<Pins>,
    ) -> Result<Receipt> {
        let Asker(_, Token(token)) = &asker;
        let reserved = self.change(Change::Reserve, Token(token.as_ref().map(|token| format!("{token}-id")))).await?;
        let id: JobId = reserved.jobs.iter().next().ok_or_else(unanswered)?;
        let (place, _expectation) = (self.home.job(id), self.litter.expect(id));
        at_leisure(move || {
            let moved = || {
                fs::create_dir_all(place.with_file_name("")).and_then(|()| durable::rename(&copy.folder, &place))?;
                place.ancestors().nth(2).map_or(Ok(()), durable::sync_folder)
            };
            // It is there already if this request has been made before.
            (!place.exists()).then(moved).transpose().map_err(|error| FaultKind::Unavailable.with(error).into())
        })
        .await?;
        let share = async || match &self.courier {
            Some(courier) => courier.send_ahead(id).await,
            None => Ok(()),
        };
        share().await?;
        let receipt = self.admit(entry(id), via, asker, pins).await;
        // After any other error, it may have been committed.
        let is_refused = matches!(&receipt, Err(Error::Refused(fault)) if fault.kind == FaultKind::Refused);
        if is_refused || receipt.as_ref().is_ok_and(|receipt| !receipt.jobs.contains(id)) {
            let _ = self.home.condemn(id).map(|()| self.caretaker.try_send(Chore::Purge(None)));
            let _ = share().await;
        }
        let receipt = receipt?;
        self.rewrite(&receipt.jobs).await;
        Ok(receipt)
    }

    async fn refuse_if_unfinished(&self, identity: Option<Identity>) -> Result<()> {
        let (Some(Identity { id, added }), now) = (identity, self.clock.now()) else { return Ok(()) };
        let found = self.reader.ask(move |ledger| Ok(ledger.job(id)?)).await?;
        match found.filter(|job| job.added == added && (job.life.ended().is_none() || job.life.stage() == Stage::Moved))
        {
            None => Ok(()),
            Some(job) if job.life.stage() == Stage::Moved => {
                let advice =
                    format!("`zzz send {id} --copy` or `zzz bundle create {id} --copy` makes a second job of it");
                Err(FaultKind::Refused
                    .with(format_args!("job {id} has moved, and may be running elsewhere; {advice}"))
                    .into())
            }
            Some(job) => {
                let message =
                    format!("this is the directory of job {id}, which {}; it must end first", briefly(&job, now));
                Err(FaultKind::Refused.with(message).into())
            }
        }
    }
}
