//! Routes that only look.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use zzz_api::FaultKind;
use zzz_api::reply::{self, JobSource, Overview, Page};
use zzz_api::request::{List, Stats};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::name::Name;
use zzz_core::selection::{Filter, Selection, Target};
use zzz_core::state::Stage;
use zzz_core::surroundings::Surroundings;
use zzz_store::ledger::{History, Order, Snapshot};

use super::http::{Body, Named, Query};
use super::{Context, Shared};
use crate::almanac::machine_zone;
use crate::error::Result;
use crate::view::{self, Viewer};

pub const MAX_PAGE: u64 = 1000;
/// An overview has every job with processes, and this many of the latest to end, of the newest, and of each other kind.
const GLIMPSE: u64 = 20;

impl Context {
    pub(super) fn viewer(&self, explain: bool) -> Viewer {
        Viewer {
            home: self.home.clone(),
            live: self.live.clone(),
            now: self.clock.now(),
            hold: self.condition.borrow().hold.clone(),
            strains: self.condition.borrow().strains.clone(),
            explain,
            lists_steps: false,
            here: self.here.clone(),
            nodes: Default::default(),
        }
    }

    async fn page(&self, List { select, after, limit, explain, steps }: List) -> Result<Page> {
        let (viewer, limit) =
            (Viewer { lists_steps: steps, ..self.viewer(explain) }, limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE));
        let find = move |ledger: &dyn Snapshot| -> Result<Ids> {
            let filter = view::resolve(ledger, &select)?.filter.after(after.unwrap_or_default());
            Ok(ledger.find(&filter, Order::OldestFirst, limit + 1)?)
        };
        // Whoever asks for steps reads the directory. It is fetched afterwards too, so that it is no older than the answer.
        let shows_papers = steps && self.courier.is_some();
        if shows_papers {
            self.show_papers(self.reader.ask(find.clone()).await?.iter().take(limit as usize).collect()).await?;
        }
        let page = self.reader.ask(move |ledger| {
            let ids = find(ledger)?;
            let jobs = viewer.jobs(ledger, ids.iter().take(limit as usize))?;
            Ok(Page { next: jobs.last().map(|last| last.id).filter(|_| ids.count() > jobs.len() as u64), jobs })
        });
        let page = page.await?;
        self.show_papers(page.jobs.iter().filter(|job| shows_papers && job.attempts > 0).map(|job| job.id).collect())
            .await?;
        Ok(page)
    }
}

pub async fn list(State(context): Shared, body: Body) -> Result<Json<Page>> {
    context.page(body.parse()?).await.map(Json)
}

pub async fn job(State(context): Shared, Named(target): Named<Target>) -> Result<Json<reply::Job>> {
    let select = Selection { jobs: vec![target], ..Selection::default() };
    let mut page = context.page(List { select, limit: Some(1), ..List::default() }).await?;
    Ok(Json(page.jobs.pop().ok_or_else(|| FaultKind::NotFound.with("there is no such job"))?))
}

pub async fn source(State(context): Shared, Named(ids): Named<IdRange>) -> Result<Json<JobSource>> {
    let id = ids.single().ok_or_else(|| FaultKind::Invalid.with("this route takes one id"))?;
    context.gather(id).await?;
    let source = context.reader.ask(move |ledger| {
        let job = ledger.job(id)?.ok_or_else(|| FaultKind::NotFound.with("there is no such job"))?;
        let (definition, inherited) =
            (job.whole(&ledger.definition(job.definition)?), ledger.inheritance(job.surroundings)?);
        let (env, umask, open_files) =
            (inherited.variables().map(Into::into).collect(), inherited.umask, inherited.open_files);
        Ok(JobSource {
            source: definition.to_sexp().to_string(),
            is_cwd_implied: job.is_cwd_implied,
            surroundings: Surroundings { env, umask, open_files },
        })
    });
    source.await.map(Json)
}

pub async fn overview(State(context): Shared, uri: Uri) -> Result<Json<Overview>> {
    if uri.query().is_some_and(|query| !query.is_empty()) {
        return Err(FaultKind::Invalid.with("this route takes no query; POST /v1/jobs/list selects jobs").into());
    }
    let viewer = context.viewer(false);
    let overview = context.reader.ask(move |ledger| {
        let queues = ledger.queues()?;
        let mut ids: BTreeSet<JobId> =
            ledger.ended(History::Added, Order::NewestFirst, None, GLIMPSE)?.into_iter().map(|(_, id)| id).collect();
        let mut latest = BTreeMap::new();
        for (_, id) in ledger.ended(History::Scheduled, Order::NewestFirst, None, GLIMPSE * 10)? {
            if let Some(origin) = ledger.listed_job(id)?.origin.filter(|_| latest.len() < GLIMPSE as usize) {
                latest.entry((origin.schedule, origin.role as u8)).or_insert(id);
            }
        }
        ids.extend(latest.into_values());
        ids.extend(ledger.timed(GLIMPSE)?.into_iter().map(|(_, id)| id));
        ids.extend(ledger.find(&Filter::at(&Stage::WITH_PROCESSES), Order::OldestFirst, u64::MAX)?.iter());
        ids.extend(ledger.find(&Filter::at(&Stage::UNENDED), Order::NewestFirst, GLIMPSE)?.iter());
        let held_back = Filter::at(&[Stage::Blocked, Stage::Delayed, Stage::Parked, Stage::Held]);
        ids.extend(ledger.find(&held_back, Order::OldestFirst, GLIMPSE)?.iter());
        for queue in queues.iter().filter(|queue| queue.tally.of(&[Stage::Ready]) > 0) {
            ids.extend(ledger.up_next(&queue.name, GLIMPSE)?);
        }
        let total = queues.iter().map(|queue| queue.tally.of(&Stage::ALL)).sum();
        Ok(Overview { jobs: viewer.jobs(ledger, ids.into_iter())?, total })
    });
    overview.await.map(Json)
}

pub async fn queues(State(context): Shared) -> Result<Json<Vec<reply::Queue>>> {
    let (queues, nodes) = context.reader.ask(|ledger| Ok((ledger.queues()?, ledger.nodes()?))).await?;
    Ok(Json(
        queues.into_iter().map(|queue| view::show_queue(queue, &context.condition.borrow().strains, &nodes)).collect(),
    ))
}

pub async fn queue(State(context): Shared, Named(name): Named<Name>) -> Result<Json<reply::Queue>> {
    let (queue, nodes) = context.reader.ask(move |ledger| Ok((view::queue(ledger, &name)?, ledger.nodes()?))).await?;
    Ok(Json(view::show_queue(queue, &context.condition.borrow().strains, &nodes)))
}

pub async fn glance(State(context): Shared) -> Result<Json<reply::Glance>> {
    let viewer = context.viewer(false);
    context.reader.ask(move |ledger| viewer.glance(ledger)).await.map(Json)
}

pub async fn stats(State(context): Shared, Query(query): Query<Stats>) -> Result<Json<Vec<reply::Stats>>> {
    let today = machine_zone().to_datetime(context.clock.now().wall.into()).date();
    context.reader.ask(move |ledger| view::stats::show(ledger, query, today)).await.map(Json)
}

pub async fn hooks(State(context): Shared) -> Result<Json<Vec<reply::Hook>>> {
    context.reader.ask(view::hooks::show).await.map(Json)
}

pub async fn daemon(State(context): Shared) -> Json<reply::Daemon> {
    Json(reply::Daemon { trouble: context.condition.borrow().hold.clone(), ..context.identity.clone() })
}
