//! The `mail` setting: where mail goes, and who local names stand for.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;
use zzz_sexp::{Sexp, Value};

use super::{DAY, absolute};
use crate::language::Problem;
use crate::language::form::{duration, parsed, parsed_by, several, word};
use crate::routine::{Addresses, Host, Sender};
use crate::units::parse_size;
use crate::words::spelt;

/// Where root's daemon takes other users' mail, unless it is told another place.
pub const MAIL_SOCKET: &str = "/run/zzz-mail.socket";
pub(super) const OPTIONS: [&str; 13] = [
    "relay",
    "tls",
    "ca-file",
    "user",
    "password-file",
    "from",
    "me",
    "domain",
    "aliases",
    "give-up-after",
    "max-size",
    "local-users",
    "sendmail",
];
const MAX_ALIASES: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mail {
    pub relay: Option<Relay>,
    pub tls: Tls,
    pub ca_file: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub from: Option<Sender>,
    pub me: Option<Addresses>,
    pub domain: Option<String>,
    pub aliases: Aliases,
    pub give_up_after: Duration,
    pub max_size: usize,
    /// The socket on which any user may hand in mail.
    pub local_users: Option<PathBuf>,
    /// What takes the mail when there is no relay.
    pub sendmail: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relay {
    pub host: String,
    pub port: u16,
    /// It speaks TLS from the first byte.
    pub is_wrapped: bool,
}

/// When STARTTLS is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tls {
    Offered,
    Required,
    None,
}

spelt!(Tls { Offered => "offered", Required => "required", None => "none" });

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Aliases {
    Listed(Vec<(String, Vec<String>)>),
    File(PathBuf),
}

impl Default for Mail {
    fn default() -> Self {
        Self {
            relay: None,
            tls: Tls::Offered,
            ca_file: None,
            user: None,
            password_file: None,
            from: None,
            me: None,
            domain: None,
            aliases: Aliases::Listed(Vec::new()),
            // Both are Postfix's.
            give_up_after: DAY * 5,
            max_size: 10_240_000,
            local_users: None,
            sendmail: "/usr/sbin/sendmail".into(),
        }
    }
}

impl Mail {
    /// None if there is no such option.
    pub(super) fn set(&mut self, option: &str, value: &Sexp) -> Option<Result<(), Problem>> {
        Some(match (option, &value.value) {
            ("relay", _) => parsed_by(value, relay).map(|relay| self.relay = Some(relay)),
            ("tls", _) => parsed(value).map(|tls| self.tls = tls),
            ("ca-file", _) => absolute(value).map(|path| self.ca_file = Some(path)),
            ("user", _) => word(value).map(|user| self.user = Some(user.into())),
            ("password-file", _) => absolute(value).map(|path| self.password_file = Some(path)),
            ("from", _) => parsed(value).map(|sender| self.from = Some(sender)),
            ("me", _) => parsed(value).map(|addresses| self.me = Some(addresses)),
            ("domain", _) => parsed::<Host>(value).map(|host| self.domain = Some(host.to_string())),
            ("aliases", Value::List(_)) => aliases(value).map(|aliases| self.aliases = Aliases::Listed(aliases)),
            ("aliases", _) => absolute(value).map(|path| self.aliases = Aliases::File(path)),
            ("give-up-after", _) => duration(value).map(|age| self.give_up_after = age),
            ("max-size", _) => parsed_by(value, size).map(|bytes| self.max_size = bytes),
            ("local-users", &Value::Bool(is_on)) => {
                self.local_users = is_on.then(|| MAIL_SOCKET.into());
                Ok(())
            }
            ("local-users", _) => absolute(value).map(|path| self.local_users = Some(path)),
            ("sendmail", _) => absolute(value).map(|path| self.sendmail = path),
            _ => return None,
        })
    }

    pub(super) fn flaw(&self) -> Option<&'static str> {
        match (&self.user, &self.password_file, self.tls) {
            (Some(_), None, _) | (None, Some(_), _) => Some("`:user` and `:password-file` go together"),
            (Some(_), _, Tls::None) => Some("a password is never sent without TLS; leave out `:tls none`"),
            _ => None,
        }
    }
}

fn relay(text: &str) -> Result<Relay, String> {
    let expected = || "expected smtp://HOST[:PORT], or smtps://HOST[:PORT] for TLS from the start".to_owned();
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "smtp" | "smtps")).ok_or_else(expected)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the login goes in `:user` and `:password-file`".into());
    }
    let (host, is_wrapped) = (url.host_str().ok_or_else(expected)?.trim_matches(['[', ']']), url.scheme() == "smtps");
    Ok(Relay { host: host.into(), port: url.port().unwrap_or(if is_wrapped { 465 } else { 25 }), is_wrapped })
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = Some(parse_size(text)?).filter(|bytes| (64 << 10..=64 << 20).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or_else(|| "expected a size from 64K to 64M".into())
}

fn aliases(sexp: &Sexp) -> Result<Vec<(String, Vec<String>)>, Problem> {
    let alias = |alias: &Sexp| match alias.as_list() {
        Some([name, targets @ ..]) if !targets.is_empty() => {
            let targets = targets.iter().map(|it| parsed::<Addresses>(it).map(|it| it.bare));
            Ok((word(name)?.to_lowercase(), targets.collect::<Result<Vec<_>, _>>()?.concat()))
        }
        _ => {
            Err(Problem::at(alias, r#"expected a name and its addresses, as in :aliases (("root" "ops@example.org"))"#))
        }
    };
    several(sexp, MAX_ALIASES)?.iter().map(alias).collect()
}
