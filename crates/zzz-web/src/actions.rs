//! What the buttons do. The answer is a page, of which the script shows only the sentence.

use std::fmt::Display;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Path, RawQuery};
use axum::http::{HeaderMap, Uri, header};
use axum::response::Response;
use maud::html;
use url::form_urlencoded::parse;
use zzz_api::FaultKind;
use zzz_api::reply::Changed;
use zzz_api::request::{Drain, QueueChange, ScheduleVerb, Verb};
use zzz_core::name::Name;
use zzz_core::selection::Selection;
use zzz_core::state::State;
use zzz_core::words::{counted, joined};
use zzz_service::Hand;

use crate::frame::Page;
use crate::pages::jobs::Filters;
use crate::proxy::READ_ONLY;
use crate::site::{Shared, Site};
use crate::visit::{Result, read_query};
use crate::widgets::{local_path, sentence};

/// What a button is about: what its own URL names or, failing that, what its form has picked.
struct Picked {
    names: Vec<String>,
    /// Every job that meets these filters, which are a query.
    all: Option<String>,
}

impl Picked {
    fn read(form: &[u8]) -> Self {
        let values = |field| parse(form).filter(move |(name, _)| name == field).map(|(_, value)| value.into_owned());
        Self { names: values("it").collect(), all: values("all").next() }
    }

    fn each<T: FromStr<Err = String>>(&self) -> Result<Vec<T>> {
        let parsed: Result<Vec<_>, _> = self.names.iter().map(|name| name.parse()).collect();
        let some = parsed.and_then(|all| if all.is_empty() { Err("nothing was picked".into()) } else { Ok(all) });
        Ok(some.map_err(|why| FaultKind::Invalid.with(why))?)
    }

    fn jobs(&self) -> Result<Selection> {
        match &self.all {
            Some(filters) => {
                let whole = read_query::<Filters>(filters)?.whole();
                Ok(whole.ok_or_else(|| FaultKind::Invalid.with("pick these jobs one by one"))?)
            }
            None => Ok(Selection { jobs: self.each()?, ..Selection::default() }),
        }
    }
}

pub async fn perform(
    site: Shared,
    Path((kind, verb)): Path<(String, String)>,
    RawQuery(own): RawQuery,
    headers: HeaderMap,
    form: std::result::Result<Bytes, BytesRejection>,
) -> Response {
    let Ok(form) = form else {
        let fault = FaultKind::Invalid.with("the form is cut off, or over the limit of 2 MiB");
        return Page::of_fault(&fault, &site.settings).framed("/act", &site.settings);
    };
    let picked = Picked::read(own.as_ref().map_or(&form, |own| own.as_bytes()));
    let page = match site.ask(move |site| act(site, &kind, &verb, &picked)).await {
        Ok(said) => {
            let back = headers.get(header::REFERER).and_then(|url| url.to_str().ok()?.parse::<Uri>().ok());
            let back = local_path(back.as_ref().and_then(Uri::path_and_query).map_or("", |it| it.as_str()));
            let said = html! { h1 { "Done" } p #outcome { (sentence(&said)) } a.button href=(back) { "Go back" } };
            Page::new("Done", html! { section.notice { (said) } })
        }
        Err(fault) => Page::of_fault(&fault, &site.settings),
    };
    page.framed("/act", &site.settings)
}

fn act(site: &Site, kind: &str, verb: &str, picked: &Picked) -> Result<String> {
    let client = &site.client;
    let jobs = |verb, done| account(done, client.act(verb, &picked.jobs()?)?);
    let schedules = |verb| client.ask_schedules(verb, picked.each()?);
    let services = |hand| client.ask_services(hand, picked.each::<Name>()?.iter().map(Name::to_string).collect());
    let queues = |paused| {
        let change = QueueChange { paused: Some(paused), ..QueueChange::default() };
        picked.each()?.iter().try_for_each(|name| client.set_queue(name, change.clone()).map(drop))
    };
    let nodes = |undo| picked.each()?.iter().try_for_each(|it| client.drain(it, Drain { undo, wait: false }).map(drop));
    let said = |done| format!("{done} {}", few(&picked.names, kind));
    match (kind, verb) {
        _ if site.settings.is_read_only => Err(FaultKind::Forbidden.with(READ_ONLY).into()),
        ("job", "cancel") => jobs(Verb::Cancel, "cancelled"),
        ("job", "remove") => jobs(Verb::Remove, "removed"),
        ("job", "retry") => jobs(Verb::Retry, "retried"),
        ("job", "pause") => jobs(Verb::Pause, "paused"),
        ("job", "resume") => jobs(Verb::Resume, "resumed"),
        ("job", "run") => {
            let waiting = Selection { states: vec![State::Waiting], ..picked.jobs()? };
            account("brought forward", client.act(Verb::Retry, &waiting)?)
        }
        ("schedule", "run") => account("added", schedules(ScheduleVerb::Run)?),
        ("schedule", "pause") => schedules(ScheduleVerb::Pause).map(|_| said("paused")),
        ("schedule", "resume") => schedules(ScheduleVerb::Resume).map(|_| said("resumed")),
        ("service", "start") => services(Hand::Start).map(|_| said("starting")),
        ("service", "stop") => services(Hand::Stop).map(|_| said("stopped")),
        ("service", "restart") => services(Hand::Restart).map(|_| said("restarting")),
        ("queue", "pause") => queues(true).map(|()| said("paused")),
        ("queue", "resume") => queues(false).map(|()| said("resumed")),
        ("node", "drain") => nodes(false).map(|()| said("draining")),
        ("node", "resume") => nodes(true).map(|()| said("resumed")),
        ("daemon", "start") => site.settings.starter.daemon().map(|_| "the daemon is running".into()),
        _ => Err(FaultKind::NotFound.with("there is no such action").into()),
    }
}

fn few(names: &[impl Display], kind: &str) -> String {
    match names.len() {
        1 => format!("{kind} {}", names[0]),
        2..=4 => format!("{kind}s {}", joined(names, ", ")),
        count => counted(count as u64, kind),
    }
}

fn account(done: &str, Changed { ids, skipped, skipped_count, .. }: Changed) -> Result<String> {
    let others = match skipped_count {
        0 | 1 => String::new(),
        count => format!(", and {} more stayed as they were", count - 1),
    };
    let left = skipped.first().map(|first| format!("job {} {}{others}", first.id, first.reason));
    match left {
        Some(left) if ids.is_empty() => Err(FaultKind::Refused.with(left).into()),
        None if ids.is_empty() => Err(FaultKind::Refused.with("there was nothing to do").into()),
        Some(left) => Ok(format!("{done} {}; {left}", few(&ids, "job"))),
        None => Ok(format!("{done} {}", few(&ids, "job"))),
    }
}
