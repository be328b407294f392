//! Routes for the trace.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use tokio::time::timeout;
use zzz_api::FaultKind;
use zzz_api::reply::TraceEntry;
use zzz_api::request::Trace;
use zzz_core::name::Name;
use zzz_store::ledger::{About, Order, Snapshot};

use super::events::{self, LastSeen, Page};
use super::http::Query;
use super::reads::page_size;
use super::waits::{Look, patience};
use super::{Context, Shared};
use crate::error::Result;
use crate::view;

impl Context {
    /// One that is no longer declared still has its entries.
    fn services_under(&self, name: &Name) -> Vec<Name> {
        let services = self.services.borrow();
        let found = services.select(&[name.to_string()]);
        found.map_or_else(|_| vec![name.clone()], |all| all.iter().map(|it| it.member.name.clone()).collect())
    }

    async fn entries(&self, Trace { after, before, job, service, limit, wait, .. }: Trace) -> Result<Vec<TraceEntry>> {
        if job.is_some() && service.is_some() {
            return Err(FaultKind::Invalid.with("give `job` or `service`, not both").into());
        }
        let (services, limit) = (service.map(|name| self.services_under(&name)), page_size(limit));
        let order = if after.is_some() && before.is_none() { Order::OldestFirst } else { Order::NewestFirst };
        let numbers = after.map_or(0, |after| after.saturating_add(1))..before.unwrap_or(u64::MAX);
        let look = move |ledger: &dyn Snapshot| {
            let subjects = match &services {
                Some(names) => names.iter().map(About::Service).collect(),
                None => vec![job.map_or(About::Anything, About::Job)],
            };
            let mut entries = Vec::new();
            for about in subjects {
                entries.extend(ledger.trace(about, numbers.clone(), order, limit)?);
                entries.sort_by_key(|&(number, _)| if order == Order::OldestFirst { number } else { !number });
                entries.truncate(limit as usize);
            }
            entries.sort_by_key(|&(number, _)| number);
            Ok(if entries.is_empty() && wait { Look::Again(job) } else { Look::Found(entries) })
        };
        Ok(self.watch(|| self.reader.ask(look.clone())).await?.into_iter().map(view::show_entry).collect())
    }

    async fn page_of_entries(self: Arc<Self>, after: u64, query: Trace) -> Result<Page> {
        let entries = self.entries(Trace { after: Some(after), before: None, ..query }).await?;
        let events = entries.iter().map(|entry| events::event(entry.number, entry)).collect();
        Ok(Page { events, next: Some(entries.last().map_or(after, |last| last.number)) })
    }
}

pub async fn page(State(context): Shared, Query(query): Query<Trace>) -> Result<Json<Vec<TraceEntry>>> {
    let patience = patience(query.timeout_ms.filter(|_| query.wait));
    match timeout(patience, context.entries(query.clone())).await {
        Ok(entries) => entries.map(Json),
        Err(_) => context.entries(Trace { wait: false, ..query }).await.map(Json),
    }
}

pub async fn follow(State(context): Shared, LastSeen(seen): LastSeen, Query(query): Query<Trace>) -> Result<Response> {
    let after = match seen.or(query.after) {
        Some(after) => after,
        None => context.entries(Trace { limit: Some(1), ..Trace::default() }).await?.pop().map_or(0, |it| it.number),
    };
    let first = Arc::clone(&context).page_of_entries(after, Trace { wait: false, ..query.clone() }).await?;
    let (timeout_ms, query) = (query.timeout_ms, Trace { wait: true, ..query });
    Ok(events::follow(first, timeout_ms, move |after| Arc::clone(&context).page_of_entries(after, query.clone())))
}
