//! Keeping an open page up to date: one stream of events, for its content and its log.
//!
//! `page` has a new rendering, `lost` says why there is none, `log` has more output, and `beat` only shows life.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use zzz_api::reply::TraceEntry;
use zzz_api::request::Trace;
use zzz_api::{Fault, Route};

use crate::frame::{self, Page};
use crate::log::{Follower, Source};
use crate::site::{Shared, Site, unanswered};
use crate::visit::{Occasion, read_query};
use crate::{pages, proxy};

/// Ages, progress and the use of resources change with no entry in the trace.
const TICK: Duration = Duration::from_secs(2);
/// A daemon that takes longer over a look at its trace counts as lost.
const PATIENCE: Duration = Duration::from_secs(8);
/// The script gives a stream up after three of these without an event.
const BEAT: Duration = Duration::from_secs(5);
const SHORTEST_REST: Duration = Duration::from_millis(250);
/// A page rests for this many times as long as it took, so that a busy daemon spends little on being watched.
const REST_FACTOR: u32 = 10;

#[derive(Deserialize)]
struct Subject {
    /// Its path and its query.
    page: String,
    /// A [`Source`], as a query.
    log: Option<String>,
}

struct Watcher {
    site: Arc<Site>,
    page: String,
    /// The last entry of the trace before the last rendering, unless the daemon has been lost since.
    seen: Option<u64>,
    rest: Duration,
    sent: serde_json::Value,
}

impl Watcher {
    async fn next(&mut self) -> Event {
        loop {
            sleep(std::mem::replace(&mut self.rest, SHORTEST_REST)).await;
            let (name, data) = match self.render_when_due().await {
                Ok(Page { title, body, .. }) => ("page", json!({ "title": title, "html": body.0 })),
                Err(fault) => {
                    self.seen = None;
                    ("lost", json!({ "html": frame::lost(&fault, &self.site.settings).0 }))
                }
            };
            if data != self.sent {
                self.sent = data;
                return event(name, &self.sent);
            }
        }
    }

    async fn render_when_due(&mut self) -> Result<Page, Fault> {
        let (wait, timeout_ms) = (self.seen.is_some(), Some(TICK.as_millis() as u64));
        let latest =
            Trace { after: self.seen, before: Some(u64::MAX), limit: Some(1), wait, timeout_ms, ..Trace::default() };
        let news = timeout(PATIENCE, self.site.poll::<Vec<TraceEntry>>(Route::GetTrace.path(), &latest)).await;
        self.seen = news.map_err(unanswered)??.pop().map(|entry| entry.number).or(self.seen).or(Some(0));
        let began = Instant::now();
        let page = pages::render(&self.site, self.page.clone(), Occasion::Update).await;
        self.rest = SHORTEST_REST.max(began.elapsed() * REST_FACTOR);
        match page {
            Err(fault) if fault.kind.blames_request() => Ok(Page::of_fault(&fault, &self.site.settings)),
            page => page,
        }
    }
}

fn event(name: &str, data: &impl Serialize) -> Event {
    Event::default().event(name).json_data(data).unwrap_or_default()
}

pub async fn follow(State(site): Shared, RawQuery(query): RawQuery) -> Result<Response, Response> {
    let Subject { page, log } = read_query(&query.unwrap_or_default()).map_err(proxy::fault)?;
    let source: Option<Source> = log.as_deref().map(read_query).transpose().map_err(proxy::fault)?;
    let follower = source.map(|source| Follower::new(Arc::clone(&site), source));
    let output = stream::unfold(follower, async |follower| {
        let mut follower = follower?;
        Some((event("log", &follower.next().await), Some(follower)))
    });
    let watcher = Watcher { site, page, seen: None, rest: Duration::ZERO, sent: json!(null) };
    let pages = stream::unfold(watcher, async |mut watcher| Some((watcher.next().await, watcher)));
    let beat = KeepAlive::new().interval(BEAT).event(event("beat", &()));
    let events = Sse::new(stream::select(pages, output).map(Ok::<_, Infallible>)).keep_alive(beat);
    // Or else nginx would hold them back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}
