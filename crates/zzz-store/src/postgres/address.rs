//! Where the server is and how to reach it: a URL as libpq reads it, with the gaps filled from libpq's variables and files.
//!
//! Unlike in libpq, TLS is always verified, and is left out only on request or where nothing crosses a network.

use std::error::Error as _;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use zzz_core::words::joined;

use super::passfile;
use crate::ledger::{Error, Result};

const SOCKET_FOLDER: &str = "/var/run/postgresql";
pub(super) const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// PostgreSQL would cut a longer one short without a word.
const MAX_SCHEMA_BYTES: usize = 63;

/// It never repeats the URL, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use the ledger: {0}")]
pub struct BadAddress(pub(crate) String);

#[derive(Clone, Debug)]
pub struct Address {
    config: Config,
    schema: String,
    /// The machine's own authorities, if none.
    authorities: Option<PathBuf>,
}

impl Address {
    pub fn new(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, BadAddress> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err(BadAddress("its URL must start with postgres://".into()));
        };
        // tokio-postgres takes an @ anywhere for the end of the password, and what follows for the host.
        let (server, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, hosts) = server.split_at(server.find('@').map_or(0, |at| at + 1));
        let url = format!("postgres://{login}{}", rest.replace('@', "%40"));
        // tokio-postgres refuses the parameters that it does not know.
        let (start, query) = url.split_once('?').unwrap_or((&url, ""));
        let servers = as_parameters(hosts, query);
        let given = servers.iter().map(String::as_str).chain(query.split('&'));
        let mut parameters: Vec<_> = given.filter(|it| !it.is_empty()).collect();
        let [schema, mode, authorities, passwords] = ["schema=", "sslmode=", "sslrootcert=", "passfile="].map(|key| {
            let given = parameters.extract_if(.., |it| it.starts_with(key)).last()?;
            Some(percent_decode_str(&given[key.len()..]).decode_utf8_lossy().into_owned())
        });
        let mut config: Config =
            format!("{start}?{}", parameters.join("&")).parse().map_err(|error: tokio_postgres::Error| {
                BadAddress(format!("in its URL: {}", error.source().unwrap_or(&error)))
            })?;
        fill_in(&mut config, &variable)?;
        // A standby that is a little behind would look like a ledger that has lost commits.
        if !parameters.iter().any(|it| it.starts_with("target_session_attrs=")) {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }

        let in_home = |path| variable("HOME").map(|home| PathBuf::from(home).join(path)).filter(|it| it.exists());
        let passwords = passwords.or_else(|| variable("PGPASSFILE")).map(PathBuf::from).or_else(|| in_home(".pgpass"));
        if config.get_password().is_none() {
            let from_file = || passwords.map_or(Ok(None), |file| passfile::find(&file, &config));
            if let Some(password) = variable("PGPASSWORD").map_or_else(from_file, |it| Ok(Some(it)))? {
                config.password(password);
            }
        }

        config.ssl_mode(ssl_mode(mode.or_else(|| variable("PGSSLMODE")).as_deref(), &config)?);
        let authorities = match authorities.or_else(|| variable("PGSSLROOTCERT")) {
            Some(file) => (file != "system").then(|| file.into()),
            None => in_home(".postgresql/root.crt"),
        };
        let schema = schema.unwrap_or_else(|| "zzz".into());
        if !(1..=MAX_SCHEMA_BYTES).contains(&schema.len()) || schema.contains(char::is_control) {
            return Err(BadAddress(format!(
                "a schema's name is 1 to {MAX_SCHEMA_BYTES} bytes, with no control character"
            )));
        }
        Ok(Self { config, schema, authorities })
    }

    /// For a connection that must be made within `patience`. A host that does not answer leaves time for the rest.
    pub(super) fn config(&self, patience: Duration) -> Config {
        let mut config = self.config.clone();
        let share = patience / (config.get_hosts().len().max(config.get_hostaddrs().len()) as u32 + 1);
        config.connect_timeout(share.min(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT)));
        config
    }

    /// Adds what somebody who is setting up needs to know.
    pub(super) fn explain(&self, error: Error) -> Error {
        let Error::Unavailable(why) = error else { return error };
        let host = |host: &Host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };
        let hosts = joined(self.config.get_hosts().iter().map(host), ", ");
        let port = self.config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        let advice = match &why {
            why if why.contains("password missing") => "; put it in ~/.pgpass",
            why if why.contains("CaUsedAsEndEntity") => {
                "; make the server's certificate with basicConstraints=CA:FALSE"
            }
            _ => "",
        };
        Error::Unavailable(format!("{hosts}, port {port}: {why}{advice}"))
    }

    pub(super) fn schema(&self) -> &str {
        &self.schema
    }

    pub(super) fn quoted_schema(&self) -> String {
        format!("\"{}\"", self.schema.replace('"', "\"\""))
    }

    /// The authorities are read for each connection, so that they can be changed under a running daemon.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is the one provider that zzz links")]
    pub(super) fn tls(&self) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.authorities {
            _ if self.config.get_ssl_mode() == SslMode::Disable => Vec::new(),
            None => rustls_native_certs::load_native_certs().certs,
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| Error::Unavailable(format!("{}: {error}", file.display())))?,
        });
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }
}

/// tokio-postgres gives a host that comes before the path a port of its own, which `port=` and `PGPORT` cannot replace.
fn as_parameters(hosts: &str, query: &str) -> Vec<String> {
    let split = hosts.split(',').map(|it| it.rsplit_once(':').filter(|_| !it.ends_with(']')).unwrap_or((it, "")));
    let (names, ports): (Vec<_>, Vec<_>) = split.unzip();
    let has_ports = ports.iter().any(|it| !it.is_empty()) && !query.split('&').any(|it| it.starts_with("port="));
    let names = names.iter().filter(|it| !it.is_empty()).map(|it| format!("host={}", it.trim_matches(['[', ']'])));
    names.chain(has_ports.then(|| format!("port={}", ports.join(",")))).collect()
}

fn fill_in(config: &mut Config, variable: &impl Fn(&'static str) -> Option<String>) -> Result<(), BadAddress> {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        variable("PGHOST").as_deref().unwrap_or(SOCKET_FOLDER).split(',').for_each(|host| _ = config.host(host));
    }
    for port in variable("PGPORT").filter(|_| config.get_ports().is_empty()).iter().flat_map(|it| it.split(',')) {
        config.port(port.parse().map_err(|_| BadAddress(format!("PGPORT is {port}, which is no port")))?);
    }
    if config.get_user().is_none_or(str::is_empty) {
        let user = variable("PGUSER").or_else(|| variable("LOGNAME"));
        config
            .user(user.ok_or_else(|| BadAddress("its URL names no user, as in postgres://USER@HOST/DATABASE".into()))?);
    }
    if config.get_dbname().is_none() {
        config.dbname(variable("PGDATABASE").or(config.get_user().map(String::from)).unwrap_or_default());
    }
    if config.get_application_name().is_none() {
        config.application_name("zzz");
    }
    Ok(())
}

fn ssl_mode(asked: Option<&str>, config: &Config) -> Result<SslMode, BadAddress> {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback()),
        Host::Unix(_) => true,
    };
    let stays_here = config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    let is_by_socket =
        config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(|it| matches!(it, Host::Unix(_)));
    match asked {
        _ if is_by_socket => Ok(SslMode::Disable),
        None if stays_here => Ok(SslMode::Disable),
        Some("disable") => Ok(SslMode::Disable),
        None | Some("require" | "verify-ca" | "verify-full") => Ok(SslMode::Require),
        Some(other) => Err(BadAddress(format!(
            "sslmode={other} does not say whether the server must prove who it is; write verify-full or disable"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str, variables: &[(&str, &str)]) -> Result<Address, BadAddress> {
        Address::new(url, |name| variables.iter().find(|(it, _)| *it == name).map(|(_, value)| (*value).into()))
    }

    #[test]
    fn tls_is_left_out_only_on_request_or_on_this_machine() {
        let mode = |rest| address(&format!("postgres://u@{rest}"), &[]).map(|it| it.config.get_ssl_mode()).ok();
        for rest in ["db/zzz", "localhost,db", "localhost?hostaddr=192.0.2.1", "127.0.0.1?sslmode=verify-full"] {
            assert_eq!(mode(rest), Some(SslMode::Require), "{rest}");
        }
        for rest in ["localhost", "[::1]:5433/zzz", "/zzz", "%2Frun%2Fpostgresql/zzz", "db?sslmode=disable"] {
            assert_eq!(mode(rest), Some(SslMode::Disable), "{rest}");
        }
        assert_eq!(mode("db?sslmode=prefer"), None);
        assert_eq!(mode("%2Frun/zzz?sslmode=require"), Some(SslMode::Disable));
    }

    #[test]
    fn a_port_comes_from_the_parameter_the_host_or_the_variable() {
        let cases: [(_, &[u16]); 7] = [
            ("db/zzz", &[7]),
            ("[::1]", &[7]),
            ("db?port=8", &[8]),
            ("db:9?port=8", &[8]),
            ("a,b?port=8,9", &[8, 9]),
            ("[::1]:8,b", &[8, 5432]),
            (":8/zzz?host=/run", &[8]),
        ];
        for (rest, ports) in cases {
            let config = address(&format!("postgres://u@{rest}"), &[("PGPORT", "7")]).unwrap().config;
            assert_eq!((config.get_ports(), config.get_hosts().len()), (ports, ports.len()), "{rest}");
        }
    }

    #[test]
    fn a_password_file_need_not_exist() {
        address("postgres://u@db", &[("PGPASSFILE", "/no/such/file")]).unwrap();
    }

    #[test]
    fn the_url_comes_before_the_variables() {
        let variables = [("PGHOST", "h"), ("PGPORT", "7"), ("PGUSER", "u"), ("PGPASSWORD", "p"), ("PGDATABASE", "d")];
        for (url, expected) in [
            ("postgres://", ("h", 7, "u", "p", "d")),
            ("postgres://db:8/a@b?password=x@y", ("db", 8, "u", "x@y", "a@b")),
            ("postgresql://me:%40@db:8/app", ("db", 8, "me", "@", "app")),
        ] {
            let (config, (host, port, user, password, name)) = (address(url, &variables).unwrap().config, expected);
            assert_eq!((config.get_hosts(), config.get_ports()), (&[Host::Tcp(host.into())][..], &[port][..]));
            assert_eq!(
                (config.get_user(), config.get_password(), config.get_dbname()),
                (Some(user), Some(password.as_bytes()), Some(name))
            );
        }
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("mysql://u:secret@db", "must start with"),
            ("postgres://u:secret@db:port/x", "port"),
            ("postgres://u:secret@db?colour=red", "colour"),
            ("postgres://u:secret@db?schema=", "1 to 63 bytes"),
            ("postgres://db?password=secret", "no user"),
        ] {
            let message = address(url, &[]).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{message}");
        }
    }
}
