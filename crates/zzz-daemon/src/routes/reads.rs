//! Routes that only look.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use zzz_api::reply::{self, JobSource, MailPage, Overview, Page};
use zzz_api::request::{Activity, List, MailQuery, Stats};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::selection::{Filter, Selection, Target};
use zzz_core::state::Stage;
use zzz_core::surroundings::Surroundings;
use zzz_store::ledger::{History, Order, Snapshot};

use super::http::{Body, Named, Query, at_leisure};
use super::{Context, Shared};
use crate::almanac::machine_zone;
use crate::error::Result;
use crate::view::metrics::Metrics;
use crate::view::search::{self, Found};
use crate::view::{self, Viewer};

const MAX_PAGE: u64 = 1000;
/// An overview has every job with processes, and this many of the latest to end, of the newest, and of each other kind.
const GLIMPSE: u64 = 20;

impl Context {
    pub(super) fn viewer(&self) -> Viewer {
        Viewer {
            home: self.home.clone(),
            live: self.live.clone(),
            now: self.clock.now(),
            hold: self.condition.borrow().hold.clone(),
            strains: self.condition.borrow().strains.clone(),
            explain: false,
            lists_steps: false,
            here: self.here.clone(),
            nodes: Default::default(),
        }
    }

    async fn page(&self, list: List) -> Result<Page> {
        let viewer = Viewer { explain: list.explain, lists_steps: list.steps, ..self.viewer() };
        // Whoever asks for steps reads the directory. It is fetched afterwards too, so that it is no older than the answer.
        let shows_papers = list.steps && self.courier.is_some();
        let find = move |ledger: &dyn Snapshot| search::page(ledger, &list, page_size(list.limit));
        if shows_papers {
            self.show_papers(self.reader.ask(find.clone()).await?.ids.into_iter().collect()).await?;
        }
        let page = self.reader.ask(move |ledger| {
            let Found { ids, next, scanned } = find(ledger)?;
            let jobs = viewer.jobs(ledger, ids.iter().copied())?;
            Ok(Page {
                next: if jobs.len() < ids.len() { jobs.last().map(|last| last.id) } else { next },
                jobs,
                scanned,
            })
        });
        let page = page.await?;
        self.show_papers(page.jobs.iter().filter(|job| shows_papers && job.attempts > 0).map(|job| job.id).collect())
            .await?;
        Ok(page)
    }

    pub(super) fn daemon(&self) -> reply::Daemon {
        reply::Daemon { trouble: self.condition.borrow().hold.clone(), ..self.identity.clone() }
    }
}

pub fn page_size(asked: Option<u64>) -> u64 {
    asked.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE)
}

pub async fn list(State(context): Shared, body: Body) -> Result<Json<Page>> {
    context.page(body.parse()?).await.map(Json)
}

pub async fn job(State(context): Shared, Named(target): Named<Target>) -> Result<Json<reply::Job>> {
    let select = Selection { jobs: vec![target], ..Selection::default() };
    let mut page = context.page(List { select, limit: Some(1), ..List::default() }).await?;
    Ok(Json(page.jobs.pop().ok_or_else(view::no_such_job)?))
}

pub async fn source(State(context): Shared, Named(target): Named<Target>) -> Result<Json<JobSource>> {
    let id = context.reader.ask(move |ledger| view::one(ledger, target)).await?;
    context.bring_whole(id).await?;
    let source = context.reader.ask(move |ledger| {
        let job = ledger.job(id)?.ok_or_else(view::no_such_job)?;
        let definition = job.whole(&ledger.definition(job.definition)?);
        let inherited = ledger.inheritance(job.surroundings)?;
        let env = inherited.variables().map(Into::into).collect();
        let umask = inherited.umask;
        let open_files = inherited.open_files;
        Ok(JobSource {
            source: definition.to_sexp().to_string(),
            is_cwd_implied: job.is_cwd_implied,
            surroundings: Surroundings { env, umask, open_files },
        })
    });
    source.await.map(Json)
}

pub async fn script_steps(State(context): Shared, Named(job): Named<Target>) -> Result<Json<reply::ScriptSteps>> {
    let id = context.reader.ask(move |ledger| view::one(ledger, job)).await?;
    context.show_papers([id].into_iter().collect()).await?;
    let folder = context.home.job(id);
    at_leisure(move || Ok(Json(view::steps::of_script(&folder)))).await
}

pub async fn overview(State(context): Shared) -> Result<Json<Overview>> {
    let viewer = context.viewer();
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
    let viewer = context.viewer();
    let show =
        move |ledger: &dyn Snapshot| ledger.queues()?.into_iter().map(|it| Ok(viewer.queue(ledger, it)?)).collect();
    context.reader.ask(show).await.map(Json)
}

pub async fn queue(State(context): Shared, Named(name): Named<Name>) -> Result<Json<reply::Queue>> {
    let viewer = context.viewer();
    context.reader.ask(move |ledger| Ok(viewer.queue(ledger, view::queue(ledger, &name)?)?)).await.map(Json)
}

pub async fn mail(State(context): Shared, Query(query): Query<MailQuery>) -> Result<Json<MailPage>> {
    let find =
        move |ledger: &dyn Snapshot| view::mail::find(ledger, query.after.unwrap_or_default(), page_size(query.limit));
    if context.courier.is_some() {
        context.show_papers(context.reader.ask(find).await?.ids.into_iter().collect()).await?;
    }
    let viewer = context.viewer().explaining();
    let page = context.reader.ask(move |ledger| {
        let Found { ids, next, .. } = find(ledger)?;
        let show =
            |id| ledger.listed_job(id).and_then(|job| viewer.job(ledger, &job, &ledger.definition(job.definition)?));
        Ok(MailPage { mail: ids.into_iter().map(|id| Ok(view::mail::show(show(id)?))).collect::<Result<_>>()?, next })
    });
    page.await.map(Json)
}

pub async fn latest(State(context): Shared) -> Result<Json<Vec<reply::Latest>>> {
    let viewer = context.viewer();
    context.reader.ask(move |ledger| viewer.latest(ledger)).await.map(Json)
}

pub async fn activity(State(context): Shared, Query(query): Query<Activity>) -> Result<Json<Vec<reply::Period>>> {
    let now = context.clock.now().wall;
    context.reader.ask(move |ledger| view::activity::show(ledger, query, now, &machine_zone())).await.map(Json)
}

pub async fn metrics(State(context): Shared) -> Result<impl IntoResponse> {
    let (mut metrics, now) = (Metrics::default(), context.clock.now().wall);
    metrics.of_daemon(&context.daemon());
    metrics.of_services(&super::services::all(State(context.clone())).await?);
    let text = context.reader.ask(move |ledger| Ok(metrics.of_ledger(ledger, now).map(|()| metrics.text)?)).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

pub async fn glance(State(context): Shared) -> Result<Json<reply::Glance>> {
    let viewer = context.viewer();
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
    Json(context.daemon())
}
