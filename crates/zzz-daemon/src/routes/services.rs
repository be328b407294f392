//! Routes for declarations and services. They read what the writer last published, and never the ledger.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use zzz_api::reply::{self, Applied};
use zzz_api::request::{ServiceNames, ServiceQuery, ServiceSignal};
use zzz_api::{FaultKind, options};
use zzz_core::name::Name;
use zzz_core::signal::Signal;
use zzz_core::time::Time;
use zzz_core::trace::Note;
use zzz_process::Status;
use zzz_service::State::{Running, Starting, Stopping, Waiting};
use zzz_service::{Hand, Selected, Services, Unit, Verdict};

use super::http::{Body, Token};
use super::waits::patience;
use super::{Context, Shared};
use crate::application;
use crate::attempts::{Handle, Live, Message, Subject};
use crate::batch::Change;
use crate::error::Result;
use crate::keeper_words::{breach, usage};
use crate::view::show_attempt;
use crate::writer::{self, Request};

/// How long a keeper that has just been hired or adopted is given to say how its service stands.
pub(super) const INTRODUCTION: Duration = Duration::from_secs(2);
/// A program with no way of being ready is so once it is spawned. A wait gives it this long to fail at once.
const PROBATION: Duration = Duration::from_millis(100);
/// A failure this shortly before a wait is taken for that of the start which is waited for.
const RECENT_MICROS: i64 = 250_000;

impl Context {
    async fn services_once(&self, mut holds: impl FnMut(&Services) -> bool) -> Result<Arc<Services>> {
        let mut services = self.services.clone();
        let found = async { services.wait_for(|services| holds(services)).await.map(|found| Arc::clone(&found)) };
        tokio::select! {
            biased;
            Ok(found) = found => Ok(found),
            error = self.hopeless() => Err(error),
        }
    }

    /// The keepers of these services, once each has been heard from.
    async fn keepers_of(&self, members: &[Selected<'_>]) -> Result<Live> {
        let live = self.attempts.call(Message::CatchUp, Duration::MAX).await?;
        let handles = members.iter().filter_map(|it| live.get(&Subject::Service(it.member.name.clone())).cloned());
        let handles: Vec<_> = handles.collect();
        let all_known = async {
            for handle in handles {
                handle.known().await;
            }
        };
        let _ = tokio::time::timeout(INTRODUCTION, all_known).await;
        Ok(live)
    }

    /// Those of these that have processes to `verb`, of which there must be one.
    pub(super) async fn running_services(&self, names: Vec<String>, verb: &str) -> Result<Vec<(Name, Status)>> {
        let (services, names) = (self.services_once(|_| true).await?, required(names)?);
        let selected = select(&services, &names)?;
        let live = self.keepers_of(&selected).await?;
        let status = |name: &Name| Some((name.clone(), live.get(&Subject::Service(name.clone()))?.status()?));
        let running: Vec<_> = selected.iter().filter_map(|it| status(&it.member.name)).collect();
        let none =
            || FaultKind::Refused.with(format_args!("{0} has no process to {verb}; see `zzz why {0}`", names[0]));
        if running.is_empty() { Err(none().into()) } else { Ok(running) }
    }

    async fn show(&self, services: &Services, names: &[String]) -> Result<Json<Vec<reply::Service>>> {
        let selected = select(services, names)?;
        let (live, now) = (self.keepers_of(&selected).await?, self.clock.now());
        let show = |Selected { unit, member, is_named }| {
            let life = unit.life(member);
            let is_up = life.is_some_and(|life| life.run.is_some());
            let status = live.get(&Subject::Service(member.name.clone())).filter(|_| is_up).and_then(Handle::status);
            let trouble = status.as_ref().and_then(|status| status.trouble.as_deref());
            let standing = services.standing(unit, member, trouble, now);
            let healthy = standing.is_ready && is_up == status.is_some() && trouble.is_none();
            let breaches: String =
                status.iter().flat_map(|it| &it.breaches).map(|it| format!(" ({})", breach(it.clone()))).collect();
            reply::Service {
                name: member.name.clone(),
                kind: member.kind(),
                path: member.place().into(),
                parent: member.parent.clone(),
                source: unit.record.source.name.clone(),
                state: standing.state,
                ready: standing.is_ready,
                healthy,
                ok: healthy || standing.is_standing_by || standing.is_excused && !is_named,
                pid: status.as_ref().map(|status| status.pid),
                since: standing.since.map(Into::into),
                restarts: standing.restarts,
                starts: life.map_or(0, |life| life.starts),
                last: life.and_then(|life| life.last.as_deref()).map(show_attempt),
                usage: status.as_ref().map(|status| usage(status.usage)).unwrap_or_default().into(),
                progress: status.and_then(|status| status.says),
                argv: member.service().map(|service| service.run.job.command.argv()),
                cwd: member.service().and_then(|service| service.run.job.cwd.clone()),
                options: options::of_child(&member.child),
                labels: member.service().map(|service| service.labels.clone()).unwrap_or_default(),
                dir: member.service().map(|_| self.home.service(&member.name).into()),
                why: standing.why + &breaches,
            }
        };
        Ok(Json(selected.into_iter().map(show).collect()))
    }
}

fn select<'a>(services: &'a Services, names: &[String]) -> Result<Vec<Selected<'a>>> {
    Ok(services.select(names).map_err(|unknown| FaultKind::NotFound.with(unknown))?)
}

fn required(names: Vec<String>) -> Result<Vec<String>> {
    if names.is_empty() { Err(FaultKind::Invalid.with("say which services, in `names`").into()) } else { Ok(names) }
}

pub async fn apply(State(context): Shared, token: Token, body: Body) -> Result<Json<Applied>> {
    let session = context.session.clone();
    let (application, pins) =
        context.digest(move |pins| Ok(application::check(body.parse()?, session.as_ref(), pins)?)).await?;
    let is_dry_run = application.is_dry_run;
    let changes = context.change_with(Change::Declare(Box::new(application)), token, pins).await?.differences;
    let changed: HashSet<_> = changes.iter().map(|change| &change.name).collect();
    let is_stopping =
        |unit: &Unit| !is_dry_run && unit.record.runs().any(|(name, run)| run.is_unwanted && changed.contains(name));
    context.services_once(|services| !services.units().any(is_stopping)).await?;
    Ok(Json(Applied { changes, lasting: context.session.is_none() }))
}

pub async fn all(State(context): Shared) -> Result<Json<Vec<reply::Service>>> {
    context.show(&*context.services_once(|_| true).await?, &[]).await
}

pub async fn list(State(context): Shared, body: Body) -> Result<Json<Vec<reply::Service>>> {
    let ServiceQuery { names, wait, timeout_ms } = body.parse()?;
    if !wait {
        return context.show(&*context.services_once(|_| true).await?, &names).await;
    }
    let since = Time(context.clock.now().wall.0 - RECENT_MICROS);
    let failure = |it: &Selected<'_>| Some(it.unit.life(it.member)?.failure_since(since)?.report.to_string());
    let has_failure = |selected: &[Selected<'_>]| selected.iter().any(|it| failure(it).is_some());
    let has_settled = |services: &Services| {
        let Ok(selected) = services.select(&names) else { return true };
        let has_failure = has_failure(&selected);
        let is_on_its_way = |it: &Selected<'_>| match it.unit.state(it.member) {
            Starting | Stopping if it.member.service().is_some() => failure(it).is_none(),
            Starting | Stopping | Waiting => !has_failure,
            _ => false,
        };
        !selected.iter().any(is_on_its_way) || !services.is_moving_for(selected.iter().map(|it| it.unit))
    };
    tokio::time::timeout(patience(timeout_ms), context.services_once(has_settled)).await.ok().transpose()?;
    let next_failure = context.services_once(|services| services.select(&names).is_ok_and(|it| has_failure(&it)));
    let _ = tokio::time::timeout(PROBATION, next_failure).await;

    let services = context.services_once(|_| true).await?;
    let mut shown = context.show(&services, &names).await?;
    for (selected, shown) in select(&services, &names)?.iter().zip(shown.iter_mut()) {
        if let (Some(how), Starting | Running) = (failure(selected), shown.state) {
            (shown.ok, shown.why) = (false, format!("it {how}, and has been started again"));
        }
    }
    Ok(shown)
}

pub async fn ask(hand: Hand, State(context): Shared, token: Token, body: Body) -> Result<Json<Vec<reply::Service>>> {
    let names = required(body.parse::<ServiceNames>()?.names)?;
    context.change(Change::AskServices(hand, names.clone()), token).await?;
    let is_stopping = |it: &Selected<'_>| {
        it.unit.life(it.member).and_then(|life| life.run.as_ref()).is_some_and(|run| run.is_unwanted)
    };
    let is_done = |services: &Services| {
        hand != Hand::Stop || !select(services, &names).is_ok_and(|all| all.iter().any(is_stopping))
    };
    context.show(&*context.services_once(is_done).await?, &names).await
}

/// Answers with those that were sent it.
pub async fn signal(State(context): Shared, body: Body) -> Result<Json<Vec<Name>>> {
    let ServiceSignal { names, signal } = body.parse()?;
    let signal: Signal = signal.parse().map_err(|why| FaultKind::Invalid.with(why))?;
    let mut sent = Vec::new();
    for (name, status) in context.running_services(names, "signal").await? {
        status.signal(signal.0);
        let about = Some(Subject::Service(name.clone()));
        let event = Note::new("signal", format!("asked to send it {signal}"));
        let decisions = vec![Note::new("signal", format!("send it to process {}", status.pid))];
        let _ = context.writer.send(Request::Trace { about, event, decisions }).await;
        sent.push(name);
    }
    writer::flush(&context.writer).await;
    Ok(Json(sent))
}

/// Answers once something has ended that `zzz up` cannot go on without.
pub async fn verdict(State(context): Shared) -> Result<Json<Option<Verdict>>> {
    let find = |services: &Services| {
        services
            .units()
            .filter(|unit| !unit.record.is_leaving)
            .find_map(|unit| unit.record.verdict.clone().filter(|_| unit.record.source.session == context.session))
    };
    Ok(Json(find(&*context.services_once(|services| find(services).is_some()).await?)))
}
