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
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow};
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

    /// Each of these pages that is new, or whose links have come to lead elsewhere.
    fn rewrite(&mut self, is_wanted: fn(&Page) -> bool) -> Result<()> {
        let pages = self
            .journal
            .known
            .iter()
            .filter(|(_, known)| known.run == self.state.run)
            .filter_map(|(url, known)| known.file.as_ref().and_then(|file| Some((url, file, file.page.as_ref()?))));
        // Of the addresses that share a file, only one writes it. Each would otherwise undo the other, for ever.
        let mut pages: Vec<_> = pages.collect();
        pages.sort_unstable_by_key(|&(url, stored, _)| (&stored.name, url));
        pages.dedup_by_key(|(_, stored, _)| stored.name.clone());
        let stale = pages.into_iter().filter(|(.., page)| is_wanted(page)).filter_map(|(url, stored, page)| {
            let size = fs::metadata(self.folder.root.join(&stored.name)).map(|file| file.len()).ok();
            let is_current =
                page.rewritten.as_ref().is_some_and(|(leads, was)| *leads == self.leads(page) && size == Some(*was));
            (!is_current && self.folder.holds(url, stored)).then(|| url.clone())
        });
        let stale: Vec<_> = stale.collect();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4) * 2;
        for (number, batch) in stale.chunks(BATCH).enumerate() {
            let (mirror, next) = (&*self, std::sync::Mutex::new(batch.iter()));
            let work = || {
                std::iter::from_fn(|| next.lock().ok()?.next()).map(|url| mirror.rewrite_one(url)).collect::<Vec<_>>()
            };
            let done = std::thread::scope(|scope| {
                let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
                workers
                    .into_iter()
                    .map(|worker| worker.join().map_err(|_| anyhow!("a page could not be rewritten")))
                    .collect::<Result<Vec<_>>>()
            });
            for change in done?.into_iter().flatten() {
                self.journal.record(change?)?;
                self.headway.rewritten += 1;
            }
            self.tick(|| format!("{} of {} pages rewritten", number * BATCH + batch.len(), stale.len()))?;
        }
        Ok(())
    }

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
