//! The files that pages use. They are in the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;

pub const STYLE: &str = include_str!("../assets/style.css");

const ALL: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", STYLE),
    ("live.js", "text/javascript; charset=utf-8", include_str!("../assets/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// It changes when any of them does, so browsers can keep them for good.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<blake3::Hash> = LazyLock::new(|| blake3::hash(ALL.map(|it| it.2).concat().as_bytes()));
    format!("/assets/{name}?{:.8}", VERSION.to_hex().as_str())
}

pub async fn serve(Path(wanted): Path<String>) -> impl IntoResponse {
    let (_, kind, content) = ALL.into_iter().find(|(name, ..)| *name == wanted).ok_or(StatusCode::NOT_FOUND)?;
    Ok::<_, StatusCode>(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "private, max-age=31536000, immutable")], content))
}
