//! Who is let in. Every request passes through here, and every answer back.

use std::net::IpAddr;
use std::str::FromStr;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use url::Url;
use url::form_urlencoded::parse;
use zzz_api::FaultKind;

use crate::site::Shared;
use crate::token::is_same;
use crate::widgets::{link, local_path};
use crate::{Settings, Token, frame, proxy};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// An answer that has one of these already keeps its own.
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    // With none at all, a form's Origin would be null.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Where browsers find the dashboard, if that is through a proxy or by a name.
#[derive(Clone)]
pub struct PublicUrl(Url);

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.as_str() == url.origin().ascii_serialization() + "/"
        };
        let url = text.parse().ok().filter(is_plain);
        url.map(Self).ok_or("expected a scheme and a host with no path, such as https://zzz.example.org")
    }
}

impl PublicUrl {
    pub(crate) fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }
}

#[derive(PartialEq)]
enum Proof {
    Bearer,
    /// The token is in the URL.
    Link,
    Cookie,
}

pub async fn guard(State(site): Shared, request: Request, next: Next) -> Response {
    let (settings, headers, is_api) = (&site.settings, request.headers(), proxy::serves(request.uri().path()));
    let mut response = match proof(&settings.token, &request).filter(|proof| !is_api || *proof == Proof::Bearer) {
        None => unauthorized(is_api, request.uri().query().is_some_and(|query| query.contains("token="))),
        Some(proof) => match objection(settings, &request, &proof) {
            Some(why) if is_api => proxy::fault(FaultKind::Forbidden.with(why)),
            Some(why) => (StatusCode::FORBIDDEN, Html(frame::sentence_alone(why).0)).into_response(),
            None if proof == Proof::Link => welcome(settings, headers, request.uri()),
            None => next.run(request).await,
        },
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    text(headers, header::HOST)?.parse().ok()
}

/// Each port has its own, so that two dashboards on one host do not take turns.
fn cookie_name(headers: &HeaderMap) -> String {
    host(headers).and_then(|host| host.port_u16()).map_or("zzz".into(), |port| format!("zzz-{port}"))
}

fn proof(token: &Token, request: &Request) -> Option<Proof> {
    let (headers, query) = (request.headers(), request.uri().query().unwrap_or_default());
    let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let mut cookies = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    let is_token = |guess: &str| is_same(token.reveal(), guess.trim());
    if bearer.is_some_and(|(scheme, guess)| scheme.eq_ignore_ascii_case("bearer") && is_token(guess)) {
        Some(Proof::Bearer)
    } else if request.method() == Method::GET
        && parse(query.as_bytes()).any(|(name, it)| name == "token" && is_token(&it))
    {
        Some(Proof::Link)
    } else {
        let (ours, secret) = (cookie_name(headers), token.cookie());
        cookies.any(|(name, guess)| name == ours && is_same(&secret, guess)).then_some(Proof::Cookie)
    }
}

fn objection(settings: &Settings, request: &Request, proof: &Proof) -> Option<&'static str> {
    let (headers, public) = (request.headers(), settings.public_url.as_ref());
    // Any other name could be a stranger's, pointed at this machine.
    let is_known = |host: &Authority| {
        let name = host.host().to_ascii_lowercase();
        name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || public.is_some_and(|url| url.0.host_str() == Some(&name))
    };
    let Some(host) = host(headers).filter(is_known) else {
        return Some("this Host is not known; give `zzz web` its address with --url");
    };
    match headers.get(header::ORIGIN) {
        Some(origin) if *origin == format!("http://{host}") || public.is_some_and(|url| *origin == url.origin()) => {
            None
        }
        Some(_) => Some("this request comes from another site; behind a proxy, give `zzz web` its address with --url"),
        None if *proof == Proof::Cookie && !request.method().is_safe() => Some("a change must say its Origin"),
        None => None,
    }
}

/// Swaps the token in the URL for a cookie.
fn welcome(settings: &Settings, headers: &HeaderMap, uri: &Uri) -> Response {
    let is_secure = |url: &PublicUrl| {
        url.0.scheme() == "https" && host(headers).is_some_and(|host| url.0.host_str() == Some(host.host()))
    };
    let secure = if settings.public_url.as_ref().is_some_and(is_secure) { "; Secure" } else { "" };
    let cookie =
        format!("{}={}; Path=/; HttpOnly; SameSite=Lax{secure}", cookie_name(headers), settings.token.cookie());
    let path = local_path(uri.path());
    let rest = parse(uri.query().unwrap_or_default().as_bytes()).filter(|(name, _)| name != "token");
    ([(header::SET_COOKIE, cookie)], Redirect::to(&link(&path, rest))).into_response()
}

fn unauthorized(is_api: bool, has_tried: bool) -> Response {
    let challenge = (header::WWW_AUTHENTICATE, "Bearer");
    if is_api {
        let fault =
            FaultKind::Unauthorized.with("send the token that `zzz web` printed, as `Authorization: Bearer TOKEN`");
        return ([challenge], proxy::fault(fault)).into_response();
    }
    // It cannot fetch the style sheet, so it carries its own.
    let nonce = Token::random().map(|nonce| nonce.cookie()).unwrap_or_default();
    let policy = POLICY.replace("style-src 'self'", &format!("style-src 'nonce-{nonce}'"));
    let headers = [challenge, (header::CONTENT_SECURITY_POLICY, &policy)];
    (StatusCode::UNAUTHORIZED, headers, Html(frame::gate(&nonce, has_tried).0)).into_response()
}
