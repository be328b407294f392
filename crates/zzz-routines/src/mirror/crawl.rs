//! The fetching half of a run. This thread decides and keeps the journal, and a few others ask.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Result, bail};
use url::{Origin, Url};
use zzz_core::routine::{Host, MirrorSite};
use zzz_core::units::Size;
use zzz_core::words::{counted, joined};

use super::fetch::{Fetched, Fetcher, News, Task};
use super::folder::Names;
use super::frontier::{Frontier, MAX_HOPS, Visit};
use super::journal::{Answer, Change, Known};
use super::robots::Robots;
use super::{Mirror, REPORTS};
use crate::attempt::{lasting, say};

const USUAL_CONCURRENCY: u32 = 4;
const FEW_FAILURES: u64 = 3;
/// RFC 9309's.
const MAX_ROBOTS_BYTES: u64 = 500 << 10;

struct Crawl<'a, 'b> {
    mirror: &'a mut Mirror<'b>,
    site: &'a MirrorSite,
    fetcher: &'a Fetcher<'b>,
    frontier: Frontier,
    names: Names,
    robots: HashMap<Origin, Robots>,
    /// With how much of each has been kept.
    under_way: HashMap<String, u64>,
    barred: HashSet<String>,
    /// The page that it starts from, once that is known to be there.
    start: Option<Url>,
    counted: HashSet<String>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    files: u64,
    bytes: u64,
    too_large: u64,
    broken: Vec<String>,
    /// With why.
    failing: Vec<(String, String)>,
}

/// Gives a summary.
pub fn run(mirror: &mut Mirror<'_>, site: &MirrorSite) -> Result<String> {
    let mut start = site.url.0.clone();
    start.set_fragment(None);
    let files = || mirror.journal.known.iter().filter_map(|(url, known)| Some((url.as_str(), known.file.as_ref()?)));
    let names = Names::new(Host::of(&start), files().map(|(url, file)| (url, file.name.as_str())));
    let room =
        site.max_bytes.map_or(u64::MAX / 2, |most| most.0.saturating_sub(files().map(|(_, file)| file.size).sum()));
    let ((tell, news), (tasks, next)) = (mpsc::channel(), mpsc::channel());
    let width = site.concurrency.unwrap_or(USUAL_CONCURRENCY) as usize;
    let (fetcher, next) = (Fetcher::new(mirror.folder, width, room, mirror.journal.pause, tell), Mutex::new(next));
    let (robots, under_way, barred, counted, tally) = Default::default();
    let frontier = Frontier::new(site, start);
    let mut crawl = Crawl {
        mirror,
        site,
        fetcher: &fetcher,
        frontier,
        names,
        robots,
        under_way,
        barred,
        start: None,
        counted,
        tally,
    };
    let is_over = AtomicBool::new(false);
    let take = || next.lock().ok()?.recv().ok().filter(|_| !is_over.load(Relaxed));
    std::thread::scope(|scope| {
        (0..width).for_each(|_| _ = scope.spawn(|| std::iter::from_fn(take).for_each(|task| fetcher.serve(task))));
        crawl.go(tasks, &news, 4 * width).inspect_err(|_| is_over.store(true, Relaxed))
    })?;
    crawl.judge_failures().map(|()| crawl.summary())
}

impl Crawl<'_, '_> {
    fn go(&mut self, tasks: Sender<Task>, news: &Receiver<News>, most_under_way: usize) -> Result<()> {
        while self.frontier.visits_left() > 0 {
            let (mirror, barred) = (&*self.mirror, &self.barred);
            if let Some(visit) =
                self.frontier.take_if(|it| mirror.is_answered(&it.url) || barred.contains(it.url.as_str()))
            {
                self.follow_up(&visit)?;
            } else if self.under_way.len() < most_under_way
                && let Some(visit) = self.frontier.hand_out()
            {
                self.task_for(&visit)?.into_iter().for_each(|task| _ = tasks.send(task));
            } else if let Ok(news) = news.recv_timeout(REPORTS) {
                self.hear(news)?;
            }
            let (known, left) = (self.frontier.addresses(), self.frontier.visits_left());
            let received = self.fetcher.received.load(Relaxed);
            self.mirror
                .tick(|| format!("{} of {known} files, {} fetched", known.saturating_sub(left), Size(received)))?;
        }
        Ok(())
    }

    fn task_for(&mut self, Visit { url, referrer, .. }: &Visit) -> Result<Option<Task>> {
        let origin = url.origin();
        if !self.robots.contains_key(&origin) {
            let robots = self.read_robots(url, referrer.is_none())?;
            self.robots.insert(origin.clone(), robots);
        }
        if self.mirror.is_answered(url) || self.under_way.contains_key(url.as_str()) {
            return Ok(None);
        } else if !self.robots[&origin].allow(url) {
            self.barred.insert(url.to_string());
            return Ok(None);
        }
        let task = self.task(url, self.robots[&origin].delay);
        self.under_way.insert(url.to_string(), 0);
        Ok(Some(task))
    }

    fn task(&self, url: &Url, delay: Duration) -> Task {
        let known = self.mirror.journal.known.get(url.as_str());
        Task {
            url: url.clone(),
            file: known.and_then(|it| it.file.clone()).filter(|file| self.mirror.folder.holds(url.as_str(), file)),
            partial: known.and_then(|it| it.partial.clone()),
            was_empty: known
                .is_some_and(|it| matches!(it.answer, Answer::Broken(_) | Answer::Failing(_) | Answer::Redirect(_))),
            delay,
            allowance: 0,
        }
    }

    /// A host that cannot say what it allows allows nothing.
    fn read_robots(&mut self, on: &Url, is_vital: bool) -> Result<Robots> {
        let mut url = on.join("/robots.txt")?;
        for _ in (0..MAX_HOPS).filter(|_| !self.site.ignore_robots) {
            if !self.mirror.is_answered(&url) {
                match self.fetcher.fetch(Task { allowance: MAX_ROBOTS_BYTES, ..self.task(&url, Duration::ZERO) })? {
                    Fetched::Failed(why) if is_vital => bail!("cannot reach {}: {why}", Host::of(on)),
                    Fetched::Failed(why) => {
                        say(format_args!("nothing is fetched from {}: {why}", Host::of(on)));
                        return Ok(Robots::closed());
                    }
                    fetched => self.record(&url, fetched)?,
                }
            }
            match &self.mirror.journal.known[url.as_str()] {
                Known { answer: Answer::Redirect(to), .. } if self.frontier.allows_host(to) => url = to.clone(),
                Known { answer: Answer::Content, file: Some(file), .. } => {
                    let mut text = Vec::new();
                    fs::File::open(self.mirror.folder.original(url.as_str(), file))?
                        .take(MAX_ROBOTS_BYTES)
                        .read_to_end(&mut text)?;
                    return Ok(Robots::read(&String::from_utf8_lossy(&text)));
                }
                Known { answer: Answer::TooLarge, .. } if is_vital => {
                    return Err(lasting(format_args!("cannot mirror {on}: its robots.txt is over `:max-bytes`")));
                }
                Known { answer: Answer::TooLarge, .. } => return Ok(Robots::closed()),
                _ => break,
            }
        }
        Ok(Robots::default())
    }

    fn hear(&mut self, news: News) -> Result<()> {
        match news {
            News::Meanwhile(change) => {
                if let Change::Partial(url, partial) = &change {
                    self.under_way.entry(url.clone()).and_modify(|length| *length = partial.length);
                }
                self.mirror.journal.record(change)?;
            }
            News::Done(url, fetched) => {
                self.under_way.remove(url.as_str());
                match fetched? {
                    // One address that fails is a broken link, unless the start now fails too.
                    Fetched::Failed(why)
                        if self.start.as_ref().is_none_or(|start| !self.fetcher.is_answering(start)) =>
                    {
                        bail!("cannot reach {}: {why}", Host::of(&url));
                    }
                    fetched => self.record(&url, fetched)?,
                }
            }
        }
        self.mirror.headway.partial_bytes = self.under_way.values().sum();
        Ok(())
    }

    fn record(&mut self, url: &Url, fetched: Fetched) -> Result<()> {
        let (folder, run) = (self.mirror.folder, self.mirror.state.run.clone());
        let is_first = self.mirror.journal.known.get(url.as_str()).is_none_or(|known| known.run != run);
        self.mirror.headway.answered += u64::from(is_first);
        Ok(self.mirror.journal.record(match fetched {
            Fetched::Answer(answer) => Change::Answer(url.to_string(), run, answer),
            Fetched::Failed(why) => Change::Answer(url.to_string(), run, Answer::Failing(why)),
            Fetched::New(mut file, links) => {
                self.mirror.scanned.keep(url.as_str(), links);
                file.name = self.names.assign(url, file.page.as_ref().map(|page| page.syntax), &folder.root)?;
                fs::rename(folder.draft(url.as_str()), folder.original(url.as_str(), &file))?;
                let known = Known { run, answer: Answer::Content, file: Some(file), partial: None };
                Change::Whole(url.to_string(), known.into())
            }
        })?)
    }

    fn follow_up(&mut self, visit: &Visit) -> Result<()> {
        let (url, is_start) = (&*visit.url, visit.referrer.is_none());
        let refuse = |why: &str| Err(lasting(format_args!("cannot mirror {url}: {why}")));
        let Some(known) = self.mirror.journal.known.get(url.as_str()).filter(|_| !self.barred.contains(url.as_str()))
        else {
            return if is_start { refuse("robots.txt forbids it") } else { Ok(()) };
        };
        let is_new = self.counted.insert(url.to_string());
        match (&known.answer, &visit.referrer) {
            (Answer::Redirect(to), _) if self.frontier.redirect(visit, to) => {}
            (Answer::Redirect(to), None) if self.frontier.allows_host(to) => return refuse("its redirects go round"),
            (Answer::Redirect(to), None) => {
                return refuse(&format!("it leads to {to}; mirror that, or name its host in `:hosts`"));
            }
            (Answer::Broken(why) | Answer::Failing(why), None) => return refuse(why),
            (Answer::TooLarge, None) => return refuse("it is over `:max-bytes`"),
            (Answer::Redirect(_), Some(page)) if is_new && self.mirror.journal.goes_round(url.as_str()) => {
                self.tally.broken.push(format!("broken link: {url} (its redirects go round), on {page}"));
            }
            (Answer::Redirect(_), Some(page)) if is_new && visit.hops >= MAX_HOPS => {
                self.tally
                    .broken
                    .push(format!("broken link: {url} (past the limit of {MAX_HOPS} redirects), on {page}"));
            }
            (Answer::Broken(why) | Answer::Failing(why), Some(page)) if is_new => {
                let is_failing = matches!(known.answer, Answer::Failing(_));
                self.tally.failing.extend(is_failing.then(|| (url.to_string(), why.clone())));
                self.tally.broken.push(format!("broken link: {url} ({why}), on {page}"));
            }
            (Answer::TooLarge, _) => self.tally.too_large += u64::from(is_new),
            (Answer::Content, None) => self.start = Some(url.clone()),
            _ => {}
        }
        // The links of a page that has broken since may still be good.
        if let Some(file) = known.file.as_ref().filter(|_| !matches!(known.answer, Answer::Redirect(_))) {
            if is_new {
                self.tally.files += 1;
                self.tally.bytes += file.size;
            }
            for (link, role) in file.page.iter().flat_map(|page| &page.links) {
                self.frontier.follow(visit, link, *role);
            }
        }
        Ok(())
    }

    /// If most addresses fail, it is the site that is in trouble. The next attempt asks for them again.
    fn judge_failures(&mut self) -> Result<()> {
        let Tally { files, failing, .. } = &self.tally;
        let Some((first, why)) = failing.first().filter(|_| failing.len() as u64 > (*files).max(FEW_FAILURES)) else {
            return Ok(());
        };
        for (url, why) in failing {
            self.mirror.journal.record(Change::Answer(url.clone(), String::new(), Answer::Failing(why.clone())))?;
        }
        bail!("most of the site is failing: {} addresses, such as {first} ({why})", failing.len())
    }

    fn summary(&self) -> String {
        let Tally { files, bytes, too_large, broken, .. } = &self.tally;
        broken.iter().for_each(say);
        let notes = [
            (!broken.is_empty()).then(|| counted(broken.len() as u64, "broken link")),
            (!self.barred.is_empty()).then(|| format!("{} left out for robots.txt", self.barred.len())),
            (*too_large > 0).then(|| format!("{too_large} left out for `:max-bytes`")),
            self.frontier.is_cut_short.then(|| "more left out for `:max-pages`".into()),
        ];
        let totals = format!("{}, {}", counted(*files, "file"), Size(*bytes));
        joined([totals].into_iter().chain(notes.into_iter().flatten()), "; ")
    }
}

impl Mirror<'_> {
    /// In this run.
    fn is_answered(&self, url: &Url) -> bool {
        self.journal.known.get(url.as_str()).is_some_and(|known| known.run == self.state.run)
    }
}
