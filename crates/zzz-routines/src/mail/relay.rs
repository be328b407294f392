//! A session with the relay: verified TLS, a login, and an answer for each recipient.

use std::error::Error as _;
use std::path::Path;
use std::str::Utf8Error;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{Certificate, CertificateStore, SmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::{ClientId, Extension};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use zzz_core::config::{Mail, Relay, Tls};

use super::lines::{self, Bits};
use super::{Message, compose};

/// RFC 5321's.
const GREETING: Duration = Duration::from_secs(300);
/// RFC 5321's, for the answer to a message. To give up sooner is to send it twice.
const ANSWER: Duration = Duration::from_secs(600);
const CONNECT: Duration = Duration::from_secs(30);
const ADDRESS_FIELDS: [&str; 5] = ["From", "Sender", "To", "Cc", "Reply-To"];

/// The relay is there, and does not like the password.
#[derive(Debug, thiserror::Error)]
#[error("it refused the login: {0}")]
pub struct BadLogin(String);

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    Deferred(String),
    Refused(String),
}

impl Verdict {
    /// The relay takes no more recipients for one message, and may take this one for the next.
    pub fn is_excess(&self) -> bool {
        matches!(self, Self::Deferred(why) if why.starts_with("452") || why.starts_with("552"))
    }
}

/// What the relay's certificate must be, besides bearing its name.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// Signed by one that is trusted.
    Chained,
    /// Itself one that is trusted.
    Pinned,
}

pub struct Session(SmtpConnection);

impl Session {
    /// If it `is_suspect`, it must also bear the start of a mail. Some greet, and only then say that they are closing.
    pub fn open(relay: &Relay, settings: &Mail, is_suspect: bool) -> Result<Self> {
        let open = || {
            let login = settings.user.as_ref().zip(settings.password_file.as_ref());
            let login =
                login.map(|(user, file)| password(file).map(|it| Credentials::new(user.clone(), it))).transpose()?;
            let mut connection = match connect(relay, settings, Trust::Chained) {
                // As `openssl req -x509` makes them. The verifier has checked its dates, and will look no further.
                Err(error) if format!("{error:#}").contains("CaUsedAsEndEntity") => {
                    connect(relay, settings, Trust::Pinned)?
                }
                connection => connection?,
            };
            if let Some(login) = login {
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

    /// Adds a verdict for each recipient in turn. If the session breaks down, those that were accepted have no mail.
    pub fn send(
        &mut self,
        from: Option<&str>,
        to: &[String],
        message: &Message,
        verdicts: &mut Vec<Verdict>,
    ) -> Result<()> {
        let has = |extension| self.0.server_info().supports_feature(extension);
        let bits = if has(Extension::EightBitMime) { Bits::Eight } else { Bits::Seven };
        let has_utf8 = has(Extension::SmtpUtfEight);
        let spelt = |address: &str| {
            let lack = || Verdict::Refused(format!("{address} is not ASCII, and the relay has no SMTPUTF8"));
            if has_utf8 { Ok(address.to_owned()) } else { in_ascii(address).ok_or_else(lack) }
        };
        let (from, wire) = (from.unwrap_or_default(), wire(message.clone(), bits, has_utf8));
        let body = if !wire.is_ascii() && bits == Bits::Eight { " BODY=8BITMIME" } else { "" };
        let is_ascii = from.is_ascii() && to.iter().all(|address| address.is_ascii());
        let utf8 = if !is_ascii && has_utf8 { " SMTPUTF8" } else { "" };
        let of_sender = match spelt(from) {
            Ok(from) => verdict(self.0.command(format_args!("MAIL FROM:<{from}>{body}{utf8}\r\n")))?,
            Err(refusal) => refusal,
        };
        if of_sender != Verdict::Accepted {
            verdicts.resize(to.len(), of_sender);
            return Ok(());
        }
        for address in to {
            let answer = match spelt(address) {
                Ok(address) => verdict(self.0.command(format_args!("RCPT TO:<{address}>\r\n")))?,
                Err(refusal) => refusal,
            };
            verdicts.push(match answer {
                // Old servers say "too many recipients" so.
                Verdict::Refused(why) if why.starts_with("552") && !verdicts.is_empty() => Verdict::Deferred(why),
                verdict => verdict,
            });
        }
        if verdicts.contains(&Verdict::Accepted) {
            let of_message = self.data(&wire)?;
            for verdict in verdicts.iter_mut().filter(|verdict| **verdict == Verdict::Accepted) {
                *verdict = of_message.clone();
            }
        }
        Ok(())
    }

    fn data(&mut self, wire: &[u8]) -> Result<Verdict> {
        match self.0.command("DATA\r\n").map(|_| self.0.message(wire)) {
            // lettre keeps even the code of such an answer to itself, and the next would be no different.
            Ok(Err(error)) if error.source().is_some_and(|cause| cause.is::<Utf8Error>()) => Ok(Verdict::Refused(
                "it may have arrived, but the relay's answer is not UTF-8 and cannot be read".into(),
            )),
            answer => verdict(answer.flatten()),
        }
    }

    pub fn close(mut self) {
        let _ = self.0.set_timeout(Some(Duration::from_secs(2)));
        self.0.abort();
    }
}

fn password(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let line = crate::lines(&text).map(|(_, line)| line).find(|line| !line.is_empty());
    line.map(String::from).with_context(|| format!("there is no password in {}", file.display()))
}

/// A domain has such a spelling, and the name before it has none.
fn in_ascii(address: &str) -> Option<String> {
    if address.is_ascii() {
        return Some(address.into());
    }
    let (name, domain) = address.rsplit_once('@').filter(|(name, _)| name.is_ascii())?;
    Some(format!("{name}@{}", url::Host::parse(domain).ok()?))
}

/// As a relay with these abilities can take it.
fn wire(mut message: Message, bits: Bits, has_utf8: bool) -> Vec<u8> {
    if !has_utf8 {
        ADDRESS_FIELDS.iter().for_each(|name| message.readdress(name, |it| Vec::from_iter(in_ascii(it))));
    }
    if bits == Bits::Seven {
        ADDRESS_FIELDS.iter().for_each(|name| message.recode(name, compose::header_form));
        message.recode("Subject", compose::subject_form);
    }
    lines::on_the_wire(message, bits)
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
    let text = match (error.status(), error.source()) {
        (Some(code), Some(text)) => format!("{code} {text}"),
        (None, Some(cause)) => cause.to_string(),
        (_, None) => error.to_string(),
    };
    format!("{:.500}", text.replace(char::is_control, " "))
}

fn connect(relay: &Relay, settings: &Mail, trust: Trust) -> Result<SmtpConnection> {
    let is_pinned = trust == Trust::Pinned;
    let hello = ClientId::Domain(super::domain(settings));
    let parameters = || {
        let builder = TlsParameters::builder(relay.host.clone()).certificate_store(CertificateStore::None);
        let roots = trusted(settings)?.into_iter().filter_map(|root| Certificate::from_der(root.to_vec()).ok());
        let builder = roots.fold(builder, |builder, root| builder.add_root_certificate(root));
        anyhow::Ok(builder.dangerous_accept_invalid_certs(is_pinned).build_rustls()?)
    };
    let plainly = |error| anyhow::Error::msg(words(&error));
    let wrapper = relay.is_wrapped.then(parameters).transpose()?;
    let mut connection = greeted(relay, &hello, wrapper.as_ref(), CONNECT).map_err(plainly)?;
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

/// lettre has one limit for connecting and for the greeting. So a relay that is there, and silent, is called again.
fn greeted(
    relay: &Relay,
    hello: &ClientId,
    tls: Option<&TlsParameters>,
    to_connect: Duration,
) -> Result<SmtpConnection, Error> {
    let call = |limit| SmtpConnection::connect((relay.host.as_str(), relay.port), Some(limit), hello, tls, None);
    let kind = |error: &Error| Some(error.source()?.downcast_ref::<io::Error>()?.kind());
    match call(to_connect) {
        Err(error) if kind(&error) == Some(io::ErrorKind::WouldBlock) => call(GREETING),
        connection => connection,
    }
}

fn trusted(settings: &Mail) -> Result<Vec<CertificateDer<'static>>> {
    let Some(file) = &settings.ca_file else { return Ok(rustls_native_certs::load_native_certs().certs) };
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.with_context(|| format!("cannot read the certificates in {}", file.display()))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_greeting_may_take_longer_than_connecting() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Relay { host: "127.0.0.1".into(), port: listener.local_addr().unwrap().port(), is_wrapped: false };
        let limit = Duration::from_millis(100);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                stream.set_read_timeout(Some(3 * limit)).unwrap();
                // It greets whoever has not hung up by then.
                if stream.read(&mut [0]).is_err() {
                    stream.write_all(b"220 late\r\n250 hello\r\n").unwrap();
                    stream.set_read_timeout(None).unwrap();
                    return stream.read_to_end(&mut Vec::new());
                }
            }
            Ok(0)
        });
        greeted(&relay, &ClientId::Domain("x".into()), None, limit).unwrap();
    }
}
