//! Which addresses a crawl takes in, and in what order. It does no I/O.
//!
//! Visits are followed up in the order in which they were found, however their answers come. So a later attempt can
//! play the journal through this again, and come to the same place under the same limits.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use url::Url;
use zzz_core::routine::{Host, MirrorSite};

use super::links::{MAX_URL_BYTES, Role};

const USUAL_MAX_PAGES: u32 = 100_000;
const MAX_ADDRESSES: usize = 1_000_000;
/// Of redirects and of what is needed by what is needed, with no link between.
pub const MAX_HOPS: u32 = 10;

#[derive(Clone)]
pub struct Visit {
    pub url: Rc<Url>,
    /// None for the start, and for what that redirects to.
    pub referrer: Option<Rc<Url>>,
    role: Role,
    depth: u32,
    pub hops: u32,
}

pub struct Frontier {
    hosts: Vec<Host>,
    /// Links are followed to this host, under this path.
    scope: (Host, String),
    max_depth: u32,
    pages_left: u32,
    /// The least depth that each was found at, and whether something needs it.
    seen: HashMap<String, (u32, Role)>,
    queue: VecDeque<Visit>,
    /// How many at the front of the queue have been handed out.
    handed: usize,
    pub is_cut_short: bool,
}

fn scope_of(url: &Url) -> (Host, String) {
    (Host::of(url), url.path()[..url.path().rfind('/').map_or(0, |slash| slash + 1)].into())
}

impl Frontier {
    pub fn new(site: &MirrorSite, start: Url) -> Self {
        Self {
            hosts: [Host::of(&start)].into_iter().chain(site.hosts.clone()).collect(),
            scope: scope_of(&start),
            max_depth: site.depth.unwrap_or(u32::MAX),
            pages_left: site.max_pages.unwrap_or(USUAL_MAX_PAGES) - 1,
            seen: [(start.to_string(), (0, Role::Link))].into(),
            queue: [Visit { url: start.into(), referrer: None, role: Role::Link, depth: 0, hops: 0 }].into(),
            handed: 0,
            is_cut_short: false,
        }
    }

    pub fn allows_host(&self, url: &Url) -> bool {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && self.hosts.contains(&Host::of(url))
    }

    pub fn addresses(&self) -> usize {
        self.seen.len()
    }

    pub fn visits_left(&self) -> usize {
        self.queue.len()
    }

    pub fn hand_out(&mut self) -> Option<Visit> {
        self.queue.get(self.handed).cloned().inspect(|_| self.handed += 1)
    }

    pub fn take_if(&mut self, is_settled: impl FnOnce(&Visit) -> bool) -> Option<Visit> {
        self.queue.pop_front_if(|visit| is_settled(visit)).inspect(|_| self.handed = self.handed.saturating_sub(1))
    }

    pub fn follow(&mut self, from: &Visit, url: &str, role: Role) {
        let (depth, hops) = if role == Role::Link { (from.depth + 1, 0) } else { (from.depth, from.hops + 1) };
        if depth <= self.max_depth
            && self.is_news(url, depth, role)
            && let Ok(url) = Url::parse(url)
        {
            self.add(
                Visit { url: url.into(), referrer: Some(Rc::clone(&from.url)), role, depth, hops },
                role == Role::Link,
            );
        }
    }

    /// Says whether it is followed. Wherever the start leads on an allowed host is the new start.
    pub fn redirect(&mut self, from: &Visit, to: &Url) -> bool {
        if from.referrer.is_none() && self.allows_host(to) {
            self.scope = scope_of(to);
        }
        let visit = Visit { url: to.clone().into(), hops: from.hops + 1, ..from.clone() };
        self.is_news(to.as_str(), from.depth, from.role) && self.add(visit, false)
    }

    fn is_news(&self, url: &str, depth: u32, role: Role) -> bool {
        self.seen.get(url).is_none_or(|&(least, most)| depth < least || role > most)
    }

    fn add(&mut self, visit: Visit, is_page: bool) -> bool {
        let Visit { url, role, depth, hops, .. } = &visit;
        let is_in_scope = *role == Role::Need || Host::of(url) == self.scope.0 && url.path().starts_with(&self.scope.1);
        if !(is_in_scope && self.allows_host(url)) || *hops > MAX_HOPS || url.as_str().len() > MAX_URL_BYTES {
            return false;
        }
        let known = self.seen.get(url.as_str()).copied();
        if known.is_none() && (is_page && self.pages_left == 0 || self.seen.len() == MAX_ADDRESSES) {
            self.is_cut_short = true;
            return false;
        }
        self.pages_left -= u32::from(is_page && known.is_none());
        let best = known.map_or((*depth, *role), |(least, most)| (least.min(*depth), most.max(*role)));
        self.seen.insert(url.to_string(), best);
        self.queue.push_back(visit);
        true
    }
}
