//! Pages of something that grows, as a stream of server-sent events.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use zzz_api::{Fault, FaultKind};

use super::waits::patience;
use crate::error::{Error, Result};

/// The id of the last event that a client has had, when it comes back.
pub struct LastSeen(pub Option<u64>);

impl<S: Send + Sync> FromRequestParts<S> for LastSeen {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(header) = parts.headers.get("last-event-id") else { return Ok(Self(None)) };
        let is_plain = |text: &&str| text.len() < 20 && text.bytes().all(|byte| byte.is_ascii_digit());
        let id = header.to_str().ok().filter(is_plain).and_then(|text| text.parse().ok());
        Ok(Self(Some(id.ok_or_else(|| FaultKind::Invalid.with("last-event-id is a number"))?)))
    }
}

pub struct Page {
    pub events: Vec<Event>,
    /// Where to go on from. None at the end.
    pub next: Option<u64>,
}

pub fn event(id: u64, data: &impl Serialize) -> Event {
    Event::default().id(id.to_string()).json_data(data).unwrap_or_default()
}

/// The next page is asked for only once the client has taken the last, so one that is slow costs no memory.
pub fn follow<F>(first: Page, timeout_ms: Option<u64>, more: impl Fn(u64) -> F + Send + 'static) -> Response
where
    F: Future<Output = Result<Page>> + Send + 'static,
{
    let later = stream::unfold(first.next, move |after| {
        let page = after.map(&more);
        async move {
            Some(match page?.await {
                Ok(Page { events, next }) => (events, next),
                Err(error) => {
                    (Vec::from_iter(Event::default().event("fault").json_data(Fault::from(error)).ok()), None)
                }
            })
        }
    });
    let later = later.take_until(tokio::time::sleep(patience(timeout_ms)));
    let events = stream::iter([first.events]).chain(later).flat_map(stream::iter).map(Ok::<_, Infallible>);
    // Or else nginx would hold them back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
