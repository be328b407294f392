//! The output of a job or a service: its end on a page, more as it comes, and all of it as a file.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use zzz_api::reply::{Log, Piece};
use zzz_api::request::LogQuery;
use zzz_api::{Fault, Route};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::units::Size;

use crate::frame::Page;
use crate::site::{Shared, Site};
use crate::terminal::Terminal;
use crate::visit::{Occasion, Result, Visit, read_query};

/// How much of its end is shown. If more comes at once, the page skips ahead.
const TAIL_BYTES: u64 = 128 << 10;
const REST: Duration = Duration::from_millis(100);
/// Between looks at a log that has ended, or cannot be read. A retry may add to it.
const LONG_REST: Duration = Duration::from_secs(1);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Source {
    pub job: Option<JobId>,
    pub step: Option<String>,
    pub service: Option<Name>,
    /// A step's log may begin anew when it is started again, so that makes it another source.
    pub started: Option<Timestamp>,
}

impl Source {
    /// With the variable part of its path.
    fn route(&self) -> (Route, String) {
        match &self.service {
            Some(name) => (Route::GetServiceLog, name.to_string()),
            None => (Route::GetJobLog, self.job.unwrap_or_default().to_string()),
        }
    }

    async fn fetch(&self, site: &Site, query: &LogQuery) -> Result<Log, Fault> {
        let (route, whose) = self.route();
        site.poll(&route.path_to(&whose), query).await
    }

    /// With none, its tail.
    fn query(&self, after: Option<u64>) -> LogQuery {
        LogQuery { step: self.step.clone(), after, last_bytes: Some(TAIL_BYTES), ..LogQuery::default() }
    }

    pub fn panel(&self, visit: &Visit<'_>, title: Markup) -> Result<Markup> {
        let query = serde_urlencoded::to_string(self).unwrap_or_default();
        let (route, whose) = self.route();
        let tail = (visit.occasion == Occasion::Load).then(|| visit.client.log(route, &whose, &self.query(None)));
        let shown = tail.transpose()?.map(|log| Screen::default().show(log)).unwrap_or_default();
        Ok(html! {
            section.card #output {
                h2 { span { (title) } a href={ "/output?" (query) } { "All of it" } }
                pre #log tabindex="0" aria-label="Output" data-keep data-source=(query) {
                    @for part in [shown.lines, shown.open] { span { (PreEscaped(part)) } }
                }
            }
        })
    }
}

/// In HTML.
#[derive(Default, Serialize)]
pub struct More {
    /// What was shown before goes.
    is_fresh: bool,
    lines: String,
    /// The line that has not ended. It replaces the last such.
    open: String,
}

#[derive(Default)]
struct Screen {
    terminal: Terminal,
    attempt: Option<u32>,
    /// None until it has shown anything.
    next: Option<u64>,
}

impl Screen {
    fn show(&mut self, log: Log) -> More {
        let is_fresh = self.next.replace(log.next).is_none();
        for Piece { offset, cut, attempt, text, .. } in log.pieces {
            let (before, mut text) = (self.attempt.replace(attempt), &text[..]);
            if before.is_none() && offset > 0 {
                // It may start within a line, or an escape sequence.
                let torn = text.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
                self.terminal.remark(&format!("{} came before this", Size(offset + torn as u64)));
                text = &text[torn..];
            } else if cut > 0 {
                self.terminal.remark(&format!("{} were not kept", Size(cut)));
            }
            if attempt != before.unwrap_or(1) {
                self.terminal.remark(&format!("attempt {attempt}"));
            }
            self.terminal.write(text);
        }
        More { is_fresh, lines: self.terminal.take_lines(), open: self.terminal.open_line() }
    }
}

pub struct Follower {
    site: Arc<Site>,
    source: Source,
    screen: Screen,
}

impl Follower {
    pub fn new(site: Arc<Site>, source: Source) -> Self {
        Self { site, source, screen: Screen::default() }
    }

    pub async fn next(&mut self) -> More {
        loop {
            let after = self.screen.next;
            let query = LogQuery { wait: after.is_some(), ..self.source.query(after) };
            match (self.source.fetch(&self.site, &query).await, after) {
                (Ok(log), Some(after)) if log.next > after + TAIL_BYTES => self.screen = Screen::default(),
                (Ok(log), _) if after.is_none() || !log.pieces.is_empty() => {
                    sleep(REST).await;
                    return self.screen.show(log);
                }
                _ => sleep(LONG_REST).await,
            }
        }
    }
}

pub async fn download(State(site): Shared, RawQuery(query): RawQuery) -> Result<Response, Response> {
    let refuse = |fault: Fault| Page::of_fault(&fault, &site.settings).framed("/output", &site.settings);
    let source: Source = read_query(&query.unwrap_or_default()).map_err(refuse)?;
    let first = source.fetch(&site, &source.query(Some(0))).await.map_err(refuse)?;
    let rest = stream::try_unfold((site, source, first.next), async |(site, source, after)| {
        let log = source.fetch(&site, &source.query(Some(after))).await?;
        Ok::<_, Fault>((log.next > after).then_some((log.pieces, (site, source, log.next))))
    });
    let with_mark = |Piece { cut, text, .. }| {
        let mark = if cut > 0 { format!("\n[zzz: {} of output was cut here]\n", Size(cut)) } else { String::new() };
        [mark.into_bytes(), text.0]
    };
    let bytes = move |pieces: Vec<Piece>| pieces.into_iter().flat_map(with_mark).collect::<Vec<_>>().concat();
    let body = stream::iter([Ok(first.pieces)]).chain(rest).map(move |pieces| pieces.map(bytes));
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(body)).into_response())
}
