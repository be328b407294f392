//! libpq's password file: lines of `host:port:database:user:password`, of which the first to match counts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::BadAddress;

const DEFAULT_PORT: u16 = 5432;

/// For the first of the hosts.
pub fn find(file: &Path, config: &Config) -> Result<Option<String>, BadAddress> {
    let unusable = |why: String| BadAddress(format!("the password file {}: {why}", file.display()));
    let read = fs::metadata(file).and_then(|it| Ok((it.permissions().mode(), fs::read_to_string(file)?)));
    let (mode, text) = read.map_err(|error| unusable(error.to_string()))?;
    if mode & 0o077 != 0 {
        return Err(unusable("others have access to it; run chmod 600 on it".into()));
    }
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name,
        _ => "localhost",
    };
    let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT).to_string();
    Ok(look_up(&text, [host, &port, config.get_dbname().unwrap_or_default(), config.get_user().unwrap_or_default()]))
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
    use super::look_up;

    #[test]
    fn the_first_whole_line_that_matches_counts() {
        let text = "\u{feff}db:5432:app:me:a\\:b\\\\\r\n\r\n#*:*:*:*:no\n*:*\n\\:\\:1:*:*:me:six\n*:*:*:me:any";
        let found = |host, user| look_up(text, [host, "5432", "app", user]);
        assert_eq!(["db", "::1", "other"].map(|host| found(host, "me").unwrap()), ["a:b\\", "six", "any"]);
        assert_eq!(found("db", "you"), None);
    }
}
