//! Routes that change something. Each answers once the change is durable, and has taken effect.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use zzz_api::JobSpec;
use zzz_api::reply::{self, Changed, Skipped};
use zzz_api::request::{Edit, QueueChange, Split, Submission, Verb};
use zzz_core::hook::Via;
use zzz_core::id::{Ids, JobId};
use zzz_core::job::Job;
use zzz_core::life::Rollback;
use zzz_core::merging::Division;
use zzz_core::name::Name;
use zzz_core::selection::Selection;
use zzz_core::state::Stage;
use zzz_store::ledger::{self, Receipt};

use super::http::{Asker, Body, Named, Token, at_leisure};
use super::{Context, Shared};
use crate::admission::{Admission, Proposal};
use crate::attaching::Pins;
use crate::attempts::{Message, Subject};
use crate::batch::Change;
use crate::caretaker::Chore;
use crate::error::Result;
use crate::submission;
use crate::writer::Request;

/// A keeper that is stuck, as on a dead mount, does as it was told when it can; the client need not wait for that.
const KEEPER_PATIENCE: Duration = Duration::from_secs(10);

impl Context {
    pub(super) async fn change(&self, change: Change, token: Token) -> Result<Receipt> {
        self.change_with(change, token, None).await
    }

    pub(super) async fn change_with(&self, change: Change, Token(token): Token, pins: Option<Pins>) -> Result<Receipt> {
        let pins = pins.map(Arc::new);
        self.writer.call(|reply| Request::Change { change, token, pins, reply }, Duration::MAX).await?
    }

    pub(super) async fn admit(&self, of: Proposal, via: Via, asker: Asker, pins: Option<Pins>) -> Result<Receipt> {
        let Asker(caller, Token(token)) = asker;
        self.gatehouse.admit(Admission { of, via, caller }, token, pins).await
    }

    /// For a change that takes a while to make up, as one does that has files to attach.
    pub(super) async fn digest<T: Send + 'static>(
        &self,
        make: impl FnOnce(&mut Pins) -> Result<T> + Send + 'static,
    ) -> Result<(T, Option<Pins>)> {
        let mut pins = self.vault.pins();
        at_leisure(move || Ok((make(&mut pins)?, Some(pins)))).await
    }

    pub(super) async fn rewrite(&self, jobs: &Ids) {
        let _ = self.caretaker.call(|reply| Chore::Rewrite(jobs.clone(), reply), Duration::MAX).await;
    }

    /// Takes out of those that were done as asked the jobs whose rollbacks have failed, and those that beat a cancel.
    async fn check_ends(&self, receipt: &mut Receipt, candidates: Vec<JobId>, verb: Verb) -> Result<()> {
        let viewer = self.viewer().explaining();
        let failed = self.reader.ask(move |ledger| {
            let mut failed = Vec::new();
            for id in candidates {
                let job = ledger.job(id)?.filter(|Job { life, .. }| {
                    life.ended().is_some() && life.rollback == Some(Rollback::Failed)
                        || verb == Verb::Cancel && life.stage() == Stage::Succeeded
                });
                failed.extend(job.map(|job| job.id));
            }
            viewer.jobs(ledger, failed.into_iter())
        });
        for job in failed.await? {
            let kept = if verb == Verb::Remove {
                format!("; it is kept, and `zzz rm {}` now removes it", job.id)
            } else {
                String::new()
            };
            let refused = job.rollback == Some(reply::Rollback::Failed);
            let reason = match refused {
                true => format!("has ended, but {}{kept}", job.why.unwrap_or_default()),
                false => "succeeded before it could be stopped; no handler follows it".into(),
            };
            receipt.jobs = receipt.jobs.iter().filter(|&id| id != job.id).collect();
            receipt.skipped.insert(0, ledger::Skipped { job: job.id, reason, refused });
            receipt.skipped_count += 1;
        }
        Ok(())
    }
}

pub(super) fn changed(receipt: Receipt) -> Json<Changed> {
    let skipped =
        receipt.skipped.into_iter().map(|skip| Skipped { id: skip.job, reason: skip.reason, refused: skip.refused });
    Json(Changed {
        ids: receipt.jobs.iter().collect(),
        skipped: skipped.collect(),
        skipped_count: receipt.skipped_count,
        revived_count: receipt.revived,
    })
}

pub async fn submit(State(context): Shared, asker: Asker, body: Body) -> Result<Json<Changed>> {
    let (size, is_short) = (body.len(), body.is_short());
    let submission: Submission = if is_short { body.parse()? } else { at_leisure(|| body.parse()).await? };
    let is_quick = is_short && submission.source.is_none() && submission.jobs.iter().all(JobSpec::is_plain);
    let (via, is_dry_run) = (submission.via.into(), submission.dry_run);
    let check = move |pins: &mut Pins| Ok(submission::check(submission, "source", size, pins)?);
    let (addition, pins) =
        if is_quick { (check(&mut context.vault.pins())?, None) } else { context.digest(check).await? };
    if is_dry_run {
        return Ok(changed(Receipt::default()));
    }
    context.admit(Proposal::Add(addition), via, asker, pins).await.map(changed)
}

pub async fn post(State(context): Shared, Asker(caller, Token(token)): Asker, body: Body) -> Result<Json<Changed>> {
    context.counter.take(at_leisure(|| body.parse()).await?, caller, token).await.map(changed)
}

pub async fn act(verb: Verb, State(context): Shared, Asker(caller, token): Asker, body: Body) -> Result<Json<Changed>> {
    let mut receipt = context.change(Change::Act(verb, body.parse()?, caller), token).await?;
    let touched = Selection::of(&receipt.jobs.ranges().iter().chain(receipt.underway.ranges()).copied().collect());
    match verb {
        _ if touched.is_empty() => {}
        Verb::Cancel | Verb::Remove | Verb::Rollback | Verb::Abandon => {
            let stops = matches!(verb, Verb::Cancel | Verb::Remove);
            let awaited = if stops { &Stage::WITH_PROCESSES[..] } else { &[Stage::RollingBack] };
            context.until_none(touched.ids_only().narrowed_to(awaited)).await?;
            if verb != Verb::Abandon {
                let stopped = std::mem::take(&mut receipt.stopping).iter().collect();
                context.check_ends(&mut receipt, stopped, verb).await?;
            }
            if verb == Verb::Remove {
                let _ = context.caretaker.call(|reply| Chore::Purge(Some(reply)), Duration::MAX).await;
            }
        }
        Verb::Pause | Verb::Resume => {
            let live = context.attempts.call(Message::CatchUp, Duration::MAX).await?;
            let all_obeyed = async {
                let is_meant = |subject: &Subject| matches!(subject, Subject::Job(id, _) if receipt.jobs.contains(*id));
                for (_, handle) in live.into_iter().filter(|(subject, _)| is_meant(subject)) {
                    handle.obeyed().await;
                }
            };
            let _ = tokio::time::timeout(KEEPER_PATIENCE, all_obeyed).await;
        }
        Verb::RetryFresh => context.rewrite(&receipt.jobs).await,
        Verb::Retry => {}
    }
    Ok(changed(receipt))
}

pub async fn edit(State(context): Shared, asker: Asker, body: Body) -> Result<Json<Changed>> {
    let edit: Edit = body.parse()?;
    let ((select, amendment), pins) = context
        .digest(|pins| Ok(submission::check_edit(&edit, pins).map(|amendment| (edit.select, amendment))?))
        .await?;
    let renice = amendment.is_renice().then(|| amendment.clone());
    if let Some(amendment) = &renice {
        super::renice::refuse_if_forbidden(amendment.alone()).await?;
    }
    let mut receipt = context.admit(Proposal::Edit(select, Box::new(amendment)), Via::Edit, asker, pins).await?;
    if let Some(amendment) = renice {
        context.renice_jobs(&mut receipt, |option| amendment.names(option)).await?;
    }
    context.rewrite(&receipt.jobs).await;
    Ok(changed(receipt))
}

pub async fn merge(State(context): Shared, asker: Asker, body: Body) -> Result<Json<Changed>> {
    context.admit(Proposal::Merge(body.parse()?), Via::Merge, asker, None).await.map(changed)
}

pub async fn split(State(context): Shared, asker: Asker, body: Body) -> Result<Json<Changed>> {
    let Split { select, lines, into } = body.parse()?;
    if lines.is_some() && into.is_some() {
        return Err(submission::invalid("give `lines` or `into`, not both").into());
    }
    let division = lines.map(Division::Lines).or(into.map(Division::Into));
    context.admit(Proposal::Split(select, division), Via::Split, asker, None).await.map(changed)
}

pub async fn set_queue(
    State(context): Shared,
    Named(name): Named<Name>,
    token: Token,
    body: Body,
) -> Result<Json<reply::Queue>> {
    let change: QueueChange = body.parse()?;
    change.check().map_err(submission::invalid)?;
    context.change(Change::SetQueue(name.clone(), change), token).await?;
    super::reads::queue(State(context), Named(name)).await
}

pub async fn remove_queue(State(context): Shared, Named(name): Named<Name>, token: Token) -> Result<Json<()>> {
    context.change(Change::RemoveQueue(name), token).await.map(|_| Json(()))
}

pub async fn stop(State(context): Shared, body: Body) -> Result<Json<reply::Daemon>> {
    // If the mailbox is full, it is stopping already.
    let _ = context.stop.try_send(body.parse()?);
    Ok(Json(context.identity.clone()))
}
