//! Routes for declarations and services. They read what the writer last published, and never the ledger.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use zzz_api::FaultKind;
use zzz_api::reply::{self, Applied};
use zzz_api::request::{ServiceNames, ServiceQuery, ServiceSignal};
use zzz_core::name::Name;
use zzz_core::signal::Signal;
use zzz_core::trace::Note;
use zzz_service::{self as service, Hand, Intent, Member, Services, Unit, Verdict};

use super::http::{Body, Token};
use super::{Context, Shared};
use crate::application;
use crate::attempts::{Handle, Live, Message, Subject};
use crate::batch::Change;
use crate::error::Result;
use crate::view::show_attempt;
use crate::writer::Request;

/// How long a keeper that has just been hired or adopted is given to say how its service stands.
const INTRODUCTION: Duration = Duration::from_secs(2);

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
            reply::Service {
                name: member.name.clone(),
                kind: member.kind(),
                path: member.place().into(),
                parent: member.parent.clone(),
                source: unit.record.source.name.clone(),
                state: standing.state,
                ready: standing.is_ready,
                healthy,
                ok: healthy || standing.is_excused && !is_named,
                pid: status.as_ref().map(|status| status.pid),
                since: standing.since.map(Into::into),
                restarts: standing.restarts,
                last: life.and_then(|life| life.last.as_ref()).map(show_attempt),
                says: status.and_then(|status| status.says),
                argv: member.service().map(|service| service.run.job.command.argv()),
                labels: member.service().map(|service| service.labels.clone()).unwrap_or_default(),
                dir: member.service().map(|_| self.home.service(&member.name).into()),
                why: standing.why,
            }
        };
        Ok(Json(selected.into_iter().map(show).collect()))
    }
}

#[derive(Clone, Copy)]
struct Selected<'a> {
    unit: &'a Unit,
    member: &'a Member,
    /// And not just under something that is.
    is_named: bool,
}

/// Those named, each with all that is under it. No name at all means everything.
fn select<'a>(services: &'a Services, names: &[String]) -> Result<Vec<Selected<'a>>> {
    let mut selected = Vec::new();
    for unit in services.in_order().into_iter().filter(|unit| names.is_empty() && !unit.record.is_leaving) {
        selected.extend(unit.plan.members.iter().map(|member| Selected { unit, member, is_named: false }));
    }
    for name in names {
        for (unit, top) in services.find(name).map_err(|unknown| FaultKind::NotFound.with(unknown))? {
            selected.extend(unit.family(top).map(|member| Selected {
                unit,
                member,
                is_named: member.name == top.name,
            }));
        }
    }
    let mut seen = HashSet::new();
    selected.retain(|it| seen.insert(&it.member.name));
    Ok(selected)
}

fn required(names: Vec<String>) -> Result<Vec<String>> {
    if names.is_empty() { Err(FaultKind::Invalid.with("say which services, in `names`").into()) } else { Ok(names) }
}

pub async fn apply(State(context): Shared, token: Token, body: Body) -> Result<Json<Applied>> {
    let session = context.session.clone();
    let application = body.digest(move |body| Ok(application::check(body.parse()?, session.as_ref())?)).await?;
    let sources: Vec<_> =
        application.files.iter().map(|file| file.source.clone()).filter(|_| !application.is_dry_run).collect();
    let changes = context.change(Change::Declare(Box::new(application)), token).await?.differences;
    let is_stopping = |unit: &Unit| {
        let is_concerned = |name: &Name| changes.iter().any(|change| change.name == *name);
        let mut runs = unit.record.runs();
        sources.contains(&unit.record.source) && runs.any(|(name, run)| run.intent != Intent::Run && is_concerned(name))
    };
    context.services_once(|services| !services.units().any(is_stopping)).await?;
    Ok(Json(Applied { changes, lasting: context.session.is_none() }))
}

pub async fn all(State(context): Shared) -> Result<Json<Vec<reply::Service>>> {
    context.show(&*context.services_once(|_| true).await?, &[]).await
}

pub async fn list(State(context): Shared, body: Body) -> Result<Json<Vec<reply::Service>>> {
    let ServiceQuery { names, wait } = body.parse()?;
    let mut first_failures = None;
    let has_settled = |services: &Services| {
        let (Ok(selected), true) = (select(services, &names), wait) else { return true };
        let failures: u64 =
            selected.iter().filter_map(|it| it.unit.life(it.member)).map(|life| u64::from(life.failures)).sum();
        let states: Vec<_> = selected.iter().map(|it| it.unit.state(it.member)).collect();
        let is_on_its_way =
            |state| matches!(state, service::State::Waiting | service::State::Starting | service::State::Stopping);
        *first_failures.get_or_insert(failures) < failures
            || states.contains(&service::State::BackingOff)
            || !states.into_iter().any(is_on_its_way)
            || !services.is_in_motion()
    };
    context.show(&*context.services_once(has_settled).await?, &names).await
}

pub async fn ask(hand: Hand, State(context): Shared, token: Token, body: Body) -> Result<Json<Vec<reply::Service>>> {
    let names = required(body.parse::<ServiceNames>()?.names)?;
    context.change(Change::Ask(hand, names.clone()), token).await?;
    let is_stopping = |it: &Selected<'_>| it.unit.state(it.member) == service::State::Stopping;
    let is_done = |services: &Services| {
        hand != Hand::Stop || !select(services, &names).is_ok_and(|all| all.iter().any(is_stopping))
    };
    context.show(&*context.services_once(is_done).await?, &names).await
}

/// Answers with those that were sent it.
pub async fn signal(State(context): Shared, body: Body) -> Result<Json<Vec<Name>>> {
    let ServiceSignal { names, signal } = body.parse()?;
    let signal: Signal = signal.parse().map_err(|why| FaultKind::Invalid.with(why))?;
    let (services, names) = (context.services_once(|_| true).await?, required(names)?);
    let selected = select(&services, &names)?;
    let (live, mut sent) = (context.keepers_of(&selected).await?, Vec::new());
    for name in selected.iter().map(|it| &it.member.name) {
        let Some(status) = live.get(&Subject::Service(name.clone())).and_then(Handle::status) else { continue };
        status.signal(signal.0);
        let event = Note::new("signal", format!("asked to send it {signal}"));
        let decisions = vec![Note::new("signal", format!("send it to process {}", status.pid))];
        let _ = context.writer.send(Request::Trace { service: Some(name.clone()), event, decisions }).await;
        sent.push(name.clone());
    }
    match sent.is_empty() {
        true => Err(FaultKind::Refused
            .with(format_args!("{0} has no process to signal; see `zzz why {0}`", names[0]))
            .into()),
        false => Ok(Json(sent)),
    }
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
