//! A session with the relay: verified TLS, a login, and an answer for each recipient.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{Certificate, CertificateStore, SmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::{ClientId, Extension};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use zzz_core::config::{Mail, Relay, Tls};

const GREETING: Duration = Duration::from_secs(60);
/// RFC 5321's, for the answer to a message. To give up sooner is to send it twice.
const ANSWER: Duration = Duration::from_secs(600);
const CONNECT: Duration = Duration::from_secs(30);

/// The relay is there, and does not like the password.
#[derive(Debug, thiserror::Error)]
#[error("it refused the login: {0}")]
pub struct BadLogin(String);

#[derive(Clone, Debug)]
pub enum Verdict {
    Accepted,
    Deferred(String),
    Refused(String),
}

pub struct Session(SmtpConnection);

impl Session {
    /// If it `is_suspect`, it must also bear the start of a mail. Some greet, and only then say that they are closing.
    pub fn open(relay: &Relay, settings: &Mail, is_suspect: bool) -> Result<Self> {
        let open = || {
            let mut connection = match connect(relay, settings, false) {
                // As `openssl req -x509` makes them. The verifier has checked its dates, and will look no further.
                Err(error) if format!("{error:#}").contains("CaUsedAsEndEntity") => connect(relay, settings, true)?,
                connection => connection?,
            };
            if let Some((user, file)) = settings.user.as_ref().zip(settings.password_file.as_ref()) {
                let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
                let password =
                    crate::lines(&text).map(|(_, line)| line).find(|line| !line.is_empty()).unwrap_or_default();
                let login = Credentials::new(user.clone(), password.into());
                connection
                    .auth(&[Mechanism::Plain, Mechanism::Login], &login)
                    .map_err(|error| BadLogin(words(&error)))?;
            }
            if is_suspect {
                verdict(connection.command("MAIL FROM:<>\r\n"))?;
                verdict(connection.command("RSET\r\n"))?;
            }
            connection.set_timeout(Some(ANSWER))?;
            anyhow::Ok(Self(connection))
        };
        open().with_context(|| format!("cannot use the relay {}:{}", relay.host, relay.port))
    }

    /// A verdict for each recipient, or an error if the session has broken down.
    pub fn send(&mut self, from: Option<&str>, to: &[String], wire: &[u8]) -> Result<Vec<Verdict>> {
        let from = from.unwrap_or_default();
        let has = |extension| self.0.server_info().supports_feature(extension);
        let body = if !wire.is_ascii() && has(Extension::EightBitMime) { " BODY=8BITMIME" } else { "" };
        let is_ascii = from.is_ascii() && to.iter().all(|address| address.is_ascii());
        let utf8 = if !is_ascii && has(Extension::SmtpUtfEight) { " SMTPUTF8" } else { "" };
        if let unwilling @ (Verdict::Deferred(_) | Verdict::Refused(_)) =
            verdict(self.0.command(format_args!("MAIL FROM:<{from}>{body}{utf8}\r\n")))?
        {
            return Ok(vec![unwilling; to.len()]);
        }
        let mut verdicts = Vec::new();
        for address in to {
            verdicts.push(match verdict(self.0.command(format_args!("RCPT TO:<{address}>\r\n")))? {
                // Old servers say "too many recipients" so.
                Verdict::Refused(why) if why.starts_with("552") && !verdicts.is_empty() => Verdict::Deferred(why),
                verdict => verdict,
            });
        }
        let is_accepted = |verdict: &&mut Verdict| matches!(verdict, Verdict::Accepted);
        if verdicts.iter_mut().any(|verdict| is_accepted(&verdict)) {
            let last = verdict(self.0.command("DATA\r\n").and_then(|_| self.0.message(wire)))?;
            verdicts.iter_mut().filter(is_accepted).for_each(|verdict| *verdict = last.clone());
        }
        Ok(verdicts)
    }

    pub fn close(mut self) {
        let _ = self.0.set_timeout(Some(Duration::from_secs(2)));
        self.0.abort();
    }
}

fn verdict<T>(answer: Result<T, Error>) -> Result<Verdict> {
    match answer.map_err(|error| (error.status().map(u16::from), words(&error))) {
        Ok(_) => Ok(Verdict::Accepted),
        Err((None | Some(421), why)) => bail!("the relay broke off: {why}"),
        // 530 and 535 ask for TLS or a login, which is no fault of the message's.
        Err((Some(..500 | 530 | 535), why)) => Ok(Verdict::Deferred(why)),
        Err((Some(_), why)) => Ok(Verdict::Refused(why)),
    }
}

fn words(error: &Error) -> String {
    let text = match (error.status(), std::error::Error::source(error)) {
        (Some(code), Some(text)) => format!("{code} {text}"),
        (None, Some(cause)) => cause.to_string(),
        (_, None) => error.to_string(),
    };
    format!("{:.500}", text.replace(char::is_control, " "))
}

/// If `is_pinned`, the relay's own certificate must be one that is trusted, and bear its name.
fn connect(relay: &Relay, settings: &Mail, is_pinned: bool) -> Result<SmtpConnection> {
    let hello = ClientId::Domain(settings.domain.clone().unwrap_or_else(crate::host_name));
    let parameters = || {
        let builder = TlsParameters::builder(relay.host.clone()).certificate_store(CertificateStore::None);
        let roots = trusted(settings)?.into_iter().filter_map(|root| Certificate::from_der(root.to_vec()).ok());
        let builder = roots.fold(builder, |builder, root| builder.add_root_certificate(root));
        anyhow::Ok(builder.dangerous_accept_invalid_certs(is_pinned).build_rustls()?)
    };
    let plainly = |error| anyhow::Error::msg(words(&error));
    let wrapper = relay.is_wrapped.then(parameters).transpose()?;
    let mut connection =
        SmtpConnection::connect((relay.host.as_str(), relay.port), Some(CONNECT), &hello, wrapper.as_ref(), None)
            .map_err(plainly)?;
    connection.set_timeout(Some(GREETING))?;
    if connection.can_starttls() && settings.tls != Tls::None {
        connection.starttls(&parameters()?, &hello).map_err(plainly)?;
    }
    if !connection.is_encrypted() && (settings.user.is_some() || settings.tls == Tls::Required || is_pinned) {
        connection.abort();
        bail!(
            "it offers no STARTTLS, and {}",
            if settings.user.is_some() { "a password is never sent without" } else { "that is required" }
        );
    }
    if is_pinned {
        let own = CertificateDer::from(connection.peer_certificate()?);
        if !trusted(settings)?.contains(&own) {
            bail!("its certificate is self-signed, and is not in `:ca-file`");
        }
        rustls::client::verify_server_name(
            &ParsedCertificate::try_from(&own)?,
            &ServerName::try_from(relay.host.as_str())?,
        )?;
    }
    Ok(connection)
}

fn trusted(settings: &Mail) -> Result<Vec<CertificateDer<'static>>> {
    let Some(file) = &settings.ca_file else { return Ok(rustls_native_certs::load_native_certs().certs) };
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.with_context(|| format!("cannot read the certificates in {}", file.display()))
}
