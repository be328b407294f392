//! Routes that answer when something has happened. They sleep on the writer's news, and never poll.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use tokio::time::timeout;
use zzz_api::reply::{Counts, Progress, TraceEntry};
use zzz_api::request::{Trace, Wait};
use zzz_core::id::Ids;
use zzz_core::queue::Queue;
use zzz_core::selection::{Filter, Selection};
use zzz_core::state::Stage;
use zzz_store::ledger::{Order, Snapshot};

use super::http::{Body, Query};
use super::reads::MAX_PAGE;
use super::{Services, Shared};
use crate::error::{Error, Result, stopping};
use crate::view;

impl Services {
    /// Returns when waiting has become pointless.
    async fn hopeless(&self) -> Error {
        let mut condition = self.condition.clone();
        let found = condition.wait_for(|condition| condition.stopping || condition.damage.is_some()).await;
        found.ok().and_then(|condition| condition.damage.clone()).map_or_else(stopping, Error::Ledger)
    }

    /// Asks `look` again after each commit that concerns what it last gave, until it gives an answer.
    async fn watch<R, F>(&self, look: impl Fn() -> F) -> Result<R>
    where
        F: Future<Output = Result<Look<R>>>,
    {
        loop {
            // Subscribing comes first, so that no commit falls between the look and the wait.
            let mut commits = self.commits.subscribe();
            let concern = match look().await? {
                Look::Found(answer) => return Ok(answer),
                Look::Again(concern) => concern,
            };
            let is_beside_the_point = |changed: &Ids| concern.is_some_and(|id| !changed.contains(id));
            tokio::select! {
                () = async { while commits.recv().await.is_ok_and(|changed| is_beside_the_point(&changed)) {} } => {}
                error = self.hopeless() => return Err(error),
            }
        }
    }

    /// Returns once no job meets `filter`. It watches the newest that does, which is likely to be the last.
    pub(super) async fn until_none(&self, filter: Filter) -> Result<()> {
        self.watch(|| {
            let filter = filter.clone();
            self.reader.ask(move |ledger| {
                let newest = ledger.find(&filter, Order::NewestFirst, 1)?.iter().next();
                Ok(newest.map_or(Look::Found(()), |id| Look::Again(Some(id))))
            })
        })
        .await
    }

    async fn until_idle(&self) -> Result<()> {
        let mut condition = self.condition.clone();
        tokio::select! {
            biased;
            error = self.hopeless() => Err(error),
            _ = condition.wait_for(|condition| !condition.busy) => Ok(()),
        }
    }
}

enum Look<R> {
    Found(R),
    /// When this job changes, or with none, when anything does.
    Again(Option<zzz_core::id::JobId>),
}

pub async fn wait(State(services): Shared, body: Body) -> Result<Json<Progress>> {
    let Wait { select, timeout_ms } = body.parse()?;
    let patience = timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    if select.is_empty() {
        let done = timeout(patience, services.until_idle()).await.ok().transpose()?.is_some();
        let queues = services.reader.ask(|ledger| Ok(ledger.queues()?)).await?;
        let counts = Counts::by(|state| queues.iter().map(|queue| queue.tally.in_state(state)).sum());
        return Ok(Json(Progress { done, counts, seconds_left: seconds_left(&queues), ..Progress::default() }));
    }
    let find = |ledger: &dyn Snapshot| {
        let filter = view::resolve(ledger, &{ select })?.filter;
        Ok(ledger.find(&filter, Order::OldestFirst, u64::MAX)?)
    };
    let ids = services.reader.ask(find).await?;
    if ids.is_empty() {
        return Ok(Json(Progress { done: true, ..Progress::default() }));
    }
    let select = Selection::of(&ids);
    let filter = select.ids_only();
    timeout(patience, services.until_none(filter.narrowed_to(&Stage::UNENDED))).await.ok().transpose()?;
    let progress = services.reader.ask(move |ledger| {
        let mut tallies = ledger.count(&filter)?;
        let mut queues = ledger.queues()?;
        queues.iter_mut().for_each(|queue| queue.tally = tallies.remove(&queue.name).unwrap_or_default());
        let counts = Counts::by(|state| queues.iter().map(|queue| queue.tally.in_state(state)).sum());
        let removed = ids.count().saturating_sub(counts.ended() + counts.unended());
        Ok(Progress { done: counts.unended() == 0, select, counts, removed, seconds_left: seconds_left(&queues) })
    });
    progress.await.map(Json)
}

fn seconds_left(queues: &[Queue]) -> Option<f64> {
    queues.iter().filter_map(Queue::time_left).max().map(|left| left.as_secs_f64())
}

pub async fn trace(State(services): Shared, Query(query): Query<Trace>) -> Result<Json<Vec<TraceEntry>>> {
    let limit = query.limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE);
    let order = if query.after.is_some() { Order::OldestFirst } else { Order::NewestFirst };
    let look = move |ledger: &dyn Snapshot| {
        let mut entries = ledger.trace(order, query.after, query.job, limit)?;
        entries.sort_by_key(|&(number, _)| number);
        Ok(if entries.is_empty() && query.wait { Look::Again(query.job) } else { Look::Found(entries) })
    };
    let entries = services.watch(|| services.reader.ask(look)).await?;
    Ok(Json(entries.into_iter().map(view::show_entry).collect()))
}
