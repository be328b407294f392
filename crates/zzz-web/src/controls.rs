//! Buttons and check boxes. What they do is in `actions`.

use maud::{Markup, html};

use crate::visit::Visit;
use crate::widgets::link;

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
