//! The HTTP client that `http`, `mirror-site` and the fetching of names share. It follows no redirect by itself.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ureq::http::{HeaderMap, StatusCode};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

use crate::attempt::{between, now};

const CONNECT: Duration = Duration::from_secs(20);
const SILENCE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Reading the machine's authorities takes a while, so an agent that is not `for_tls` trusts none.
#[expect(deprecated, reason = "ring has no post-quantum key exchange; aws-lc would be set up at every start of zzz")]
pub fn agent(for_tls: bool, connections: usize) -> ureq::Agent {
    let roots = if for_tls { rustls_native_certs::load_native_certs().certs } else { Vec::new() };
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::Specific(Arc::new(
            roots.iter().map(|it| Certificate::from_der(it).to_owned()).collect(),
        )))
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("zzz/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        .max_redirects(0)
        .max_idle_connections(connections)
        .max_idle_connections_per_host(connections)
        .timeout_resolve(Some(CONNECT))
        .timeout_connect(Some(CONNECT))
        .timeout_per_read(Some(SILENCE))
        .timeout_per_write(Some(SILENCE));
    config.build().into()
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub(crate) fn is_worth_retrying(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 425 | 429) || status.is_server_error() && !matches!(status.as_u16(), 501 | 505)
}

pub(crate) fn redirection(from: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Url> {
    let mut to = from.join(header(headers, "location").filter(|_| status.is_redirection())?).ok()?;
    to.set_fragment(None);
    Some(to)
}

/// An hour from now at the latest.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Timestamp> {
    let text = header(headers, "retry-after")?.trim();
    let until = |date| Some(between(now(), Timestamp::try_from(date).ok()?));
    let pause = text.parse().ok().map(Duration::from_secs).or_else(|| until(httpdate::parse_http_date(text).ok()?))?;
    now().checked_add(pause.min(LONGEST_PAUSE)).ok()
}
