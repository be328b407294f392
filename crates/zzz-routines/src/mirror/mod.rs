//! `mirror-site`: a copy of a site that can be read offline.
//!
//! A *run* goes through the site once, in however many attempts. It first fetches, and then rewrites the pages, since
//! only then is it known which links lead into the mirror.

mod crawl;
mod fetch;
mod folder;
mod frontier;
mod journal;
mod links;
mod offline;
mod robots;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use zzz_core::routine::{Host, MirrorSite};
use zzz_store::durable::unique_name;

use crate::attempt::{Attempt, Lasting, Pacer, progress};
use crate::mark;
use folder::Folder;
use journal::{Answer, Change, Journal, Page, Stored};
use links::Links;

const REPORTS: Duration = Duration::from_millis(200);
/// How many pages are rewritten between two looks at the journal.
const BATCH: usize = 64;
const MAX_SCANNED_BYTES: usize = 32 << 20;

/// The checkpoint. With the journal's lines of this run, it is the frontier.
#[derive(Serialize, Deserialize)]
struct State {
    run: String,
    furthest: Headway,
}

/// An attempt that gets no further than those before it spends a retry.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
struct Headway {
    answered: u64,
    partial_bytes: u64,
    rewritten: u64,
}

/// The links of pages that this attempt has fetched, as many as fit. It spares them a second parse when they are rewritten.
#[derive(Default)]
struct Scanned {
    by_url: HashMap<String, Links>,
    bytes: usize,
}

impl Scanned {
    fn keep(&mut self, url: &str, links: Option<Links>) {
        self.bytes += url.len() + links.as_ref().map_or(0, Links::bytes);
        match links.filter(|_| self.bytes <= MAX_SCANNED_BYTES) {
            Some(links) => self.by_url.insert(url.into(), links),
            None => self.by_url.remove(url),
        };
    }
}

struct Mirror<'a> {
    attempt: &'a Attempt,
    folder: &'a Folder,
    journal: Journal,
    scanned: Scanned,
    state: State,
    headway: Headway,
    pacer: Pacer,
    reported: Instant,
}

pub fn run(attempt: &Attempt, site: &MirrorSite) -> Result<String> {
    let root = std::path::absolute(site.to.clone().unwrap_or_else(|| Host::of(&site.url.0).to_string().into()))?;
    let folder = Folder::open(root.clone())?;
    let fresh = State { run: unique_name()?[..12].into(), furthest: Headway::default() };
    let (state, mut journal) = (attempt.load()?.unwrap_or(fresh), Journal::open(&folder.journal())?);
    for (url, known) in journal.known.iter_mut().filter(|(_, known)| known.run == state.run) {
        // A power cut may have kept the line, and not the rename.
        if known.file.as_ref().is_some_and(|file| !folder.holds(url, file)) && known.answer == Answer::Content {
            known.run.clear();
        }
    }
    let answered = journal.known.values().filter(|known| known.run == state.run).count() as u64;
    let headway = Headway { answered, partial_bytes: 0, ..state.furthest };
    let (scanned, pacer, reported) = (Scanned::default(), Pacer::up_to(2), Instant::now());
    let mut mirror = Mirror { attempt, folder: &folder, journal, scanned, state, headway, pacer, reported };

    // If the site hangs or goes away, what it has given can still be read.
    mirror.rewrite(|page| page.rewritten.is_none())?;
    let (crawled, rewritten) = (crawl::run(&mut mirror, site), mirror.rewrite(|_| true));
    let summary = match crawled.and_then(|summary| rewritten.map(|()| summary)) {
        Ok(summary) => summary,
        // A retry by hand then asks again.
        Err(error) if error.is::<Lasting>() => return attempt.forget().and(Err(error)),
        Err(error) => return mirror.checkpoint().and(Err(error)),
    };
    mirror.journal.compact()?;
    zzz_store::delete::empty(&folder.drafts())?;
    attempt.forget()?;
    Ok(format!("mirrored into {}: {summary}", root.display()))
}

impl Mirror<'_> {
    fn checkpoint(&mut self) -> Result<()> {
        if self.headway > self.state.furthest {
            self.state.furthest = self.headway;
            self.journal.sync()?;
            self.attempt.save(&self.state)?;
        }
        Ok(())
    }

    /// To be called often.
    fn tick(&mut self, words: impl FnOnce() -> String) -> Result<()> {
        if self.reported.elapsed() >= REPORTS {
            self.reported = Instant::now();
            progress(words());
        }
        // The first names the run, so it cannot wait.
        let is_first = self.state.furthest == Headway::default();
        if self.headway > self.state.furthest && (is_first || self.pacer.is_due()) { self.checkpoint() } else { Ok(()) }
    }

    fn rewrite(&mut self, is_wanted: fn(&Page) -> bool) -> Result<()> {
        let stale = self.stale_pages(is_wanted);
        for (number, batch) in stale.chunks(BATCH).enumerate() {
            for change in self.rewrite_side_by_side(batch)? {
                self.journal.record(change?)?;
                self.headway.rewritten += 1;
            }
            self.tick(|| format!("{} of {} pages rewritten", number * BATCH + batch.len(), stale.len()))?;
        }
        Ok(())
    }

    /// The address of each of these pages that is new, or whose links have come to lead elsewhere.
    fn stale_pages(&self, is_wanted: fn(&Page) -> bool) -> Vec<String> {
        let answered = self.journal.known.iter().filter(|(_, known)| known.run == self.state.run);
        let files = answered.filter_map(|(url, known)| Some((url, known.file.as_ref()?)));
        let mut pages: Vec<_> = files.filter_map(|(url, stored)| Some((url, stored, stored.page.as_ref()?))).collect();
        // Of the addresses that share a file, only one writes it. Each would otherwise undo the other, for ever.
        pages.sort_unstable_by_key(|&(url, stored, _)| (&stored.name, url));
        pages.dedup_by_key(|(_, stored, _)| stored.name.clone());
        pages.retain(|&(url, stored, page)| {
            is_wanted(page) && !self.is_current(stored, page) && self.folder.holds(url, stored)
        });
        pages.into_iter().map(|(url, ..)| url.clone()).collect()
    }

    fn is_current(&self, stored: &Stored, page: &Page) -> bool {
        let Some((leads, size)) = &page.rewritten else { return false };
        *leads == self.leads(page)
            && fs::metadata(self.folder.root.join(&stored.name)).is_ok_and(|it| it.len() == *size)
    }

    fn rewrite_side_by_side(&self, urls: &[String]) -> Result<Vec<Result<Change>>> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(4) * 2;
        let left = Mutex::new(urls.iter());
        let work =
            || std::iter::from_fn(|| left.lock().ok()?.next()).map(|url| self.rewrite_one(url)).collect::<Vec<_>>();
        let done: Vec<_> = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().map(|worker| worker.join().ok()).collect::<Option<_>>()
        })
        .context("a page could not be rewritten")?;
        Ok(done.into_iter().flatten().collect())
    }

    /// A mark of where its links lead in the mirror.
    fn leads(&self, page: &Page) -> String {
        mark(
            page.links
                .iter()
                .flat_map(|(url, _)| [self.journal.file_of(url).map_or("", |it| &it.name), "\n"])
                .collect::<String>(),
        )
    }

    fn rewrite_one(&self, url: &str) -> Result<Change> {
        let Some(stored @ Stored { name, page: Some(page), mtime, .. }) = &self.journal.known[url].file else {
            anyhow::bail!("{url} is no page")
        };
        let source =
            fs::read(self.folder.original(url, stored)).with_context(|| format!("cannot read the copy of {url}"))?;
        let links = match self.scanned.by_url.get(url) {
            Some(links) => links,
            None => &links::scan(&source, page.syntax, &url.parse()?),
        };
        let text = offline::rewrite(&source, links, name, |url| Some(&self.journal.file_of(url)?.name));
        let (path, place) = (self.folder.draft(&format!("{url} rewritten")), self.folder.root.join(name));
        let mut draft = File::create(&path)?;
        draft.write_all(&text)?;
        draft.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs((*mtime).try_into().unwrap_or(0)))?;
        draft.sync_all()?;
        place.parent().map(fs::create_dir_all).transpose()?;
        fs::rename(path, place)?;
        Ok(Change::Rewritten(url.into(), (self.leads(page), text.len() as u64)))
    }
}
