//! `http`: one request, made until it is answered, under one idempotency key.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ureq::http::{Request, Response};
use url::Url;
use zzz_core::routine::{Header, Host, Http};
use zzz_store::durable::unique_name;

use crate::attempt::{Attempt, lasting, progress, wait_until};
use crate::web;

const MAX_REDIRECTS: usize = 10;
/// Of the answer, for the log.
const MAX_KEPT_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct State {
    key: String,
    not_before: Option<Timestamp>,
}

pub fn run(attempt: &Attempt, http: &Http) -> Result<String> {
    let state = match attempt.load()? {
        Some(state) => state,
        None => {
            let state = State { key: unique_name()?, not_before: None };
            attempt.save(&state).map(|()| state)?
        }
    };
    if let Some(time) = state.not_before {
        wait_until(time);
    }
    let mut body = Vec::new();
    io::stdin().read_to_end(&mut body)?;
    let headers = headers(http, &state.key, &body)?;
    let mut method = http.method.as_deref().unwrap_or(if body.is_empty() { "GET" } else { "POST" }).to_uppercase();
    let mut url = http.url.0.clone();
    for _ in 0..=MAX_REDIRECTS {
        let host = Host::of(&url);
        progress(format_args!("{method} to {host}"));
        let response = send(&method, &url, &headers, &body).with_context(|| format!("no answer from {host}"))?;
        let (status, (head, answer)) = (response.status(), response.into_parts());
        match web::redirection(&url, status, &head.headers) {
            // Its headers and its body are for the host that was named, and for no less safe a way there.
            Some(to) if Host::of(&to) != host || url.scheme() == "https" && to.scheme() != "https" => {
                return Err(lasting(format_args!("{host} answered {status}, and leads elsewhere: to {to}")));
            }
            Some(to) => {
                if status == 303 {
                    (method, body) = ("GET".into(), Vec::new());
                }
                url = to;
                continue;
            }
            None => print(answer)?,
        }
        let words = format!("{host} answered {status}");
        if let Some(time) = web::retry_after(&head.headers).filter(|_| web::is_worth_retrying(status)) {
            attempt.save(&State { not_before: Some(time), ..state })?;
        }
        return match status {
            _ if status.is_success() || status == 304 => Ok(words),
            _ if web::is_worth_retrying(status) => Err(anyhow!(words)),
            _ => Err(lasting(words)),
        };
    }
    Err(lasting(format_args!("there were over {MAX_REDIRECTS} redirects")))
}

fn headers(http: &Http, key: &str, body: &[u8]) -> Result<Vec<Header>> {
    let mut headers =
        [http.headers.clone(), http.header_file.as_deref().map_or(Ok(Vec::new()), read_headers)?].concat();
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok();
    let kind = if is_json { "application/json" } else { "text/plain; charset=utf-8" };
    for (name, value) in
        [("Idempotency-Key", key)].into_iter().chain((!body.is_empty()).then_some(("Content-Type", kind)))
    {
        if !headers.iter().any(|header| header.name.eq_ignore_ascii_case(name)) {
            headers.push(Header { name: name.into(), value: value.into() });
        }
    }
    Ok(headers)
}

fn read_headers(file: &Path) -> Result<Vec<Header>> {
    let text =
        std::fs::read_to_string(file).map_err(|why| lasting(format_args!("cannot read {}: {why}", file.display())))?;
    let lines = crate::lines(&text).map(|(number, line)| (number, line.trim()));
    let read = |(number, line): (usize, &str)| {
        line.parse().map_err(|why| lasting(format_args!("{}:{number}: {why}", file.display())))
    };
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(read).collect()
}

fn send(method: &str, url: &Url, headers: &[Header], body: &[u8]) -> Result<Response<ureq::Body>> {
    let request = Request::builder().method(method).uri(url.as_str());
    let request = headers.iter().fold(request, |request, header| request.header(&header.name, header.value.as_bytes()));
    let agent = web::agent(url.scheme() == "https", 1);
    Ok(match body.is_empty() && !matches!(method, "POST" | "PUT" | "PATCH") {
        true => agent.run(request.body(()).map_err(lasting)?)?,
        false => agent.run(request.body(body).map_err(lasting)?)?,
    })
}

/// The status has said how it went, even if the rest is cut off.
fn print(answer: ureq::Body) -> io::Result<()> {
    let mut text = Vec::new();
    let _ = answer.into_reader().take(MAX_KEPT_BYTES).read_to_end(&mut text);
    text.extend(text.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
    io::stdout().write_all(&text)
}
