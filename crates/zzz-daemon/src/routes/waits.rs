//! Routes that answer when something has happened. They sleep on the writer's news, and never poll.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use tokio::time::timeout;
use zzz_api::FaultKind;
use zzz_api::reply::{Counts, Waited};
use zzz_api::request::{Resume, Wait};
use zzz_core::id::{IdRange, Ids, JobId};
use zzz_core::queue::Queue;
use zzz_core::selection::{Filter, Selection};
use zzz_core::state::Stage;
use zzz_store::ledger::{self, Bearers, Order, Snapshot};

use super::http::{Body, Token};
use super::{Context, Shared};
use crate::batch::Change;
use crate::error::{Error, Result, stopping};
use crate::view::{self, Viewer};
use crate::writer::RETRY;

const MOST_EXPLAINED: u64 = 5;
/// No count of removals gets here, and JSON's numbers still hold it exactly.
const UNKNOWN: u64 = 1 << 53;

impl Context {
    /// Returns when waiting has become pointless.
    pub(super) async fn hopeless(&self) -> Error {
        let mut condition = self.condition.clone();
        let found = condition.wait_for(|condition| condition.stopping || condition.damage.is_some()).await;
        found.ok().and_then(|condition| condition.damage.clone()).map_or_else(stopping, Error::Ledger)
    }

    /// Asks `look` again after each commit that concerns what it last gave, until it gives an answer.
    pub(super) async fn watch<R, F>(&self, look: impl Fn() -> F) -> Result<R>
    where
        F: Future<Output = Result<Look<R>>>,
    {
        loop {
            // Subscribing comes first, so that no commit falls between the look and the wait.
            let mut commits = self.commits.subscribe();
            let concern = match look().await {
                Ok(Look::Found(answer)) => return Ok(answer),
                Ok(Look::Again(concern)) => concern,
                // A wait outlasts the database's being away.
                Err(Error::Ledger(ledger::Error::Unavailable(_))) if self.here.is_shared() => {
                    if let Ok(error) = timeout(RETRY, self.hopeless()).await {
                        return Err(error);
                    }
                    continue;
                }
                Err(error) => return Err(error),
            };
            let is_beside_the_point = |changed: &Ids| concern.is_some_and(|id| !changed.contains(id));
            tokio::select! {
                () = async { while commits.recv().await.is_ok_and(|changed| is_beside_the_point(&changed)) {} } => {}
                error = self.hopeless() => return Err(error),
            }
        }
    }

    async fn ask_patiently<R: Send + 'static>(
        &self,
        read: impl FnOnce(&dyn Snapshot) -> Result<R> + Clone + Send + 'static,
    ) -> Result<R> {
        self.watch(move || {
            let read = read.clone();
            self.reader.ask(|ledger| read(ledger).map(Look::Found))
        })
        .await
    }

    /// Returns once no job meets `filter`. It watches the newest that does, which is likely to be the last.
    pub(super) async fn until_none(&self, filter: Filter) -> Result<()> {
        self.until_none_of(move |_| Ok(filter.clone())).await
    }

    async fn until_none_of(
        &self,
        filter: impl Fn(&dyn Snapshot) -> Result<Filter> + Clone + Send + 'static,
    ) -> Result<()> {
        self.watch(move || {
            let filter = filter.clone();
            self.reader.ask(move |ledger| {
                let newest = ledger.find(&filter(ledger)?, Order::NewestFirst, 1)?.iter().next();
                Ok(newest.map_or(Look::Found(()), |id| Look::Again(Some(id))))
            })
        })
        .await
    }

    async fn until_idle(&self) -> Result<()> {
        // Word of what another node has just added may still be on its way.
        while self.here.is_shared() && self.change(Change::Nothing, Token(None)).await.is_err() {
            tokio::select! {
                () = tokio::time::sleep(RETRY) => {}
                error = self.hopeless() => return Err(error),
            }
        }
        let mut condition = self.condition.clone();
        tokio::select! {
            biased;
            error = self.hopeless() => Err(error),
            _ = condition.wait_for(|condition| !condition.busy) => Ok(()),
        }
    }
}

pub(super) enum Look<R> {
    Found(R),
    /// When this job changes, or with none, when anything does.
    Again(Option<JobId>),
}

pub(super) fn patience(timeout_ms: Option<u64>) -> Duration {
    timeout_ms.map_or(Duration::MAX, Duration::from_millis)
}

pub async fn wait(State(context): Shared, body: Body) -> Result<Json<Waited>> {
    let Wait { select, resume, timeout_ms } = body.parse()?;
    let patience = patience(timeout_ms);
    let resume = match resume {
        Some(resume) if select.is_empty() && resume.jobs.is_only_ids() => resume,
        Some(_) => return Err(FaultKind::Invalid.with("send `resume` as it came, and no `select` with it").into()),
        None if select.is_empty() => {
            let done = timeout(patience, context.until_idle()).await.ok().transpose()?.is_some();
            let queues = context.ask_patiently(|ledger| Ok(ledger.queues()?)).await?;
            let (counts, left_seconds) = (counts(&queues), left_seconds(&queues));
            return Ok(Json(Waited { done, counts, left_seconds, ..Waited::default() }));
        }
        None => context.ask_patiently(move |ledger| begin(ledger, &select)).await?,
    };
    if resume.jobs.is_empty() {
        return Ok(Json(Waited { done: true, ..Waited::default() }));
    }
    let jobs = resume.jobs.clone();
    let unended = move |ledger: &dyn Snapshot| Ok(with_heirs(ledger, &jobs)?.narrowed_to(&Stage::UNENDED));
    timeout(patience, context.until_none_of(unended)).await.ok().transpose()?;
    let viewer = Arc::new(context.viewer().explaining());
    context.ask_patiently(move |ledger| progress(ledger, &viewer, resume)).await.map(Json)
}

fn begin(ledger: &dyn Snapshot, select: &Selection) -> Result<Resume> {
    let ids = ledger.find(&view::resolve(ledger, select)?.filter, Order::OldestFirst, u64::MAX)?;
    let jobs = Selection::of(&ids);
    // Nobody knows how an heir ended that has gone already, so no count may match.
    let has_lost_heir = !ids.is_empty() && bearers(ledger, &jobs.ids_only())?.values().any(Option::is_none);
    let removals = if has_lost_heir { UNKNOWN } else { ledger.unsuccessful_removals()? };
    Ok(Resume { jobs, removals })
}

/// Of those that have been merged or split.
fn bearers(ledger: &dyn Snapshot, filter: &Filter) -> Result<Bearers> {
    let handed_on = ledger.find(&filter.narrowed_to(&Stage::HANDED_ON), Order::OldestFirst, u64::MAX)?;
    Ok(ledger.bearers(handed_on.iter().collect())?)
}

/// These jobs, and those that have the work of any that have been merged or split.
fn with_heirs(ledger: &dyn Snapshot, jobs: &Selection) -> Result<Filter> {
    let filter = jobs.ids_only();
    let bearers = bearers(ledger, &filter)?.into_keys().map(IdRange::from);
    Ok(jobs.filter(filter.ranges.into_iter().chain(bearers).collect()))
}

fn progress(ledger: &dyn Snapshot, viewer: &Viewer, resume: Resume) -> Result<Waited> {
    let filter = with_heirs(ledger, &resume.jobs)?;
    let (mut tallies, mut queues) = (ledger.count(&filter)?, ledger.queues()?);
    queues.iter_mut().for_each(|queue| queue.tally = tallies.remove(&queue.name).unwrap_or_default());
    let mut counts = counts(&queues);
    let on_record = counts.ended() + counts.unended() + counts.merged + counts.split;
    let mut removed = filter.ranges.iter().map(|range| range.count()).sum::<u64>() - on_record;
    // Retention takes the first jobs of a very long list before its last have run.
    if ledger.unsuccessful_removals()? == resume.removals {
        counts.succeeded += std::mem::take(&mut removed);
    }
    let done = counts.unended() == 0;
    let is_no_success = |stage: &Stage| stage.is_dead_end() || *stage == Stage::Moved;
    let dead_ends: Vec<_> = Stage::ENDED.into_iter().filter(|stage| done && is_no_success(stage)).collect();
    let unsuccessful = ledger.find(&filter.narrowed_to(&dead_ends), Order::OldestFirst, MOST_EXPLAINED)?;
    let unsuccessful = viewer.jobs(ledger, unsuccessful.iter())?;
    Ok(Waited { done, resume: Some(resume), counts, removed, left_seconds: left_seconds(&queues), unsuccessful })
}

fn counts(queues: &[Queue]) -> Counts {
    Counts::by(|state| queues.iter().map(|queue| queue.tally.in_state(state)).sum())
}

fn left_seconds(queues: &[Queue]) -> Option<f64> {
    queues.iter().filter_map(Queue::time_left).max().map(|left| left.as_secs_f64())
}
