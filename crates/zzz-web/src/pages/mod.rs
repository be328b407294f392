//! Which page is at which path. Each is a function of what the daemon says now, and changes nothing.

mod job;
mod job_table;
pub mod jobs;
mod mail;
mod nodes;
mod overview;
mod queues;
mod schedules;
mod services;
mod timeline;
mod trace;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::time::timeout;
use zzz_api::{Fault, FaultKind};
use zzz_core::name::Name;

use crate::frame::Page;
use crate::proxy;
use crate::site::{Shared, Site, unanswered};
use crate::visit::{Occasion, Result, Visit};

const ROWS: u64 = 50;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Named {
    name: Name,
}

pub async fn serve(State(site): Shared, method: Method, uri: Uri) -> Response {
    if proxy::serves(uri.path()) {
        return proxy::fault(FaultKind::NotFound.with("there is no such route; /v1/openapi.json lists them"));
    } else if method != Method::GET && method != Method::HEAD {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD")]).into_response();
    }
    let address = format!("{}?{}", uri.path(), uri.query().unwrap_or_default());
    let page = render(&site, address, Occasion::Load).await;
    page.unwrap_or_else(|fault| Page::of_fault(&fault, &site.settings)).framed(uri.path(), &site.settings)
}

pub async fn render(site: &Arc<Site>, address: String, occasion: Occasion) -> Result<Page, Fault> {
    let page = site.ask(move |site| {
        let (path, query) = address.split_once('?').unwrap_or((&address, ""));
        show(&Visit::new(site, query, occasion), path)
    });
    timeout(PATIENCE, page).await.map_err(unanswered)?
}

fn show(visit: &Visit<'_>, path: &str) -> Result<Page> {
    match path.trim_end_matches('/') {
        "" => overview::show(visit),
        "/jobs" => jobs::show(visit),
        "/schedules" => schedules::all(visit),
        "/schedule" => schedules::one(visit, visit.query::<Named>()?.name),
        "/services" => services::tree(visit),
        "/service" => services::one(visit, &visit.query::<Named>()?.name),
        "/queues" => queues::show(visit),
        "/mail" => mail::show(visit),
        "/nodes" => nodes::show(visit),
        "/trace" => trace::show(visit),
        path if let Some(Ok(id)) = path.strip_prefix("/jobs/").map(str::parse) => job::show(visit, id),
        _ => Err(FaultKind::NotFound.with("there is no such page").into()),
    }
}
