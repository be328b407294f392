//! Small parts that several pages are made of.

use std::fmt::Display;
use std::time::Duration;

use maud::{Markup, html};
use url::form_urlencoded::Serializer;
use zzz_api::reply::Run;
use zzz_core::id::JobId;
use zzz_core::units::About;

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

#[derive(Clone, Copy)]
pub enum Action {
    Retry,
    Run,
    Pause,
    Resume,
    Cancel,
    Remove,
    Start,
    Restart,
    Stop,
    Drain,
}

zzz_core::spelt!(Action {
    Retry => "retry", Run => "run", Pause => "pause", Resume => "resume", Cancel => "cancel", Remove => "remove",
    Start => "start", Restart => "restart", Stop => "stop", Drain => "drain",
});

impl Action {
    fn label(self) -> String {
        let (first, rest) = self.word().split_at(1);
        first.to_uppercase() + rest + if matches!(self, Self::Run) { " now" } else { "" }
    }

    pub fn pause_or_resume(is_paused: bool) -> Self {
        if is_paused { Self::Resume } else { Self::Pause }
    }
}

/// The buttons and check boxes for one kind of thing. A read-only dashboard has none.
#[derive(Clone, Copy)]
pub struct Controls {
    kind: &'static str,
    is_on: bool,
}

impl Controls {
    pub fn new(visit: &Visit<'_>, kind: &'static str) -> Self {
        Self { kind, is_on: visit.may_act }
    }

    /// For this one, or with none for those that are picked.
    fn button(self, action: Action, name: Option<&str>) -> Markup {
        let url = link(&format!("/act/{}/{action}", self.kind), name.map(|name| ("it", name)));
        let whom = name.map_or(format!("the picked {}s", self.kind), |name| format!("{} {name}", self.kind));
        let question = matches!(action, Action::Cancel | Action::Remove | Action::Stop)
            .then(|| format!("{} {whom}?", action.label()));
        html! { button.grave[question.is_some()] formaction=(url) data-confirm=[question] { (action.label()) } }
    }

    /// Within a form.
    pub fn buttons(self, name: &str, actions: impl IntoIterator<Item = Action>) -> Markup {
        html! { @if self.is_on { @for action in actions { (self.button(action, Some(name))) } } }
    }

    /// The first cell of a row.
    pub fn pick(self, name: &str) -> Markup {
        let label = format!("Pick {} {name}", self.kind);
        html! { @if self.is_on { td.pick { input type="checkbox" name="it" value=(name) aria-label=(label); } } }
    }

    pub fn pick_all(self) -> Markup {
        html! { @if self.is_on { th.pick { input type="checkbox" data-every aria-label="Pick every row"; } } }
    }

    /// Around a table whose rows can be picked. `widen` offers more than those.
    pub fn form(self, actions: &[Action], table: Markup, widen: Markup) -> Markup {
        html! {
            form.card #rows method="post" {
                // Enter presses a form's first button, which would be the first row's. This one does nothing.
                @if self.is_on { button hidden formmethod="dialog" {} }
                (table)
                @if self.is_on {
                    div.bulk {
                        output data-keep {}
                        (widen)
                        span.buttons { @for &action in actions { (self.button(action, None)) } }
                    }
                }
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
