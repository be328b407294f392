//! libpq's password file: lines of `host:port:database:user:password`, of which the first to match counts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::address::{BadAddress, DEFAULT_PORT};
use crate::durable;

pub fn find(file: &Path, config: &Config) -> Result<Option<String>, BadAddress> {
    let unusable = |why: String| BadAddress(format!("the password file {}: {why}", file.display()));
    let read = fs::metadata(file).and_then(|it| Ok((it.permissions().mode(), fs::read_to_string(file)?)));
    let read = durable::unless_missing(read.map(Some)).map_err(|error| unusable(error.to_string()))?;
    let Some((mode, text)) = read else { return Ok(None) };
    if mode & 0o077 != 0 {
        return Err(unusable("others have access to it; run chmod 600 on it".into()));
    }
    let mut passwords: Vec<_> = servers(config)
        .map(|(host, port)| {
            let [database, user] = [config.get_dbname(), config.get_user()].map(Option::unwrap_or_default);
            look_up(&text, [&host, &port.to_string(), database, user])
        })
        .collect();
    passwords.dedup();
    match passwords.len() {
        ..=1 => Ok(passwords.pop().flatten()),
        // One password is tried on every host, and none may learn another's.
        _ => Err(unusable("it must give all the URL's hosts the same password".into())),
    }
}

/// As the file names them.
fn servers(config: &Config) -> impl Iterator<Item = (String, u16)> {
    let (hosts, addresses, ports) = (config.get_hosts(), config.get_hostaddrs(), config.get_ports());
    (0..hosts.len().max(addresses.len())).map(|at| {
        let host = match (hosts.get(at), addresses.get(at)) {
            (Some(Host::Tcp(name)), _) => name.clone(),
            (_, Some(address)) => address.to_string(),
            _ => "localhost".into(),
        };
        (host, *ports.get(at).or(ports.first()).unwrap_or(&DEFAULT_PORT))
    })
}

fn look_up(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    let matches = |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, it)| field == "*" || field == it);
    lines.map(fields).filter(matches).find_map(|fields| fields.into_iter().nth(wanted.len()))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_host_is_given_the_password_of_another() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "localhost:*:*:*:here\na:*:*:*:there\nb:*:*:*:there\n").unwrap();
        let found = |rest| find(file.path(), &format!("postgres://u@{rest}").parse().unwrap()).ok();
        assert_eq!(found("%2Frun/d"), Some(Some("here".into())));
        assert_eq!(found("/d?hostaddr=192.0.2.1"), Some(None));
        assert_eq!(found("a,b/d"), Some(Some("there".into())));
        assert_eq!([found("a,localhost/d"), found("a,c/d")], [None, None]);
    }

    #[test]
    fn the_first_whole_line_that_matches_counts() {
        let text = "\u{feff}db:5432:app:me:a\\:b\\\\\r\n\r\n#*:*:*:*:no\n*:*\n\\:\\:1:*:*:me:six\n*:*:*:me:any";
        let found = |host, user| look_up(text, [host, "5432", "app", user]);
        assert_eq!(["db", "::1", "other"].map(|host| found(host, "me").unwrap()), ["a:b\\", "six", "any"]);
        assert_eq!(found("db", "you"), None);
    }
}
