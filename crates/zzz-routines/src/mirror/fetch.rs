//! Asking for one address: only if it has changed, and from where an earlier download stopped.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use ureq::http::{HeaderMap, Request, Response};
use url::{Position, Url};

use super::folder::Folder;
use super::journal::{Answer, Change, Page, Partial, Stored};
use super::links::{self, Links, Syntax};
use crate::attempt::{Pacer, now, wait_until};
use crate::web::{self, header};

/// Before each further try within one attempt.
const PAUSES_MS: [u64; 3] = [0, 250, 1000];
/// A larger page is kept as it is, and its links are not followed.
const MAX_PAGE_BYTES: u64 = 64 << 20;

pub struct Task {
    pub url: Url,
    /// If the mirror still has it.
    pub file: Option<Stored>,
    pub partial: Option<Partial>,
    /// It had no content last time, so a HEAD may be all that it takes.
    pub was_empty: bool,
    pub delay: Duration,
}

pub enum Fetched {
    /// It is among the drafts, whole and synced, and has no name yet.
    New(Stored, Option<Links>),
    Answer(Answer),
    /// The trouble may be the whole site's.
    Failed(String),
}

pub enum News {
    Done(Url, Result<Fetched>),
    Meanwhile(Change),
}

pub struct Fetcher<'a> {
    folder: &'a Folder,
    connections: usize,
    /// Without TLS, and with.
    agents: [OnceLock<ureq::Agent>; 2],
    not_before: Mutex<Timestamp>,
    /// How many more bytes the mirror may hold.
    room: AtomicU64,
    pub received: AtomicU64,
    news: Sender<News>,
}

impl<'a> Fetcher<'a> {
    pub fn new(
        folder: &'a Folder,
        connections: usize,
        room: u64,
        pause: Option<Timestamp>,
        news: Sender<News>,
    ) -> Self {
        let (agents, not_before) = (Default::default(), pause.unwrap_or_default().into());
        Self { folder, connections, agents, not_before, room: room.into(), received: 0.into(), news }
    }

    pub fn serve(&self, task: Task) {
        let _ = self.news.send(News::Done(task.url.clone(), self.fetch(task)));
    }

    /// An error is this machine's.
    pub fn fetch(&self, mut task: Task) -> Result<Fetched> {
        let (mut pauses, mut furthest) = (PAUSES_MS.iter(), 0);
        loop {
            let fetched = self.try_once(&mut task)?;
            let length = task.partial.as_ref().map_or(0, |partial| partial.length);
            match &fetched {
                Fetched::Failed(_) if length > furthest => furthest = length,
                Fetched::Failed(_) if let Some(&pause) = pauses.next() => {
                    std::thread::sleep(Duration::from_millis(pause));
                }
                _ => return Ok(fetched),
            }
        }
    }

    pub fn is_answering(&self, url: &Url) -> bool {
        self.ask("HEAD", url, &[], Duration::ZERO).is_ok_and(|it| !web::is_worth_retrying(it.status()))
    }

    fn ask(
        &self,
        method: &str,
        url: &Url,
        headers: &[(&str, String)],
        delay: Duration,
    ) -> Result<Response<ureq::Body>> {
        let not_before = || self.not_before.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = {
            let mut next = not_before();
            let turn = now().max(*next);
            *next = if delay.is_zero() { *next } else { turn.checked_add(delay)? };
            turn
        };
        wait_until(turn);
        let is_tls = url.scheme() == "https";
        let agent = self.agents[usize::from(is_tls)].get_or_init(|| web::agent(is_tls, self.connections));
        let request = Request::builder().method(method).uri(url.as_str()).header("Accept-Encoding", "identity");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value.as_bytes()));
        let response = agent.run(request.body(())?)?;
        if let Some(until) = web::retry_after(response.headers()).filter(|_| web::is_worth_retrying(response.status()))
        {
            let mut next = not_before();
            *next = until.max(*next);
            let _ = self.news.send(News::Meanwhile(Change::Pause(until)));
        }
        Ok(response)
    }

    fn try_once(&self, task: &mut Task) -> Result<Fetched> {
        let on_disk = fs::metadata(self.folder.draft(task.url.as_str())).map_or(0, |draft| draft.len());
        task.partial = task.partial.take().filter(|partial| (1..=on_disk).contains(&partial.length));
        let headers = match (&task.partial, &task.file) {
            (Some(Partial { validator, length }), _) => {
                vec![("Range", format!("bytes={length}-")), ("If-Range", validator.clone())]
            }
            (None, Some(Stored { etag, modified, .. })) => [("If-None-Match", etag), ("If-Modified-Since", modified)]
                .into_iter()
                .filter_map(|(name, value)| Some((name, value.clone()?)))
                .collect(),
            (None, None) => Vec::new(),
        };
        let is_head = std::mem::take(&mut task.was_empty);
        let (head, body) = match self.ask(if is_head { "HEAD" } else { "GET" }, &task.url, &headers, task.delay) {
            Ok(response) => response.into_parts(),
            Err(error) => return Ok(Fetched::Failed(format!("{error:#}"))),
        };
        let continues = |partial: &Partial| {
            header(&head.headers, "content-range")
                .is_some_and(|it| it.starts_with(&format!("bytes {}-", partial.length)))
        };
        Ok(Fetched::Answer(match head.status.as_u16() {
            304 if task.file.is_some() => Answer::Content,
            _ if let Some(to) = web::redirection(&task.url, head.status, &head.headers) => Answer::Redirect(to),
            404 | 410 => Answer::Broken(head.status.to_string()),
            _ if web::is_worth_retrying(head.status) => return Ok(Fetched::Failed(head.status.to_string())),
            _ if is_head => return self.try_once(task),
            206 if task.partial.as_ref().is_some_and(continues) => return self.download(task, &head.headers, body),
            206 | 416 if task.partial.take().is_some() => return self.try_once(task),
            200 | 203 | 204 => {
                task.partial = None;
                return self.download(task, &head.headers, body);
            }
            _ => Answer::Broken(head.status.to_string()),
        }))
    }

    fn download(&self, task: &mut Task, headers: &HeaderMap, body: ureq::Body) -> Result<Fetched> {
        let (path, mut length) =
            (self.folder.draft(task.url.as_str()), task.partial.as_ref().map_or(0, |it| it.length));
        let [etag, modified] = ["etag", "last-modified"].map(|name| header(headers, name).map(String::from));
        let validator = etag.clone().filter(|etag| !etag.starts_with("W/")).or(modified.clone());
        let mut draft = File::options().append(true).create(true).open(&path).context("cannot write in the mirror")?;
        draft.set_len(length)?;
        // What the old version takes up is this one's to use.
        let (old, mut taken) = (task.file.as_ref().map_or(0, |file| file.size), 0);
        let mut fits = |length: u64| {
            let more = length.saturating_sub(old + taken);
            self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(more)).inspect(|_| taken += more).is_ok()
        };
        let expected = body.content_length().map(|rest| length.saturating_add(rest));
        // A server may answer with a shorter range than was asked for.
        let whole = header(headers, "content-range").and_then(|it| it.rsplit_once('/')?.1.parse().ok()).unwrap_or(0);
        let (mut reader, mut buffer, mut pacer) = (body.into_reader(), vec![0; 64 << 10], Pacer::up_to(1));
        let mut keep = |draft: &File, length| {
            draft.sync_data()?;
            task.partial = validator.clone().map(|validator| Partial { validator, length });
            let change = task.partial.clone().map(|partial| Change::Partial(task.url.to_string(), partial));
            anyhow::Ok(change.map(|change| self.news.send(News::Meanwhile(change)).is_ok()))
        };
        let trouble = loop {
            match fits(length.max(expected.unwrap_or(0))).then(|| reader.read(&mut buffer)) {
                None => break Some(Fetched::Answer(Answer::TooLarge)),
                Some(Ok(0)) if length >= whole => break None,
                Some(Ok(0)) => {
                    break keep(&draft, length).map(|_| Some(Fetched::Failed("it sent only a part".into())))?;
                }
                Some(Err(error)) => break keep(&draft, length).map(|_| Some(Fetched::Failed(error.to_string())))?,
                Some(Ok(count)) => {
                    draft.write_all(&buffer[..count]).context("cannot write in the mirror")?;
                    length += count as u64;
                    self.received.fetch_add(count as u64, Relaxed);
                    pacer.is_due().then(|| keep(&draft, length)).transpose()?;
                }
            }
        };
        if let Some(trouble) = trouble {
            self.room.fetch_add(taken, Relaxed);
            return Ok(trouble);
        }
        modified
            .iter()
            .filter_map(|date| httpdate::parse_http_date(date).ok())
            .try_for_each(|time| draft.set_modified(time))?;
        draft.sync_all()?;
        let syntax = syntax(headers).filter(|_| length <= MAX_PAGE_BYTES);
        let links =
            syntax.map(|syntax| fs::read(&path).map(|source| links::scan(&source, syntax, &task.url))).transpose()?;
        let (mtime, page) = (draft.metadata()?.mtime(), syntax.zip(links.as_ref()).map(page));
        Ok(Fetched::New(Stored { name: String::new(), size: length, mtime, etag, modified, page }, links))
    }
}

fn syntax(headers: &HeaderMap) -> Option<Syntax> {
    match header(headers, "content-type")?.split(';').next()?.trim().to_ascii_lowercase().as_str() {
        "text/html" | "application/xhtml+xml" => Some(Syntax::Html),
        "text/css" => Some(Syntax::Css),
        _ => None,
    }
}

fn page((syntax, Links { found, .. }): (Syntax, &Links)) -> Page {
    let mut seen = HashSet::new();
    let links =
        found.iter().map(|found| (&found.url[..Position::AfterQuery], found.role)).filter(|&link| seen.insert(link));
    Page { syntax, links: links.map(|(url, role)| (url.into(), role)).collect(), rewritten: None }
}
