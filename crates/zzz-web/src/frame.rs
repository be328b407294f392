//! What is around every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use zzz_api::{Fault, FaultKind};

use crate::site::NO_DAEMON;
use crate::widgets::sentence;
use crate::{Settings, assets, proxy};

/// Each with how the paths of its pages start, and the key that leads there after `g`.
const SECTIONS: [(&str, &str, &str, char); 8] = [
    ("Overview", "/", "/?", 'o'),
    ("Jobs", "/jobs", "/job", 'j'),
    ("Schedules", "/schedules", "/schedule", 'c'),
    ("Services", "/services", "/service", 's'),
    ("Queues", "/queues", "/queues", 'q'),
    ("Mail", "/mail", "/mail", 'm'),
    ("Nodes", "/nodes", "/nodes", 'n'),
    ("Trace", "/trace", "/trace", 't'),
];
const KEYS: [(&str, &str); 6] = [
    ("/", "Search the jobs"),
    ("j k", "Go to the next row, or the one before"),
    ("x", "Pick that row"),
    ("Enter", "Open it"),
    ("Esc", "Pick nothing"),
    ("?", "Show these keys"),
];

pub struct Page {
    pub title: String,
    pub status: StatusCode,
    pub body: Markup,
}

impl Page {
    pub fn new(title: impl std::fmt::Display, body: Markup) -> Self {
        Self { title: format!("{title} · zzz"), status: StatusCode::OK, body }
    }

    pub fn of_fault(fault: &Fault, settings: &Settings) -> Self {
        let title = match fault.kind {
            FaultKind::NotFound => "Not found",
            FaultKind::Damaged => "The ledger is damaged",
            kind if kind.blames_request() => "That cannot be done",
            _ => "No word from the daemon",
        };
        let body = html! {
            section.notice {
                h1 { (title) }
                p #outcome { (sentence(&fault.message)) }
                @if fault.kind.blames_request() {
                    a.button href="/" { "Back to the overview" }
                } @else {
                    (start_button(fault, settings))
                    p.faint { "This page comes back when it does." }
                }
            }
        };
        Self { status: proxy::status(fault), ..Self::new(title, body) }
    }

    pub fn framed(self, path: &str, settings: &Settings) -> Response {
        let here = format!("{path}?");
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    (head(&self.title))
                    link rel="icon" href=(assets::url("icon.svg"));
                    link rel="stylesheet" href=(assets::url("style.css"));
                    script src=(assets::url("live.js")) {}
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    header {
                        a.brand href="/" { "z" span { "z" span { "z" } } }
                        nav aria-label="Sections" {
                            @for (name, href, stem, key) in SECTIONS {
                                a href=(href) data-key=(key) aria-current=[here.starts_with(stem).then_some("page")] { (name) }
                            }
                        }
                        div.tools {
                            @if settings.is_read_only { span.tag { "read-only" } }
                            span.faint.minor { (rustix::system::uname().nodename().to_string_lossy()) }
                            span #pulse role="status" {}
                            button #theme type="button" title="Light or dark" aria-label="Light or dark" hidden { "◐" }
                            button.minor type="button" popovertarget="keys" title="Keys" aria-label="Keys" { "?" }
                        }
                    }
                    div #lost role="alert" {}
                    main #main tabindex="-1" { (self.body) }
                    div #toast role="status" {}
                    (keys())
                }
            }
        };
        (self.status, Html(page.0)).into_response()
    }
}

fn head(title: &str) -> Markup {
    html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        title { (title) }
    }
}

fn keys() -> Markup {
    html! {
        aside #keys popover {
            h2 { "Keys" }
            dl.facts {
                @for (keys, effect) in KEYS {
                    dt { @for key in keys.split(' ') { kbd { (key) } " " } }
                    dd { (effect) }
                }
                @for (name, _, _, key) in SECTIONS {
                    dt { kbd { "g" } " " kbd { (key) } }
                    dd { (name) }
                }
            }
        }
    }
}

fn start_button(fault: &Fault, settings: &Settings) -> Markup {
    html! {
        @if fault.message == NO_DAEMON && !settings.is_read_only {
            form method="post" action="/act/daemon/start" { button { "Start the daemon" } }
        }
    }
}

/// Over a page that can no longer be brought up to date.
pub fn lost(fault: &Fault, settings: &Settings) -> Markup {
    html! {
        p { strong { "Lost the daemon." } " " (sentence(&fault.message)) " What is below may be out of date." }
        (start_button(fault, settings))
    }
}

/// For a request that would be refused the style sheet too.
pub fn sentence_alone(text: &str) -> Markup {
    html! { (DOCTYPE) html lang="en" { head { (head("zzz")) } body { p #outcome { (sentence(text)) } } } }
}

/// All that is shown without the token.
pub fn gate(nonce: &str, has_tried: bool) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head { (head("zzz")) style nonce=(nonce) { (PreEscaped(assets::STYLE)) } }
            body {
                main {
                    section.notice {
                        h1 { "This page needs a token" }
                        @if has_tried { p role="alert" { strong { "That one is wrong, or from an earlier start." } } }
                        p { "Open the address that " code { "zzz web" } " printed, or paste its token here." }
                        form.filters {
                            input type="password" name="token" aria-label="Token" autocomplete="current-password" required autofocus;
                            button { "Open" }
                        }
                    }
                }
            }
        }
    }
}
