//! Routes that change something. Each answers once the change is durable, and has taken effect.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use zzz_api::reply::{self, Changed, Skipped};
use zzz_api::request::{Edit, Verb};
use zzz_core::name::Name;
use zzz_core::selection::Selection;
use zzz_core::state::Stage;
use zzz_store::ledger::Receipt;

use super::http::{Body, Named, Token};
use super::{Context, Shared};
use crate::attempts::{Message, Subject};
use crate::batch::Change;
use crate::caretaker::Chore;
use crate::error::Result;
use crate::submission;
use crate::writer::Request;

/// A keeper that is stuck, as on a dead mount, does as it was told when it can; the client need not wait for that.
const KEEPER_PATIENCE: Duration = Duration::from_secs(10);

impl Context {
    pub(super) async fn change(&self, change: Change, Token(token): Token) -> Result<Receipt> {
        self.writer.call(|reply| Request::Change { change, token, reply }, Duration::MAX).await?
    }
}

pub(super) fn changed(receipt: Receipt) -> Json<Changed> {
    let skipped =
        receipt.skipped.into_iter().map(|skip| Skipped { id: skip.job, reason: skip.reason, refused: skip.refused });
    Json(Changed {
        ids: receipt.jobs.iter().collect(),
        skipped: skipped.collect(),
        skipped_count: receipt.skipped_count,
    })
}

pub async fn submit(State(context): Shared, token: Token, body: Body) -> Result<Json<Changed>> {
    let size = body.len();
    let addition = body.digest(move |body| Ok(submission::check(body.parse()?, "source", size)?)).await?;
    context.change(Change::Add(Box::new(addition)), token).await.map(changed)
}

pub async fn act(verb: Verb, State(context): Shared, token: Token, body: Body) -> Result<Json<Changed>> {
    let receipt = context.change(Change::Act(verb, body.parse()?), token).await?;
    // A job that was being stopped already is among the skipped.
    let skipped = receipt.skipped.iter().map(|skip| skip.job.into());
    let touched = Selection::of(&receipt.jobs.ranges().iter().copied().chain(skipped).collect());
    match verb {
        _ if touched.is_empty() => {}
        Verb::Cancel | Verb::Remove => {
            context.until_none(touched.ids_only().narrowed_to(&Stage::WITH_PROCESSES)).await?;
            if verb == Verb::Remove {
                let _ = context.caretaker.call(|reply| Chore::Purge(Some(reply)), Duration::MAX).await;
            }
        }
        Verb::Pause | Verb::Resume => {
            let mut live = context.attempts.call(Message::CatchUp, Duration::MAX).await?;
            let all_obeyed = async {
                for handle in receipt.jobs.iter().filter_map(|id| live.remove(&Subject::Job(id))) {
                    handle.obeyed().await;
                }
            };
            let _ = tokio::time::timeout(KEEPER_PATIENCE, all_obeyed).await;
        }
        Verb::Retry => {}
    }
    Ok(changed(receipt))
}

pub async fn edit(State(context): Shared, token: Token, body: Body) -> Result<Json<Changed>> {
    let edit: Edit = body.parse()?;
    let amendment = Box::new(submission::check_edit(&edit)?);
    let receipt = context.change(Change::Edit(edit.select, amendment), token).await?;
    let _ = context.caretaker.call(|reply| Chore::Rewrite(receipt.jobs.clone(), reply), Duration::MAX).await;
    Ok(changed(receipt))
}

pub async fn set_queue(
    State(context): Shared,
    Named(name): Named<Name>,
    token: Token,
    body: Body,
) -> Result<Json<reply::Queue>> {
    context.change(Change::SetQueue(name.clone(), body.parse()?), token).await?;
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
