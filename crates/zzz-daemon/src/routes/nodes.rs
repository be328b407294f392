//! Routes for the nodes of a cluster, and for having a job's directory here when it has run on another.

use axum::Json;
use axum::extract::State;
use zzz_api::reply;
use zzz_api::request::Drain;
use zzz_core::id::{Ids, JobId};
use zzz_core::name::Name;
use zzz_store::ledger::Snapshot;

use super::http::{Body, Named, Token};
use super::waits::Look;
use super::{Context, Shared};
use crate::batch::{Change, NodeChange};
use crate::error::Result;
use crate::underway::files_of;
use crate::view::nodes;

impl Context {
    pub(super) async fn show_papers(&self, ids: Ids) -> Result<()> {
        let Some(courier) = &self.courier else { return Ok(()) };
        for id in ids.iter() {
            courier.show(id).await?;
        }
        Ok(())
    }

    /// With its attachments, for a job that is to be sent on from here.
    pub(super) async fn bring_whole(&self, id: JobId) -> Result<()> {
        let Some(courier) = &self.courier else { return Ok(()) };
        let files = self.reader.ask(move |ledger| {
            Ok(ledger.job(id)?.map(|job| ledger.definition(job.definition)).transpose()?.map(|job| files_of(&job)))
        });
        courier.bring_files(id, files.await?.unwrap_or_default()).await?;
        Ok(courier.show(id).await?)
    }
}

pub async fn all(State(context): Shared) -> Result<Json<Vec<reply::Node>>> {
    let here = context.here.clone();
    let shown = context.reader.ask(move |ledger| {
        let queues = ledger.queues()?;
        Ok(nodes::all(ledger, &here)?.into_iter().map(|node| nodes::show(node, &queues, &here)).collect())
    });
    shown.await.map(Json)
}

pub async fn drain(
    State(context): Shared,
    Named(name): Named<Name>,
    token: Token,
    body: Body,
) -> Result<Json<reply::Node>> {
    let (Drain { undo, wait }, here) = (body.parse()?, context.here.clone());
    context.change(Change::Node(NodeChange::Drain { name: name.clone(), is_draining: !undo }), token).await?;
    let look = move |ledger: &dyn Snapshot| {
        let node = nodes::show(nodes::find(ledger, &here, &name)?, &ledger.queues()?, &here);
        let is_awaited = wait && node.draining && (node.jobs > 0 || !node.singletons.is_empty());
        Ok(if is_awaited { Look::Again(None) } else { Look::Found(node) })
    };
    context.watch(|| context.reader.ask(look.clone())).await.map(Json)
}

pub async fn remove(State(context): Shared, Named(name): Named<Name>, token: Token) -> Result<Json<()>> {
    context.change(Change::Node(NodeChange::Remove(name)), token).await.map(|_| Json(()))
}
