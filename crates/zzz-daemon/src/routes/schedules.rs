//! Routes for schedules, and for the crontabs that the `crontab` command installs.

use axum::Json;
use axum::extract::State;
use zzz_api::FaultKind;
use zzz_api::reply::{self, Applied, Changed};
use zzz_api::request::{ScheduleNames, ScheduleQuery, ScheduleVerb};
use zzz_core::bytes::Bytes;
use zzz_core::name::Tag;

use super::changes::changed;
use super::http::{Asker, Body, Named, Token};
use super::{Context, Shared};
use crate::application::{self, Application};
use crate::attaching::Pins;
use crate::batch::Change;
use crate::error::Result;
use crate::view;

impl Context {
    async fn schedules(&self, query: ScheduleQuery) -> Result<Json<Vec<reply::Schedule>>> {
        let (now, here) = (self.clock.now().wall, self.here.clone());
        self.reader.ask(move |ledger| view::schedules::show(ledger, &here, &query, now)).await.map(Json)
    }

    async fn declare(
        &self,
        token: Token,
        make: impl FnOnce(&mut Pins) -> Result<Application> + Send + 'static,
    ) -> Result<Json<Applied>> {
        let (application, pins) = self.digest(make).await?;
        let changes = self.change_with(Change::Declare(Box::new(application)), token, pins).await?.differences;
        Ok(Json(Applied { changes, lasting: true }))
    }
}

pub async fn all(State(context): Shared) -> Result<Json<Vec<reply::Schedule>>> {
    context.schedules(ScheduleQuery::default()).await
}

pub async fn list(State(context): Shared, body: Body) -> Result<Json<Vec<reply::Schedule>>> {
    context.schedules(body.parse()?).await
}

pub async fn add(State(context): Shared, token: Token, body: Body) -> Result<Json<Applied>> {
    context.declare(token, |pins| Ok(application::by_hand(body.parse()?, pins)?)).await
}

pub async fn ask(
    verb: ScheduleVerb,
    State(context): Shared,
    Asker(caller, token): Asker,
    body: Body,
) -> Result<Json<Changed>> {
    match body.parse::<ScheduleNames>()?.names {
        names if names.is_empty() => Err(FaultKind::Invalid.with("say which schedules, in `names`").into()),
        names => context.change(Change::AskSchedules(verb, names, caller), token).await.map(changed),
    }
}

pub async fn crontab(State(context): Shared, Named(user): Named<Tag>) -> Result<Json<Option<Bytes>>> {
    context.reader.ask(move |ledger| Ok(Json(ledger.text(&application::crontab_of(&user))?))).await
}

pub async fn set_crontab(
    State(context): Shared,
    Named(user): Named<Tag>,
    token: Token,
    body: Body,
) -> Result<Json<Applied>> {
    context.declare(token, move |pins| Ok(application::crontab(&user, Some(body.parse()?), pins)?)).await
}

pub async fn remove_crontab(State(context): Shared, Named(user): Named<Tag>, token: Token) -> Result<Json<Applied>> {
    context.declare(token, move |pins| Ok(application::crontab(&user, None, pins)?)).await
}
