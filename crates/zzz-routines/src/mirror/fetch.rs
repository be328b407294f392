//! Asking for one address: only if it has changed, and from where an earlier download stopped.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use ureq::http::{HeaderMap, Request, Response};
use url::{Position, Url};
use zzz_core::units::Size;

use super::folder::Folder;
use super::journal::{Answer, Change, Page, Partial, Stored, Traits};
use super::links::{self, Links, Syntax};
use crate::attempt::{Pacer, now, wait_until};
use crate::web::{self, header};

/// Before each further try within one attempt.
const PAUSES_MS: [u64; 3] = [0, 250, 1000];
/// A larger page is kept as it is, and its links are not followed.
const MAX_PAGE_BYTES: u64 = 64 << 20;
/// A little gzip could otherwise fill the disk.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

pub struct Task {
    pub url: Url,
    /// If the mirror still has it.
    pub file: Option<Stored>,
    pub partial: Option<Partial>,
    /// It had no content last time, so a HEAD may be all that it takes.
    pub was_empty: bool,
    pub delay: Duration,
    /// So many of its bytes are taken however full the mirror is.
    pub allowance: u64,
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
            (Some(Partial { validator, length, .. }), _) => {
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
                && is_of_version(&head.headers, &partial.traits)
                && (coding(&head.headers).is_none() || names_an_archive(&task.url))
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
        let is_packed = match coding(headers).filter(|_| body.content_length() != Some(0)).as_deref() {
            None => false,
            Some("gzip" | "x-gzip") => !names_an_archive(&task.url),
            Some(other) => return Ok(Fetched::Answer(Answer::Broken(format!("it is encoded as {other:.40}")))),
        };
        let (validator, traits) = match task.partial.clone() {
            Some(Partial { validator, traits, .. }) => (Some(validator), traits),
            None => {
                let [etag, modified] = ["etag", "last-modified"].map(|name| header(headers, name).map(String::from));
                let syntax = syntax(headers).filter(|_| is_packed || coding(headers).is_none());
                // A range counts packed bytes, and the draft has others.
                (strong_validator(headers).filter(|_| !is_packed), Traits { etag, modified, syntax })
            }
        };
        let mut draft = File::options().append(true).create(true).open(&path).context("cannot write in the mirror")?;
        draft.set_len(length)?;
        // What the old version takes up is this one's to use.
        let (old, mut taken) = (task.file.as_ref().map_or(0, |file| file.size).max(task.allowance), 0);
        let mut fits = |length: u64| {
            let more = length.saturating_sub(old + taken);
            self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(more)).inspect(|_| taken += more).is_ok()
        };
        let expected = body.content_length().filter(|_| !is_packed).map(|rest| length.saturating_add(rest));
        // A server may answer with a shorter range than was asked for.
        let whole = header(headers, "content-range").and_then(|it| it.rsplit_once('/')?.1.parse().ok()).unwrap_or(0);
        let mut reader: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(body.into_reader())) } else { Box::new(body.into_reader()) };
        let (mut buffer, mut pacer) = (vec![0; 64 << 10], Pacer::up_to(1));
        let mut keep = |draft: &File, length| {
            draft.sync_data()?;
            task.partial = validator.clone().map(|validator| Partial { validator, length, traits: traits.clone() });
            if let Some(partial) = task.partial.clone() {
                let _ = self.news.send(News::Meanwhile(Change::Partial(task.url.to_string(), partial)));
            }
            anyhow::Ok(())
        };
        let trouble = loop {
            match fits(length.max(expected.unwrap_or(0))).then(|| reader.read(&mut buffer)) {
                None => break Some(Fetched::Answer(Answer::TooLarge)),
                Some(_) if is_packed && length > MAX_UNPACKED_BYTES => {
                    let why = format!("it unpacks to over {}", Size(MAX_UNPACKED_BYTES));
                    break Some(Fetched::Answer(Answer::Broken(why)));
                }
                Some(Ok(0)) if length >= whole => break None,
                Some(end @ (Ok(0) | Err(_))) => {
                    keep(&draft, length)?;
                    let why = end.map_or_else(|error| error.to_string(), |_| "it sent only a part".into());
                    break Some(Fetched::Failed(why));
                }
                Some(Ok(count)) => {
                    draft.write_all(&buffer[..count]).context("cannot write in the mirror")?;
                    length += count as u64;
                    self.received.fetch_add(count as u64, Relaxed);
                    if pacer.is_due() {
                        keep(&draft, length)?;
                    }
                }
            }
        };
        if let Some(trouble) = trouble {
            self.room.fetch_add(taken, Relaxed);
            return Ok(trouble);
        }
        finish(&draft, &path, length, &task.url, traits)
    }
}

/// Dates and syncs a draft that is whole, and finds its links.
fn finish(draft: &File, path: &Path, size: u64, url: &Url, traits: Traits) -> Result<Fetched> {
    let Traits { etag, modified, syntax } = traits;
    if let Some(Ok(time)) = modified.as_deref().map(httpdate::parse_http_date) {
        draft.set_modified(time)?;
    }
    draft.sync_all()?;
    let syntax = syntax.filter(|_| size <= MAX_PAGE_BYTES);
    let links = syntax.map(|syntax| fs::read(path).map(|source| links::scan(&source, syntax, url))).transpose()?;
    let (mtime, page) = (draft.metadata()?.mtime(), syntax.zip(links.as_ref()).map(page));
    Ok(Fetched::New(Stored { name: String::new(), size, mtime, etag, modified, page }, links))
}

/// Only such a one may be in `If-Range`: a tag that is not weak, or with no tag a date whose second was over (RFC 9110, 13.1.5).
fn strong_validator(headers: &HeaderMap) -> Option<String> {
    let time = |name| httpdate::parse_http_date(header(headers, name)?).ok();
    match header(headers, "etag") {
        Some(etag) => (!etag.starts_with("W/")).then(|| etag.into()),
        None if time("last-modified")? < time("date")? => header(headers, "last-modified").map(String::from),
        None => None,
    }
}

/// Some servers disregard `If-Range`. A 206 must repeat the tag, and may leave out the date.
fn is_of_version(headers: &HeaderMap, Traits { etag, modified, .. }: &Traits) -> bool {
    header(headers, "etag") == etag.as_deref()
        && (etag.is_some() || header(headers, "last-modified").is_none_or(|date| Some(date) == modified.as_deref()))
}

/// None is asked for, but a store of objects sends each as it was put there.
fn coding(headers: &HeaderMap) -> Option<String> {
    Some(header(headers, "content-encoding")?.trim().to_ascii_lowercase())
        .filter(|it| !matches!(&**it, "" | "identity"))
}

/// Its gzip is then the file itself.
fn names_an_archive(url: &Url) -> bool {
    [".gz", ".tgz", ".svgz"].iter().any(|ending| url.path().to_ascii_lowercase().ends_with(ending))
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
