//! The daemon's own API, passed on for those of its routes that may leave the machine.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use zzz_api::{Effect, Fault, FaultKind, Reach, Route, TOKEN_HEADER, openapi};

use crate::site::{Shared, Site, unanswered};

/// All else, the token included, stays here.
const PASSED_ON: [&str; 3] = [TOKEN_HEADER, "last-event-id", "content-length"];
pub const READ_ONLY: &str = "this `zzz web` was started with --read-only";

pub fn serves(path: &str) -> bool {
    path.starts_with("/v1/") || path == Route::GetMetrics.path()
}

pub fn routes() -> Router<Arc<Site>> {
    let add = |router: Router<_>, &route: &Route| {
        let method = match route.method() {
            zzz_api::Method::Get => MethodFilter::GET,
            zzz_api::Method::Post => MethodFilter::POST,
            zzz_api::Method::Put => MethodFilter::PUT,
            zzz_api::Method::Delete => MethodFilter::DELETE,
        };
        let answer =
            move |State(site): Shared, request| async move { pass(route, &site, request).await.map_err(fault) };
        router.route(route.path(), on(method, answer))
    };
    Route::ALL.iter().fold(Router::new(), add).method_not_allowed_fallback(async |method: Method| {
        fault(FaultKind::WrongMethod.with(format_args!("this route does not take {method}")))
    })
}

async fn pass(route: Route, site: &Site, request: Request) -> Result<Response, Fault> {
    if route.reach() > Reach::Web {
        return Err(FaultKind::Forbidden.with("this route is served only on the daemon's socket"));
    } else if site.settings.is_read_only && route.effect() != Effect::Reads {
        return Err(FaultKind::Forbidden.with(READ_ONLY));
    } else if route == Route::GetDocument {
        return Ok(Json(openapi::document(Reach::Web)).into_response());
    }
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut onward = Request::builder().method(&head.method).uri(path).header(header::HOST, "zzz");
    for (name, value) in head.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str())) {
        onward = onward.header(name, value);
    }
    site.send(onward.body(body).map_err(unanswered)?).await
}

pub fn status(fault: &Fault) -> StatusCode {
    StatusCode::from_u16(fault.kind.status()).unwrap_or_default()
}

pub fn fault(fault: Fault) -> Response {
    (status(&fault), Json(fault)).into_response()
}
