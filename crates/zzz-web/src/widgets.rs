//! Small parts that several pages are made of.

use std::fmt::Display;
use std::time::Duration;

use maud::{Markup, html};
use url::form_urlencoded::Serializer;
use zzz_api::brief;
use zzz_api::options::{Options, listed};
use zzz_api::reply::{Group, Run, Usage};
use zzz_core::bytes::Bytes;
use zzz_core::id::JobId;
use zzz_core::units::{About, Size};
use zzz_core::words::joined;

use crate::visit::Visit;

/// Names go in the query, since one may be `..`.
pub fn link(path: &str, query: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>) -> String {
    let pairs = query.into_iter().map(|(name, value)| (name, value.to_string()));
    match Serializer::new(String::new()).extend_pairs(pairs).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// After two slashes, a browser would read a host.
pub fn local_path(path: &str) -> String {
    format!("/{}", path.trim_start_matches(['/', '\\']))
}

/// A link whose text is the value of its one parameter.
pub fn named(path: &str, parameter: &str, name: &str) -> Markup {
    html! { a href=(link(path, [(parameter, name)])) { (name) } }
}

pub fn job_link(id: JobId) -> Markup {
    html! { a href={ "/jobs/" (id) } { (id) } }
}

/// The daemon's messages are written to follow `zzz: `.
pub fn sentence(text: &str) -> Markup {
    let mut characters = text.chars();
    let first = characters.next().unwrap_or(' ').to_uppercase();
    html! { (prose(&format!("{first}{}", characters.as_str()))) @if !text.ends_with(['.', '?']) { "." } }
}

/// With what is between backquotes set as code.
pub fn prose(text: &str) -> Markup {
    html! {
        @if text.matches('`').count().is_multiple_of(2) {
            @for (place, part) in text.split('`').enumerate() {
                @if place % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

pub fn seconds(seconds: f64) -> String {
    About(Duration::try_from_secs_f64(seconds).unwrap_or_default()).to_string()
}

/// The style sheet knows each word.
pub fn badge(state: impl Display) -> Markup {
    html! { span.state data-state=(state) { (state) } }
}

pub fn empty(title: &str, advice: &str) -> Markup {
    html! { div.empty { strong { (title) } @if !advice.is_empty() { p { (prose(advice)) } } } }
}

pub fn fact(label: &str, value: Option<impl maud::Render>) -> Markup {
    let value = value.map(|value| value.render()).filter(|value| !value.0.is_empty());
    html! { @if let Some(value) = value { dt { (label) } dd { (value) } } }
}

pub fn usage(Usage { cpu_seconds, peak_memory }: Usage) -> Markup {
    html! { (fact("CPU time", cpu_seconds.map(seconds))) (fact("Peak memory", peak_memory.map(|it| Size(it).to_string()))) }
}

pub fn options(options: &Options) -> Markup {
    html! { @for (name, value) in listed(options) { (fact(&format!(":{name}"), Some(value))) } }
}

/// A script keeps its lines.
pub fn command(argv: &[Bytes], group: Option<Group>) -> Markup {
    let lines = |script: &Bytes| joined(script.split(|&byte| byte == b'\n').map(Bytes::from), "\n");
    html! { pre.command { (brief::script(argv).map_or_else(|| brief::command(argv, group), lines)) } }
}

/// The newest is on the right.
pub fn strip(visit: &Visit<'_>, newest_first: &[Run], places: u64) -> Markup {
    let describe = |run: &Run| {
        let took = run.duration_seconds.map(|took| format!(" after {}", seconds(took))).unwrap_or_default();
        format!("Job {}: {}{took}, {}", run.job, run.state, visit.local(run.time, "%b %-d %T"))
    };
    html! {
        span.strip {
            @for _ in newest_first.len() as u64..places { i {} }
            @for run in newest_first.iter().rev() {
                a href={ "/jobs/" (run.job) } data-state=(run.state) title=(describe(run)) tabindex="-1" {}
            }
        }
    }
}

/// Links to the first page of a list, and the next.
pub fn pager(first: Option<(&str, String)>, next: Option<(&str, String)>) -> Markup {
    html! {
        @if first.is_some() || next.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some((text, url)) = first { a.button href=(url) { "← " (text) } }
                @if let Some((text, url)) = next { a.button href=(url) rel="next" { (text) " →" } }
            }
        }
    }
}
